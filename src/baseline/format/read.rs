//! Reads the lines of the newest format. Lines and fields of a later release are passed over.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::{is_identity, words};
use crate::baseline::Snapshot;
use crate::baseline::kernel::{Figures, KernelCopy, KernelRecord};
use crate::baseline::record::{FileRecord, ImageRecord, Recorded};
use crate::gpu::driver::Need;
use crate::gpu::library::Library;
use crate::gpu::occupancy::MAX_LOCAL_BYTES;
use crate::gpu::{Processor, Target, Version};
use crate::inventory::code::{Class, Counts, InstructionKind};
use crate::inventory::resource::{Resource, UNBOUNDED};
use crate::load::{Candidate, Code};
use crate::names::Identity;

#[derive(Default)]
pub(super) struct Reader {
    pub snapshot: Snapshot,
    template: Option<String>,
    /// What the newest file's images need, where a kernel does not say.
    needs: HashMap<Target, Need>,
    codes: HashSet<Arc<Code>>,
}

/// One module's part of a kernel's line.
#[derive(Default)]
struct CopyWords {
    code: Code,
    images: BTreeMap<Target, (Candidate, Figures)>,
}

fn fields(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split(' ').filter_map(|word| word.split_once('='))
}

fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    fields(text).find(|&(own, _)| own == name).map(|(_, value)| value)
}

impl Reader {
    /// `None` if it is damaged.
    pub fn line(&mut self, line: &str) -> Option<()> {
        let (word, rest) = line.split_once(' ').unwrap_or((line, ""));
        match word {
            "file" => {
                self.snapshot.files.push(FileRecord { name: rest.into(), ..FileRecord::default() });
                self.template = None;
                self.needs.clear();
            }
            "host-only" => {
                let (words, name) = rest.split_once('|')?;
                let mut file = FileRecord { name: name.trim().into(), ..FileRecord::default() };
                read_host(words, &mut file);
                self.snapshot.host_only.push(file);
            }
            "package" => {
                let (words, name) = rest.split_once('|')?;
                let bytes = field(words, "bytes")?.parse().ok()?;
                self.snapshot.packages.push((name.trim().into(), bytes));
            }
            "template" => self.template = Some(rest.into()),
            "host" => read_host(rest, self.file()?),
            "variant-of" => self.file()?.variant_of = Some(rest.into()),
            "bytes" => self.file()?.stored_bytes = rest.parse().ok()?,
            "kernels" => self.file()?.counted_kernels = Some(rest.parse().ok()?),
            "image" => self.image(rest)?,
            "facts" => {
                let has = |name| rest.split(' ').any(|word| word == name);
                self.file()?.recorded = Recorded { code: has(words::CODE), load: has(words::LOAD) };
            }
            _ if is_identity(word) => self.kernel(Identity::parse(word)?, rest)?,
            _ => {}
        }
        Some(())
    }

    fn file(&mut self) -> Option<&mut FileRecord> {
        self.snapshot.files.last_mut()
    }

    fn image(&mut self, text: &str) -> Option<()> {
        let target = Target::parse(text.split(' ').next()?)?;
        let image = ImageRecord {
            stored_bytes: field(text, "bytes")?.parse().ok()?,
            string_bytes: field(text, "string-bytes").map_or(Ok(0), str::parse).ok()?,
        };
        if let Some(need) = field(text, "need").and_then(words::need) {
            self.needs.insert(target, need);
        }
        self.file()?.images.insert(target, image);
        Some(())
    }

    fn kernel(&mut self, identity: Identity, text: &str) -> Option<()> {
        let (words, label) = text.split_once('|')?;
        let recorded = self.file()?.recorded;
        let mut kernel = KernelRecord {
            identity,
            instance: None,
            template: self.template.clone()?,
            label: label.trim().into(),
            threads: None,
            copies: Vec::with_capacity(1),
        };
        for part in words.split(';') {
            let mut copy = CopyWords::default();
            for word in part.split_whitespace() {
                self.kernel_word(word, recorded, &mut kernel, &mut copy)?;
            }
            kernel.copies.push(self.finish(copy));
        }
        self.file()?.kernels.push(kernel);
        Some(())
    }

    fn kernel_word(
        &self,
        word: &str,
        recorded: Recorded,
        kernel: &mut KernelRecord,
        copy: &mut CopyWords,
    ) -> Option<()> {
        let (head, fields) = word.split_once(',').unwrap_or((word, ""));
        match (head.split_once('='), head.strip_prefix('!')) {
            (Some(("instance", value)), _) => kernel.instance = Some(Identity::parse(value)?),
            (Some(("threads", value)), _) => kernel.threads = Some(value.parse().ok()?),
            (Some(("form", value)), _) => {
                copy.code.form = words::value(&words::FORMS, value).unwrap_or_default();
            }
            (Some(("is", words::DEAD)), _) => copy.code.is_dead = true,
            (Some(("is", words::OPTIONAL)), _) => copy.code.is_optional = true,
            (Some(_), _) => {}
            (None, Some(target)) => {
                let target = Target::parse(target)?;
                copy.images.insert(target, (Candidate::lacking(target), Figures::default()));
            }
            (None, None) => {
                let target = Target::parse(head)?;
                let need = self.needs.get(&target).copied();
                copy.images.insert(target, read_image(target, need, fields, recorded)?);
            }
        }
        Some(())
    }

    fn finish(&mut self, CopyWords { mut code, images }: CopyWords) -> KernelCopy {
        let figures = images.values().map(|&(_, figures)| figures).collect();
        code.candidates = images.values().map(|&(candidate, _)| candidate).collect();
        code.is_ever_real = code.candidates.iter().any(|it| it.class == Some(Class::Real));
        let code = self.codes.get(&code).cloned().unwrap_or_else(|| Arc::new(code));
        self.codes.insert(code.clone());
        KernelCopy { code, figures }
    }
}

fn read_host(text: &str, file: &mut FileRecord) {
    let facts = &mut file.facts;
    for field in fields(text) {
        match field {
            ("is", words::BINARY) => drop(file.libraries.get_or_insert_default()),
            ("is", words::ARCHIVED) => file.in_static_library = true,
            ("is", words::NVIDIAS) => facts.chooses_kernels = true,
            ("machine", name) => facts.processor = Processor::parse(name),
            ("toolkit", version) => facts.toolkit = Version::parse(version),
            ("release", major) => facts.release = major.parse().ok(),
            ("need", word) => facts.need = words::need(word),
            ("fault", name) => facts.fault = words::value(&words::FAULTS, name),
            ("library", name) => {
                let library = Library::parse(name).map(|(library, _)| library);
                file.libraries.get_or_insert_default().extend(library);
            }
            _ => {}
        }
    }
}

/// A field that is left out has its usual value, if the file's `facts` say that it was recorded.
fn read_image(
    target: Target,
    need: Option<Need>,
    fields: &str,
    recorded: Recorded,
) -> Option<(Candidate, Figures)> {
    let mut candidate = Candidate { has_kernel: true, need, ..Candidate::lacking(target) };
    let mut figures = Figures::default();
    if recorded.code {
        candidate.class = Some(Class::Real);
        figures.counts = Some(Counts::default());
    }
    if fields.split(',').any(|field| field.starts_with("registers=")) {
        Resource::ALL.into_iter().for_each(|resource| figures.set(resource, Some(0)));
        figures.barriers = recorded.load.then_some(0);
    }
    for field in fields.split_terminator(',') {
        let (name, value) = field.split_once('=')?;
        match name {
            "class" => candidate.class = Class::ALL.into_iter().find(|it| it.name() == value),
            "need" => candidate.need = words::need(value),
            "counts" => figures.counts = None,
            "barriers" => figures.barriers = Some(value.parse().ok()?),
            "understated-local" => figures.understated_local = Some(value.parse().ok()?),
            _ => {
                if let Some(resource) = Resource::ALL.into_iter().find(|it| it.key() == name) {
                    figures.set(resource, read_figure(value)?);
                } else if let Some(kind) = words::value(&InstructionKind::ALL, name) {
                    figures.counts.as_mut()?.add(kind, value.parse().ok()?);
                }
            }
        }
    }
    figures.class = candidate.class;
    let bounded = figures.get(Resource::Local).filter(|&bytes| bytes != UNBOUNDED);
    let local = bounded.or(figures.understated_local.map(u64::from));
    candidate.has_huge_stack = local > Some(MAX_LOCAL_BYTES.into());
    Some((candidate, figures))
}

/// The inner `None` is a figure that is not known.
fn read_figure(text: &str) -> Option<Option<u64>> {
    match text {
        "?" => Some(None),
        "inf" => Some(Some(UNBOUNDED)),
        _ => text.parse::<u32>().ok().map(|figure| Some(figure.into())),
    }
}
