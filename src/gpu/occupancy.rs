//! How many blocks of a kernel fit on one SM, by the hardware's allocation rules.

use super::table::{self, Sm};
use super::{Device, Gfx};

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
    /// Of each wave, on AMD's GPUs.
    pub scalar_registers: u32,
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
        if let Some(gfx) = self.device.gfx {
            return self.on_amd(gfx);
        }
        let sm = table::nearest(self.device.sm);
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

    /// As clang works it out. Its warps are the waves of one SIMD, and a compute unit has four of those.
    fn on_amd(self, gfx: Gfx) -> Occupancy {
        const SIMDS: u32 = 4;
        let chip = gfx.limits();
        let max_warps = chip.waves_per_simd;
        let waves = self.block_size.div_ceil(chip.wave).max(1);
        let by_scalars = match self.scalar_registers {
            _ if chip.wave == 32 => max_warps,
            ..=80 => 10,
            81..=88 => 9,
            89..=100 => 8,
            _ => 7,
        };
        let registers =
            self.registers.clamp(1, chip.registers + 1).next_multiple_of(chip.register_step);
        let by_registers = (chip.registers / registers).min(by_scalars);
        // Radeons pair their compute units.
        let units = if chip.wave == 32 && gfx.name() != "1250" { 2 } else { 1 };
        let fits =
            self.block_size <= MAX_BLOCK_SIZE && self.shared_bytes <= self.max_shared_bytes();
        let blocks = [
            (Limiter::Warps, Some(if fits { SIMDS * max_warps / waves } else { 0 })),
            (Limiter::Shared, (units * chip.shared_kb * 1024).checked_div(self.shared_bytes)),
            (Limiter::Blocks, (waves > 1).then_some(16 * units)),
        ];
        let mut limits = vec![(Limiter::Registers, by_registers)];
        let mut active_blocks = SIMDS * by_registers / waves;
        for (limiter, blocks) in blocks {
            limits.extend(
                blocks.map(|blocks| (limiter, blocks.saturating_mul(waves).div_ceil(SIMDS))),
            );
            active_blocks = active_blocks.min(blocks.unwrap_or(u32::MAX));
        }
        let active_warps = limits.iter().map(|it| it.1).min().unwrap_or(0);
        let limiters = limits.iter().filter(|it| it.1 == active_warps).map(|it| it.0).collect();
        Occupancy { active_blocks, active_warps, max_warps, limiters }
    }

    /// The largest block that this kernel's registers allow.
    pub fn max_block_size(self) -> u32 {
        let fits = |&block_size: &u32| {
            Self { block_size, shared_bytes: 0, barriers: 0, ..self }.occupancy().active_blocks > 0
        };
        (1..=MAX_BLOCK_SIZE / WARP).rev().map(|warps| warps * WARP).find(fits).unwrap_or(0)
    }

    /// The most that a block can have on this SM, once the host has opted in.
    pub fn max_shared_bytes(self) -> u32 {
        1024 * self
            .device
            .gfx
            .map_or(table::nearest(self.device.sm).block_shared_kb, |gfx| gfx.limits().shared_kb)
    }

    /// The most registers, fewer than now, with which `good_enough` holds.
    pub fn registers_for(self, good_enough: impl Fn(&Occupancy) -> bool) -> Option<u32> {
        let most = if self.device.gfx.is_some() { 512 } else { MAX_REGISTERS };
        (1..self.registers.min(most + 1))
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
                device: Device::sm(number(0)),
                registers: number(1),
                shared_bytes: number(2) + number(3),
                block_size: number(4),
                barriers: 0,
                scalar_registers: 0,
            };
            let found = launch.occupancy();
            assert_eq!(found.active_blocks, number(5), "{row}");
            assert_eq!(found.limiter_names().join(","), cells[6], "{row}");
            assert_eq!(launch.max_block_size(), number(7), "{row}");
        }
    }

    #[test]
    fn reproduces_clangs_answers_for_amd() {
        let rows: Vec<_> =
            include_str!("../../tests/data/amd-occupancy.tsv").lines().skip(1).collect();
        assert_eq!(rows.len(), 1280);
        for row in rows {
            let cells: Vec<_> = row.split('\t').collect();
            let [registers, scalar_registers, shared_bytes, block_size, waves] =
                [1, 2, 3, 4, 5].map(|at| cells[at].parse().unwrap());
            let device = Device::amd(Gfx::parse(cells[0]).unwrap());
            let launch = LaunchNeeds {
                device,
                block_size,
                registers,
                shared_bytes,
                barriers: 0,
                scalar_registers,
            };
            assert_eq!(launch.occupancy().active_warps, waves, "{row}");
        }
    }

    #[test]
    fn barriers_limit_blocks_from_sm_90() {
        let launch = |sm| LaunchNeeds {
            device: Device::sm(sm),
            block_size: 32,
            registers: 16,
            shared_bytes: 0,
            barriers: 16,
            scalar_registers: 0,
        };
        assert_eq!(launch(90).occupancy().active_blocks, 4);
        assert_eq!(launch(80).occupancy().active_blocks, 32);
    }
}
