//! Snapshots, and matching one build with another.

pub(crate) mod diff;
pub(crate) mod figures;
mod forget;
mod format;
pub(crate) mod host;
mod kernel;
mod known;
pub(crate) mod lost;
mod pairing;
mod record;
pub(crate) mod setback;

use std::collections::{BTreeSet, HashMap};

use rayon::prelude::*;

pub(crate) use format::is_snapshot;
pub(crate) use kernel::KernelRecord;
pub(crate) use known::{Basis, Known, REGISTER_NOISE};
pub(crate) use pairing::pair;
pub(crate) use record::{FileRecord, Recorded};

use crate::device_code::{BuildCode, FileCode};
use crate::input::{NESTING, Place, without_versions};
use crate::inventory::HostKind;
use crate::load::{FileFacts, HostFile};
use crate::printable::printable;

/// What a later build is compared with: each file's kernels, images and figures.
#[derive(Default)]
pub(crate) struct Snapshot {
    pub files: Vec<FileRecord>,
    /// The host binaries without device code. These records have only a name and a host.
    pub host_only: Vec<FileRecord>,
    /// The packages on disk, each with its size.
    pub packages: Vec<(String, u64)>,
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
            FileRecord::of(file, name.clone(), variant_of)
        };
        let files = build_code.files.par_iter().zip(&names).map(record).collect();

        let places = Vec::from_iter(build.hosts_without_code().map(|(it, _)| &it.place));
        let codes = &build_code.hosts[build_code.hosts.len() - places.len()..];
        let mut host_only = Vec::new();
        for ((name, (binary, host)), code) in
            lasting_names(&places).into_iter().zip(build.hosts_without_code()).zip(codes)
        {
            host_only.push(FileRecord {
                name,
                path: Some(path_of(&binary.place)),
                facts: code.file.facts,
                // Nothing loads an object, and a build folder has thousands.
                libraries: (host.kind != HostKind::Object).then(|| host.needed_libraries()),
                ..FileRecord::default()
            });
        }

        let packages = build.opened.iter().filter(|opened| opened.is_release);
        let (packages, sizes): (Vec<_>, Vec<u64>) =
            packages.map(|it| (&it.place, it.bytes)).unzip();
        let packages = lasting_names(&packages).into_iter().zip(sizes).collect();
        let mut snapshot = Self { files, host_only, packages };
        snapshot.tie();
        snapshot
    }

    /// Gives each file the host that `load` is asked about.
    fn tie(&mut self) {
        for file in &mut self.files {
            let codes: BTreeSet<_> = file.kernels.iter().flat_map(KernelRecord::codes).collect();
            file.codes = codes.into_iter().cloned().collect();
        }
        let mut archives: HashMap<&str, usize> = HashMap::new();
        let mut variants: HashMap<&str, usize> = HashMap::new();
        let mut facts = Vec::new();
        for (index, file) in self.files.iter().enumerate() {
            let archive = file.name.rsplit_once(NESTING).filter(|_| file.in_static_library);
            facts.push(FileFacts {
                host: file.facts,
                codes: file.codes.clone(),
                library: archive.map_or(index, |(name, _)| *archives.entry(name).or_insert(index)),
                variant_of: file
                    .variant_of
                    .as_deref()
                    .map(|it| *variants.entry(it).or_insert(index)),
            });
        }
        for (file, host) in self.files.iter_mut().zip(HostFile::all(&facts)) {
            file.host = host;
        }
    }

    pub fn names(&self) -> Vec<&str> {
        self.files.iter().map(|file| file.name.as_str()).collect()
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
        let whole_path = |&index: &usize| without_versions(&places[index].to_string());
        let paths: Vec<String> = indexes.iter().map(whole_path).collect();
        let folders = paths[0].rmatch_indices('/').map(|(at, _)| &paths[0][..=at]);
        let mut folders =
            folders.filter(|folder| paths[0].len() - folder.len() >= names[indexes[0]].len());
        let common = folders
            .find(|folder| paths.iter().all(|path| path.starts_with(folder)))
            .map_or(0, str::len);
        for (&index, path) in indexes.iter().zip(&paths) {
            names[index] = path[common..].to_owned();
        }
    }
    names.iter().map(|name| stored(name)).collect()
}

fn path_of(place: &Place) -> String {
    Place { file: place.relative.clone(), ..place.clone() }.to_string()
}

/// A name as a snapshot's line can hold it.
fn stored(name: &str) -> String {
    printable(name.trim())
}
