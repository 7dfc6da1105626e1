//! Brings together what the walks of many functions saw of each launch.
//!
//! A launch is seen in the walk of its own function, and again in the walk of every caller that was followed into it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use crate::facts::{Folded, identifier};
use crate::files::{Position, SourceFile};
use crate::launches::{Instance, Launch, SkipReason};
use crate::opt_in::{OptIn, OptIns};
use crate::symbols::Defined;
use crate::template::Argument;
use crate::trace::{Launched, Trace};

/// A test of the GPU is seen through this many calls.
const MAX_CALLERS: usize = 8;

/// One walk's view of one launch.
struct Sighting<'a> {
    /// The file that lists the launch.
    path: String,
    launch: Launch,
    /// The function that the walk started from.
    root: Defined<'a>,
    /// The name of that function or, if it is an explicit instantiation, of the one that it instantiates.
    entry: String,
    /// The launch is written in the function that the walk started from.
    is_own: bool,
}

/// A kernel as it is launched, or only named, in the walk of a file.
pub struct KernelUse<'a> {
    pub seen_from: &'a str,
    pub identifier: String,
    pub arguments: Vec<Argument>,
    /// `None` if it is only named.
    pub axes: Option<[Option<i64>; 3]>,
}

#[derive(Default)]
pub struct Sightings<'a> {
    all: Vec<Sighting<'a>>,
    named: Vec<KernelUse<'a>>,
    /// The functions that some call was followed into.
    entered: HashSet<(String, usize)>,
    /// The names of those that some call could not be followed into.
    not_followed: HashSet<String>,
    /// And of those that are called as a method, or from a file that does not see their bodies.
    out_of_sight: HashSet<String>,
    /// For the name of each function that leads to a launch, who calls it and under which doubt.
    calls: BTreeMap<String, BTreeSet<(&'a str, Option<SkipReason>)>>,
    pub expanded_macros: HashSet<String>,
    /// Each with the function that the walk started from, and the name of the one that it stands in.
    opt_ins: Vec<(Defined<'a>, String, OptIn)>,
}

impl<'a> Sightings<'a> {
    /// Takes the launches of a trace. One in a header that is not among the sources is listed at the call that leads to it.
    pub fn add(&mut self, root: Defined<'a>, trace: &mut Trace, is_listed: impl Fn(&str) -> bool) {
        for Launched { spot, mut launch } in std::mem::take(&mut trace.launches) {
            let listed = trace.callers(spot).find(|spot| is_listed(&trace.frames[spot.frame].path));
            let (Some(listed), Some(outermost)) = (listed, trace.callers(spot).last()) else {
                continue;
            };
            let frame = &trace.frames[listed.frame];
            launch.position = listed.position;
            launch.function = frame.function.clone();
            if outermost != listed {
                launch.instances[0].caller =
                    Some((root.file.path.clone(), outermost.position.line));
            }
            let entered =
                trace.callers(spot).map(|spot| identifier(&trace.frames[spot.frame].function));
            let entry = entered.filter(|name| !name.is_empty()).last().unwrap_or_default().into();
            self.all.push(Sighting {
                path: frame.path.clone(),
                launch,
                root,
                entry,
                is_own: listed.frame == 0,
            });
        }
        for (frame, call) in trace.opt_ins.drain(..) {
            self.opt_ins.push((root, identifier(&trace.frames[frame].function).into(), call));
        }
        trace.named_kernels.sort();
        trace.named_kernels.dedup();
        for (name, arguments) in trace.named_kernels.drain(..) {
            let identifier = identifier(&name).into();
            self.named.push(KernelUse {
                seen_from: &root.file.path,
                identifier,
                arguments,
                axes: None,
            });
        }
        self.entered
            .extend(trace.frames.iter().skip(1).map(|frame| (frame.path.clone(), frame.at)));
        self.out_of_sight.extend(trace.out_of_sight.drain(..));
        self.not_followed.extend(trace.not_followed.drain(..));
        // An explicit instantiation is no call.
        for (callee, doubt) in
            trace.launcher_calls.drain(..).filter(|_| !root.function.body.is_empty())
        {
            if doubt != Some(SkipReason::NeverMade) {
                self.calls
                    .entry(callee)
                    .or_default()
                    .insert((&root.function.signature.name, doubt));
            }
        }
        self.expanded_macros.extend(trace.expanded.drain(..));
    }

    pub fn absorb(&mut self, other: Self) {
        self.all.extend(other.all);
        self.named.extend(other.named);
        self.opt_ins.extend(other.opt_ins);
        self.entered.extend(other.entered);
        self.out_of_sight.extend(other.out_of_sight);
        self.not_followed.extend(other.not_followed);
        for (callee, calls) in other.calls {
            self.calls.entry(callee).or_default().extend(calls);
        }
        self.expanded_macros.extend(other.expanded_macros);
    }

    /// Whether the walk of a function on its own says nothing that the walks of its callers do not say better.
    fn is_superseded(&self, sighting: &Sighting) -> bool {
        let instance = &sighting.launch.instances[0];
        let is_general = sighting.root.function.is_template()
            || instance.block_doubt.is_some()
            || instance.shared_doubt.is_some()
            || instance.why_unchecked().is_some();
        is_general && self.is_always_entered(sighting.root)
    }

    /// Whether a function is called, and every call was followed.
    pub fn is_always_entered(&self, defined: Defined) -> bool {
        let (path, at) = defined.id();
        let name = &defined.function.signature.name;
        // Another file can only call the instances of a template that are explicit.
        let has_other_callers = self.not_followed.contains(name)
            || !defined.function.is_template() && self.out_of_sight.contains(name);
        self.entered.contains(&(path.into(), at)) && !has_other_callers
    }

    /// The functions that are only ever called after a test of the GPU, each with one such test.
    fn only_for_some_gpus(&self) -> HashMap<&str, &SkipReason> {
        let mut found: HashMap<&str, &SkipReason> = HashMap::new();
        for _ in 0..MAX_CALLERS {
            for (callee, calls) in &self.calls {
                let mut tests = calls.iter().map(|(caller, doubt)| match doubt {
                    Some(test @ SkipReason::GpuTest(_)) => Some(test),
                    _ => found.get(caller).copied(),
                });
                if let Some(test) =
                    tests.next().flatten().filter(|_| tests.all(|test| test.is_some()))
                {
                    found.insert(callee, test);
                }
            }
        }
        found
    }

    /// The sightings of each launch, without those that are superseded unless there are no others.
    fn by_launch(&self) -> Vec<(&Sighting<'a>, Vec<&Sighting<'a>>)> {
        let mut groups: BTreeMap<_, Vec<&Sighting>> = BTreeMap::new();
        for sighting in &self.all {
            let Launch { position, kernel, template_arguments, .. } = &sighting.launch;
            // The use of one macro can hold several launches.
            let written: Vec<&str> =
                template_arguments.iter().map(|one| one.text.as_str()).collect();
            groups.entry((&sighting.path, position, kernel, written)).or_default().push(sighting);
        }
        let mut launches = Vec::new();
        for mut group in groups.into_values() {
            let as_written =
                group.iter().copied().find(|sighting| sighting.is_own).unwrap_or(group[0]);
            if group.iter().any(|sighting| !self.is_superseded(sighting)) {
                group.retain(|sighting| !self.is_superseded(sighting));
            }
            launches.push((as_written, group));
        }
        launches
    }

    pub fn kernel_uses(&mut self) -> Vec<KernelUse<'a>> {
        let mut uses = std::mem::take(&mut self.named);
        for sighting in self.by_launch().into_iter().flat_map(|(_, group)| group) {
            let Instance { arguments, axes, doubt, .. } = &sighting.launch.instances[0];
            if !matches!(doubt, Some(SkipReason::ThroughVariable(_) | SkipReason::NeverMade)) {
                uses.push(KernelUse {
                    seen_from: &sighting.root.file.path,
                    identifier: identifier(&sighting.launch.kernel).into(),
                    arguments: arguments.clone(),
                    axes: Some(*axes),
                });
            }
        }
        uses
    }

    /// The launches of each file.
    pub fn launches<'f>(
        &self,
        files: impl Iterator<Item = &'f SourceFile>,
    ) -> HashMap<&str, Vec<Launch>> {
        let understood =
            self.opt_ins.iter().map(|it| &it.1).chain(&self.expanded_macros).map(String::as_str);
        let calls = self.opt_ins.iter().filter(|(root, _, call)| {
            call.kernel.is_some() && call.bytes.is_some() && !root.function.is_template()
                || !self.is_always_entered(*root)
        });
        let opt_ins = OptIns::new(calls.map(|it| &it.2), &understood.collect(), files);
        let mut launches: HashMap<&str, Vec<Launch>> = HashMap::new();
        let only_for_some_gpus = self.only_for_some_gpus();
        for (as_written, group) in self.by_launch() {
            let instances = group.iter().map(|sighting| {
                let mut instance = sighting.launch.instances[0].clone();
                let test = only_for_some_gpus.get(sighting.entry.as_str());
                instance.doubt = instance.doubt.or(test.map(|&test| test.clone()));
                if instance.dynamic_shared > Some(0) {
                    instance.opted_in =
                        opt_ins.of(identifier(&sighting.launch.kernel), &instance.arguments);
                }
                instance
            });
            let mut launch = Launch { instances: instances.collect(), ..as_written.launch.clone() };
            launch.settle();
            launches.entry(&as_written.path).or_default().push(launch);
        }
        launches
    }
}

/// Stands for the launches in a macro that was never expanded.
pub fn launch_in_macro(name: &str, position: Position) -> Launch {
    let unknown = || Folded { text: String::new(), value: None };
    let instance = Instance { doubt: Some(SkipReason::InMacro), ..Instance::default() };
    let mut launch = Launch {
        kernel: name.into(),
        position,
        function: name.into(),
        template_arguments: Vec::new(),
        grid: unknown(),
        block: unknown(),
        dynamic_shared: None,
        stream: None,
        unchecked: None,
        instances: vec![instance],
    };
    launch.settle();
    launch
}
