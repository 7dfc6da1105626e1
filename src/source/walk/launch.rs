//! Launches, and the conditions under which they are made.

use super::Walker;
use super::locals::{NamedKernel, Operand};
use crate::source::definition::Meaning;
use crate::source::facts::{Folded, identifier};
use crate::source::gpu_test::asks_the_gpu;
use crate::source::launches::{Instance, Launch, Why};
use crate::source::opt_in::OptIn;
use crate::source::program::has_opt_in;
use crate::source::symbols::Defined;
use crate::source::syntax::Syntax;
use crate::source::template::Segment;
use crate::source::tokens::{called_names, words};
use crate::source::trace::{Launched, Reason};
use crate::source::value::{Atom, Value};

pub(super) const CONFIGURATION: &str = "cudaLaunchConfig_t";
pub(super) const CONFIGURATION_MEMBERS: [&str; 4] =
    ["gridDim", "blockDim", "dynamicSmemBytes", "stream"];

/// A variable that may hold more kernels than this holds an unknown one.
const MAX_ALTERNATIVES: usize = 32;
/// Only this much of a condition is searched for a test of the GPU.
const LONGEST_TEST: usize = 1 << 10;

/// Whether a call takes the address of a `cudaLaunchConfig_t` first, and leaves it as it is.
pub(super) fn reads_configuration(name: &str) -> bool {
    name.starts_with("cudaLaunchKernelEx")
}

fn sizes(block: &Operand, size: impl Fn(&Value) -> Option<i64>) -> [Option<i64>; 3] {
    match block {
        Operand::Dim3(sizes) => sizes.each_ref().map(size),
        _ => [None; 3],
    }
}

/// One of the things between `<<<` and `>>>`, as written and as evaluated.
type LaunchArgument = (String, Operand);

impl Walker<'_> {
    /// Records a launch, or what prepares one; false if the call is neither.
    pub(super) fn launch(&mut self, node: Syntax, name: &str, arguments: &[Syntax]) -> bool {
        let chevrons = node.launch_configuration().zip(node.field("function"));
        let (kernel, settings, passed) = match (chevrons, name, arguments) {
            (Some((settings, kernel)), ..) => {
                (kernel, self.settings(&settings.children()), arguments)
            }
            (
                _,
                "cudaLaunchKernel" | "cudaLaunchCooperativeKernel",
                [kernel, grid, block, list, rest @ ..],
            ) => {
                self.evaluate(*list);
                (*kernel, self.settings(&[&[*grid, *block], rest].concat()), &[][..])
            }
            (_, _, [configuration, kernel, passed @ ..]) if reads_configuration(name) => (
                *kernel,
                self.configured(configuration.addressed().unwrap_or(*configuration)),
                passed,
            ),
            (_, "cudaFuncSetAttribute", &[kernel, attribute, bytes])
                if has_opt_in(attribute.text()) =>
            {
                self.opt_in(kernel.uncast(), bytes);
                return true;
            }
            (_, "memset", [target, ..]) => return self.clear_configuration(*target),
            _ => return false,
        };
        let kernel = kernel.uncast();
        self.record_launch(node, kernel.addressed().unwrap_or(kernel).uncast(), settings, passed);
        self.evaluate_all(passed);
        true
    }

    fn opt_in(&mut self, kernel: Syntax, bytes: Syntax) {
        if self.muted || self.trace.is_dead(self.guard) {
            return;
        }
        let bytes = self.quietly(|walker| walker.number(bytes)).constant();
        let named = |it: NamedKernel| OptIn {
            kernel: Some(identifier(&it.name).into()),
            arguments: it.arguments,
            bytes,
        };
        let calls = match self.launched_kernels(kernel.addressed().unwrap_or(kernel).uncast()) {
            Some(kernels) => kernels.into_iter().map(named).collect(),
            None => vec![OptIn { kernel: None, arguments: Vec::new(), bytes }],
        };
        self.trace.opt_ins.extend(calls.into_iter().map(|call| (self.frame.id, call)));
    }

    /// False if this is not the address of a configuration.
    fn clear_configuration(&mut self, target: Syntax) -> bool {
        let slot = target.addressed().and_then(|name| self.locals.find(name.text()));
        let slot =
            slot.filter(|&slot| self.locals.variable(slot).type_name.contains(CONFIGURATION));
        slot.inspect(|&slot| self.locals.set(slot, Operand::Unknown)).is_some()
    }

    fn settings(&mut self, written: &[Syntax]) -> Vec<LaunchArgument> {
        let setting = |(index, &node): (usize, &Syntax)| {
            let type_name = if index < 2 { "dim3" } else { "auto" };
            (node.spelling(), self.quietly(|walker| walker.initialise(type_name, node)))
        };
        written.iter().enumerate().map(setting).collect()
    }

    fn configured(&mut self, configuration: Syntax) -> Vec<LaunchArgument> {
        let mut record = match self.quietly(|walker| walker.evaluate(configuration)) {
            Operand::Record(record) => record,
            _ => Default::default(),
        };
        let name = configuration.spelling();
        let is_known = !record.is_empty();
        // A configuration starts as zeros, and most leave this member so.
        let unset = |member| match member {
            "dynamicSmemBytes" if is_known => Operand::Number(Value::from(0)),
            _ => Operand::Unknown,
        };
        let setting = |member| {
            (format!("{name}.{member}"), record.remove(member).unwrap_or_else(|| unset(member)))
        };
        CONFIGURATION_MEMBERS.map(setting).into()
    }

    fn record_launch(
        &mut self,
        node: Syntax,
        target: Syntax,
        settings: Vec<LaunchArgument>,
        passed: &[Syntax],
    ) {
        let (Some(here), [grid, block, rest @ ..]) = (self.spot(node), &settings[..]) else {
            return;
        };
        // A macro's arguments often rule out some of its launches, and those are none to a reader.
        if node.offset().is_none() && self.trace.is_dead(self.guard) {
            return;
        }
        let extent = |(text, operand): &LaunchArgument| {
            let [x, y, z] = sizes(operand, Value::constant);
            Folded { text: text.clone(), value: x.zip(y).zip(z).map(|((x, y), z)| [x, y, z]) }
        };
        let dynamic_shared = rest.first().map(|(text, operand)| Folded {
            text: text.clone(),
            value: if let Operand::Number(bytes) = operand { bytes.constant() } else { None },
        });
        let mut instance = Instance {
            axes: sizes(&block.1, Value::constant),
            largest_axes: sizes(&block.1, |size| self.trace.atoms.ceiling(size)),
            dynamic_shared: dynamic_shared.as_ref().and_then(|bytes| bytes.value),
            shared_doubt: dynamic_shared
                .as_ref()
                .filter(|it| it.value.is_none())
                .map(|it| Why::RunTimeShared(it.text.clone())),
            doubt: self.doubt(),
            ..Instance::default()
        };
        if instance.block().is_none() {
            let why = if self.is_hidden(&block.1) { Why::HiddenBlock } else { Why::RunTimeBlock };
            instance.block_doubt = Some(why(block.0.clone()));
        }
        let mut launch = Launch {
            kernel: target.spelling(),
            position: here.position,
            function: String::new(),
            template_arguments: Vec::new(),
            grid: extent(grid),
            block: extent(block),
            dynamic_shared,
            stream: rest.get(1).map(|(text, _)| text.clone()),
            unchecked: None,
            instances: vec![instance],
        };
        let Some(kernels) = self.launched_kernels(target) else {
            self.note_call(node, target.named().0);
            launch.instances[0].doubt = Some(Why::ThroughVariable(launch.kernel.clone()));
            return self.trace.launches.push(Launched { spot: here, launch });
        };
        for kernel in kernels {
            let mut launch = Launch {
                kernel: kernel.name,
                template_arguments: kernel.written,
                ..launch.clone()
            };
            self.note_call(node, identifier(&launch.kernel));
            let mut arguments: Vec<Operand> = kernel.arguments.iter().map(Operand::from).collect();
            if let [only] = self.symbols.named(identifier(&launch.kernel)).functions[..] {
                self.deduce(&only.function.signature, &mut arguments, passed);
            }
            let instance = &mut launch.instances[0];
            instance.arguments = arguments.iter().map(Operand::argument).collect();
            instance.doubt = instance.doubt.take().or(kernel.doubt);
            // A kernel that a caller hands to a general launcher is launched, to a reader, where it is named.
            let spot = if kernel.spot.frame < here.frame { kernel.spot } else { here };
            self.trace.launches.push(Launched { spot, launch });
        }
    }

    /// `None` for a variable, or any other expression, whose value is not known.
    fn launched_kernels(&mut self, target: Syntax) -> Option<Vec<NamedKernel>> {
        if let Operand::Kernels(mut kernels) = self.quietly(|walker| walker.evaluate(target)) {
            let guards = self.trace.guards_from(self.guard).unwrap_or_default();
            let conditions: Vec<Value> =
                guards.into_iter().map(|guard| guard.condition.clone()).collect();
            let ruled_out: Vec<Value> =
                conditions.iter().map(|holds| self.trace.atoms.not(holds)).collect();
            kernels.retain(|kernel| {
                !kernel.chosen_if.iter().any(|condition| ruled_out.contains(condition))
            });
            return Some(kernels).filter(|kernels| !kernels.is_empty());
        }
        // A name that no source defines can still be that of a compiled kernel.
        let path = Segment::path(target.text())?;
        let named = self.symbols.named(&path.last()?.name);
        let is_variable = named.functions.is_empty()
            && named.definitions.iter().any(|found| found.meaning != Meaning::Alias);
        (!is_variable && self.locals.find(&path[0].name).is_none())
            .then(|| vec![self.kernel(&path, Some(target))])
    }

    pub(super) fn either_kernel(
        &mut self,
        condition: &Value,
        yes: Vec<NamedKernel>,
        no: Vec<NamedKernel>,
    ) -> Operand {
        let mut all = Vec::new();
        for (condition, kernels) in
            [(condition.clone(), yes), (self.trace.atoms.not(condition), no)]
        {
            for mut kernel in kernels {
                kernel.chosen_if.push(condition.clone());
                all.push(kernel);
            }
        }
        if all.len() <= MAX_ALTERNATIVES { Operand::Kernels(all) } else { Operand::Unknown }
    }

    /// Marks the kernels among which an `#if`, or a test of the GPU, has chosen.
    pub(super) fn chosen_by(
        &self,
        test: Syntax,
        condition: &Value,
        mut operand: Operand,
    ) -> Operand {
        if let Operand::Kernels(kernels) = &mut operand
            && condition.constant().is_none()
        {
            let doubt = match test.kind().starts_with("preproc") {
                true => Some(Why::UnderIf),
                false => self.asks_the_gpu(test).then(|| Why::GpuTest(test.spelling())),
            };
            kernels
                .iter_mut()
                .for_each(|kernel| kernel.doubt = kernel.doubt.take().or(doubt.clone()));
        }
        operand
    }

    /// Notes the call of a function that leads to a launch.
    pub(super) fn note_launcher(&mut self, name: &str, is_in_sight: bool) {
        if !self.on_device && !self.muted && self.program.launches(name) {
            let doubt = self.doubt();
            self.trace.launcher_calls.push((name.into(), doubt));
            self.trace.out_of_sight.extend((!is_in_sight).then(|| name.into()));
        }
    }

    /// Whether only constants that are not known keep a block from being one.
    fn is_hidden(&self, block: &Operand) -> bool {
        let Operand::Dim3(sizes) = block else { return false };
        let has = |test: &dyn Fn(&Atom) -> bool| {
            sizes.iter().any(|size| self.trace.atoms.mentions(size, test))
        };
        has(&|atom| matches!(atom, Atom::Hidden(_)))
            && !has(&|atom| !matches!(atom, Atom::Hidden(_) | Atom::Apply(..) | Atom::Select(_)))
    }

    /// Why what happens here may not happen on every GPU.
    pub(super) fn doubt(&self) -> Option<Why> {
        let Some(guards) = self.trace.guards_from(self.guard) else {
            return Some(Why::TooIntricate);
        };
        if self.trace.is_dead(self.guard) {
            return Some(Why::NeverMade);
        }
        if guards.iter().any(|guard| guard.reason == Reason::Compiled) {
            return Some(Why::UnderIf);
        }
        guards.iter().find(|guard| guard.asks_the_gpu).map(|guard| Why::GpuTest(guard.text.clone()))
    }

    /// Whether host code reads like a test of the GPU, or uses a variable that came from one.
    pub(super) fn asks_the_gpu(&self, node: Syntax) -> bool {
        if self.on_device || node.kind() == "lambda_expression" {
            return false;
        }
        let text = &node.text()[..node.text().floor_char_boundary(LONGEST_TEST)];
        let mut variables = words(text).filter_map(|word| self.locals.find(word));
        variables.any(|slot| self.locals.variable(slot).is_of_the_gpu)
            || asks_the_gpu(text)
            || called_names(text).any(|name| self.is_gpu_query(name))
    }

    /// Whether a function, such as `tma_supported`, is there to answer a question about the GPU.
    fn is_gpu_query(&self, name: &str) -> bool {
        let named = self.symbols.named(name);
        *named.asks_the_gpu.get_or_init(|| {
            let is_query = |found: &Defined| {
                let is_short = found.code().len() <= LONGEST_TEST;
                (is_short || found.function.signature.return_type == "bool")
                    && asks_the_gpu(found.code())
            };
            let name = name.to_ascii_lowercase();
            named.functions.is_empty() && (name.contains("support") || name.contains("available"))
                || named.functions.iter().any(is_query)
        })
    }

    /// After `TORCH_CHECK(prop.major >= 9)`, only some GPUs are left.
    pub(super) fn assume_checked(&mut self, node: Syntax, name: &str, arguments: &[Syntax]) {
        let is_check =
            ["CHECK", "ASSERT", "ENFORCE", "assert"].iter().any(|part| name.contains(part));
        let Some(&test) = arguments.first().filter(|_| is_check && self.spot(node).is_some())
        else {
            return;
        };
        // The status of a runtime call says nothing of which GPU there is.
        let is_status = test.text().starts_with("cu") && test.text().contains('(');
        if !is_status && self.asks_the_gpu(test) {
            let holds = self.trace.atoms.unknown();
            self.assume(&holds, Reason::Returned, test);
        }
    }
}
