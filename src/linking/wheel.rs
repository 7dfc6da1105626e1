//! What a wheel's name promises of its libraries.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::failure::{Failure, FailureKind};
use super::file::File;
use super::resolver::Resolver;
use crate::gpu::{Processor, Version};
use crate::input::{Place, releases_in};
use crate::inventory::{HostFormat, HostKind};
use crate::prose;

/// The last field of a wheel's name.
pub(crate) struct Tag<'a> {
    pub text: &'a str,
}

#[derive(PartialEq, Eq)]
struct Platform {
    processor: Processor,
    is_windows: bool,
}

impl Platform {
    fn of(file: &File) -> Option<Self> {
        Some(Self {
            processor: file.host.processor()?,
            is_windows: file.host.format == HostFormat::Pe,
        })
    }
}

/// Of one tag, such as `manylinux_2_28_x86_64` or `manylinux2014_x86_64`.
fn glibc_of(tag: &str) -> Option<Version> {
    let mut parts = tag.strip_prefix("manylinux")?.split('_');
    Some(match parts.next()? {
        "" => Version::new(parts.next()?.parse().ok()?, parts.next()?.parse().ok()?),
        "1" => Version::new(2, 5),
        "2010" => Version::new(2, 12),
        _ => Version::new(2, 17),
    })
}

impl<'a> Tag<'a> {
    pub fn of(wheel: &'a Place) -> Option<Self> {
        let (stem, _) = wheel.file_name().rsplit_once('.')?;
        let (_, text) = stem.rsplit_once('-')?;
        (wheel.ends_in(&["whl"]) && stem.split('-').count() >= 5).then_some(Self { text })
    }

    /// The oldest that pip installs it on. `None` if it names none.
    pub fn glibc(&self) -> Option<Version> {
        self.text.to_ascii_lowercase().split('.').filter_map(glibc_of).min()
    }

    fn platforms(&self) -> Vec<Platform> {
        let endings = [
            ("x86_64", Processor::X86),
            ("amd64", Processor::X86),
            ("aarch64", Processor::Arm),
            ("arm64", Processor::Arm),
            ("ppc64le", Processor::Power),
        ];
        let mut platforms = Vec::new();
        for tag in self.text.to_ascii_lowercase().split('.') {
            let is_windows = tag.starts_with("win");
            for (ending, processor) in endings {
                if tag.ends_with(ending) && (is_windows || tag.contains("linux")) {
                    platforms.push(Platform { processor, is_windows });
                }
            }
        }
        platforms
    }
}

/// The libraries of each wheel that has a GPU file.
pub(crate) fn libraries<'r, 'a>(
    resolver: &'r Resolver<'a>,
) -> BTreeMap<&'a Place, Vec<&'r File<'a>>> {
    let mut wheels: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for file in resolver.judged().filter(|it| it.host.kind == HostKind::Library && !it.is_stub()) {
        let package = file.build.package(file.binary);
        if let Some(wheel) = package.archive.as_ref().filter(|_| package.is_wheel())
            && resolver.is_in_gpu_package(file)
        {
            wheels.entry(wheel).or_default().push(file);
        }
    }
    wheels
}

pub(super) fn mismatches(resolver: &Resolver) -> Vec<Failure> {
    let mut failures = Vec::new();
    for (wheel, files) in libraries(resolver) {
        if let Some(tag) = Tag::of(wheel) {
            failures.extend(foreign(&tag, &files));
        }
        failures.extend(other_release(resolver, wheel, &files));
    }
    failures
}

/// A wheel may carry a library for each of several platforms, and pick one.
fn foreign(tag: &Tag, files: &[&File]) -> Vec<Failure> {
    let platforms = tag.platforms();
    let mut served = HashSet::new();
    for file in files {
        if Platform::of(file).is_some_and(|it| platforms.contains(&it)) {
            served.insert(name_without_processor(file));
        }
    }
    let mut failures = Vec::new();
    for file in files {
        if platforms.is_empty() || served.contains(&name_without_processor(file)) {
            continue;
        }
        let Some(Platform { processor, is_windows }) = Platform::of(file) else { continue };
        let is_same_system = platforms.iter().any(|it| it.is_windows == is_windows);
        let built_for = match is_same_system {
            true => processor.described(),
            // Such a library is left over, unless the wheel has no other.
            false if !served.is_empty() => continue,
            false if is_windows => "Windows",
            false => "Linux",
        };
        let name = file.binary.place.file_name();
        let message =
            format!("{name} is built for {built_for}, and the wheel's tag is {}", tag.text);
        failures.push(Failure {
            subject: "processor".into(),
            ..Failure::new(FailureKind::Platform, file, is_same_system, message)
        });
    }
    failures
}

fn name_without_processor(file: &File) -> String {
    let mut name = file.binary.place.file_name().to_ascii_lowercase();
    for word in ["x86_64", "amd64", "x64", "aarch64", "arm64", "sbsa", "ppc64le"] {
        name = name.replace(word, "");
    }
    name
}

/// For a wheel that is named like `ops_cu12-1.0` or `ops-1.0+cu128`.
fn other_release(resolver: &Resolver, wheel: &Place, files: &[&File]) -> Option<Failure> {
    let named = wheel.file_name().splitn(3, '-').take(2).flat_map(releases_in);
    let named: BTreeSet<u16> =
        named.filter_map(|it| it.strip_prefix('c')?.get(..2)?.parse().ok()).collect();
    let [major] = Vec::from_iter(named)[..] else { return None };
    let mut others = BTreeMap::new();
    for file in files {
        for dependency in &file.dependencies {
            match dependency.library.majors() {
                Some(majors) if majors.contains(&major) => return None,
                Some(_) if !resolver.is_carried(file, dependency) => {
                    _ = others.entry(&dependency.library).or_insert(*file)
                }
                _ => {}
            }
        }
    }
    let needs = prose::some_of(3, "library name", others.keys())?;
    let (library, file) = others.first_key_value()?;
    let message = format!("the wheel's name says CUDA {major}, and it needs {needs}");
    Some(Failure {
        place: wheel.clone(),
        details: vec![format!("{} needs {library}", file.binary.place.short())],
        cure: Some(format!(
            "build this wheel with CUDA {major}, or name it for the release that it needs"
        )),
        subject: "name".into(),
        ..Failure::new(FailureKind::Release, file, true, message)
    })
}
