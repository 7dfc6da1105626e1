//! The oldest `driver` that a build passes without `gpus`.

use crate::device_code::BuildCode;
use crate::gpu::driver::Driver;
use crate::gpu::{Drivers, Gpu, Machine};
use crate::load::{Floor, Loading, Obstacle, load, load_kernel};

/// One floor holds for every file, since an override would cancel a `--driver` given later.
pub(super) struct DraftFloor {
    pub floor: Floor,
    /// The driver for a GPU that needs no PTX, if that is an older one.
    pub without_ptx: Option<Driver>,
}

impl DraftFloor {
    pub fn of(build_code: &BuildCode) -> Option<Self> {
        let floor = oldest_passing(build_code, true)?;
        let without_ptx = oldest_passing(build_code, false).map(|it| it.driver);
        Some(Self { floor, without_ptx: without_ptx.filter(|&older| older < floor.driver) })
    }
}

/// Starts at the oldest driver on which anything loads, and rises while something asks for more. Which
/// variants are held to a driver depends on that driver, so the highest need is not the answer.
fn oldest_passing(build_code: &BuildCode, with_ptx: bool) -> Option<Floor> {
    let counts = |it: &Loading| with_ptx || !it.image.is_some_and(|image| image.target.is_ptx());
    let reaching = loadings(build_code, Drivers::Any).into_iter().filter(counts);
    let mut floor = reaching.filter(|it| it.reach().is_some()).map(|it| it.floor).min()?;
    loop {
        let mut unmet = Vec::new();
        for loading in loadings(build_code, Drivers::From(floor.driver)).into_iter().filter(counts)
        {
            let need = match loading.obstacle {
                Some(Obstacle::OldDriver { need, .. }) => need,
                _ => loading.outlived_cubin(),
            };
            unmet.extend(need.filter(|need| need.driver() > floor.driver));
        }
        let Some(need) = unmet.into_iter().min_by_key(|need| need.driver()) else {
            return Some(floor);
        };
        floor = Floor { driver: need.driver(), need: Some(need) };
    }
}

/// Of all the code and all the host binaries that any GPU relies on.
fn loadings(build_code: &BuildCode, drivers: Drivers) -> Vec<Loading> {
    let mut all = Vec::new();
    for file in &build_code.files {
        for gpu in file.possible_gpus() {
            for code in &file.facts.codes {
                all.extend(load_kernel([code], &file.host, Machine::new(gpu, drivers)));
            }
        }
    }
    for host in
        build_code.hosts.iter().filter(|host| !host.has_code && host.file.facts.need.is_some())
    {
        all.extend(Gpu::known().map(|gpu| load(None, &host.file, Machine::new(gpu, drivers))));
    }
    all.retain(|loading| loading.spared.is_none());
    all
}
