//! Rule ids and levels.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Level {
    Error,
    Warning,
}

impl Level {
    pub fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
        }
    }
}

macro_rules! rules {
    ($($variant:ident $id:literal $level:ident,)*) => {
        /// In the order that reports list them: the gravest first.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(crate) enum Rule { $($variant,)* }

        impl Rule {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn id(self) -> &'static str {
                match self { $(Self::$variant => $id,)* }
            }

            pub fn default_level(self) -> Level {
                match self { $(Self::$variant => Level::$level,)* }
            }
        }
    };
}

rules! {
    Unreadable "unreadable" Error,
    NoDeviceCode "no-device-code" Error,
    UnknownImage "unknown-image" Error,
    DebugBuild "debug-build" Error,
    MissingArch "missing-arch" Error,
    MissingPtx "missing-ptx" Error,
    UnexpectedArch "unexpected-arch" Error,
    UnsupportedGpu "unsupported-gpu" Error,
    LostCoverage "lost-coverage" Error,
    JitOnly "jit-only" Error,
    DriverTooOld "driver-too-old" Error,
    Unlaunchable "unlaunchable" Error,
    MissingKernel "missing-kernel" Error,
    ArtifactSize "artifact-size" Error,
    Unmeasured "unmeasured" Error,
    ResourceGrowth "resource-growth" Error,
    LocalMemory "local-memory" Error,
    Spills "spills" Error,
    Registers "registers" Error,
    SharedMemory "shared-memory" Error,
    LowOccupancy "low-occupancy" Error,
    CodeSize "code-size" Error,
    UncertainGpu "uncertain-gpu" Warning,
    DriverRaised "driver-raised" Warning,
    DivergentBarrier "divergent-barrier" Warning,
    MissingBarrier "missing-barrier" Warning,
    LeakedAllocation "leaked-allocation" Warning,
    DeviceHeap "device-heap" Warning,
    BankConflict "bank-conflict" Warning,
    UncoalescedAccess "uncoalesced-access" Warning,
    ExpiredOverride "expired-override" Warning,
    UnusedOverride "unused-override" Warning,
}

impl Rule {
    pub fn from_id(id: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|rule| rule.id() == id)
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.id())
    }
}
