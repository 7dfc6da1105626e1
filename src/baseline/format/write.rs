//! Writes the newest format.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Write};

use super::{LEGEND, TITLE, VERSION, checksum, facts, words};
use crate::baseline::common_folder;
use crate::baseline::kernel::{Figures, KernelCopy, KernelRecord};
use crate::baseline::record::{FileRecord, Recorded};
use crate::baseline::{Snapshot, stored};
use crate::gpu::Target;
use crate::gpu::driver::Need;
use crate::input::Place;
use crate::inventory::code::{Class, InstructionKind};
use crate::inventory::resource::{Resource, UNBOUNDED};
use crate::load::Candidate;

impl fmt::Display for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = format!("{TITLE}{VERSION}\n{LEGEND}\n");
        let mut folders = Folders::of(self);
        let mut packages = Vec::from_iter(&self.packages);
        packages.sort_by_key(|package| &package.name);
        for package in packages {
            write!(text, "\npackage bytes={}", package.bytes)?;
            if let Some(bytes) = package.unpacked_bytes {
                write!(text, " unpacked={bytes}")?;
            }
            writeln!(text, " | {}", package.name)?;
            folders.write_path(&mut text, &package.place, &package.name)?;
            for (name, bytes) in BTreeSet::from_iter(&package.members) {
                writeln!(text, "member bytes={bytes} | {name}")?;
            }
        }
        let mut files = Vec::from_iter(&self.files);
        files.sort_by_key(|file| &file.name);
        for file in files {
            writeln!(text, "\nfile {}", file.name)?;
            folders.write_paths(&mut text, file)?;
            write_file(&mut text, file)?;
        }
        let mut hosts = Vec::from_iter(self.host_only.iter().filter(|it| it.links.is_some()));
        hosts.sort_by_key(|file| &file.name);
        if !hosts.is_empty() {
            text.push('\n');
        }
        for file in hosts {
            text += "host-only";
            write_host(&mut text, file)?;
            writeln!(text, " | {}", file.name)?;
            folders.write_paths(&mut text, file)?;
        }
        writeln!(f, "{text}\n{}", checksum(facts(&text).map(|(_, line)| line)))
    }
}

/// The folders that were searched. A snapshot is committed, so it keeps no path from the disk's root.
struct Folders<'a> {
    /// What all those outside the working directory start with.
    outside: &'a str,
    /// The one that the last `from` line gave.
    current: &'a str,
}

fn is_outside(base: &str) -> bool {
    !crate::paths::stays_below(&format!("{base}file"))
}

impl<'a> Folders<'a> {
    fn of(snapshot: &'a Snapshot) -> Self {
        let files = snapshot.files.iter().chain(&snapshot.host_only).map(|file| &file.place);
        let places = files.chain(snapshot.packages.iter().map(|package| &package.place));
        let mut outside: Option<&str> = None;
        for base in places.map(Place::base) {
            if is_outside(base) {
                outside = Some(outside.map_or(base, |so_far| common_folder(&[so_far, base], 0)));
            }
        }
        Self { outside: outside.unwrap_or_default(), current: "" }
    }

    fn write_path(&mut self, text: &mut String, place: &'a Place, name: &str) -> fmt::Result {
        let base = place.base();
        let base = if is_outside(base) { &base[self.outside.len()..] } else { base };
        if std::mem::replace(&mut self.current, base) != base {
            writeln!(text, "{}", format!("from {}", stored(base)).trim_end())?;
        }
        let path = stored(&place.path());
        if path == name { Ok(()) } else { writeln!(text, "path {path}") }
    }

    fn write_paths(&mut self, text: &mut String, file: &'a FileRecord) -> fmt::Result {
        self.write_path(text, &file.place, &file.name)?;
        file.aliases.iter().try_for_each(|alias| writeln!(text, "alias {}", stored(alias)))
    }
}

fn write_file(text: &mut String, file: &FileRecord) -> fmt::Result {
    writeln!(text, "bytes {}\nfile-bytes {}", file.stored_bytes, file.file_bytes)?;
    if let Some(count) = file.counted_kernels {
        writeln!(text, "kernels {count}")?;
    }
    *text += "facts";
    for (is_recorded, name) in [
        (file.recorded.code, words::CODE),
        (file.recorded.load, words::LOAD),
        (file.has_versions, words::PATHS),
    ] {
        if is_recorded {
            write!(text, " {name}")?;
        }
    }
    *text += "\nhost";
    write_host(text, file)?;
    text.push('\n');
    if let Some(first) = &file.variant_of {
        writeln!(text, "variant-of {first}")?;
    }

    // Most kernels have the same need in an image, so only the others state theirs.
    let mut needs: BTreeMap<Target, Option<Need>> = BTreeMap::new();
    for candidate in file.codes.iter().flat_map(|code| &code.candidates) {
        let need = needs.entry(candidate.target).or_default();
        *need = Need::stricter(*need, candidate.need);
    }
    for (target, image) in &file.images {
        write!(text, "image {target} bytes={}", image.stored_bytes)?;
        if image.string_bytes > 0 {
            write!(text, " string-bytes={}", image.string_bytes)?;
        }
        if let Some(&Some(need)) = needs.get(target) {
            write!(text, " need={}", words::of_need(need))?;
        }
        text.push('\n');
    }
    for kernels in file.templates() {
        writeln!(text, "{}", format!("template {}", kernels[0].template).trim_end())?;
        for kernel in kernels {
            write_kernel(text, kernel, &needs, file.recorded)?;
        }
    }
    Ok(())
}

fn write_host(text: &mut String, file: &FileRecord) -> fmt::Result {
    let facts = file.facts;
    let flags = [
        (file.links.is_some(), words::BINARY),
        (file.in_static_library, words::ARCHIVED),
        (facts.chooses_kernels, words::NVIDIAS),
        (facts.cannot_import, words::UNLOADABLE),
        (
            file.links.as_ref().is_some_and(|it| it.is_whole && !it.libraries.is_empty()),
            words::WHOLE,
        ),
    ];
    for (_, flag) in flags.into_iter().filter(|(is_set, _)| *is_set) {
        write!(text, " is={flag}")?;
    }
    let runtime = file.links.as_ref().and_then(|links| links.runtime.as_ref());
    let fields = [
        ("machine", facts.processor.map(|processor| processor.name().into())),
        ("toolkit", facts.toolkit.map(|toolkit| toolkit.to_string())),
        ("release", facts.release.map(|major| major.to_string())),
        ("need", facts.need.map(words::of_need)),
        ("nvml-need", facts.nvml_need.map(words::of_need)),
        (
            "runtime",
            runtime.map(|(symbol, release)| {
                format!("{release}:{}", symbol.replace(|c: char| !c.is_ascii_alphanumeric(), "_"))
            }),
        ),
    ];
    for (name, value) in fields {
        if let Some(value) = value {
            write!(text, " {name}={value}")?;
        }
    }
    for (library, &is_carried) in file.links.iter().flat_map(|links| &links.libraries) {
        write!(text, " {}={library}", if is_carried { "carried" } else { "library" })?;
    }
    Ok(())
}

fn write_kernel(
    text: &mut String,
    kernel: &KernelRecord,
    needs: &BTreeMap<Target, Option<Need>>,
    recorded: Recorded,
) -> fmt::Result {
    write!(text, "  {}", kernel.identity)?;
    if let Some(instance) = kernel.instance {
        write!(text, " instance={instance}")?;
    }
    if let Some(signature) = kernel.signature {
        write!(text, " signature={signature}")?;
    }
    if let Some(threads) = kernel.threads {
        write!(text, " threads={threads}")?;
    }
    for launch in &kernel.launches {
        let threads = launch.threads.map_or("?".into(), |threads| threads.to_string());
        write!(text, " launch=threads:{threads}/shared:{}", launch.dynamic_shared)?;
    }
    for (index, KernelCopy { code, figures }) in kernel.copies.iter().enumerate() {
        if index > 0 {
            *text += " ;";
        }
        if code.form != Default::default() {
            write!(text, " form={}", words::name(&words::FORMS, code.form))?;
        }
        for (is_set, flag) in [(code.is_dead, words::DEAD), (code.is_optional, words::OPTIONAL)] {
            if is_set {
                write!(text, " is={flag}")?;
            }
        }
        for (candidate, figures) in code.candidates.iter().zip(figures) {
            let usual_need = needs.get(&candidate.target).copied().flatten();
            write_image(text, candidate, figures, usual_need, recorded)?;
        }
    }
    writeln!(text, " | {}", kernel.label)
}

fn write_image(
    text: &mut String,
    candidate: &Candidate,
    figures: &Figures,
    usual_need: Option<Need>,
    recorded: Recorded,
) -> fmt::Result {
    if !candidate.has_kernel {
        return write!(text, " !{}", candidate.target);
    }
    write!(text, " {}", candidate.target)?;
    if Resource::ALL.into_iter().any(|resource| figures.get(resource).is_some()) {
        for resource in Resource::ALL {
            let key = resource.key();
            match figures.get(resource) {
                None => write!(text, ",{key}=?")?,
                Some(UNBOUNDED) => write!(text, ",{key}=inf")?,
                Some(0) if resource != Resource::Registers => {}
                Some(figure) => write!(text, ",{key}={figure}")?,
            }
        }
    }
    if let Some(bytes) = figures.understated_local {
        write!(text, ",understated-local={bytes}")?;
    }
    if let Some(barriers @ 1..) = figures.barriers {
        write!(text, ",barriers={barriers}")?;
    }
    if candidate.need != usual_need {
        write!(text, ",need={}", candidate.need.map_or("none".into(), words::of_need))?;
    }
    if !recorded.code {
        return Ok(());
    }
    if candidate.class != Some(Class::Real) {
        write!(text, ",class={}", candidate.class.map_or("?", Class::name))?;
    }
    let Some(counts) = figures.counts else { return write!(text, ",counts=?") };
    for (kind, name) in InstructionKind::ALL.into_iter().filter(|&(kind, _)| counts.get(kind) > 0) {
        write!(text, ",{name}={}", counts.get(kind))?;
    }
    Ok(())
}
