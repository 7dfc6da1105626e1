//! Builds the listing of each file, in three passes over all of them.
//!
//! A kernel is judged at the template arguments and the block size that its launches give it, so
//! launches come first. Plain host functions are walked, then the templates that no caller reached,
//! and last the kernels. For `k<128><<<n, 128>>>()`, the kernel `k` is walked with 128 for both.

use std::collections::{BTreeSet, HashMap, HashSet};

use rayon::prelude::*;

use crate::budget::Budget;
use crate::cuda_words::{has_cuda, has_host_marks};
use crate::facts::{self, Pattern, Synchronisation, identifier};
use crate::files::SourceFile;
use crate::gather::{Sightings, launch_in_macro};
use crate::hazards::{self, Hazard, Keepers, WarpAccess};
use crate::kernels::{self, Instances};
use crate::listing::Listing;
use crate::mentions;
use crate::outline::{FunctionDefinition, Outline};
use crate::program::{Program, has_launch};
use crate::sources::Sources;
use crate::symbols::{Defined, Headers, Symbols};
use crate::syntax::Snippet;
use crate::threads::Footprint;
use crate::trace::{Action, Trace};
use crate::walk::{Context, LaunchValues, Side, walk};

/// Calls are matched by name, which says little once this many functions of a file share it.
const MAX_OVERLOADS: usize = 16;

/// Which functions to parse.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AnalysisMode {
    /// Those that lead to a launch.
    Launches,
    /// All that hold CUDA, with their hazards.
    Full,
}

/// What the analyses of all files share.
struct Shared<'a> {
    program: &'a Program<'a>,
    /// For each of the sources that holds CUDA.
    symbols: HashMap<&'a str, &'a Symbols<'a>>,
    mode: AnalysisMode,
}

/// One file, part-way through.
struct Analysis<'a> {
    file: &'a SourceFile,
    outline: &'a Outline,
    symbols: &'a Symbols<'a>,
    shared: &'a Shared<'a>,
    budget: Budget,
    listing: Listing,
    callers: HashMap<String, BTreeSet<String>>,
    sightings: Sightings<'a>,
    /// With their paths, since a call can lead into another file.
    hazards: Vec<(String, Hazard)>,
    keepers: Keepers,
}

impl Sources {
    /// The listing of each file, or why it has none, in the order of [`Self::files`].
    pub fn analyse(&self, mode: AnalysisMode) -> Vec<Result<Listing, String>> {
        let headers = Headers::new(self);
        let files: Vec<_> = self.files.par_iter().filter_map(with_outline).collect();
        let included: Vec<_> = self.headers.par_iter().filter_map(with_outline).collect();
        let outlines: Vec<&Outline> =
            files.iter().chain(&included).map(|&(_, outline)| outline).collect();
        let program = Program::new(&outlines);
        let symbols: Vec<Symbols> =
            files.par_iter().map(|(file, _)| Symbols::new(file, &headers)).collect();
        let paths = files.iter().map(|(file, _)| file.path.as_str());
        let shared = Shared { program: &program, symbols: paths.zip(&symbols).collect(), mode };

        let mut analyses = Vec::new();
        let budgets = Budget::share_out(files.iter().map(|&(file, _)| file));
        for (index, budget) in budgets.into_iter().enumerate() {
            let (file, outline) = files[index];
            analyses.push(Analysis::new(file, outline, &symbols[index], &shared, budget));
        }
        let mut sightings = Sightings::default();
        analyses.par_iter_mut().for_each(Analysis::read_plain_functions);
        collect_sightings(&mut analyses, &mut sightings);
        analyses.par_iter_mut().for_each(|analysis| analysis.read_templates(&sightings));
        collect_sightings(&mut analyses, &mut sightings);
        let kernels: Vec<Defined> = analyses.iter().flat_map(Analysis::kernels).collect();
        let uses = if mode == AnalysisMode::Full { sightings.kernel_uses() } else { Vec::new() };
        let instances = kernels::instances(uses, &shared.symbols, &kernels);
        analyses.par_iter_mut().for_each(|analysis| analysis.read_kernels(&instances));
        collect_sightings(&mut analyses, &mut sightings);

        let mut hazards: HashMap<String, Vec<Hazard>> = HashMap::new();
        let mut keepers = Keepers::new();
        for analysis in &mut analyses {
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
        let mut results = Vec::new();
        for file in &self.files {
            if let Some(listing) = listings.remove(file.path.as_str()) {
                results.push(Ok(listing));
            } else if has_cuda(file)
                && let Err(reason) = file.outline()
            {
                results.push(Err(reason.clone()));
            } else {
                results.push(Ok(Listing::default()));
            }
        }
        results
    }
}

fn with_outline(file: &SourceFile) -> Option<(&SourceFile, &Outline)> {
    if has_cuda(file) { Some((file, file.outline().ok()?)) } else { None }
}

fn collect_sightings<'a>(analyses: &mut [Analysis<'a>], all: &mut Sightings<'a>) {
    for analysis in analyses {
        all.absorb(std::mem::take(&mut analysis.sightings));
    }
}

impl<'a> Analysis<'a> {
    fn new(
        file: &'a SourceFile,
        outline: &'a Outline,
        symbols: &'a Symbols<'a>,
        shared: &'a Shared<'a>,
        budget: Budget,
    ) -> Self {
        Self {
            file,
            outline,
            symbols,
            shared,
            budget,
            listing: Listing::default(),
            callers: HashMap::new(),
            sightings: Sightings::default(),
            hazards: Vec::new(),
            keepers: Keepers::new(),
        }
    }

    /// Reads the functions that are neither kernels nor templates, and the explicit instantiations.
    fn read_plain_functions(&mut self) {
        for function in &self.outline.functions {
            let context = self.context(function);
            if context.side != Side::Kernel && !function.is_template() {
                self.read(context, &[]);
            }
        }
        for mention in &self.outline.mentions {
            let program = self.shared.program;
            if let Some(block) =
                mentions::as_block(&mention.text, self.symbols, program, &mut self.budget)
                && let Some(body) = Snippet::block(&block, None)
            {
                let context = self.context(&mention.place);
                let mut trace =
                    walk(context, Some(&body), &LaunchValues::default(), &mut self.budget);
                self.sight(context, &mut trace);
            }
        }
        self.symbols.forget();
    }

    fn has_specifier(&self, function: &FunctionDefinition, keyword: &str) -> bool {
        function.signature.specifiers.iter().any(|word| self.symbols.spells(word, keyword))
    }

    fn side_of(&self, function: &FunctionDefinition) -> Side {
        if self.has_specifier(function, "__global__")
            || self.has_specifier(function, "__tile_global__")
        {
            Side::Kernel
        } else if !self.has_specifier(function, "__device__") {
            Side::Host
        } else if self.has_specifier(function, "__host__") {
            Side::Both
        } else {
            Side::Device
        }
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
        let side = self.side_of(function);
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
                LaunchValues {
                    arguments: kernels::arguments_for(kernel, &[]),
                    ..LaunchValues::default()
                },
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
    fn read(&mut self, context: Context<'a>, instances: &[(LaunchValues, &str)]) {
        let Context { defined, side, .. } = context;
        let is_linted = self.shared.mode == AnalysisMode::Full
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
        let as_written =
            LaunchValues { arguments: Vec::new(), axes: kernels::agreed_axes(instances) };
        let mut trace = walk(context, body.as_ref(), &as_written, &mut self.budget);
        let is_listed = is_listed || trace.launches.iter().any(|launched| launched.spot.frame == 0);
        self.sight(context, &mut trace);
        let mut is_judged_as_written = instances.is_empty();
        for (given, seen_from) in instances.iter().filter(|_| is_linted) {
            if *given == as_written || !self.budget.spend(defined.code().len()) {
                is_judged_as_written = true;
                continue;
            }
            let symbols = self.shared.symbols.get(seen_from).copied().unwrap_or(self.symbols);
            let context = Context { symbols, ..context };
            let trace = walk(context, body.as_ref(), given, &mut self.budget);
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
        let signature = &context.defined.function.signature;
        let name = context.defined.name();
        let position = self.file.position(signature.at);
        let listing = &mut self.listing;
        if trace.partial {
            listing.partly_parsed.push(position);
        }
        listing.memory_operations.append(&mut trace.memory_operations);
        for event in trace.events.into_iter().filter(|event| event.spot.frame == 0) {
            if let Action::Wait { call, scope } = event.action {
                listing.synchronisations.push(Synchronisation {
                    call,
                    position: event.spot.position,
                    function: name.clone(),
                    scope,
                });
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
            if let Some(at) = found.macro_at
                && has_launch(&found.text)
                && !expanded_macros.contains(name)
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
    let mut classed = Vec::new();
    for access in accesses {
        if access.event.spot.frame != 0 {
            continue;
        }
        let region = &trace.regions[access.element.region];
        classed.push(facts::Access {
            array: region.name.clone(),
            position: access.event.spot.position,
            space: region.space,
            mode: access.mode,
            pattern: access.footprint.as_ref().map_or(Pattern::Unknown, Footprint::pattern),
        });
    }
    classed.sort_by_key(|access| access.position);
    classed
}
