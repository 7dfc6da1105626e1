//! The files of a baseline that a run looked for, and did not find.
//!
//! A baseline can cover more than a run does. Each file that is in both shows where the run's
//! package or folder lies among the baseline's names, and only files below that place can be lost.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{FileRecord, Snapshot, stored};
use crate::input::{Binary, Build, NESTING, Place, file_name, without_versions};

pub(crate) struct Lost<'a> {
    pub old: &'a FileRecord,
    /// Where it would be, by its name without versions.
    pub place: Place,
}

/// What the run searched.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Searched<'a> {
    /// By its path on disk.
    Package(&'a str),
    /// As `Place::base` gives it.
    Folder(&'a str),
}

/// Names that start with `old` in the baseline start with `new` in what was searched.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct MovedPrefix<'a> {
    searched: Searched<'a>,
    old: &'a str,
    new: String,
}

/// `pairs` are the files that are in both.
pub(crate) fn files<'a>(
    baseline: &'a Snapshot,
    build: &'a Build,
    pairs: &[(&'a FileRecord, &'a Binary)],
) -> Vec<Lost<'a>> {
    let by_name: BTreeMap<&str, &FileRecord> =
        baseline.files.iter().map(|file| (file.name.as_str(), file)).collect();
    let mut found: HashSet<(Option<Searched>, &str)> = HashSet::new();
    for (old, new) in pairs.iter().filter(|(_, new)| new.inventory.holds_code()) {
        found.extend(
            [None, Some(Searched::Package(&new.place.file))]
                .map(|within| (within, old.name.as_str())),
        );
    }
    let passed_over = passed_over(build);
    let packages: HashMap<&str, &Place> =
        build.opened.iter().map(|opened| (opened.place.file.as_str(), &opened.place)).collect();

    let mut lost = BTreeMap::new();
    for anchor in anchors(&by_name, build, pairs) {
        // A package's members are told apart from those of its twin for another Python.
        let within = Some(anchor.searched).filter(|searched| {
            matches!(searched, Searched::Package(_)) && anchor.old.contains(NESTING)
        });
        for (&name, &old) in
            by_name.range(anchor.old..).take_while(|(name, _)| name.starts_with(anchor.old))
        {
            if old.kernels.is_empty() || found.contains(&(within, name)) {
                continue;
            }
            let (rest, path) =
                (&name[anchor.old.len()..], format!("{}{}", anchor.new, &name[anchor.old.len()..]));
            let place = match anchor.searched {
                Searched::Package(_) if within.is_none() && is_in_a_package(rest) => continue,
                Searched::Package(file) => packages[file].inside(&path),
                Searched::Folder(_) if is_in_a_package(rest) => continue,
                Searched::Folder(base) => match in_folder(build, base, &path) {
                    Some(place) => place,
                    None => continue,
                },
            };
            let whole = place.lasting_name();
            let mut around =
                whole.match_indices(NESTING).map(|(at, _)| &whole[..at]).chain([whole.as_str()]);
            if !around.any(|name| passed_over.contains(&(place.base(), name.to_owned()))) {
                lost.entry((place.base().to_owned(), whole.clone())).or_insert(Lost { old, place });
            }
        }
    }
    lost.into_values().collect()
}

fn anchors<'a>(
    by_name: &BTreeMap<&'a str, &FileRecord>,
    build: &'a Build,
    pairs: &[(&'a FileRecord, &'a Binary)],
) -> Vec<MovedPrefix<'a>> {
    // Each package of the baseline by its file name, with the start of its members' names.
    let old_packages: HashMap<&str, &str> =
        by_name.keys().filter_map(|name| package_of(name)).collect();
    let own_package = |place: &Place| {
        old_packages.get(without_versions(file_name(&place.file)).as_str()).copied()
    };
    let (mut anchors, mut anchored) = (Vec::new(), HashSet::new());
    for (old, new) in pairs {
        let (place, old) = (&new.place, old.name.as_str());
        // A file that is new to its package can pair with its namesake in another.
        if own_package(place).is_some_and(|own| {
            package_of(old).map(|(name, _)| name) != package_of(own).map(|(name, _)| name)
        }) {
            continue;
        }
        let (start, new) = starts(old, &stored(&place.lasting_name()));
        if build.searches.contains_key(place.base()) && !new.contains(NESTING) {
            anchors.push(MovedPrefix { searched: Searched::Folder(place.base()), old: start, new });
        }
        if let Some(member) = &place.member {
            let (mut start, mut new) = starts(old, &stored(&without_versions(member)));
            // A folder can hold other packages, unpacked beside this one.
            if let Some(slash) = old[start.len()..].find('/').filter(|_| !start.contains(NESTING)) {
                new += &old[start.len()..][..=slash];
                start = &old[..=start.len() + slash];
            }
            anchors.push(MovedPrefix { searched: Searched::Package(&place.file), old: start, new });
            anchored.insert(&place.file);
        }
    }
    for opened in build
        .opened
        .iter()
        .filter(|opened| opened.is_package && !anchored.contains(&opened.place.file))
    {
        let searched = Searched::Package(&opened.place.file);
        anchors.extend(own_package(&opened.place).map(|old| MovedPrefix {
            searched,
            old,
            new: String::new(),
        }));
    }
    anchors.sort();
    anchors.dedup();
    anchors
}

/// What two names have before the parts that they end in alike.
fn starts<'a>(old: &'a str, new: &str) -> (&'a str, String) {
    let separators = ['/', NESTING];
    let alike = old.rsplit(separators).zip(new.rsplit(separators)).take_while(|(a, b)| a == b);
    let length = alike.map(|(part, _)| part.len() + 1).sum::<usize>().saturating_sub(1);
    (&old[..old.len() - length], new[..new.len() - length].to_owned())
}

/// The file name of the outermost package in a name, and all that comes before its members.
fn package_of(name: &str) -> Option<(&str, &str)> {
    let end = name.find(NESTING)?;
    Some((file_name(&name[..end]), &name[..=end]))
}

/// A job can build one of a folder's packages and not the others. A static library is no such thing.
fn is_in_a_package(name: &str) -> bool {
    package_of(name).is_some_and(|(package, _)| !Place::on_disk(package).has_binary_name())
}

/// Where `path` would be in a folder, if the search of that folder would have found it.
fn in_folder(build: &Build, base: &str, path: &str) -> Option<Place> {
    let (relative, member) =
        path.split_once(NESTING).map_or((path, None), |(file, member)| (file, Some(member.into())));
    let file = format!("{base}{relative}");
    let mut globs = build.searches.get(base)?.iter();
    let is_covered =
        globs.any(|glob| glob.as_ref().is_none_or(|glob| glob.could_match_unversioned(&file)));
    is_covered.then(|| Place { file, member, relative: relative.into() })
}

/// What was there and not read, by its folder and its name without versions.
fn passed_over(build: &Build) -> HashSet<(&str, String)> {
    let unreadable = build.unreadable.iter().map(|(place, _)| place);
    unreadable.map(|place| (place.base(), place.lasting_name())).collect()
}
