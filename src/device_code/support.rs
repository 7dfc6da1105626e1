//! How a package as a whole serves a machine.
//!
//! Each library is judged by `load`, and of its variants the best is taken. The package is refused if
//! a library cannot be imported, if nothing of its own loads, or if its main library does not. With
//! `_C.so` built for sm_80 and `_fa3.so` for sm_90a alone, an A100 is served partly and a T4 not at all.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::packages::{Package, PackageLibrary, Rank};
use super::{BuildCode, FileCode};
use crate::gpu::driver::Driver;
use crate::gpu::{Machine, Route, Target};
use crate::input::Place;
use crate::inventory::Source;
use crate::linking::{Failure, HostNeeds, RunTimePtx, container};
use crate::load::{Floor, Loading, Obstacle, Spared, Status, Tally, load, load_copies};
use crate::names::Name;

/// One package on one machine.
pub(crate) struct Support<'a> {
    pub status: Status,
    /// The oldest driver on which all loads that any driver would load.
    pub floor: Option<Floor>,
    pub shortfall: Option<Shortfall<'a>>,
    /// The variants that serve the machine where another does not.
    pub serving_variants: Vec<&'a Place>,
    /// The libraries that its kernels need, and that only the machine could have.
    pub absent: BTreeSet<&'a str>,
    pub cautions: Vec<Caution>,
    /// How many of the kernels that load are stubs, and of how many, if most are.
    pub stubs: Option<[usize; 2]>,
}

/// What is likely to ask for a newer driver than the machine's, or than the floor.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Caution {
    Ptx(RunTimePtx),
    /// A variable of its image, and what that asks for.
    Requirement(String, String),
}

/// Why the status is no plain yes. Obstacles are as `load` gave them; the rest count its answers.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Shortfall<'a> {
    /// This stops all its kernels, or with a file, that file's host code.
    Blocked {
        obstacle: Obstacle,
        file: Option<&'a Place>,
    },
    /// The file with the fault, and what that is.
    CannotImport(&'a Place, &'a str),
    /// This has nothing for the GPU, and each library that has something needs it.
    MainLibrary(&'a Place),
    /// Nothing loads, and it is built for these alone.
    BuiltFor(BTreeSet<Target>),
    /// The same, but all its code is PTX among its sources, from which it compiles others.
    OnlySamples,
    OnlyStubs,
    /// Some or all of it needs this driver.
    NewerDriver(Floor),
    /// These of NVIDIA's libraries have nothing for the GPU.
    Libraries(Vec<&'a Place>),
    Kernels {
        lacking: usize,
        of: usize,
        /// Those of which nothing loads.
        libraries: Vec<&'a Place>,
        /// What the others lack, with the number of kernels, the most first.
        templates: Vec<(&'a str, usize)>,
    },
    /// So many would be compiled from PTX that has no body for them.
    StaleStubs(usize),
}

/// One library on one machine.
struct LibrarySupport<'a> {
    library: &'a PackageLibrary,
    files: &'a [FileCode<'a>],
    host: Loading,
    needs: &'a HostNeeds<'a>,
    stop: Option<&'a Failure>,
    /// A library that chooses its kernels counts as its best one.
    kernels: Tally,
}

/// The variant with the greatest speaks for its library. The first field counts the most.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct VariantRank {
    /// `None` if it does not serve the machine.
    service: Option<Service>,
    can_be_imported: bool,
    /// Of those that do not serve, the best is the one that the oldest driver would mend.
    floor: Option<Reverse<Floor>>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Service {
    has_its_libraries: bool,
    fits_the_driver: bool,
    status: Status,
}

impl<'a> LibrarySupport<'a> {
    fn of(library: &'a PackageLibrary, build_code: &'a BuildCode<'a>, machine: Machine) -> Self {
        let files = &build_code.files[library.files.clone()];
        let mut kernels = Tally::default();
        if let Some(best) = library.host.stand_in(machine) {
            kernels.count(best, 1);
        } else {
            for file in files {
                for (copies, &count) in file.own_kernels_by_code() {
                    let Some(loading) = load_copies(copies, &file.host, machine) else { continue };
                    if !loading.spared.is_some_and(Spared::is_uncounted) {
                        kernels.count(loading, count);
                    }
                }
            }
        }
        let links = &build_code.links;
        let needs = links.needs(library.binary);
        let stop = links.stop(library.binary);
        Self { library, files, host: load(None, &library.host, machine), needs, stop, kernels }
    }

    fn serves(&self) -> bool {
        self.host.obstacle.is_none() && (self.files.is_empty() || self.kernels.runs())
    }

    fn floor(&self) -> Option<Floor> {
        if self.files.is_empty() { self.host.floor.if_any() } else { self.kernels.floor }
    }

    /// Whether it is for another processor or vendor, and that is nothing to hold against it.
    fn is_elsewhere(&self) -> bool {
        matches!(self.host.spared, Some(Spared::OtherProcessor | Spared::OtherVendor))
            || self.files.is_empty() && matches!(self.host.obstacle, Some(Obstacle::Processor(_)))
    }

    fn rank(&self) -> VariantRank {
        let service = Service {
            has_its_libraries: self.needs.absent.is_empty(),
            fits_the_driver: self.kernels.too_new == 0,
            status: self.kernels.status(),
        };
        VariantRank {
            service: self.serves().then_some(service),
            can_be_imported: self.stop.is_none(),
            floor: self.floor().map(Reverse),
        }
    }
}

impl<'a> Support<'a> {
    pub fn driver(&self) -> Option<Driver> {
        self.floor.map(|floor| floor.driver)
    }
    /// `None` if the package is for another processor, and another package for this one.
    pub fn of(
        package: &'a Package,
        build_code: &'a BuildCode<'a>,
        machine: Machine,
    ) -> Option<Self> {
        let mut chosen = Vec::new();
        let mut serving_variants = Vec::new();
        for variants in &package.libraries {
            let mut all: Vec<LibrarySupport> =
                variants.iter().map(|it| LibrarySupport::of(it, build_code, machine)).collect();
            all.retain(|variant| !variant.is_elsewhere());
            if all.iter().any(|variant| !variant.serves()) {
                let serving = all.iter().filter(|variant| variant.serves());
                serving_variants.extend(serving.map(|variant| &variant.library.place));
            }
            chosen.extend(all.into_iter().max_by_key(LibrarySupport::rank));
        }
        if chosen.is_empty() {
            return None;
        }
        let (status, shortfall) = judge(&chosen, machine);
        let mut floor = chosen.iter().filter_map(LibrarySupport::floor).max();
        if status == Status::None && !matches!(shortfall, Some(Shortfall::NewerDriver(_))) {
            floor = None;
        }
        let mut support = Self {
            status,
            floor,
            shortfall,
            serving_variants,
            absent: BTreeSet::new(),
            cautions: Vec::new(),
            stubs: None,
        };
        if status != Status::None {
            let all = sum(chosen.iter());
            if 2 * all.stubs > all.reaching() {
                support.stubs = Some([all.stubs, all.reaching()]);
            }
            support.absent.extend(chosen.iter().flat_map(|it| &it.needs.absent));
            let driver = machine.driver().or(floor.map(|floor| floor.driver));
            let ptx = chosen.iter().filter_map(|it| it.needs.ptx).max_by_key(|ptx| ptx.driver);
            if let Some(ptx) = ptx
                && Some(ptx.driver) > driver
            {
                support.cautions.push(Caution::Ptx(ptx));
            }
            let build = build_code.build;
            let world = build.world(&build.binaries()[chosen[0].library.binary]);
            if let Some(driver) = driver
                && let Some((name, value)) =
                    container::unmet_requirement(world, Some(machine.gpu), driver)
            {
                support.cautions.push(Caution::Requirement(name, value));
            }
        }
        Some(support)
    }
}

fn judge<'a>(
    libraries: &[LibrarySupport<'a>],
    machine: Machine,
) -> (Status, Option<Shortfall<'a>>) {
    if let Some(shortfall) = refusal(libraries) {
        return match shortfall {
            Shortfall::BuiltFor(_)
                if libraries.iter().flat_map(|it| it.files).all(is_among_sources) =>
            {
                (Status::Partial, Some(Shortfall::OnlySamples))
            }
            _ => (Status::None, Some(shortfall)),
        };
    }
    let all = sum(libraries.iter());
    let without = nvidias_without_kernels(libraries);
    let shortfall = if all.too_new > 0 {
        all.floor.map(Shortfall::NewerDriver)
    } else if all.lacking > without.len() {
        let lacking = all.lacking - without.len();
        let mut kernels = 0;
        let mut whole = Vec::new();
        let mut partly = Vec::new();
        for library in libraries.iter().filter(|it| !it.library.host.facts.chooses_kernels) {
            kernels += library.files.iter().map(FileCode::own_kernel_count).sum::<usize>();
            match library.kernels.reaching() {
                _ if library.kernels.lacking == 0 => {}
                0 => whole.push(&library.library.place),
                _ => partly.extend(library.files),
            }
        }
        let templates = lacking_templates(partly.into_iter(), machine);
        Some(Shortfall::Kernels { lacking, of: kernels.max(lacking), libraries: whole, templates })
    } else if !without.is_empty() {
        Some(Shortfall::Libraries(without))
    } else {
        (all.stale_stubs > 0).then_some(Shortfall::StaleStubs(all.stale_stubs))
    };
    match shortfall {
        Some(_) => (Status::Partial, shortfall),
        None if all.is_empty() => (Status::All(Route::Native), None),
        None => (all.status(), None),
    }
}

fn is_among_sources(file: &FileCode) -> bool {
    file.file.inventory.source == Source::Ptx
        && file.place().short().rsplit('/').skip(1).any(|folder| folder == "csrc")
}

fn lacking_templates<'a>(
    files: impl Iterator<Item = &'a FileCode<'a>>,
    machine: Machine,
) -> Vec<(&'a str, usize)> {
    let mut names: BTreeMap<&str, HashSet<&Name>> = BTreeMap::new();
    for file in files {
        for (set, kernel) in file.kernels() {
            let loading = load(Some(set.code(Some(kernel))), &file.host, machine);
            if loading.reach().is_none() && !loading.spared.is_some_and(Spared::is_uncounted) {
                names.entry(kernel.name.template()).or_default().insert(kernel.name);
            }
        }
    }
    let mut counts =
        Vec::from_iter(names.into_iter().map(|(template, names)| (template, names.len())));
    counts.sort_by_key(|&(_, count)| Reverse(count));
    counts
}

/// Why the package is of no use on the machine, if so.
fn refusal<'a>(libraries: &[LibrarySupport<'a>]) -> Option<Shortfall<'a>> {
    if let Some(failure) = libraries.iter().find_map(|it| it.stop) {
        return Some(Shortfall::CannotImport(&failure.place, &failure.message));
    }
    // A library that a package only carries along does not make up for its own.
    let mut core = Vec::from_iter(
        libraries.iter().filter(|it| !it.kernels.is_empty() && !it.library.is_vendored),
    );
    let has_own = !core.is_empty();
    if !has_own {
        core.extend(libraries);
    }
    let kernels = sum(core.iter().copied());
    let floor = libraries.iter().filter_map(LibrarySupport::floor).max();
    match kernels.obstacle.filter(|_| kernels.reaching() == 0) {
        Some(Obstacle::NoImage) => {
            let sets = core.iter().flat_map(|it| it.files).flat_map(FileCode::covered_sets);
            return Some(Shortfall::BuiltFor(sets.flat_map(|set| set.targets()).collect()));
        }
        Some(obstacle) => return Some(Shortfall::Blocked { obstacle, file: None }),
        None if kernels.is_empty() => {}
        None if kernels.stubs == kernels.reaching() => return Some(Shortfall::OnlyStubs),
        None if kernels.too_new == kernels.reaching() => {
            return floor.map(Shortfall::NewerDriver);
        }
        None => {}
    }
    if let Some(main) =
        core.iter().find(|it| it.library.rank == Rank::Main && it.kernels.lacking > 0)
        && core.iter().all(|it| it.kernels.reaching() == 0 || it.library.rank == Rank::Helper)
    {
        return Some(Shortfall::MainLibrary(&main.library.place));
    }
    for library in libraries {
        match library.host.obstacle {
            Some(Obstacle::OldDriver { .. }) => {
                return floor.max(Some(library.host.floor)).map(Shortfall::NewerDriver);
            }
            Some(obstacle) => {
                return Some(Shortfall::Blocked { obstacle, file: Some(&library.library.place) });
            }
            None => {}
        }
    }
    let without = nvidias_without_kernels(libraries);
    let with_code = libraries.iter().filter(|it| !it.kernels.is_empty()).count();
    (!has_own && 2 * without.len() > with_code).then_some(Shortfall::Libraries(without))
}

fn nvidias_without_kernels<'a>(libraries: &[LibrarySupport<'a>]) -> Vec<&'a Place> {
    let mut places = Vec::new();
    for LibrarySupport { library, kernels, .. } in libraries {
        if library.host.facts.chooses_kernels && kernels.lacking > 0 {
            places.push(&library.place);
        }
    }
    places
}

fn sum<'a: 'b, 'b>(libraries: impl Iterator<Item = &'b LibrarySupport<'a>>) -> Tally {
    let mut sum = Tally::default();
    for library in libraries {
        sum.add(&library.kernels);
    }
    sum
}
