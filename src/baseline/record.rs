//! The facts that a snapshot keeps of a file.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use rayon::prelude::*;

use super::host::HostRecord;
use super::kernel::KernelRecord;
use crate::device_code::FileCode;
use crate::gpu::{Gpu, Machine, Target, Vendor};
use crate::input::{Binary, Place};
use crate::inventory::resource::Resource;
use crate::linking::Links;
use crate::load::{Code, Floor, HostFacts, HostFile, Loading, load_kernel};
use crate::names::Identity;

#[derive(Clone, Default)]
pub(crate) struct FileRecord {
    /// Without versions.
    pub name: String,
    /// From `name` if the snapshot is from before paths were kept.
    pub place: Place,
    pub has_versions: bool,
    /// The other paths that links give it in the same folder or package.
    pub aliases: Vec<String>,
    pub file_bytes: u64,
    pub stored_bytes: u64,
    /// As other reports count them, where that is not the number of `kernels`.
    pub counted_kernels: Option<usize>,
    pub recorded: Recorded,
    pub facts: HostFacts,
    /// `None` if it is no host binary, or that was not recorded.
    pub links: Option<HostRecord>,
    pub in_static_library: bool,
    /// The name of the first of its variants.
    pub variant_of: Option<String>,
    pub images: BTreeMap<Target, ImageRecord>,
    /// Sorted by template, label and identity.
    pub kernels: Vec<KernelRecord>,
    /// Those of `kernels`, each once. `Snapshot::tie` sets this and `host`.
    pub codes: Vec<Arc<Code>>,
    pub host: HostFile,
}

/// The groups of facts that a snapshot has. The others are unknown.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Recorded {
    /// Kernels' classes and counts, and what host code needs.
    pub code: bool,
    /// The rest of what `load` asks about, barriers, stacks that a cubin understates, and
    /// libraries that are not CUDA's.
    pub load: bool,
}

impl Recorded {
    pub const ALL: Self = Self { code: true, load: true };

    pub fn and(self, other: Self) -> Self {
        Self { code: self.code && other.code, load: self.load && other.load }
    }

    /// What a report says where some are missing.
    pub fn caveat(self) -> Option<String> {
        let unjudged = match self {
            Self::ALL => return None,
            Self { code: true, .. } => {
                "PTX strings, barriers, variants, other projects' libraries and some of what a driver must have"
            }
            _ => {
                "stubs, host code, changed signatures, instructions, PTX strings, barriers and variants"
            }
        };
        Some(format!(
            "the snapshot is from an older cudagate and holds nothing of {unjudged}, so changes in those are not seen; take the snapshot again"
        ))
    }
}

/// All of a file's images for one target.
#[derive(Clone, Default)]
pub(crate) struct ImageRecord {
    pub stored_bytes: u64,
    /// The part of those that is PTX strings.
    pub string_bytes: u64,
}

impl FileRecord {
    /// With only what says which file it is.
    pub(super) fn named(binary: &Binary, name: String) -> Self {
        let aliases = binary.aliases.iter().filter(|it| it.base() == binary.place.base());
        Self {
            name,
            place: binary.place.clone(),
            has_versions: true,
            aliases: aliases.map(Place::path).collect(),
            in_static_library: binary.in_static_library,
            ..Self::default()
        }
    }

    pub(super) fn of(
        code: &FileCode,
        links: &Links,
        name: String,
        variant_of: Option<String>,
    ) -> Self {
        let inventory = &code.file.inventory;
        let mut images: BTreeMap<Target, ImageRecord> = BTreeMap::new();
        for module in &inventory.modules {
            let is_string = module.is_ptx_string();
            for image in &module.images {
                let Some(target) = image.target() else { continue };
                let record = images.entry(target).or_default();
                record.stored_bytes += image.stored_bytes;
                record.string_bytes += if is_string { image.stored_bytes } else { 0 };
            }
        }
        // A pool can have images in other files.
        for target in code.sets.iter().flat_map(|set| set.targets()) {
            images.entry(target).or_default();
        }

        let all: Vec<_> = code.kernels().collect();
        let records: Vec<_> =
            all.par_iter().map(|(set, kernel)| KernelRecord::of(set, kernel)).collect();
        let mut by_identity: HashMap<Identity, KernelRecord> = HashMap::new();
        for record in records {
            match by_identity.get_mut(&record.identity) {
                Some(known) => known.merge(record),
                None => drop(by_identity.insert(record.identity, record)),
            }
        }
        let kernels = Vec::from_iter(by_identity.into_values());
        let mut record = Self {
            file_bytes: code.file.bytes,
            stored_bytes: inventory.stored_bytes(),
            counted_kernels: Some(code.kernel_count()).filter(|&count| count != kernels.len()),
            recorded: Recorded::ALL,
            facts: code.facts.host,
            links: inventory.host.as_ref().map(|_| HostRecord::of(code.file, links)),
            variant_of,
            images,
            kernels,
            ..Self::named(code.file, name)
        };
        record.put_in_order();
        record
    }

    /// After a change to `kernels`.
    pub(super) fn put_in_order(&mut self) {
        self.kernels.sort_by(|a, b| {
            (&a.template, &a.label, a.identity).cmp(&(&b.template, &b.label, b.identity))
        });
        self.gather_codes();
    }

    pub(super) fn gather_codes(&mut self) {
        let codes: BTreeSet<_> = self.kernels.iter().flat_map(KernelRecord::codes).collect();
        self.codes = codes.into_iter().cloned().collect();
    }

    pub(super) fn package(&self) -> Option<Place> {
        if self.in_static_library { self.place.around().package() } else { self.place.package() }
    }

    /// The same for files against which any build gets the same findings, but for its size.
    pub(super) fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (&self.links, self.facts.strictest_need(), self.facts.processor).hash(&mut hasher);
        for kernel in &self.kernels {
            kernel.identity.hash(&mut hasher);
            for code in kernel.codes() {
                code.hash(&mut hasher);
            }
            for (_, figures) in kernel.figures() {
                Resource::ALL.map(|resource| figures.get(resource)).hash(&mut hasher);
            }
        }
        hasher.finish()
    }

    pub fn kernel_count(&self) -> usize {
        self.counted_kernels.unwrap_or(self.kernels.len())
    }

    /// For a report.
    pub fn shown_name(&self) -> String {
        self.place.path()
    }

    /// The GPUs on which it can be compared with `old`: the known ones, and any other of AMD's that
    /// that was built for. An old snapshot may not say whether its file ran beside a GPU that this one cannot.
    pub fn compared_gpus(&self, old: &Self) -> Vec<Gpu> {
        let mut vendors = Vec::new();
        let mut newer_than_tables = BTreeSet::new();
        for target in old.images.keys().chain(self.images.keys()) {
            let device = target.device();
            vendors.push(device.vendor());
            if device.vendor() == Vendor::Amd && device.is_plausible() && !device.is_known() {
                newer_than_tables.insert(device);
            }
        }
        let mut gpus = Vec::from_iter(Gpu::known_and_future());
        gpus.extend(newer_than_tables.into_iter().map(Gpu::from));
        let is_known = old.recorded.load || old.facts.processor.is_some();
        gpus.retain(|gpu| {
            vendors.contains(&gpu.vendor()) && (is_known || gpu.runs(self.facts.processor))
        });
        gpus
    }

    /// As it would be had its code for AMD's GPUs not been read.
    pub(super) fn forget_amd(&mut self) {
        for (_, image) in self.images.extract_if(.., |target, _| target.vendor() == Vendor::Amd) {
            self.stored_bytes = self.stored_bytes.saturating_sub(image.stored_bytes);
            self.counted_kernels = None;
        }
        self.kernels
            .iter_mut()
            .for_each(|kernel| kernel.copies.retain(|copy| copy.code.vendor() == Vendor::Nvidia));
        self.kernels.retain(|kernel| !kernel.copies.is_empty());
        self.gather_codes();
    }

    /// Its kernels, a template at a time.
    pub fn templates(&self) -> impl Iterator<Item = &[KernelRecord]> {
        self.kernels.chunk_by(|a, b| a.template == b.template)
    }

    /// How the best of some of its kernels fares.
    pub fn best(&self, kernels: &[KernelRecord], machine: Machine) -> Option<Loading> {
        let loadings = kernels.iter().filter_map(|it| load_kernel(it.codes(), &self.host, machine));
        loadings.max_by_key(|loading| (loading.spared.is_none(), loading.merit()))
    }

    /// The oldest driver for all that reaches the GPU. `None` if nothing does.
    pub fn floor(&self, machine: Machine) -> Option<Floor> {
        let loadings = self.codes.iter().filter_map(|it| load_kernel([it], &self.host, machine));
        let reaching = loadings.filter(|it| it.spared.is_none() && it.reach().is_some());
        reaching.map(|loading| loading.floor).max()
    }
}
