//! A snapshot as text. docs/formats.md describes the format.

mod migrate;
mod read;
mod words;
mod write;

pub(super) use migrate::was_always_recorded;

use super::Snapshot;
use crate::files::decode;

/// How git marks the first side of a conflict.
const CONFLICT: &str = "<<<<<<< ";

const TITLE: &str = "cudagate snapshot ";
const VERSION: u32 = 3;
const LEGEND: &str =
    "# kernel: id, image,field=value for each image, name. Do not edit; run `cudagate snapshot`.";

/// Whether a line that starts with `word` is a kernel's. Other lines start with a shorter word.
fn is_identity(word: &str) -> bool {
    word.len() >= 16
}

/// Whether a file that starts with `head` is meant to be a snapshot.
pub(crate) fn is_snapshot(head: &[u8]) -> bool {
    facts(&decode(head))
        .find(|(_, line)| !line.starts_with(CONFLICT))
        .is_some_and(|(_, line)| line.starts_with(TITLE))
}

/// Of the lines that carry facts, so that line endings, blank lines and comments do not matter.
fn checksum<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    let mut hasher = crc32fast::Hasher::new();
    for line in lines {
        hasher.update(line.as_bytes());
        hasher.update(b"\n");
    }
    format!("end {:08x}", hasher.finalize())
}

fn facts(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let numbered = (1..).zip(text.lines().map(str::trim));
    numbered.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
}

impl Snapshot {
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let text = decode(bytes);
        if let Some((number, _)) = facts(&text).find(|(_, line)| line.starts_with(CONFLICT)) {
            return Err(format!(
                "line {number} starts a merge conflict; build the merged code, and write it again with `cudagate snapshot`"
            ));
        }
        let version = match facts(&text)
            .next()
            .and_then(|it| it.1.strip_prefix(TITLE)?.parse().ok())
        {
            Some(version @ 1..=VERSION) => version,
            Some(version) if version > VERSION => {
                return Err(format!(
                    "it has format version {version}, which is newer than this cudagate's {VERSION}; upgrade cudagate"
                ));
            }
            _ => return Err("it is damaged: its first line gives no format version".into()),
        };
        let Some((last, end)) = facts(&text).last().filter(|(_, end)| end.starts_with("end "))
        else {
            return Err("it is damaged: it is cut short, with no `end` line".into());
        };
        let mut reader = read::Reader::default();
        let body = || facts(&text).take_while(|&(number, _)| number < last);
        for (number, line) in body().skip(1) {
            reader.admit(line)?;
            let read = match version {
                VERSION => reader.line(line),
                _ => migrate::line(line)
                    .and_then(|new| new.lines().try_for_each(|it| reader.line(it))),
            };
            read.ok_or_else(|| format!("it is damaged: line {number} cannot be read"))?;
        }
        if end != checksum(body().map(|(_, line)| line)) {
            return Err("it is damaged: its checksum is wrong, as after an edit or a merge; write it again with `cudagate snapshot`".into());
        }
        reader.snapshot.tie();
        Ok(reader.snapshot)
    }
}
