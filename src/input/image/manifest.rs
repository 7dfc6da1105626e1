//! The images that a layout's indexes and manifests describe.
//!
//! An index lists manifests or more indexes, and a manifest lists one image's config and layers.
//! `docker save` writes a list of its own beside the index, so an image can be met twice and is kept once.

use std::collections::{HashMap, HashSet};
use std::io;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{BLOBS, Layout};
use crate::bytes::{Bytes, invalid};
use crate::fault::{Cause, Fault, past_limit};
use crate::input::format::{Codec, Digest, LAYOUT_MARKER, expanded};
use crate::input::limit::Budget;

pub(super) const INDEX: &str = "index.json";

/// A list of images from `docker save`, or one manifest from skopeo's `dir:`.
pub(super) const DOCKER_MANIFEST: &str = "manifest.json";

/// What registries accept.
const MAX_DOCUMENT_BYTES: u64 = 4 << 20;

const MAX_MANIFESTS: usize = 1024;

/// Longer than a registry allows for a name.
const MAX_LABEL_BYTES: usize = 512;

const NAME_KEYS: [&str; 2] = ["io.containerd.image.name", "org.opencontainers.image.ref.name"];
const MANIFEST_TYPES: [&str; 3] = ["image.manifest", "image.index", "distribution.manifest"];
const IMAGE_CONFIGS: [&str; 2] =
    ["application/vnd.oci.image.config.v1+json", "application/vnd.docker.container.image.v1+json"];

#[derive(Clone, PartialEq, Eq, Hash)]
pub(in crate::input) struct Blob {
    pub path: String,
    pub digest: Option<Digest>,
    /// Whether the digest is of what the blob expands to.
    is_digest_of_tar: bool,
}

pub(in crate::input) struct ContainerImage {
    pub name: Option<String>,
    pub platform: Option<String>,
    /// The lowest first.
    pub layers: Vec<Blob>,
    /// As `NAME=value`.
    pub variables: Vec<String>,
}

#[derive(Default)]
pub(in crate::input) struct StoredImages {
    pub images: Vec<ContainerImage>,
    /// The platforms that `docker save` lists and did not have.
    pub absent: Vec<String>,
    /// The blobs of manifests that are no image.
    pub loose: Vec<Blob>,
}

/// An index or an image's manifest.
#[derive(Deserialize)]
struct Manifest {
    manifests: Option<Vec<Descriptor>>,
    config: Option<Descriptor>,
    layers: Option<Vec<Descriptor>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Descriptor {
    media_type: Option<String>,
    digest: Digest,
    platform: Option<Platform>,
    annotations: Option<HashMap<String, String>>,
}

#[derive(Deserialize)]
struct Platform {
    os: Option<String>,
    architecture: Option<String>,
    variant: Option<String>,
}

#[derive(Deserialize)]
struct Config {
    os: Option<String>,
    architecture: Option<String>,
    variant: Option<String>,
    rootfs: Option<Rootfs>,
    config: Option<RunConfig>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct RunConfig {
    env: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Rootfs {
    diff_ids: Option<Vec<Digest>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Saved {
    config: String,
    repo_tags: Option<Vec<String>>,
    layers: Option<Vec<String>>,
}

impl Blob {
    /// A path in `blobs` says what its file's digest is.
    fn at(path: &str) -> Self {
        let mut parts = path.rsplit('/');
        let digest = parts.next().zip(parts.next()).and_then(|(hex, kind)| Digest::new(kind, hex));
        Self { path: path.into(), digest, is_digest_of_tar: false }
    }

    pub fn check(&self, bytes: Bytes, budget: &Budget) -> io::Result<()> {
        // A manifest can name one blob in many ways, and each is read.
        budget.spend_at_once(bytes.len())?;
        let Some(digest) = &self.digest else { return Ok(()) };
        digest.check(expanded(bytes, Codec::of(bytes).filter(|_| self.is_digest_of_tar), budget)?)
    }
}

impl Platform {
    fn name(&self) -> Option<String> {
        // Tools differ on whether they write the only variant of arm64.
        let variant = self.variant.as_deref().filter(|variant| !["", "v8"].contains(variant));
        let parts = [self.os.as_deref()?, self.architecture.as_deref()?];
        label(&Vec::from_iter(parts.into_iter().chain(variant)).join("/"))
    }
}

impl Descriptor {
    fn annotation(&self, key: &str) -> Option<&String> {
        self.annotations.as_ref()?.get(key)
    }

    fn is_attestation(&self) -> bool {
        self.annotation("vnd.docker.reference.type").is_some_and(|it| it == "attestation-manifest")
    }

    /// One that does not say is taken for what it stands in place of.
    fn has_type(&self, is_wanted: impl Fn(&str) -> bool) -> bool {
        self.media_type.as_deref().is_none_or(is_wanted)
    }
}

fn label(text: &str) -> Option<String> {
    (1..=MAX_LABEL_BYTES).contains(&text.len()).then(|| text.into())
}

/// Whether the file at `path` is a list of images, and not some other program's file of that name.
pub(super) fn lists_images(store: &Layout, path: &str) -> bool {
    let Ok(bytes) = document(store, path) else { return false };
    if let Ok(images) = serde_json::from_slice::<Vec<Saved>>(&bytes)
        && images.iter().any(|image| image.layers.is_some())
    {
        return true;
    }
    let Ok(Manifest { manifests, config, layers }) = serde_json::from_slice(&bytes) else {
        return false;
    };
    manifests.is_some_and(|all| !all.is_empty()) || config.is_some() && layers.is_some()
}
fn document(store: &Layout, path: &str) -> io::Result<Vec<u8>> {
    let stored = store.file(path)?;
    let bytes = stored.bytes()?;
    if bytes.len() > MAX_DOCUMENT_BYTES {
        return Err(past_limit(format!("it exceeds the size limit of {MAX_DOCUMENT_BYTES} bytes")));
    }
    bytes.up_to(0, MAX_DOCUMENT_BYTES as usize)
}

pub(super) fn saved_paths(store: &Layout) -> Vec<String> {
    let bytes = document(store, DOCKER_MANIFEST).unwrap_or_default();
    let saved: Vec<Saved> = serde_json::from_slice(&bytes).unwrap_or_default();
    saved.into_iter().flat_map(|it| it.layers.into_iter().flatten().chain([it.config])).collect()
}

impl Layout<'_> {
    pub fn images(&self, budget: &Budget) -> io::Result<StoredImages> {
        read(self, budget)
    }
}

fn read(store: &Layout, budget: &Budget) -> io::Result<StoredImages> {
    let has_index = store.has(INDEX) || store.has(LAYOUT_MARKER);
    let is_flat = !has_index
        && document(store, DOCKER_MANIFEST).is_ok_and(|it| it.trim_ascii_start().starts_with(b"{"));
    let mut layout = OciLayout {
        store,
        budget,
        is_flat,
        saved_configs: HashSet::new(),
        seen: HashSet::new(),
        manifests: 0,
        contents: StoredImages::default(),
    };
    let mut saved: Vec<Saved> = Vec::new();
    if !is_flat && (!has_index || store.has(DOCKER_MANIFEST)) {
        saved = layout.parse(&Blob::at(DOCKER_MANIFEST))?;
        layout.saved_configs = saved.iter().map(|image| image.config.clone()).collect();
    }
    if has_index || is_flat {
        layout.add_index(if is_flat { DOCKER_MANIFEST } else { INDEX })?;
    }
    for Saved { config, repo_tags, layers } in saved {
        layout.count_manifests(1)?;
        let name = repo_tags.iter().flatten().next().and_then(|tag| label(tag));
        let layers = layers.iter().flatten().map(|path| Blob::at(path)).collect();
        layout.add_image(&Blob::at(&config), name, None, layers)?;
    }
    Ok(layout.contents)
}

struct OciLayout<'a> {
    store: &'a Layout<'a>,
    budget: &'a Budget<'a>,
    /// skopeo's `dir:` keeps its blobs at the top.
    is_flat: bool,
    /// The paths of the configs of the images that `docker save` says it has saved.
    saved_configs: HashSet<String>,
    /// Each image's config and layers, since one image can have several tags and be in two lists.
    seen: HashSet<Vec<String>>,
    manifests: usize,
    contents: StoredImages,
}

impl OciLayout<'_> {
    fn parse<T: DeserializeOwned>(&self, blob: &Blob) -> io::Result<T> {
        let read = || {
            let bytes = document(self.store, &blob.path)?;
            blob.check(Bytes::Memory(&bytes), self.budget)?;
            serde_json::from_slice(&bytes).map_err(invalid)
        };
        read().map_err(|error: io::Error| {
            worded(&format!("{:.200}", blob.path), error.into()).to_error()
        })
    }

    fn blob(&self, descriptor: &Descriptor, flat_ending: &str) -> Blob {
        let Digest { algorithm, hex } = &descriptor.digest;
        let path = match self.is_flat {
            true => format!("{hex}{flat_ending}"),
            false => format!("{BLOBS}/{algorithm}/{hex}"),
        };
        Blob { path, digest: Some(descriptor.digest.clone()), is_digest_of_tar: false }
    }

    fn count_manifests(&mut self, count: usize) -> io::Result<()> {
        self.manifests += count;
        if self.manifests > MAX_MANIFESTS {
            return Err(past_limit(format!(
                "it exceeds the manifest count limit of {MAX_MANIFESTS}"
            )));
        }
        Ok(())
    }

    /// Goes through the index at `path` and those below it, in the order of their lists.
    fn add_index(&mut self, path: &str) -> io::Result<()> {
        let mut ahead = vec![(Blob::at(path), None, None)];
        while let Some((blob, name, platform)) = ahead.pop() {
            if self.is_left_out(&platform, [&blob]) {
                continue;
            }
            let Manifest { manifests, config, layers } = self.parse(&blob)?;
            let Some(config) = config else {
                // Docker lists an image with no tag in its own manifest alone.
                if manifests.is_none() && self.saved_configs.is_empty() {
                    return Err(invalid(format!(
                        "{} lists neither manifests nor layers",
                        blob.path
                    )));
                }
                self.count_manifests(manifests.as_ref().map_or(0, Vec::len))?;
                for inner in manifests.iter().flatten().rev().filter(|it| !it.is_attestation()) {
                    let blob = self.blob(inner, ".manifest.json");
                    // An index may list anything. What is not a manifest is a file like any other.
                    if !inner.has_type(|kind| MANIFEST_TYPES.iter().any(|it| kind.contains(it))) {
                        if self.store.has(&blob.path) {
                            self.contents.loose.push(blob);
                        }
                        continue;
                    }
                    let own_name = NAME_KEYS.iter().find_map(|key| label(inner.annotation(key)?));
                    let own_platform = inner.platform.as_ref().and_then(Platform::name);
                    ahead.push((
                        blob,
                        name.clone().or(own_name),
                        own_platform.or(platform.clone()),
                    ));
                }
                continue;
            };
            let layers = layers.unwrap_or_default();
            let has_tar = layers.iter().any(|layer| layer.has_type(|kind| kind.contains("tar")));
            let is_image = config.has_type(|kind| IMAGE_CONFIGS.contains(&kind))
                && (layers.is_empty() || has_tar);
            let config = self.blob(&config, "");
            let layers = Vec::from_iter(layers.iter().map(|layer| self.blob(layer, "")));
            let is_saved = self.saved_configs.contains(&config.path);
            if !is_image {
                self.budget.admit_members(layers.len() as u64)?;
                self.contents.loose.extend(layers);
            } else if is_saved || !self.is_left_out(&platform, layers.iter().chain([&config])) {
                self.add_image(&config, name, platform, layers)?;
            }
        }
        Ok(())
    }

    /// Docker saves the whole index of an image that it pulled, and only the platform that it has.
    fn is_left_out<'b>(
        &mut self,
        platform: &Option<String>,
        blobs: impl IntoIterator<Item = &'b Blob>,
    ) -> bool {
        let Some(platform) = platform else { return false };
        let is_absent =
            !self.saved_configs.is_empty() && blobs.into_iter().any(|it| !self.store.has(&it.path));
        if is_absent {
            self.contents.absent.push(platform.clone());
        }
        is_absent
    }
    fn add_image(
        &mut self,
        config: &Blob,
        name: Option<String>,
        platform: Option<String>,
        layers: Vec<Blob>,
    ) -> io::Result<()> {
        let mut image = ContainerImage { name, platform, layers, variables: Vec::new() };
        self.budget.admit_members(image.layers.len() as u64)?;
        let paths = image.layers.iter().chain([config]).map(|blob| blob.path.clone());
        if !self.seen.insert(paths.collect()) {
            return Ok(());
        }
        let Config { os, architecture, variant, rootfs, config } = self.parse(config)?;
        image.variables = config.and_then(|config| config.env).unwrap_or_default();
        self.budget
            .admit_name(image.variables.iter().map(|it| it.len() + size_of::<String>()).sum())?;
        image.platform = image.platform.or_else(|| Platform { os, architecture, variant }.name());
        let digests = rootfs.and_then(|rootfs| rootfs.diff_ids).unwrap_or_default();
        if !digests.is_empty() && digests.len() != image.layers.len() {
            return Err(invalid(
                "the image's manifest and config differ on how many layers it has",
            ));
        }
        for (layer, digest) in image.layers.iter_mut().zip(digests) {
            if layer.digest.is_none() {
                layer.digest = Some(digest);
                layer.is_digest_of_tar = true;
            }
        }
        self.contents.images.push(image);
        Ok(())
    }
}

/// The fault of an image that needs `part`. A library's messages are no sentences about the file.
pub(in crate::input) fn worded(part: &str, Fault { cause, reason }: Fault) -> Fault {
    let lead =
        if cause == Cause::Damage && !reason.starts_with("it ") { "it is damaged: " } else { "" };
    Fault::new(cause, format!("the image needs {part}, but {lead}{reason:.200}"))
}
