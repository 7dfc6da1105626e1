//! Builds container images in memory, as the OCI image specification and `docker save` lay them out.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tar::EntryType;

use crate::pack;
use crate::support::Scratch;

#[derive(Clone, Copy)]
pub enum Item<'a> {
    File(&'a [u8]),
    Folder,
    Symlink(&'a str),
    HardLink(&'a str),
}

pub const WHITEOUT: Item = Item::File(b"");

pub type Compress = fn(&[u8]) -> Vec<u8>;

pub fn layer(items: &[(&str, Item)]) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    for &(name, item) in items {
        let (kind, bytes, target): (_, &[u8], _) = match item {
            Item::File(bytes) => (EntryType::Regular, bytes, ""),
            Item::Folder => (EntryType::Directory, b"", ""),
            Item::Symlink(target) => (EntryType::Symlink, b"", target),
            Item::HardLink(target) => (EntryType::Link, b"", target),
        };
        // The library's own setters refuse the odd paths that real layers have.
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_link_name_literal(target).unwrap();
        header.set_entry_type(kind);
        header.set_size(bytes.len() as u64);
        header.set_cksum();
        tar.append(&header, bytes).unwrap();
    }
    tar.into_inner().unwrap()
}

pub fn hex(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn blob_path(descriptor: &Value) -> String {
    format!("blobs/{}", descriptor["digest"].as_str().unwrap().replace(':', "/"))
}

fn config(architecture: &str, layers: &[Vec<u8>]) -> Value {
    let digests = Vec::from_iter(layers.iter().map(|tar| format!("sha256:{}", hex(tar))));
    json!({"os": "linux", "architecture": architecture, "rootfs": {"diff_ids": digests}})
}

/// Files by their paths.
#[derive(Clone, Default)]
pub struct Layout(pub BTreeMap<String, Vec<u8>>);

impl Layout {
    /// An OCI layout with one image.
    pub fn of(layers: &[Vec<u8>], compress: Compress) -> Self {
        let mut layout = Self::default();
        let image = layout.image("amd64", layers, compress);
        layout.list(&[image]);
        layout
    }

    /// One image of one layer, whose config sets these.
    pub fn with_variables(tar: Vec<u8>, variables: &[&str]) -> Self {
        let mut layout = Self::default();
        let blob = layout.blob("oci.image.layer.v1.tar", &tar);
        let mut config = config("amd64", &[tar]);
        config["config"] = json!({"Env": variables});
        let image = layout.manifest(config, &[blob]);
        layout.list(&[image]);
        layout
    }

    /// As Docker saved images until version 25.
    pub fn old(layers: &[Vec<u8>]) -> Self {
        let mut layout = Self::default();
        let names = Vec::from_iter((0..layers.len()).map(|at| format!("{at:064x}/layer.tar")));
        layout.0.extend(names.iter().cloned().zip(layers.to_vec()));
        let config = config("amd64", layers);
        let config_name = format!("{}.json", hex(config.to_string().as_bytes()));
        layout.put(&config_name, config);
        layout.put(
            "manifest.json",
            json!([{"Config": config_name, "RepoTags": null, "Layers": names}]),
        );
        layout
    }

    pub fn put(&mut self, path: &str, document: Value) {
        self.0.insert(path.into(), document.to_string().into());
    }

    pub fn get(&self, path: &str) -> Value {
        serde_json::from_slice(&self.0[path]).unwrap()
    }

    /// Gives its descriptor, as those below do.
    pub fn blob(&mut self, kind: &str, bytes: &[u8]) -> Value {
        let (kind, digest) = (format!("application/vnd.{kind}"), format!("sha256:{}", hex(bytes)));
        let descriptor = json!({"mediaType": kind, "digest": digest, "size": bytes.len()});
        self.0.insert(blob_path(&descriptor), bytes.into());
        descriptor
    }

    pub fn manifest(&mut self, config: Value, layers: &[Value]) -> Value {
        let config = self.blob("oci.image.config.v1+json", config.to_string().as_bytes());
        let manifest = json!({"schemaVersion": 2, "config": config, "layers": layers});
        self.blob("oci.image.manifest.v1+json", manifest.to_string().as_bytes())
    }

    pub fn image(&mut self, architecture: &str, layers: &[Vec<u8>], compress: Compress) -> Value {
        let blobs = layers.iter().map(|tar| self.blob("oci.image.layer.v1.tar", &compress(tar)));
        let blobs = Vec::from_iter(blobs);
        let mut image = self.manifest(config(architecture, layers), &blobs);
        image["platform"] = json!({"os": "linux", "architecture": architecture});
        image
    }

    pub fn index(&mut self, manifests: &[Value]) -> Value {
        self.blob("oci.image.index.v1+json", json!({"manifests": manifests}).to_string().as_bytes())
    }

    pub fn list(&mut self, manifests: &[Value]) {
        self.put("oci-layout", json!({"imageLayoutVersion": "1.0.0"}));
        self.put("index.json", json!({"schemaVersion": 2, "manifests": manifests}));
    }

    /// Adds Docker's own list, as it saves images from version 25.
    pub fn save(&mut self, image: &Value) {
        let manifest = self.get(&blob_path(image));
        let layers = Vec::from_iter(manifest["layers"].as_array().unwrap().iter().map(blob_path));
        let config = blob_path(&manifest["config"]);
        self.put(
            "manifest.json",
            json!([{"Config": config, "RepoTags": ["a:1"], "Layers": layers}]),
        );
    }

    pub fn tar(&self) -> Vec<u8> {
        pack::tar(&Vec::from_iter(self.0.iter().map(|(name, bytes)| (&**name, &**bytes))))
    }

    pub fn write(&self, scratch: &Scratch, folder: &str) {
        self.0.iter().for_each(|(name, bytes)| scratch.write(&format!("{folder}/{name}"), bytes));
    }
}
