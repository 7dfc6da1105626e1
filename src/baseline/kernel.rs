//! The facts that a snapshot keeps of a kernel.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::stored;
use crate::device_code::{ImageSet, Kernel, Row};
use crate::gpu::Target;
use crate::inventory::code::{Class, Counts};
use crate::inventory::resource::{Resource, UNBOUNDED};
use crate::inventory::saturate;
use crate::load::{Candidate, Code};
use crate::names::Identity;

const LABEL_WIDTH: usize = 72;

#[derive(Clone)]
pub(crate) struct KernelRecord {
    pub identity: Identity,
    /// Its identity without its parameters, if that was recorded.
    pub instance: Option<Identity>,
    /// Its identity without its name, if that was recorded.
    pub signature: Option<Identity>,
    pub template: String,
    /// For people; matching goes by `identity`.
    pub label: String,
    /// The declared block size or bound.
    pub threads: Option<u32>,
    /// Those in the policy's `sources`, in order.
    pub launches: Vec<LaunchRecord>,
    /// One for each different code that the modules holding this kernel have.
    pub copies: Vec<KernelCopy>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct LaunchRecord {
    /// `None` if only the shared memory is a constant.
    pub threads: Option<u32>,
    pub dynamic_shared: u32,
}

#[derive(Clone)]
pub(crate) struct KernelCopy {
    pub code: Arc<Code>,
    /// For each of the code's candidates.
    pub figures: Vec<Figures>,
}

/// One kernel in the images for one target.
#[derive(Clone, Copy, Default)]
pub(crate) struct Figures {
    /// In the order of `Resource::ALL`. Each is at most `u32::MAX`, which stands for no bound.
    resources: [Option<u32>; Resource::ALL.len()],
    /// What the cubin records for a stack that has no bound.
    pub understated_local: Option<u32>,
    pub barriers: Option<u32>,
    pub class: Option<Class>,
    pub counts: Option<Counts>,
}

impl Figures {
    fn of(row: Row) -> Self {
        let mut figures =
            Self { counts: row.function.counts.as_deref().copied(), ..Self::default() };
        for resource in Resource::ALL {
            figures.set(resource, row.figure(resource).ok().flatten());
        }
        if row.is_measured() {
            figures.understated_local = row.function.understated_local();
            figures.barriers = Some(row.function.barriers.unwrap_or(0));
        }
        figures
    }

    pub fn get(&self, resource: Resource) -> Option<u64> {
        match self.resources[resource as usize]? {
            u32::MAX => Some(UNBOUNDED),
            figure => Some(figure.into()),
        }
    }

    pub(super) fn set(&mut self, resource: Resource, figure: Option<u64>) {
        self.resources[resource as usize] = figure.map(saturate);
    }

    /// Whether it is known to do no work, so that its figures say nothing of a body's.
    pub fn is_idle(&self) -> bool {
        self.class > Some(Class::Real)
    }

    pub fn raise_to(&mut self, other: &Self) {
        for (own, other) in self.resources.iter_mut().zip(other.resources) {
            *own = other.max(*own);
        }
        self.understated_local = self.understated_local.max(other.understated_local);
        self.barriers = self.barriers.max(other.barriers);
        self.class = self.class.max(other.class);
        if let Some(counts) = &other.counts {
            self.counts.get_or_insert(*counts).raise_to(counts);
        }
    }
}

impl KernelRecord {
    pub(super) fn of(set: &ImageSet, kernel: &Kernel) -> Self {
        let code = set.code(Some(kernel)).clone();
        let mut figures = Vec::with_capacity(code.candidates.len());
        for candidate in &code.candidates {
            figures.push(Figures { class: candidate.class, ..Figures::default() });
        }
        let mut threads = None;
        let mut parameter_bytes = None;
        for (slot, function) in set.builds(kernel) {
            let bound = function.required_threads.or(function.max_threads);
            threads = threads.into_iter().chain(bound).min();
            parameter_bytes = parameter_bytes.or(function.parameter_bytes);
            if let Ok(at) = code.candidates.binary_search_by_key(&slot.target, |it| it.target)
                && slot.is_own
            {
                figures[at].raise_to(&Figures::of(Row { set, kernel, slot, function }));
            }
        }
        Self {
            identity: kernel.name.identity(),
            instance: Some(kernel.name.identity_without_parameters()),
            signature: Some(kernel.name.identity_without_name(parameter_bytes)),
            template: stored(kernel.name.template()),
            label: stored(&kernel.name.short(LABEL_WIDTH)),
            threads,
            launches: Vec::new(),
            copies: vec![KernelCopy { code, figures }],
        }
    }

    /// One record with the worst figures of the bodies of several kernels of a template.
    pub(super) fn worst_of(kernels: &[Self]) -> Option<Self> {
        let mut worst: BTreeMap<Target, Figures> = BTreeMap::new();
        for (target, figures) in kernels.iter().flat_map(Self::figures) {
            if !figures.is_idle() {
                worst.entry(target).or_default().raise_to(figures);
            }
        }
        let candidates =
            worst.keys().map(|&it| Candidate { has_kernel: true, ..Candidate::lacking(it) });
        let code = Code { candidates: candidates.collect(), ..Code::default() };
        let copy = KernelCopy { code: Arc::new(code), figures: worst.into_values().collect() };
        let first = kernels.first()?;
        let template = first.template.clone();
        let label = first.label.clone();
        Some(Self { template, label, launches: Vec::new(), copies: vec![copy], ..*first })
    }

    /// Where a name is not unique, the worst figures stand for it.
    pub(super) fn merge(&mut self, other: Self) {
        for copy in other.copies {
            match self.copies.binary_search_by(|own| own.code.cmp(&copy.code)) {
                Ok(at) => {
                    for (own, other) in self.copies[at].figures.iter_mut().zip(&copy.figures) {
                        own.raise_to(other);
                    }
                }
                Err(at) => self.copies.insert(at, copy),
            }
        }
        self.threads = self.threads.into_iter().chain(other.threads).min();
    }

    pub fn codes(&self) -> impl Iterator<Item = &Arc<Code>> {
        self.copies.iter().map(|copy| &copy.code)
    }

    /// For each image that has it.
    pub fn figures(&self) -> impl Iterator<Item = (Target, &Figures)> {
        let all = self.copies.iter().flat_map(|it| it.code.candidates.iter().zip(&it.figures));
        all.filter(|(it, _)| it.has_kernel).map(|(candidate, figures)| (candidate.target, figures))
    }

    /// The worst of the images for `target` or, failing those, of that kind for its SM.
    pub fn code(&self, target: Target) -> Option<Figures> {
        let has_own = self.figures().any(|(own, _)| own == target);
        let mut worst: Option<Figures> = None;
        for (own, figures) in self.figures() {
            let is_like = own.is_ptx() == target.is_ptx()
                && own.device().renamed() == target.device().renamed();
            if own == target || !has_own && is_like {
                match &mut worst {
                    Some(worst) => worst.raise_to(figures),
                    None => worst = Some(*figures),
                }
            }
        }
        worst
    }

    /// The worst figure in the images for `target`, or failing those, for its SM.
    pub fn figure(&self, target: Target, resource: Resource) -> Option<u64> {
        let mut of_target = None;
        let mut of_sm = None;
        for (own, figures) in self.figures() {
            if own == target {
                of_target = of_target.max(figures.get(resource));
            } else if own.device().renamed() == target.device().renamed() {
                of_sm = of_sm.max(figures.get(resource));
            }
        }
        of_target.or(of_sm)
    }

    /// Whether it did no work for `target`, where a later build has this class.
    pub fn is_outdone_by(&self, class: Option<Class>, target: Target) -> bool {
        class == Some(Class::Real)
            && self.figures().any(|(_, figures)| figures.is_idle())
            && self.code(target).is_some_and(|figures| figures.class > class)
    }
}
