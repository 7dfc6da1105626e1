//! The things that a source file can hold. What cannot be derived is `None` or `Unknown`.

use serde::Serialize;

use crate::declaration::Declared;
use crate::files::Position;

#[derive(Debug, Serialize)]
pub struct FunctionFacts {
    /// Qualified.
    pub name: String,
    #[serde(flatten)]
    pub position: Position,
    pub kernel: bool,
    pub return_type: String,
    pub template_parameters: Option<Vec<String>>,
    pub parameters: Vec<Parameter>,
    pub inline: bool,
    pub launch_bounds: Option<LaunchBounds>,
    pub calls: Vec<String>,
    /// The functions of this file that call or launch one of its name.
    pub called_by: Option<Vec<String>>,
    pub shared_arrays: Vec<SharedArray>,
    pub loops: usize,
    pub branches: usize,
    pub accesses: Vec<Access>,
    /// False if the parser had to pass over part of the body.
    pub fully_parsed: bool,
}

#[derive(Debug, Serialize)]
pub struct Parameter {
    pub name: Option<String>,
    #[serde(rename = "type")]
    pub type_name: String,
    pub pointer: bool,
    /// For a pointer, whether what it points to is const.
    #[serde(rename = "const")]
    pub is_const: bool,
    pub restrict: bool,
}

impl From<&Declared> for Parameter {
    fn from(declared: &Declared) -> Self {
        Self {
            name: declared.name.clone(),
            type_name: declared.full_type(),
            pointer: declared.is_pointer(),
            is_const: declared.is_const(),
            restrict: declared.is_restricted(),
        }
    }
}

/// An expression as written, and its value where it folds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Folded<T = i64> {
    pub text: String,
    pub value: Option<T>,
}

#[derive(Debug, Serialize)]
pub struct LaunchBounds {
    pub max_threads: Folded,
    pub min_blocks: Option<Folded>,
}

#[derive(Debug, Serialize)]
pub struct SharedArray {
    pub name: String,
    #[serde(flatten)]
    pub position: Position,
    #[serde(rename = "type")]
    pub type_name: String,
    pub dimensions: Vec<Folded>,
    pub bytes: Option<i64>,
    /// Sized by the launch.
    pub dynamic: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Space {
    Global,
    Shared,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Read,
    Write,
    /// Read, then written, as by `+=`.
    Update,
    Atomic,
}

/// How an address moves from one thread of a warp to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "pattern", rename_all = "lowercase")]
pub enum Pattern {
    Coalesced,
    /// In elements.
    Strided {
        stride: i64,
    },
    Broadcast,
    Unknown,
}

#[derive(Debug, Serialize)]
pub struct Access {
    pub array: String,
    #[serde(flatten)]
    pub position: Position,
    pub space: Space,
    pub mode: Mode,
    #[serde(flatten)]
    pub pattern: Pattern,
}

/// The last part of a qualified name.
pub fn identifier(name: &str) -> &str {
    name.rsplit("::").next().unwrap_or_default()
}

#[derive(Debug, Serialize)]
pub struct MemoryOperation {
    pub call: String,
    #[serde(flatten)]
    pub position: Position,
    pub function: String,
    /// What is allocated, freed or written.
    pub pointer: String,
    pub size: Option<Folded>,
    /// For a copy, such as `host-to-device`.
    pub direction: Option<&'static str>,
    pub stream: Option<String>,
}

/// Who waits for whom.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SyncScope {
    Warp,
    Block,
    Cluster,
    Grid,
    Event,
    Stream,
    Device,
    Unknown,
}

#[derive(Debug, Serialize)]
pub struct Synchronisation {
    pub call: String,
    #[serde(flatten)]
    pub position: Position,
    pub function: String,
    pub scope: SyncScope,
}
