//! Every SM that we know: its first driver and its hardware limits.

use super::Version;

pub(super) struct Sm {
    pub number: u32,
    /// The first CUDA release whose driver knew this SM, or the oldest in the driver table.
    pub since: Version,
    pub threads: u32,
    pub blocks: u32,
    pub shared_kb: u32,
    /// The most that one block may opt in to.
    pub block_shared_kb: u32,
    /// Hardware barriers, where they limit occupancy.
    pub barriers: Option<u32>,
}

const fn sm(
    number: u32,
    (major, minor): (u16, u16),
    [threads, blocks, shared_kb, block_shared_kb]: [u32; 4],
    barriers: Option<u32>,
) -> Sm {
    let since = Version::new(major, minor);
    Sm { number, since, threads, blocks, shared_kb, block_shared_kb, barriers }
}

#[rustfmt::skip]
pub(super) static SMS: [Sm; 25] = [
    sm(30, (10, 0), [2048, 16, 48, 48], None),
    sm(32, (10, 0), [2048, 16, 48, 48], None),
    sm(35, (10, 0), [2048, 16, 48, 48], None),
    sm(37, (10, 0), [2048, 16, 112, 48], None),
    sm(50, (10, 0), [2048, 32, 64, 48], None),
    sm(52, (10, 0), [2048, 32, 96, 48], None),
    sm(53, (10, 0), [2048, 32, 64, 48], None),
    sm(60, (10, 0), [2048, 32, 64, 48], None),
    sm(61, (10, 0), [2048, 32, 96, 48], None),
    sm(62, (10, 0), [2048, 32, 64, 48], None),
    sm(70, (10, 0), [2048, 32, 96, 96], None),
    sm(72, (10, 0), [2048, 32, 96, 96], None),
    sm(75, (10, 0), [1024, 16, 64, 64], None),
    sm(80, (11, 0), [2048, 32, 164, 163], None),
    sm(86, (11, 1), [1536, 16, 100, 99], None),
    sm(87, (11, 4), [1536, 16, 164, 163], None),
    sm(88, (13, 0), [1536, 16, 100, 99], None),
    sm(89, (11, 8), [1536, 24, 100, 99], None),
    sm(90, (11, 8), [2048, 32, 228, 227], Some(64)),
    sm(100, (12, 8), [2048, 32, 228, 227], Some(64)),
    sm(103, (13, 0), [2048, 32, 228, 227], Some(32)),
    sm(107, (13, 4), [1024, 16, 228, 227], Some(16)),
    sm(110, (13, 0), [1536, 24, 228, 227], Some(24)),
    sm(120, (12, 8), [1536, 24, 100, 99], Some(24)),
    sm(121, (13, 0), [1536, 24, 100, 99], Some(24)),
];

/// The SMs that most users have.
pub(super) const COMMON: [u32; 9] = [70, 75, 80, 86, 89, 90, 100, 120, 121];

/// CUDA 13.0 renamed sm_101 to sm_110.
pub(super) fn current_number(number: u32) -> u32 {
    if number == 101 { 110 } else { number }
}

pub(super) fn find(number: u32) -> Option<&'static Sm> {
    SMS.iter().find(|sm| sm.number == current_number(number))
}

/// The SM itself or, for one that we do not know, the closest below it.
pub(super) fn nearest(number: u32) -> &'static Sm {
    let at_or_below = SMS.iter().rfind(|sm| sm.number <= current_number(number));
    at_or_below.unwrap_or(&SMS[0])
}

/// Whether `number` is a known SM or could be a newer one.
pub(super) fn is_plausible(number: u32) -> bool {
    find(number).is_some() || (100..300).contains(&number)
}
