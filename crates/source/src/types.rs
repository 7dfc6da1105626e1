//! What the spelling of a type tells.

use crate::tokens::{Token, code_tokens, spell, text_at, top_level};

/// Words that take parentheses in a declaration without being its name.
pub const ATTRIBUTES: &[&str] = &[
    "__launch_bounds__",
    "__maxnreg__",
    "__cluster_dims__",
    "__block_size__",
    "__attribute__",
    "__declspec",
    "__align__",
    "alignas",
    "decltype",
    "noexcept",
    "throw",
    "requires",
    "_Pragma",
];

const QUALIFIERS: &[&str] = &[
    "const",
    "volatile",
    "constexpr",
    "static",
    "extern",
    "inline",
    "register",
    "typedef",
    "typename",
    "struct",
    "class",
    "enum",
    "__restrict__",
    "__restrict",
    "restrict",
    "__grid_constant__",
    "__shared__",
    "__device__",
    "__constant__",
    "__managed__",
];

pub fn is_qualifier(word: &str) -> bool {
    QUALIFIERS.contains(&word)
}

pub fn is_builtin_word(word: &str) -> bool {
    matches!(
        word,
        "void"
            | "bool"
            | "char"
            | "short"
            | "int"
            | "long"
            | "signed"
            | "unsigned"
            | "float"
            | "double"
    )
}

/// A type without its qualifiers, namespaces and template arguments.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Type {
    /// One spelling for each built-in type, else the last name.
    pub base: String,
    pub pointers: usize,
    /// Written with `::`, so the base may be a member of a template parameter.
    pub scoped: bool,
}

impl Type {
    pub fn of(spelling: &str) -> Self {
        let tokens = code_tokens(spelling);
        let top = top_level(&tokens).into_iter().map(|at| &tokens[at]);
        let (words, marks): (Vec<&Token>, Vec<&Token>) = top.partition(|token| token.is_word());
        let words: Vec<&str> =
            words.iter().map(|token| token.text).filter(|word| !is_qualifier(word)).collect();
        let has = |word| words.contains(&word);
        let sign = if has("unsigned") { "u" } else { "" };
        let base = match words.last().copied().unwrap_or_default() {
            _ if has("double") => "double".into(),
            _ if has("char") => format!("{sign}int8_t"),
            _ if has("short") => format!("{sign}int16_t"),
            _ if has("long") => format!("{sign}int64_t"),
            "int" | "signed" | "unsigned" => format!("{sign}int32_t"),
            other => canonical(other).into(),
        };
        Self {
            base,
            pointers: marks.iter().filter(|token| matches!(token.text, "*" | "[")).count(),
            scoped: marks.iter().any(|token| token.text == "::"),
        }
    }

    /// The spelling without its qualifiers, such as `unsigned int*`.
    pub fn unqualified(spelling: &str) -> String {
        let tokens = code_tokens(spelling);
        let mut kept: Vec<Token> = Vec::new();
        let top = top_level(&tokens);
        for (index, &at) in top.iter().enumerate() {
            let is_attribute = |at: usize| {
                ATTRIBUTES.contains(&text_at(&tokens, at)) && tokens[at].text != "decltype"
            };
            if !is_qualifier(tokens[at].text)
                && !is_attribute(at)
                && !is_attribute(at.wrapping_sub(1))
            {
                kept.extend(&tokens[at..top.get(index + 1).copied().unwrap_or(tokens.len())]);
            }
        }
        spell(&kept).replace(" *", "*")
    }

    pub fn is_integer(&self) -> bool {
        self.base.trim_start_matches('u').starts_with("int")
            && self.base.ends_with("_t")
            && self.base_size().is_some()
    }

    /// The size in bytes of the base, if it is one of C++'s or CUDA's own types.
    pub fn base_size(&self) -> Option<i64> {
        size_of(&self.base)
    }
}

/// Whether a word is one of C++'s or CUDA's own types, or part of one.
pub fn is_type_word(word: &str) -> bool {
    is_builtin_word(word) || word == "dim3" || size_of(canonical(word)).is_some()
}

/// The one spelling of a type that has several.
fn canonical(name: &str) -> &str {
    match name {
        "uint" => "uint32_t",
        "size_t" | "uintptr_t" => "uint64_t",
        "ptrdiff_t" | "intptr_t" => "int64_t",
        "half" => "__half",
        "half2" => "__half2",
        "nv_bfloat16" => "__nv_bfloat16",
        "nv_bfloat162" => "__nv_bfloat162",
        other => other,
    }
}

fn size_of(base: &str) -> Option<i64> {
    if let Some(bytes) = size_of_scalar(base) {
        return Some(bytes);
    }
    let (element, lanes) = base.split_at_checked(base.len().checked_sub(1)?)?;
    match lanes.parse::<i64>() {
        Ok(lanes @ 1..=4) => Some(size_of_scalar(element)? * lanes),
        _ => None,
    }
}

fn size_of_scalar(name: &str) -> Option<i64> {
    match name {
        "bool" | "int8_t" | "uint8_t" | "char" | "uchar" | "__nv_fp8_e4m3" | "__nv_fp8_e5m2" => {
            Some(1)
        }
        "int16_t" | "uint16_t" | "short" | "ushort" | "__half" | "__nv_bfloat16" => Some(2),
        "int32_t" | "uint32_t" | "int" | "uint" | "float" => Some(4),
        "int64_t" | "uint64_t" | "longlong" | "ulonglong" | "double" | "cuComplex"
        | "cuFloatComplex" => Some(8),
        "cuDoubleComplex" => Some(16),
        _ => None,
    }
}
