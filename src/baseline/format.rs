//! A snapshot as text. docs/baselines.md describes the format.

use std::fmt::{self, Write};

use super::Snapshot;
use super::record::{Figures, FileRecord, ImageRecord, Images, KernelRecord};
use crate::gpu::driver::Need;
use crate::gpu::{Target, Version};
use crate::inventory::resource::UNBOUNDED;
use crate::names::Identity;
use crate::prose::{decode, join};

const TITLE: &str = "cudagate snapshot ";
const VERSION: u32 = 1;
const LEGEND: &str = "# kernel: id, image=registers/local/shared/spills/code, name. Do not edit; run `cudagate snapshot`.";

/// Whether a file that starts with `head` is meant to be a snapshot.
pub(crate) fn is_snapshot(head: &[u8]) -> bool {
    decode(head).trim_start().starts_with(TITLE)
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

impl fmt::Display for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = format!("{TITLE}{VERSION}\n{LEGEND}\n");
        let mut files: Vec<&FileRecord> = self.files.iter().collect();
        files.sort_by_key(|file| &file.name);
        files.into_iter().try_for_each(|file| write_file(&mut text, file))?;
        writeln!(f, "{text}\n{}", checksum(facts(&text).map(|(_, line)| line)))
    }
}

fn write_file(text: &mut String, file: &FileRecord) -> fmt::Result {
    writeln!(text, "\nfile {}\nbytes {}", file.name, file.stored_bytes)?;
    for (target, image) in &file.images {
        let need = match image.need {
            None => String::new(),
            Some(Need::Zstd) => " zstd".into(),
            Some(Need::Concat) => " concat".into(),
            Some(Need::Toolkit(version)) => format!(" toolkit={version}"),
            Some(Need::Ptx(version)) => format!(" ptx={version}"),
        };
        writeln!(text, "image {target} {}{need}", image.stored_bytes)?;
    }
    for kernels in file.kernels.chunk_by(|a, b| a.template == b.template) {
        writeln!(text, "{}", format!("template {}", kernels[0].template).trim_end())?;
        for kernel in kernels {
            let threads =
                kernel.threads.map(|threads| format!(" threads={threads}")).unwrap_or_default();
            let copies =
                kernel.copies.iter().map(|images| join(images.iter().map(image_word), " "));
            writeln!(
                text,
                "  {}{threads} {} | {}",
                kernel.identity,
                join(copies, " ; "),
                kernel.label
            )?;
        }
    }
    Ok(())
}

fn image_word((target, figures): (&Target, &Option<Figures>)) -> String {
    let figure = |figure: Option<u64>| match figure {
        None => "?".into(),
        Some(UNBOUNDED) => "inf".into(),
        Some(figure) => figure.to_string(),
    };
    match figures {
        None => format!("!{target}"),
        Some(figures) if *figures == Figures::default() => target.to_string(),
        Some(figures) => format!("{target}={}", figures.0.map(figure).join("/")),
    }
}

impl Snapshot {
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let text = decode(bytes);
        let lines: Vec<(usize, &str)> = facts(&text).collect();
        match lines.first().and_then(|(_, line)| line.strip_prefix(TITLE)?.parse().ok()) {
            Some(VERSION) => {}
            Some(version) if version > VERSION => {
                return Err(format!(
                    "it has format version {version}, which is newer than this cudagate's {VERSION}; upgrade cudagate"
                ));
            }
            _ => return Err("it is damaged: its first line gives no format version".into()),
        }
        let Some(((_, end), body)) =
            lines.split_last().filter(|((_, end), _)| end.starts_with("end "))
        else {
            return Err("it is damaged: it is cut short, with no `end` line".into());
        };
        let (mut snapshot, mut template) = (Self::default(), None);
        for (number, line) in body.iter().skip(1) {
            let damaged = || format!("it is damaged: line {number} cannot be read");
            snapshot.read_line(line, &mut template).ok_or_else(damaged)?;
        }
        if *end != checksum(body.iter().map(|(_, line)| *line)) {
            return Err("it is damaged: its checksum is wrong, as after an edit or a merge".into());
        }
        Ok(snapshot)
    }

    fn read_line<'a>(&mut self, line: &'a str, template: &mut Option<&'a str>) -> Option<()> {
        let (word, rest) = line.split_once(' ').unwrap_or((line, ""));
        if word == "file" {
            self.files.push(FileRecord { name: rest.into(), ..FileRecord::default() });
            *template = None;
            return Some(());
        }
        let file = self.files.last_mut()?;
        match word {
            "bytes" => file.stored_bytes = rest.parse().ok()?,
            "image" => file.images.extend([read_image(rest)?]),
            "template" => *template = Some(rest),
            _ => file.kernels.push(read_kernel(Identity::parse(word)?, (*template)?, rest)?),
        }
        Some(())
    }
}

fn read_image(text: &str) -> Option<(Target, ImageRecord)> {
    let mut words = text.split(' ');
    let (target, stored_bytes) = (Target::parse(words.next()?)?, words.next()?.parse().ok()?);
    let need = match words.next().map(|word| word.split_once('=').unwrap_or((word, ""))) {
        None => None,
        Some(("zstd", _)) => Some(Need::Zstd),
        Some(("concat", _)) => Some(Need::Concat),
        Some(("toolkit", version)) => Some(Need::Toolkit(Version::parse(version)?)),
        Some(("ptx", version)) => Some(Need::Ptx(Version::parse(version)?)),
        Some(_) => return None,
    };
    Some((target, ImageRecord { stored_bytes, need }))
}

fn read_kernel(identity: Identity, template: &str, text: &str) -> Option<KernelRecord> {
    let (words, label) = text.split_once('|')?;
    let (mut threads, mut copies) = (None, vec![Images::new()]);
    for word in words.split_whitespace() {
        let (target, figures) = match (word.strip_prefix('!'), word.split_once('=')) {
            _ if word == ";" => {
                copies.push(Images::new());
                continue;
            }
            (_, Some(("threads", count))) => {
                threads = Some(count.parse().ok()?);
                continue;
            }
            (Some(target), _) => (target, None),
            (_, Some((target, figures))) => (target, Some(read_figures(figures)?)),
            _ => (word, Some(Figures::default())),
        };
        copies.last_mut()?.insert(Target::parse(target)?, figures);
    }
    Some(KernelRecord {
        identity,
        template: template.into(),
        label: label.trim().into(),
        threads,
        copies,
    })
}

fn read_figures(text: &str) -> Option<Figures> {
    let figure = |text: &str| match text {
        "?" => Some(None),
        "inf" => Some(Some(UNBOUNDED)),
        _ => text.parse::<u32>().ok().map(|figure| Some(figure.into())),
    };
    Some(Figures(text.split('/').map(figure).collect::<Option<Vec<_>>>()?.try_into().ok()?))
}
