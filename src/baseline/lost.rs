//! The files of a baseline that a run looked for, and did not find.
//!
//! A baseline can cover more than a run does. Say that it has `dist/a.whl!x.so`, `dist/a.whl!y.so` and
//! `dist/b.whl!z.so`, and that a job checks only `a.whl`, which now holds only `x.so`. Then `y.so` is
//! lost, and `z.so` is not.
//!
//! Each file or package that is in both builds is an `Anchor`. It shows where the run's package or folder
//! lies among the baseline's paths, and only files below that can be lost.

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

/// Where a file lies, whatever its version.
#[derive(PartialEq, Eq, Hash)]
struct LastingPlace {
    /// The folder that was searched.
    base: String,
    name: String,
}

impl LastingPlace {
    fn of(place: &Place) -> Self {
        Self { base: place.base().into(), name: place.lasting_name() }
    }
}

/// The new build, arranged to say what became of an old file.
struct Search<'s> {
    comparison: &'s Comparison<'s>,
    build: &'s Build,
    exclude: &'s Exclusions,
    /// For each old file, the new ones that it is, or may be.
    heirs: HashMap<usize, Vec<usize>>,
    with_code: HashMap<LastingPlace, Vec<usize>>,
    /// What was excluded, or could not be read.
    passed_over: HashSet<LastingPlace>,
    has_merged_packages: bool,
}

impl<'s> Search<'s> {
    fn new(comparison: &'s Comparison<'s>, build: &'s Build, exclude: &'s Exclusions) -> Self {
        let unreadable = build.unreadable.iter().map(|(place, _)| place);
        let mut search = Self {
            comparison,
            build,
            exclude,
            heirs: HashMap::new(),
            with_code: HashMap::new(),
            passed_over: build.excluded.iter().chain(unreadable).map(LastingPlace::of).collect(),
            has_merged_packages: comparison.has_merged_packages(),
        };
        for (index, fit) in comparison.fits.iter().enumerate() {
            for &old in fit.indexes() {
                search.heirs.entry(old).or_default().push(index);
            }
            if search.has_code(index) {
                let place = LastingPlace::of(&comparison.new.records[index].place);
                search.with_code.entry(place).or_default().push(index);
            }
        }
        search
    }

    fn has_code(&self, index: usize) -> bool {
        self.build.files().get(index).is_some_and(|file| file.inventory.holds_code())
    }

    /// If the old file is lost, where it now lies without its code, or else `expected`.
    fn lost_at(&self, old: usize, anchor: &Anchor, expected: Place) -> Option<Place> {
        let mut heirs = self.heirs.get(&old).cloned().unwrap_or_default();
        heirs.retain(|&heir| self.is_under(anchor, heir));
        if heirs.iter().any(|&heir| self.has_code(heir)) || self.has_stand_in(anchor, &expected) {
            return None;
        }
        let place = match heirs.first() {
            Some(&heir) => self.comparison.new.records[heir].place.clone(),
            None => expected,
        };
        if self.is_passed_over(&place) { None } else { Some(place) }
    }

    /// A package's members are told apart from those of its twin for another Python.
    fn is_under(&self, anchor: &Anchor, new: usize) -> bool {
        match &anchor.searched {
            Searched::Package(package)
                if !self.has_merged_packages && anchor.old.contains(NESTING) =>
            {
                self.comparison.new.records[new].place.is_within(package)
            }
            _ => true,
        }
    }

    /// What stands in an old file's place may have been paired with a file from elsewhere.
    fn has_stand_in(&self, anchor: &Anchor, place: &Place) -> bool {
        let Comparison { old, new, fits, .. } = self.comparison;
        for &other in self.with_code.get(&LastingPlace::of(place)).into_iter().flatten() {
            let follows_a_neighbour =
                fits[other].one().is_some_and(|it| old.names[it].path.starts_with(&anchor.old));
            if new.records[other].package() == place.package()
                && self.is_under(anchor, other)
                && (self.has_merged_packages || !follows_a_neighbour)
            {
                return true;
            }
        }
        false
    }

    /// Whether it, or a package around it, was not looked at.
    fn is_passed_over(&self, place: &Place) -> bool {
        let mut around = LastingPlace::of(place);
        while !self.passed_over.contains(&around) {
            match around.name.rfind(NESTING) {
                Some(at) => around.name.truncate(at),
                None => return self.exclude.excludes(place),
            }
        }
        true
    }
}

impl<'a> Comparison<'a> {
    /// `build` is the new side.
    pub fn lost_files(&self, build: &Build, exclude: &Exclusions) -> Vec<Lost<'a>> {
        let mut by_path = BTreeSet::new();
        for (index, name) in self.old.names.iter().enumerate() {
            if name.has_code {
                by_path.insert((name.path.as_str(), index));
            }
        }
        let search = Search::new(self, build, exclude);
        let mut lost = BTreeMap::new();
        for anchor in self.anchors(build) {
            for &(path, index) in by_path.range((anchor.old.as_str(), 0)..) {
                let Some(rest) = path.strip_prefix(&anchor.old) else { break };
                let old = self.old.records[index];
                if let Some(expected) = anchor.place(rest, old, build)
                    && let Some(place) = search.lost_at(index, &anchor, expected)
                {
                    lost.entry(place.clone()).or_insert(Lost { old, place });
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
        let mut anchors = BTreeSet::new();
        let mut paired = HashSet::new();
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
            let name = &self.new.names[index];
            let package = self.new.records[index].package();
            let root =
                package.as_ref().map_or(file.place.base().into(), |it| format!("{it}{NESTING}"));
            let Some(inner) = name.path.strip_prefix(&stored(&root)) else { continue };
            let parts = old.parts_like(name).clamp(1, inner.split(['/', NESTING]).count());
            let mut start = old.start(parts);
            let mut new = name.start(parts)[name.path.len() - inner.len()..].to_owned();
            let searched = match package {
                Some(package) if paired.contains(&package) => continue,
                Some(package) => {
                    // A folder can hold other packages, unpacked beside this one.
                    if !start.contains(NESTING)
                        && let Some(slash) = old.path[start.len()..].find('/')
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
