//! Splits C++ text into tokens, so that comments and strings never match as code.

/// How deep brackets, and `#if` groups, may nest in a file.
pub const MAX_NESTING: usize = 256;
/// How many tokens a file may have. Memory follows their number, not the file's size.
pub const MAX_TOKENS: usize = 2_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    Word,
    Literal,
    Punctuation,
    Comment,
    /// A whole preprocessor line, with its continuations.
    Directive,
    /// The parts of an `#if` group whose branches are all kept.
    If,
    Elif,
    Else,
    Endif,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub kind: TokenKind,
    pub text: &'a str,
    pub at: usize,
    /// Part of a fragment that only some builds compile.
    pub doubtful: bool,
}

impl Token<'_> {
    pub fn end(&self) -> usize {
        self.at + self.text.len()
    }

    pub fn is_word(&self) -> bool {
        self.kind == TokenKind::Word
    }

    pub fn is_marker(&self) -> bool {
        matches!(self.kind, TokenKind::If | TokenKind::Elif | TokenKind::Else | TokenKind::Endif)
    }

    /// +1 for an opening bracket, -1 for a closing one.
    pub fn nesting(&self) -> isize {
        match self.text {
            "(" | "[" | "{" => 1,
            ")" | "]" | "}" => -1,
            _ => 0,
        }
    }
}

/// Whether a name is written as macros are.
pub fn is_macro_name(name: &str) -> bool {
    name.len() > 1
        && name.bytes().any(|byte| byte.is_ascii_uppercase())
        && !name.bytes().any(|byte| byte.is_ascii_lowercase())
}

/// The words of a text, those in comments and strings too.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_')
}

/// The words of a text that stand before `(` or `<`, and so may name a function or a macro that it calls.
pub fn called_names(text: &str) -> impl Iterator<Item = &str> {
    memchr::memchr2_iter(b'(', b'<', text.as_bytes()).filter_map(|open| {
        let before = text[..open].trim_end();
        let length = before.bytes().rev().take_while(|&byte| is_word_byte(byte)).count();
        before.get(before.len() - length..).filter(|name| !name.is_empty())
    })
}

/// The text of the token at `index`, or nothing past the end.
pub fn text_at<'a>(tokens: &[Token<'a>], index: usize) -> &'a str {
    tokens.get(index).map_or("", |token| token.text)
}

/// The tokens on one line, with a blank wherever the source had space.
pub fn spell(tokens: &[Token]) -> String {
    let mut text = String::new();
    let mut end = None;
    for token in tokens {
        if end.is_some_and(|end| end < token.at) {
            text.push(' ');
        }
        text.push_str(token.text);
        end = Some(token.end());
    }
    text
}

/// The tokens of a fragment, without comments.
pub fn code_tokens(text: &str) -> Vec<Token<'_>> {
    tokenize(text).filter(|token| token.kind != TokenKind::Comment).collect()
}

pub fn tokenize(text: &str) -> impl Iterator<Item = Token<'_>> {
    let bytes = text.as_bytes();
    let mut at = 0;
    let mut line_start = true;
    std::iter::from_fn(move || {
        while let Some(&byte) = bytes.get(at).filter(|&&byte| byte <= b' ' || byte == b'\\') {
            line_start |= byte == b'\n' && !continued(&bytes[..at]);
            at += 1;
        }
        let rest = bytes.get(at..).filter(|rest| !rest.is_empty())?;
        let (kind, length) = match rest {
            [b'#', ..] if line_start => (TokenKind::Directive, directive_length(rest)),
            _ => next_token(rest),
        };
        line_start &= kind == TokenKind::Comment;
        let token = Token { kind, text: text.get(at..at + length)?, at, doubtful: false };
        at += length;
        Some(token)
    })
}

fn continued(line: &[u8]) -> bool {
    line.ends_with(b"\\") || line.ends_with(b"\\\r")
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$' || !byte.is_ascii()
}

fn next_token(rest: &[u8]) -> (TokenKind, usize) {
    match rest {
        [b'/', b'/', ..] => {
            let end = memchr::memchr_iter(b'\n', rest).find(|&end| !continued(&rest[..end]));
            (TokenKind::Comment, end.unwrap_or(rest.len()))
        }
        [b'/', b'*', body @ ..] => {
            let end = memchr::memmem::find(body, b"*/");
            (TokenKind::Comment, end.map_or(rest.len(), |end| end + 4))
        }
        [quote @ (b'"' | b'\''), ..] => (TokenKind::Literal, quoted_length(rest, *quote)),
        [b'0'..=b'9', ..] => {
            let digits = rest
                .iter()
                .take_while(|&&byte| is_word_byte(byte) || byte == b'.' || byte == b'\'');
            (TokenKind::Literal, digits.count())
        }
        [first, ..] if is_word_byte(*first) => {
            let (word, after) =
                rest.split_at(rest.iter().take_while(|&&byte| is_word_byte(byte)).count());
            match (word, after) {
                (b"R" | b"LR" | b"uR" | b"UR" | b"u8R", [b'"', raw @ ..]) => {
                    (TokenKind::Literal, word.len() + 1 + raw_length(raw))
                }
                _ => (TokenKind::Word, word.len()),
            }
        }
        [b'.', b'.', b'.', ..] => (TokenKind::Punctuation, 3),
        [b':', b':', ..]
        | [b'-', b'>', ..]
        | [b'&', b'&', ..]
        | [b'|', b'|', ..]
        | [b'<', b'<', ..]
        | [b'=' | b'!' | b'<' | b'>', b'=', ..] => (TokenKind::Punctuation, 2),
        _ => (TokenKind::Punctuation, 1),
    }
}

/// An unclosed quote ends with its line, as in an `#error` or under `#if 0`.
fn quoted_length(rest: &[u8], quote: u8) -> usize {
    let mut at = 1;
    while let Some(&byte) = rest.get(at) {
        match byte {
            b'\\' if rest[at..].starts_with(b"\\\r\n") => at += 3,
            b'\\' => at += 2,
            b'\n' => return at,
            _ if byte == quote => return at + 1,
            _ => at += 1,
        }
    }
    rest.len()
}

fn raw_length(raw: &[u8]) -> usize {
    let Some(open) = raw.iter().take(17).position(|&byte| byte == b'(') else {
        return 0;
    };
    let closing = [b")", &raw[..open], b"\""].concat();
    memchr::memmem::find(raw, &closing).map_or(raw.len(), |end| end + closing.len())
}

fn directive_length(rest: &[u8]) -> usize {
    let mut at = 1;
    while let Some(&byte) = rest.get(at) {
        if byte == b'\n' && !continued(&rest[..at]) {
            break;
        }
        at += next_token(&rest[at..]).1;
    }
    at
}

/// The index after the bracket that closes the one at `open`.
pub fn after_group(tokens: &[Token], open: usize) -> usize {
    let mut depth = 0;
    let close = tokens.iter().skip(open).position(|token| {
        depth += token.nesting();
        depth <= 0
    });
    close.map_or(tokens.len(), |close| open + close + 1)
}

/// The index after the `>` that closes the `<` at `open`, if this is a template's list.
pub fn after_angles(tokens: &[Token], open: usize) -> Option<usize> {
    /// Bounds the look-ahead, since a `<` may be a comparison that nothing closes.
    const LONGEST_LIST: usize = 4096;
    let tokens = tokens.get(..open + LONGEST_LIST).unwrap_or(tokens);
    let mut at = open;
    let mut depth = 0;
    while let Some(token) = tokens.get(at) {
        match token.text {
            "<" => depth += 1,
            ">" if depth == 1 => return Some(at + 1),
            ">" => depth -= 1,
            "(" | "[" | "{" => at = after_group(tokens, at) - 1,
            ";" | ")" | "]" | "}" => return None,
            _ => {}
        }
        at += 1;
    }
    None
}

/// The indices of the tokens outside all brackets and template lists. An opening bracket stands for its group.
pub fn top_level(tokens: &[Token]) -> Vec<usize> {
    let mut indices = Vec::new();
    let mut at = 0;
    while let Some(token) = tokens.get(at) {
        indices.push(at);
        at = match token.text {
            "(" | "[" | "{" => after_group(tokens, at),
            "<" if at > 0 && tokens[at - 1].is_word() && tokens[at - 1].text != "operator" => {
                after_angles(tokens, at).unwrap_or(at + 1)
            }
            _ => at + 1,
        };
    }
    indices
}

/// The items of a comma-separated list.
pub fn split_list<'t, 'a>(tokens: &'t [Token<'a>]) -> Vec<&'t [Token<'a>]> {
    let commas = top_level(tokens).into_iter().filter(|&at| tokens[at].text == ",");
    let mut start = 0;
    let items = commas.chain([tokens.len()]).map(|end| {
        let item = &tokens[start..end];
        start = end + 1;
        item
    });
    items.filter(|item| !item.is_empty()).collect()
}

/// The text of each item of a list.
pub fn list_items(tokens: &[Token]) -> Vec<String> {
    split_list(tokens).into_iter().map(spell).collect()
}

/// The tokens between the bracket or `<` at `open` and its partner.
pub fn inside<'t, 'a>(tokens: &'t [Token<'a>], open: usize) -> &'t [Token<'a>] {
    let after = match text_at(tokens, open) {
        "<" => after_angles(tokens, open).unwrap_or(0),
        _ => after_group(tokens, open),
    };
    tokens.get(open + 1..after.saturating_sub(1)).unwrap_or_default()
}
