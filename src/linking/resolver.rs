//! Which files supply each library and symbol that another asks for.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::search::{Found, Search};
use super::shelf::Shelf;
use super::supplier::Supplier;
use crate::gpu::family::{Apis, FamilyKind};
use crate::gpu::library::{Library, is_repaired_copy, last_part};
use crate::input::{Binary, Build, Owner, Place};
use crate::inventory::dynamic::{Dynamic, SymbolHash};
use crate::inventory::{Host, HostFormat};

/// No more files are looked at for one name. Past that, it is taken to be supplied.
const MAX_COPIES: usize = 64;

pub(crate) struct Resolver<'a> {
    pub build: &'a Build,
    /// One for each of the build's binaries, and then for each lent one. `None` if no loader takes it.
    files: Vec<Option<File<'a>>>,
    /// For each file, those that need it and have no other copy.
    sole_users: Vec<Vec<usize>>,
    /// NVIDIA's and torch's libraries by their stems, with their numbers.
    releases: Shelf<String, Option<u16>>,
    /// Only the symbols that are imported, with their versions.
    definers: Shelf<SymbolHash, Option<u16>>,
    /// For each of the build's worlds.
    pub(super) searches: Vec<Option<Search<'a>>>,
    /// The packages that have a GPU file.
    gpu_packages: HashSet<usize>,
}

/// A library or a program.
pub(crate) struct File<'a> {
    pub id: usize,
    pub build: &'a Build,
    pub binary: &'a Binary,
    pub host: &'a Host,
    pub is_lent: bool,
    /// These two are numbered over the judged and the lent.
    pub(super) package: usize,
    pub(super) project: usize,
    /// Without those that are loaded only when first called.
    pub dependencies: Vec<Dependency<'a>>,
    pub(super) reach: Reach,
    /// Whether it has kernels, or a file that has cannot do without it.
    pub(super) is_for_kernels: bool,
}

pub(crate) struct Dependency<'a> {
    pub name: &'a str,
    pub library: Library,
    pub supplier: Supplier,
    /// The files that could be loaded for it.
    pub copies: Vec<usize>,
    /// Whether there is also one whose contents are not known.
    pub has_unread_copy: bool,
}

/// What holds of a file, or of a library that it needs, directly or not.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Reach {
    uses_gpu: bool,
    /// Whether the contents of a library are not known that could define torch's names, or other C++ names.
    pub lacks_torch: bool,
    pub lacks_cxx: bool,
    pub defined: Apis,
    pub lacking: Apis,
}

impl Reach {
    fn and(self, other: Self) -> Self {
        Self {
            uses_gpu: self.uses_gpu || other.uses_gpu,
            lacks_torch: self.lacks_torch || other.lacks_torch,
            lacks_cxx: self.lacks_cxx || other.lacks_cxx,
            defined: self.defined.and(other.defined),
            lacking: self.lacking.and(other.lacking),
        }
    }
}

impl Dependency<'_> {
    /// Whether no file has its name. The driver and the system are not expected to be here.
    pub fn is_absent(&self) -> bool {
        let is_expected = !matches!(self.supplier, Supplier::System | Supplier::Driver);
        is_expected && self.copies.is_empty() && !self.has_unread_copy
    }

    /// Whether all that it could define is known.
    pub(super) fn is_known(&self) -> bool {
        !self.copies.is_empty() && !self.has_unread_copy
    }

    /// The files through which other libraries are reached.
    fn followed(&self) -> &[usize] {
        if self.supplier == Supplier::System { &[] } else { &self.copies }
    }

    fn reach(&self) -> Reach {
        let uses_gpu = matches!(self.supplier, Supplier::Driver | Supplier::Cuda | Supplier::Torch);
        if self.is_known() || matches!(self.supplier, Supplier::System | Supplier::Driver) {
            return Reach { uses_gpu, ..Reach::default() };
        }
        Reach {
            uses_gpu,
            lacks_torch: self.supplier == Supplier::Torch
                || self.library.stem().starts_with("torch"),
            lacks_cxx: self.supplier == Supplier::Unknown
                || self.library.kind() == Some(FamilyKind::Cxx),
            lacking: Apis::of_library(last_part(self.name)),
            defined: Apis::default(),
        }
    }
}

impl<'a> File<'a> {
    pub fn dynamic(&self) -> &'a Dynamic {
        &self.host.dynamic
    }

    pub fn owner(&self) -> Option<&'a Owner> {
        self.build.package(self.binary).owner.as_ref()
    }

    /// Whether it has device code, or needs a library of CUDA's, the driver's or torch's, directly or not.
    pub fn is_gpu_file(&self) -> bool {
        self.reach.uses_gpu
    }

    /// The toolkit's stubs are for linkers, and define nothing that works.
    pub(super) fn is_stub(&self) -> bool {
        is_in_stubs(&self.binary.place)
    }

    /// Whether `with` names it, or a package or folder that installs it where the system's lie.
    fn is_lent_to_the_system(&self) -> bool {
        let inner = self.binary.place.short().rsplit('!').next().unwrap_or_default();
        let folders = inner.rsplit('/').skip(1).filter(|it| !it.ends_with("-linux-gnu"));
        let is_usual = folders.take(3).all(|folder| ["usr", "lib", "lib64"].contains(&folder));
        let is_package = !self.build.world(self.binary).is_installed()
            && !self.build.package(self.binary).is_wheel();
        self.is_lent && self.host.format == HostFormat::Elf && is_package && is_usual
    }

    /// As the loader compares them.
    fn key(&self, name: &str) -> String {
        let name = last_part(name);
        if self.host.format == HostFormat::Pe { name.to_ascii_lowercase() } else { name.into() }
    }

    /// Those by which another file can need it.
    pub(super) fn names(&self) -> BTreeSet<String> {
        let places = self.binary.aliases.iter().chain([&self.binary.place]);
        let names = places.map(Place::file_name).chain(self.dynamic().soname.as_deref());
        names.map(|name| self.key(name)).collect()
    }
}

fn is_in_stubs(place: &Place) -> bool {
    let path = place.member.as_deref().unwrap_or(&place.file);
    path.rsplit(['/', '!']).nth(1) == Some("stubs")
}

impl<'a> Resolver<'a> {
    pub(super) fn new(build: &'a Build) -> Self {
        let searches = build.worlds.iter().map(|world| Search::new(build, world)).collect();
        let (sole_users, releases, definers, gpu_packages) = Default::default();
        let mut this = Self {
            build,
            files: files(build),
            sole_users,
            releases,
            definers,
            searches,
            gpu_packages,
        };
        let names = this.fill_shelves();
        this.find_dependencies(&names);
        this.spread();
        this.gpu_packages =
            this.judged().filter(|it| it.is_gpu_file()).map(|it| it.package).collect();
        this.gpu_packages.extend(build.files().iter().map(|file| file.package));
        this
    }

    /// For a binary of the build, `id` is its index.
    pub fn file(&self, id: usize) -> Option<&File<'a>> {
        self.files[id].as_ref()
    }

    pub fn judged(&self) -> impl Iterator<Item = &File<'a>> {
        self.files[..self.build.binaries().len()].iter().flatten()
    }

    pub fn sole_users(&self, id: usize) -> &[usize] {
        &self.sole_users[id]
    }

    pub fn copies(&self, dependency: &Dependency) -> impl Iterator<Item = &File<'a>> {
        dependency.copies.iter().filter_map(|&id| self.file(id))
    }

    pub fn is_in_gpu_package(&self, file: &File) -> bool {
        self.gpu_packages.contains(&file.package)
    }

    /// Whether the user's own package has it.
    pub fn is_carried(&self, user: &File, dependency: &Dependency) -> bool {
        dependency.has_unread_copy
            || self.copies(dependency).any(|copy| copy.package == user.package)
    }

    /// The libraries of NVIDIA's or torch's that have this stem, with their numbers.
    pub(super) fn releases(
        &self,
        stem: &str,
        user: &File,
    ) -> impl Iterator<Item = (&File<'a>, Option<u16>)> {
        let entries = self.releases.open_to(stem.into(), user).take(MAX_COPIES);
        entries.filter_map(|it| Some((self.file(it.file)?, it.value)))
    }

    /// The files that define a symbol, with the version that each gives it.
    pub(super) fn definers(
        &self,
        name: &str,
        user: &File,
    ) -> impl Iterator<Item = (&File<'a>, Option<&'a str>)> {
        let entries = self.definers.open_to(SymbolHash::of(name.as_bytes()), user);
        entries.take(MAX_COPIES * MAX_COPIES).filter_map(|entry| {
            let file = self.file(entry.file)?;
            let version =
                entry.value.and_then(|at| file.dynamic().defined_versions.get(usize::from(at)));
            Some((file, version.map(String::as_str)))
        })
    }

    /// The lent files that a judged one needs, directly or not, or that show what it lacks.
    pub fn lent_in_use(&self) -> impl Iterator<Item = &'a Binary> {
        let mut ahead = Vec::new();
        for file in self.judged() {
            for dependency in &file.dependencies {
                ahead.extend(&dependency.copies);
                ahead.extend(super::libraries::stand_in(self, file, dependency).map(|it| it.id));
            }
            for import in file
                .dynamic()
                .required_imports()
                .filter(|it| file.dynamic().library_of(it).is_none())
            {
                ahead.extend(self.definers(&import.name, file).next().map(|(it, _)| it.id));
            }
        }
        let mut used = BTreeSet::new();
        while let Some(id) = ahead.pop() {
            if let Some(file) = self.file(id).filter(|file| file.is_lent && used.insert(id)) {
                ahead.extend(file.dependencies.iter().flat_map(Dependency::followed));
            }
        }
        used.into_iter().filter_map(|id| Some(self.file(id)?.binary))
    }

    /// Gives the shelf of all files by their names.
    fn fill_shelves(&mut self) -> Shelf<String> {
        let imports = self.judged().flat_map(|file| file.dynamic().required_imports());
        let wanted: HashSet<SymbolHash> =
            imports.map(|it| SymbolHash::of(it.name.as_bytes())).collect();
        let mut files = Vec::from_iter(self.files.iter().flatten().filter(|file| !file.is_stub()));
        files.sort_by_key(|file| (file.project, file.package));
        let mut names = Shelf::default();
        for file in files {
            for name in file.names() {
                let library = Library::named(&name);
                let is_release =
                    matches!(Supplier::of(&name, &library), Supplier::Cuda | Supplier::Torch);
                if is_release && !is_repaired_copy(&name) {
                    self.releases.add(library.stem().into(), file, library.number());
                }
                names.add(name, file, ());
            }
            for export in file.dynamic().exports.iter().filter(|it| wanted.contains(&it.symbol())) {
                self.definers.add(export.symbol(), file, export.version());
            }
        }
        names
    }

    fn find_dependencies(&mut self, names: &Shelf<String>) {
        let mut unread = HashSet::new();
        for (index, world) in self.build.worlds.iter().enumerate() {
            let places = world.unread.iter().filter(|place| !is_in_stubs(place));
            unread.extend(places.map(|place| (index, place.file_name().to_ascii_lowercase())));
        }
        let lenders = self.build.lenders.as_deref().into_iter();
        let lent_searches =
            lenders.flat_map(|it| it.worlds.iter().filter_map(move |world| Search::new(it, world)));
        let lent_searches = Vec::from_iter(lent_searches);
        for id in 0..self.files.len() {
            let Some(file) = self.file(id) else { continue };
            let world = file.build.package(file.binary).world;
            let dependency = |name: &'a str| {
                let library = Library::named(name);
                let supplier = Supplier::of(name, &library);
                let (mut copies, mut has_unread_copy) = (Vec::new(), false);
                match supplier {
                    Supplier::Driver => {}
                    Supplier::System if file.is_lent => {}
                    Supplier::System => {
                        let own = self.searches[world]
                            .as_ref()
                            .map(|search| search.find(name, file, true));
                        let lent = || {
                            lent_searches.iter().flat_map(|it| it.find(name, file, false)).collect()
                        };
                        let first_id = if own.is_some() { 0 } else { self.build.binaries().len() };
                        for found in own.unwrap_or_else(lent) {
                            match found {
                                Found::Binary(index) => copies.push(first_id + index),
                                Found::Unread => has_unread_copy = true,
                            }
                        }
                        let named =
                            names.open_to(file.key(name), file).take(MAX_COPIES).map(|it| it.file);
                        copies.extend(
                            named.filter(|&id| {
                                self.file(id).is_some_and(File::is_lent_to_the_system)
                            }),
                        );
                    }
                    _ => {
                        copies.extend(
                            names.open_to(file.key(name), file).map(|it| it.file).take(MAX_COPIES),
                        );
                        let key = (world, last_part(name).to_ascii_lowercase());
                        let is_cut = copies.last().filter(|_| copies.len() == MAX_COPIES);
                        has_unread_copy =
                            is_cut.is_some() || !file.is_lent && unread.contains(&key);
                    }
                }
                Dependency { name, library, supplier, copies, has_unread_copy }
            };
            let dependencies = file.dynamic().required_libraries().map(dependency).collect();
            self.files[id]
                .as_mut()
                .into_iter()
                .zip([dependencies])
                .for_each(|(file, all)| file.dependencies = all);
        }
    }

    /// Carries what holds of libraries to their users, and what holds of users to their libraries.
    fn spread(&mut self) {
        let mut users = vec![Vec::new(); self.files.len()];
        self.sole_users = users.clone();
        let mut sole_copies = users.clone();
        for file in self.files.iter_mut().flatten() {
            for dependency in &file.dependencies {
                file.reach = file.reach.and(dependency.reach());
                dependency.followed().iter().for_each(|&copy| users[copy].push(file.id));
                if let (&[copy], false) = (dependency.followed(), dependency.has_unread_copy) {
                    self.sole_users[copy].push(file.id);
                    sole_copies[file.id].push(copy);
                }
            }
        }
        let mut ahead = Vec::from_iter(0..self.files.len());
        while let Some(id) = ahead.pop() {
            let Some(library) = self.file(id) else { continue };
            let offered =
                library.reach.and(Reach { defined: library.dynamic().apis, ..Reach::default() });
            for &user in &users[id] {
                if let Some(file) =
                    self.files[user].as_mut().filter(|it| it.reach.and(offered) != it.reach)
                {
                    file.reach = file.reach.and(offered);
                    ahead.push(user);
                }
            }
        }
        // A variant may be one that is never picked.
        let starts = self.judged().filter(|it| it.is_for_kernels && it.binary.variant_of.is_none());
        let mut ahead = Vec::from_iter(starts.map(|file| file.id));
        while let Some(id) = ahead.pop() {
            for &copy in &sole_copies[id] {
                if let Some(file) = self.files[copy].as_mut().filter(|it| !it.is_for_kernels) {
                    file.is_for_kernels = true;
                    ahead.push(copy);
                }
            }
        }
    }
}

fn files<'a>(judged: &'a Build) -> Vec<Option<File<'a>>> {
    let (mut files, mut first_package) = (Vec::new(), 0);
    let mut projects: HashMap<String, usize> = HashMap::new();
    for (build, is_lent) in
        [(judged, false)].into_iter().chain(judged.lenders.as_deref().map(|it| (it, true)))
    {
        let project = |(index, package): (usize, &crate::input::Package)| {
            let own = first_package + index;
            package.project().map_or(own, |name| *projects.entry(name).or_insert(own))
        };
        let projects = Vec::from_iter(build.packages.iter().enumerate().map(project));
        for binary in build.binaries() {
            let host = binary.inventory.host.as_ref().filter(|host| host.dynamic.is_loadable);
            let id = files.len();
            files.push(host.map(|host| File {
                id,
                build,
                binary,
                host,
                is_lent,
                package: first_package + binary.package,
                project: projects[binary.package],
                dependencies: Vec::new(),
                reach: Reach {
                    uses_gpu: binary.inventory.images().next().is_some(),
                    ..Reach::default()
                },
                is_for_kernels: binary.inventory.holds_code(),
            }));
        }
        first_package += build.packages.len();
    }
    files
}
