//! The scalar values of a policy.

use std::ops::RangeInclusive;

use jiff::civil::Date;

use crate::diagnostic::Level;
use crate::prose;

pub(super) const TRUE: [&str; 4] = ["true", "yes", "on", "y"];
pub(super) const FALSE: [&str; 4] = ["false", "no", "off", "n"];
pub(super) const LEVELS: [&str; 3] = ["error", "warning", "off"];

/// The closest of `known`, if any is close.
pub(crate) fn nearest<'a>(text: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = text.to_lowercase().replace(['_', ' '], "-");
    if typed.len() >= 100 {
        return None;
    }
    let mut best = None;
    let mut score_to_meet = 0.45;
    for word in known {
        let mut score = strsim::normalized_damerau_levenshtein(&typed, word);
        if typed.len() > 2 && (typed.contains(word) || word.contains(&typed)) {
            score += 0.3;
        }
        if score >= score_to_meet {
            best = Some(word);
            score_to_meet = score;
        }
    }
    best
}

/// The index of `text` among `words`, in any letter case.
pub(crate) fn choice(text: &str, words: &[&str]) -> Result<usize, String> {
    words.iter().position(|word| word.eq_ignore_ascii_case(text)).ok_or_else(|| {
        let guess =
            nearest(text, words.iter().copied()).map(|word| format!("; did you mean `{word}`?"));
        format!("`{text}` is not one of {}{}", words.join(", "), guess.unwrap_or_default())
    })
}

pub(crate) fn boolean(text: &str) -> Result<bool, String> {
    match (choice(text, &TRUE), choice(text, &FALSE)) {
        (Err(_), Err(_)) => Err(format!("`{text}` is neither true nor false")),
        (is_true, _) => Ok(is_true.is_ok()),
    }
}

/// `None` is off.
pub(super) fn level(text: &str) -> Result<Option<Level>, String> {
    choice(text, &LEVELS).map(|index| [Some(Level::Error), Some(Level::Warning), None][index])
}

pub(crate) fn whole(text: &str, range: RangeInclusive<u32>) -> Result<u32, String> {
    let number = text.parse().ok().filter(|number| range.contains(number));
    number.ok_or_else(|| match range.end() {
        &u32::MAX => format!("`{text}` is not a whole number"),
        end => format!("`{text}` is not a whole number from {} to {end}", range.start()),
    })
}

/// `512`, `48KB`, `1.5 GiB`. KB and KiB are both 1024, as in CUDA's own documents.
pub(crate) fn size(text: &str) -> Result<u64, String> {
    let (digits, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let shift = match unit.to_ascii_lowercase().as_str() {
        "" | "b" | "bytes" => Some(0),
        "k" | "kb" | "kib" => Some(10),
        "m" | "mb" | "mib" => Some(20),
        "g" | "gb" | "gib" => Some(30),
        "t" | "tb" | "tib" => Some(40),
        _ => None,
    };
    let amount = digits
        .trim()
        .replace('_', "")
        .parse::<f64>()
        .ok()
        .filter(|amount| (0.0..1e15).contains(amount));
    match (amount, shift) {
        // `1.024` bytes can only be a thousands separator, and `1,024` could be a decimal comma.
        (Some(amount), Some(shift)) if shift > 0 || !digits.contains('.') => {
            Ok(((amount * (1u64 << shift) as f64) as u64).min(u64::MAX / 2))
        }
        _ => Err(format!(
            "`{text}` is not a size; write it like 512, 48KB or 1.5GB, with no separators"
        )),
    }
}

pub(crate) fn count(text: &str) -> Result<u64, String> {
    whole(text, 0..=u32::MAX).map(u64::from)
}

pub(super) fn percent(text: &str) -> Result<f64, String> {
    let number = text.strip_suffix('%').and_then(|number| number.trim().parse().ok());
    let number = number.filter(|number: &f64| number.is_finite() && *number >= 0.0);
    number.ok_or_else(|| format!("`{text}` is not a percentage; write it with its sign, like 25%"))
}

pub(crate) fn occupancy(text: &str) -> Result<f64, String> {
    Some(percent(text)?)
        .filter(|&percent| percent <= 100.0)
        .ok_or_else(|| format!("`{text}` is above 100%"))
}

/// A difference between two percentages, with or without the sign.
pub(crate) fn points(text: &str) -> Result<f64, String> {
    occupancy(&format!("{}%", text.trim_end_matches('%')))
        .map_err(|_| format!("`{text}` is not a number of points from 0 to 100"))
}

pub(crate) fn date(text: &str) -> Result<Date, String> {
    let year_first = text.replace(['/', '.'], "-").parse();
    year_first.map_err(|_| {
        format!("`{text}` is not a date with the year first; write it like 2027-06-30")
    })
}

/// How much a figure may grow.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Tolerance {
    Amount(u64),
    Percent(f64),
}

impl Tolerance {
    pub fn parse(text: &str, amount: impl Fn(&str) -> Result<u64, String>) -> Result<Self, String> {
        if text.ends_with('%') {
            percent(text).map(Self::Percent)
        } else {
            amount(text).map(Self::Amount)
        }
    }

    /// The largest figure allowed.
    pub fn above(self, known: u64) -> u64 {
        known.saturating_add(match self {
            Self::Amount(amount) => amount,
            Self::Percent(percent) => (known as f64 * percent / 100.0) as u64,
        })
    }

    pub fn describe(self, amount: impl Fn(u64) -> String) -> String {
        match self {
            Self::Amount(value) => amount(value),
            Self::Percent(percent) => prose::percent(percent),
        }
    }
}

pub(crate) fn text(text: &str) -> Result<String, String> {
    Ok(text.to_owned())
}
