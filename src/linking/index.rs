//! Which files have a name or a symbol, as far as another file may use them.

use std::collections::HashMap;
use std::hash::Hash;

use super::file::File;
use crate::inventory::HostFormat;

/// Only files with the same can load each other.
#[derive(PartialEq, Eq, Hash)]
struct Scope {
    /// `None` for what `with` lends to all.
    world: Option<usize>,
    is_windows: bool,
    processor: &'static str,
}

#[derive(Clone, Copy)]
pub(super) struct Entry<V> {
    project: usize,
    package: usize,
    pub file: usize,
    pub value: V,
}

pub(super) struct FileIndex<K, V = ()>(HashMap<(Scope, K), Vec<Entry<V>>>);

impl<K, V> Default for FileIndex<K, V> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

fn scope(file: &File, is_lent: bool) -> Scope {
    Scope {
        world: if is_lent { None } else { Some(file.build.package(file.binary).world) },
        is_windows: file.host.format == HostFormat::Pe,
        processor: file.host.machine,
    }
}

impl<K: Hash + Eq + Clone, V: Copy> FileIndex<K, V> {
    /// Files must come in the order of their projects, and then of their packages.
    pub fn add(&mut self, key: K, file: &File, value: V) {
        let entry = Entry { project: file.project, package: file.package, file: file.id, value };
        self.0.entry((scope(file, file.is_lent), key)).or_default().push(entry);
    }

    /// Those of the user's own package come first. A user installs one build of a project, so the
    /// others supply nothing, unless they are installed beside it.
    pub fn visible_to(
        &self,
        key: K,
        user: &File,
    ) -> impl Iterator<Item = Entry<V>> + use<'_, K, V> {
        let beside = self.entries(scope(user, user.is_lent), key.clone());
        let lent = if user.is_lent { &[] } else { self.entries(scope(user, true), key) };
        let [before, kin, after] = split(beside, |it| it.project, user.project);
        let [kin_before, own, kin_after] = split(kin, |it| it.package, user.package);
        let is_installed = user.build.world(user.binary).is_installed();
        let kin = if is_installed { [kin_before, kin_after] } else { [&[][..]; 2] };
        let [lent_before, _, lent_after] = split(lent, |it| it.project, user.project);
        [own, kin[0], kin[1], before, after, lent_before, lent_after].into_iter().flatten().copied()
    }

    fn entries(&self, scope: Scope, key: K) -> &[Entry<V>] {
        self.0.get(&(scope, key)).map_or(&[], Vec::as_slice)
    }
}

/// The entries before those with `wanted`, those, and the rest.
fn split<T>(sorted: &[T], key: impl Fn(&T) -> usize, wanted: usize) -> [&[T]; 3] {
    let (before, rest) = sorted.split_at(sorted.partition_point(|it| key(it) < wanted));
    let (equal, after) = rest.split_at(rest.partition_point(|it| key(it) == wanted));
    [before, equal, after]
}
