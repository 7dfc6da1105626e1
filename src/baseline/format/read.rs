//! Reads the lines of the newest format. Lines and fields of a later release are passed over.
//!
//! A line is about the newest `package`, `file` or `host-only` line above it, so the reader keeps that
//! as its state. A kernel's line leaves out what its file's `image` lines have said, such as
//! `need=toolkit:12.9` for `sm_80`, and the reader puts that back. docs/formats.md has an example.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::{is_identity, words};
use crate::baseline::Snapshot;
use crate::baseline::kernel::{Figures, KernelCopy, KernelRecord, LaunchRecord};
use crate::baseline::package::PackageRecord;
use crate::baseline::record::{FileRecord, ImageRecord, Recorded};
use crate::gpu::driver::Need;
use crate::gpu::library::Library;
use crate::gpu::occupancy::MAX_LOCAL_BYTES;
use crate::gpu::{Processor, Target, Version};
use crate::input::Place;
use crate::inventory::code::{Class, Counts, InstructionKind};
use crate::inventory::resource::{Resource, UNBOUNDED};
use crate::load::{Candidate, Code};
use crate::names::Identity;
use crate::prose::size;

/// A torch environment's take about a third of this.
const MAX_MEMORY_BYTES: usize = 600 << 20;

const MAX_LINE_BYTES: usize = 4 << 20;

/// What an allocation costs besides its contents, at a guess.
const BLOCK_BYTES: usize = 32;

#[derive(Default)]
pub(super) struct Reader {
    pub snapshot: Snapshot,
    /// The folder that was searched for what follows.
    base: String,
    newest: Newest,
    template: Option<String>,
    /// What the newest file's images need, where a kernel does not say.
    needs: HashMap<Target, Need>,
    codes: HashSet<Arc<Code>>,
    /// About what the lines so far take in memory.
    memory: usize,
}

/// What the lines of paths are about.
#[derive(Clone, Copy, Default)]
enum Newest {
    #[default]
    File,
    HostOnly,
    Package,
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
    /// A word of a few bytes can stand for a record of a hundred, so a file's size is no bound.
    pub fn admit(&mut self, line: &str) -> Result<(), String> {
        if line.len() > MAX_LINE_BYTES {
            return Err(format!(
                "a line exceeds the length limit of {}",
                size(MAX_LINE_BYTES as u64)
            ));
        }
        if self.memory > MAX_MEMORY_BYTES {
            return Err(format!(
                "its records exceed the memory limit of {}; take a snapshot of each package",
                size(MAX_MEMORY_BYTES as u64)
            ));
        }
        let (word, rest) = line.split_once(' ').unwrap_or((line, ""));
        // A list that grows takes up to twice its length.
        self.memory += match word {
            "file" | "host-only" | "package" => {
                3 * size_of::<FileRecord>() + 8 * (rest.len() + self.base.len())
            }
            _ if is_identity(word) => {
                let label = rest.split_once('|').map_or(0, |(_, label)| label.len());
                2 * size_of::<KernelRecord>()
                    + label
                    + self.template.as_ref().map_or(0, String::len)
                    + 2 * BLOCK_BYTES
            }
            _ => 2 * (line.len() + BLOCK_BYTES) + self.base.len(),
        };
        Ok(())
    }

    /// `None` if it is damaged.
    pub fn line(&mut self, line: &str) -> Option<()> {
        let (word, rest) = line.split_once(' ').unwrap_or((line, ""));
        match word {
            "file" => {
                self.snapshot.files.push(self.named(rest));
                self.newest = Newest::File;
                self.template = None;
                self.needs.clear();
            }
            "host-only" => {
                let (words, name) = rest.split_once('|')?;
                let mut file = self.named(name.trim());
                read_host(words, &mut file);
                self.snapshot.host_only.push(file);
                self.newest = Newest::HostOnly;
            }
            "package" => {
                let (words, name) = rest.split_once('|')?;
                self.snapshot.packages.push(PackageRecord {
                    name: name.trim().into(),
                    place: Place::at(&self.base, name.trim()),
                    bytes: field(words, "bytes")?.parse().ok()?,
                    unpacked_bytes: field(words, "unpacked").map(str::parse).transpose().ok()?,
                    members: Vec::new(),
                });
                self.newest = Newest::Package;
            }
            "member" => {
                let (words, name) = rest.split_once('|')?;
                let member = (name.trim().into(), field(words, "bytes")?.parse().ok()?);
                self.snapshot.packages.last_mut()?.members.push(member);
            }
            "from" => {
                self.base = rest.into();
                *self.place()? = Place::at(rest, &self.place()?.path());
            }
            "path" => *self.place()? = Place::at(&self.base, rest),
            "alias" => self.file_or_host()?.aliases.push(rest.into()),
            "file-bytes" => self.file()?.file_bytes = rest.parse().ok()?,
            "template" => self.template = Some(rest.into()),
            "host" => read_host(rest, self.file()?),
            "variant-of" => self.file()?.variant_of = Some(rest.into()),
            "bytes" => self.file()?.stored_bytes = rest.parse().ok()?,
            "kernels" => self.file()?.counted_kernels = Some(rest.parse().ok()?),
            "image" => self.image(rest)?,
            "facts" => {
                let has = |name| rest.split(' ').any(|word| word == name);
                self.file()?.recorded = Recorded { code: has(words::CODE), load: has(words::LOAD) };
                self.file()?.has_versions = has(words::PATHS);
            }
            _ if is_identity(word) => self.kernel(Identity::parse(word)?, rest)?,
            _ => {}
        }
        Some(())
    }

    fn named(&self, name: &str) -> FileRecord {
        FileRecord {
            name: name.into(),
            place: Place::at(&self.base, name),
            ..FileRecord::default()
        }
    }

    fn file_or_host(&mut self) -> Option<&mut FileRecord> {
        match self.newest {
            Newest::File => self.file(),
            Newest::HostOnly => self.snapshot.host_only.last_mut(),
            Newest::Package => None,
        }
    }

    fn place(&mut self) -> Option<&mut Place> {
        match self.newest {
            Newest::Package => Some(&mut self.snapshot.packages.last_mut()?.place),
            _ => Some(&mut self.file_or_host()?.place),
        }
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
            signature: None,
            launches: Vec::new(),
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
            (Some(("signature", value)), _) => kernel.signature = Some(Identity::parse(value)?),
            (Some(("launch", value)), _) => {
                let (threads, shared) = value.strip_prefix("threads:")?.split_once("/shared:")?;
                let threads = if threads == "?" { None } else { Some(threads.parse().ok()?) };
                kernel
                    .launches
                    .push(LaunchRecord { threads, dynamic_shared: shared.parse().ok()? });
            }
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
        self.memory +=
            images.len() * size_of::<Figures>() + 2 * size_of::<KernelCopy>() + BLOCK_BYTES;
        let code = self.codes.get(&code).cloned().unwrap_or_else(|| {
            self.memory +=
                images.len() * size_of::<Candidate>() + size_of::<Code>() + 4 * BLOCK_BYTES;
            Arc::new(code)
        });
        self.codes.insert(code.clone());
        KernelCopy { code, figures }
    }
}

fn read_host(text: &str, file: &mut FileRecord) {
    let facts = &mut file.facts;
    for field in fields(text) {
        match field {
            ("is", words::BINARY) => drop(file.links.get_or_insert_default()),
            ("is", words::ARCHIVED) => file.in_static_library = true,
            ("is", words::NVIDIAS) => facts.chooses_kernels = true,
            ("machine", name) => facts.processor = Processor::parse(name),
            ("toolkit", version) => facts.toolkit = Version::parse(version),
            ("release", major) => facts.release = major.parse().ok(),
            ("need", word) => facts.need = words::need(word),
            ("nvml-need", word) => facts.nvml_need = words::need(word),
            ("is", words::UNLOADABLE) => facts.cannot_import = true,
            ("is", words::WHOLE) => file.links.get_or_insert_default().is_whole = true,
            ("runtime", word) => {
                let parts = word.split_once(':');
                file.links.get_or_insert_default().runtime = parts
                    .and_then(|(release, symbol)| Some((symbol.into(), Version::parse(release)?)));
            }
            (key @ ("library" | "carried"), name) => {
                file.links
                    .get_or_insert_default()
                    .libraries
                    .insert(Library::named(name), key == "carried");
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
        figures.counts = Some(Counts::new(recorded.load && !target.is_ptx()));
    }
    if fields.split(',').any(|field| field.starts_with("registers=")) {
        for resource in Resource::ALL {
            figures.set(resource, Some(0));
        }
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
