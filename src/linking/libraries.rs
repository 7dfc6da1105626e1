//! Needed libraries that the bytes show to be absent, or to have been replaced.

use super::failure::{Failure, FailureKind};
use super::file::{Dependency, File};
use super::resolver::Resolver;
use super::search::from_origin;
use super::supplier::Supplier;
use crate::gpu::library::{is_repaired_copy, last_part};
use crate::input::{WorldKind, releases_in};
use crate::inventory::HostFormat;
use crate::{paths, prose};

/// What lies where an absent library would: another release of it, or a torch that is without it.
pub(super) fn stand_in<'r, 'a>(
    resolver: &'r Resolver<'a>,
    user: &File,
    dependency: &Dependency,
) -> Option<&'r File<'a>> {
    let Dependency { name, library, supplier, .. } = dependency;
    match supplier {
        _ if !dependency.is_absent() || is_repaired_copy(name) => None,
        Supplier::Cuda => {
            let wanted = library.number()?;
            let mut others = resolver.releases(library.stem(), user);
            others.find(|(_, number)| number.is_some_and(|it| it != wanted)).map(|(file, _)| file)
        }
        Supplier::Torch => torch(resolver, user).filter(|torch| is_whole(torch)),
        _ => None,
    }
}

/// The library by which torch is known to be here.
pub(super) fn torch<'r, 'a>(resolver: &'r Resolver<'a>, user: &File) -> Option<&'r File<'a>> {
    resolver.releases("c10", user).next().map(|(file, _)| file)
}

/// Whether all of a file's package was searched, so that what is not there is absent.
pub(crate) fn is_whole(file: &File) -> bool {
    let build = file.build;
    let place = &file.binary.place;
    if build.package(file.binary).archive.is_some() || build.world(file.binary).is_installed() {
        return true;
    }

    // A DLL does not say where its libraries are. They may lie beside the folder that was named.
    if file.host.format == HostFormat::Pe && !place.relative.contains('/') {
        return false;
    }
    let globs = build.searches.get(place.base());
    globs.is_some_and(|globs| globs.iter().any(Option::is_none))
        && search_paths(file)
            .filter_map(from_origin)
            .all(|it| !paths::beside(&place.relative, &it).starts_with(".."))
}

fn search_paths<'a>(file: &File<'a>) -> impl Iterator<Item = &'a str> {
    let dynamic = file.dynamic();
    dynamic.rpath.iter().chain(&dynamic.runpath).flat_map(|list| list.split(':'))
}

pub(super) fn missing(resolver: &Resolver, file: &File) -> Vec<Failure> {
    if file.is_stub() || !resolver.is_in_gpu_package(file) {
        return Vec::new();
    }
    let absent = file.dependencies.iter().filter(|it| it.is_absent());
    let (lost, absent): (Vec<_>, Vec<_>) = absent.partition(|it| is_repaired_copy(it.name));
    let mut failures = Vec::new();

    // An extension can take the name of a copy that torch carries.
    let may_be_torchs =
        file.reach.lacks_torch && !search_paths(file).any(|it| it.contains(".libs"));

    if !lost.is_empty() && !may_be_torchs && is_whole(file) {
        let message = format!(
            "{} needs {}, which only its own package can supply",
            file.subject(),
            names(&lost)
        );
        failures.push(Failure {
            details: vec![
                "auditwheel and delvewheel give such names to the copies that they put in a wheel"
                    .into(),
            ],
            cure: Some("repair the wheel again, and remove no library from it afterwards".into()),
            subject: "repaired".into(),
            ..Failure::new(FailureKind::Library, file, true, message)
        });
    }

    for (supplier, subject) in [(Supplier::Cuda, "cuda"), (Supplier::Torch, "torch")] {
        let own = Vec::from_iter(absent.iter().copied().filter(|it| it.supplier == supplier));
        if let Some(failure) = of_supplier(resolver, file, &own) {
            failures.push(Failure { subject: subject.into(), ..failure });
        }
    }
    failures
}

/// For the absent libraries of CUDA, or of torch. A package by itself is expected to lack them.
fn of_supplier(resolver: &Resolver, file: &File, absent: &[&Dependency]) -> Option<Failure> {
    let is_in_image = file.build.world(file.binary).kind == WorldKind::Image;
    for needed in absent {
        let Some(other) = stand_in(resolver, file, needed) else { continue };
        let is_certain = file.is_for_kernels && (is_in_image || other.is_lent);
        let mut details = Vec::new();
        let others = Vec::from_iter(absent.iter().copied().filter(|it| it.name != needed.name));
        if !others.is_empty() {
            details.push(format!("also not here: {}", names(&others)));
        }
        if !is_certain && !is_in_image {
            details.push("it loads only on a machine that has its own copy".into());
        }
        let (message, cure) = replacement(file, needed, other);
        let failure = Failure::new(FailureKind::Library, file, is_certain, message);
        return Some(Failure { details, cure: Some(cure), ..failure });
    }
    if absent.is_empty() || !is_in_image || !file.is_for_kernels {
        return None;
    }
    let names = names(absent);
    let message = format!("{} needs {names}, which the image lacks", file.subject());
    let cure = format!(
        "install {names} in the image's last stage; the container runtime brings only the driver"
    );
    Some(Failure { cure: Some(cure), ..Failure::new(FailureKind::Library, file, true, message) })
}
/// The message and the cure.
fn replacement(file: &File, needed: &Dependency, other: &File) -> (String, String) {
    let subject = file.subject();
    let name = last_part(needed.name);
    let blamed = other.blamed_by(file);
    if needed.supplier == Supplier::Torch {
        return (
            format!("{subject} needs {name}, and {blamed} comes without it"),
            format!(
                "install the torch that {subject} was built with; one that is for the CPU alone lacks its GPU libraries"
            ),
        );
    }
    let found = other.dynamic().soname.as_deref().unwrap_or(other.binary.place.file_name());
    let instead = if other.owner().is_some() {
        format!("{blamed} has {found}")
    } else {
        format!("there is only {found}")
    };
    (
        format!("{subject} needs {name}, and {instead}"),
        format!(
            "install the build of {subject} that is for {found}, or the release that has {name}"
        ),
    )
}

fn names(dependencies: &[&Dependency]) -> String {
    prose::first(3, "library name", dependencies.iter().map(|it| last_part(it.name).into()))
        .join(", ")
}

pub(super) fn overwritten(resolver: &Resolver, file: &File) -> Option<Failure> {
    let rivals = &file.binary.rivals;

    if rivals.is_empty()
        || !resolver.is_in_gpu_package(file) && !rivals.iter().any(|it| is_for_gpus(&it.owner.name))
    {
        return None;
    }
    let owners = prose::list(
        rivals.iter().take(4).map(|it| format!("{} {}", it.owner.name, it.owner.version)),
    );
    let message = format!("{owners} each install their own {}", file.binary.place.file_name());
    let mut fitting = rivals.iter().filter(|rival| rival.bytes == Some(file.binary.bytes));
    let winner = fitting.next().filter(|_| fitting.next().is_none());
    let all = prose::join(rivals.iter().take(4).map(|it| &it.owner.name), " ");
    Some(Failure {
        details: Vec::from_iter(
            winner.map(|it| format!("the copy here is that of {}", it.owner.name)),
        ),
        cure: Some(format!(
            "run `pip uninstall {all}`, and then install only the one that is needed"
        )),
        subject: all,
        ..Failure::new(FailureKind::Overwritten, file, false, message)
    })
}

fn is_for_gpus(package: &str) -> bool {
    let lower = package.to_lowercase();
    ["nvidia", "cuda", "gpu"].iter().any(|word| lower.contains(word))
        || !releases_in(package).is_empty()
}
