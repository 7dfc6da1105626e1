//! The override that accepts a finding, and as little else as it can.
//!
//! A rule says which setting would accept its finding. The selectors are the finding's own file,
//! kernels and architectures:
//!
//! ```yaml
//!   - files: "_C.*.so"
//!     kernels: "cutlass::device_kernel<*Sm100*>"
//!     except: {gpus: T4}
//! ```

mod kernels;
pub(crate) mod templates;

use std::collections::BTreeSet;
use std::fmt::Display;

pub(crate) use kernels::{FileKernels, KernelChoice};

use crate::gpu::Arch;
use crate::policy::write::{item, list, quoted};
use crate::prose;

#[derive(Clone, Default)]
pub(crate) struct Waiver {
    /// One entry of an override. Empty for one that only lowers the rule's level.
    pub setting: String,
    /// Globs; none selects every file.
    pub files: Vec<String>,
    pub kernels: Option<KernelChoice>,
    pub sm: BTreeSet<Arch>,
    /// Whether a whole template may stand for kernels that would take many globs.
    pub may_take_templates: bool,
    /// Whether it would accept other findings too, now or later, and so is not printed.
    pub is_wide: bool,
}

impl Waiver {
    pub fn of(setting: String) -> Option<Self> {
        Some(Self { setting, ..Self::default() })
    }

    /// For entries of the list `key` that are not met.
    pub fn except(key: &str, entries: impl IntoIterator<Item = impl Display>) -> Option<Self> {
        Self::of(format!("except: {{{}}}", flow_list(key, entries)))
    }

    /// For a figure of one template.
    pub fn of_figure(setting: String) -> Option<Self> {
        Some(Self { setting, may_take_templates: true, ..Self::default() })
    }

    /// All but `files`.
    pub fn entries(&self) -> Vec<String> {
        let globs = self.kernels.as_ref().map(|it| it.globs(self.may_take_templates));
        let sm = (!self.sm.is_empty()).then(|| flow_list("sm", &self.sm));
        let kernels = globs.map(|globs| list("kernels", &globs));
        kernels.into_iter().chain(sm).chain([self.setting.clone()]).collect()
    }

    /// An item of `overrides`.
    pub fn text(&self) -> String {
        item(files_entry(&self.files).into_iter().chain(self.entries()))
    }
}

pub(crate) fn files_entry(globs: &[String]) -> Option<String> {
    (!globs.is_empty()).then(|| list("files", globs))
}

pub(crate) fn flow_list(key: &str, entries: impl IntoIterator<Item = impl Display>) -> String {
    let plain =
        |text: String| match text.chars().all(|c| c.is_ascii_alphanumeric() || "_ ".contains(c)) {
            true => text,
            false => quoted(&text),
        };
    match &Vec::from_iter(entries.into_iter().map(|it| plain(it.to_string())))[..] {
        [only] => format!("{key}: {only}"),
        all => format!("{key}: [{}]", prose::join(all, ", ")),
    }
}
