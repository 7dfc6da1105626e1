//! A walk that takes a layout of container images as one thing.

use std::collections::HashSet;
use std::io;

use crate::input::image::{self, Files, Layout};
use crate::input::tree::{NodeId, Step, StepKind, Tree, Walk};

pub(super) struct Search<'a> {
    walk: Walk,
    /// `None` where no layout is looked for.
    files: Option<&'a dyn Files>,
    /// The files that the layouts so far list by unusual names.
    parts: HashSet<NodeId>,
}

pub(super) struct Hit {
    pub step: Step,
    /// Whether it is a folder whose parts make up images. Its other names still follow.
    pub is_layout: bool,
}

impl<'a> Search<'a> {
    pub fn new(top: NodeId, levels: usize, files: Option<&'a dyn Files>) -> Self {
        Self { walk: Walk::new(top, levels), files, parts: HashSet::new() }
    }

    pub fn next(&mut self, tree: &mut Tree) -> io::Result<Option<Hit>> {
        while let Some(step) = self.walk.next(tree)? {
            if !self.parts.contains(&step.node) {
                let is_entered = step.kind == StepKind::Folder { is_entered: true };
                return Ok(Some(Hit {
                    is_layout: is_entered && self.take_layout(tree, step.node),
                    step,
                }));
            }
        }
        Ok(None)
    }

    fn take_layout(&mut self, tree: &mut Tree, top: NodeId) -> bool {
        let Some(files) = self.files.filter(|_| tree.names_in(top).any(image::is_part)) else {
            return false;
        };
        tree.list_below(top, image::is_part);
        if !(Layout { tree, top, files }).is_layout() {
            return false;
        }
        tree.list_below(top, |_| true);
        self.parts.extend(Layout { tree, top, files }.listed_files());
        self.walk.skip(tree, image::is_part);
        true
    }
}
