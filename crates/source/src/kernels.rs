//! Chooses the template arguments and block sizes at which each kernel is linted.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::gather::KernelUse;
use crate::symbols::{Defined, FunctionId, Symbols};
use crate::template::{Argument, Concrete};
use crate::threads::MAX_BLOCK_THREADS;
use crate::walk::LaunchValues;

/// A kernel is linted at no more instances than this, spread evenly over all that it has.
const MAX_INSTANCES: usize = 4;
/// A launch is tied to a kernel in another file only if no more than this many bear its name.
const MAX_NAMESAKES: usize = 16;

/// What each kernel is given, with the path of a file in which its type arguments are visible.
pub type Instances<'a> = HashMap<FunctionId<'a>, Vec<(LaunchValues, &'a str)>>;

pub fn instances<'a>(
    uses: Vec<KernelUse<'a>>,
    symbols: &HashMap<&str, &Symbols<'a>>,
    kernels: &[Defined<'a>],
) -> Instances<'a> {
    let mut by_name: HashMap<&str, Vec<Defined>> = HashMap::new();
    for &kernel in kernels {
        by_name.entry(&kernel.function.signature.name).or_default().push(kernel);
    }
    // By kernel, then by whether it can see the use, which one in another file cannot.
    let mut found: BTreeMap<(FunctionId, bool), Vec<(&KernelUse, Defined)>> = BTreeMap::new();
    for used in &uses {
        let mut candidates = match symbols.get(used.seen_from) {
            Some(symbols) => symbols.named(&used.identifier).functions.clone(),
            None => Vec::new(),
        };
        candidates.retain(|found| found.function.signature.may_be_kernel());
        let is_visible = !candidates.is_empty();
        if !is_visible
            && let Some(elsewhere) = by_name.get(used.identifier.as_str())
            && elsewhere.len() <= MAX_NAMESAKES
        {
            candidates.extend(elsewhere);
        }
        for kernel in candidates {
            let template = kernel.function.signature.template.as_deref().unwrap_or_default();
            if used.arguments.len() <= template.len()
                || template.iter().any(|one| one.is_pack)
                || template.is_empty() && kernel.function.is_template()
            {
                found.entry((kernel.id(), is_visible)).or_default().push((used, kernel));
            }
        }
    }
    let mut instances = Instances::new();
    for ((id, is_visible), uses) in found {
        let mut launched: BTreeSet<&[Argument]> = BTreeSet::new();
        for (used, _) in &uses {
            if used.axes.is_some() {
                launched.extend((0..=used.arguments.len()).map(|count| &used.arguments[..count]));
            }
        }
        for (used, kernel) in &uses {
            // A launch names its kernel too, and says more. So does a launcher's caller, where an argument is unknown.
            let says_less = launched.contains(&used.arguments[..])
                || !launched.is_empty() && used.arguments.contains(&Argument::Unknown);
            if used.axes.is_some() || !says_less {
                let given = LaunchValues {
                    arguments: arguments_for(*kernel, &used.arguments),
                    axes: possible(used.axes),
                };
                let seen_from = if is_visible { used.seen_from } else { id.0 };
                instances.entry(id).or_default().push((given, seen_from));
            }
        }
    }
    for all in instances.values_mut() {
        all.sort();
        all.dedup_by(|next, first| next.0 == first.0);
        if all.len() > MAX_INSTANCES {
            *all = (0..MAX_INSTANCES)
                .map(|index| all[index * (all.len() - 1) / (MAX_INSTANCES - 1)].clone())
                .collect();
        }
    }
    instances
}

/// PyTorch's dispatch macros are not among a project's sources, and make `scalar_t` a `float` among other types.
pub fn arguments_for(kernel: Defined, given: &[Argument]) -> Vec<Argument> {
    let mut arguments = given.to_vec();
    let mut template = kernel.function.signature.template.iter().flatten();
    if let Some(index) =
        template.position(|one| one.is_type && one.name.as_deref() == Some("scalar_t"))
    {
        arguments.resize(arguments.len().max(index + 1), Argument::Unknown);
        if arguments[index] == Argument::Unknown {
            arguments[index] = Argument::Type(Concrete::new("float", Vec::new()));
        }
    }
    arguments
}

/// The axes, unless no block can have them.
fn possible(axes: Option<[Option<i64>; 3]>) -> [Option<i64>; 3] {
    let axes = axes.unwrap_or_default();
    let mut threads: i64 = 1;
    for size in axes.into_iter().flatten() {
        threads = threads.saturating_mul(size);
        if !(1..=MAX_BLOCK_THREADS).contains(&threads) {
            return [None; 3];
        }
    }
    axes
}

/// The block's size along the axes on which all instances agree.
pub fn agreed_axes(instances: &[(LaunchValues, &str)]) -> [Option<i64>; 3] {
    [0, 1, 2].map(|axis| {
        let mut sizes = instances.iter().map(|(given, _)| given.axes[axis]);
        sizes.next()?.filter(|&first| sizes.all(|size| size == Some(first)))
    })
}
