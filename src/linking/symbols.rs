//! Imports that no file defines, although their owner is known to be here.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::failure::{Failure, FailureKind};
use super::libraries;
use super::resolver::{Dependency, File, Resolver};
use super::supplier::Supplier;
use crate::gpu::family::Apis;
use crate::inventory::dynamic::{Import, ImportedFrom};
use crate::inventory::host::DEVICE_LINK;
use crate::names::Interner;
use crate::names::readable::shorten;
use crate::prose;

/// How the names start that only nvcc's own output can define, what lacking one shows, and the cure.
const OF_NVCC: [(&str, &str, &str); 3] = [
    (
        "__device_builtin_variable_",
        "its host code reads a device built-in",
        "find the `__host__ __device__` function that reads it, and put that under `#ifdef __CUDA_ARCH__`",
    ),
    (
        DEVICE_LINK,
        "its `-rdc` code missed the device link",
        "link it with nvcc, add the object that `nvcc -dlink` makes, or set CUDA_RESOLVE_DEVICE_SYMBOLS \
        in CMake; if another library holds that link, check the two together",
    ),
    (
        "__fatbinwrap_",
        "it has a device link without the objects that went into it",
        "link the `-rdc` objects too; if another library holds them, check the two together",
    ),
];

const TORCH_NAMESPACES: [&str; 6] = ["c10", "c10d", "at", "torch", "caffe2", "pybind11"];

/// torch's libraries export these too, and so do other projects.
const BUNDLED_BY_TORCH: [&str; 8] =
    ["fmt", "gloo", "google", "libkineto", "onnx_torch", "sdp", "tensorpipe", "dnnl"];

/// Whose a symbol is, by its name.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// An index into `OF_NVCC`.
    Nvcc(usize),
    Torch,
    /// C++ that torch may define, without being known as its owner.
    MaybeTorch,
    Api(Apis),
    Cxx,
    /// The process may have it from anywhere: C, and C++'s own runtime.
    Other,
}

/// Who should have defined a symbol.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Blame {
    Nvcc(usize),
    Torch(usize),
    Library(usize),
    Itself,
}

impl Kind {
    fn of(name: &str) -> Self {
        if let Some(at) = OF_NVCC.iter().position(|(start, ..)| name.starts_with(start)) {
            return Self::Nvcc(at);
        }
        let Some(mangled) = name.strip_prefix("_Z") else {
            return match Apis::of_symbol(name.as_bytes()) {
                _ if name.starts_with("aoti_torch_") || name.starts_with("torch_") => Self::Torch,
                apis if !apis.is_empty() => Self::Api(apis),
                _ => Self::Other,
            };
        };
        // A table, a guard or a thunk belongs where its type or function does.
        let marks = ["TV", "TT", "TI", "TS", "TC", "TH", "TW", "GV", "GTt", "Z"];
        let mut rest =
            marks.iter().fold(mangled, |rest, mark| rest.strip_prefix(mark).unwrap_or(rest));
        if rest.starts_with("Th") || rest.starts_with("Tv") {
            rest = &rest[rest.find('N').unwrap_or(0)..];
        }
        let rest = rest
            .strip_prefix('N')
            .map_or(rest, |rest| rest.trim_start_matches(['r', 'V', 'K', 'R', 'O']));
        let (digits, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(0));
        match digits.parse().ok().and_then(|length| after.get(..length)) {
            // `std::`, an operator or a built-in type.
            None | Some("__gnu_cxx" | "__cxxabiv1" | "__gnu_debug" | "__gnu_parallel") => {
                Self::Other
            }
            Some(first) if TORCH_NAMESPACES.contains(&first) => Self::Torch,
            Some(first) if first.starts_with("TH") => Self::Other,
            Some(first) if BUNDLED_BY_TORCH.contains(&first) => Self::MaybeTorch,
            Some(_) => Self::Cxx,
        }
    }
}

pub(super) fn missing(resolver: &Resolver, file: &File) -> Vec<Failure> {
    let dynamic = file.dynamic();
    let is_judged = file.is_gpu_file() && !file.is_stub();
    let known = file.dependencies.iter().filter(|it| is_judged && it.is_known());
    let known: HashMap<&str, &Dependency> = known.map(|it| (it.name, it)).collect();

    let mut lacked_versions: BTreeMap<usize, Vec<u16>> = BTreeMap::new();
    for (at, version) in (0..).zip(&dynamic.needed_versions).filter(|(_, it)| !it.is_weak) {
        let Some(dependency) = known.get(version.library.as_str()) else { continue };
        let has_it = |copy: &File| {
            let defined = &copy.dynamic().defined_versions;
            defined.is_empty() || defined.contains(&version.name)
        };
        // A library that the file's user has found is not searched for again.
        let of_users =
            resolver.sole_users(file.id).iter().filter_map(|&id| resolver.file(id)).take(16);
        let of_users =
            of_users.flat_map(|it| &it.dependencies).filter(|it| it.name == dependency.name);
        if !resolver.copies(dependency).any(has_it)
            && !of_users.flat_map(|it| resolver.copies(it)).any(has_it)
        {
            lacked_versions.entry(dependency.copies[0]).or_default().push(at);
        }
    }
    let lacked: HashSet<u16> = lacked_versions.values().flatten().copied().collect();

    let mut undefined: BTreeMap<Blame, Vec<&str>> = BTreeMap::new();
    for import in dynamic.required_imports() {
        let kind = Kind::of(&import.name);
        let is_said = matches!(import.from, ImportedFrom::Version(at) if lacked.contains(&at));
        if is_said || !is_judged && !matches!(kind, Kind::Nvcc(_)) {
            continue;
        }
        let named = dynamic.library_of(import).map(|name| known.get(name).copied());
        let blame = match named {
            None if kind == Kind::Other || is_defined(resolver, file, import, None) => None,
            None => owner_here(resolver, file, kind),
            Some(None) => None,
            Some(Some(dependency)) if is_defined(resolver, file, import, Some(dependency)) => None,
            // glibc moves functions between its libraries, and the other may be one that was not read.
            Some(Some(it)) if it.supplier == Supplier::System && has_unread(file) => None,
            Some(Some(it)) if it.supplier == Supplier::Torch => Some(Blame::Torch(it.copies[0])),
            Some(Some(dependency)) => Some(Blame::Library(dependency.copies[0])),
        };
        if let Some(blame) = blame {
            undefined.entry(blame).or_default().push(&import.name);
        }
    }
    let of_versions = lacked_versions
        .iter()
        .filter_map(|(&id, all)| Some(of_versions(file, resolver.file(id)?, all)));
    of_versions
        .chain(
            undefined.iter().filter_map(|(&blame, names)| of_symbols(resolver, file, blame, names)),
        )
        .collect()
}

/// Whether its world has a library whose contents are not known.
pub(super) fn has_unread(file: &File) -> bool {
    let is_foreign = |place: &crate::input::Place| !place.is_nvidias();
    file.build.world(file.binary).unread.iter().take(1024).any(is_foreign)
}

fn is_defined(
    resolver: &Resolver,
    file: &File,
    import: &Import,
    named: Option<&Dependency>,
) -> bool {
    resolver.definers(&import.name, file).any(|(definer, version)| match import.from {
        ImportedFrom::Anywhere => true,
        ImportedFrom::Version(at) => {
            version.is_none_or(|it| it == file.dynamic().needed_versions[usize::from(at)].name)
        }
        ImportedFrom::Library(_) => named.is_some_and(|it| it.copies.contains(&definer.id)),
    })
}

/// For an import that names no library.
fn owner_here(resolver: &Resolver, file: &File, kind: Kind) -> Option<Blame> {
    let reach = file.reach;
    match kind {
        Kind::Nvcc(at) => Some(Blame::Nvcc(at)),
        Kind::Torch => libraries::torch(resolver, file)
            .filter(|_| !reach.lacks_torch)
            .map(|it| Blame::Torch(it.id)),
        Kind::Api(apis) if reach.defined.overlaps(apis) && !reach.lacking.overlaps(apis) => {
            nearest_with(resolver, file, apis).map(Blame::Library)
        }
        Kind::MaybeTorch if reach.lacks_torch => None,
        Kind::Cxx | Kind::MaybeTorch if !reach.lacks_cxx && !has_unread(file) => {
            Some(Blame::Itself)
        }
        _ => None,
    }
}

/// The needed library that defines most of an API, by its name, or else some of it.
fn nearest_with(resolver: &Resolver, file: &File, apis: Apis) -> Option<usize> {
    const MOST_VISITED: usize = 256;
    let (mut all, mut next) = (vec![file], 0);
    while let Some(&user) = all.get(next) {
        for copy in user.dependencies.iter().flat_map(|it| resolver.copies(it)).take(MOST_VISITED) {
            if all.len() < MOST_VISITED && all.iter().all(|it| it.id != copy.id) {
                all.push(copy);
            }
        }
        next += 1;
    }
    let definers = all[1..].iter().filter(|it| it.dynamic().apis.overlaps(apis));
    definers
        .min_by_key(|it| !Apis::of_library(it.binary.place.file_name()).overlaps(apis))
        .map(|it| it.id)
}

fn of_versions(file: &File, library: &File, indexes: &[u16]) -> Failure {
    let needed = &file.dynamic().needed_versions;
    let mut names = Vec::from_iter(indexes.iter().map(|&at| needed[usize::from(at)].name.as_str()));
    let numbers =
        |name: &str| Vec::from_iter(name.split(['_', '.']).map(|it| it.parse::<u32>().ok()));
    names.sort_by_cached_key(|name| std::cmp::Reverse((name.starts_with("GLIBC"), numbers(name))));
    let name = &needed[usize::from(indexes[0])].library;
    let (subject, blamed) = (file.subject(), library.blamed_by(file));
    let message = format!(
        "{subject} needs the version `{}` of {name}, and {blamed} lacks it",
        shorten(names[0], 100)
    );
    let also = prose::first(
        3,
        "version",
        names[1..].iter().map(|it| format!("it also lacks `{}`", shorten(it, 100))),
    );
    Failure {
        details: also,
        cure: Some(for_library(file, library)),
        subject: format!("version of {name}"),
        ..Failure::new(FailureKind::Symbol, file, true, message)
    }
}

fn of_symbols(resolver: &Resolver, file: &File, blame: Blame, names: &[&str]) -> Option<Failure> {
    let more = match names.len() - 1 {
        0 => String::new(),
        more => format!(" and {}", prose::count(more, "more symbol")),
    };
    let (subject, pronoun) = (file.subject(), if more.is_empty() { "it" } else { "them" });
    let first = Interner::default().intern(names[0].as_bytes()).short(80);
    let needs = format!("{subject} needs `{first}`{more}");
    let mut details = prose::first(
        3,
        "symbol",
        names.iter().map(|it| format!("undefined symbol: {}", shorten(it, 160))),
    );
    let (mut kind, lacks) = (FailureKind::Symbol, |other: &File| {
        format!("{needs}, and {} lacks {pronoun}", other.blamed_by(file))
    });
    let (message, cure, subject) = match blame {
        Blame::Nvcc(at) => {
            let (start, cause, cure) = OF_NVCC[at];
            kind = FailureKind::NvccSymbol;
            (format!("{} cannot be loaded, since {cause}", file.binary.place.file_name()), cure.into(), start.into())
        }
        Blame::Itself => (
            format!("{needs}, and no file defines {pronoun}"),
            "build and link the source that defines it, or instantiate its template for these types; \
            if another package defines it, link that library or name it in `with`".into(),
            "own".into(),
        ),
        Blame::Library(id) => {
            let library = resolver.file(id)?;
            let stem = crate::gpu::library::Library::named(library.binary.place.file_name()).stem().to_owned();
            (lacks(library), for_library(file, library), stem)
        }
        Blame::Torch(id) => {
            let torch = resolver.file(id)?;
            let blamed = torch.blamed_by(file);
            let mut cure = format!("install the torch that {subject} was built with, or build it again with {blamed}");
            if let Some(wanted) = other_abi(file, torch, names) {
                details.insert(0, format!("it is built for the other C++ ABI than {blamed}"));
                cure += &format!(" and `-D_GLIBCXX_USE_CXX11_ABI={wanted}`");
            }
            (lacks(torch), cure, "torch".into())
        }
    };
    Some(Failure { details, cure: Some(cure), subject, ..Failure::new(kind, file, true, message) })
}

/// torch's setting of `_GLIBCXX_USE_CXX11_ABI`, if the names that a file lacks show that it had the other.
fn other_abi(file: &File, torch: &File, lacked: &[&str]) -> Option<u8> {
    let is_new = |name: &str| name.contains("cxx11");
    if !torch.dynamic().has_new_torch_abi {
        return lacked.iter().any(|name| is_new(name)).then_some(0);
    }
    let mut of_torch = file.dynamic().imports.iter().filter(|it| Kind::of(&it.name) == Kind::Torch);
    // The old `std::string` is `Ss`.
    (lacked.iter().any(|name| name.contains("Ss")) && !of_torch.any(|it| is_new(&it.name)))
        .then_some(1)
}

fn for_library(file: &File, library: &File) -> String {
    let (subject, name) = (file.subject(), library.binary.place.file_name());
    match library.owner() {
        _ if library.package == file.package && !file.build.world(file.binary).is_installed() => {
            format!("ship the {name} that {} was linked with", file.binary.place.file_name())
        }
        Some(owner) if !library.binary.rivals.is_empty() => {
            format!(
                "uninstall {}, which has overwritten another package's {name}, and install that other again",
                owner.name
            )
        }
        Some(owner) if library.is_lent => {
            format!(
                "require a newer {} than {}, or build {subject} with that one",
                owner.name, owner.version
            )
        }
        Some(owner) => format!(
            "install a newer {} than {}, or a build of {subject} that is for that one",
            owner.name, owner.version
        ),
        None => format!("install a newer {name}, or build {subject} with this one"),
    }
}
