//! Builds the listing of each file.

use std::collections::{BTreeSet, HashMap, HashSet};

use rayon::prelude::*;

use super::allowance::Allowance;
use super::cuda_words::{has_cuda, has_host_marks};
use super::facts::{self, Pattern, Synchronisation, identifier};
use super::files::{SourceFile, Unreadable};
use super::gather::{Sightings, launch_in_macro};
use super::hazards::{self, Hazard, Keepers, WarpAccess};
use super::kernels::{self, Instances};
use super::listing::Listing;
use super::mentions;
use super::outline::{FunctionDefinition, Outline};
use super::program::{Program, has_launch};
use super::sources::Sources;
use super::symbols::{Defined, Headers, Symbols};
use super::syntax::Snippet;
use super::threads::Footprint;
use super::trace::{Action, Trace};
use super::walk::{Context, Given, Side, walk};

/// Calls are matched by name, which says little once this many functions of a file share it.
const MAX_OVERLOADS: usize = 16;

/// Which functions to parse.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scrutiny {
    /// Those that lead to a launch.
    Launches,
    Everything,
}

/// What the analyses of all files share.
struct Shared<'a> {
    program: &'a Program<'a>,
    /// For each of the sources that holds CUDA.
    symbols: HashMap<&'a str, &'a Symbols<'a>>,
    scrutiny: Scrutiny,
}

/// One file, part-way through.
struct Analysis<'a> {
    file: &'a SourceFile,
    outline: &'a Outline,
    symbols: &'a Symbols<'a>,
    shared: &'a Shared<'a>,
    allowance: Allowance,
    listing: Listing,
    callers: HashMap<String, BTreeSet<String>>,
    sightings: Sightings<'a>,
    /// With their paths, since a call can lead into another file.
    hazards: Vec<(String, Hazard)>,
    keepers: Keepers,
}

impl Sources {
    /// The listing of each file, in the order of [`Self::files`].
    pub fn analyse(&self, scrutiny: Scrutiny) -> Vec<Result<Listing, Unreadable>> {
        let headers = Headers::new(self.files.iter().chain(&self.headers));
        let outlined = |file| has_cuda(file).then(|| Some((file, file.outline().ok()?))).flatten();
        let files: Vec<(&SourceFile, &Outline)> =
            self.files.par_iter().filter_map(outlined).collect();
        let included: Vec<_> = self.headers.par_iter().filter_map(outlined).collect();
        let outlines: Vec<&Outline> =
            files.iter().chain(&included).map(|&(_, outline)| outline).collect();
        let program = Program::new(&outlines);
        let symbols: Vec<Symbols> =
            files.par_iter().map(|(file, _)| Symbols::new(file, &headers)).collect();
        let paths = files.iter().map(|(file, _)| file.path.as_str());
        let shared = Shared { program: &program, symbols: paths.zip(&symbols).collect(), scrutiny };

        // Launches come first, since a kernel is judged at the arguments and the block size that they give it.
        let allowances = Allowance::share_out(files.iter().map(|&(file, _)| file));
        let start = |((&(file, outline), symbols), allowance)| {
            Analysis::start(file, outline, symbols, &shared, allowance)
        };
        let mut analyses: Vec<Analysis> =
            files.par_iter().zip(&symbols).zip(allowances).map(start).collect();
        let mut sightings = Sightings::default();
        analyses.iter_mut().for_each(|one| sightings.absorb(std::mem::take(&mut one.sightings)));
        analyses.par_iter_mut().for_each(|analysis| analysis.read_templates(&sightings));
        analyses.iter_mut().for_each(|one| sightings.absorb(std::mem::take(&mut one.sightings)));
        let kernels: Vec<Defined> = analyses.iter().flat_map(Analysis::kernels).collect();
        let uses =
            if scrutiny == Scrutiny::Everything { sightings.kernel_uses() } else { Vec::new() };
        let instances = kernels::instances(uses, &shared.symbols, &kernels);
        analyses.par_iter_mut().for_each(|analysis| analysis.read_kernels(&instances));

        let mut hazards: HashMap<String, Vec<Hazard>> = HashMap::new();
        let mut keepers = Keepers::new();
        for analysis in &mut analyses {
            sightings.absorb(std::mem::take(&mut analysis.sightings));
            keepers.extend(analysis.keepers.drain());
            for (path, hazard) in analysis.hazards.drain(..) {
                hazards.entry(path).or_default().push(hazard);
            }
        }
        let mut launches = sightings.launches(self.files.iter().chain(&self.headers));
        let mut listings = HashMap::new();
        for mut analysis in analyses {
            let path = analysis.file.path.as_str();
            analysis.listing.launches = launches.remove(path).unwrap_or_default();
            analysis.listing.hazards = hazards.remove(path).unwrap_or_default();
            listings.insert(path, analysis.finish(&sightings.expanded_macros, &keepers));
        }
        let listing = |file: &SourceFile| match listings.remove(file.path.as_str()) {
            Some(listing) => Ok(listing),
            None => match has_cuda(file).then(|| file.outline()) {
                Some(Err(reason)) => {
                    Err(Unreadable { path: file.path.clone(), reason: reason.clone() })
                }
                _ => Ok(Listing::default()),
            },
        };
        self.files.iter().map(listing).collect()
    }
}

impl<'a> Analysis<'a> {
    /// Reads the functions that are neither kernels nor templates, and the explicit instantiations.
    fn start(
        file: &'a SourceFile,
        outline: &'a Outline,
        symbols: &'a Symbols<'a>,
        shared: &'a Shared<'a>,
        allowance: Allowance,
    ) -> Self {
        let (listing, callers, sightings, hazards, keepers) = Default::default();
        let mut analysis = Self {
            file,
            outline,
            symbols,
            shared,
            allowance,
            listing,
            callers,
            sightings,
            hazards,
            keepers,
        };
        for function in &outline.functions {
            let context = analysis.context(function);
            if context.side != Side::Kernel && !function.is_template() {
                analysis.read(context, &[]);
            }
        }
        for mention in &outline.mentions {
            let block =
                mentions::as_block(&mention.text, symbols, shared.program, &mut analysis.allowance);
            if let Some(body) = block.and_then(|block| Snippet::block(&block, None)) {
                let context = analysis.context(&mention.place);
                let mut trace =
                    walk(context, Some(&body), &Given::default(), &mut analysis.allowance);
                analysis.sight(context, &mut trace);
            }
        }
        symbols.forget();
        analysis
    }

    fn read_templates(&mut self, so_far: &Sightings) {
        for function in self.outline.functions.iter().filter(|function| function.is_template()) {
            let context = self.context(function);
            if context.side != Side::Kernel {
                let follows_launchers = !so_far.is_always_entered(context.defined);
                self.read(Context { follows_launchers, ..context }, &[]);
            }
        }
        self.symbols.forget();
    }

    fn context(&self, function: &'a FunctionDefinition) -> Context<'a> {
        let has = |keyword| {
            function.signature.specifiers.iter().any(|word| self.symbols.spells(word, keyword))
        };
        let side =
            match (has("__global__") || has("__tile_global__"), has("__device__"), has("__host__"))
            {
                (true, ..) => Side::Kernel,
                (_, true, true) => Side::Both,
                (_, true, false) => Side::Device,
                _ => Side::Host,
            };
        let defined = Defined { file: self.file, outline: self.outline, function };
        Context {
            defined,
            symbols: self.symbols,
            program: self.shared.program,
            side,
            follows_launchers: true,
        }
    }

    fn kernels(&self) -> Vec<Defined<'a>> {
        let all = self.outline.functions.iter().map(|function| self.context(function));
        all.filter(|context| context.side == Side::Kernel).map(|context| context.defined).collect()
    }

    fn read_kernels(&mut self, instances: &Instances<'a>) {
        for kernel in self.kernels() {
            let unlaunched = [(
                Given { arguments: kernels::arguments_for(kernel, &[]), ..Given::default() },
                kernel.id().0,
            )];
            let instances = instances.get(&kernel.id()).map_or(&unlaunched[..], Vec::as_slice);
            self.read(self.context(kernel.function), instances);
        }
        self.symbols.forget();
    }

    fn sight(&mut self, context: Context<'a>, trace: &mut Trace) {
        self.sightings.add(context.defined, trace, |path| self.shared.symbols.contains_key(path));
    }

    /// Lists a function as it is written, and lints it at each of its instances or, with none, as it is written.
    fn read(&mut self, context: Context<'a>, instances: &[(Given, &str)]) {
        let (defined, side) = (context.defined, context.side);
        let is_linted = self.shared.scrutiny == Scrutiny::Everything
            && (side != Side::Host
                || has_host_marks(
                    self.file.text.get(defined.function.body.clone()).unwrap_or_default(),
                ));
        let is_listed = is_linted || has_launch(defined.code());
        if !is_listed
            && (side != Side::Host
                || !self.shared.program.launches(&defined.function.signature.name))
        {
            return;
        }
        let body = defined.parse();
        let as_written = Given { arguments: Vec::new(), axes: kernels::agreed_axes(instances) };
        let mut trace = walk(context, body.as_ref(), &as_written, &mut self.allowance);
        let is_listed = is_listed || trace.launches.iter().any(|launched| launched.spot.frame == 0);
        self.sight(context, &mut trace);
        let mut is_judged_as_written = instances.is_empty();
        for (given, seen_from) in instances.iter().filter(|_| is_linted) {
            if *given == as_written || !self.allowance.spend(defined.code().len()) {
                is_judged_as_written = true;
                continue;
            }
            let symbols = self.shared.symbols.get(seen_from).copied().unwrap_or(self.symbols);
            let context = Context { symbols, ..context };
            let trace = walk(context, body.as_ref(), given, &mut self.allowance);
            self.hazards.extend(hazards::find(
                context,
                body.as_ref(),
                &trace,
                &WarpAccess::all(&trace),
            ));
        }
        let accesses = WarpAccess::all(&trace);
        if is_linted && is_judged_as_written {
            self.hazards.extend(hazards::find(context, body.as_ref(), &trace, &accesses));
        }
        self.keepers.extend(hazards::kept_parameters(defined, &trace));
        if is_listed {
            let accesses = classed(&trace, &accesses);
            self.list(context, trace, accesses);
        }
    }

    fn list(&mut self, context: Context, mut trace: Trace, accesses: Vec<facts::Access>) {
        let (signature, name) = (&context.defined.function.signature, context.defined.name());
        let position = self.file.position(signature.at);
        let listing = &mut self.listing;
        listing.partly_parsed.extend(trace.partial.then_some(position));
        listing.memory_operations.append(&mut trace.memory_operations);
        for event in trace.events.into_iter().filter(|event| event.spot.frame == 0) {
            if let Action::Wait { call, scope } = event.action {
                let (position, function) = (event.spot.position, name.clone());
                listing.synchronisations.push(Synchronisation { call, position, function, scope });
            }
        }
        let calls: BTreeSet<String> = trace.calls.into_iter().collect();
        for callee in &calls {
            self.callers.entry(callee.clone()).or_default().insert(name.clone());
        }
        if context.side == Side::Host {
            return;
        }
        listing.functions.push(facts::FunctionFacts {
            name,
            position,
            kernel: context.side == Side::Kernel,
            return_type: signature.return_type.clone(),
            template_parameters: signature
                .template
                .as_ref()
                .map(|template| template.iter().map(|parameter| parameter.text.clone()).collect()),
            parameters: signature.parameters.iter().map(Into::into).collect(),
            inline: signature.is_inline(),
            launch_bounds: trace.launch_bounds,
            calls: calls.into_iter().collect(),
            called_by: None,
            shared_arrays: trace.shared_arrays,
            loops: trace.own_loops,
            branches: trace.branches,
            accesses,
            fully_parsed: !trace.partial,
        });
    }

    fn finish(self, expanded_macros: &HashSet<String>, keepers: &Keepers) -> Listing {
        let mut listing = self.listing;
        for (name, found) in self.outline.macros() {
            if let Some(at) = found
                .macro_at
                .filter(|_| has_launch(&found.text) && !expanded_macros.contains(name))
            {
                listing.launches.push(launch_in_macro(name, self.file.position(at)));
            }
        }
        listing.functions.sort_by_key(|function| function.position);
        listing.partly_parsed.sort();
        listing.launches.sort_by_key(|launch| launch.position);
        listing.memory_operations.sort_by_key(|operation| operation.position);
        listing.synchronisations.sort_by_key(|point| point.position);
        let mut overloads: HashMap<String, usize> = HashMap::new();
        for function in &listing.functions {
            *overloads.entry(identifier(&function.name).into()).or_default() += 1;
        }
        for function in &mut listing.functions {
            let name = identifier(&function.name);
            let callers = self.callers.get(name).into_iter().flatten();
            function.called_by =
                (overloads[name] <= MAX_OVERLOADS).then(|| callers.cloned().collect());
        }
        hazards::settle(self.file, &mut listing.hazards, keepers);
        listing.summarise();
        listing
    }
}

/// The accesses that are written in the function itself.
fn classed(trace: &Trace, accesses: &[WarpAccess]) -> Vec<facts::Access> {
    let own = accesses.iter().filter(|access| access.event.spot.frame == 0);
    let classed = own.map(|access| facts::Access {
        array: trace.regions[access.element.region].name.clone(),
        position: access.event.spot.position,
        space: trace.regions[access.element.region].space,
        mode: access.mode,
        pattern: access.footprint.as_ref().map_or(Pattern::Unknown, Footprint::pattern),
    });
    let mut classed: Vec<_> = classed.collect();
    classed.sort_by_key(|access| access.position);
    classed
}
