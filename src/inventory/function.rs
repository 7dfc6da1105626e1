use std::sync::Arc;

use super::code::{Class, Counts, Stack, WatchedLine};
use crate::names::Name;

/// A kernel or device function in one image. PTX has no final register or memory figures.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Function {
    /// Its symbol.
    pub name: Name,
    /// Whether it is `__global__`.
    pub kernel: bool,
    /// Registers per thread.
    pub registers: Option<u32>,
    /// Local memory per thread: the stack, with its arrays, spills and callees.
    pub local_bytes: Option<u32>,
    /// Whether recursion or `alloca` leaves the stack without a bound. Some toolkits record a
    /// figure all the same, and `local_bytes` is then that figure.
    pub local_unbounded: bool,
    /// Static shared memory, as `ptxas -v` prints it.
    pub shared_bytes: Option<u32>,
    /// What the cubin adds to `shared_bytes` for the system, from sm_90.
    pub shared_reserved_bytes: u32,
    /// Constant bank 0: the parameters and the driver's own data.
    pub constant_bytes: Option<u32>,
    /// Machine code, with any callees that were placed inside it.
    pub code_bytes: Option<u32>,
    /// An estimate: from the code size in a cubin, by counting statements in PTX.
    pub instructions: Option<u32>,
    /// Spill and refill instructions. Toolkits before 12.6 do not record them.
    pub spill_instructions: Option<u32>,
    /// The size of a kernel's parameters.
    pub parameter_bytes: Option<u32>,
    /// Threads per block that `__launch_bounds__` allows.
    pub max_threads: Option<u32>,
    /// Threads per block that the kernel must be launched with.
    pub required_threads: Option<u32>,
    /// Hardware barriers used.
    pub barriers: Option<u32>,
    /// The line of its name, under `-lineinfo` or `-G`.
    pub source: Option<SourceLine>,
    /// What only PTX tells.
    pub ptx: Option<Box<PtxDetails>>,
    /// Of each wave, in code for AMD's GPUs.
    #[cfg_attr(not(feature = "cli"), expect(dead_code))]
    pub(crate) scalar_registers: u32,
    /// These three are `None` if a kernel's instructions were not read, or cannot be.
    pub(crate) class: Option<Class>,
    pub(crate) counts: Option<Box<Counts>>,
    /// How many of its instructions lie in loops. Known with `counts`.
    pub(crate) looped_instructions: u32,
    /// Also `None` without local memory, or if no finding could need it.
    pub(crate) stack: Option<Box<Stack>>,
    /// The lines of a change that it has code from.
    pub(crate) watched: Box<[WatchedLine]>,
}

impl Function {
    pub(crate) fn new(name: Name, kernel: bool) -> Self {
        Self {
            name,
            kernel,
            registers: None,
            local_bytes: None,
            local_unbounded: false,
            shared_bytes: None,
            shared_reserved_bytes: 0,
            constant_bytes: None,
            code_bytes: None,
            instructions: None,
            spill_instructions: None,
            parameter_bytes: None,
            max_threads: None,
            required_threads: None,
            barriers: None,
            source: None,
            ptx: None,
            scalar_registers: 0,
            class: None,
            counts: None,
            looped_instructions: 0,
            stack: None,
            watched: Box::default(),
        }
    }
}

/// A line in a source file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SourceLine {
    /// The path on the machine that built it.
    pub path: Arc<str>,
    /// From 1.
    pub line: u32,
}

/// A PTX function's directives and instructions.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PtxDetails {
    /// Those between the parameters and the body, such as `.maxntid 256, 1, 1`.
    pub directives: Vec<String>,
    /// Static counts: each instruction once, however often it runs.
    pub mix: InstructionMix,
}

/// Static instruction counts of one PTX function, without its callees.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct InstructionMix {
    /// Global memory.
    pub global: Traffic,
    /// Shared memory.
    pub shared: Traffic,
    /// Local memory.
    pub local: Traffic,
    /// Constant memory.
    pub constant: Traffic,
    /// Addresses whose space is decided at run time.
    pub generic: Traffic,
    /// FP16 and BF16 operations. A fused multiply-add counts twice, and so does a packed pair.
    pub fp16_operations: u64,
    /// FP32 operations, counted likewise.
    pub fp32_operations: u64,
    /// FP64 operations, counted likewise.
    pub fp64_operations: u64,
    /// Matrix multiply instructions.
    pub tensor_operations: u64,
}

/// The bytes that one thread moves if each instruction runs once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// Bytes read.
    pub loaded_bytes: u64,
    /// Bytes written.
    pub stored_bytes: u64,
}

#[cfg(feature = "cli")]
impl Function {
    /// The figure that its cubin records for a stack that has no bound.
    pub(crate) fn understated_local(&self) -> Option<u32> {
        self.local_bytes.filter(|_| self.local_unbounded)
    }

    /// Whether its stack is more than a thread can have.
    pub(crate) fn has_huge_stack(&self) -> bool {
        self.local_bytes > Some(crate::gpu::occupancy::MAX_LOCAL_BYTES)
    }
}

#[cfg(feature = "cli")]
impl InstructionMix {
    /// Floating-point operations for each byte moved to or from global or generic addresses.
    pub(crate) fn operations_per_global_byte(&self) -> Option<f64> {
        let bytes: u64 = [self.global, self.generic]
            .iter()
            .map(|space| space.loaded_bytes + space.stored_bytes)
            .sum();
        let operations = self.fp16_operations + self.fp32_operations + self.fp64_operations;
        (bytes > 0).then(|| operations as f64 / bytes as f64)
    }
}
