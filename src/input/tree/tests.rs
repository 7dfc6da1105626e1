use proptest::prelude::*;

use super::stack::{OPAQUE, WHITEOUT, split_last};
use super::*;
use crate::input::format::{Entry, EntryKind};
use crate::input::limit::{Budget, SizeLimits, Unwatched};

/// A path, and what a layer does there.
type Change = (String, u8);

const FILE: u8 = 0;
const FOLDER: u8 = 1;
const DELETE: u8 = 2;
const CLEAR: u8 = 3;

fn entry((path, change): &Change) -> Entry {
    let (folder, name) = split_last(path);
    let name = match *change {
        DELETE => format!("{folder}/{WHITEOUT}{name}"),
        CLEAR => format!("{path}/{OPAQUE}"),
        _ => path.clone(),
    };
    Entry { name, kind: if *change == FOLDER { EntryKind::Folder } else { EntryKind::File } }
}

/// As the specification has it: a layer's whiteouts first, and then its files in order.
fn model(layers: &[Vec<Change>]) -> Vec<(String, StoredAt)> {
    let is_below = |path: &str, folder: &str| path.starts_with(&format!("{folder}/"));
    let mut files: BTreeMap<String, StoredAt> = BTreeMap::new();
    for (layer, changes) in (0..).zip(layers) {
        for (path, change) in changes.iter().filter(|(_, change)| *change >= DELETE) {
            files.retain(|old, _| !is_below(old, path) && (*change == CLEAR || old != path));
        }
        for (entry, (path, change)) in (0..).zip(changes) {
            if *change < DELETE {
                files.retain(|old, _| old != path && !is_below(path, old));
            }
            if *change == FILE {
                files.retain(|old, _| !is_below(old, path));
                files.insert(path.clone(), StoredAt { layer, entry });
            }
        }
    }
    files.into_iter().collect()
}

proptest! {
    #![proptest_config(crate::seeded_cases(512))]

    #[test]
    fn layers_add_up_as_in_a_list_of_paths(
        layers in prop::collection::vec(prop::collection::vec(("[ab](/[ab]){0,2}", FILE..=CLEAR), 0..8), 1..5),
    ) {
        let budget = Budget::new(SizeLimits { image: 0, member: None, total: None }, 0, &Unwatched);
        let mut tree = Tree::new(Origin::Image);
        for (index, changes) in (0..).zip(&layers) {
            tree.add_layer(index, &Vec::from_iter(changes.iter().map(entry)), &budget).unwrap();
        }
        let (mut walk, mut files) = (Walk::new(Tree::TOP, usize::MAX), Vec::new());
        while let Some(step) = walk.next(&mut tree).unwrap() {
            if let StepKind::File(stored) = step.kind {
                files.push((step.path, stored));
            }
        }
        prop_assert_eq!(files, model(&layers));
    }
}
