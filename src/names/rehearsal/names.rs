//! Names, from a whole symbol down to an identifier.

use super::{
    Mangled, Production, Rehearsal, Rest, after, after_one_of, decimal, index, number, past,
    past_discriminator, qualifiers, signed, simple_operator, template_parameter,
};

impl Rehearsal {
    pub(super) fn mangled_name<'a>(&mut self, text: Mangled<'a>) -> Rest<'a> {
        self.enter(text, |this, text| {
            if let Some(rest) = after(text, "_Z").or_else(|| after(text, "__Z")) {
                let rest = this.encoding(rest)?;
                return Some(this.any(rest, Self::clone_suffix));
            }
            if let Some(rest) = after(text, "___Z").or_else(|| after(text, "____Z")) {
                let rest = this.sequence(rest, "encoding _block_invoke")?;
                return after_one_of(rest, "_.").map_or(decimal(rest).or(Some(rest)), decimal);
            }
            match after(text, "_GLOBAL_") {
                Some(rest) => {
                    this.mangled_name(after(after_one_of(after_one_of(rest, "_.$")?, "ID")?, "_")?)
                }
                None => this.a_type(text),
            }
        })
    }

    fn clone_suffix<'a>(&mut self, text: Mangled<'a>) -> Rest<'a> {
        let word = after(text, ".")?;
        let rest = self.scan(word, |byte| byte.is_ascii_alphanumeric() || b"$_".contains(&byte));
        let numbered = self.any(rest, |_, text| decimal(after(text, ".")?));
        (rest.len() < word.len()).then_some(numbered)
    }

    pub(super) fn encoding<'a>(&mut self, text: Mangled<'a>) -> Rest<'a> {
        self.enter(text, |this, text| match this.name(text) {
            Some(rest) => {
                this.some(rest, Self::a_type).map_or(Some(rest), |rest| this.constraint(rest))
            }
            None => this.special_name(text),
        })
    }

    fn special_name<'a>(&mut self, text: Mangled<'a>) -> Rest<'a> {
        #[rustfmt::skip]
        const CHOICES: [(&str, &str); 11] = [
            ("TV", "type"), ("TT", "type"), ("TI", "type"), ("TS", "type"), ("TF", "type"),
            ("TC", "type number _ type"), ("Tc", "offset offset encoding"), ("TH", "name"),
            ("TW", "name"), ("GV", "name"), ("T", "offset encoding"),
        ];
        match text {
            [b'G', b'T', _, rest @ ..] => self.encoding(rest),
            [b'G', b'R', rest @ ..] => {
                let rest = self.name(rest)?;
                after(number(rest, 36).map_or(rest, |(_, rest)| rest), "_")
            }
            // A Java resource, in which each `$` starts an escape.
            [b'G', b'r', rest @ ..] => {
                let (length, rest) = number(rest, 10)?;
                let (resource, rest) = rest.split_at_checked(length)?;
                let part: Production = |this, text| {
                    let rest = Some(this.scan(text, |byte| byte != b'$'))
                        .filter(|rest| rest.len() < text.len())?;
                    after(rest, "$").map_or(Some(rest), |rest| after_one_of(rest, "S_$"))
                };
                self.any(after(resource, "_")?, part).is_empty().then_some(rest)
            }
            _ => self.choose(text, &CHOICES)?,
        }
    }

    pub(super) fn constraint<'a>(&mut self, text: Mangled<'a>) -> Rest<'a> {
        after(text, "Q").map_or(Some(text), |rest| self.expression(rest))
    }

    pub(super) fn name<'a>(&mut self, text: Mangled<'a>) -> Rest<'a> {
        self.enter(text, |this, text| {
            if let Some(rest) = this.nested_name(text) {
                return Some(rest);
            }
            let template = match this.unscoped_name(text) {
                Some(rest) if !rest.starts_with(b"I") => return Some(rest),
                // A failure is tried once more, as a template's name.
                found => found.or_else(|| this.unscoped_name(text)),
            };
            match this.remember(template).or_else(|| Some(this.substitution(text)?.1)) {
                Some(rest) => this.template_arguments(rest),
                None => this.local_name(text),
            }
        })
    }

    fn unscoped_name<'a>(&mut self, text: Mangled<'a>) -> Rest<'a> {
        if text.starts_with(b"F") { None } else { self.unqualified_name(past(text, "St")) }
    }

    fn local_name<'a>(&mut self, text: Mangled<'a>) -> Rest<'a> {
        match self.sequence(text, "Z encoding E")? {
            [b's', rest @ ..] => Some(past_discriminator(rest)),
            [b'd', rest @ ..] => self.sequence(signed(rest).unwrap_or(rest), "_ name"),
            rest => self.name(rest).map(past_discriminator),
        }
    }

    fn nested_name<'a>(&mut self, text: Mangled<'a>) -> Rest<'a> {
        let text = after(text, "N")?;
        let qualified = || after_one_of(qualifiers(text), "RO").unwrap_or(qualifiers(text));
        let mut text = after(text, "H").unwrap_or_else(qualified);
        // Whether the name so far could end here; `None` before its first part.
        let mut can_end = None;
        loop {
            let (is_name, rest) = match text {
                [b'S', ..] => {
                    let (is_name, rest) = self.substitution(text)?;
                    can_end = Some(is_name);
                    text = rest;
                    continue;
                }
                [b'T', ..] => (false, template_parameter(text)?),
                [b'D', ..] => match self.decltype(text) {
                    Some(rest) => (false, rest),
                    None => (true, self.unqualified_name(text)?),
                },
                [b'I', ..] if can_end.is_some() => (true, self.template_arguments(text)?),
                [b'E', rest @ ..] => return can_end?.then_some(rest),
                [b'F', ..] if can_end.is_none() => return None,
                _ => match self.unqualified_name(text)? {
                    // The scope of a lambda in a member's initialiser.
                    [b'M', rest @ ..] => {
                        if can_end.is_some() && after_one_of(text, "FL0123456789").is_none() {
                            return None;
                        }
                        self.substitutions.push(can_end.is_none());
                        can_end = Some(can_end.is_none());
                        text = rest;
                        continue;
                    }
                    rest => (true, rest),
                },
            };
            self.substitutions.extend((!rest.starts_with(b"E")).then_some(is_name));
            can_end = Some(is_name);
            text = rest;
        }
    }

    pub(super) fn unqualified_name<'a>(&mut self, text: Mangled<'a>) -> Rest<'a> {
        let rest = self.enter(text, |this, text| match text {
            [b'0'..=b'9', ..] => this.source_name(text),
            [b'C', b'I', rest @ ..] => this.a_type(after_one_of(rest, "1234")?),
            [b'C', rest @ ..] => after_one_of(rest, "1234"),
            [b'D', rest @ ..] => after_one_of(rest, "0124"),
            [b'L', rest @ ..] => this.source_name(rest).map(past_discriminator),
            [b'F', rest @ ..] => this.source_name(rest),
            [b'U', b't', rest @ ..] => index(rest),
            [b'U', b'l', rest @ ..] => {
                let rest = after(rest, "v").or_else(|| this.some(rest, Self::a_type))?;
                index(after(rest, "E")?)
            }
            _ => this.operator(past(text, "on"), true).map(|(_, rest)| rest),
        })?;
        Some(self.any(rest, |this, text| this.source_name(after(text, "B")?)))
    }

    pub(super) fn source_name<'a>(&mut self, text: Mangled<'a>) -> Rest<'a> {
        let (length, rest) = number(text, 10).filter(|&(length, _)| length > 0)?;
        let (identifier, rest) = rest.split_at_checked(length)?;
        let left =
            self.scan(identifier, |byte| byte.is_ascii_alphanumeric() || b"$_.".contains(&byte));
        left.is_empty().then_some(rest)
    }

    /// With its number of operands.
    pub(super) fn operator<'a>(
        &mut self,
        text: Mangled<'a>,
        is_name: bool,
    ) -> Option<(usize, Mangled<'a>)> {
        match text {
            [b'c', b'v', rest @ ..] => {
                let outer = std::mem::replace(&mut self.in_conversion, is_name);
                let rest = self.a_type(rest);
                self.in_conversion = outer;
                Some((1, rest?))
            }
            [b'l', b'i', rest @ ..] => Some((1, self.source_name(rest)?)),
            [b'v', count @ b'0'..=b'9', rest @ ..] => {
                Some((usize::from(count - b'0'), self.source_name(rest)?))
            }
            _ => simple_operator(text),
        }
    }

    /// With whether it can end a nested name.
    pub(super) fn substitution<'a>(&mut self, text: Mangled<'a>) -> Option<(bool, Mangled<'a>)> {
        let text = after(text, "S")?;
        if let Some(rest) = after_one_of(text, "tabsiod") {
            return Some((false, rest));
        }
        let (at, rest) = number(text, 36).map_or((0, text), |(number, rest)| (number + 1, rest));
        Some((*self.substitutions.get(at)?, after(rest, "_")?))
    }
}
