//! A block has 48 KiB of shared memory, unless the host has asked for more for that one kernel.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::files::SourceFile;
use crate::program::{has_opt_in, host_bodies, opts_in_to_shared_memory};
use crate::template::Argument;

/// A kernel with more different ones than this may have any.
const MAX_OPT_INS: usize = 1024;

/// One call of `cudaFuncSetAttribute`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct OptIn {
    /// The kernel's identifier, if it is known which is meant.
    pub kernel: Option<String>,
    pub arguments: Vec<Argument>,
    pub bytes: Option<i64>,
}

/// What the sources ask for one kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct OptedIn {
    /// The most that they are seen to ask for.
    pub bytes: Option<i64>,
    /// Whether a call that was not understood may ask for more.
    pub may_be_more: bool,
}

#[derive(Default)]
pub struct OptIns<'a> {
    by_kernel: HashMap<&'a str, BTreeSet<&'a OptIn>>,
    has_unknown: bool,
}

impl<'a> OptIns<'a> {
    /// `understood` has the functions and macros in which the walks came to one.
    pub fn new<'f>(
        calls: impl Iterator<Item = &'a OptIn>,
        understood: &HashSet<&str>,
        files: impl Iterator<Item = &'f SourceFile>,
    ) -> Self {
        let mut all = Self::default();
        for call in calls {
            match &call.kernel {
                Some(kernel) => drop(all.by_kernel.entry(kernel).or_default().insert(call)),
                None => all.has_unknown = true,
            }
        }
        for file in files.filter(|file| opts_in_to_shared_memory(file)) {
            let bodies = file.outline().into_iter().flat_map(host_bodies);
            let names =
                Vec::from_iter(bodies.filter(|(_, body)| has_opt_in(body)).map(|(name, _)| name));
            all.has_unknown |=
                names.is_empty() || names.iter().any(|name| !understood.contains(name));
        }
        all
    }

    pub fn of(&self, kernel: &str, arguments: &[Argument]) -> OptedIn {
        let mut opted_in = OptedIn { bytes: None, may_be_more: self.has_unknown };
        let Some(calls) = self.by_kernel.get(kernel) else { return opted_in };
        opted_in.may_be_more |= calls.len() > MAX_OPT_INS;
        let differ = |pair: (&Argument, &Argument)| match pair {
            (Argument::Number(own), Argument::Number(other)) => own != other,
            (Argument::Type(own), Argument::Type(other)) => own.base != other.base,
            _ => false,
        };
        for call in calls
            .iter()
            .take(MAX_OPT_INS)
            .filter(|it| !it.arguments.iter().zip(arguments).any(differ))
        {
            opted_in.bytes = opted_in.bytes.max(call.bytes);
            opted_in.may_be_more |= call.bytes.is_none();
        }
        opted_in
    }
}
