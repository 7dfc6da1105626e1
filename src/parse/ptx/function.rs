//! One `.entry` or `.func`.

use std::io;

use super::lexer::{Lexer, integer};
use super::mix;
use super::steps::Steps;
use crate::bytes::invalid;
use crate::fault::past_limit;
use crate::inventory::code::Counts;
use crate::inventory::{Function, PtxDetails};
use crate::names::{Interner, MAX_NAME_BYTES};
use crate::parse::Depth;

/// A `.file` number and a line.
type FileLine = (u32, u32);

/// PTX has about ten that can stand before a body.
const MAX_DIRECTIVES: usize = 64;

/// Reads from after the keyword. A declaration gives `None`.
pub(super) fn read<'a>(
    tokens: &mut Lexer<'a>,
    kernel: bool,
    names: &Interner,
    depth: Depth,
    steps: &mut Steps<'a>,
) -> io::Result<Option<(Function, Option<FileLine>)>> {
    let cut_short = || invalid("its PTX ends inside a function");
    // Attributes and a device function's results come before the name.
    let name = loop {
        match tokens.next().ok_or_else(cut_short)? {
            b"(" => drop(parameter_bytes(tokens)),
            [b'.', ..] => {}
            name => break name,
        }
    };
    if name.len() > MAX_NAME_BYTES {
        return Err(past_limit(format!(
            "a name exceeds the name length limit of {MAX_NAME_BYTES} bytes"
        )));
    }
    let parameters =
        if tokens.eat(b"(") { parameter_bytes(tokens).ok_or_else(cut_short)? } else { 0 };
    let mut details = PtxDetails::default();
    loop {
        let token = tokens.next().ok_or_else(cut_short)?;
        let text = String::from_utf8_lossy(token);
        match (token, details.directives.last_mut()) {
            (b";", _) => return Ok(None),
            (b"{", _) => break,
            (b".pragma", _) => tokens.skip_statement(),
            (b".loc", _) => drop(location(tokens)),
            (b",", Some(directive)) => directive.push(','),
            ([first, ..], Some(directive)) if *first != b'.' => *directive += &format!(" {text}"),
            _ => details.directives.push(text.into()),
        }
        if details.directives.len() > MAX_DIRECTIVES {
            return Err(invalid("a PTX function has no body"));
        }
    }
    let mut function = Function::new(names.intern(name), kernel);
    function.parameter_bytes = kernel.then_some(parameters);
    function.max_threads = threads(&details, ".maxntid ");
    function.required_threads = threads(&details, ".reqntid ");
    let mut steps = (depth >= Depth::Classes).then_some(steps);
    for steps in steps.iter_mut() {
        steps.start_function(name);
    }
    let mut counts = Counts::new(false);
    let (instructions, place) =
        body(tokens, &mut details, &mut counts, steps).ok_or_else(cut_short)?;
    function.instructions = Some(instructions);
    function.counts = (kernel && depth >= Depth::Counts).then(|| Box::new(counts));
    function.ptx = Some(Box::new(details));
    Ok(Some((function, place)))
}

fn threads(details: &PtxDetails, directive: &str) -> Option<u32> {
    let sizes = details.directives.iter().find_map(|text| text.strip_prefix(directive))?;
    sizes
        .split(',')
        .try_fold(1, |product: u32, size| Some(product.saturating_mul(integer(size.trim())?)))
}

/// Reads up to the closing parenthesis.
fn parameter_bytes(tokens: &mut Lexer) -> Option<u32> {
    let mut total = 0u32;
    let mut element = 0u32;
    let mut count = 1u32;
    let mut align = None;
    loop {
        match tokens.next()? {
            // After the type, `.align` describes what a pointer points to.
            b".align" if element == 0 => align = tokens.number(),
            b"[" => count = tokens.clone().number().unwrap_or(0),
            end @ (b"," | b")") => {
                let start =
                    total.checked_next_multiple_of(align.unwrap_or(element)).unwrap_or(total);
                total = start.saturating_add(element.saturating_mul(count));
                if end == b")" {
                    return Some(total);
                }
                element = 0;
                count = 1;
                align = None;
            }
            [b'.', name @ ..] => element = mix::type_bytes(name).unwrap_or(element),
            _ => {}
        }
    }
}

/// Reads up to the closing brace. Gives the instruction count and the first `.loc`.
fn body<'a>(
    tokens: &mut Lexer<'a>,
    details: &mut PtxDetails,
    counts: &mut Counts,
    mut steps: Option<&mut Steps<'a>>,
) -> Option<(u32, Option<FileLine>)> {
    let mut depth = 1u64;
    let mut instructions = 0u32;
    let mut place = None;
    let mut is_guarded = false;
    while depth > 0 {
        match tokens.instruction()? {
            b"{" => {
                depth += 1;
                for steps in steps.iter_mut() {
                    steps.open_block();
                }
            }
            b"}" => {
                depth -= 1;
                for steps in steps.iter_mut() {
                    steps.close_block();
                }
            }
            b".loc" => {
                let found = location(tokens);
                place = place.or(found);
            }
            b"@" => {
                tokens.eat(b"!");
                tokens.next();
                is_guarded = true;
            }
            b";" => {}
            [b'.', ..] => tokens.skip_statement(),
            label if !label.contains(&b'.') && tokens.eat(b":") => {
                for steps in steps.iter_mut() {
                    steps.label(label);
                }
            }
            opcode => {
                instructions = instructions.saturating_add(1);
                if let Some(kind) = mix::count(opcode, tokens, &mut details.mix) {
                    counts.add(kind, 1);
                }
                for steps in steps.iter_mut() {
                    steps.instruction(opcode, tokens, is_guarded);
                }
                is_guarded = false;
                tokens.skip_statement();
            }
        }
    }
    Some((instructions, place))
}

/// Reads what follows `.loc`, which has no semicolon and need not end its line.
fn location(tokens: &mut Lexer) -> Option<FileLine> {
    let file = tokens.number();
    let line = tokens.number();
    let _column = tokens.number();
    while tokens.eat(b",") {
        let operands = if tokens.next()? == b"inlined_at" { 3 } else { 1 };
        tokens.nth(operands - 1);
        if tokens.eat(b"+") {
            tokens.next();
        }
    }
    file.zip(line)
}
