//! Which name of one build is which name of another. The closest wins, and nothing is guessed.
//!
//! Names are compared without their versions, and those that end alike for longest are paired first:
//! `two/_C.so` is `a.whl!two/_C.so`, and not `a.whl!one/_C.so`. Among namesakes, `Closeness` decides. A
//! wheel for `cu128` follows the old one for `cu128`, even if one for `cu118` has a nearer version.
//! Where two fit equally and differ in content, the answer is a tie.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use crate::input::{NESTING, releases_in, without_releases, without_versions};

/// Paths are compared by this many of their last parts at most.
const MOST_PARTS: usize = 32;

/// Among more pairs of namesakes than this, only equal paths are told apart.
const MOST_RIVALS: usize = 250_000;

/// A file or a package.
#[derive(Clone)]
pub(super) struct Candidate {
    pub path: String,
    /// Those of `path`, without versions.
    parts: Vec<String>,
    /// How many of the last `parts` lie in what was searched.
    own_parts: usize,
    pub has_code: bool,
}

/// What a new name is among the old ones.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) enum Fit {
    #[default]
    None,
    One(usize),
    /// These fit it equally, or another name fits them as well as it does.
    Tie(Vec<usize>),
}

pub(super) struct Pairing<'a> {
    pub old: &'a [&'a Candidate],
    pub new: &'a [&'a Candidate],
    /// Whether the old paths have their versions and tags.
    pub has_versions: bool,
    /// Equal for old names between which a choice makes no difference.
    pub fingerprint: &'a dyn Fn(usize) -> u64,
}

/// What tells namesakes apart.
struct Marks {
    releases: BTreeSet<String>,
    words: BTreeSet<String>,
    numbers: Vec<u64>,
}

/// The greatest is the closest, and the first field counts the most.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Closeness {
    releases: Overlap,
    words: Overlap,
    version_gap: Reverse<Vec<u64>>,
    is_beside_sure_ones: bool,
    is_of_a_kind: bool,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Overlap {
    shared: usize,
    different: Reverse<usize>,
}

/// Sorted, the closest is first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Pair {
    closeness: Reverse<Closeness>,
    new: usize,
    old: usize,
}

/// The indexes of the names on each side that have something in common.
#[derive(Default)]
struct Group {
    old: Vec<usize>,
    new: Vec<usize>,
}

impl Candidate {
    /// `own` is the end of `path` that lies in what was searched.
    pub fn new(path: String, own: &str, has_code: bool) -> Self {
        let mut parts = Vec::new();
        for part in path.split_inclusive(['/', NESTING]) {
            parts.push(without_versions(part).trim_end_matches(['/', NESTING]).to_owned());
        }
        Self { parts, own_parts: own.split(['/', NESTING]).count(), path, has_code }
    }

    /// How many of their last parts are alike.
    pub fn parts_like(&self, other: &Self) -> usize {
        self.parts.iter().rev().zip(other.parts.iter().rev()).take_while(|(a, b)| a == b).count()
    }

    fn ending(&self, parts: usize) -> &[String] {
        &self.parts[self.parts.len().saturating_sub(parts)..]
    }

    /// The path without its last parts.
    pub fn start(&self, parts: usize) -> &str {
        let end = self.path.rmatch_indices(['/', NESTING]).nth(parts - 1);
        end.map_or("", |(at, _)| &self.path[..=at])
    }

    /// The end of the path that lies in what was searched.
    fn own_path(&self) -> &str {
        &self.path[self.start(self.own_parts).len()..]
    }

    fn marks(&self) -> Marks {
        let rest = without_releases(&self.path);
        Marks {
            releases: releases_in(&self.path),
            words: words(&rest)
                .filter(|word| word.parse::<u64>().is_err())
                .map(String::from)
                .collect(),
            numbers: words(&without_releases(self.own_path())).flat_map(str::parse).collect(),
        }
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty())
}

fn overlap(a: &BTreeSet<String>, b: &BTreeSet<String>) -> Overlap {
    Overlap {
        shared: a.intersection(b).count(),
        different: Reverse(a.symmetric_difference(b).count()),
    }
}

impl Pairing<'_> {
    /// One for each new name. Names that end alike for longer are paired first.
    pub fn fits(&self) -> Vec<Fit> {
        let mut fits = vec![Fit::None; self.new.len()];
        let mut is_taken = vec![false; self.old.len()];
        let longest = self.new.iter().map(|it| it.parts.len()).max().unwrap_or(0);
        for parts in (1..=longest.min(MOST_PARTS)).rev() {
            let mut groups: HashMap<&[String], Group> = HashMap::new();
            for (index, name) in self.new.iter().enumerate() {
                if fits[index] == Fit::None {
                    groups.entry(name.ending(parts)).or_default().new.push(index);
                }
            }
            for (index, name) in self.old.iter().enumerate() {
                if !is_taken[index]
                    && let Some(group) = groups.get_mut(name.ending(parts))
                {
                    group.old.push(index);
                }
            }
            // Of several namesakes, the likeliest lies beside the files that have none.
            let mut sure = HashSet::new();
            for group in groups.values() {
                if let [only] = group.old[..] {
                    sure.insert(self.old[only].start(parts));
                }
            }
            for Group { old, new } in groups.values().filter(|group| !group.old.is_empty()) {
                for (index, fit) in
                    self.among_namesakes(old, new, &|it| sure.contains(it.start(parts)))
                {
                    for &old in fit.indexes() {
                        is_taken[old] = true;
                    }
                    fits[index] = fit;
                }
            }
        }
        self.share(&mut fits);
        fits
    }

    /// A build for one more Python is compared with a twin that already has a counterpart.
    fn share(&self, fits: &mut [Fit]) {
        let mut twins: HashMap<_, Group> = HashMap::new();
        for (index, name) in self.new.iter().enumerate() {
            if fits[index] == Fit::None {
                twins.entry(self.twin_key(name)).or_default().new.push(index);
            }
        }
        if twins.is_empty() {
            return;
        }
        for (index, name) in self.old.iter().enumerate() {
            if let Some(group) = twins.get_mut(&self.twin_key(name)) {
                group.old.push(index);
            }
        }
        for Group { old, new } in
            twins.values().filter(|it| it.old.len() * it.new.len() <= MOST_RIVALS)
        {
            for &index in new {
                for (index, fit) in self.among_namesakes(old, &[index], &|_| false) {
                    fits[index] = fit;
                }
            }
        }
    }

    fn twin_key<'c>(&self, name: &'c Candidate) -> (&'c [String], BTreeSet<String>) {
        let releases = self.has_versions.then(|| releases_in(&name.path));
        (name.ending(name.own_parts), releases.unwrap_or_default())
    }

    /// Gives those of `new` that found something.
    fn among_namesakes(
        &self,
        old: &[usize],
        new: &[usize],
        is_sure: &dyn Fn(&Candidate) -> bool,
    ) -> Vec<(usize, Fit)> {
        if let (&[old], &[new]) = (old, new) {
            return vec![(new, Fit::One(old))];
        }
        if old.len() * new.len() > MOST_RIVALS {
            return self.by_equal_paths(old, new);
        }
        let mut fits: HashMap<usize, Fit> = HashMap::new();
        let mut taken: HashSet<usize> = HashSet::new();
        let mut fingerprints = HashMap::new();
        for equals in
            self.closest_first(old, new, is_sure).chunk_by(|a, b| a.closeness == b.closeness)
        {
            // For each new name that is still free, the old ones that are too.
            let mut choices: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
            for pair in equals {
                if !fits.contains_key(&pair.new) && !taken.contains(&pair.old) {
                    choices.entry(pair.new).or_default().push(pair.old);
                }
            }
            let wanted: HashSet<&usize> = choices.values().flatten().collect();
            let is_contested = choices.len() > wanted.len();
            let mut tied: Vec<usize> = Vec::new();
            for (new, mut olds) in choices {
                olds.retain(|old| !taken.contains(old));
                let Some(&first) = olds.first() else { continue };
                if self.are_alike(&olds, &mut fingerprints)
                    && (!is_contested
                        || self.twin_key(self.old[first]) == self.twin_key(self.new[new]))
                {
                    taken.insert(first);
                    fits.insert(new, Fit::One(first));
                } else {
                    tied.extend(&olds);
                    fits.insert(new, Fit::Tie(olds));
                }
            }
            taken.extend(tied);
        }
        fits.into_iter().collect()
    }

    fn closest_first(
        &self,
        old: &[usize],
        new: &[usize],
        is_sure: &dyn Fn(&Candidate) -> bool,
    ) -> Vec<Pair> {
        let old_marks = Vec::from_iter(old.iter().map(|&index| self.old[index].marks()));
        let mut pairs = Vec::new();
        for &new in new {
            let now = self.new[new].marks();
            for (&old, was) in old.iter().zip(&old_marks) {
                let gaps = was.numbers.iter().zip(&now.numbers).map(|(a, b)| a.abs_diff(*b));
                let closeness = Closeness {
                    releases: overlap(&was.releases, &now.releases),
                    words: overlap(&was.words, &now.words),
                    version_gap: Reverse(gaps.collect()),
                    is_beside_sure_ones: is_sure(self.old[old]),
                    is_of_a_kind: self.old[old].has_code == self.new[new].has_code,
                };
                pairs.push(Pair { closeness: Reverse(closeness), new, old });
            }
        }
        pairs.sort();
        pairs
    }

    /// Whether a choice among these old names makes no difference. A fingerprint is costly, and is kept.
    fn are_alike(&self, olds: &[usize], fingerprints: &mut HashMap<usize, u64>) -> bool {
        let mut all = olds
            .iter()
            .map(|&old| *fingerprints.entry(old).or_insert_with(|| (self.fingerprint)(old)));
        olds.len() == 1 || all.next().is_some_and(|first| all.all(|other| other == first))
    }

    fn by_equal_paths(&self, old: &[usize], new: &[usize]) -> Vec<(usize, Fit)> {
        let by_path: HashMap<&str, usize> =
            old.iter().map(|&it| (self.old[it].own_path(), it)).collect();
        let mut fits = Vec::new();
        for &index in new {
            let fit = match by_path.get(self.new[index].own_path()) {
                Some(&old) => Fit::One(old),
                None => Fit::Tie(old.iter().copied().take(2).collect()),
            };
            fits.push((index, fit));
        }
        fits
    }
}

impl Fit {
    pub fn one(&self) -> Option<usize> {
        if let Self::One(index) = *self { Some(index) } else { None }
    }

    pub fn indexes(&self) -> &[usize] {
        match self {
            Self::None => &[],
            Self::One(index) => std::slice::from_ref(index),
            Self::Tie(indexes) => indexes,
        }
    }

    /// For indexes into `among`, which has those of a longer list.
    pub fn widened(self, among: &[usize]) -> Self {
        match self {
            Self::None => Self::None,
            Self::One(index) => Self::One(among[index]),
            Self::Tie(indexes) => {
                Self::Tie(indexes.into_iter().map(|index| among[index]).collect())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Fit::{None, One, Tie};
    use super::*;

    /// No two of the old files are alike.
    fn pair(old: &[&str], new: &[&str]) -> Vec<Fit> {
        let [old, new] = [old, new]
            .map(|all| Vec::from_iter(all.iter().map(|&it| Candidate::new(it.into(), it, true))));
        let [old, new] = [&old, &new].map(Vec::from_iter);
        Pairing { old: &old, new: &new, has_versions: true, fingerprint: &|index| index as u64 }
            .fits()
    }

    #[test]
    fn the_longest_common_ending_wins() {
        let old = ["a.whl!one/_C.so", "a.whl!two/_C.so", "a.whl!gone.so"];
        let new = ["two/_C.so", "three/_C.so", "one/_C.so", "new.so"];
        assert_eq!(pair(&old, &new), [One(1), None, One(0), None]);
        assert_eq!(pair(&["a.whl!p/_C.so"], &["_C.so"]), [One(0)]);
    }

    #[test]
    fn neighbours_tell_namesakes_apart() {
        let old = ["one/_C.so", "two/_C.so", "two/_moe.so"];
        assert_eq!(pair(&old, &["_C.so", "_moe.so"]), [One(1), One(2)]);
    }

    #[test]
    fn the_toolkit_counts_before_the_python_and_that_before_the_version() {
        let wheel = |version: &str, python: &str| {
            format!("ops-{version}-{python}-{python}-linux_x86_64.whl")
        };
        let old = [
            wheel("1.0+cu118", "cp311"),
            wheel("1.0+cu128", "cp311"),
            wheel("1.4+cu128", "cp311"),
            wheel("1.5+cu128", "cp312"),
        ];
        for (new, expected) in [
            (wheel("1.5+cu118", "cp312"), One(0)),
            (wheel("1.1+cu128", "cp311"), One(1)),
            (wheel("1.5+cu128", "cp311"), One(2)),
            (wheel("1.0+cu128", "cp312"), One(3)),
            (wheel("1.0+cu124", "cp311"), Tie(vec![0, 1])),
        ] {
            assert_eq!(
                pair(&Vec::from_iter(old.iter().map(String::as_str)), &[&new]),
                [expected],
                "{new}"
            );
        }
    }

    #[test]
    fn only_a_twin_shares_a_counterpart() {
        let twins = ["_C.cpython-311-x86_64-linux-gnu.so", "_C.cpython-312-x86_64-linux-gnu.so"];
        assert_eq!(pair(&twins[..1], &twins), [One(0), One(0)]);
        let toolkits = ["cuda-12.8/libops.so", "cuda-13.0/libops.so"];
        assert_eq!(pair(&toolkits[..1], &toolkits), [One(0), None]);
        assert_eq!(pair(&["libops.so"], &toolkits), [Tie(vec![0]), Tie(vec![0])]);
    }
}
