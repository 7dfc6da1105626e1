//! Template parameters, and what is known of the arguments that they are given.

use crate::declaration::Declared;
use crate::tokens::{
    Token, after_angles, code_tokens, inside, spell, split_list, text_at, top_level,
};
use crate::types::Type;

/// A type made of more arguments than this, at any depth, loses them.
const MAX_WEIGHT: usize = 64;

#[derive(Clone, Debug)]
pub struct TemplateParameter {
    pub name: Option<String>,
    pub text: String,
    pub is_type: bool,
    pub is_pack: bool,
    pub default: Option<String>,
}

impl TemplateParameter {
    /// The parameters in the list whose `<` is at `open`.
    pub fn all(tokens: &[Token], open: usize) -> Vec<Self> {
        split_list(inside(tokens, open)).into_iter().map(Self::of).collect()
    }

    fn of(tokens: &[Token]) -> Self {
        let declared = Declared::of(tokens);
        let introduces_a_type =
            matches!(text_at(tokens, 0), "typename" | "class") && !declared.has("::");
        Self {
            text: spell(tokens),
            is_type: introduces_a_type || text_at(tokens, 0) == "template",
            is_pack: declared.has("..."),
            name: declared.name,
            default: declared.initialiser,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Argument {
    #[default]
    Unknown,
    Number(i64),
    Type(Concrete),
}

/// A built-in type or a visible class, with no alias or template parameter left in it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Concrete {
    pub base: String,
    pub pointers: usize,
    pub arguments: Vec<Argument>,
}

impl Concrete {
    pub fn new(base: &str, mut arguments: Vec<Argument>) -> Self {
        if weight(&arguments) > MAX_WEIGHT {
            arguments = vec![Argument::Unknown; arguments.len().min(MAX_WEIGHT)];
        }
        Self { base: base.into(), pointers: 0, arguments }
    }

    /// Without its template arguments.
    pub fn plain(&self) -> Type {
        Type { base: self.base.clone(), pointers: self.pointers, scoped: false }
    }

    pub fn size(&self) -> Option<i64> {
        if self.pointers > 0 { Some(8) } else { self.plain().base_size() }
    }
}

fn weight(arguments: &[Argument]) -> usize {
    let inner = |argument: &Argument| match argument {
        Argument::Type(class) => weight(&class.arguments),
        _ => 0,
    };
    arguments.len() + arguments.iter().map(inner).sum::<usize>()
}

impl Argument {
    /// `None` where what is unknown of either decides.
    pub fn equals(&self, other: &Self) -> Option<bool> {
        match (self, other) {
            (Self::Number(own), Self::Number(other)) => Some(own == other),
            (Self::Type(own), Self::Type(other)) => {
                if (&own.base, own.pointers) != (&other.base, other.pointers) {
                    return Some(false);
                }
                let pairs = own.arguments.iter().zip(&other.arguments);
                // The shorter list leaves some to their defaults.
                let is_whole = own.arguments.len() == other.arguments.len();
                all_hold(
                    pairs.map(|(own, other)| own.equals(other)).chain([is_whole.then_some(true)]),
                )
            }
            _ => None,
        }
    }
}

/// False if any is false, and otherwise unknown if any is unknown.
pub fn all_hold(truths: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    let mut all = Some(true);
    for truth in truths {
        match truth {
            Some(false) => return truth,
            Some(true) => {}
            None => all = None,
        }
    }
    all
}

/// One step of a name such as `ns::Traits<T, 4>::size`.
#[derive(Clone, Debug, Default)]
pub struct Segment {
    pub name: String,
    pub arguments: Option<Vec<String>>,
}

impl Segment {
    /// The steps of a text that is one name and nothing else. A leading `::` gives a first step with no name.
    pub fn path(text: &str) -> Option<Vec<Self>> {
        Self::path_of(&code_tokens(text))
    }

    pub fn path_of(tokens: &[Token]) -> Option<Vec<Self>> {
        let mut path = vec![Self::default()];
        for at in top_level(tokens) {
            let last = path.last_mut()?;
            match tokens[at].text {
                "typename" | "template" => {}
                "::" => path.push(Self::default()),
                "<" if last.arguments.is_none() && after_angles(tokens, at).is_some() => {
                    let arguments = split_list(inside(tokens, at));
                    last.arguments = Some(arguments.into_iter().map(spell).collect());
                }
                name if tokens[at].is_word() && last.name.is_empty() => last.name = name.into(),
                _ => return None,
            }
        }
        (!path.last()?.name.is_empty()).then_some(path)
    }
}
