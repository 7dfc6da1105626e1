//! Every SM that we know: its products, its first driver and its hardware limits.

use super::Version;

pub(crate) struct Sm {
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
    /// Comma-separated. Reports name an SM by its first product.
    products: &'static str,
}

impl Sm {
    pub fn products(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.products.split(", ").filter(|name| !name.is_empty())
    }
}

const fn sm(
    number: u32,
    (major, minor): (u16, u16),
    [threads, blocks, shared_kb, block_shared_kb]: [u32; 4],
    barriers: Option<u32>,
    products: &'static str,
) -> Sm {
    let since = Version::new(major, minor);
    Sm { number, since, threads, blocks, shared_kb, block_shared_kb, barriers, products }
}

#[rustfmt::skip]
pub(crate) static SMS: [Sm; 25] = [
    sm(30, (10, 0), [2048, 16, 48, 48], None, "K10, GTX 680, GTX 770"),
    sm(32, (10, 0), [2048, 16, 48, 48], None, "Jetson TK1"),
    sm(35, (10, 0), [2048, 16, 48, 48], None, "K40, K20, GTX 780"),
    sm(37, (10, 0), [2048, 16, 112, 48], None, "K80"),
    sm(50, (10, 0), [2048, 32, 64, 48], None, "GTX 750, M10"),
    sm(52, (10, 0), [2048, 32, 96, 48], None, "M40, M4, M6, M60, GTX 950, GTX 960, GTX 970, GTX 980"),
    sm(53, (10, 0), [2048, 32, 64, 48], None, "Jetson Nano, Jetson TX1"),
    sm(60, (10, 0), [2048, 32, 64, 48], None, "P100, GP100"),
    sm(61, (10, 0), [2048, 32, 96, 48], None, "P40, P4, P6, GTX 1050, GTX 1060, GTX 1070, GTX 1080, Titan Xp, Quadro P4000, Quadro P5000, Quadro P6000"),
    sm(62, (10, 0), [2048, 32, 64, 48], None, "Jetson TX2, Jetson TX2 NX"),
    sm(70, (10, 0), [2048, 32, 96, 96], None, "V100, V100S, Titan V, GV100"),
    sm(72, (10, 0), [2048, 32, 96, 96], None, "Jetson Xavier, Jetson Xavier NX"),
    sm(75, (10, 0), [1024, 16, 64, 64], None, "T4, T4G, GTX 1650, GTX 1660, RTX 2060, RTX 2070, RTX 2080, Titan RTX, Quadro RTX 4000, Quadro RTX 5000, Quadro RTX 6000, Quadro RTX 8000"),
    sm(80, (11, 0), [2048, 32, 164, 163], None, "A100, A30, A800"),
    sm(86, (11, 1), [1536, 16, 100, 99], None, "A10, A10G, A2, A16, A40, RTX 3050, RTX 3060, RTX 3070, RTX 3080, RTX 3090, RTX A2000, RTX A4000, RTX A4500, RTX A5000, RTX A5500, RTX A6000"),
    sm(87, (11, 4), [1536, 16, 164, 163], None, "Jetson Orin, Jetson Orin NX, Jetson Orin Nano"),
    sm(88, (13, 0), [1536, 16, 100, 99], None, ""),
    sm(89, (11, 8), [1536, 24, 100, 99], None, "L4, L20, L40, L40S, RTX 4050, RTX 4060, RTX 4070, RTX 4080, RTX 4090, RTX 2000 Ada, RTX 4000 Ada, RTX 4500 Ada, RTX 5000 Ada, RTX 6000 Ada"),
    sm(90, (11, 8), [2048, 32, 228, 227], Some(64), "H100, H20, H200, H800, GH200"),
    sm(100, (12, 7), [2048, 32, 228, 227], Some(64), "B200, B100, GB200"),
    sm(103, (12, 9), [2048, 32, 228, 227], Some(32), "B300, GB300"),
    sm(107, (13, 4), [1024, 16, 228, 227], Some(16), "Rubin, Vera Rubin"),
    sm(110, (12, 7), [1536, 24, 228, 227], Some(24), "Jetson Thor, Jetson T4000, Jetson T5000"),
    sm(120, (12, 8), [1536, 24, 100, 99], Some(24), "RTX 5090, RTX 5050, RTX 5060, RTX 5070, RTX 5080, RTX PRO 2000, RTX PRO 4000, RTX PRO 4500, RTX PRO 5000, RTX PRO 6000"),
    sm(121, (12, 9), [1536, 24, 100, 99], Some(24), "DGX Spark, GB10"),
];

/// The SMs that most users have.
pub(super) const COMMON: [u32; 9] = [70, 75, 80, 86, 89, 90, 100, 120, 121];

/// Stands for any GPU that is not released yet: only PTX without a suffix reaches it.
pub(crate) const FUTURE: u32 = 990;

/// CUDA 13.0 renamed sm_101 to sm_110.
pub(crate) fn current_number(number: u32) -> u32 {
    if number == 101 { 110 } else { number }
}

pub(crate) fn find(number: u32) -> Option<&'static Sm> {
    SMS.iter().find(|sm| sm.number == current_number(number))
}

/// The SM itself or, for one that we do not know, the closest below it.
pub(crate) fn nearest(number: u32) -> &'static Sm {
    let at_or_below = SMS.iter().rfind(|sm| sm.number <= current_number(number));
    at_or_below.unwrap_or(&SMS[0])
}

/// What a report says of an SM that `find` does not know.
pub(crate) fn caveat(number: u32) -> String {
    let limits = nearest(number).number;
    format!(
        "sm_{number} is newer than this version's tables: it follows the general load rules, with sm_{limits}'s limits"
    )
}

/// Whether `number` is a known SM or could be a newer one.
pub(crate) fn is_plausible(number: u32) -> bool {
    find(number).is_some() || (100..300).contains(&number)
}
