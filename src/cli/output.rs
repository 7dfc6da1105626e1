//! Writes to standard output, and to files whole or not at all.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anstream::StripStream;
use atomic_write_file::AtomicWriteFile;
use cudagate_source::is_source_name;

use crate::baseline::is_snapshot;
use crate::bytes::{Bytes, invalid};
use crate::diagnostic::Problem;
use crate::files::open;
use crate::input::is_artifact;
use crate::parse::format::LONG_HEAD_BYTES;
use crate::printable::printable;
use crate::report::Document;

/// The formats of the commands that print a table.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum TableFormat {
    Text,
    Markdown,
    Json,
}

impl TableFormat {
    pub fn print(
        self,
        document: impl FnOnce() -> Document,
        write_json: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<(), Problem> {
        match self {
            Self::Text => print(true, |out| document().write_text(out)),
            Self::Markdown => print_text(&document().markdown()),
            Self::Json => print(false, write_json),
        }
    }
}

/// `is_styled` says that the text has ANSI styles, which only a terminal is given.
/// A reader that leaves early, as `head` does, is no failure.
pub(super) fn print(
    is_styled: bool,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<(), Problem> {
    let stdout: Box<dyn Write> =
        if is_styled { Box::new(anstream::stdout().lock()) } else { Box::new(io::stdout().lock()) };
    let mut out = BufWriter::with_capacity(64 << 10, stdout);
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Problem::new(format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}

pub(super) fn print_text(text: &str) -> Result<(), Problem> {
    print(false, |out| out.write_all(text.as_bytes()))
}

fn unwritable(path: &Path, error: io::Error) -> Problem {
    Problem::new(format!("cannot write {}: {error}", path.display()))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// For a line on standard error. If that cannot be written, there is nowhere left to say so.
pub(super) fn remark(text: &str) {
    let _ = writeln!(io::stderr(), "{}", printable(text));
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Writes {
    Snapshot,
    Text,
}

/// Finds the faults that can be known before anything is written. `taken` are the command's inputs
/// and its other outputs.
pub(super) fn check_destination(
    path: &Path,
    writes: Writes,
    taken: &[&Path],
) -> Result<(), Problem> {
    let target = real(path);
    let head = head_of(path);
    let fault = match folder_of(path) {
        folder if !folder.is_dir() => &format!("there is no folder {}", folder.display()),
        _ if path == Path::new("-") => "this takes a file, and `-` is not standard output",
        _ if path.is_dir() => "it is a folder",
        _ if is_fifo(path) => "it is a FIFO",
        _ if is_device(path) => return Ok(()),
        _ if taken.iter().any(|other| real(other) == target) => {
            "it is an input or another output of this command"
        }
        _ if real(Path::new("/dev/stdout")) == target => "standard output goes there too",
        _ if is_artifact(&head) => "it is a binary, a package or device code",
        _ if writes != Writes::Snapshot && is_snapshot(&head) => "it is a snapshot",
        _ if path.is_file() && is_source_name(&path.to_string_lossy()) => "it is a source file",
        _ => return Ok(()),
    };
    Err(unwritable(path, invalid(fault)))
}

/// One name for a file, whether or not it exists yet.
fn real(path: &Path) -> PathBuf {
    let in_real_folder = |_| {
        folder_of(path)
            .canonicalize()
            .map(|folder| folder.join(path.file_name().unwrap_or_default()))
    };
    path.canonicalize().or_else(in_real_folder).unwrap_or_else(|_| path.into())
}

fn head_of(path: &Path) -> Vec<u8> {
    open(path).and_then(|file| Bytes::whole(&file)?.up_to(0, LONG_HEAD_BYTES)).unwrap_or_default()
}

fn is_device(path: &Path) -> bool {
    path.starts_with("/dev") && !path.starts_with("/dev/shm") || path.exists() && !path.is_file()
}

/// Opening one would wait for a reader. `/dev/stdout` is only a link to one, and is allowed.
#[cfg(unix)]
fn is_fifo(path: &Path) -> bool {
    use std::os::unix::fs::FileTypeExt;
    path.symlink_metadata().is_ok_and(|metadata| metadata.file_type().is_fifo())
}

#[cfg(not(unix))]
fn is_fifo(_: &Path) -> bool {
    false
}

/// The new file takes the place of `path` only once it is whole. Where the system allows, it has no
/// name until then, so that not even a signal leaves it behind.
pub(super) fn save(
    path: &Path,
    is_styled: bool,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<(), Problem> {
    let save = || {
        let mut bytes = Vec::new();
        if is_styled { write(&mut StripStream::new(&mut bytes)) } else { write(&mut bytes) }?;
        if is_device(path) {
            return File::options().append(true).open(path)?.write_all(&bytes);
        }
        let mut file = AtomicWriteFile::open(real(path))?;
        file.write_all(&bytes)?;
        file.commit()
    };
    save().map_err(|error| unwritable(path, error))
}
