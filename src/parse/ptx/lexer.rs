//! PTX text as words, strings and punctuation, without its comments.

use memchr::{memchr, memchr3, memmem};

#[derive(Clone)]
pub(super) struct Lexer<'a> {
    rest: &'a [u8],
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'%' | b'.' | b':')
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self { rest: text.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(text) }
    }

    pub fn peek(&self) -> Option<&'a [u8]> {
        self.clone().next()
    }

    /// Takes the next token if it is `wanted`.
    pub fn eat(&mut self, wanted: &[u8]) -> bool {
        self.peek() == Some(wanted) && self.next().is_some()
    }

    pub fn number(&mut self) -> Option<u32> {
        str::from_utf8(self.next()?).ok()?.parse().ok()
    }

    /// For directives that end with their line.
    pub fn skip_line(&mut self) {
        self.advance(memchr(b'\n', self.rest));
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
        loop {
            self.rest = self.rest.trim_ascii_start();
            let length = match self.rest {
                [] => return None,
                [b'/', b'/', ..] => {
                    self.skip_line();
                    continue;
                }
                [b'/', b'*', body @ ..] => {
                    self.advance(memmem::find(body, b"*/").map(|at| at + 4));
                    continue;
                }
                [b'"', body @ ..] => memchr(b'"', body).map(|at| at + 2),
                [first, ..] if is_word(*first) => self.rest.iter().position(|&byte| !is_word(byte)),
                _ => Some(1),
            };
            return Some(self.advance(length));
        }
    }
}
