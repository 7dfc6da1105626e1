//! Turns the YAML tree into a policy, collecting every mistake on the way.

use super::keys::{self, KEYS, KeyInfo, Scope};
use super::settings::{Coverage, Key, Set, Settings};
use super::values::{self, or_none};
use super::yaml::{Entry, Node, Value};
use super::{KernelGlob, Override, Policy, SmSelector, Tolerance};
use crate::finding::{Level, Origin, Problem, Rule};
use crate::gpu::device::Gpu;
use crate::gpu::driver::Driver;
use crate::gpu::occupancy::MAX_BLOCK_SIZE;
use crate::gpu::{Target, arch_list};
use crate::input::PathGlob;
use crate::inventory::resource::Resource;
use crate::prose;

const VERSION: &str = "1";

type Parsed<T> = Result<T, Problem>;

#[derive(Default)]
pub(super) struct Reader {
    pub problems: Vec<Problem>,
}

impl Reader {
    pub fn policy(&mut self, root: &Node, policy: &mut Policy) {
        match &root.value {
            Value::Empty => {}
            Value::Map(entries) => entries.iter().for_each(|entry| self.top_entry(entry, policy)),
            _ => self.problems.push(
                Problem::new("a policy is a mapping, with lines such as `archs: 80`")
                    .at(&root.origin),
            ),
        }
    }

    pub fn top_entry(&mut self, entry: &Entry, policy: &mut Policy) {
        let result = known_key(entry, false).and_then(|_| {
            match entry.key.as_str() {
                "version" => drop(one(entry, version)?),
                "artifacts" => policy.artifacts = each(entry, |text| Ok(text.to_owned()))?,
                "exclude" => policy.exclude = values_of(each(entry, PathGlob::new)?),
                "baseline" => policy.baseline = Some(one(entry, |text| Ok(text.to_owned()))?),
                "sources" => {
                    policy.sources =
                        each(entry, |glob| PathGlob::new(glob).map(|_| glob.to_owned()))?
                }
                "lint" => {
                    policy.lint = Some(one(entry, values::boolean)?).filter(|lint| lint.value)
                }
                "overrides" => {
                    let read = items(entry)?.iter().filter_map(|node| self.override_item(node));
                    policy.overrides = read.collect();
                }
                _ => self.setting(entry, &mut policy.settings)?,
            }
            Ok(())
        });
        self.problems.extend(result.err());
    }

    fn override_item(&mut self, node: &Node) -> Option<Override> {
        let Value::Map(entries) = &node.value else {
            let problem = Problem::new("an override is a mapping of selectors and settings");
            self.problems.push(problem.at(&node.origin));
            return None;
        };
        let origin = entries.first().map_or(&node.origin, |entry| &entry.origin);
        let mut item = Override::new(origin.clone(), selectors(entries));
        let has = |key: &str| entries.iter().any(|entry| entry.key == key);
        let known_problems = self.problems.len();
        for entry in entries {
            let result = known_key(entry, true).and_then(|info| {
                check_selectors(entry, info, has("kernels"), has("sm"))?;
                match entry.key.as_str() {
                    "files" => item.files = values_of(each(entry, PathGlob::new)?),
                    "kernels" => item.kernels = values_of(each(entry, KernelGlob::new)?),
                    "sm" => item.sm = values_of(each(entry, SmSelector::parse_list)?).concat(),
                    "reason" => item.reason = Some(one(entry, |text| Ok(text.to_owned()))?.value),
                    "until" => item.until = Some(one(entry, values::date)?),
                    _ => self.setting(entry, &mut item.settings)?,
                }
                Ok(())
            });
            self.problems.extend(result.err());
        }
        let is_setting = |entry: &Entry| {
            !is_selector(entry) && !matches!(entry.key.as_str(), "reason" | "until")
        };
        if self.problems.len() == known_problems && !entries.iter().any(is_setting) {
            self.problems.push(Problem::new("this override changes no setting").at(origin));
        }
        Some(item)
    }

    fn setting(&mut self, entry: &Entry, settings: &mut Settings) -> Parsed<()> {
        match entry.key.as_str() {
            "archs" => settings.archs = list(entry, archs)?,
            "allowed-archs" => settings.allowed_archs = list(entry, archs)?,
            "require-ptx" => settings.require_ptx = Key::Set(one(entry, values::boolean)?),
            "required-from" => settings.required_from = liftable(entry, Gpu::parse_sm)?,
            "gpus" => settings.gpus = list(entry, gpus)?,
            "coverage" => {
                let parse = |text: &str| {
                    Ok([Coverage::Kernel, Coverage::Template]
                        [values::choice(text, &values::COVERAGES)?])
                };
                settings.coverage = Key::Set(one(entry, parse)?);
            }
            "jit" => settings.jit = Key::Set(one(entry, values::boolean)?),
            "driver" => settings.driver = liftable(entry, Driver::parse)?,
            "block-size" => {
                settings.block_size =
                    liftable(entry, |text| values::whole(text, 1..=MAX_BLOCK_SIZE))?
            }
            "min-occupancy" => settings.min_occupancy = liftable(entry, values::occupancy)?,
            "require-kernels" => {
                settings.require_kernels = list(entry, |entry| each(entry, KernelGlob::new))?
            }
            _ => {
                for inner in mapping(entry)? {
                    self.problems.extend(inner_setting(&entry.key, inner, settings).err());
                }
            }
        }
        Ok(())
    }
}

fn is_selector(entry: &Entry) -> bool {
    matches!(entry.key.as_str(), "files" | "kernels" | "sm")
}

fn selectors(entries: &[Entry]) -> String {
    let describe = |entry: &Entry| {
        let values = each(entry, |text| Ok(format!("`{text}`"))).map(values_of).unwrap_or_default();
        format!("{} {}", entry.key, prose::first(3, "glob", values.into_iter()).join(", "))
    };
    let selectors = prose::list(entries.iter().filter(|entry| is_selector(entry)).map(describe));
    if selectors.is_empty() { "everything".into() } else { selectors }
}

/// A key under `limits`, `size`, `growth` or `rules`.
fn inner_setting(outer: &str, entry: &Entry, settings: &mut Settings) -> Parsed<()> {
    let resource = Resource::ALL.into_iter().find(|resource| resource.key() == entry.key);
    let unknown = |keys: &[(&'static str, &str)]| {
        unknown(entry, &format!("`{outer}` key"), keys.iter().map(|key| key.0))
    };
    match (outer, entry.key.as_str(), resource) {
        ("limits", _, Some(resource)) => {
            settings.limits[resource as usize] =
                liftable(entry, |text| values::amount(resource, text))?;
        }
        ("limits", ..) => return Err(unknown(keys::LIMITS)),
        ("size", "artifact", _) => settings.artifact_size = liftable(entry, values::size)?,
        ("size", "device-code", _) => settings.device_code_size = liftable(entry, values::size)?,
        ("size", ..) => return Err(unknown(keys::SIZES)),
        ("growth", "size", _) => {
            settings.size_growth = liftable(entry, |text| Tolerance::parse(text, values::size))?
        }
        ("growth", _, Some(resource)) if Resource::GROWING.contains(&resource) => {
            let parse = |text: &str| Tolerance::parse(text, |text| values::amount(resource, text));
            settings.growth[resource as usize] = liftable(entry, parse)?;
        }
        ("growth", ..) => return Err(unknown(keys::GROWTH)),
        _ => settings.rules.extend([rule_level(entry)?]),
    }
    Ok(())
}

fn rule_level(entry: &Entry) -> Parsed<(Rule, Option<Level>)> {
    let rule = Rule::from_id(&entry.key)
        .ok_or_else(|| unknown(entry, "rule", Rule::ALL.iter().map(|rule| rule.id())))?;
    let level = one(entry, values::level)?.value;
    if rule == Rule::Unreadable && level != Some(Level::Error) {
        let problem = Problem::new("`unreadable` cannot be lowered").at(&entry.origin);
        return Err(problem.with_hint("leave a file out with `exclude`"));
    }
    Ok((rule, level))
}

fn known_key(entry: &Entry, is_override: bool) -> Parsed<&'static KeyInfo> {
    let misplaced = |message: String| Err(Problem::new(message).at(&entry.key_origin));
    let groups = [("limits", keys::LIMITS), ("size", keys::SIZES)];
    let bare = entry.key.trim_start_matches("max").trim_start_matches(['-', '_']);
    let group =
        groups.iter().find(|(_, keys)| keys.iter().any(|key| key.0 == bare) && bare != "artifact");
    match (KEYS.iter().find(|key| key.name == entry.key), group) {
        (Some(key), _) if key.stands_in(is_override) => Ok(key),
        (Some(key), _) if is_override => {
            misplaced(format!("`{}` cannot stand in an override", key.name))
        }
        (Some(key), _) => {
            misplaced(format!("`{}` can only stand in an item of `overrides`", key.name))
        }
        (None, Some((group, _))) => misplaced(format!(
            "unknown key `{}`; did you mean `{group}: {{{bare}: …}}`?",
            entry.key
        )),
        (None, None) => Err(unknown(
            entry,
            "key",
            KEYS.iter().filter(|key| key.stands_in(is_override)).map(|key| key.name),
        )),
    }
}

fn check_selectors(entry: &Entry, info: &KeyInfo, has_kernels: bool, has_sm: bool) -> Parsed<()> {
    let is_coverage =
        matches!(info.scope, Scope::Files | Scope::Kernels) || info.name == "required-from";
    let (selector, hint) = match info.scope {
        _ if has_sm && is_coverage => (
            "sm",
            "`sm` selects images, so it goes with limits; scope coverage with `required-from`",
        ),
        Scope::Files if has_kernels => {
            ("kernels", "it concerns whole files; select them with `files`")
        }
        _ => return Ok(()),
    };
    Err(Problem::new(format!("`{}` cannot go with `{selector}`", info.name))
        .at(&entry.key_origin)
        .with_hint(hint))
}

fn unknown(
    entry: &Entry,
    what: &str,
    known: impl Iterator<Item = &'static str> + Clone,
) -> Problem {
    let hint = match values::nearest(&entry.key, known.clone()) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None => format!("the choices are {}", prose::list(known)),
    };
    Problem::new(format!("unknown {what} `{}`", entry.key)).at(&entry.key_origin).with_hint(hint)
}

fn version(text: &str) -> Result<(), String> {
    if text == VERSION {
        return Ok(());
    }
    Err(format!("this cudagate reads policy version {VERSION}, not `{text}`; a newer one may"))
}

fn archs(entry: &Entry) -> Parsed<Vec<Target>> {
    // One `-gencode` can span several items, so they are read together.
    let words = each(entry, |text| Ok(text.to_owned()))?;
    arch_list::parse(&prose::join(words.iter().map(|word| &word.value), " ")).map_err(|message| {
        let guilty =
            words.iter().find(|word| arch_list::parse(&word.value).as_ref() == Err(&message));
        Problem::new(&message).at(guilty.map_or(&entry.origin, |word| &word.origin))
    })
}

fn gpus(entry: &Entry) -> Parsed<Vec<Gpu>> {
    let mut seen = std::collections::HashSet::new();
    Ok(values_of(each(entry, Gpu::parse_list)?)
        .concat()
        .into_iter()
        .filter(|gpu| seen.insert(*gpu))
        .collect())
}

fn empty(entry: &Entry) -> Problem {
    Problem::new(format!("`{}` is empty", entry.key))
        .at(&entry.origin)
        .with_hint("give it a value, or remove it")
}

fn mapping(entry: &Entry) -> Parsed<&[Entry]> {
    match &entry.node.value {
        Value::Map(entries) if !entries.is_empty() => Ok(entries),
        Value::Map(_) | Value::Empty => Err(empty(entry)),
        _ => Err(Problem::new(format!("`{}` takes a mapping of keys to values", entry.key))
            .at(&entry.origin)),
    }
}

/// Wherever a list stands, one value will do.
fn items(entry: &Entry) -> Parsed<&[Node]> {
    match &entry.node.value {
        Value::List(items) if !items.is_empty() => Ok(items),
        Value::List(_) | Value::Empty => Err(empty(entry)),
        _ => Ok(std::slice::from_ref(&entry.node)),
    }
}

fn scalar<T>(entry: &Entry, node: &Node, parse: impl Fn(&str) -> Result<T, String>) -> Parsed<T> {
    match &node.value {
        Value::Text(text) => parse(text).map_err(|message| Problem::new(message).at(&node.origin)),
        Value::Empty => Err(empty(entry)),
        _ => {
            Err(Problem::new(format!("`{}` takes a plain value here", entry.key)).at(&node.origin))
        }
    }
}

fn one<T>(entry: &Entry, parse: impl Fn(&str) -> Result<T, String>) -> Parsed<Set<T>> {
    Ok(Set { value: scalar(entry, &entry.node, parse)?, origin: entry.origin.clone() })
}

fn each<T>(entry: &Entry, parse: impl Fn(&str) -> Result<T, String>) -> Parsed<Vec<Set<T>>> {
    let read =
        |node: &Node| Ok(Set { value: scalar(entry, node, &parse)?, origin: node.origin.clone() });
    items(entry)?.iter().map(read).collect()
}

fn values_of<T>(sets: Vec<Set<T>>) -> Vec<T> {
    sets.into_iter().map(|set| set.value).collect()
}

fn liftable<T>(entry: &Entry, parse: impl Fn(&str) -> Result<T, String>) -> Parsed<Key<T>> {
    let Set { value, origin } = one(entry, |text| or_none(text, &parse))?;
    Ok(value.map_or(Key::Lifted, |value| Key::Set(Set { value, origin })))
}

fn list<T>(entry: &Entry, parse: impl Fn(&Entry) -> Parsed<T>) -> Parsed<Key<T>> {
    match &entry.node.value {
        Value::Text(text) if values::is_none(text) => Ok(Key::Lifted),
        _ => Ok(Key::Set(Set { value: parse(entry)?, origin: entry.origin.clone() })),
    }
}

/// A flag as the entry that it stands for. `keys` is the path to its value.
pub(super) fn flag_entry(keys: &[&str], text: &str, origin: &Origin) -> Option<Entry> {
    let (key, inner) = keys.split_first()?;
    let value = match flag_entry(inner, text, origin) {
        Some(inner) => Value::Map(vec![inner]),
        None if text.trim().is_empty() => Value::Empty,
        None => Value::Text(text.trim().into()),
    };
    let node = Node { origin: origin.clone(), value };
    Some(Entry { key: (*key).into(), key_origin: origin.clone(), origin: origin.clone(), node })
}
