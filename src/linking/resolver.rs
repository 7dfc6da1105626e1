//! Which files supply each library and symbol that another asks for.
//!
//! For `_C.so`, which needs `libc10.so` and imports `c10::Error`, the resolver lists every file of the
//! same world that is named `libc10.so`, and every one that exports that symbol. It keeps all candidates
//! and picks none, since the order of loading is not known.

use std::collections::{BTreeSet, HashSet};

use super::file::{Dependency, File, Reach, files, is_in_stubs};
use super::index::FileIndex;
use super::search::{Found, Search};
use super::supplier::Supplier;
use crate::gpu::library::{Library, is_repaired_copy, last_part};
use crate::input::{Binary, Build};
use crate::inventory::dynamic::SymbolHash;
/// No more files are looked at for one name. Past that, it is taken to be supplied.
const MAX_COPIES: usize = 64;

pub(crate) struct Resolver<'a> {
    pub build: &'a Build,
    /// One for each of the build's binaries, and then for each lent one. `None` if no loader takes it.
    files: Vec<Option<File<'a>>>,
    /// For each file, those that need it and have no other copy.
    sole_users: Vec<Vec<usize>>,
    /// NVIDIA's and torch's libraries by their stems, with their numbers.
    releases: FileIndex<String, Option<u16>>,
    /// Only the symbols that are imported, with their versions.
    definers: FileIndex<SymbolHash, Option<u16>>,
    /// For each of the build's worlds.
    pub(super) searches: Vec<Option<Search<'a>>>,
    /// The packages that have a GPU file.
    gpu_packages: HashSet<usize>,
}

/// What a needed name is looked up in.
struct Lookup<'l> {
    names: &'l FileIndex<String>,
    /// The libraries whose contents are not known, by their world and their name in lower case.
    unread: HashSet<(usize, String)>,
    lent_searches: Vec<Search<'l>>,
}

/// `first_id` is that of the first binary of the build that was searched.
fn add_found(dependency: &mut Dependency, all: Vec<Found>, first_id: usize) {
    for found in all {
        match found {
            Found::Binary(index) => dependency.copies.push(first_id + index),
            Found::Unread => dependency.has_unread_copy = true,
        }
    }
}

impl<'a> Resolver<'a> {
    pub(super) fn new(build: &'a Build) -> Self {
        let searches = build.worlds.iter().map(|world| Search::new(build, world)).collect();
        let mut this = Self {
            build,
            files: files(build),
            sole_users: Vec::new(),
            releases: FileIndex::default(),
            definers: FileIndex::default(),
            searches,
            gpu_packages: HashSet::new(),
        };
        let names = this.build_indexes();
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
        let entries = self.releases.visible_to(stem.into(), user).take(MAX_COPIES);
        entries.filter_map(|it| Some((self.file(it.file)?, it.value)))
    }

    /// The files that define a symbol, with the version that each gives it.
    pub(super) fn definers(
        &self,
        name: &str,
        user: &File,
    ) -> impl Iterator<Item = (&File<'a>, Option<&'a str>)> {
        let entries = self.definers.visible_to(SymbolHash::of(name.as_bytes()), user);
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
            for import in file.dynamic().required_imports() {
                if file.dynamic().library_of(import).is_none()
                    && let Some((definer, _)) = self.definers(&import.name, file).next()
                {
                    ahead.push(definer.id);
                }
            }
        }
        let mut used = BTreeSet::new();
        while let Some(id) = ahead.pop() {
            if let Some(file) = self.file(id)
                && file.is_lent
                && used.insert(id)
            {
                ahead.extend(file.dependencies.iter().flat_map(Dependency::followed));
            }
        }
        used.into_iter().filter_map(|id| Some(self.file(id)?.binary))
    }

    /// Gives the index of all files by their names.
    fn build_indexes(&mut self) -> FileIndex<String> {
        let imports = self.judged().flat_map(|file| file.dynamic().required_imports());
        let wanted: HashSet<SymbolHash> =
            imports.map(|it| SymbolHash::of(it.name.as_bytes())).collect();
        let mut files = Vec::from_iter(self.files.iter().flatten().filter(|file| !file.is_stub()));
        files.sort_by_key(|file| (file.project, file.package));
        let mut names = FileIndex::default();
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

    fn find_dependencies(&mut self, names: &FileIndex<String>) {
        let mut lookup = Lookup { names, unread: HashSet::new(), lent_searches: Vec::new() };
        for (index, world) in self.build.worlds.iter().enumerate() {
            for place in world.unread.iter().filter(|place| !is_in_stubs(place)) {
                lookup.unread.insert((index, place.file_name().to_ascii_lowercase()));
            }
        }
        if let Some(lenders) = self.build.lenders.as_deref() {
            lookup
                .lent_searches
                .extend(lenders.worlds.iter().filter_map(|it| Search::new(lenders, it)));
        }
        for id in 0..self.files.len() {
            let Some(file) = self.file(id) else { continue };
            let needed = file.dynamic().required_libraries();
            let dependencies = needed.map(|name| self.dependency(file, name, &lookup)).collect();
            if let Some(file) = &mut self.files[id] {
                file.dependencies = dependencies;
            }
        }
    }

    fn dependency(&self, user: &File, name: &'a str, lookup: &Lookup) -> Dependency<'a> {
        let library = Library::named(name);
        let supplier = Supplier::of(name, &library);
        let mut dependency =
            Dependency { name, library, supplier, copies: Vec::new(), has_unread_copy: false };
        let world = user.build.package(user.binary).world;
        let named =
            lookup.names.visible_to(user.key(name), user).take(MAX_COPIES).map(|it| it.file);
        match supplier {
            Supplier::Driver => {}
            Supplier::System if user.is_lent => {}
            Supplier::System => {
                match &self.searches[world] {
                    Some(search) => add_found(&mut dependency, search.find(name, user, true), 0),
                    None => {
                        for search in &lookup.lent_searches {
                            add_found(
                                &mut dependency,
                                search.find(name, user, false),
                                self.build.binaries().len(),
                            );
                        }
                    }
                }
                let lent =
                    named.filter(|&id| self.file(id).is_some_and(File::is_lent_to_the_system));
                dependency.copies.extend(lent);
            }
            _ => {
                dependency.copies.extend(named);
                let is_unread =
                    lookup.unread.contains(&(world, last_part(name).to_ascii_lowercase()));
                dependency.has_unread_copy =
                    dependency.copies.len() == MAX_COPIES || !user.is_lent && is_unread;
            }
        }
        dependency
    }

    /// Carries what holds of libraries to their users, and what holds of users to their libraries.
    fn spread(&mut self) {
        let mut users = vec![Vec::new(); self.files.len()];
        self.sole_users = users.clone();
        let mut sole_copies = users.clone();
        for file in self.files.iter_mut().flatten() {
            for dependency in &file.dependencies {
                file.reach = file.reach.and(dependency.reach());
                for &copy in dependency.followed() {
                    users[copy].push(file.id);
                }
                if let &[copy] = dependency.followed()
                    && !dependency.has_unread_copy
                {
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
                if let Some(file) = &mut self.files[user]
                    && file.reach.and(offered) != file.reach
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
                if let Some(file) = &mut self.files[copy]
                    && !file.is_for_kernels
                {
                    file.is_for_kernels = true;
                    ahead.push(copy);
                }
            }
        }
    }
}
