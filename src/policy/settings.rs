//! Settings as they are written, and as they hold once overrides are merged.
//!
//! The top of a policy is one `SettingsLayer`, and each override is another. For a file or a kernel,
//! the layers that match it are `Merged`: with `gpus: [T4]` at the top and `gpus: [H100]` in a matching
//! override, the override wins. `Settings` is a view of that for one architecture, since an override
//! with `sm` holds for some images only.

use std::any::Any;
use std::ptr;

use super::key::{AnyKey, AnyValue, Demand, Key, Shape};
use crate::diagnostic::{Level, Origin};
use crate::gpu::{Arch, Device, SmSelector};

/// One key as it stands in the policy or on the command line.
pub(crate) struct Setting {
    /// Unique among a policy's keys and levels.
    pub id: usize,
    pub key: &'static dyn AnyKey,
    pub origin: Origin,
    /// `Some` for a requirement.
    pub demand: Option<Demand>,
    /// `None` if the word `none` lifts it.
    pub(super) value: Option<AnyValue>,
}

/// One entry of `rules`.
pub(crate) struct LevelSetting {
    pub id: usize,
    pub rule: &'static str,
    /// `None` is off.
    pub level: Option<Level>,
}

/// The settings at the top of a policy, or those of one override.
#[derive(Default)]
pub(crate) struct SettingsLayer {
    pub settings: Vec<Setting>,
    pub levels: Vec<LevelSetting>,
}

/// A key's value, and where it was set.
pub(crate) struct SettingValue<'a, T> {
    pub value: &'a T,
    pub setting: &'a Setting,
}

impl Setting {
    pub fn is(&self, key: &dyn AnyKey) -> bool {
        ptr::addr_eq(self.key, key)
    }

    fn typed<T: Any>(&self) -> Option<SettingValue<'_, T>> {
        Some(SettingValue { value: self.value.as_ref()?.downcast_ref()?, setting: self })
    }
}

impl SettingsLayer {
    pub fn get<T: Any + Send + Sync>(&self, key: &Key<T>) -> Option<SettingValue<'_, T>> {
        self.settings.iter().find(|setting| setting.is(key))?.typed()
    }

    pub fn requirements(&self) -> impl Iterator<Item = &Setting> {
        self.settings.iter().filter(|setting| setting.demand.is_some())
    }
}

/// The layers that match one file or kernel, merged. The latest entry comes first, with the `sm`
/// selectors that confine it.
#[derive(Default)]
pub(crate) struct Merged<'a> {
    entries: Vec<(&'a Setting, &'a [SmSelector])>,
    levels: Vec<(&'a LevelSetting, &'a [SmSelector])>,
}

impl<'a> Merged<'a> {
    /// Key by key, `layer` wins over what is there.
    pub(super) fn overlay(&mut self, layer: &'a SettingsLayer, sm: &'a [SmSelector]) {
        for later in &layer.settings {
            let replaces = sm.is_empty() && !matches!(later.key.info().shape, Shape::AddedTexts);
            self.entries.retain(|(earlier, _)| !replaces || !earlier.is(later.key));
            self.entries.insert(0, (later, sm));
        }
        for later in &layer.levels {
            self.levels.retain(|(earlier, _)| !sm.is_empty() || earlier.rule != later.rule);
            self.levels.insert(0, (later, sm));
        }
    }

    /// Without any override that selects by `sm`.
    pub fn settings(&self) -> Settings<'_> {
        Settings { merged: self, archs: [None; 2] }
    }

    /// Each setting of a key that holds for some architecture, with the selectors that say which.
    pub fn all<T: Any + Send + Sync>(
        &self,
        key: &Key<T>,
    ) -> impl Iterator<Item = (SettingValue<'a, T>, &'a [SmSelector])> {
        let of_key = self.entries.iter().filter(move |(setting, _)| setting.is(key));
        of_key.filter_map(|&(setting, sm)| Some((setting.typed()?, sm)))
    }

    /// Those that hold under `settings`, which must be these.
    pub fn requirements_under(&self, settings: Settings) -> impl Iterator<Item = &'a Setting> {
        self.requirements().filter(move |setting| {
            settings.setting(setting.key).is_some_and(|winner| winner.id == setting.id)
        })
    }

    /// Those that hold for some architecture.
    pub fn requirements(&self) -> impl Iterator<Item = &'a Setting> {
        self.entries.iter().map(|&(setting, _)| setting).filter(|setting| setting.demand.is_some())
    }
}

/// What holds for a file, a kernel or an image.
#[derive(Clone, Copy)]
pub(crate) struct Settings<'a> {
    merged: &'a Merged<'a>,
    archs: [Option<Arch>; 2],
}

impl<'a> Settings<'a> {
    /// With the overrides whose `sm` selects `arch`.
    pub fn at(self, arch: Arch) -> Self {
        Self { archs: [Some(arch), None], ..self }
    }

    /// With the overrides whose `sm` selects a GPU, or the image that it loads.
    pub fn on_gpu(self, device: Device, image: Option<Arch>) -> Self {
        Self { archs: [Some(device.arch()), image], ..self }
    }

    fn is_selected(&self, sm: &[SmSelector]) -> bool {
        sm.is_empty() || self.archs.iter().flatten().any(|&arch| SmSelector::any(sm, arch))
    }

    fn setting(self, key: &dyn AnyKey) -> Option<&'a Setting> {
        let mut entries = self.merged.entries.iter();
        entries.find(|(setting, sm)| setting.is(key) && self.is_selected(sm)).map(|entry| entry.0)
    }

    pub fn get<T: Any + Send + Sync>(self, key: &Key<T>) -> Option<SettingValue<'a, T>> {
        self.setting(key)?.typed()
    }

    /// The items of all the lists of a key whose lists add up.
    pub fn added<T: Any + Send + Sync>(self, key: &Key<Vec<T>>) -> impl Iterator<Item = &'a T> {
        self.merged.all(key).flat_map(|(list, _)| list.value)
    }

    pub fn value<T: Any + Send + Sync + Copy>(self, key: &Key<T>) -> Option<T> {
        self.get(key).map(|setting| *setting.value)
    }

    /// The key's setting, if that is a requirement.
    pub fn requirement(self, key: &dyn AnyKey) -> Option<&'a Setting> {
        self.setting(key).filter(|setting| setting.demand.is_some())
    }

    /// `None` if the policy leaves the rule at its default.
    pub fn level_of(self, rule: &str) -> Option<&'a LevelSetting> {
        let mut levels = self.merged.levels.iter();
        levels.find(|(level, sm)| level.rule == rule && self.is_selected(sm)).map(|entry| entry.0)
    }
}
