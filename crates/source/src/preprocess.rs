//! Reads directives without knowing the build's flags: drops what no CUDA build compiles, and keeps brackets balanced.

use std::collections::HashSet;

use crate::signature::Signature;
use crate::tokens::{
    MAX_NESTING, MAX_TOKENS, Token, TokenKind, after_group, code_tokens, spell, text_at, tokenize,
};

pub struct Macro {
    pub name: String,
    /// The offset of the name.
    pub at: usize,
    /// All that follows the name.
    pub body: String,
    pub takes_arguments: bool,
    /// The build may define it first, and so replace it.
    pub is_default: bool,
}

#[derive(Default)]
pub struct Preprocessed<'a> {
    pub tokens: Vec<Token<'a>>,
    pub macros: Vec<Macro>,
    pub includes: Vec<String>,
    /// Words of branches that some build may compile, but that had to be left out.
    pub unseen_words: HashSet<String>,
    /// Kernels that such a branch, or a macro, may define. Only their names and parameters are sure.
    pub unseen_kernels: Vec<Signature>,
}

#[derive(Default)]
struct Conditional<'a> {
    /// Where each branch's marker lies in the tokens.
    markers: Vec<usize>,
    /// An earlier branch is taken whenever it is reached.
    settled: bool,
    skipping: bool,
    /// The macro that this group tests for being undefined.
    default_for: Option<&'a str>,
}

pub fn preprocess(text: &str) -> Result<Preprocessed<'_>, String> {
    let mut out = Preprocessed::default();
    let mut groups: Vec<Conditional> = Vec::new();
    let mut tokens_left = MAX_TOKENS;
    for token in tokenize(text) {
        let length = match token.kind {
            TokenKind::Directive => tokenize(&token.text[1..]).count(),
            _ => 1,
        };
        tokens_left = tokens_left.checked_sub(length).ok_or_else(|| {
            format!("it has over {MAX_TOKENS} tokens, the limit for a source file")
        })?;
        let skipping = groups.last().is_some_and(|group| group.skipping);
        if token.kind != TokenKind::Directive {
            if !skipping && token.kind != TokenKind::Comment {
                out.tokens.push(token);
            }
            continue;
        }
        let line = code_tokens(&token.text[1..]);
        let Some((keyword, rest)) = line.split_first() else {
            continue;
        };
        if matches!(keyword.text, "if" | "ifdef" | "ifndef") {
            if groups.len() == MAX_NESTING {
                return Err(format!(
                    "#if nests deeper than {MAX_NESTING}, the limit for a source file"
                ));
            }
            let undefined = keyword.text == "ifndef" || text_at(rest, 0) == "!";
            let tested = rest.iter().find(|word| word.is_word() && word.text != "defined");
            groups.push(Conditional {
                settled: skipping,
                default_for: tested.filter(|_| undefined).map(|word| word.text),
                ..Conditional::default()
            });
        }
        let truth = match keyword.text {
            "if" | "elif" | "ifdef" | "elifdef" => truth(rest, 0),
            "ifndef" | "elifndef" => truth(rest, 0).map(|defined| !defined),
            "else" => Some(true),
            other => {
                match other {
                    "endif" => out.close(groups.pop().unwrap_or_default(), token),
                    "define" if !skipping => {
                        let default_for = groups.last().and_then(|group| group.default_for);
                        out.define(rest, token.at + 1, default_for)
                    }
                    "include" if !skipping => {
                        out.includes.push(spell(rest).trim_matches(['"', '<', '>']).into())
                    }
                    _ => {}
                }
                continue;
            }
        };
        if let Some(group) = groups.last_mut() {
            out.branch(group, truth, token);
        }
    }
    Ok(out)
}

impl<'a> Preprocessed<'a> {
    fn branch(&mut self, group: &mut Conditional, truth: Option<bool>, directive: Token<'a>) {
        group.skipping = group.settled || truth == Some(false);
        if group.skipping {
            return;
        }
        group.settled = truth.is_some();
        let kind = match (group.markers.is_empty(), group.settled) {
            (true, true) => return,
            (true, false) => TokenKind::If,
            (false, false) => TokenKind::Elif,
            (false, true) => TokenKind::Else,
        };
        group.markers.push(self.tokens.len());
        self.tokens.push(Token { kind, ..directive });
    }

    /// Keeps every branch if each is a run of whole statements, and otherwise only the longest.
    fn close(&mut self, group: Conditional, directive: Token<'a>) {
        let Some(&first) = group.markers.first() else {
            return;
        };
        let ends: Vec<usize> =
            group.markers[1..].iter().copied().chain([self.tokens.len()]).collect();
        let mut is_whole = ends_statement(&self.tokens[..first]);
        for (&marker, &end) in group.markers.iter().zip(&ends) {
            let branch = &self.tokens[marker + 1..end];
            is_whole &=
                ends_statement(branch) && is_balanced(branch) && text_at(branch, 0) != "else";
        }
        if is_whole {
            self.tokens.push(Token { kind: TokenKind::Endif, ..directive });
            return;
        }
        let all = self.tokens.split_off(first);
        let mut branches = Vec::new();
        for (marker, end) in group.markers.iter().zip(&ends) {
            branches.push(&all[marker + 1 - first..end - first]);
        }
        branches.sort_by_key(|branch| std::cmp::Reverse(branch.len()));
        for dropped in &branches[1..] {
            for token in dropped.iter().filter(|token| token.is_word()) {
                self.unseen_words.insert(token.text.into());
            }
            self.note_kernels(dropped);
        }
        let is_fragment = branches[0].iter().all(|token| token.text != ";");
        for &token in branches[0] {
            self.tokens.push(Token { doubtful: token.doubtful || is_fragment, ..token });
        }
    }

    fn define(&mut self, line: &[Token], origin: usize, default_for: Option<&str>) {
        let Some((name, body)) = line.split_first() else {
            return;
        };
        let takes_arguments =
            body.first().is_some_and(|open| open.text == "(" && open.at == name.end());
        if body.iter().any(|token| token.text == "{") {
            self.note_kernels(body);
        }
        self.macros.push(Macro {
            name: name.text.into(),
            body: spell(body),
            at: origin + name.at,
            takes_arguments,
            is_default: default_for == Some(name.text),
        });
    }

    fn note_kernels(&mut self, tokens: &[Token]) {
        for head in tokens.split_inclusive(|token| matches!(token.text, ";" | "{" | "}")) {
            let Some(start) = head.iter().position(|token| token.text == "__global__") else {
                continue;
            };
            if head.last().is_some_and(|last| last.text != ";") {
                self.unseen_kernels.extend(Signature::of(&head[start..]));
            }
        }
    }
}

fn is_balanced(tokens: &[Token]) -> bool {
    let depth = tokens
        .iter()
        .try_fold(0, |depth, token| Some(depth + token.nesting()).filter(|&depth| depth >= 0));
    depth == Some(0)
}

/// What a condition is in every CUDA build, if that is known.
fn truth(condition: &[Token], depth: usize) -> Option<bool> {
    if depth > 16 {
        return None;
    }
    for (operator, decisive) in [("||", true), ("&&", false)] {
        let mut nesting = 0;
        let parts: Vec<&[Token]> = condition
            .split(|token| {
                nesting += token.nesting();
                nesting == 0 && token.text == operator
            })
            .collect();
        if parts.len() > 1 {
            let truths: Vec<_> = parts.iter().map(|part| truth(part, depth + 1)).collect();
            return match truths.contains(&Some(decisive)) {
                true => Some(decisive),
                false => truths.iter().all(Option::is_some).then_some(!decisive),
            };
        }
    }
    match condition {
        [only] => known_macro(only.text),
        [first, rest @ ..] if first.text == "!" => truth(rest, depth + 1).map(|truth| !truth),
        [first, rest @ ..] if first.text == "defined" => truth(rest, depth + 1),
        [first, inner @ .., _]
            if first.text == "(" && after_group(condition, 0) == condition.len() =>
        {
            truth(inner, depth + 1)
        }
        _ => None,
    }
}

fn known_macro(name: &str) -> Option<bool> {
    let other_vendor =
        ["__HIP", "__gfx", "__GFX", "__AMDGCN"].iter().any(|prefix| name.starts_with(prefix))
            || ["USE_ROCM", "USE_HIP", "USE_MUSA"].iter().any(|suffix| name.ends_with(suffix));
    match name {
        "1" | "true" | "__cplusplus" | "__CUDACC__" => Some(true),
        "0" | "false" => Some(false),
        _ => other_vendor.then_some(false),
    }
}

fn ends_statement(tokens: &[Token]) -> bool {
    tokens.last().is_none_or(|last| last.is_marker() || matches!(last.text, ";" | "{" | "}"))
}
