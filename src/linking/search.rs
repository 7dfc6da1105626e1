//! The loader's own search, for the libraries of which a world has its own or none: the system's,
//! and the driver.

use std::collections::HashSet;

use globset::Glob;

use super::file::File;
use crate::input::{Binary, Build, NodeId, World, WorldFiles, WorldKind};
use crate::inventory::HostFormat;
use crate::paths;

/// Of one list of folders, and of the files that `ld.so.conf` includes.
const MAX_LISTED: usize = 256;

/// The loader's own folders. NVIDIA's container toolkit mounts the driver in one of them.
const DRIVER_FOLDERS: [&str; 6] = [
    "/lib/x86_64-linux-gnu",
    "/usr/lib/x86_64-linux-gnu",
    "/lib/aarch64-linux-gnu",
    "/usr/lib/aarch64-linux-gnu",
    "/lib64",
    "/usr/lib64",
];

pub(super) struct Search<'a> {
    build: &'a Build,
    files: &'a WorldFiles,
    /// Those of `LD_LIBRARY_PATH`, and then of `ld.so.conf`.
    listed: Vec<ListedFolder>,
    usual: Vec<NodeId>,
}

struct ListedFolder {
    path: String,
    node: Option<NodeId>,
    /// `None` for `LD_LIBRARY_PATH`.
    config: Option<String>,
}

#[derive(Clone, Copy)]
pub(super) enum Found {
    /// An index into the binaries of the world's build.
    Binary(usize),
    Unread,
}

/// A library that the loader finds before the driver's.
pub(super) struct Shadow<'a> {
    pub binary: &'a Binary,
    pub folder: &'a str,
    /// What lists the folder.
    pub list: &'a str,
}

impl<'a> Search<'a> {
    pub fn new(build: &'a Build, world: &'a World) -> Option<Self> {
        let files = world.files.as_ref()?;
        let mut search = Self { build, files, listed: Vec::new(), usual: Vec::new() };
        if world.kind == WorldKind::Image {
            for path in world.variable("LD_LIBRARY_PATH").unwrap_or_default().split([':', ';']) {
                search.add_folder(path, None);
            }
            search.read_config("/etc/ld.so.conf", &mut HashSet::new());
            let usual = DRIVER_FOLDERS.iter().chain(&["/lib", "/usr/lib"]);
            search.usual = usual.filter_map(|path| files.find(files.top, path)).collect();
        }
        Some(search)
    }

    fn add_folder(&mut self, path: &str, config: Option<&str>) {
        if path.starts_with('/') && self.listed.len() < MAX_LISTED {
            let node = self.files.find(self.files.top, path);
            self.listed.push(ListedFolder {
                path: paths::tidy(path),
                node,
                config: config.map(Into::into),
            });
        }
    }

    fn read_config(&mut self, path: &str, seen: &mut HashSet<NodeId>) {
        let files = self.files;
        let node =
            files.find(files.top, path).filter(|&it| seen.len() < MAX_LISTED && seen.insert(it));
        let text = node.and_then(|node| files.loader_config(node)).unwrap_or_default();
        let lines = text.lines().map(|line| line.split('#').next().unwrap_or(line).trim());
        for line in lines.filter(|line| !line.is_empty()).take(MAX_LISTED) {
            let Some(("include", patterns)) = line.split_once(char::is_whitespace) else {
                self.add_folder(line, Some(path));
                continue;
            };
            for pattern in patterns.split_whitespace().take(MAX_LISTED) {
                let whole = if pattern.starts_with('/') {
                    pattern.into()
                } else {
                    paths::beside(path, pattern)
                };
                let Some((folder, name)) = whole.rsplit_once('/') else { continue };
                let node = files
                    .find(files.top, &format!("{folder}/"))
                    .filter(|_| seen.len() < MAX_LISTED);
                let Some((node, glob)) = node.zip(Glob::new(name).ok()) else { continue };
                let glob = glob.compile_matcher();
                for name in files.names_in(node).take(MAX_LISTED).filter(|name| glob.is_match(name))
                {
                    self.read_config(&format!("{folder}/{name}"), seen);
                }
            }
        }
    }

    /// The copy that the loader comes to first, and those that may be loaded before it looks. With
    /// `is_inside`, the user lies in this world.
    pub fn find(&self, name: &str, user: &File, is_inside: bool) -> Vec<Found> {
        let files = self.files;
        let dynamic = user.dynamic();
        if user.host.format != HostFormat::Elf {
            return Vec::new();
        }
        let node = user.binary.node.filter(|_| is_inside);
        // conda's programs, Python among them, have this folder as their RPATH.
        let conda =
            files.conda_prefix(node.unwrap_or(files.top)).and_then(|it| files.find(it, "lib"));
        let (of_config, of_variable): (Vec<_>, Vec<_>) =
            self.listed.iter().partition(|it| it.config.is_some());
        let mut folders = Vec::new();
        if dynamic.runpath.is_none() {
            folders.extend(self.folders(dynamic.rpath.as_deref(), node).chain(conda));
        }
        folders.extend(of_variable.iter().filter_map(|it| it.node));
        folders.extend(self.folders(dynamic.runpath.as_deref(), node));
        folders.extend(of_config.iter().filter_map(|it| it.node));
        folders.extend(&self.usual);
        let first = folders.into_iter().find_map(|folder| self.look_in(folder, name, user));
        let preloaded = first.and(conda).and_then(|folder| self.look_in(folder, name, user));
        first.into_iter().chain(preloaded).collect()
    }

    /// Those of an RPATH or a RUNPATH of the file at `node`.
    fn folders(&self, list: Option<&str>, node: Option<NodeId>) -> impl Iterator<Item = NodeId> {
        let files = self.files;
        list.unwrap_or_default().split(':').take(MAX_LISTED).filter_map(move |path| {
            match from_origin(path) {
                Some(relative) => files.find(files.folder_of(node?), &relative),
                None if path.starts_with('/') => files.find(files.top, path),
                None => None,
            }
        })
    }

    /// The loader passes over a file for another processor.
    fn look_in(&self, folder: NodeId, name: &str, user: &File) -> Option<Found> {
        let Some(index) = self.files.binary_at(self.files.find(folder, name)?) else {
            return Some(Found::Unread);
        };
        let host = self.build.binaries()[index].inventory.host.as_ref();
        host.is_some_and(|host| host.machine == user.host.machine).then_some(Found::Binary(index))
    }

    /// What is found under the name of one of the driver's libraries, before the driver's folder.
    pub fn shadow(&self, name: &str) -> Option<Shadow<'_>> {
        for ListedFolder { path, node, config } in &self.listed {
            if DRIVER_FOLDERS.contains(&path.as_str()) {
                break;
            }
            let Some(folder) = *node else { continue };
            let found = match config {
                // ldconfig, which runs as the container starts, links each soname to its file.
                Some(_) => self.with_soname(folder, name),
                None => self.binary_in(folder, name),
            };
            if let Some(binary) = found {
                let list = config.as_deref().unwrap_or("LD_LIBRARY_PATH");
                return Some(Shadow { binary, folder: path, list });
            }
        }
        None
    }

    fn binary_in(&self, folder: NodeId, name: &str) -> Option<&Binary> {
        Some(&self.build.binaries()[self.files.binary_at(self.files.find(folder, name)?)?])
    }

    fn with_soname(&self, folder: NodeId, soname: &str) -> Option<&Binary> {
        for name in self.files.names_in(folder) {
            if name.starts_with("lib")
                && name.contains(".so")
                && let Some(binary) = self.binary_in(folder, name)
                && let Some(host) = &binary.inventory.host
                && host.dynamic.soname.as_deref() == Some(soname)
            {
                return Some(binary);
            }
        }
        None
    }
}

/// `./../lib` for `$ORIGIN/../lib`.
pub(super) fn from_origin(path: &str) -> Option<String> {
    let rest = path.strip_prefix("$ORIGIN").or(path.strip_prefix("${ORIGIN}"))?;
    Some(format!(".{rest}"))
}
