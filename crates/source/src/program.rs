//! What all the sources together say of a name: whether it is a kernel's, and whether calling it leads to a launch.

use std::collections::{HashMap, HashSet};

use rayon::prelude::*;

use crate::files::SourceFile;
use crate::outline::Outline;
use crate::tokens::{TokenKind, called_names, is_macro_name, tokenize, words};

const LAUNCH_MARKS: &[&str] = &["<<<", "<< <", "cudaLaunchKernel", "cudaLaunchCooperativeKernel"];
/// The runtime's and the driver's names for the attribute that allows a block more than 48 KiB.
const OPT_INS: &[&str] = &[
    "cudaFuncAttributeMaxDynamicSharedMemorySize",
    "CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES",
];

pub fn has_launch(text: &str) -> bool {
    LAUNCH_MARKS.iter().any(|mark| text.contains(mark))
}

pub fn has_opt_in(text: &str) -> bool {
    OPT_INS.iter().any(|name| text.contains(name))
}

/// Whether the code of a file, and not just a comment, raises some kernel's limit on shared memory.
pub fn opts_in_to_shared_memory(file: &SourceFile) -> bool {
    has_opt_in(&file.text)
        && tokenize(&file.text).any(|token| {
            matches!(token.kind, TokenKind::Word | TokenKind::Directive) && has_opt_in(token.text)
        })
}

#[derive(Default)]
pub struct Program<'a> {
    kernels: HashSet<&'a str>,
    /// The functions and macros that launch or opt in to shared memory, or call one that does.
    launchers: HashSet<&'a str>,
}

impl<'a> Program<'a> {
    pub fn new(outlines: &[&'a Outline]) -> Self {
        let mut program = Self::default();
        for outline in outlines {
            let kernels = outline.functions.iter().filter(|found| found.signature.may_be_kernel());
            program.kernels.extend(kernels.map(|kernel| kernel.signature.name.as_str()));
            program.kernels.extend(outline.declared_kernels.iter().map(String::as_str));
        }
        let bodies: Vec<(&str, bool, HashSet<&str>)> = outlines
            .par_iter()
            .flat_map_iter(|outline| host_bodies(outline))
            .map(|(name, body)| {
                // One macro may be handed to another, which then calls it.
                let macros = words(body).filter(|word| is_macro_name(word));
                (
                    name,
                    has_launch(body) || has_opt_in(body),
                    called_names(body).chain(macros).collect(),
                )
            })
            .collect();
        let mut callers: HashMap<&str, Vec<&str>> = HashMap::new();
        let mut found = Vec::new();
        for (name, launches, called) in bodies {
            found.extend(launches.then_some(name));
            for callee in called {
                callers.entry(callee).or_default().push(name);
            }
        }
        while let Some(name) = found.pop() {
            if program.launchers.insert(name) {
                found.extend(callers.remove(name).unwrap_or_default());
            }
        }
        program
    }

    pub fn is_kernel(&self, name: &str) -> bool {
        self.kernels.contains(name)
    }

    pub fn launches(&self, name: &str) -> bool {
        self.launchers.contains(name)
    }
}

/// The name and text of each macro, and of each function that the host may run.
pub fn host_bodies(outline: &Outline) -> impl Iterator<Item = (&str, &str)> {
    let functions = outline.functions.iter().filter(|function| {
        let signature = &function.signature;
        !signature.may_be_kernel() && (signature.has("__host__") || !signature.has("__device__"))
    });
    let functions = functions.filter_map(|function| {
        Some((function.signature.name.as_str(), outline.code.get(function.body.clone())?))
    });
    functions.chain(outline.macros().map(|(name, found)| (name, found.text.as_str())))
}
