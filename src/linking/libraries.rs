//! Needed libraries that the bytes show to be absent, or to have been replaced.

use super::failure::{Failure, FailureKind};
use super::resolver::{Dependency, File, Resolver};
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
    let (build, place) = (file.build, &file.binary.place);
    if build.package(file.binary).archive.is_some() || build.world(file.binary).is_installed() {
        return true;
    }
    let stays_inside = |path: &str| {
        let rest = path.strip_prefix("$ORIGIN").or(path.strip_prefix("${ORIGIN}"));
        rest.is_none_or(|rest| {
            !paths::beside(&place.relative, &format!(".{rest}")).starts_with("..")
        })
    };
    // A DLL does not say where its libraries are. They may lie beside the folder that was named.
    if file.host.format == HostFormat::Pe && !place.relative.contains('/') {
        return false;
    }
    let globs = build.searches.get(place.base());
    globs.is_some_and(|globs| globs.iter().any(Option::is_none))
        && search_paths(file).all(stays_inside)
}

fn search_paths<'a>(file: &File<'a>) -> impl Iterator<Item = &'a str> {
    let dynamic = file.dynamic();
    dynamic.rpath.iter().chain(&dynamic.runpath).flat_map(|list| list.split(':'))
}

pub(super) fn missing(resolver: &Resolver, file: &File) -> Vec<Failure> {
    if file.is_stub() || !resolver.is_in_gpu_package(file) {
        return Vec::new();
    }
    let absent = || file.dependencies.iter().filter(|it| it.is_absent());
    let mut failures = Vec::new();

    // An extension can take the name of a copy that torch carries.
    let may_be_torchs =
        file.reach.lacks_torch && !search_paths(file).any(|it| it.contains(".libs"));
    let lost = Vec::from_iter(absent().filter(|it| is_repaired_copy(it.name)));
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

    let is_in_image = file.build.world(file.binary).kind == WorldKind::Image;
    for (supplier, subject) in [(Supplier::Cuda, "cuda"), (Supplier::Torch, "torch")] {
        let absent = absent().filter(|it| it.supplier == supplier && !is_repaired_copy(it.name));
        let absent = Vec::from_iter(absent);
        let replaced = absent.iter().find_map(|&it| Some((it, stand_in(resolver, file, it)?)));
        let (message, cure) = match replaced {
            Some((needed, other)) => replacement(file, needed, other),
            None if !absent.is_empty() && is_in_image && file.is_for_kernels => (
                format!("{} needs {}, which the image lacks", file.subject(), names(&absent)),
                format!(
                    "install {} in the image's last stage; the container runtime brings only the driver",
                    names(&absent)
                ),
            ),
            None => continue,
        };
        let others =
            absent.iter().filter(|it| replaced.is_some_and(|(named, _)| named.name != it.name));
        let others = Vec::from_iter(others.copied());
        let is_certain =
            file.is_for_kernels && (is_in_image || replaced.is_some_and(|it| it.1.is_lent));
        let mut details = Vec::from_iter(
            (!others.is_empty()).then(|| format!("also not here: {}", names(&others))),
        );
        details.extend(
            (!is_certain && !is_in_image)
                .then(|| "it loads only on a machine that has its own copy".into()),
        );
        failures.push(Failure {
            details,
            cure: Some(cure),
            subject: subject.into(),
            ..Failure::new(FailureKind::Library, file, is_certain, message)
        });
    }
    failures
}

/// The message and the cure.
fn replacement(file: &File, needed: &Dependency, other: &File) -> (String, String) {
    let (subject, name, blamed) = (file.subject(), last_part(needed.name), other.blamed_by(file));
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
    let is_for_gpus = |name: &str| {
        let lower = name.to_lowercase();
        ["nvidia", "cuda", "gpu"].iter().any(|word| lower.contains(word))
            || !releases_in(name).is_empty()
    };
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
