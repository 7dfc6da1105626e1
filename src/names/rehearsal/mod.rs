//! Counts the steps that parsing a mangled name takes, and stops at a limit.
//!
//! The demangler backtracks and cannot be stopped: a crafted name of 100 bytes takes it hours.
//! This walks the Itanium grammar with the same choices in the same order, and builds nothing.
//! A name that it gets through within a limit is one that the demangler gets through too.
//!
//! Each method takes the text that is left, and gives what is left after it, or `None`.

use super::demangle::MAX_DEPTH;

mod expressions;
mod names;
mod types;

type Mangled<'a> = &'a [u8];
type Rest<'a> = Option<Mangled<'a>>;
type Production = for<'a> fn(&mut Rehearsal, Mangled<'a>) -> Rest<'a>;

/// Operators by their number of operands.
const OPERATORS: [&str; 3] = [
    "dl da ps ng ad de co nt pp mm aw",
    "pl mi ml dv rm an or eo aS pL mI mL dV rM aN oR eO ls rs lS rS eq ne lt gt le ge aa oo cm pm pt cl ix ss",
    "nw na qu",
];

/// Whether `symbol` parses, and in how many steps. `None` if that is more than `most`.
pub(super) fn rehearse(symbol: &str, most: u64) -> Option<(bool, u64)> {
    let mut rehearsal = Rehearsal { most, ..Rehearsal::default() };
    let parses = rehearsal.mangled_name(symbol.as_bytes()).is_some_and(<[u8]>::is_empty);
    (rehearsal.steps <= most).then_some((parses, rehearsal.steps))
}

#[derive(Default)]
struct Rehearsal {
    steps: u64,
    most: u64,
    depth: u32,
    /// The demangler gives up altogether at its depth limit, and reaches that no later than we do.
    is_too_deep: bool,
    in_conversion: bool,
    /// For each component that `S_` can refer to, whether it can end a nested name.
    substitutions: Vec<bool>,
}

fn after<'a>(text: Mangled<'a>, start: &str) -> Rest<'a> {
    text.strip_prefix(start.as_bytes())
}

fn past<'a>(text: Mangled<'a>, start: &str) -> Mangled<'a> {
    after(text, start).unwrap_or(text)
}

fn after_one_of<'a>(text: Mangled<'a>, letters: &str) -> Rest<'a> {
    let (first, rest) = text.split_first()?;
    letters.as_bytes().contains(first).then_some(rest)
}

fn number(text: Mangled, radix: u32) -> Option<(usize, Mangled)> {
    let is_digit = |byte: &&u8| byte.is_ascii_digit() || radix > 10 && byte.is_ascii_uppercase();
    let (digits, rest) = text.split_at(text.iter().take(24).take_while(is_digit).count());
    let value = isize::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()?;
    (digits.len() == 1 || digits[0] != b'0').then_some((value.unsigned_abs(), rest))
}

fn decimal(text: Mangled) -> Rest {
    Some(number(text, 10)?.1)
}

fn signed(text: Mangled) -> Rest {
    decimal(past(text, "n"))
}

/// `_` or `3_`.
fn index(text: Mangled) -> Rest {
    after(decimal(text).unwrap_or(text), "_")
}

fn qualifiers(text: Mangled) -> Mangled {
    past(past(past(text, "r"), "V"), "K")
}

fn template_parameter(text: Mangled) -> Rest {
    index(after(text, "T")?)
}

fn function_parameter(text: Mangled) -> Rest {
    let text = after(text, "f")?;
    let text = qualifiers(after(after(text, "L").map_or(Some(text), decimal)?, "p")?);
    after(text, "T").or_else(|| index(text))
}

/// `_3`, or from ten on, `__12_`.
fn past_discriminator(text: Mangled) -> Mangled {
    if let Some(digits) = after(text, "__")
        && let Some((10.., rest)) = number(digits, 10)
        && let Some(rest) = after(rest, "_")
    {
        return rest;
    }
    match text {
        [b'_', b'0'..=b'9', rest @ ..] => rest,
        _ => text,
    }
}

/// With its number of operands.
fn simple_operator(text: Mangled) -> Option<(usize, Mangled)> {
    let (code, rest) = text.split_at_checked(2)?;
    if !code[0].is_ascii_lowercase() {
        return None;
    }
    for (index, list) in OPERATORS.iter().enumerate() {
        if list.as_bytes().chunks(3).any(|known| known.starts_with(code)) {
            return Some((index + 1, rest));
        }
    }
    None
}

fn standard_type(text: Mangled) -> Rest {
    after_one_of(text, "vwbcahstijlmxynofdegz")
        .or_else(|| after_one_of(after(text, "D")?, "defhisuacn"))
        .or_else(|| after(text, "DF16b"))
        .or_else(|| fixed_point_type(past(text, "DS")))
}

fn fixed_point_type(text: Mangled) -> Rest {
    after_one_of(after_one_of(after(text, "D")?, "AR")?, "stijlm")
}

fn call_offset(text: Mangled) -> Rest {
    match after(text, "h") {
        Some(rest) => offset(rest),
        None => offset(offset(after(text, "v")?)?),
    }
}

fn offset(text: Mangled) -> Rest {
    after(signed(text)?, "_")
}

impl Rehearsal {
    /// Every production that can recur goes through here.
    fn enter<'a>(
        &mut self,
        text: Mangled<'a>,
        body: impl FnOnce(&mut Self, Mangled<'a>) -> Rest<'a>,
    ) -> Rest<'a> {
        self.is_too_deep |= self.depth >= MAX_DEPTH;
        self.steps += 1;
        if self.is_too_deep || self.steps > self.most {
            return None;
        }
        self.depth += 1;
        let rest = body(self, text);
        self.depth -= 1;
        rest
    }

    fn optional<'a>(&mut self, text: Mangled<'a>, production: Production) -> Mangled<'a> {
        production(self, text).unwrap_or(text)
    }

    fn any<'a>(&mut self, mut text: Mangled<'a>, production: Production) -> Mangled<'a> {
        while let Some(rest) = production(self, text) {
            text = rest;
        }
        text
    }

    fn some<'a>(&mut self, text: Mangled<'a>, production: Production) -> Rest<'a> {
        let text = production(self, text)?;
        Some(self.any(text, production))
    }

    /// Each word of `steps` names a production, or else stands for itself.
    fn sequence<'a>(&mut self, mut text: Mangled<'a>, steps: &str) -> Rest<'a> {
        for step in steps.split_terminator(' ') {
            text = match step {
                "type" => self.a_type(text)?,
                "expression" => self.expression(text)?,
                "expressions" => self.any(text, Self::expression),
                "name" => self.name(text)?,
                "encoding" => self.encoding(text)?,
                "arguments" => self.any(text, Self::argument),
                "levels" => self.some(text, Self::simple_id)?,
                "base" => self.base_unresolved_name(text)?,
                "number" => decimal(text)?,
                "offset" => call_offset(text)?,
                literal => after(text, literal)?,
            };
        }
        Some(text)
    }

    /// The first of `choices` whose start fits decides. `None` if none does.
    fn choose<'a>(&mut self, text: Mangled<'a>, choices: &[(&str, &str)]) -> Option<Rest<'a>> {
        for (start, steps) in choices {
            if let Some(rest) = after(text, start) {
                return Some(self.sequence(rest, steps));
            }
        }
        None
    }

    fn remember<'a>(&mut self, rest: Rest<'a>) -> Rest<'a> {
        if rest.is_some() {
            self.substitutions.push(false);
        }
        rest
    }

    /// Passes over bytes that the demangler looks at one by one.
    fn scan<'a>(&mut self, text: Mangled<'a>, belongs: impl Fn(u8) -> bool) -> Mangled<'a> {
        let count = text.iter().take_while(|&&byte| belongs(byte)).count();
        self.steps += count as u64 / 64;
        &text[count..]
    }
}
