//! The evidence in a finding on stubs.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::finding::Finding;
use super::templates::NAME_WIDTH;
use crate::device_code::{ImageSet, Kernel};
use crate::gpu::Target;
use crate::inventory::code::Class;
use crate::names::Name;
use crate::names::readable::shorten;
use crate::prose;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Stub {
    image: Target,
    class: Class,
    /// The oldest image in which the kernel is real.
    real: Option<Target>,
}

/// What one file's reported kernels do in place of their work.
#[derive(Default)]
pub(in crate::rules) struct Evidence<'a>(HashMap<(&'a Name, String), Stub>);

impl<'a> Evidence<'a> {
    /// `missing` is the GPU or image as the finding will list it.
    pub fn add(&mut self, set: &ImageSet, kernel: &Kernel<'a>, missing: String, image: Target) {
        let code = set.code(Some(kernel));
        if let Some(class) = code.candidate(image).and_then(|candidate| candidate.class) {
            let real = code.real_in().min();
            self.0.entry((kernel.name, missing)).or_insert(Stub { image, class, real });
        }
    }

    pub fn images(&self, finding: &Finding) -> BTreeSet<Target> {
        let mut images = BTreeSet::new();
        for kernel in &finding.kernels {
            let stubs =
                finding.missing.iter().filter_map(|it| self.0.get(&(&kernel.name, it.clone())));
            images.extend(stubs.map(|stub| stub.image));
        }
        images
    }

    /// Gives each kernel its image, and the finding a line for each of its largest templates.
    pub fn explain(&self, finding: &mut Finding) {
        let Some(missing) = finding.missing.first() else { return };
        let mut counts: BTreeMap<(String, Stub), usize> = BTreeMap::new();
        for kernel in &mut finding.kernels {
            let Some(&stub) = self.0.get(&(&kernel.name, missing.clone())) else { continue };
            kernel.image = Some(stub.image.to_string());
            *counts.entry((kernel.name.template().into(), stub)).or_default() += 1;
        }
        let mut counts: Vec<_> = counts.into_iter().collect();
        counts.sort_by_key(|&(_, count)| Reverse(count));

        finding.details = prose::first(
            5,
            "template",
            counts.iter().map(|((template, stub), count)| line(template, *stub, *count)),
        );
    }
}

fn line(template: &str, stub: Stub, count: usize) -> String {
    let template = shorten(template, NAME_WIDTH);
    let mut line = format!(
        "{:>5} × {template}: {} in {}",
        prose::number(count),
        stub.class.described(),
        stub.image
    );
    if let Some(real) = stub.real {
        line += &format!(", and works in {real}");
    }
    line
}
