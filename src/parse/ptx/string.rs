//! PTX that is compiled in as a string, as Rust crates and OptiX programs ship it.
//!
//! Rust packs its strings end to end, so no NUL need mark either end. A module starts at its
//! `.version`, and ends with the last statement that is PTX.

use std::io;

use super::lexer::Lexer;
use super::steps::Steps;
use super::{function, target, version};
use crate::bytes::Bytes;
use crate::fault::past_limit;
use crate::names::Interner;
use crate::parse::{Depth, MAX_IMAGE_BYTES};

/// What can stand before `.entry`, `.func` or a variable.
const LINKAGES: [&[u8]; 4] = [b".visible", b".weak", b".extern", b".common"];

/// The length of the module at the start of `bytes`. `None` if it has no whole kernel, like the
/// template of a code generator.
pub(in crate::parse) fn length_in(bytes: Bytes) -> io::Result<Option<u64>> {
    let mut wanted = 16 << 10;
    loop {
        let text = bytes.up_to(0, wanted)?;
        if let Some(end) = memchr::memchr(0, &text).or((text.len() < wanted).then_some(text.len()))
        {
            return Ok(module_length(&text[..end]).map(|length| length as u64));
        }
        if wanted as u64 >= MAX_IMAGE_BYTES {
            return Err(past_limit(format!(
                "a PTX string exceeds the limit of {MAX_IMAGE_BYTES} bytes"
            )));
        }
        wanted *= 2;
    }
}

fn module_length(text: &[u8]) -> Option<usize> {
    let mut tokens = Lexer::new(text);
    version(&mut tokens)?;
    target(&mut tokens)?;
    let names = Interner::default();
    let mut has_kernel = false;
    let mut length = 0;
    while let Some(is_kernel) = statement(&mut tokens, &names) {
        has_kernel |= is_kernel;
        length = text.len() - tokens.bytes_left();
    }
    has_kernel.then_some(length)
}

/// Reads one statement outside any function, and says whether it defines a kernel.
fn statement(tokens: &mut Lexer, names: &Interner) -> Option<bool> {
    match tokens.find(|token| !LINKAGES.contains(token))? {
        keyword @ (b".entry" | b".func") => {
            let is_kernel = keyword == b".entry";
            let steps = &mut Steps::default();
            let defined = function::read(tokens, is_kernel, names, Depth::Figures, steps).ok()?;
            return Some(is_kernel && defined.is_some());
        }
        b".address_size" => drop(tokens.number()?),
        b".file" => {
            tokens.nth(1)?;
            while tokens.eat(b",") {
                tokens.next()?;
            }
        }
        b".section" => drop(tokens.find(|token| *token == b"}")?),
        b".version" => return None,
        [b'.', _, ..] => drop(tokens.find(|token| *token == b";")?),
        _ => return None,
    }
    Some(false)
}
