//! Parses one function body or expression at a time with tree-sitter, so that an error spoils nothing else.

use std::cell::RefCell;
use std::ops::ControlFlow;

use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

use crate::parsable::parsable_text;
use crate::tokens::{Token, code_tokens, spell};

const WRAPPER: &str = "void f()";

/// Bounds the memory that parsing one function takes.
const MOST_REPORTS: usize = 5000;

/// A parsed block.
pub struct Snippet {
    text: String,
    tree: Tree,
    /// The block's offset in its file, if it has one.
    origin: Option<usize>,
    /// For a fragment, the block before it was rewritten for the parser.
    written: Option<String>,
}

impl Snippet {
    /// Parses `{ … }`. `None` if that takes far more steps than its length warrants.
    pub fn block(block: &str, origin: Option<usize>) -> Option<Self> {
        thread_local!(static PARSER: RefCell<Parser> = RefCell::default());
        let text = format!("{WRAPPER}{block}");
        // The parser reports once every hundred steps.
        let mut reports_left = (1000 + text.len() / 8).min(MOST_REPORTS);
        let mut progress = |_: &ParseState| {
            reports_left = reports_left.saturating_sub(1);
            if reports_left == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        let tree = PARSER.with_borrow_mut(|parser| {
            parser.set_language(&tree_sitter_cuda::LANGUAGE.into()).ok()?;
            let options = ParseOptions::new().progress_callback(&mut progress);
            parser.parse_with_options(
                &mut |at, _| text.as_bytes().get(at..).unwrap_or_default(),
                None,
                Some(options),
            )
        })?;
        Some(Self { text, tree, origin, written: None })
    }

    /// Parses a block that has no place in a file. `None` if it has an error.
    pub fn fragment(block: &str) -> Option<Self> {
        let snippet = Self::block(&parsable_text(block, &code_tokens(block)), None)?;
        (!snippet.has_error()).then(|| Self { written: Some(block.into()), ..snippet })
    }

    pub fn expression(text: &str) -> Option<Self> {
        Self::fragment(&format!("{{return {text};}}"))
    }

    pub fn has_error(&self) -> bool {
        self.tree.root_node().has_error()
    }

    /// The block, or the whole tree if errors broke the block up.
    pub fn body(&self) -> Syntax<'_> {
        let root = Syntax { node: self.tree.root_node(), snippet: self };
        let body = root.first().and_then(|function| function.field("body"));
        body.filter(|_| root.node.named_child_count() == 1).unwrap_or(root)
    }

    /// The expression that [`Self::expression`] parsed.
    pub fn value(&self) -> Option<Syntax<'_>> {
        self.body().first()?.first()
    }
}

/// A node together with its text.
#[derive(Clone, Copy)]
pub struct Syntax<'a> {
    node: Node<'a>,
    snippet: &'a Snippet,
}

impl<'a> Syntax<'a> {
    fn with(self, node: Node<'a>) -> Self {
        Self { node, ..self }
    }

    pub fn kind(self) -> &'a str {
        self.node.kind()
    }

    pub fn text(self) -> &'a str {
        self.snippet.text.get(self.node.byte_range()).unwrap_or_default()
    }

    /// The text before it was rewritten for the parser. `file` is that of the file in which it may stand.
    pub fn as_written(self, file: &'a str) -> &'a str {
        let (text, start) = match (&self.snippet.written, self.offset()) {
            (_, Some(offset)) => (file, offset),
            (Some(block), None) => {
                (block.as_str(), self.node.start_byte().saturating_sub(WRAPPER.len()))
            }
            (None, None) => return self.text(),
        };
        text.get(start..start + self.text().len()).unwrap_or_default()
    }

    /// The text on one line, cut short if it is long.
    pub fn spelling(self) -> String {
        const LONGEST: usize = 200;
        let text = self.text();
        let shown = &text[..text.floor_char_boundary(10 * LONGEST)];
        let line = spell(&code_tokens(shown));
        if line.len() > LONGEST || shown.len() < text.len() {
            return format!("{}…", &line[..line.floor_char_boundary(LONGEST)]);
        }
        line
    }

    /// The offset in the file; `None` inside the definition of a macro or constant.
    pub fn offset(self) -> Option<usize> {
        Some(self.snippet.origin? + self.node.start_byte().saturating_sub(WRAPPER.len()))
    }

    pub fn has_error(self) -> bool {
        self.node.has_error()
    }

    pub fn parent(self) -> Option<Self> {
        self.node.parent().map(|node| self.with(node))
    }

    /// Whether it is a statement of its own, so that its value is not used.
    pub fn stands_alone(self) -> bool {
        self.node.parent().is_some_and(|parent| parent.kind() == "expression_statement")
    }

    /// The tokens from its start to that of a node inside it, at their offsets in the file if it has one.
    pub fn tokens_before(self, part: Option<Self>) -> Vec<Token<'a>> {
        let end = part.map_or(self.node.end_byte(), |part| part.node.start_byte());
        let mut tokens =
            code_tokens(self.snippet.text.get(self.node.start_byte()..end).unwrap_or_default());
        let start = self.offset().unwrap_or(self.node.start_byte());
        for token in &mut tokens {
            token.at += start;
        }
        tokens
    }

    pub fn is(self, other: Self) -> bool {
        self.node == other.node
    }

    pub fn field(self, name: &str) -> Option<Self> {
        self.node.child_by_field_name(name).map(|node| self.with(node))
    }

    pub fn field_text(self, name: &str) -> &'a str {
        self.field(name).map_or("", Self::text)
    }

    pub fn fields(self, name: &str) -> Vec<Self> {
        self.node
            .children_by_field_name(name, &mut self.node.walk())
            .map(|node| self.with(node))
            .collect()
    }

    pub fn first(self) -> Option<Self> {
        self.node.named_child(0).map(|node| self.with(node))
    }

    pub fn children(self) -> Vec<Self> {
        self.node.named_children(&mut self.node.walk()).map(|node| self.with(node)).collect()
    }

    /// This node and all below it, in source order.
    pub fn descendants(self) -> impl Iterator<Item = Self> {
        let mut cursor = self.node.walk();
        (0..self.node.descendant_count()).map(move |_| {
            let node = cursor.node();
            if !cursor.goto_first_child() {
                while !cursor.goto_next_sibling() && cursor.goto_parent() {}
            }
            self.with(node)
        })
    }

    /// A call's arguments.
    pub fn arguments(self) -> Vec<Self> {
        self.field("arguments").map(Self::children).unwrap_or_default()
    }

    /// The `<<<…>>>` of a launch.
    pub fn launch_configuration(self) -> Option<Self> {
        self.children().into_iter().find(|part| part.kind() == "kernel_call_syntax")
    }

    /// What a call names: its last identifier and its template arguments.
    pub fn callee(self) -> (&'a str, Vec<Self>) {
        self.field("function").map(Self::named).unwrap_or_default()
    }

    /// The last identifier of a name such as `ns::f<T>`, and its template arguments.
    pub fn named(self) -> (&'a str, Vec<Self>) {
        let mut name = self;
        let mut arguments = None;
        loop {
            if arguments.is_none() && name.kind().starts_with("template_") {
                arguments = Some(name.arguments());
            }
            match name.field("name").or_else(|| name.field("field")) {
                Some(inner) => name = inner,
                None => break,
            }
        }
        let text = if name.node.child_count() == 0 { name.text() } else { "" };
        (text, arguments.unwrap_or_default())
    }

    /// The expression inside any parentheses and casts.
    pub fn uncast(mut self) -> Self {
        loop {
            let inner = match self.kind() {
                "parenthesized_expression" => self.first(),
                "cast_expression" => self.field("value"),
                "call_expression" if is_cast(self.callee().0) => {
                    self.field("arguments").and_then(Self::first)
                }
                _ => None,
            };
            match inner {
                Some(inner) => self = inner,
                None => return self,
            }
        }
    }

    /// The `x` of `&x`.
    pub fn addressed(self) -> Option<Self> {
        if self.kind() != "pointer_expression" || self.field_text("operator") != "&" {
            return None;
        }
        self.field("argument")
    }
}

pub fn is_cast(name: &str) -> bool {
    matches!(name, "static_cast" | "reinterpret_cast" | "const_cast")
}

pub fn integer(literal: &str) -> Option<i64> {
    let digits = literal.to_ascii_lowercase().replace('\'', "");
    let digits = digits.trim_end_matches(['u', 'l', 'z']);
    match digits.split_at_checked(2) {
        Some(("0x", hex)) => i64::from_str_radix(hex, 16).ok(),
        Some(("0b", binary)) => i64::from_str_radix(binary, 2).ok(),
        _ => i64::from_str_radix(digits, if digits.starts_with('0') { 8 } else { 10 }).ok(),
    }
}
