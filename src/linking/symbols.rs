//! Imports that no file defines, although their owner is known to be here.
//!
//! An ELF import seldom names its library, so its owner is told by its name. `_ZN3c105ErrorC2…` is
//! torch's: if torch is here and lacks it, the file cannot load. If torch is not here, nothing is said.
//! A plain C name such as `dlopen` could come from anywhere, and is never reported.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use super::failure::{Failure, FailureKind};
use super::file::{Dependency, File};
use super::libraries;
use super::resolver::Resolver;
use super::supplier::Supplier;
use crate::gpu::family::Apis;
use crate::gpu::library::Library;
use crate::inventory::dynamic::{Import, ImportedFrom};
use crate::inventory::host::DEVICE_LINK;
use crate::names::Interner;
use crate::names::readable::shorten;
use crate::prose;

/// The names that only nvcc's own output can define, and what lacking one shows.
struct NvccSymbol {
    prefix: &'static str,
    cause: &'static str,
    cure: &'static str,
}
const OF_NVCC: [NvccSymbol; 3] = [
    NvccSymbol {
        prefix: "__device_builtin_variable_",
        cause: "its host code reads a device built-in",
        cure: "find the `__host__ __device__` function that reads it, and put that under `#ifdef __CUDA_ARCH__`",
    },
    NvccSymbol {
        prefix: DEVICE_LINK,
        cause: "its `-rdc` code missed the device link",
        cure: "link it with nvcc, add the object that `nvcc -dlink` makes, or set \
               CUDA_RESOLVE_DEVICE_SYMBOLS in CMake; if another library holds that link, check the two \
               together",
    },
    NvccSymbol {
        prefix: "__fatbinwrap_",
        cause: "it has a device link without the objects that went into it",
        cure: "link the `-rdc` objects too; if another library holds them, check the two together",
    },
];

const TORCH_NAMESPACES: [&str; 6] = ["c10", "c10d", "at", "torch", "caffe2", "pybind11"];

/// The other namespaces and global names that torch's libraries export. Other projects may too.
const ALSO_IN_TORCH: &str = "ao at_cuda_detail dnnl fbgemm fmt gloo google ideep libkineto mslk onnx_torch \
    pytorch_flash qnnpack sdp tensorpipe PyTorchMemEffAttention PackedConvWeight PackedEmbeddingBagWeight \
    PackedLinearWeight PackedLinearWeightFp16 activateGPUTrace getPyInterpreter libshm_init \
    registerPythonTensorClass register_conv_params register_linear_params torch_tensor_device_name";

/// Whose a symbol is, by its name.
#[derive(Clone, Copy, PartialEq, Eq)]
enum SymbolKind {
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

impl SymbolKind {
    fn of(name: &str) -> Self {
        if let Some(at) = OF_NVCC.iter().position(|it| name.starts_with(it.prefix)) {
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
            Some(first) if ALSO_IN_TORCH.split(' ').any(|it| it == first) => Self::MaybeTorch,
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
    for (at, version) in (0..).zip(&dynamic.needed_versions) {
        if let Some(dependency) = known.get(version.library.as_str())
            && !version.is_weak
            && !has_version(resolver, file, dependency, &version.name)
        {
            lacked_versions.entry(dependency.copies[0]).or_default().push(at);
        }
    }
    let lacked: HashSet<u16> = lacked_versions.values().flatten().copied().collect();

    let mut undefined: BTreeMap<Blame, Vec<&str>> = BTreeMap::new();
    for import in dynamic.required_imports() {
        let kind = SymbolKind::of(&import.name);
        let is_said = matches!(import.from, ImportedFrom::Version(at) if lacked.contains(&at));
        if is_said || !is_judged && !matches!(kind, SymbolKind::Nvcc(_)) {
            continue;
        }
        let named = dynamic.library_of(import).map(|name| known.get(name).copied());
        let blame = match named {
            None if kind == SymbolKind::Other || is_defined(resolver, file, import, None) => None,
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
    let mut failures = Vec::new();
    for (id, versions) in lacked_versions {
        failures.extend(resolver.file(id).map(|library| of_versions(file, library, &versions)));
    }
    for (blame, names) in undefined {
        failures.extend(of_symbols(resolver, file, blame, &names));
    }
    failures
}

fn has_version(
    resolver: &Resolver,
    file: &File,
    dependency: &Dependency,
    version: &String,
) -> bool {
    let mut copies = Vec::from_iter(resolver.copies(dependency));
    // A library that the file's user has found is not searched for again.
    for user in resolver.sole_users(file.id).iter().filter_map(|&id| resolver.file(id)).take(16) {
        for same in user.dependencies.iter().filter(|it| it.name == dependency.name) {
            copies.extend(resolver.copies(same));
        }
    }
    copies.iter().any(|copy| {
        let defined = &copy.dynamic().defined_versions;
        defined.is_empty() || defined.contains(version)
    })
}
/// Whether its world has a library whose contents are not known.
pub(super) fn has_unread(file: &File) -> bool {
    file.build.world(file.binary).unread.iter().take(1024).any(|place| !place.is_nvidias())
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
fn owner_here(resolver: &Resolver, file: &File, kind: SymbolKind) -> Option<Blame> {
    let reach = file.reach;
    match kind {
        SymbolKind::Nvcc(at) => Some(Blame::Nvcc(at)),
        SymbolKind::Torch if !reach.lacks_torch => {
            Some(Blame::Torch(libraries::torch(resolver, file)?.id))
        }
        SymbolKind::Api(apis) if reach.defined.overlaps(apis) && !reach.lacking.overlaps(apis) => {
            nearest_with(resolver, file, apis).map(Blame::Library)
        }
        SymbolKind::MaybeTorch if reach.lacks_torch => None,
        // torch's libraries call each other by names that no list keeps up with.
        SymbolKind::Cxx if reach.lacks_torch && is_torchs(file) => None,
        SymbolKind::Cxx | SymbolKind::MaybeTorch if !reach.lacks_cxx && !has_unread(file) => {
            Some(Blame::Itself)
        }
        _ => None,
    }
}

fn is_torchs(file: &File) -> bool {
    let name = file.binary.place.file_name();
    Supplier::of(name, &Library::named(name)) == Supplier::Torch
}

/// The needed library that defines most of an API, by its name, or else some of it.
fn nearest_with(resolver: &Resolver, file: &File, apis: Apis) -> Option<usize> {
    const MOST_VISITED: usize = 256;
    let mut all = vec![file];
    let mut next = 0;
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
    // glibc's and libstdc++'s first, and the newest of those.
    names.sort_by_cached_key(|name| {
        Reverse(Vec::from_iter(name.split(['_', '.']).map(|it| it.parse::<u32>().ok())))
    });
    names.sort_by_key(|name| !name.starts_with("GLIBC"));
    let name = &needed[usize::from(indexes[0])].library;
    let subject = file.subject();
    let blamed = library.blamed_by(file);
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
    let subject = file.subject();
    let first = Interner::default().intern(names[0].as_bytes()).short(80);
    let mut needs = format!("{subject} needs `{first}`");
    let mut pronoun = "it";
    if names.len() > 1 {
        needs += &format!(" and {}", prose::count(names.len() - 1, "more symbol"));
        pronoun = "them";
    }
    let mut failure = Failure::new(FailureKind::Symbol, file, true, String::new());
    let lines = names.iter().map(|it| format!("undefined symbol: {}", shorten(it, 160)));
    failure.details = prose::first(3, "symbol", lines);
    match blame {
        Blame::Nvcc(at) => {
            let NvccSymbol { prefix, cause, cure } = OF_NVCC[at];
            failure.kind = FailureKind::NvccSymbol;
            failure.message =
                format!("{} cannot be loaded, since {cause}", file.binary.place.file_name());
            failure.cure = Some(cure.into());
            failure.subject = prefix.into();
        }
        Blame::Itself => {
            let cure = "build and link the source that defines it, or instantiate its template for these \
                        types; if another package defines it, link that library or name it in `with`";
            failure.message = format!("{needs}, and no file defines {pronoun}");
            failure.cure = Some(cure.into());
            failure.subject = "own".into();
        }
        Blame::Library(id) => {
            let library = resolver.file(id)?;
            failure.message = format!("{needs}, and {} lacks {pronoun}", library.blamed_by(file));
            failure.cure = Some(for_library(file, library));
            failure.subject = Library::named(library.binary.place.file_name()).stem().into();
        }
        Blame::Torch(id) => {
            let torch = resolver.file(id)?;
            let blamed = torch.blamed_by(file);
            let mut cure = format!(
                "install the torch that {subject} was built with, or build it again with {blamed}"
            );
            if let Some(wanted) = other_abi(file, torch, names) {
                failure
                    .details
                    .insert(0, format!("it is built for the other C++ ABI than {blamed}"));
                cure += &format!(" and `-D_GLIBCXX_USE_CXX11_ABI={wanted}`");
            }
            failure.message = format!("{needs}, and {blamed} lacks {pronoun}");
            failure.cure = Some(cure);
            failure.subject = "torch".into();
        }
    }
    Some(failure)
}

/// torch's setting of `_GLIBCXX_USE_CXX11_ABI`, if the names that a file lacks show that it had the other.
fn other_abi(file: &File, torch: &File, lacked: &[&str]) -> Option<u8> {
    const NEW_ABI: &str = "cxx11";
    if !torch.dynamic().has_new_torch_abi {
        return lacked.iter().any(|name| name.contains(NEW_ABI)).then_some(0);
    }
    let mut of_torch =
        file.dynamic().imports.iter().filter(|it| SymbolKind::of(&it.name) == SymbolKind::Torch);
    // The old `std::string` is `Ss`.
    (lacked.iter().any(|name| name.contains("Ss")) && !of_torch.any(|it| it.name.contains(NEW_ABI)))
        .then_some(1)
}

fn for_library(file: &File, library: &File) -> String {
    let subject = file.subject();
    let name = library.binary.place.file_name();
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
