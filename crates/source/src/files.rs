//! The text of a source file, and positions in it.

use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};

use serde::Serialize;

use crate::outline::Outline;
const EXTENSIONS: &[&str] =
    &["cu", "cuh", "h", "hh", "hpp", "hxx", "inl", "inc", "ipp", "tpp", "cc", "cpp", "cxx"];

/// A line and a column in characters, both counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

/// The text of one source file.
pub struct SourceFile {
    pub path: String,
    pub text: String,
    lines: OnceLock<LineStarts>,
    quoted: OnceLock<Vec<Arc<str>>>,
    outline: OnceLock<Result<Outline, String>>,
}

struct LineStarts {
    starts: Vec<usize>,
    /// Offsets of the bytes that do not start a character, so that a column costs no scan.
    continuations: Vec<usize>,
}

impl LineStarts {
    fn of(text: &str) -> Self {
        let mut starts = vec![0];
        for at in memchr::memchr_iter(b'\n', text.as_bytes()) {
            starts.push(at + 1);
        }
        let continuations = (0..text.len()).filter(|&at| !text.is_char_boundary(at)).collect();
        Self { starts, continuations }
    }

    fn characters_before(&self, offset: usize) -> usize {
        offset - self.continuations.partition_point(|&at| at < offset)
    }
}

impl SourceFile {
    pub fn new(path: String, text: String) -> Self {
        Self {
            path,
            text,
            quoted: OnceLock::new(),
            lines: OnceLock::new(),
            outline: OnceLock::new(),
        }
    }

    /// The text of a line, without its ending.
    pub fn line(&self, number: usize) -> Arc<str> {
        let lines = self.quoted.get_or_init(|| self.text.lines().map(Arc::from).collect());
        lines.get(number.wrapping_sub(1)).cloned().unwrap_or_default()
    }

    /// The lines of the function around a line, from its name's to its closing brace's.
    pub fn function_around(&self, line: usize) -> Option<RangeInclusive<usize>> {
        for function in self.outline().ok()?.functions.iter().rev() {
            let mut first = self.position(function.signature.at).line;
            let last = self.position(function.body.end.saturating_sub(1)).line;
            if (first..=last).contains(&line) {
                // Its specifiers, its bounds and `template` can stand on lines of their own.
                while first > 1 && may_start_a_signature(&self.line(first - 1)) {
                    first -= 1;
                }
                return Some(first..=last);
            }
        }
        None
    }

    pub(crate) fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    pub(crate) fn outline(&self) -> Result<&Outline, &String> {
        self.outline.get_or_init(|| Outline::of(&self.text)).as_ref()
    }

    pub(crate) fn position(&self, offset: usize) -> Position {
        let lines = self.lines.get_or_init(|| LineStarts::of(&self.text));
        let line = lines.starts.partition_point(|&start| start <= offset);
        let line_start = lines.characters_before(lines.starts[line - 1]);
        Position { line, column: lines.characters_before(offset) - line_start + 1 }
    }
}

/// Whether the name is that of a CUDA or C++ file.
pub fn is_source_name(path: &str) -> bool {
    path.rsplit_once('.').is_some_and(|(_, extension)| {
        EXTENSIONS.iter().any(|known| known.eq_ignore_ascii_case(extension))
    })
}

fn may_start_a_signature(line: &str) -> bool {
    let code = line.trim();
    !code.is_empty() && !code.contains([';', '}', '{', '#']) && !code.starts_with(['/', '*'])
}
