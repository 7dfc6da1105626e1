//! Classes kernels by where their paths lead. Machine code and PTX both come to the same few steps.
//!
//! Each step holds the set of outcomes that can follow it. A set only grows and has eight members,
//! so the work is linear in the steps, whatever loops and recursion there are.

use crate::inventory::code::{Class, InstructionKind};

/// An index among the steps of a `Flow`.
pub(super) type At = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    Work,
    Print,
    Trap,
    Exit,
    Return,
    Jump(At),
    Call(At),
    /// A jump that cannot be followed. It may lead to anything, so it counts as work that exits.
    Unknown,
    /// Where the code of a function ends.
    End,
}

/// A call of a function that is not in the image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum External {
    Printf,
    Assert,
    Malloc,
    Other,
}

impl External {
    pub fn named(name: &[u8]) -> Self {
        match name {
            b"vprintf" => Self::Printf,
            b"__assertfail" => Self::Assert,
            b"malloc" => Self::Malloc,
            _ => Self::Other,
        }
    }

    pub fn step(self) -> Step {
        match self {
            Self::Printf => Step::Print,
            // Compilers do not know that it never returns, so an exit or a store may follow it.
            Self::Assert => Step::Trap,
            Self::Malloc | Self::Other => Step::Work,
        }
    }

    pub fn kind(self) -> Option<InstructionKind> {
        match self {
            Self::Printf => Some(InstructionKind::Printf),
            Self::Assert => Some(InstructionKind::Assert),
            Self::Malloc => Some(InstructionKind::Malloc),
            Self::Other => None,
        }
    }
}

/// The functions of one image, one after another.
#[derive(Default)]
pub(super) struct Flow {
    /// Each with whether a predicate can skip it.
    steps: Vec<(Step, bool)>,
}

/// Each of the three ways to end has a second bit, above its own, for a path that worked first.
const RETURNS: u8 = 1;
const EXITS: u8 = 1 << 2;
const TRAPS: u8 = 1 << 4;
const WORKS: u8 = 1 << 6;
const PRINTS: u8 = 1 << 7;

const fn after_work(ending: u8) -> u8 {
    ending << 1
}

/// The outcomes of doing work before a step that has `outcomes`.
const fn with_work(outcomes: u8) -> u8 {
    outcomes | WORKS | after_work(outcomes & (RETURNS | EXITS | TRAPS))
}

impl Flow {
    /// The index that the next step will have.
    pub fn next(&self) -> At {
        self.steps.len() as At
    }

    pub fn push(&mut self, step: Step, is_conditional: bool) {
        self.steps.push((step, is_conditional));
    }

    /// For a jump or call whose target was not known when it was pushed.
    pub fn replace(&mut self, at: At, step: Step) {
        self.steps[at as usize].0 = step;
    }

    /// Gives the class of the kernel that starts at a step.
    pub fn solve(&self) -> impl Fn(At) -> Class + use<> {
        // The jumps and calls that lead to each step, as linked lists.
        let mut first_source: Vec<Option<At>> = vec![None; self.steps.len()];
        let mut next_source = first_source.clone();
        for (at, (step, _)) in self.steps.iter().enumerate() {
            if let Step::Jump(target) | Step::Call(target) = *step {
                next_source[at] = first_source[target as usize].replace(at as At);
            }
        }
        let mut outcomes = vec![0; self.steps.len() + 1];
        let mut stale = Vec::new();
        // Backwards, since most steps lead forwards and are then settled at once.
        for lowest in (0..self.next()).rev() {
            stale.push(lowest);
            while let Some(at) = stale.pop() {
                let found = self.outcomes_of(at as usize, &outcomes);
                if std::mem::replace(&mut outcomes[at as usize], found) != found {
                    let sources = std::iter::successors(first_source[at as usize], |&source| {
                        next_source[source as usize]
                    });
                    stale.extend(sources.chain(at.checked_sub(1)).filter(|&at| at >= lowest));
                }
            }
        }
        move |entry| class_of(outcomes[entry as usize])
    }

    fn outcomes_of(&self, at: usize, outcomes: &[u8]) -> u8 {
        let (step, is_conditional) = self.steps[at];
        let next = outcomes[at + 1];
        let taken = match step {
            Step::Work => with_work(next),
            Step::Print => PRINTS | next,
            Step::Trap => TRAPS,
            Step::Exit => EXITS,
            Step::Return => RETURNS,
            Step::Jump(target) => outcomes[target as usize],
            Step::Call(target) => {
                let callee = outcomes[target as usize];
                let afterwards = match callee {
                    _ if callee & after_work(RETURNS) != 0 => with_work(next),
                    _ if callee & RETURNS != 0 => next,
                    _ => 0,
                };
                callee & !(RETURNS | after_work(RETURNS)) | afterwards
            }
            Step::Unknown => with_work(EXITS),
            Step::End => 0,
        };
        if is_conditional { taken | next } else { taken }
    }
}

fn class_of(outcomes: u8) -> Class {
    let can = |outcome: u8| outcomes & outcome != 0;
    // A kernel that returns has exited.
    let ends = EXITS | RETURNS;
    match () {
        () if can(after_work(ends)) || can(WORKS) && !can(after_work(TRAPS)) => Class::Real,
        () if can(TRAPS) && can(ends) => Class::Check,
        () if can(TRAPS) => Class::Trap,
        () if can(PRINTS) => Class::Print,
        () => Class::Empty,
    }
}

#[cfg(all(test, feature = "cli"))]
mod tests {
    use std::collections::HashSet;

    use proptest::prelude::*;

    use super::*;

    /// Follows every path with an explicit call stack. Calls only lead forwards, so that ends.
    fn class_by_paths(steps: &[(Step, bool)]) -> Class {
        let mut seen = HashSet::new();
        let mut found = 0;
        let mut paths = vec![(0, false, Vec::new())];
        while let Some((at, worked, mut stack)) = paths.pop() {
            if !seen.insert((at, worked, stack.clone())) {
                continue;
            }
            let (step, is_conditional) = steps[at];
            if is_conditional {
                paths.push((at + 1, worked, stack.clone()));
            }
            let end = |ending| if worked { with_work(ending) } else { ending };
            match step {
                Step::Work | Step::Print => {
                    found |= if step == Step::Work { WORKS } else { PRINTS };
                    paths.push((at + 1, worked || step == Step::Work, stack));
                }
                Step::Jump(target) => paths.push((target as usize, worked, stack)),
                Step::Call(target) => {
                    stack.push(at + 1);
                    paths.push((target as usize, worked, stack));
                }
                Step::Return => match stack.pop() {
                    Some(back) => paths.push((back, worked, stack)),
                    None => found |= end(RETURNS),
                },
                Step::Trap => found |= end(TRAPS),
                Step::Exit => found |= end(EXITS),
                Step::Unknown => found |= with_work(EXITS),
                Step::End => {}
            }
        }
        class_of(found)
    }

    proptest! {
        #![proptest_config(crate::seeded_cases(2000))]

        #[test]
        fn outcomes_agree_with_following_every_path(
            choices in prop::collection::vec((0..9, 0..6u32, any::<bool>()), 15),
        ) {
            let mut flow = Flow::default();
            for (function, choices) in (0..).zip(choices.chunks(5)) {
                for &(choice, target, is_conditional) in choices {
                    let step = match choice {
                        0 => Step::Work,
                        1 => Step::Print,
                        2 => Step::Trap,
                        3 => Step::Exit,
                        4 | 5 if function < 2 => Step::Call(6 * (function + 1 + target % (2 - function))),
                        6 | 7 => Step::Jump(6 * function + target),
                        _ => Step::Return,
                    };
                    flow.push(step, is_conditional);
                }
                flow.push(Step::End, false);
            }
            prop_assert_eq!(flow.solve()(0), class_by_paths(&flow.steps));
        }
    }

    #[test]
    fn recursion_works_only_if_it_can_end() {
        let class = |can_end| {
            let mut flow = Flow::default();
            let kernel = [Step::Call(3), Step::Work, Step::Exit].map(|step| (step, false));
            let callee = [(Step::Call(3), can_end), (Step::Return, false)];
            flow.steps.extend(kernel.into_iter().chain(callee));
            flow.solve()(0)
        };
        assert_eq!([class(true), class(false)], [Class::Real, Class::Empty]);
    }
}
