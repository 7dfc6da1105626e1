//! Classes the kernels of one image. Only those that no shortcut shows to be real are walked.

use std::collections::HashMap;

use super::calls::{CallTarget, CallTargets};
use super::instruction::{CONTROL, Encoding, Op, Ops};
use super::{Body, shortcut};
use crate::inventory::Function;
use crate::inventory::code::Class;
use crate::parse::flow::{At, Flow, Step};

pub(super) struct CodeWalk<'a> {
    encoding: Encoding,
    symbols: &'a CallTargets<'a>,
    flow: Flow,
    /// The first step of each section.
    entries: HashMap<usize, At>,
    /// The calls from one section to another.
    far_calls: Vec<(At, usize)>,
    /// Each kernel's index among the image's functions, and its first step.
    kernels: Vec<(usize, At)>,
}

impl<'a> CodeWalk<'a> {
    pub fn new(encoding: Encoding, symbols: &'a CallTargets<'a>) -> Self {
        let (flow, entries, far_calls, kernels) = Default::default();
        Self { encoding, symbols, flow, entries, far_calls, kernels }
    }

    /// Gives a kernel its class if one path settles that. Otherwise `finish` will.
    pub fn add(&mut self, body: &Body, function: &mut Function) {
        if function.kernel {
            if shortcut::is_real(body, self.encoding) {
                function.class = Some(Class::Real);
                return;
            }
            // Even a kernel that does nothing ends in one of these. Without any, this is not code.
            if self.encoding.next(body.code, 0, Ops::of(&[Op::Exit, Op::Branch])).is_none() {
                return;
            }
            self.kernels.push((body.function, self.flow.next()));
        }
        self.add_steps(body);
    }

    fn add_steps(&mut self, body: &Body) {
        let first = self.flow.next();
        let calls = self.symbols.calls(body);
        self.entries.insert(body.section, first);
        let mut offsets = Vec::new();
        let mut near = Vec::new();
        self.encoding.for_each(body.code, CONTROL.with(Op::Work), |op, instruction| {
            let at = self.flow.next();
            let mut is_conditional = instruction.is_conditional(op);
            let target = self.encoding.target(instruction);
            let step = match op {
                Op::Exit => Step::Exit,
                Op::Trap => Step::Trap,
                Op::Return => Step::Return,
                Op::IndirectJump => Step::Unknown,
                Op::Branch => {
                    near.extend(target.map(|target| (at, target, false)));
                    Step::Unknown
                }
                Op::CallAbsolute | Op::CallRelative => match calls.at(instruction.offset) {
                    Some(CallTarget::External(external)) => external.step(),
                    Some(CallTarget::Section(section)) => {
                        self.far_calls.push((at, section));
                        Step::Work
                    }
                    None => {
                        let is_near = op == Op::CallRelative && instruction.is_direct();
                        if let Some(target) = target.filter(|_| is_near) {
                            // Compilers also use a call as a long jump, to where no function starts.
                            let is_call = body.starts_function(target);
                            is_conditional |= !is_call;
                            near.push((at, target, is_call));
                        }
                        Step::Work
                    }
                },
                _ => Step::Work,
            };
            self.flow.push(step, is_conditional);
            offsets.push(instruction.offset);
        });
        self.flow.push(Step::End, false);
        for (at, target, is_call) in near {
            if (target as usize) < body.code.len() {
                let to = first + offsets.partition_point(|&offset| offset < target) as At;
                self.flow.replace(at, if is_call { Step::Call(to) } else { Step::Jump(to) });
            }
        }
    }

    pub fn finish(mut self, functions: &mut [Function]) {
        for (at, section) in self.far_calls {
            if let Some(&entry) = self.entries.get(&section) {
                self.flow.replace(at, Step::Call(entry));
            }
        }
        let class_of = self.flow.solve();
        for (function, entry) in self.kernels {
            functions[function].class = Some(class_of(entry));
        }
    }
}
