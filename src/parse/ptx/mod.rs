//! PTX text: its ISA version, target and functions.

mod function;
mod lexer;
mod mix;
mod steps;
mod string;

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use lexer::Lexer;
use steps::Steps;
pub(super) use string::length_in;

use super::Depth;
use super::census::check_functions_of_image;
use super::decode::PayloadFacts;
use crate::bytes::invalid;
use crate::gpu::{Arch, Version};
use crate::inventory::SourceLine;
use crate::names::Interner;

pub(super) fn is_ptx(head: &[u8]) -> bool {
    version(&mut Lexer::new(head)).is_some()
}

/// Also true if `head` may end in the middle of `.version 9.0`.
pub(super) fn is_all_comment(head: &[u8]) -> bool {
    let mut tokens = Lexer::new(head);
    let may_start =
        tokens.next().is_none_or(|first| b".version".starts_with(first) || first == b"/");
    may_start && tokens.nth(1).is_none()
}

/// Whether `head` starts with a `.version` and a `.target` that are both filled in.
pub(super) fn has_header(head: &[u8]) -> bool {
    let mut tokens = Lexer::new(head);
    version(&mut tokens).is_some() && target(&mut tokens).is_some()
}

pub(super) fn arch_in_header(head: &[u8]) -> Option<Arch> {
    let mut tokens = Lexer::new(head);
    version(&mut tokens)?;
    let (arch, _) = target(&mut tokens)?;
    // A target at the very end may have lost its suffix to the cut.
    tokens.next().filter(|token| token.starts_with(b".")).map(|_| arch)
}

fn version(tokens: &mut Lexer) -> Option<Version> {
    tokens.eat(b".version").then(|| Version::parse(str::from_utf8(tokens.next()?).ok()?))?
}

/// The architecture, and whether `debug` is among the options.
fn target(tokens: &mut Lexer) -> Option<(Arch, bool)> {
    let mut arch = None;
    let mut debug = false;
    let mut more = tokens.eat(b".target");
    while more {
        let option = str::from_utf8(tokens.next()?).ok()?;
        let number = option.strip_prefix("sm_").or(option.strip_prefix("compute_"));
        arch = arch.or(number.and_then(Arch::parse));
        debug |= option == "debug";
        more = tokens.eat(b",");
    }
    Some((arch?, debug))
}

pub(super) fn read(data: &[u8], names: &Interner, depth: Depth) -> io::Result<PayloadFacts> {
    let (text, padding) = data.split_at(memchr::memchr(0, data).unwrap_or(data.len()));
    if padding.iter().any(|&byte| byte != 0) {
        return Err(invalid("there is data after the end of its PTX"));
    }
    let mut tokens = Lexer::new(text);
    let isa = version(&mut tokens).ok_or_else(|| invalid("it is not PTX"))?;
    let (arch, debug) = target(&mut tokens).ok_or_else(|| invalid("its PTX has no .target"))?;
    let mut files: HashMap<u32, Arc<str>> = HashMap::new();
    let mut found = Vec::new();
    let mut steps = Steps::default();
    while let Some(token) = tokens.next() {
        match token {
            b".entry" | b".func" => {
                let kernel = token == b".entry";
                found.extend(function::read(&mut tokens, kernel, names, depth, &mut steps)?);
                check_functions_of_image(found.len())?;
            }
            b".file" => files.extend(file(&mut tokens)),
            _ => {}
        }
    }
    // `.file` may follow the functions that refer to it.
    let functions = found.into_iter().map(|(mut function, place)| {
        function.source = place
            .and_then(|(file, line)| Some(SourceLine { path: files.get(&file)?.clone(), line }));
        function
    });
    let mut functions: Vec<_> = functions.collect();
    steps.finish(&mut functions);
    Ok(PayloadFacts {
        source_file: None,
        arch,
        isa: Some(isa),
        toolkit: None,
        debug,
        relocatable: false,
        functions,
        used_bytes: data.len(),
    })
}

fn file(tokens: &mut Lexer) -> Option<(u32, Arc<str>)> {
    let number = tokens.number()?;
    let path = tokens.next()?.strip_prefix(b"\"")?.strip_suffix(b"\"")?;
    Some((number, String::from_utf8_lossy(path).replace("\\\\", "\\").into()))
}
