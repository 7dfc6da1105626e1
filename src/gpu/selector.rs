//! The `sm` of an override.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::RangeInclusive;

use super::{Arch, Target, arch_list, table};

/// Selects images by architecture: `90` (with any suffix), `90a`, `>=90`, `<80`.
#[derive(Clone, Debug)]
pub(crate) enum SmSelector {
    Exact(Arch),
    Range(RangeInclusive<u32>),
}

impl SmSelector {
    /// Reads one selector, or several that are alternatives.
    pub fn parse_list(text: &str) -> Result<Vec<Self>, String> {
        let mut words = text.split([' ', ',', ';']).filter(|word| !word.is_empty());
        let mut selectors = Vec::new();
        while let Some(word) = words.next() {
            let (sign, arch) =
                word.split_at(word.find(|c| !"<>=".contains(c)).unwrap_or(word.len()));
            let arch = arch_list::parse_arch(if arch.is_empty() {
                words.next().unwrap_or(word)
            } else {
                arch
            })?;
            let number = table::current_number(arch.number);
            selectors.push(match (sign, arch.suffix) {
                ("" | "=" | "==", _) if arch.gfx.is_some() => Self::Exact(arch),
                _ if arch.gfx.is_some() => {
                    return Err(format!(
                        "`{text}`: AMD's targets have no order, so list them by name"
                    ));
                }
                ("" | "=" | "==", Some(_)) => Self::Exact(arch),
                ("" | "=" | "==", None) => Self::Range(number..=number),
                (">=", None) => Self::Range(number..=u32::MAX),
                (">", None) => Self::Range(number + 1..=u32::MAX),
                ("<=", None) => Self::Range(0..=number),
                ("<", None) => Self::Range(0..=number - 1),
                _ => {
                    return Err(format!(
                        "`{text}` is not an SM selector; write it like 90, 90a or \">=90\""
                    ));
                }
            });
        }
        if selectors.is_empty() { Err("no SM is named".into()) } else { Ok(bounded(selectors)) }
    }

    pub fn matches(&self, arch: Arch) -> bool {
        match self {
            // A name without features selects it with any.
            Self::Exact(wanted) => {
                *wanted == arch || wanted.gfx.is_some() && *wanted == arch.device().arch()
            }
            Self::Range(numbers) => {
                arch.gfx.is_none() && numbers.contains(&table::current_number(arch.number))
            }
        }
    }

    pub fn any(selectors: &[Self], arch: Arch) -> bool {
        selectors.iter().any(|selector| selector.matches(arch))
    }
}

/// `>=80, <90` reads as both bounds at once; as alternatives they would select everything.
fn bounded(selectors: Vec<SmSelector>) -> Vec<SmSelector> {
    let upper_bound = |selector: &SmSelector| match selector {
        SmSelector::Range(numbers) if *numbers.start() == 0 => Some(*numbers.end()),
        _ => None,
    };
    let ends: BTreeSet<u32> = selectors.iter().filter_map(upper_bound).collect();
    let mut unpaired = ends.clone();
    let mut kept = Vec::new();
    for selector in selectors.into_iter().filter(|selector| upper_bound(selector).is_none()) {
        if let SmSelector::Range(numbers) = &selector
            && *numbers.end() == u32::MAX
            && let Some(end) = ends.range(numbers.start()..).next()
        {
            unpaired.remove(end);
            kept.push(SmSelector::Range(*numbers.start()..=*end));
        } else {
            kept.push(selector);
        }
    }
    kept.extend(unpaired.into_iter().map(|end| SmSelector::Range(0..=end)));
    kept
}

impl fmt::Display for SmSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exact(arch) => Target::Cubin(*arch).fmt(f),
            Self::Range(numbers) => match (*numbers.start(), *numbers.end()) {
                (0, end) => write!(f, "sm_{end} or below"),
                (start, u32::MAX) => write!(f, "sm_{start} or above"),
                (start, end) if start == end => write!(f, "sm_{start}"),
                (start, end) => write!(f, "sm_{start} to sm_{end}"),
            },
        }
    }
}
