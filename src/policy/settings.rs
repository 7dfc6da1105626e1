//! The requirements that an override can change.

use std::collections::BTreeMap;

use super::{KernelGlob, Tolerance};
use crate::finding::{Level, Origin, Rule};
use crate::gpu::device::Gpu;
use crate::gpu::driver::Driver;
use crate::gpu::{Target, table};
use crate::inventory::resource::Resource;

/// A value and where it was set.
#[derive(Clone, Debug)]
pub(crate) struct Set<T> {
    pub value: T,
    pub origin: Origin,
}

/// One key: not mentioned, lifted with `none`, or set.
#[derive(Clone, Debug, Default)]
pub(crate) enum Key<T> {
    #[default]
    Unset,
    Lifted,
    Set(Set<T>),
}

impl<T: Clone> Key<T> {
    pub fn get(&self) -> Option<&Set<T>> {
        match self {
            Self::Set(set) => Some(set),
            _ => None,
        }
    }

    pub fn value(&self) -> Option<T> {
        self.get().map(|set| set.value.clone())
    }

    fn overlay(&mut self, later: &Self) {
        if !matches!(later, Self::Unset) {
            self.clone_from(later);
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Coverage {
    Kernel,
    Template,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    pub archs: Key<Vec<Target>>,
    pub allowed_archs: Key<Vec<Target>>,
    pub require_ptx: Key<bool>,
    pub required_from: Key<u32>,
    pub gpus: Key<Vec<Gpu>>,
    pub coverage: Key<Coverage>,
    pub jit: Key<bool>,
    pub driver: Key<Driver>,
    /// By `Resource`.
    pub limits: [Key<u64>; Resource::ALL.len()],
    pub block_size: Key<u32>,
    pub min_occupancy: Key<f64>,
    pub require_kernels: Key<Vec<Set<KernelGlob>>>,
    pub artifact_size: Key<u64>,
    pub device_code_size: Key<u64>,
    /// By `Resource`.
    pub growth: [Key<Tolerance>; Resource::GROWING.len()],
    pub size_growth: Key<Tolerance>,
    /// `None` is off.
    pub rules: BTreeMap<Rule, Option<Level>>,
}

impl Settings {
    /// Key by key, `later` wins.
    pub(super) fn overlay(&mut self, later: &Self) {
        self.archs.overlay(&later.archs);
        self.allowed_archs.overlay(&later.allowed_archs);
        self.require_ptx.overlay(&later.require_ptx);
        self.required_from.overlay(&later.required_from);
        self.gpus.overlay(&later.gpus);
        self.coverage.overlay(&later.coverage);
        self.jit.overlay(&later.jit);
        self.driver.overlay(&later.driver);
        self.limits.iter_mut().zip(&later.limits).for_each(|(own, later)| own.overlay(later));
        self.block_size.overlay(&later.block_size);
        self.min_occupancy.overlay(&later.min_occupancy);
        self.require_kernels.overlay(&later.require_kernels);
        self.artifact_size.overlay(&later.artifact_size);
        self.device_code_size.overlay(&later.device_code_size);
        self.growth.iter_mut().zip(&later.growth).for_each(|(own, later)| own.overlay(later));
        self.size_growth.overlay(&later.size_growth);
        self.rules.extend(&later.rules);
    }

    /// `None` if the rule is off.
    pub fn level(&self, rule: Rule) -> Option<Level> {
        self.rules.get(&rule).copied().unwrap_or(Some(rule.default_level()))
    }

    pub fn limit(&self, resource: Resource) -> Option<&Set<u64>> {
        self.limits[resource as usize].get()
    }

    pub fn growth(&self, resource: Resource) -> Option<&Set<Tolerance>> {
        self.growth.get(resource as usize)?.get()
    }

    /// Whether `required-from` leaves this SM required.
    pub fn requires_sm(&self, sm: u32) -> bool {
        self.required_from
            .value()
            .is_none_or(|from| table::current_number(sm) >= table::current_number(from))
    }

    pub fn lifts_ptx(&self) -> bool {
        self.require_ptx.value() == Some(false)
    }

    pub fn allows_jit(&self) -> bool {
        self.jit.value() != Some(false)
    }

    /// The entries of `archs` that still apply.
    pub fn required_targets(&self) -> impl Iterator<Item = Target> {
        let listed = self.archs.get().into_iter().flat_map(|archs| archs.value.iter().copied());
        listed.filter(|target| {
            self.requires_sm(target.arch().number) && !(target.is_ptx() && self.lifts_ptx())
        })
    }

    /// What asks for PTX without a suffix: `require-ptx`, or PTX that `required-from` dropped.
    pub fn portable_ptx_origin(&self) -> Option<&Origin> {
        if let Some(set) = self.require_ptx.get() {
            return set.value.then_some(&set.origin);
        }
        let is_dropped =
            |target: &Target| target.is_ptx() && !self.requires_sm(target.arch().number);
        self.archs
            .get()
            .filter(|archs| archs.value.iter().any(is_dropped))
            .map(|archs| &archs.origin)
    }

    pub fn required_gpus(&self) -> impl Iterator<Item = Gpu> {
        let listed = self.gpus.get().into_iter().flat_map(|gpus| gpus.value.iter().copied());
        listed.filter(|gpu| self.requires_sm(gpu.sm))
    }

    /// Whether entry headers can settle one of the requirements.
    pub fn has_image_requirement(&self) -> bool {
        self.archs.get().is_some()
            || self.allowed_archs.get().is_some()
            || self.require_ptx.value() == Some(true)
    }

    pub fn has_limit(&self) -> bool {
        self.limits.iter().any(|limit| limit.get().is_some())
    }

    pub fn has_launch_requirement(&self) -> bool {
        self.block_size.get().is_some() || self.min_occupancy.get().is_some()
    }

    /// Whether one of the requirements needs every image read.
    pub fn has_kernel_requirement(&self) -> bool {
        let names_kernels = self.require_kernels.get().is_some();
        self.gpus.get().is_some()
            || self.driver.get().is_some()
            || self.has_launch_requirement()
            || names_kernels
    }

    pub fn has_requirement(&self) -> bool {
        let has_size = self.artifact_size.get().is_some() || self.device_code_size.get().is_some();
        self.has_image_requirement()
            || self.has_limit()
            || self.has_kernel_requirement()
            || has_size
    }

    pub(super) fn growth_origin(&self) -> Option<&Origin> {
        self.growth.iter().chain([&self.size_growth]).find_map(Key::get).map(|set| &set.origin)
    }
}
