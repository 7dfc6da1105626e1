//! PTX text as words, strings and punctuation, without its comments.

use memchr::{memchr, memchr3, memmem};

#[derive(Clone)]
pub(super) struct Lexer<'a> {
    rest: &'a [u8],
}

fn is_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'%')
}

/// Decimal, or hexadecimal, octal or binary as in C, with or without `U`.
pub(super) fn integer(text: &str) -> Option<u32> {
    let digits = text.strip_suffix('U').unwrap_or(text);
    match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => u32::from_str_radix(&digits[2..], 16).ok(),
        [b'0', b'b' | b'B', ..] => u32::from_str_radix(&digits[2..], 2).ok(),
        [b'0', _, ..] => u32::from_str_radix(digits, 8).ok(),
        _ => digits.parse().ok(),
    }
}

/// The length of a name, a directive or a number. A dot starts a new word, except inside `8.0`.
fn word_length(text: &[u8]) -> usize {
    let end_from = |from: usize| {
        text[from..].iter().position(|&byte| !is_name(byte)).map_or(text.len(), |at| from + at)
    };
    let end = end_from(1);
    match (text[0], &text[end..]) {
        (b'0'..=b'9', [b'.', b'0'..=b'9', ..]) => end_from(end + 1),
        _ => end,
    }
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self { rest: text.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(text) }
    }

    pub fn bytes_left(&self) -> usize {
        self.rest.len()
    }

    pub fn peek(&self) -> Option<&'a [u8]> {
        self.clone().next()
    }

    /// Takes the next token if it is `wanted`.
    pub fn eat(&mut self, wanted: &[u8]) -> bool {
        self.peek() == Some(wanted) && self.next().is_some()
    }

    pub fn number(&mut self) -> Option<u32> {
        integer(str::from_utf8(self.next()?).ok()?)
    }

    /// Like `next`, but a name keeps the modifiers that follow it: `ld.shared::cta.f32`.
    pub fn instruction(&mut self) -> Option<&'a [u8]> {
        self.skip_blanks();
        let text = self.rest;
        if !text.first().is_some_and(|&first| is_name(first)) {
            return self.next();
        }
        let mut length = 0;
        loop {
            length += match text[length..] {
                [b':', b':', ..] => 2,
                [byte, ..] if is_name(byte) || byte == b'.' => 1,
                _ => return Some(self.advance(Some(length))),
            };
        }
    }

    /// Also skips comments, and lines such as `#line 1 "a.cu"` that a preprocessor leaves.
    fn skip_blanks(&mut self) {
        loop {
            self.rest = self.rest.trim_ascii_start();
            let length = match self.rest {
                [b'/', b'/', ..] | [b'#', ..] => memchr(b'\n', self.rest),
                [b'/', b'*', body @ ..] => memmem::find(body, b"*/").map(|at| at + 4),
                _ => return,
            };
            self.advance(length);
        }
    }

    /// Skips past the next semicolon that is in no comment or string.
    pub fn skip_statement(&mut self) {
        loop {
            self.advance(memchr3(b';', b'/', b'"', self.rest));
            if self.next().is_none_or(|token| token == b";") {
                return;
            }
        }
    }

    fn advance(&mut self, count: Option<usize>) -> &'a [u8] {
        let split = count.and_then(|count| self.rest.split_at_checked(count));
        let (taken, rest) = split.unwrap_or((self.rest, &[]));
        self.rest = rest;
        taken
    }
}

impl<'a> Iterator for Lexer<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        self.skip_blanks();
        let length = match self.rest {
            [] => return None,
            [b'"', body @ ..] => memchr(b'"', body).map(|at| at + 2),
            [first, ..] if is_name(*first) || *first == b'.' => Some(word_length(self.rest)),
            _ => Some(1),
        };
        Some(self.advance(length))
    }
}
