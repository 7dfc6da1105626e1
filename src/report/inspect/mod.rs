//! The inventory itself, filtered and sorted.

mod code;
pub(crate) mod csv;
mod hosts;
pub(crate) mod json;
mod labels;
pub(crate) mod source;
pub(crate) mod text;

use std::cmp::Reverse;
use std::collections::HashSet;

use rayon::prelude::*;

use crate::device_code::matrix::Matrix;
use crate::device_code::{BuildCode, FileCode, Row};
use crate::gpu::SmSelector;
use crate::input::Build;
use crate::inventory::resource::Resource;
use crate::inventory::{Function, Image};
use crate::names::Name;
use crate::policy::KernelGlob;

pub(crate) struct Inspection<'a> {
    pub build: &'a Build,
    pub build_code: &'a BuildCode<'a>,
    /// Its rows are in the order of the build's files.
    pub matrix: Matrix,
    pub kernels: &'a [KernelGlob],
    pub sm: &'a [SmSelector],
    pub sort: Option<Sort>,
    pub sources: &'a [SourceView],
}

/// A CUDA source file, already filtered.
pub(crate) struct SourceView {
    pub path: String,
    pub listing: cudagate_source::Listing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Sort {
    Registers,
    Local,
    Shared,
    #[value(alias = "spill-instructions")]
    Spills,
    Code,
    Constant,
    Parameters,
    /// The number of instantiations
    Count,
    Name,
}

impl Sort {
    /// `None` for a sort that is not by a figure of one function.
    fn figure(self, function: &Function) -> Option<u64> {
        match self {
            Self::Registers => Resource::Registers.of(function),
            Self::Local => Resource::Local.of(function),
            Self::Shared => Resource::Shared.of(function),
            Self::Spills => Resource::Spills.of(function),
            Self::Code => Resource::Code.of(function),
            Self::Constant => function.constant_bytes.map(u64::from),
            Self::Parameters => function.parameter_bytes.map(u64::from),
            Self::Count | Self::Name => None,
        }
    }
}

/// The functions that are stubs, by their addresses.
struct Stubs(HashSet<*const Function>);

impl Stubs {
    fn has(&self, function: &Function) -> bool {
        self.0.contains(&std::ptr::from_ref(function))
    }
}

impl<'a> Inspection<'a> {
    fn stubs(&self) -> Stubs {
        let rows = self.build_code.files.iter().flat_map(FileCode::rows).filter(Row::is_stub);
        Stubs(rows.map(|row| std::ptr::from_ref(row.function)).collect())
    }

    fn shows_image(&self, image: &Image) -> bool {
        self.sm.is_empty()
            || image.arch.is_some_and(|arch| self.sm.iter().any(|selector| selector.matches(arch)))
    }

    fn shows_name(&self, name: &Name) -> bool {
        self.kernels.is_empty() || self.kernels.iter().any(|glob| glob.matches(name))
    }

    /// The names that the filters leave, each matched once and in parallel.
    fn shown_names(&self, will_print_all: bool) -> HashSet<&'a Name> {
        let images = self.build.files().iter().flat_map(|file| file.inventory.images());
        let functions = images
            .filter(|image| self.shows_image(image))
            .flat_map(|image| image.functions.iter().flatten());
        let names: HashSet<&Name> = functions.map(|function| &function.name).collect();
        let shown: HashSet<&Name> =
            names.into_par_iter().filter(|name| self.shows_name(name)).collect();
        if will_print_all {
            // Each name keeps its demangled form, so the printing thread finds it ready.
            shown.par_iter().for_each(|name| _ = name.demangled());
        }
        shown
    }

    fn shown_rows(&self) -> Vec<Row<'a>> {
        let names = self.shown_names(false);
        let rows = self.build_code.files.iter().flat_map(FileCode::rows);
        rows.filter(|row| self.shows_image(row.slot.image) && names.contains(&row.function.name))
            .collect()
    }

    /// The largest figure first; without `--sort`, as they are.
    fn sorted<T>(&self, mut items: Vec<T>, function: impl Fn(&T) -> &Function) -> Vec<T> {
        match self.sort {
            Some(Sort::Name) => {
                items.sort_by(|a, b| function(a).name.demangled().cmp(function(b).name.demangled()))
            }
            Some(sort) => items.sort_by_key(|item| Reverse(sort.figure(function(item)))),
            None => {}
        }
        items
    }
}
