//! How many blocks of a kernel fit on one SM, by the hardware's allocation rules.

use super::Device;
use super::table::{self, Sm};

pub(crate) const MAX_BLOCK_SIZE: u32 = 1024;
pub(crate) const MAX_REGISTERS: u32 = 255;
pub(crate) const MAX_LOCAL_BYTES: u32 = 512 * 1024;
/// What a block may use unless the host opts in to more.
pub(crate) const DEFAULT_SHARED_BYTES: u32 = 48 * 1024;
const WARP: u32 = 32;

#[derive(Clone, Copy, Debug)]
pub(crate) struct LaunchNeeds {
    pub device: Device,
    pub block_size: u32,
    pub registers: u32,
    /// Static and dynamic, without the bytes that the system reserves.
    pub shared_bytes: u32,
    pub barriers: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Limiter {
    Warps,
    Registers,
    Shared,
    Blocks,
    Barriers,
}

impl Limiter {
    pub fn name(self) -> &'static str {
        match self {
            Self::Warps => "warps",
            Self::Registers => "registers",
            Self::Shared => "shared",
            Self::Blocks => "blocks",
            Self::Barriers => "barriers",
        }
    }
}

#[derive(Debug)]
pub(crate) struct Occupancy {
    pub active_blocks: u32,
    pub active_warps: u32,
    pub max_warps: u32,
    /// Every limit that equals `active_blocks`.
    pub limiters: Vec<Limiter>,
}

impl Occupancy {
    pub fn percent(&self) -> f64 {
        100.0 * f64::from(self.active_warps) / f64::from(self.max_warps)
    }

    pub fn limiter_names(&self) -> Vec<&'static str> {
        self.limiters.iter().map(|limiter| limiter.name()).collect()
    }
}

impl LaunchNeeds {
    pub fn occupancy(self) -> Occupancy {
        let sm = table::nearest(self.device.0);
        let max_warps = sm.threads / WARP;
        let by_warps = if self.block_size > MAX_BLOCK_SIZE { 0 } else { max_warps / self.warps() };
        let by_barriers = sm.barriers.and_then(|barriers| barriers.checked_div(self.barriers));
        let limits = [
            (Limiter::Warps, Some(by_warps)),
            (Limiter::Registers, self.blocks_by_registers(sm)),
            (Limiter::Shared, self.blocks_by_shared(sm)),
            (Limiter::Blocks, Some(sm.blocks)),
            (Limiter::Barriers, by_barriers),
        ];
        let active_blocks = limits.iter().filter_map(|(_, blocks)| *blocks).min().unwrap_or(0);
        let binding = limits.iter().filter(|(_, blocks)| *blocks == Some(active_blocks));
        Occupancy {
            active_blocks,
            active_warps: active_blocks * self.warps(),
            max_warps,
            limiters: binding.map(|(limiter, _)| *limiter).collect(),
        }
    }

    /// The largest block that this kernel's registers allow.
    pub fn max_block_size(self) -> u32 {
        let sm = table::nearest(self.device.0);
        let fits =
            |&block_size: &u32| Self { block_size, ..self }.blocks_by_registers(sm) != Some(0);
        (1..=MAX_BLOCK_SIZE / WARP).rev().map(|warps| warps * WARP).find(fits).unwrap_or(0)
    }

    /// The most that a block can have on this SM, once the host has opted in.
    pub fn max_shared_bytes(self) -> u32 {
        table::nearest(self.device.0).block_shared_kb * 1024
    }

    /// The most registers, fewer than now, with which `good_enough` holds.
    pub fn registers_for(self, good_enough: impl Fn(&Occupancy) -> bool) -> Option<u32> {
        (1..self.registers.min(MAX_REGISTERS + 1))
            .rev()
            .find(|&registers| good_enough(&Self { registers, ..self }.occupancy()))
    }

    fn warps(self) -> u32 {
        self.block_size.div_ceil(WARP).max(1)
    }

    fn blocks_by_registers(self, sm: &Sm) -> Option<u32> {
        let per_sm: u64 = if sm.number == 37 { 131_072 } else { 65_536 };
        let per_block = if matches!(sm.number, 32 | 53 | 62) { 32_768 } else { 65_536 };
        let partitions = if sm.number == 60 { 2 } else { 4 };
        let per_warp = (u64::from(self.registers) * u64::from(WARP)).next_multiple_of(256);
        let warps = u64::from(self.warps());
        if self.registers > MAX_REGISTERS + 1 || per_warp * warps.next_multiple_of(4) > per_block {
            return Some(0);
        }
        u32::try_from((per_sm / partitions).checked_div(per_warp)? * partitions / warps).ok()
    }

    fn blocks_by_shared(self, sm: &Sm) -> Option<u32> {
        if self.shared_bytes > self.max_shared_bytes() {
            return Some(0);
        }
        let (unit, reserved) = if sm.number < 80 { (256, 0) } else { (128, 1024) };
        (sm.shared_kb * 1024).checked_div((self.shared_bytes + reserved).next_multiple_of(unit))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reproduces_the_toolkit_calculator() {
        let rows: Vec<_> = include_str!("../../tests/data/occupancy.tsv").lines().skip(1).collect();
        assert_eq!(rows.len(), 1500);
        for row in rows {
            let cells: Vec<_> = row.split('\t').collect();
            let number = |at: usize| cells[at].trim_start_matches("sm_").parse::<u32>().unwrap();
            let launch = LaunchNeeds {
                device: Device(number(0)),
                registers: number(1),
                shared_bytes: number(2) + number(3),
                block_size: number(4),
                barriers: 0,
            };
            let found = launch.occupancy();
            assert_eq!(found.active_blocks, number(5), "{row}");
            assert_eq!(found.limiter_names().join(","), cells[6], "{row}");
            assert_eq!(launch.max_block_size(), number(7), "{row}");
        }
    }

    #[test]
    fn barriers_limit_blocks_from_sm_90() {
        let launch = |sm| LaunchNeeds {
            device: Device(sm),
            block_size: 32,
            registers: 16,
            shared_bytes: 0,
            barriers: 16,
        };
        assert_eq!(launch(90).occupancy().active_blocks, 4);
        assert_eq!(launch(80).occupancy().active_blocks, 32);
    }
}
