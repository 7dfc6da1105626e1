//! Packages by GPUs, and what the table cannot speak for.

use rayon::prelude::*;

use super::BuildCode;
use super::packages::Package;
use super::support::{Caution, Shortfall, Support};
use crate::gpu::driver::Driver;
use crate::gpu::{Gpu, Machine};
use crate::input::Place;
use crate::load::Status;

pub(crate) struct SupportTable<'a> {
    pub gpus: Vec<Gpu>,
    /// The driver that was asked about.
    pub driver: Option<Driver>,
    pub rows: Vec<SupportRow<'a>>,
    /// The files that may hold device code, and were not judged in full.
    pub unjudged: Vec<&'a Place>,
    /// The packages that were named or found, and have no device code at all.
    pub without_code: Vec<&'a Place>,
    /// Test data that could not be read.
    pub samples: &'a [Place],
    /// What `check` warns of among the files' imports.
    pub warnings: Vec<&'a str>,
}

pub(crate) struct SupportRow<'a> {
    pub package: &'a Package,
    /// Those with device code, or if it has none, with host code that asks something.
    pub files: Vec<&'a Place>,
    pub has_unjudged: bool,
    /// Whether it has no kernels, and compiles or loads some as it runs.
    pub makes_kernels: bool,
    /// `None` where it is for another processor.
    pub cells: Vec<Option<Support<'a>>>,
}

impl<'a> SupportRow<'a> {
    fn new(
        package: &'a Package,
        build_code: &'a BuildCode<'a>,
        machines: &[Machine],
        unjudged: &[&Place],
    ) -> Self {
        let build = build_code.build;
        let mut files: Vec<&Place> =
            package.files().map(|index| build_code.files[index].place()).collect();
        let mut makes_kernels = false;
        if files.is_empty() {
            // A loose library is likely to load the kernels that lie beside it.
            let is_alone = build.files().is_empty();
            for library in package.libraries.iter().flatten() {
                files.push(&library.place);
                let host = build.binaries()[library.binary].inventory.host.as_ref();
                let makes_some = build_code.links.needs(library.binary).makes_kernels;
                makes_kernels |= makes_some && (is_alone || package.owner.is_some())
                    || is_alone && host.is_some_and(|host| !host.driver_imports.is_empty());
            }
        }
        let has_unjudged =
            package.has_unjudged || files.iter().any(|file| unjudged.binary_search(file).is_ok());
        let cells = machines.iter().map(|&it| Support::of(package, build_code, it)).collect();
        Self { package, files, has_unjudged, makes_kernels, cells }
    }

    fn has_code(&self) -> bool {
        self.package.files().next().is_some()
    }

    /// `floors` are the oldest drivers of the packages with device code, one for each GPU.
    fn changes_an_answer(&self, floors: &[Option<Driver>]) -> bool {
        for (cell, &floor) in self.cells.iter().zip(floors) {
            let Some(cell) = cell else { continue };
            let is_stricter =
                floor.is_some() && (cell.status == Status::None || cell.driver() > floor);
            let has_remark = matches!(cell.shortfall, Some(Shortfall::CannotImport(..)))
                || !cell.absent.is_empty()
                || cell.cautions.iter().any(|it| matches!(it, Caution::Ptx(_)));
            if is_stricter || has_remark {
                return true;
            }
        }
        false
    }
}

impl<'a> SupportTable<'a> {
    pub fn new(build_code: &'a BuildCode<'a>, machines: &[Machine]) -> Self {
        let build = build_code.build;
        let unjudged = unjudged(build_code);
        let rows = build_code
            .packages()
            .all
            .par_iter()
            .map(|it| SupportRow::new(it, build_code, machines, &unjudged));
        let links = &build_code.links;
        let warnings =
            links.failures().filter(|it| !it.stops && links.needs(it.file).absent.is_empty());
        let mut table = Self {
            gpus: machines.iter().map(|machine| machine.gpu).collect(),
            driver: machines.first().and_then(|machine| machine.driver()),
            rows: rows.collect(),
            without_code: build.releases_without_code.iter().collect(),
            samples: &build.samples,
            warnings: warnings.map(|failure| failure.message.as_str()).collect(),
            unjudged,
        };
        table.drop_harmless_host_rows();
        table
    }

    /// The packages that speak for the GPU in this column.
    pub fn column(&self, column: usize) -> impl Iterator<Item = &Support<'a>> {
        self.rows.iter().filter_map(move |row| row.cells[column].as_ref())
    }

    /// How many have nothing for the GPU in this column.
    pub fn failing(&self, column: usize) -> usize {
        self.column(column).filter(|cell| cell.status == Status::None).count()
    }

    /// A package without device code keeps its row only if it makes kernels, or changes an answer.
    fn drop_harmless_host_rows(&mut self) {
        let mut floors = vec![None; self.gpus.len()];
        for row in self.rows.iter().filter(|row| row.has_code()) {
            for (floor, cell) in floors.iter_mut().zip(&row.cells) {
                *floor = cell.as_ref().and_then(Support::driver).max(*floor);
            }
        }
        self.rows
            .retain(|row| row.has_code() || row.makes_kernels || row.changes_an_answer(&floors));
    }
}

fn unjudged<'a>(build_code: &'a BuildCode<'a>) -> Vec<&'a Place> {
    let build = build_code.build;
    let mut places = Vec::new();
    for file in &build_code.files {
        let is_opaque =
            file.sets.iter().any(|it| it.opaque.is_some() && !file.links_at_run_time(it));
        if is_opaque || file.file.inventory.images().any(|image| image.unknown_form().is_some()) {
            places.push(file.place());
        }
    }
    places.extend(build.unopened.iter().map(|(place, _)| place));
    places.extend(build.amd().filter(|_| !build.skips_amd).map(|(place, _)| place));
    places.extend(build.unreadable.iter().map(|(place, _)| place));
    places.sort();
    places.dedup();
    places
}
