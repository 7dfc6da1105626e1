//! How a snapshot spells what has no name elsewhere.

use crate::gpu::driver::Need;
use crate::gpu::{Version, symbols};
use crate::load::Form;

/// On a `facts` line.
pub(super) const CODE: &str = "code";
pub(super) const PATHS: &str = "paths";
pub(super) const LOAD: &str = "load";

/// After `is=`, of a file and then of a kernel.
pub(super) const BINARY: &str = "binary";
pub(super) const ARCHIVED: &str = "archived";
pub(super) const NVIDIAS: &str = "nvidias";
pub(super) const UNLOADABLE: &str = "unloadable";
pub(super) const WHOLE: &str = "whole";
pub(super) const DEAD: &str = "dead";
pub(super) const OPTIONAL: &str = "optional";

pub(super) const FORMS: [(Form, &str); 2] =
    [(Form::RawCubin, "raw-cubin"), (Form::PtxString, "ptx-string")];

pub(super) fn name<T: PartialEq>(table: &[(T, &'static str)], value: T) -> &'static str {
    table.iter().find(|(own, _)| *own == value).map_or("?", |&(_, name)| name)
}

pub(super) fn value<T: Copy>(table: &[(T, &str)], name: &str) -> Option<T> {
    table.iter().find(|(_, own)| *own == name).map(|&(value, _)| value)
}

pub(super) fn of_need(need: Need) -> String {
    match need {
        Need::Zstd => "zstd".into(),
        Need::Concat => "concat".into(),
        Need::Parameters => "parameters".into(),
        Need::HiddenPtx => "hidden-ptx".into(),
        Need::Toolkit(version) => format!("toolkit:{version}"),
        Need::Ptx(version) => format!("ptx:{version}"),
        Need::Runtime(major) => format!("runtime:{major}"),
        Need::Release(major) => format!("release:{major}"),
        Need::Import(symbol, _) => format!("import:{symbol}"),
    }
}

pub(super) fn need(word: &str) -> Option<Need> {
    Some(match word.split_once(':').unwrap_or((word, "")) {
        ("zstd", _) => Need::Zstd,
        ("concat", _) => Need::Concat,
        ("parameters", _) => Need::Parameters,
        ("hidden-ptx", _) => Need::HiddenPtx,
        ("toolkit", version) => Need::Toolkit(Version::parse(version)?),
        ("ptx", version) => Need::Ptx(Version::parse(version)?),
        ("runtime", major) => Need::Runtime(major.parse().ok()?),
        ("release", major) => Need::Release(major.parse().ok()?),
        ("import", symbol) => {
            let (name, release) = symbols::of_driver(symbol)?;
            Need::Import(name, release)
        }
        _ => return None,
    })
}
