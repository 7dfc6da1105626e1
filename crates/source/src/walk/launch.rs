//! Launches, and the conditions under which they are made.
//!
//! A launch that cannot fit a GPU is a fault only if the host would make it there. In
//! `if (prop.major >= 9) k<<<grid, 1024>>>()`, the condition asks about the GPU, so the launch is
//! recorded with a doubt, and can give no finding.

use super::Walker;
use super::locals::{NamedKernel, Operand};
use crate::definition::Meaning;
use crate::facts::{Folded, identifier};
use crate::gpu_test::asks_the_gpu;
use crate::launches::{Instance, Launch, SkipReason};
use crate::opt_in::OptIn;
use crate::program::has_opt_in;
use crate::symbols::Defined;
use crate::syntax::Syntax;
use crate::template::Segment;
use crate::tokens::{called_names, words};
use crate::trace::{Launched, Reason};
use crate::value::{Atom, Value};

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
struct LaunchArgument {
    text: String,
    value: Operand,
}

impl LaunchArgument {
    fn extent(&self) -> Folded<[i64; 3]> {
        let value = match sizes(&self.value, Value::constant) {
            [Some(x), Some(y), Some(z)] => Some([x, y, z]),
            _ => None,
        };
        Folded { text: self.text.clone(), value }
    }

    fn bytes(&self) -> Folded {
        let value = if let Operand::Number(bytes) = &self.value { bytes.constant() } else { None };
        Folded { text: self.text.clone(), value }
    }
}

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
        let Some(kernels) = self.launched_kernels(kernel.addressed().unwrap_or(kernel).uncast())
        else {
            let call = OptIn { kernel: None, arguments: Vec::new(), bytes };
            return self.trace.opt_ins.push((self.frame.id, call));
        };
        for NamedKernel { name, arguments, .. } in kernels {
            let call = OptIn { kernel: Some(identifier(&name).into()), arguments, bytes };
            self.trace.opt_ins.push((self.frame.id, call));
        }
    }
    /// False if this is not the address of a configuration.
    fn clear_configuration(&mut self, target: Syntax) -> bool {
        if let Some(name) = target.addressed()
            && let Some(slot) = self.locals.find(name.text())
            && self.locals.variable(slot).type_name.contains(CONFIGURATION)
        {
            self.locals.set(slot, Operand::Unknown);
            return true;
        }
        false
    }

    fn settings(&mut self, written: &[Syntax]) -> Vec<LaunchArgument> {
        let mut settings = Vec::new();
        for (index, &node) in written.iter().enumerate() {
            let type_name = if index < 2 { "dim3" } else { "auto" };
            let value = self.quietly(|walker| walker.initialise(type_name, node));
            settings.push(LaunchArgument { text: node.spelling(), value });
        }
        settings
    }

    fn configured(&mut self, configuration: Syntax) -> Vec<LaunchArgument> {
        let mut record = match self.quietly(|walker| walker.evaluate(configuration)) {
            Operand::Record(record) => record,
            _ => Default::default(),
        };
        let name = configuration.spelling();
        let is_known = !record.is_empty();
        let mut settings = Vec::new();
        for member in CONFIGURATION_MEMBERS {
            let value = match record.remove(member) {
                Some(value) => value,
                // A configuration starts as zeros, and most leave this member so.
                None if is_known && member == "dynamicSmemBytes" => Operand::Number(Value::from(0)),
                None => Operand::Unknown,
            };
            settings.push(LaunchArgument { text: format!("{name}.{member}"), value });
        }
        settings
    }
    fn record_launch(
        &mut self,
        node: Syntax,
        target: Syntax,
        settings: Vec<LaunchArgument>,
        passed: &[Syntax],
    ) {
        let Some(here) = self.spot(node) else { return };
        let [grid, block, rest @ ..] = &settings[..] else { return };
        // A macro's arguments often rule out some of its launches, and those are none to a reader.
        if node.offset().is_none() && self.trace.is_dead(self.guard) {
            return;
        }
        let dynamic_shared = rest.first().map(LaunchArgument::bytes);
        let mut instance = Instance {
            axes: sizes(&block.value, Value::constant),
            largest_axes: sizes(&block.value, |size| self.trace.atoms.ceiling(size)),
            doubt: self.doubt(),
            ..Instance::default()
        };
        if let Some(bytes) = &dynamic_shared {
            instance.dynamic_shared = bytes.value;
            if bytes.value.is_none() {
                instance.shared_doubt = Some(SkipReason::RunTimeShared(bytes.text.clone()));
            }
        }
        if instance.block().is_none() {
            let text = block.text.clone();
            instance.block_doubt = Some(if self.is_hidden(&block.value) {
                SkipReason::HiddenBlock(text)
            } else {
                SkipReason::RunTimeBlock(text)
            });
        }
        let mut launch = Launch {
            kernel: target.spelling(),
            position: here.position,
            function: String::new(),
            template_arguments: Vec::new(),
            grid: grid.extent(),
            block: block.extent(),
            dynamic_shared,
            stream: rest.get(1).map(|stream| stream.text.clone()),
            unchecked: None,
            instances: vec![instance],
        };
        let Some(kernels) = self.launched_kernels(target) else {
            self.note_call(node, target.named().0);
            launch.instances[0].doubt = Some(SkipReason::ThroughVariable(launch.kernel.clone()));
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
            let conditions =
                Vec::from_iter(guards.into_iter().map(|guard| guard.condition.clone()));
            for holds in conditions {
                let ruled_out = self.trace.atoms.not(&holds);
                kernels.retain(|kernel| !kernel.chosen_if.contains(&ruled_out));
            }
            return (!kernels.is_empty()).then_some(kernels);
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
            let mut doubt = None;
            if test.kind().starts_with("preproc") {
                doubt = Some(SkipReason::UnderIf);
            } else if self.asks_the_gpu(test) {
                doubt = Some(SkipReason::GpuTest(test.spelling()));
            }
            for kernel in kernels {
                kernel.doubt = kernel.doubt.take().or(doubt.clone());
            }
        }
        operand
    }

    /// Notes the call of a function that leads to a launch.
    pub(super) fn note_launcher(&mut self, name: &str, is_in_sight: bool) {
        if !self.on_device && !self.muted && self.program.launches(name) {
            let doubt = self.doubt();
            self.trace.launcher_calls.push((name.into(), doubt));
            if !is_in_sight {
                self.trace.out_of_sight.push(name.into());
            }
        }
    }

    /// Whether only constants that are not known keep a block from being one.
    fn is_hidden(&self, block: &Operand) -> bool {
        let Operand::Dim3(sizes) = block else { return false };
        let atoms = &self.trace.atoms;
        let mut has_hidden = false;
        for size in sizes {
            if atoms.mentions(size, &|atom| {
                !matches!(atom, Atom::Hidden(_) | Atom::Apply(..) | Atom::Select(_))
            }) {
                return false;
            }
            has_hidden |= atoms.mentions(size, &|atom| matches!(atom, Atom::Hidden(_)));
        }
        has_hidden
    }

    /// Why what happens here may not happen on every GPU.
    pub(super) fn doubt(&self) -> Option<SkipReason> {
        let Some(guards) = self.trace.guards_from(self.guard) else {
            return Some(SkipReason::TooIntricate);
        };
        if self.trace.is_dead(self.guard) {
            return Some(SkipReason::NeverMade);
        }
        if guards.iter().any(|guard| guard.reason == Reason::Compiled) {
            return Some(SkipReason::UnderIf);
        }
        guards
            .iter()
            .find(|guard| guard.asks_the_gpu)
            .map(|guard| SkipReason::GpuTest(guard.text.clone()))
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
            let name = name.to_ascii_lowercase();
            named.functions.is_empty() && (name.contains("support") || name.contains("available"))
                || named.functions.iter().any(is_a_test_of_the_gpu)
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

fn is_a_test_of_the_gpu(found: &Defined) -> bool {
    let is_short = found.code().len() <= LONGEST_TEST;
    (is_short || found.function.signature.return_type == "bool") && asks_the_gpu(found.code())
}
