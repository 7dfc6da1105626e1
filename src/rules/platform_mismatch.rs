use super::shared::imports;
use super::shared::prelude::*;
use crate::diagnostic::Level;
use crate::gpu::Version;
use crate::linking::wheel::{self, Tag};
use crate::linking::{FailureKind, File};

pub(crate) static RULE: Rule = Rule {
    id: "platform-mismatch",
    default: DefaultLevel::Broken,
    page: Page {
        summary: "A wheel's library does not fit the wheel's tag, or asks for an executable stack.",
        why: "pip installs a wheel wherever its tag fits, and the import then fails. A library for \
            another processor is an error, unless the wheel has its twin for the right \
            one, and one for another system is a warning. The rest is one warning for each wheel. A library must not need a glibc or \
            libstdc++ that is newer than both the tag and manylinux_2_28. From glibc 2.41, a \
            library that asks for an executable stack is refused.",
        cure: "build for the platform that the tag names, or give the wheel the tag that `auditwheel show` finds",
        example: Example {
            policy: "gpus: A100",
            fails: "a manylinux_2_28 wheel that was built on Ubuntu 24.04, and renamed",
            passes: "a wheel that was built in the manylinux_2_28 image",
        },
    },
    keys: &[],
    selectors: Selectors::FILES,
    reads: Reads::Imports,
    check: Check::Build(check),
};

/// Few systems with an older one are left, and many sound wheels have a tag that is older than their needs.
const FLOOR: Version = Version::new(2, 28);

/// Up to each glibc, the last numbers of the newest `GLIBCXX_3.4` and `CXXABI_1.3` that its systems have.
const LIBSTDCXX: [(u16, u32, u32); 6] =
    [(28, 25, 11), (31, 28, 12), (34, 29, 13), (36, 30, 13), (38, 32, 14), (40, 33, 15)];

fn check<'a>(context: &'a BuildContext<'a>, output: &mut RuleOutput<'a>) {
    imports::report(context, output, FailureKind::Platform);
    for (wheel, files) in wheel::libraries(&context.build_code.links.resolver) {
        let tag = Tag::of(wheel);
        let glibc = tag.as_ref().and_then(Tag::glibc).map(|it| it.max(FLOOR));
        let mut level = Level::Warning;
        let mut too_new = Vec::new();
        let mut with_stack = Vec::new();
        for file in files {
            let versions = glibc.map(|glibc| newer_versions(file, glibc)).unwrap_or_default();
            let wants_stack = file.dynamic().wants_executable_stack;
            let place = &file.binary.place;
            if (wants_stack || !versions.is_empty())
                && let Some(own) =
                    output.level_or(context.policy.merged_for(place).settings(), Level::Warning)
            {
                level = level.min(own);
                if !versions.is_empty() {
                    too_new.push((place, prose::list(versions)));
                }
                if wants_stack {
                    with_stack.push(place);
                }
            }
        }
        let mut messages = Vec::new();
        let mut cures = Vec::new();
        if let Some(tag) = tag
            && let Some((place, versions)) = too_new.first()
        {
            let name = place.file_name();
            messages.push(format!(
                "{name} needs {versions}, which the tag {} does not promise",
                tag.text
            ));
            cures.push(RULE.page.cure);
        }
        if let Some(place) = with_stack.first() {
            messages.push(format!(
                "{} asks for an executable stack, which glibc 2.41 refuses",
                place.file_name()
            ));
            cures.push("link with `-Wl,-z,noexecstack`");
        }
        if messages.is_empty() {
            continue;
        }
        let mut lines = Vec::new();
        for (place, versions) in too_new.iter().skip(1) {
            lines.push(format!("{} needs {versions}", place.short()));
        }
        for place in with_stack.iter().skip(1) {
            lines.push(format!("{} asks for an executable stack", place.short()));
        }
        output.findings.push(Finding {
            details: prose::first(4, "file", lines.into_iter()),
            cure: Some(cures.join("; and ")),
            ..output.finding(wheel, level, messages.join("; and "))
        });
    }
}

/// The newest version of each kind that it needs from the system, where that is newer than `glibc`'s systems have.
fn newer_versions<'a>(file: &File<'a>, glibc: Version) -> Vec<&'a str> {
    let mut kinds = vec![("GLIBC_2.", u32::from(glibc.minor))];
    if let Some(&(_, glibcxx, cxxabi)) = LIBSTDCXX.iter().find(|row| row.0 >= glibc.minor) {
        kinds.extend([("GLIBCXX_3.4.", glibcxx), ("CXXABI_1.3.", cxxabi)]);
    }
    let mut versions = Vec::new();
    for (prefix, mut highest) in kinds {
        let mut newest = None;
        for needed in &file.dynamic().needed_versions {
            if let Some(Ok(number)) = needed.name.strip_prefix(prefix).map(str::parse)
                && highest < number
                && !needed.is_weak
                && !crate::gpu::library::is_repaired_copy(&needed.library)
            {
                highest = number;
                newest = Some(&*needed.name);
            }
        }
        versions.extend(newest);
    }
    versions
}
