//! What a name outside any function stands for.

use std::sync::{Arc, OnceLock};

use crate::declaration::Declared;
use crate::preprocess::Macro;
use crate::scope::Scope;
use crate::syntax::{Snippet, Syntax};
use crate::template::TemplateParameter;
use crate::tokens::{Token, spell, split_list};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Meaning {
    /// The text is an object-like macro's body.
    Macro,
    /// The text is a macro's list of parameters, and its body.
    MacroWithArguments,
    /// The text is a constant's initialiser.
    Constant,
    /// The text is the type that the name stands for.
    Alias,
    /// The text is the namespace that the name stands for.
    Namespace,
    /// A variable in shared or global memory.
    Memory,
    /// Any other variable, or a macro that the build may replace.
    #[default]
    Other,
}

#[derive(Default)]
pub struct Definition {
    pub meaning: Meaning,
    pub text: String,
    /// The offset of a macro's name.
    pub macro_at: Option<usize>,
    /// Of a constant or a variable in memory.
    pub declared: Option<Box<Declared>>,
    pub template: Vec<TemplateParameter>,
    pub scope: Option<Arc<Scope>>,
    parsed: OnceLock<Option<Snippet>>,
}

impl Definition {
    pub fn of_macro(found: Macro) -> Self {
        let meaning = match found {
            Macro { takes_arguments: true, .. } => Meaning::MacroWithArguments,
            Macro { is_default: true, .. } => Meaning::Other,
            _ => Meaning::Macro,
        };
        Self { meaning, text: found.body, macro_at: Some(found.at), ..Self::default() }
    }

    pub fn of_namespace(text: String, scope: &Option<Arc<Scope>>) -> Self {
        Self { meaning: Meaning::Namespace, text, scope: scope.clone(), ..Self::default() }
    }

    /// `None` for the prototype of a function.
    pub fn of(
        mut declared: Declared,
        template: &[TemplateParameter],
        scope: &Option<Arc<Scope>>,
    ) -> Option<Self> {
        let in_class = scope.as_ref().is_some_and(|scope| scope.is_class);
        let is_constant = declared.is_constant()
            && !declared.is_pointer()
            && !declared.has("float")
            && !declared.has("double")
            && (!in_class || declared.has("static"));
        if declared.has_parentheses && !(is_constant && declared.has("dim3")) {
            return None;
        }
        let in_memory =
            ["__shared__", "__device__", "__managed__"].iter().any(|word| declared.has(word));
        let (meaning, text) = match declared.initialiser.take() {
            _ if declared.is_doubtful => (Meaning::Other, String::new()),
            Some(target) if declared.has("using") => (Meaning::Alias, target),
            None if declared.has("typedef") => (Meaning::Alias, declared.full_type()),
            Some(value) if is_constant => (Meaning::Constant, value),
            _ if in_memory => (Meaning::Memory, declared.full_type()),
            _ => (Meaning::Other, String::new()),
        };
        let declared =
            matches!(meaning, Meaning::Constant | Meaning::Memory).then(|| declared.into());
        let template = template.to_vec();
        let scope = scope.clone();
        Some(Self { meaning, text, declared, template, scope, ..Self::default() })
    }

    /// Each name in the body of an `enum`.
    pub fn of_enumerators<'a>(
        body: &[Token<'a>],
        scope: &Option<Arc<Scope>>,
    ) -> Vec<(&'a str, Self)> {
        let mut all = Vec::new();
        // The last enumerator with a value of its own, and how far back it lies.
        let mut anchor = Some("0");
        let mut distance = 0;
        for item in split_list(body) {
            // An `#if` may leave out enumerators, and so shift those that follow.
            let is_certain = item.iter().all(|token| !token.doubtful && !token.is_marker());
            let value = match item {
                [name, equals, value @ ..] if equals.text == "=" => {
                    anchor = Some(name.text).filter(|_| is_certain);
                    distance = 0;
                    is_certain.then(|| spell(value))
                }
                _ => {
                    anchor = anchor.filter(|_| is_certain && item.len() == 1);
                    anchor.map(|anchor| format!("{anchor} + {distance}"))
                }
            };
            distance += 1;
            let meaning = if value.is_some() { Meaning::Constant } else { Meaning::Other };
            let text = value.unwrap_or_default();
            let scope = scope.clone();
            all.push((item[0].text, Self { meaning, text, scope, ..Self::default() }));
        }
        all
    }

    /// The text as an expression.
    pub fn value(&self) -> Option<Syntax<'_>> {
        self.parsed.get_or_init(|| Snippet::expression(&self.text)).as_ref()?.value()
    }
}
