//! Turns the YAML tree into a policy, collecting every mistake on the way.

use super::entry::{Parsed, Typed};
use super::key::{AnyKey, RULES, Selectors, Shape, VERSION, Vocabulary};
use super::settings::{LevelSetting, Setting, SettingsLayer};
use super::values;
use super::yaml::{MapEntry, Node, YamlValue};
use super::{Ignored, KernelGlob, Override, Policy};
use crate::diagnostic::{Level, Problem};
use crate::gpu::SmSelector;
use crate::input::{Exclusions, PathGlob};
use crate::prose;

pub(super) struct PolicyReader<'a> {
    vocabulary: &'a Vocabulary,
    pub problems: Vec<Problem>,
    pub ignored: Vec<Ignored>,
    /// The number of keys and levels so far, which gives each its id.
    last_id: usize,
}

/// The selectors of the override being read that some keys and rules cannot honour.
#[derive(Clone, Copy, Default)]
struct Narrowing {
    kernels: bool,
    sm: bool,
}

impl Narrowing {
    /// A selector that is used here and is not among `honoured`, and what to do about it.
    fn beyond(self, honoured: Selectors) -> Option<(&'static str, &'static str)> {
        if self.kernels && !honoured.kernels {
            return Some(("kernels", "it concerns whole files; select them with `files`"));
        }
        let hint = match honoured.kernels {
            true => {
                "`sm` selects images, so it goes with limits; scope coverage with `required-from`"
            }
            false => "it concerns whole files; select them with `files`",
        };
        (self.sm && !honoured.sm).then_some(("sm", hint))
    }
}

impl<'a> PolicyReader<'a> {
    pub fn new(vocabulary: &'a Vocabulary) -> Self {
        Self { vocabulary, problems: Vec::new(), ignored: Vec::new(), last_id: 0 }
    }

    pub fn policy(&mut self, root: &Node, policy: &mut Policy) {
        match &root.value {
            YamlValue::Empty => {}
            YamlValue::Map(entries) => {
                for entry in entries {
                    self.top_entry(entry, policy);
                }
            }
            _ => self.problems.push(
                Problem::new("a policy is a mapping, with lines such as `archs: 80`")
                    .at(&root.origin),
            ),
        }
    }

    pub fn top_entry(&mut self, entry: &MapEntry, policy: &mut Policy) {
        if let Err(problem) = self.read_top_entry(entry, policy) {
            self.problems.push(problem);
        }
    }

    fn read_top_entry(&mut self, entry: &MapEntry, policy: &mut Policy) -> Parsed<()> {
        self.check_name(entry, false)?;
        match entry.key.as_str() {
            "version" => entry.one(version)?,
            "artifacts" => policy.artifacts = entry.each(values::text)?,
            "exclude" => policy.exclude = Exclusions::new(entry.values(Exclusions::parse)?),
            "overrides" => {
                for node in entry.items()? {
                    policy.overrides.extend(self.override_item(node));
                }
            }
            _ => self.setting(entry, Narrowing::default(), &mut policy.top)?,
        }
        Ok(())
    }

    fn override_item(&mut self, node: &Node) -> Option<Override> {
        let YamlValue::Map(entries) = &node.value else {
            let problem = Problem::new("an override is a mapping of selectors and settings");
            self.problems.push(problem.at(&node.origin));
            return None;
        };
        let origin = entries.first().map_or(&node.origin, |entry| &entry.origin);
        let mut item = Override::new(origin.clone(), selectors(entries));
        let narrowing = Narrowing {
            kernels: entries.iter().any(|entry| entry.key == "kernels"),
            sm: entries.iter().any(|entry| entry.key == "sm"),
        };
        let known_problems = self.problems.len();
        let mut has_setting = false;
        for entry in entries {
            match self.override_entry(entry, narrowing, &mut item) {
                Ok(is_setting) => has_setting |= is_setting,
                Err(problem) => self.problems.push(problem),
            }
        }
        if self.problems.len() == known_problems && !has_setting {
            self.problems.push(Problem::new("this override changes no setting").at(origin));
        }
        Some(item)
    }

    /// True if the entry is a setting, and not a selector or a remark.
    fn override_entry(
        &mut self,
        entry: &MapEntry,
        narrowing: Narrowing,
        item: &mut Override,
    ) -> Parsed<bool> {
        self.check_name(entry, true)?;
        match entry.key.as_str() {
            "files" => item.files = entry.each(PathGlob::new)?,
            "kernels" => item.kernels = entry.each(KernelGlob::new)?,
            "sm" => item.sm = entry.joined(SmSelector::parse_list)?,
            "reason" => item.reason = Some(entry.one(values::text)?),
            "until" => {
                item.until =
                    Some(Typed { value: entry.one(values::date)?, origin: entry.origin.clone() })
            }
            _ => {
                self.setting(entry, narrowing, &mut item.layer)?;
                return Ok(true);
            }
        }
        Ok(false)
    }
    /// An entry that rules declare: a key, a group of keys, or the levels.
    fn setting(
        &mut self,
        entry: &MapEntry,
        narrowing: Narrowing,
        layer: &mut SettingsLayer,
    ) -> Parsed<()> {
        let keys = self.vocabulary.under(&entry.key);
        let obstacles: Option<Vec<_>> =
            keys.iter().map(|key| narrowing.beyond(key.info().selectors)).collect();
        if let Some(&(selector, hint)) = obstacles.unwrap_or_default().first() {
            let problem = Problem::new(format!("`{}` cannot go with `{selector}`", entry.key));
            return Err(problem.at(&entry.key_origin).with_hint(hint));
        }
        if let Some(&key) = keys.first().filter(|key| key.info().group.is_none()) {
            return self.key(key, entry, layer);
        }
        for inner in entry.mapping()? {
            let result = match keys.iter().find(|key| key.info().name == inner.key) {
                _ if entry.key == RULES.name => self.level(inner, narrowing, layer),
                Some(key) if self.ignores(inner, key.info().selectors, narrowing, &entry.key) => {
                    Ok(())
                }
                Some(&key) => self.key(key, inner, layer),
                None => {
                    let names = keys.iter().map(|key| key.info().name);
                    Err(unknown(inner, &format!("`{}` key", entry.key), names))
                }
            };
            self.problems.extend(result.err());
        }
        Ok(())
    }

    /// Whether a member of a group cannot honour the override's selectors, as others of it can.
    fn ignores(
        &mut self,
        entry: &MapEntry,
        honoured: Selectors,
        narrowing: Narrowing,
        group: &str,
    ) -> bool {
        let Some((selector, hint)) = narrowing.beyond(honoured) else { return false };
        let message = format!("`{group}.{}` has no effect beside `{selector}`", entry.key);
        self.ignored.push(Ignored::new(message, hint, entry.origin.clone()));
        true
    }

    fn key(
        &mut self,
        key: &'static dyn AnyKey,
        entry: &MapEntry,
        layer: &mut SettingsLayer,
    ) -> Parsed<()> {
        let info = key.info();
        let can_be_lifted = info.selectors != Selectors::TOP
            && !matches!(info.shape, Shape::Boolean | Shape::Choice(_) | Shape::AddedTexts);
        let mut setting = Setting {
            id: self.next_id(),
            key,
            origin: entry.origin.clone(),
            demand: None,
            value: None,
        };
        if !(can_be_lifted && entry.is_none()) {
            let (value, demand) = key.read_any(entry)?;
            setting.value = Some(value);
            setting.demand = demand;
        }
        // A flag replaces what the file has.
        layer.settings.retain(|earlier| !earlier.is(key));
        layer.settings.push(setting);
        Ok(())
    }

    fn level(
        &mut self,
        entry: &MapEntry,
        narrowing: Narrowing,
        layer: &mut SettingsLayer,
    ) -> Parsed<()> {
        let rules = &self.vocabulary.rules;
        let rule = rules.iter().find(|rule| rule.id == entry.key);
        let rule = *rule.ok_or_else(|| unknown(entry, "rule", rules.iter().map(|rule| rule.id)))?;
        let level = entry.one(values::level)?;
        if !rule.can_be_lowered && level != Some(Level::Error) {
            let problem = Problem::new(format!("`{}` cannot be lowered", rule.id));
            return Err(problem.at(&entry.origin).with_hint("leave a file out with `exclude`"));
        }
        if !self.ignores(entry, rule.selectors, narrowing, RULES.name) {
            layer.levels.push(LevelSetting { id: self.next_id(), rule: rule.id, level });
        }
        Ok(())
    }

    fn next_id(&mut self) -> usize {
        self.last_id += 1;
        self.last_id
    }

    fn check_name(&self, entry: &MapEntry, is_override: bool) -> Parsed<()> {
        let name = entry.key.as_str();
        let known = self.vocabulary.outer_names(is_override);
        if known.contains(&name) {
            return Ok(());
        }
        let bare = name.trim_start_matches("max").trim_start_matches(['-', '_']);
        let members = self.vocabulary.keys.iter().map(|key| key.info());
        // `artifact` is more likely a slip for `artifacts`. Of two groups, a ceiling is the usual aim.
        let groups = members.filter(|key| key.name == bare && bare != "artifact");
        let group = groups.filter_map(|key| Some(key.group?.name)).max();
        let message = match (self.vocabulary.outer_names(!is_override).contains(&name), group) {
            (true, _) if is_override => format!("`{name}` cannot stand in an override"),
            (true, _) => format!("`{name}` can only stand in an item of `overrides`"),
            (false, Some(group)) => {
                format!("unknown key `{name}`; did you mean `{group}: {{{bare}: …}}`?")
            }
            (false, None) => return Err(unknown(entry, "key", known.into_iter())),
        };
        Err(Problem::new(message).at(&entry.key_origin))
    }
}

fn selectors(entries: &[MapEntry]) -> String {
    let mut selectors = Vec::new();
    for entry in entries {
        if Selectors::ALL.names().contains(&entry.key.as_str()) {
            let values = entry.values(|text| Ok(format!("`{text}`"))).unwrap_or_default();
            selectors.push(format!(
                "{} {}",
                entry.key,
                prose::some_of(3, "glob", values).unwrap_or_default()
            ));
        }
    }
    if selectors.is_empty() { "everything".into() } else { prose::list(selectors) }
}

fn unknown(
    entry: &MapEntry,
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
