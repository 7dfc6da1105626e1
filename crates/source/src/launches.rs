//! What a launch comes to for each visible caller, and why it may not be checked.

use std::collections::BTreeSet;
use std::fmt;

use serde::ser::SerializeStruct;
use serde::{Serialize, Serializer};

use crate::facts::Folded;
use crate::files::Position;
use crate::opt_in::OptedIn;
use crate::template::Argument;

/// A launch with more different instances than this is checked for these only.
const MAX_INSTANCES: usize = 1024;

#[derive(Clone, Debug, Serialize)]
pub struct Launch {
    /// As written, without template arguments.
    pub kernel: String,
    #[serde(flatten)]
    pub position: Position,
    /// The function that launches.
    pub function: String,
    pub template_arguments: Vec<Folded>,
    pub grid: Folded<[i64; 3]>,
    pub block: Folded<[i64; 3]>,
    pub dynamic_shared: Option<Folded>,
    pub stream: Option<String>,
    /// Why no binary could show whether it runs, for all its instances or for some.
    pub unchecked: Option<Unchecked>,
    /// What it comes to for each visible caller.
    #[serde(skip)]
    pub instances: Vec<Instance>,
}

/// Why a launch is not checked. The texts are expressions as they are written.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SkipReason {
    GpuTest(String),
    UnderIf,
    RunTimeBlock(String),
    HiddenBlock(String),
    RunTimeShared(String),
    UnknownOptIn,
    ThroughVariable(String),
    InMacro,
    TooIntricate,
    NeverMade,
    SomeKernelsFail,
    NoKernel,
    SeveralKernels,
    NotMeasured,
}

impl SkipReason {
    pub fn id(&self) -> &'static str {
        match self {
            Self::GpuTest(_) => "gpu-test",
            Self::UnderIf => "under-if",
            Self::RunTimeBlock(_) => "run-time-block",
            Self::HiddenBlock(_) => "hidden-block",
            Self::RunTimeShared(_) => "run-time-shared",
            Self::UnknownOptIn => "unknown-opt-in",
            Self::ThroughVariable(_) => "unknown-kernel",
            Self::InMacro => "in-macro",
            Self::TooIntricate => "too-intricate",
            Self::NeverMade => "never-made",
            Self::SomeKernelsFail => "unknown-argument",
            Self::NoKernel => "no-kernel",
            Self::SeveralKernels => "several-kernels",
            Self::NotMeasured => "not-measured",
        }
    }
}

impl fmt::Display for SkipReason {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::GpuTest(test) => write!(
                out,
                "it does not fit every GPU, and `{test}` reads like a test of which there is"
            ),
            Self::UnderIf => write!(
                out,
                "it does not fit every GPU, and an `#if` decides whether it is compiled"
            ),
            Self::RunTimeBlock(block) => {
                write!(out, "its block size `{block}` is known only at run time")
            }
            Self::HiddenBlock(block) => write!(
                out,
                "its block size `{block}` depends on a template argument or macro with no visible value"
            ),
            Self::RunTimeShared(bytes) => {
                write!(out, "its block fits, but its shared memory `{bytes}` is not a constant")
            }
            Self::UnknownOptIn => {
                write!(
                    out,
                    "it takes over 48 KiB of shared memory, and it is not known how much its kernel opts in to"
                )
            }
            Self::ThroughVariable(kernel) => {
                write!(out, "it is not known which kernel `{kernel}` holds")
            }
            Self::InMacro => write!(out, "it stands in a macro of which no use could be followed"),
            Self::TooIntricate => {
                write!(out, "it has too many conditions or instantiations to follow")
            }
            Self::NeverMade => write!(out, "its condition never holds"),
            Self::SomeKernelsFail => write!(
                out,
                "only some instantiations of its kernel fit, and it is not known which it starts"
            ),
            Self::NoKernel => write!(out, "its kernel is not in the artifacts"),
            Self::SeveralKernels => write!(out, "several source files define a kernel that fits"),
            Self::NotMeasured => {
                write!(out, "its kernel has no machine code for a GPU that is judged")
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unchecked {
    pub why: SkipReason,
    /// Other instances of the launch are checked.
    pub in_part: bool,
}

impl Unchecked {
    /// From what keeps each instance from being checked. One that is never made leaves nothing out.
    pub fn of<'w>(doubts: impl Iterator<Item = Option<&'w SkipReason>>) -> Option<Self> {
        let doubts: BTreeSet<Option<&SkipReason>> = doubts.collect();
        let in_part = doubts.contains(&None);
        let mut whys = doubts.iter().flatten().copied();
        let why = whys
            .clone()
            .find(|&why| *why != SkipReason::NeverMade)
            .or(whys.next().filter(|_| !in_part))?;
        Some(Self { why: why.clone(), in_part })
    }
}

impl Serialize for Unchecked {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("Unchecked", 3)?;
        fields.serialize_field("reason", self.why.id())?;
        fields.serialize_field("message", &self.why.to_string())?;
        fields.serialize_field("in_part", &self.in_part)?;
        fields.end()
    }
}

/// A launch with the template arguments and constants that one chain of callers gives it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Instance {
    /// Those that are written, then those that are deduced.
    pub arguments: Vec<Argument>,
    /// The block's size along each axis.
    pub axes: [Option<i64>; 3],
    /// The most that each can be.
    pub largest_axes: [Option<i64>; 3],
    pub dynamic_shared: Option<i64>,
    /// Why `dynamic_shared` is not known, if the launch gives any.
    pub shared_doubt: Option<SkipReason>,
    pub opted_in: OptedIn,
    /// Why it may not be made on every GPU, or of which kernel.
    pub doubt: Option<SkipReason>,
    /// Why its block is not a constant.
    pub block_doubt: Option<SkipReason>,
    /// The path and line of the outermost call, if it was reached through one.
    pub caller: Option<(String, usize)>,
}

impl Instance {
    pub fn block(&self) -> Option<[u32; 3]> {
        whole(self.axes)
    }

    pub fn largest_block(&self) -> Option<[u32; 3]> {
        whole(self.largest_axes)
    }

    /// Why a failure of it would not be certain. It is still checked if it runs whatever these leave open.
    pub fn why_uncertain(&self) -> Option<&SkipReason> {
        self.doubt.as_ref().or(self.block_doubt.as_ref())
    }

    /// What keeps it from being checked against any binary.
    pub fn why_unchecked(&self) -> Option<&SkipReason> {
        match &self.doubt {
            None | Some(SkipReason::GpuTest(_) | SkipReason::UnderIf) => {
                self.block_doubt.as_ref().filter(|_| self.largest_block().is_none())
            }
            doubt => doubt.as_ref(),
        }
    }
}

fn whole(axes: [Option<i64>; 3]) -> Option<[u32; 3]> {
    let [x, y, z] = axes.map(|size| u32::try_from(size?).ok().filter(|&size| size > 0));
    Some([x?, y?, z?])
}

impl Launch {
    /// Drops repeats among the instances, and says what they leave unchecked.
    pub(crate) fn settle(&mut self) {
        self.instances.sort();
        self.instances.dedup_by(|next, first| {
            let caller = std::mem::replace(&mut next.caller, first.caller.clone());
            let is_repeat = next == first;
            next.caller = caller;
            is_repeat
        });
        if let Some(last) = self.instances.get_mut(MAX_INSTANCES) {
            last.doubt = Some(SkipReason::TooIntricate);
            self.instances.truncate(MAX_INSTANCES + 1);
        }
        self.unchecked = Unchecked::of(self.instances.iter().map(Instance::why_unchecked));
    }
}
