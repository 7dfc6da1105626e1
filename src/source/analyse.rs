//! Builds the inventory of each file.

use std::collections::{BTreeSet, HashMap, HashSet};

use rayon::prelude::*;

use super::Sources;
use super::facts::{self, Inventory, Launch, Pattern, Synchronisation};
use super::files::{SourceFile, Unreadable};
use super::hazards::{self, WarpAccess};
use super::outline::{Function, Outline};
use super::symbols::{Headers, Symbols};
use super::syntax::Snippet;
use super::threads::{Footprint, MAX_BLOCK_THREADS};
use super::trace::Action;
use super::walk::{Context, Side, walk};

/// Calls are matched by name, which says little once this many functions of a file share it.
const MAX_OVERLOADS: usize = 16;
/// Every fact repeats its function's name, so a longer one is cut short.
const LONGEST_NAME: usize = 512;
/// Code with none of these words has nothing to list, and is not parsed.
const LAUNCH_MARKS: &[&str] = &["<<<", "<< <", "cudaLaunch"];
const HOST_MARKS: &[&str] =
    &["cudaM", "cudaFree", "cudaHostAlloc", "Synchronize", "cudaStreamWait", "__device__"];
const DEVICE_MARKS: &[&str] = &["global__", "DEVICE", "threadIdx"];

/// Which functions to parse.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scrutiny {
    /// Those that launch a kernel.
    Launches,
    Everything,
}

pub(super) fn has_cuda(file: &SourceFile) -> bool {
    [LAUNCH_MARKS, HOST_MARKS, DEVICE_MARKS].iter().any(|marks| has_any(&file.text, marks))
}

/// For each kernel, the block's size along the axes on which all its launches agree.
type Shapes = HashMap<String, [Option<i64>; 3]>;

/// One file, part-way through.
struct Analysis<'a> {
    file: &'a SourceFile,
    outline: &'a Outline,
    symbols: Symbols<'a>,
    scrutiny: Scrutiny,
    inventory: Inventory,
    callers: HashMap<String, BTreeSet<String>>,
}

impl Sources {
    /// The inventory of each file, in the order of [`Self::files`].
    pub fn analyse(&self, scrutiny: Scrutiny) -> Vec<Result<Inventory, Unreadable>> {
        let headers = Headers::new(self.files.iter().chain(&self.headers));
        // Launches come first, since a kernel is judged at the block size they give it.
        let mut analyses: Vec<_> =
            self.files.par_iter().map(|file| Analysis::start(file, &headers, scrutiny)).collect();
        let everywhere =
            shapes(analyses.iter().flatten().flatten().flat_map(Analysis::launches_of_other_files));
        let finish = |analysis: Option<Analysis>| {
            analysis.map(|analysis| analysis.finish(&everywhere)).unwrap_or_default()
        };
        analyses.par_drain(..).map(|analysis| analysis.map(finish)).collect()
    }
}

fn shapes<'a>(launches: impl Iterator<Item = &'a Launch>) -> Shapes {
    let mut shapes = Shapes::new();
    for launch in launches.filter(|launch| !launch.indirect) {
        let mut sizes = launch.block_axes.iter().flatten();
        let threads = sizes.try_fold(1i64, |threads, &size| {
            threads.checked_mul(size).filter(|threads| (1..=MAX_BLOCK_THREADS).contains(threads))
        });
        let axes = threads.map_or([None; 3], |_| launch.block_axes);
        let agreed = shapes.entry(launch.kernel_identifier().into()).or_insert(axes);
        *agreed = [0, 1, 2].map(|axis| agreed[axis].filter(|_| agreed[axis] == axes[axis]));
    }
    shapes
}

fn has_any(text: &str, marks: &[&str]) -> bool {
    marks.iter().any(|mark| text.contains(mark))
}

impl<'a> Analysis<'a> {
    /// Reads all but the kernels; `None` for a file with no CUDA in it.
    fn start(
        file: &'a SourceFile,
        headers: &Headers<'a>,
        scrutiny: Scrutiny,
    ) -> Result<Option<Self>, Unreadable> {
        if !has_cuda(file) {
            return Ok(None);
        }
        let outline = file
            .outline()
            .map_err(|reason| Unreadable { path: file.path.clone(), reason: reason.clone() })?;
        let mut analysis = Self {
            file,
            outline,
            symbols: Symbols::new(file, headers),
            scrutiny,
            inventory: Inventory::default(),
            callers: HashMap::new(),
        };
        for function in &outline.functions {
            let side = analysis.side(function);
            if side != Side::Kernel {
                analysis.read(function, side, [None; 3]);
            }
        }
        Ok(Some(analysis))
    }

    fn launches_of_other_files(&self) -> impl Iterator<Item = &Launch> {
        let kernels =
            self.outline.functions.iter().filter(|function| self.side(function) == Side::Kernel);
        let own: HashSet<&str> = kernels.map(|kernel| kernel.signature.name.as_str()).collect();
        self.inventory
            .launches
            .iter()
            .filter(move |launch| !own.contains(launch.kernel_identifier()))
    }

    fn finish(mut self, everywhere: &Shapes) -> Inventory {
        let here = shapes(self.inventory.launches.iter());
        for function in &self.outline.functions {
            if self.side(function) == Side::Kernel {
                let name = &function.signature.name;
                self.read(
                    function,
                    Side::Kernel,
                    here.get(name).or(everywhere.get(name)).copied().unwrap_or_default(),
                );
            }
        }
        let mut inventory = self.inventory;
        inventory.functions.sort_by_key(|function| function.position);
        inventory.partly_parsed.sort();
        inventory.launches.sort_by_key(|launch| launch.position);
        inventory.memory_operations.sort_by_key(|operation| operation.position);
        inventory.synchronisations.sort_by_key(|point| point.position);
        let identifier = |function: &facts::Function| {
            function.name.rsplit("::").next().unwrap_or_default().to_owned()
        };
        let mut overloads: HashMap<String, usize> = HashMap::new();
        for function in &inventory.functions {
            *overloads.entry(identifier(function)).or_default() += 1;
        }
        for function in &mut inventory.functions {
            let name = identifier(function);
            let callers = self.callers.get(&name).into_iter().flatten();
            function.called_by =
                (overloads[&name] <= MAX_OVERLOADS).then(|| callers.cloned().collect());
        }
        hazards::settle(self.file, &mut inventory.hazards);
        inventory.summarise();
        inventory
    }

    fn side(&self, function: &Function) -> Side {
        let has = |keyword| {
            function.signature.specifiers.iter().any(|word| self.symbols.spells(word, keyword))
        };
        match (has("__global__") || has("__tile_global__"), has("__device__"), has("__host__")) {
            (true, ..) => Side::Kernel,
            (_, true, true) => Side::Both,
            (_, true, false) => Side::Device,
            _ => Side::Host,
        }
    }

    fn read(&mut self, function: &Function, side: Side, axes: [Option<i64>; 3]) {
        let text = self.file.text.get(function.body.clone()).unwrap_or_default();
        let is_listed = self.scrutiny == Scrutiny::Everything
            && (side != Side::Host || has_any(text, HOST_MARKS));
        if !is_listed && !has_any(text, LAUNCH_MARKS) {
            return;
        }
        let signature = &function.signature;
        let mut name = [function.path(), vec![&signature.name]].concat().join("::");
        name.truncate(name.floor_char_boundary(LONGEST_NAME));
        name.shrink_to_fit();
        let context = Context {
            file: self.file,
            outline: self.outline,
            symbols: &self.symbols,
            function,
            name: &name,
            side,
        };
        let body = self
            .outline
            .code
            .get(function.body.clone())
            .and_then(|body| Snippet::block(body, Some(function.body.start)));
        let mut trace = walk(context, body.as_ref(), axes);
        let accesses = trace.accesses().map(|(_, event, element, mode)| WarpAccess {
            event,
            element,
            mode,
            footprint: Footprint::of(&trace, event, element),
        });
        let accesses: Vec<WarpAccess> = accesses.collect();

        let inventory = &mut self.inventory;
        inventory.hazards.extend(hazards::find(context, body.as_ref(), &trace, &accesses));
        let classed = accesses.iter().map(|access| facts::Access {
            array: trace.regions[access.element.region].name.clone(),
            position: access.event.position,
            space: trace.regions[access.element.region].space,
            mode: access.mode,
            pattern: access.footprint.as_ref().map_or(Pattern::Unknown, Footprint::pattern),
        });
        let mut accesses: Vec<_> = classed.collect();
        accesses.sort_by_key(|access| access.position);

        inventory.partly_parsed.extend(trace.partial.then(|| self.file.position(signature.at)));
        inventory.launches.append(&mut trace.launches);
        inventory.memory_operations.append(&mut trace.memory_operations);
        inventory.synchronisations.extend(trace.events.into_iter().filter_map(|event| {
            match event.action {
                Action::Wait { call, scope } => Some(Synchronisation {
                    call,
                    position: event.position,
                    function: name.clone(),
                    scope,
                }),
                _ => None,
            }
        }));
        let calls: BTreeSet<String> = trace.calls.into_iter().collect();
        for callee in &calls {
            self.callers.entry(callee.clone()).or_default().insert(name.clone());
        }
        if side == Side::Host {
            return;
        }
        inventory.functions.push(facts::Function {
            name,
            position: self.file.position(signature.at),
            kernel: side == Side::Kernel,
            return_type: signature.return_type.clone(),
            template_parameters: signature
                .template
                .as_ref()
                .map(|template| template.iter().map(|parameter| parameter.text.clone()).collect()),
            parameters: signature.parameters.clone(),
            inline: signature.is_inline(),
            launch_bounds: trace.launch_bounds,
            calls: calls.into_iter().collect(),
            called_by: None,
            shared_arrays: trace.shared_arrays,
            loops: trace.loops.len(),
            branches: trace.branches,
            accesses,
            fully_parsed: !trace.partial,
        });
    }
}
