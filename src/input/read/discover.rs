//! Turns paths, folders and globs into the files on disk to read.
//!
//! Several patterns and links can lead to one file, which must be judged once. Given `lib` and
//! `lib/*.so`, where `libops.so` is a link to `libops.so.2`, the result is one `Artifact` under the
//! real name. It keeps the link as an alias, and both patterns, since each must find device code.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use super::search::{Hit, Search};
use crate::fault::Fault;
use crate::files::open;
use crate::input::format::Named;
use crate::input::image::{self, Files, Held};
use crate::input::name::{Exclusions, PathGlob, PathGlobs, Place, file_name};
use crate::input::tree::{Installation, NodeId, Origin, StepKind, Tree};
use crate::paths::with_slashes;

/// A file on disk, or a folder that holds container images.
#[derive(Clone)]
pub(crate) struct Artifact {
    /// What to open, which differs from its place where a link is followed within a root file system.
    pub path: PathBuf,
    pub place: Place,
    pub bytes: u64,
    /// The indexes of the patterns that led to it.
    pub patterns: Vec<usize>,
    /// Whether a pattern named it, and not just a folder above it.
    pub(in crate::input) is_named: bool,
    pub(in crate::input) aliases: Vec<Place>,
    pub(in crate::input) node: NodeId,
    /// The link or file that its place names.
    pub(in crate::input) named: NodeId,
    /// The one in which a search came upon it.
    pub(in crate::input) installation: Option<Installation>,
    pub(super) kind: ArtifactKind,
    /// Whether its place leads through a link.
    is_alias: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ArtifactKind {
    File,
    /// The parts of a folder that make up container images.
    Layout,
    /// It is named like a binary or a package.
    DanglingLink,
}

/// A file or folder that a pattern matched.
pub(crate) struct Match {
    pub place: Place,
    /// For a folder, all that it holds.
    pub bytes: u64,
}

/// For each folder that was searched, as `Place::base` gives it, the globs that chose among its
/// files. `None` takes them all.
pub(crate) type Searches = HashMap<String, Vec<Option<PathGlob>>>;

pub(crate) struct Discovery {
    pub artifacts: Vec<Artifact>,
    pub matches: Vec<Match>,
    pub searches: Searches,
    /// A pattern's index, and why it gave nothing.
    pub failures: Vec<(usize, String)>,
    /// The indexes of the patterns that must find device code.
    pub patterns_found: Vec<usize>,
    pub excluded: Vec<Place>,
    pub unreadable: Vec<(Place, Fault)>,
    pub(in crate::input) tree: Tree,
    /// Where in `artifacts` each file was first put.
    by_node: HashMap<NodeId, usize>,
}

/// A folder to search: its path as it was given or found, and what that leads to.
struct Folder {
    path: String,
    node: NodeId,
    is_alias: bool,
}

/// What a pattern matched.
enum Matched {
    File(Artifact),
    Folder(Folder),
}

/// What a search came upon.
enum Met {
    Artifact(Artifact),
    Folder(Folder),
    /// A device, a pipe or a socket. It is an error to name one.
    Special(Artifact),
}

/// What one pattern came to.
#[derive(Default)]
struct Expansion {
    matched: Vec<Matched>,
    glob: Option<PathGlob>,
    mistake: Option<String>,
}

pub(super) struct DiskFiles;

impl Files for DiskFiles {
    fn open(&self, tree: &Tree, file: NodeId) -> io::Result<Held<'_>> {
        open(&tree.path(file)).map(Held::File)
    }

    fn size(&self, tree: &Tree, file: NodeId) -> u64 {
        tree.path(file).metadata().map_or(0, |metadata| metadata.len())
    }
}

impl Discovery {
    pub fn of<'a>(patterns: impl IntoIterator<Item = &'a str>, exclude: &Exclusions) -> Self {
        let patterns = Vec::from_iter(patterns);
        let mut found = Self {
            artifacts: Vec::new(),
            matches: Vec::new(),
            searches: Searches::new(),
            failures: Vec::new(),
            patterns_found: Vec::new(),
            excluded: Vec::new(),
            unreadable: Vec::new(),
            tree: Tree::new(Origin::Disk),
            by_node: HashMap::new(),
        };
        for (pattern, expansion) in found.expand(&patterns, exclude).into_iter().enumerate() {
            let Expansion { matched, glob, mistake } = expansion;
            if matched.is_empty() {
                let nothing = || format!("`{}` matches nothing", patterns[pattern]);
                found.failures.push((pattern, mistake.unwrap_or_else(nothing)));
                continue;
            }
            let first_file = matched
                .iter()
                .find_map(|it| if let Matched::File(file) = it { Some(file) } else { None });
            // A shell can expand a glob to files that the policy excludes.
            let is_excluded_file =
                glob.is_none() && first_file.is_some_and(|it| exclude.excludes(&it.place));
            found.patterns_found.extend((!is_excluded_file).then_some(pattern));
            if let Some(file) = first_file.filter(|_| glob.is_some()) {
                found.searches.entry(file.place.base().into()).or_default().push(glob);
            }
            for matched in matched {
                found.add_match(matched, pattern, exclude);
            }
        }
        found.artifacts.sort_by(|a, b| a.place.cmp(&b.place));
        found.matches.sort_by(|a, b| a.place.cmp(&b.place));
        found.matches.dedup_by(|a, b| a.place.file == b.place.file);
        found
    }

    /// Whether the whole `path` leads to an artifact other than this one.
    pub(super) fn has_another(&self, artifact: &Artifact, path: &Path) -> bool {
        let found = self.tree.find_within(Tree::TOP, path);
        found.is_ok_and(|node| node != artifact.node && self.by_node.contains_key(&node))
    }

    /// Globs that search the same folder to the same depth share one search of it.
    fn expand(&mut self, patterns: &[&str], exclude: &Exclusions) -> Vec<Expansion> {
        let mut expansions = Vec::from_iter(patterns.iter().map(|_| Expansion::default()));
        let mut searches: BTreeMap<(String, usize), Vec<(usize, PathGlob)>> = BTreeMap::new();
        for (index, text) in patterns.iter().enumerate() {
            if let Some(matched) = self.existing(text) {
                expansions[index].matched.push(matched);
            } else if let Some(search) = search_for(text) {
                match PathGlob::new(text) {
                    Ok(glob) => searches.entry(search).or_default().push((index, glob)),
                    Err(mistake) => expansions[index].mistake = Some(mistake),
                }
            }
        }
        for ((base, levels), globs) in searches {
            let Some(Matched::Folder(base)) = self.existing(&base) else { continue };
            let (indexes, globs): (Vec<usize>, Vec<PathGlob>) = globs.into_iter().unzip();
            for (&index, glob) in indexes.iter().zip(&globs) {
                expansions[index].glob = Some(glob.clone());
            }
            let globs = PathGlobs::new(globs);
            for met in self.search(&base, levels, exclude) {
                let path = match &met {
                    Met::Artifact(layout) if layout.is_named => &base.path,
                    Met::Artifact(file) | Met::Special(file) => &file.place.file,
                    Met::Folder(folder) => &folder.path,
                };
                for index in globs.matching_path(path).map(|glob| indexes[glob]) {
                    // `**` reaches the files of a folder itself, and they would then count as named.
                    // Any other glob takes a layout with its folder.
                    let is_deep = patterns[index].ends_with("**");
                    let matched = match &met {
                        Met::Folder(_) if is_deep => continue,
                        Met::Folder(folder) => {
                            Matched::Folder(Folder { path: path.clone(), ..*folder })
                        }
                        Met::Artifact(it)
                            if it.kind == ArtifactKind::Layout
                                && !is_deep
                                && it.node != base.node =>
                        {
                            continue;
                        }
                        Met::Artifact(file) | Met::Special(file) => Matched::File(Artifact {
                            is_named: true,
                            installation: None,
                            ..file.clone()
                        }),
                    };
                    expansions[index].matched.push(matched);
                }
            }
        }
        expansions
    }

    /// The file or folder that `text` names as it stands.
    fn existing(&mut self, text: &str) -> Option<Matched> {
        let exists = |path: &PathBuf| match path.symlink_metadata() {
            Ok(_) => true,
            Err(error) => error.kind() == io::ErrorKind::PermissionDenied,
        };
        let typed = [text.into(), with_slashes(text).into()].into_iter().find(exists)?;
        let path = with_slashes(text);
        if typed.is_dir() {
            return Some(Matched::Folder(Folder {
                path,
                node: self.tree.folder_at(&typed),
                is_alias: false,
            }));
        }
        let (named, file) = self.tree.file_at(&typed);
        let node = file.unwrap_or(named);
        Some(Matched::File(Artifact {
            path: file.map_or(typed, |file| self.tree.path(file)),
            place: whole_place(&path),
            bytes: 0,
            patterns: Vec::new(),
            is_named: true,
            aliases: Vec::new(),
            node,
            named,
            installation: None,
            kind: ArtifactKind::File,
            is_alias: node != named,
        }))
    }

    fn add_match(&mut self, matched: Matched, pattern: usize, exclude: &Exclusions) {
        let (place, files) = match matched {
            Matched::File(file) => (file.place.clone(), vec![file]),
            Matched::Folder(folder) => {
                let met = self.search(&folder, usize::MAX, exclude).into_iter();
                let files =
                    Vec::from_iter(met.filter_map(|it| {
                        if let Met::Artifact(file) = it { Some(file) } else { None }
                    }));
                if let Some(file) = files.iter().find(|file| !file.is_named) {
                    self.searches.entry(file.place.base().into()).or_default().push(None);
                }
                (whole_place(&folder.path), files)
            }
        };
        let mut bytes = 0;
        let mut counted = HashSet::new();
        for file in files {
            if exclude.excludes(&file.place) {
                self.excluded.push(file.place);
                continue;
            }
            let index = self.add(Artifact { patterns: vec![pattern], ..file });
            bytes += if counted.insert(index) { self.artifacts[index].bytes } else { 0 };
        }
        if !exclude.excludes(&place) {
            self.matches.push(Match { place, bytes });
        }
    }

    /// A file with several names is kept once, under its real one if that is among them.
    fn add(&mut self, mut file: Artifact) -> usize {
        let index = *self.by_node.entry(file.node).or_insert(self.artifacts.len());
        let Some(known) = self.artifacts.get_mut(index) else {
            let parts = match file.kind {
                ArtifactKind::Layout => self.tree.list_below(file.node, image::is_part),
                _ => vec![file.node],
            };
            file.bytes = parts.into_iter().map(|part| DiskFiles.size(&self.tree, part)).sum();
            self.artifacts.push(file);
            return index;
        };
        known.patterns.append(&mut file.patterns);
        known.is_named |= file.is_named;
        let is_installed = known.installation.is_some() && file.installation.is_some();
        if known.is_alias && !file.is_alias {
            std::mem::swap(&mut known.place, &mut file.place);
            known.named = file.named;
            known.installation = file.installation;
            known.is_alias = false;
        }
        known.installation = known.installation.filter(|_| is_installed);
        known.aliases.extend((file.place.file != known.place.file).then_some(file.place));
        index
    }

    /// The names down to `levels` below a folder, and the folder itself if it is a layout.
    fn search(&mut self, top: &Folder, levels: usize, exclude: &Exclusions) -> Vec<Met> {
        let mut search = Search::new(top.node, levels, Some(&DiskFiles));
        let mut met = Vec::new();
        loop {
            let Hit { step, is_layout } = match search.next(&mut self.tree) {
                Ok(Some(hit)) => hit,
                Ok(None) => return met,
                Err(error) => {
                    self.unreadable.push((whole_place(&top.path), error.into()));
                    return met;
                }
            };
            let is_top = step.path.is_empty();
            let place = match is_top {
                true => whole_place(if top.path.len() > 1 {
                    top.path.trim_end_matches('/')
                } else {
                    &top.path
                }),
                false => Place {
                    file: with_slashes(&Path::new(&top.path).join(&step.path).to_string_lossy()),
                    member: None,
                    relative: with_slashes(&step.path),
                },
            };
            let is_alias = top.is_alias || step.is_alias;
            let artifact = |kind, place| Artifact {
                path: self.tree.path(step.node),
                place,
                bytes: 0,
                patterns: Vec::new(),
                is_named: is_top,
                aliases: Vec::new(),
                node: step.node,
                named: step.named,
                installation: step.installation,
                kind,
                is_alias,
            };
            match step.kind {
                StepKind::File(_) => met.push(Met::Artifact(artifact(ArtifactKind::File, place))),
                StepKind::Folder { .. } => {
                    let folder = Folder { path: place.file.clone(), node: step.node, is_alias };
                    met.extend((!is_top).then_some(Met::Folder(folder)));
                    met.extend(
                        is_layout.then(|| Met::Artifact(artifact(ArtifactKind::Layout, place))),
                    );
                }
                StepKind::DanglingLink if Named::of(&place).is_artifact() => {
                    met.push(Met::Artifact(artifact(ArtifactKind::DanglingLink, place)));
                }
                StepKind::DanglingLink | StepKind::BrokenLink => {}
                StepKind::Special => met.push(Met::Special(artifact(ArtifactKind::File, place))),
                StepKind::Fault(_) if exclude.excludes_folder(&place) => self.excluded.push(place),
                StepKind::Fault(fault) => self.unreadable.push((place, fault)),
            }
        }
    }
}

/// The folder to search for a glob, and how deep. `None` for a pattern with no wildcard.
fn search_for(text: &str) -> Option<(String, usize)> {
    let slashed = with_slashes(text);
    let wildcard = slashed.find(['*', '?', '[', '{'])?;
    let (base, rest) =
        slashed.split_at(slashed[..wildcard].rfind('/').map_or(0, |slash| slash + 1));
    let is_bounded = text.contains(['/', '\\']) && !rest.contains("**") && !rest.ends_with('/');
    let levels = if is_bounded { rest.split('/').count() } else { usize::MAX };
    Some((if base.is_empty() { "." } else { base }.into(), levels))
}

/// The place of a file or folder that was named, and so was searched for in no folder.
fn whole_place(path: &str) -> Place {
    Place {
        file: path.into(),
        member: None,
        relative: file_name(path.trim_end_matches('/')).into(),
    }
}
