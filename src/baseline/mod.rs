//! Snapshots, and matching one build with another.

mod comparison;
pub(crate) mod diff;
pub(crate) mod figures;
mod forget;
mod format;
pub(crate) mod gpu_changes;
pub(crate) mod host;
mod kernel;
mod known;
pub(crate) mod lost;
mod moves;
pub(crate) mod package;
mod pairing;
mod record;
pub(crate) mod setback;
pub(crate) mod signals;

use std::collections::HashMap;

use rayon::prelude::*;

pub(crate) use comparison::Comparison;
pub(crate) use format::is_snapshot;
pub(crate) use kernel::{KernelRecord, LaunchRecord};
pub(crate) use known::{Basis, Known, REGISTER_NOISE};
use package::PackageRecord;
pub(crate) use record::{FileRecord, Recorded};

use crate::device_code::{BuildCode, FileCode};
use crate::input::{Exclusions, Place, without_versions};
use crate::inventory::HostKind;
use crate::load::{FileFacts, HostFile};
use crate::printable::printable;

/// What a later build is compared with: each file's kernels, images and figures.
#[derive(Default)]
pub(crate) struct Snapshot {
    pub files: Vec<FileRecord>,
    /// The host binaries without device code. These records have only a name and a host.
    pub host_only: Vec<FileRecord>,
    /// Those on disk.
    pub packages: Vec<PackageRecord>,
}

impl Snapshot {
    /// Its files are in the build's order.
    pub fn of(build_code: &BuildCode) -> Self {
        let build = build_code.build;
        let names = lasting_names(&Vec::from_iter(build_code.files.iter().map(FileCode::place)));
        let mut first_variants: HashMap<usize, &String> = HashMap::new();
        for (file, name) in build_code.files.iter().zip(&names) {
            if let Some(id) = file.facts.variant_of {
                first_variants.entry(id).or_insert(name);
            }
        }
        let record = |(file, name): (&FileCode, &String)| {
            let variant_of = file.facts.variant_of.map(|id| first_variants[&id].clone());
            FileRecord::of(file, &build_code.links, name.clone(), variant_of)
        };
        let files = build_code.files.par_iter().zip(&names).map(record).collect();

        let places = Vec::from_iter(build.hosts_without_code().map(|(it, _)| &it.place));
        let codes = &build_code.hosts[build_code.hosts.len() - places.len()..];
        let mut host_only = Vec::new();
        for ((name, (binary, host)), code) in
            lasting_names(&places).into_iter().zip(build.hosts_without_code()).zip(codes)
        {
            host_only.push(FileRecord {
                facts: code.file.facts,
                // Nothing loads an object, and a build folder has thousands.
                links: (host.kind != HostKind::Object)
                    .then(|| host::HostRecord::of(binary, &build_code.links)),
                ..FileRecord::named(binary, name)
            });
        }

        let mut members: HashMap<&str, Vec<(String, u64)>> = HashMap::new();
        for (place, bytes) in &build.large_members {
            members.entry(&place.file).or_default().push((stored(place.short()), *bytes));
        }
        let releases = Vec::from_iter(build.opened.iter().filter(|opened| opened.is_release));
        let names = lasting_names(&Vec::from_iter(releases.iter().map(|it| &it.place)));
        let mut packages = Vec::new();
        for (opened, name) in releases.into_iter().zip(names) {
            packages.push(PackageRecord {
                name,
                place: opened.place.clone(),
                bytes: opened.bytes,
                unpacked_bytes: Some(opened.unpacked_bytes),
                members: members.remove(opened.place.file.as_str()).unwrap_or_default(),
            });
        }
        let mut snapshot = Self { files, host_only, packages };
        snapshot.tie();
        snapshot
    }

    /// Gives each file the host that `load` is asked about.
    fn tie(&mut self) {
        for file in &mut self.files {
            file.gather_codes();
        }
        let mut archives: HashMap<Place, usize> = HashMap::new();
        let mut variants: HashMap<&str, usize> = HashMap::new();
        let mut facts = Vec::new();
        for (index, file) in self.files.iter().enumerate() {
            let mut library = index;
            if file.in_static_library {
                library = *archives.entry(file.place.around()).or_insert(index);
            }
            let variant_of =
                file.variant_of.as_deref().map(|name| *variants.entry(name).or_insert(index));
            facts.push(FileFacts {
                host: file.facts,
                codes: file.codes.clone(),
                library,
                variant_of,
            });
        }
        for (file, host) in self.files.iter_mut().zip(HostFile::all(&facts)) {
            file.host = host;
        }
    }

    /// Leaves out what reading its artifact under `exclude` would have.
    pub fn exclude(&mut self, exclude: &Exclusions) {
        self.files.retain_mut(|file| survives(file, exclude));
        self.host_only.retain_mut(|file| survives(file, exclude));
        self.packages.retain(|package| !exclude.excludes(&package.place));
        for PackageRecord { place, members, .. } in &mut self.packages {
            members.retain(|(name, _)| !exclude.excludes(&place.inside(name)));
        }
        self.tie();
    }

    /// Whether its paths are as they really were.
    fn has_versions(&self) -> bool {
        self.files.first().is_none_or(|file| file.has_versions)
    }
}

/// A name for each file. Those that would share one keep the folders that tell them apart.
fn lasting_names(places: &[&Place]) -> Vec<String> {
    let mut names: Vec<String> = places.iter().map(|place| place.lasting_name()).collect();
    let mut sharing: HashMap<String, Vec<usize>> = HashMap::new();
    for (index, name) in names.iter().enumerate() {
        sharing.entry(name.clone()).or_default().push(index);
    }
    for indexes in sharing.values().filter(|indexes| indexes.len() > 1) {
        let mut paths = Vec::new();
        for &index in indexes {
            paths.push(without_versions(&places[index].to_string()));
        }

        let paths = Vec::from_iter(paths.iter().map(String::as_str));
        let common = common_folder(&paths, names[indexes[0]].len()).len();
        for (&index, path) in indexes.iter().zip(&paths) {
            names[index] = path[common..].to_owned();
        }
    }
    names.iter().map(|name| stored(name)).collect()
}

/// A name as a snapshot's line can hold it.
fn stored(name: &str) -> String {
    printable(name.trim())
}

/// The deepest folder that holds all these paths and leaves the first its last `kept` bytes.
fn common_folder<'a>(paths: &[&'a str], kept: usize) -> &'a str {
    for (at, _) in paths[0].rmatch_indices('/') {
        let (folder, rest) = paths[0].split_at(at + 1);
        if rest.len() >= kept && paths.iter().all(|path| path.starts_with(folder)) {
            return folder;
        }
    }
    ""
}

/// Whether the file has a path that is not excluded. It then goes by that one.
fn survives(file: &mut FileRecord, exclude: &Exclusions) -> bool {
    if !exclude.excludes(&file.place) {
        return true;
    }
    for alias in &file.aliases {
        let place = Place::at(file.place.base(), alias);
        if !exclude.excludes(&place) {
            file.name = stored(&place.lasting_name());
            file.place = place;
            return true;
        }
    }
    false
}
