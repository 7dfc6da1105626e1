//! The lines that a unified diff adds, and those beside what it deletes.

use std::collections::{BTreeSet, HashMap};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use crate::inventory::code::WatchedLines;
use crate::paths::{stays_below, tidy, with_slashes};

#[derive(Default)]
pub(crate) struct Changes {
    /// Those that exist here, by their real paths.
    files: HashMap<PathBuf, ChangedFile>,
}

#[derive(Default)]
pub(crate) struct ChangedFile {
    /// As the diff has it.
    in_repository: String,
    /// From the working directory.
    pub path: String,
    added: BTreeSet<u32>,
    /// The line that follows each deletion.
    after_deletions: BTreeSet<u32>,
    /// The diff says that it differs, and not where.
    is_whole: bool,
}

/// What is left of a hunk.
#[derive(Default)]
struct Hunk {
    old_lines: u32,
    new_lines: u32,
    /// The number of the next line in the new file.
    next: u32,
}

impl Hunk {
    /// From a line such as `@@ -12,3 +12,4 @@`.
    fn starting(header: &str) -> Option<Self> {
        let mut words = header.split(' ').skip(1);
        let (_, old_lines) = range(words.next()?)?;
        let (first, new_lines) = range(words.next()?)?;
        // With no new lines, the number is that of the line before.
        Some(Self { old_lines, new_lines, next: first.saturating_add(u32::from(new_lines == 0)) })
    }

    fn is_over(&self) -> bool {
        self.old_lines == 0 && self.new_lines == 0
    }

    /// `None` if no hunk can have such a line.
    fn read(&mut self, line: &str, file: &mut ChangedFile) -> Option<()> {
        // An editor may strip the blank from an empty line.
        let mark = line.chars().next().unwrap_or(' ');
        match mark {
            '+' => _ = file.added.insert(self.next),
            '-' => _ = file.after_deletions.insert(self.next),
            ' ' => {}
            '\\' => return Some(()),
            _ => return None,
        }
        if mark != '+' {
            self.old_lines = self.old_lines.saturating_sub(1);
        }
        if mark != '-' {
            self.new_lines = self.new_lines.saturating_sub(1);
            self.next = self.next.saturating_add(1);
        }
        Some(())
    }
}

fn damaged(line: usize) -> String {
    format!("line {line} is not that of a unified diff")
}

impl Changes {
    /// `root` is the folder that its paths start from, unless they start from the working directory.
    pub fn parse(text: &str, root: &Path) -> Result<Self, String> {
        let mut files: Vec<ChangedFile> = Vec::new();
        let mut hunk = Hunk::default();
        for (number, line) in (1..).zip(text.lines()) {
            if !hunk.is_over() {
                files
                    .last_mut()
                    .and_then(|file| hunk.read(line, file))
                    .ok_or_else(|| damaged(number))?;
            } else if let Some(name) = line.strip_prefix("+++ ") {
                files.push(ChangedFile { in_repository: unquoted(name), ..ChangedFile::default() });
            } else if let Some(names) =
                line.strip_prefix("Binary files ").and_then(|it| it.strip_suffix(" differ"))
            {
                let in_repository = unquoted(names.rsplit(" and ").next().unwrap_or(names));
                files.push(ChangedFile { in_repository, is_whole: true, ..ChangedFile::default() });
            } else if line.starts_with("@@") {
                hunk = Hunk::starting(line).ok_or_else(|| damaged(number))?;
            }
        }
        if files.is_empty()
            && !text.trim().is_empty()
            && !text.lines().any(|it| it.starts_with("diff "))
        {
            return Err("it is not a unified diff".into());
        }
        let mut changes = Self::default();
        for file in files {
            changes.add(file, root);
        }
        Ok(changes)
    }

    fn add(&mut self, mut file: ChangedFile, root: &Path) {
        let whole = tidy(&with_slashes(&file.in_repository));
        // git puts `b/` before each path, unless it is told not to.
        let paths = [whole.strip_prefix("b/"), Some(&whole), whole.split_once('/').map(|it| it.1)];
        for path in paths.into_iter().flatten().filter(|path| stays_below(path)) {
            let here = Path::new(".").canonicalize().unwrap_or_default();
            let Some(real) =
                [root, &here].iter().find_map(|top| top.join(path).canonicalize().ok())
            else {
                continue;
            };
            file.path = with_slashes(&real.strip_prefix(&here).unwrap_or(&real).to_string_lossy());
            file.in_repository = path.into();
            let known = self.files.entry(real).or_default();
            file.added.append(&mut known.added);
            file.after_deletions.append(&mut known.after_deletions);
            *known = file;
            return;
        }
    }

    pub fn of(&self, path: &str) -> Option<&ChangedFile> {
        self.files.get(&Path::new(path).canonicalize().ok()?)
    }

    /// The file that a build knew by this path, wherever that build ran.
    pub fn built_from(&self, path: &str, line: u32) -> Option<&ChangedFile> {
        let path = crate::paths::from_root(&with_slashes(path));
        let fitting = self.files.values().filter(|file| {
            (file.added.contains(&line) || file.after_deletions.contains(&line))
                && (ends_in(&path, &file.in_repository) || ends_in(&file.in_repository, &path))
        });
        fitting.max_by(|a, b| {
            a.in_repository.len().cmp(&b.in_repository.len()).then(a.path.cmp(&b.path))
        })
    }
    pub fn watched_lines(&self) -> WatchedLines {
        let mut lines = WatchedLines::new();
        for file in self.files.values() {
            let name = file.in_repository.rsplit('/').next().unwrap_or_default();
            lines.entry(name.into()).or_default().extend(file.added.union(&file.after_deletions));
        }
        lines
    }
}

impl ChangedFile {
    pub fn has_added(&self, line: u32) -> bool {
        self.added.contains(&line)
    }

    /// The added lines among these, and then those that follow a deletion.
    pub fn lines_in(&self, lines: RangeInclusive<usize>) -> impl Iterator<Item = u32> {
        let first = *lines.start() as u32;
        let last = *lines.end() as u32;
        // What was deleted before the first line lay outside.
        let after_deletions =
            self.after_deletions.range(first..=last).filter(move |&&line| line > first);
        self.added.range(first..=last).chain(after_deletions).copied()
    }

    pub fn touches(&self, lines: RangeInclusive<usize>) -> bool {
        self.is_whole || self.lines_in(lines).next().is_some()
    }
}

/// `-12,3`, or `+12` for one line.
fn range(text: &str) -> Option<(u32, u32)> {
    let numbers = text.strip_prefix(['-', '+'])?;
    let (first, count) = numbers.split_once(',').unwrap_or((numbers, "1"));
    Some((first.parse().ok()?, count.parse().ok()?))
}

/// git quotes an unusual path as C does, and other tools put a time after it.
fn unquoted(name: &str) -> String {
    let name = name.split('\t').next().unwrap_or(name);
    let Some(quoted) = name.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) else {
        return name.into();
    };
    let mut bytes = Vec::new();
    let mut rest = quoted;
    while let Some((before, escape)) = rest.split_once('\\') {
        bytes.extend(before.bytes());
        let octal = escape.get(..3).and_then(|digits| u8::from_str_radix(digits, 8).ok());
        bytes.extend(octal.or(escape.bytes().next()));
        rest = escape.get(if octal.is_some() { 3 } else { 1 }..).unwrap_or_default();
    }
    bytes.extend(rest.bytes());
    String::from_utf8_lossy(&bytes).into()
}

fn ends_in(path: &str, end: &str) -> bool {
    path.strip_suffix(end).is_some_and(|start| start.is_empty() || start.ends_with('/'))
}
