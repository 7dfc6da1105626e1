//! The files of a baseline that a run looked for, and did not find.
//!
//! A baseline can cover more than a run does. Each file or package that is in both shows where the
//! run's package or folder lies among the baseline's paths, and only files below that can be lost.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::comparison::Comparison;
use super::{FileRecord, stored};
use crate::input::{Build, Exclusions, NESTING, Place};

pub(crate) struct Lost<'a> {
    pub old: &'a FileRecord,
    /// Where it is, or would be.
    pub place: Place,
}

/// What the run searched.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Searched<'a> {
    Package(Place),
    /// As `Place::base` gives it.
    Folder(&'a str),
}

/// Paths that start with `old` in the baseline start with `new` in what was searched.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Anchor<'a> {
    searched: Searched<'a>,
    old: String,
    new: String,
}

impl<'a> Comparison<'a> {
    /// `build` is the new side.
    pub fn lost_files(&self, build: &Build, exclude: &Exclusions) -> Vec<Lost<'a>> {
        let (old, new) = (&self.old, &self.new);
        let with_kernels = (0..old.records.len()).filter(|&index| old.names[index].has_code);
        let by_path =
            BTreeSet::from_iter(with_kernels.map(|index| (old.names[index].path.as_str(), index)));
        // For each old file, the new ones that it is, or may be.
        let mut heirs: HashMap<usize, Vec<usize>> = HashMap::new();
        let mut namesakes: HashMap<_, Vec<usize>> = HashMap::new();
        let has_code =
            |index: usize| build.files().get(index).is_some_and(|it| it.inventory.holds_code());
        for (index, fit) in self.fits.iter().enumerate() {
            fit.indexes().iter().for_each(|&old| heirs.entry(old).or_default().push(index));
            if has_code(index) {
                namesakes.entry(key(&new.records[index].place)).or_default().push(index);
            }
        }
        let unreadable = build.unreadable.iter().map(|(place, _)| place);
        let passed_over: HashSet<_> = build.excluded.iter().chain(unreadable).map(key).collect();
        let is_merged = self.has_merged_packages();

        let mut lost = BTreeMap::new();
        for anchor in self.anchors(build) {
            let below = by_path
                .range((anchor.old.as_str(), 0)..)
                .take_while(|it| it.0.starts_with(&anchor.old));
            for &(path, index) in below {
                let Some(place) =
                    anchor.place(&path[anchor.old.len()..], old.records[index], build)
                else {
                    continue;
                };
                // A package's members are told apart from those of its twin for another Python.
                let is_here = |heir: &usize| match &anchor.searched {
                    Searched::Package(package) if !is_merged && anchor.old.contains(NESTING) => {
                        new.records[*heir].place.is_within(package)
                    }
                    _ => true,
                };
                let heirs = Vec::from_iter(
                    heirs.get(&index).into_iter().flatten().copied().filter(is_here),
                );
                // What stands in its place may have been paired with a file from elsewhere.
                let stands_in = |other: &usize| {
                    let is_its_neighbours =
                        |old: usize| self.old.names[old].path.starts_with(&anchor.old);
                    is_here(other)
                        && (is_merged || !self.fits[*other].one().is_some_and(is_its_neighbours))
                };
                let is_in_package =
                    |other: &&usize| new.records[**other].package() == place.package();
                let mut others =
                    namesakes.get(&key(&place)).into_iter().flatten().filter(is_in_package);
                if heirs.iter().any(|&heir| has_code(heir)) || others.any(stands_in) {
                    continue;
                }
                let place = heirs.first().map_or(place, |&heir| new.records[heir].place.clone());
                let (base, whole) = key(&place);
                let mut around = whole
                    .match_indices(NESTING)
                    .map(|(at, _)| &whole[..at])
                    .chain([whole.as_str()]);
                if !exclude.excludes(&place)
                    && !around.any(|name| passed_over.contains(&(base.clone(), name.into())))
                {
                    lost.entry(place.clone()).or_insert(Lost { old: old.records[index], place });
                }
            }
        }
        lost.into_values().collect()
    }

    /// Whether the baseline has lost the versions that told two of its packages apart.
    fn has_merged_packages(&self) -> bool {
        let mut names = HashSet::new();
        let packages = &self.old.snapshot.packages;
        let mut in_packages = self
            .old
            .snapshot
            .files
            .iter()
            .filter(|file| !file.in_static_library && file.package().is_some());
        !self.old.snapshot.has_versions()
            && (packages.iter().any(|it| !names.insert(&it.name))
                || in_packages.any(|it| !names.insert(&it.name)))
    }

    fn anchors<'b>(&self, build: &'b Build) -> BTreeSet<Anchor<'b>> {
        let (mut anchors, mut paired) = (BTreeSet::new(), HashSet::new());
        for (package, fit) in self.new.packages.iter().zip(&self.package_fits) {
            let Some(old) = fit.one() else { continue };
            let old = format!("{}{NESTING}", self.old.packages[old].name.path);
            anchors.insert(Anchor {
                searched: Searched::Package(package.place.clone()),
                old,
                new: String::new(),
            });
            paired.insert(&package.place);
        }
        for (index, file) in build.files().iter().enumerate() {
            let Some(old) = self.fits[index].one().map(|old| &self.old.names[old]) else {
                continue;
            };
            let (name, package) = (&self.new.names[index], self.new.records[index].package());
            let root =
                package.as_ref().map_or(file.place.base().into(), |it| format!("{it}{NESTING}"));
            let Some(inner) = name.path.strip_prefix(&stored(&root)) else { continue };
            let parts = old.parts_like(name).clamp(1, inner.split(['/', NESTING]).count());
            let (mut start, mut new) =
                (old.start(parts), name.start(parts)[name.path.len() - inner.len()..].to_owned());
            let searched = match package {
                Some(package) if paired.contains(&package) => continue,
                Some(package) => {
                    // A folder can hold other packages, unpacked beside this one.
                    if let Some(slash) =
                        old.path[start.len()..].find('/').filter(|_| !start.contains(NESTING))
                    {
                        new += &old.path[start.len()..][..=slash];
                        start = &old.path[..=start.len() + slash];
                    }
                    Searched::Package(package)
                }
                None => Searched::Folder(file.place.base()),
            };
            anchors.insert(Anchor { searched, old: start.into(), new });
        }
        anchors
    }
}

impl Anchor<'_> {
    /// Where the file whose path ends in `rest` would be, if the search would have found it there.
    fn place(&self, rest: &str, old: &FileRecord, build: &Build) -> Option<Place> {
        // A job can build one of a folder's packages and not the others.
        if old.package().is_some_and(|package| stored(&package.to_string()).len() > self.old.len())
        {
            return None;
        }
        let path = format!("{}{rest}", self.new);
        match &self.searched {
            Searched::Package(package) => Some(package.inside(&path)),
            Searched::Folder(base) => {
                let place = Place::at(base, &path);
                let lasting = format!("{base}{}", Place::on_disk(&place.relative).lasting_name());
                let mut globs = build.searches.get(*base)?.iter();
                let is_covered = globs.any(|glob| {
                    glob.as_ref().is_none_or(|it| {
                        it.matches_path(&place.file) || it.could_match_unversioned(&lasting)
                    })
                });
                is_covered.then_some(place)
            }
        }
    }
}

/// The folder that was searched, and the path in it without versions.
fn key(place: &Place) -> (String, String) {
    (place.base().into(), place.lasting_name())
}
