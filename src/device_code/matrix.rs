//! Files by GPUs.

use rayon::prelude::*;

use super::{BuildCode, FileCode};
use crate::gpu::{Drivers, Gpu, Machine};
use crate::input::Place;
use crate::load::{Spared, Tally, load_copies};

#[derive(Default)]
pub(crate) struct Matrix {
    pub gpus: Vec<Gpu>,
    pub rows: Vec<MatrixRow>,
}

pub(crate) struct MatrixRow {
    pub place: Place,
    pub kernels: usize,
    pub cells: Vec<MatrixCell>,
}

#[derive(Default)]
pub(crate) struct MatrixCell {
    pub all: Tally,
    /// Where one kernel that loads covers a GPU, only those that are as good as the best.
    pub judged: Tally,
}

impl Matrix {
    /// `is_judged_whole` says of a file whether one kernel that loads covers a GPU.
    pub fn new(
        build_code: &BuildCode,
        gpus: Vec<Gpu>,
        drivers: Drivers,
        is_judged_whole: impl Fn(&FileCode) -> bool + Sync,
    ) -> Self {
        let row = |file| MatrixRow::of(file, &gpus, drivers, is_judged_whole(file));
        Self { rows: build_code.files.par_iter().map(row).collect(), gpus }
    }
}

impl MatrixRow {
    fn of(file: &FileCode, gpus: &[Gpu], drivers: Drivers, is_judged_whole: bool) -> Self {
        let kernels = file.count_by_code(file.sets.iter());
        let library = file.host.library();
        let mut cells = Vec::new();
        for &gpu in gpus {
            let machine = Machine::new(gpu, drivers);
            let best = file.host.best_of(library, machine).filter(|_| is_judged_whole);
            let mut cell = MatrixCell::default();
            for (copies, &count) in &kernels {
                let Some(loading) = load_copies(copies, &file.host, machine) else { continue };
                if loading.spared.is_some_and(Spared::is_uncounted) {
                    continue;
                }
                cell.all.count(loading, count);
                if best.is_none_or(|best| library.speaks(&copies[0], loading, best)) {
                    cell.judged.count(loading, count);
                }
            }
            cells.push(cell);
        }
        Self { place: file.place().clone(), kernels: file.kernel_count(), cells }
    }
}
