//! How each kernel fares on each GPU, against the baseline.

use std::collections::HashMap;

use super::context::{BaselinePair, FileContext};
use super::gaps::KernelChecker;
use super::gpu_gaps::OnGpu;
use crate::baseline::Known;
use crate::gpu::{Gpu, Machine};
use crate::load::{Change, Form, Loading, load_copies};

pub(in crate::rules) struct SinceBaseline<'a> {
    file: &'a FileContext<'a>,
    pair: &'a BaselinePair<'a>,
    now: Known<'a>,
    gpus: Vec<Gpu>,
    /// The best kernel of each template, or of the whole file, in the baseline and now.
    templates: HashMap<(Option<&'a str>, Machine), [Option<Loading>; 2]>,
}

impl<'a> SinceBaseline<'a> {
    /// `None` if the baseline lacks the file.
    pub fn new(file: &'a FileContext<'a>, is_wanted: impl Fn(&Gpu) -> bool) -> Option<Self> {
        let pair = file.baseline.as_ref()?;
        Some(Self {
            file,
            pair,
            now: Known::new(pair.now, pair.known.file),
            gpus: pair.now.compared_gpus(pair.known.file).into_iter().filter(is_wanted).collect(),
            templates: HashMap::new(),
        })
    }

    /// For the GPUs on which the kernel worked.
    pub fn changes<C, T>(
        &mut self,
        checker: &KernelChecker<'a, '_, C, T>,
    ) -> Vec<(OnGpu<'a>, Change)> {
        let mut changes = Vec::new();
        let KernelChecker { set, settings, .. } = *checker;
        let Some(kernel) = checker.kernel else { return changes };
        let BaselinePair { known, now, .. } = self.pair;
        if set.code(Some(kernel)).form == Form::PtxString && !known.file.recorded.load {
            return changes;
        }
        let old = known.kernel(kernel.name.identity());
        for gpu in self.gpus.clone().into_iter().filter(|&gpu| settings.requires_gpu(gpu)) {
            let machine = settings.machine(gpu);
            let [before, of_template] = match old {
                Some(old) => [load_copies(old.codes(), &known.file.host, machine), None],
                // A new instantiation may be meant for some GPUs only, so its template answers for it.
                // For a new template, the file does.
                None => self.best_of_template(kernel.name.template(), machine),
            };
            let Some(before) = before.filter(|before| before.reach().is_some()) else { continue };
            let mut served = self.file.serve(&now.host, set, Some(kernel), machine);
            served.best = served.best.or_stand_in(of_template);
            let change = Change::between(even_raw(before), even_raw(served.best), gpu.device);
            if let Some(change) = change.filter(|change| change.old.is_some()) {
                let settings = settings.on_gpu(gpu.device, None);
                changes.push((OnGpu { gpu, machine, served, settings }, change));
            }
        }
        changes
    }

    /// In the baseline and now.
    fn best_of_template(&mut self, template: &'a str, machine: Machine) -> [Option<Loading>; 2] {
        let known = &self.pair.known;
        let name = if known.template(template).is_empty() { None } else { Some(template) };
        *self.templates.entry((name, machine)).or_insert_with(|| {
            [known, &self.now].map(|side| match name {
                Some(name) => side.file.best(side.template(name), machine),
                None => side.file.best(&side.file.kernels, machine),
            })
        })
    }
}

/// What raw cubins lose is worth a note.
fn even_raw(loading: Loading) -> Loading {
    Loading { spared: loading.spared.filter(|_| loading.is_unused()), ..loading }
}
