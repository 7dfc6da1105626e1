//! Compares like with like, where one snapshot has facts that the other lacks.
//!
//! A fact that was not recorded is unknown. If only the new side had it, an unchanged build would
//! seem to have gained a PTX string, a stack or a need. So that side forgets it.

use std::sync::Arc;

use super::Snapshot;
use super::kernel::KernelCopy;
use super::record::{FileRecord, Recorded};
use crate::gpu::Vendor;
use crate::gpu::Version;
use crate::gpu::driver::Need;
use crate::inventory::resource::Resource;
use crate::load::Form;

impl Snapshot {
    /// What all of its files have.
    pub fn recorded(&self) -> Recorded {
        self.files.iter().map(|file| file.recorded).fold(Recorded::ALL, Recorded::and)
    }

    /// For a build that was held to libraries that its baseline was not.
    pub fn forget_failed_imports(&mut self) {
        for file in self.files.iter_mut() {
            file.facts.cannot_import = false;
        }
        self.tie();
    }

    /// For a run that does not judge code for AMD's GPUs.
    pub fn forget_amd(&mut self) {
        let has_amds =
            |file: &FileRecord| file.images.keys().any(|target| target.vendor() == Vendor::Amd);
        if !self.files.iter().any(has_amds) {
            return;
        }
        for mut file in std::mem::take(&mut self.files) {
            if has_amds(&file) {
                file.forget_amd();
                if file.images.is_empty() {
                    self.host_only.extend(file.links.is_some().then_some(file));
                    continue;
                }
            }
            self.files.push(file);
        }
        self.tie();
    }

    /// Forgets what `other` does not know.
    pub fn level_with(&mut self, other: &Self) {
        let known = other.recorded();
        if known == Recorded::ALL {
            return;
        }
        if !known.load {
            self.files.iter_mut().chain(&mut self.host_only).for_each(FileRecord::forget_links);
        }
        for file in &mut self.files {
            if !known.code {
                file.facts.need = None;
            }
            if !known.load && file.recorded.load {
                file.forget_load_facts();
            }
        }
        self.tie();
    }
}

impl FileRecord {
    fn forget_links(&mut self) {
        self.facts.release = None;
        self.facts.nvml_need = None;
        self.facts.cannot_import = false;
        if let Some(links) = &mut self.links {
            links.libraries.retain(|library, _| super::format::was_always_recorded(library));
            links.is_whole = false;
            links.runtime = None;
        }
    }

    fn forget_load_facts(&mut self) {
        self.recorded.load = false;
        self.variant_of = None;
        for image in self.images.values_mut() {
            self.stored_bytes = self.stored_bytes.saturating_sub(image.string_bytes);
            image.stored_bytes = image.stored_bytes.saturating_sub(image.string_bytes);
            image.string_bytes = 0;
        }
        let before = self.kernels.len();
        self.kernels.retain_mut(|kernel| {
            kernel.copies.retain(|copy| copy.code.form != Form::PtxString);
            kernel.copies.iter_mut().for_each(KernelCopy::forget_load_facts);
            // A dead copy beside a live one was recorded like any other.
            if kernel.copies.iter().any(|copy| !copy.code.is_dead) {
                for copy in kernel.copies.iter_mut().filter(|copy| copy.code.is_dead) {
                    Arc::make_mut(&mut copy.code).is_dead = false;
                }
            }
            !kernel.copies.is_empty()
        });
        if let Some(count) = &mut self.counted_kernels {
            *count = count.saturating_sub(before - self.kernels.len());
        }
    }
}

impl KernelCopy {
    fn forget_load_facts(&mut self) {
        for figures in &mut self.figures {
            if let Some(bytes) = figures.understated_local.take() {
                figures.set(Resource::Local, Some(bytes.into()));
            }
            figures.barriers = None;
        }
        let is_raw = self.code.form == Form::RawCubin;
        if is_raw || self.code.candidates.iter().any(|it| it.need == Some(Need::Parameters)) {
            for candidate in &mut Arc::make_mut(&mut self.code).candidates {
                candidate.need = match candidate.need {
                    _ if is_raw => None,
                    // What is left is the toolkit, and none before this one allowed such parameters.
                    Some(Need::Parameters) => Some(Need::Toolkit(Version::new(12, 1))),
                    need => need,
                };
            }
        }
    }
}
