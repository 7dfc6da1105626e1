//! Which files have a name or a symbol, as far as another file may use them.

use std::collections::HashMap;
use std::hash::Hash;

use super::resolver::File;
use crate::inventory::HostFormat;

/// A world, or `None` for what `with` lends to all; whether it is Windows; and a processor.
type Scope = (Option<usize>, bool, &'static str);

#[derive(Clone, Copy)]
pub(super) struct Entry<V> {
    project: usize,
    package: usize,
    pub file: usize,
    pub value: V,
}

pub(super) struct Shelf<K, V = ()>(HashMap<(Scope, K), Vec<Entry<V>>>);

impl<K, V> Default for Shelf<K, V> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

fn scope(file: &File, is_lent: bool) -> Scope {
    let world = (!is_lent).then(|| file.build.package(file.binary).world);
    (world, file.host.format == HostFormat::Pe, file.host.machine)
}

impl<K: Hash + Eq + Clone, V: Copy> Shelf<K, V> {
    /// Files must come in the order of their projects, and then of their packages.
    pub fn add(&mut self, key: K, file: &File, value: V) {
        let entry = Entry { project: file.project, package: file.package, file: file.id, value };
        self.0.entry((scope(file, file.is_lent), key)).or_default().push(entry);
    }

    /// Those of the user's own package come first. A user installs one build of a project, so the
    /// others supply nothing, unless they are installed beside it.
    pub fn open_to(&self, key: K, user: &File) -> impl Iterator<Item = Entry<V>> + use<'_, K, V> {
        let list = |is_lent| {
            self.0.get(&(scope(user, is_lent), key.clone())).map_or(&[][..], Vec::as_slice)
        };
        let (beside, lent) = (list(user.is_lent), if user.is_lent { &[] } else { list(true) });
        let [before, kin, after] = split(beside, |it| it.project, user.project);
        let [kin_before, own, kin_after] = split(kin, |it| it.package, user.package);
        let is_installed = user.build.world(user.binary).is_installed();
        let kin = if is_installed { [kin_before, kin_after] } else { [&[][..]; 2] };
        let [lent_before, _, lent_after] = split(lent, |it| it.project, user.project);
        [own, kin[0], kin[1], before, after, lent_before, lent_after].into_iter().flatten().copied()
    }
}

/// The entries before those with `wanted`, those, and the rest.
fn split<T>(sorted: &[T], key: impl Fn(&T) -> usize, wanted: usize) -> [&[T]; 3] {
    let (before, rest) = sorted.split_at(sorted.partition_point(|it| key(it) < wanted));
    let (equal, after) = rest.split_at(rest.partition_point(|it| key(it) == wanted));
    [before, equal, after]
}
