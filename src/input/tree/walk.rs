//! Goes through all the names below a folder. Those that lead through no link come first.

use std::collections::{HashSet, VecDeque};
use std::io;
use std::path::Path;
use std::rc::Rc;

use super::marks::{Installation, KERNEL_FOLDERS, is_distributions_link};
use super::{NodeId, NodeKind, StoredAt, Tree};
use crate::fault::{Fault, past_limit};

/// It holds earlier versions of files, which are no part of a build.
const SKIPPED_FOLDER: &str = ".git";

/// Links can make a name longer than any path.
const MAX_PATH_BYTES: usize = 32 << 10;

/// One name.
#[derive(Clone)]
pub(in crate::input) struct Step {
    /// From the top of the walk, whose own is empty.
    pub path: String,
    /// What the name leads to, or a link that leads nowhere.
    pub node: NodeId,
    /// The link or file that has this name.
    pub named: NodeId,
    pub kind: StepKind,
    /// Whether `path` leads through a link.
    pub is_alias: bool,
    pub installation: Option<Installation>,
}

#[derive(Clone, PartialEq, Eq)]
pub(in crate::input) enum StepKind {
    File(StoredAt),
    Folder {
        /// Whether its names follow.
        is_entered: bool,
    },
    DanglingLink,
    /// A hard link to no file.
    BrokenLink,
    /// A device, a pipe or a socket.
    Special,
    /// A folder that cannot be listed, or a link that cannot be followed.
    Fault(Fault),
}

/// A folder that was entered.
#[derive(Clone, Default)]
struct Frame {
    /// With its closing `/`, unless it is empty.
    prefix: String,
    levels_left: usize,
    is_alias: bool,
    installation: Option<Installation>,
    /// Where in `prefix` the part below the innermost root file system starts.
    below_root: Option<usize>,
    is_in_package: bool,
}

pub(in crate::input) struct Walk {
    top: NodeId,
    /// The frame around the top, until that is visited.
    start: Option<Frame>,
    /// The next is last.
    ahead: Vec<(Rc<Frame>, NodeId)>,
    /// Where in `ahead` the names of the newest folder start.
    newest: usize,
    links: VecDeque<(Rc<Frame>, NodeId)>,
    /// Each link to a folder is followed once, so that neither a loop nor a lattice of links runs on.
    followed: HashSet<NodeId>,
}

impl Walk {
    /// Lists `levels` of folders.
    pub fn new(top: NodeId, levels: usize) -> Self {
        Self {
            top,
            start: Some(Frame { levels_left: levels, ..Frame::default() }),
            ahead: Vec::new(),
            newest: 0,
            links: VecDeque::new(),
            followed: HashSet::new(),
        }
    }

    pub fn next(&mut self, tree: &mut Tree) -> io::Result<Option<Step>> {
        if let Some(start) = self.start.take() {
            return Ok(Some(self.visit(tree, &start, String::new(), [self.top; 2])));
        }
        loop {
            tree.check_steps(0)?;
            let is_links_turn = self.ahead.is_empty();
            let Some((frame, named)) = self.ahead.pop().or_else(|| self.links.pop_front()) else {
                return Ok(None);
            };
            let is_link = matches!(tree.node(named).kind, NodeKind::Symlink(_));
            if is_link && !is_links_turn {
                self.links.push_back((frame, named));
                continue;
            }
            let name = tree.node(named).name.clone();
            let path = format!("{}{}", frame.prefix, name.to_string_lossy());
            if !is_link {
                return Ok(Some(self.visit(tree, &frame, path, [named; 2])));
            }
            if frame.below_root.is_some_and(|start| is_distributions_link(&path[start..])) {
                continue;
            }
            let kind = match tree.ask(|tree| tree.find_beside(named, Path::new(&*name), self.top)) {
                Ok(Some(node)) if self.leads_nowhere_new(tree, named, node) => continue,
                Ok(Some(node)) => return Ok(Some(self.visit(tree, &frame, path, [named, node]))),
                Ok(None) => StepKind::DanglingLink,
                Err(error) => StepKind::Fault(error.into()),
            };
            let Frame { is_alias, installation, .. } = *frame;
            return Ok(Some(Step { path, node: named, named, kind, is_alias, installation }));
        }
    }

    /// Leaves out some names of the folder that was given last.
    pub fn skip(&mut self, tree: &Tree, is_skipped: impl Fn(&str) -> bool) {
        let mut newest = self.ahead.split_off(self.newest);
        newest.retain(|&(_, node)| !tree.node(node).name.to_str().is_some_and(&is_skipped));
        self.ahead.append(&mut newest);
    }

    fn leads_nowhere_new(&mut self, tree: &Tree, link: NodeId, target: NodeId) -> bool {
        let is_within = |node, folder| tree.upwards(node).any(|above| above == folder);
        let is_loop = || is_within(link, target) && is_within(target, self.top);
        tree.folder(target).is_some() && (is_loop() || !self.followed.insert(link))
    }

    fn visit(
        &mut self,
        tree: &mut Tree,
        around: &Frame,
        path: String,
        [named, node]: [NodeId; 2],
    ) -> Step {
        let is_alias = around.is_alias || named != node;
        self.newest = self.ahead.len();
        let kind = match tree.node(node).kind {
            NodeKind::File(stored) => StepKind::File(stored),
            NodeKind::BrokenLink => StepKind::BrokenLink,
            NodeKind::Folder(_) if around.levels_left == 0 => {
                StepKind::Folder { is_entered: false }
            }
            NodeKind::Folder(_) => {
                let prefix = if path.is_empty() { String::new() } else { format!("{path}/") };
                let frame =
                    Frame { prefix, is_alias, levels_left: around.levels_left - 1, ..*around };
                match self.enter(tree, node, frame) {
                    Ok(()) => StepKind::Folder { is_entered: true },
                    Err(error) => StepKind::Fault(error.into()),
                }
            }
            _ => StepKind::Special,
        };
        Step { path, node, named, kind, is_alias, installation: around.installation }
    }

    fn enter(&mut self, tree: &mut Tree, folder: NodeId, mut frame: Frame) -> io::Result<()> {
        let below = frame.prefix.len();
        if below > MAX_PATH_BYTES {
            return Err(past_limit(format!(
                "its path exceeds the limit of {MAX_PATH_BYTES} bytes"
            )));
        }
        tree.list(folder)?;
        // A mark in a folder that cannot be searched is no mark. That folder is reported itself.
        let mut is = |mark: fn(&Tree, NodeId) -> _| {
            matches!(tree.ask(|it| mark(it, folder)), Ok(Some(true)))
        };
        let is_root = is(Tree::is_root);
        frame.is_in_package |=
            frame.installation.is_none() && !is_root && is(Tree::is_unpacked_package);
        if !frame.is_in_package && (is_root || is(Tree::is_environment)) {
            let outermost = frame.installation.unwrap_or(Installation {
                top: folder,
                is_whole: is_root,
                below_top: below as u32,
                below: 0,
            });
            frame.installation = Some(Installation { below: below as u32, ..outermost });
        }
        if is_root {
            frame.below_root = Some(below);
        }
        let frame = Rc::new(frame);
        self.ahead.extend(tree.children(folder).rev().map(|child| (frame.clone(), child)));
        self.skip(tree, |name| name == SKIPPED_FOLDER || is_root && KERNEL_FOLDERS.contains(&name));
        // Each name through a link costs a path of its own.
        tree.check_steps(if frame.is_alias { 25 * (self.ahead.len() - self.newest) } else { 0 })
    }
}
