//! Tells from its words whether an expression asks which GPU it runs on. The host may then choose a launch that fits.

use crate::tokens::words;

/// Found at the start of a word of a name.
const PARTS: &[&str] = &[
    "capab",
    "maxthreads",
    "numregs",
    "maxsmem",
    "maxshared",
    "smemmax",
    "sharedmemper",
    "smemlimit",
    "optin",
    "occupancy",
    "pascal",
    "volta",
    "turing",
    "ampere",
    "hopper",
    "blackwell",
];
/// Found as a whole word of a name.
const WORDS: &[&str] =
    &["sm", "cc", "arch", "ada", "prop", "props", "dprops", "attr", "smpb", "smpbo"];
/// What makes `major` or `minor` a version, and not the layout of a matrix as in `row_major`.
const VERSIONED: &[&str] = &["device", "dev", "gpu", "cuda", "compute", "version", "ver", "get"];

pub fn asks_the_gpu(text: &str) -> bool {
    words(text).any(names_the_gpu)
}

fn names_the_gpu(name: &str) -> bool {
    let spaced = spaced(name);
    let words: Vec<&str> = spaced.split_whitespace().collect();
    let is_of_a_version = words.len() == 1 || words.iter().any(|word| VERSIONED.contains(word));
    for (at, word) in words.iter().enumerate() {
        if WORDS.contains(word) || is_of_a_version && matches!(*word, "major" | "minor") {
            return true;
        }
        // A part starts a word, so that `capturing` is not Turing.
        if at < MAX_WORDS {
            let rest = words[at..words.len().min(at + 3)].concat();
            if PARTS.iter().any(|part| rest.starts_with(part)) {
                return true;
            }
        }
    }
    false
}

const MAX_WORDS: usize = 16;

/// `getSMVersion` as `get sm version`.
fn spaced(name: &str) -> String {
    let mut spaced = String::new();
    let mut follows_lowercase = false;
    let mut letters = name.chars().peekable();
    while let Some(letter) = letters.next() {
        let leads_lowercase = letters.peek().is_some_and(|next| next.is_lowercase());
        if letter.is_uppercase() && (follows_lowercase || leads_lowercase) {
            spaced.push(' ');
        }
        spaced.push(if letter.is_alphabetic() { letter.to_ascii_lowercase() } else { ' ' });
        follows_lowercase = letter.is_lowercase();
    }
    spaced
}
