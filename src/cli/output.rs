//! Writes to standard output, and to files whole or not at all.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use anstream::StripStream;

use crate::finding::Problem;
use crate::parse::bytes::invalid;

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

/// Finds the faults that can be known before the work is done.
pub(super) fn check_destination(path: &Path) -> Result<(), Problem> {
    let fault = match folder_of(path) {
        folder if !folder.is_dir() => format!("there is no folder {}", folder.display()),
        _ if path.is_dir() => "it is a folder".into(),
        _ if is_fifo(path) => "it is a FIFO".into(),
        _ => return Ok(()),
    };
    Err(unwritable(path, invalid(fault)))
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

/// Writes beside `path` and renames, so that a failure leaves no half-written file.
pub(super) fn save(
    path: &Path,
    is_styled: bool,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<(), Problem> {
    check_destination(path)?;
    let fill = |file: &File| {
        let file = file.try_clone()?;
        let mut out = BufWriter::new(if is_styled {
            Box::new(StripStream::new(file)) as Box<dyn Write>
        } else {
            Box::new(file)
        });
        write(&mut out).and_then(|()| out.flush())
    };
    let is_device = path.starts_with("/dev") && !path.starts_with("/dev/shm")
        || path.exists() && !path.is_file();
    let result = if is_device {
        File::options().append(true).open(path).and_then(|file| fill(&file))
    } else {
        let target = path.canonicalize().unwrap_or_else(|_| path.into());
        // Created as any file is, not with the private mode that temporary files get.
        let temporary = tempfile::Builder::new()
            .prefix(".cudagate")
            .make_in(folder_of(&target), |path| File::create_new(path));
        temporary.and_then(|file| {
            fill(file.as_file()).and_then(|()| Ok(file.persist(&target)?)).map(drop)
        })
    };
    result.map_err(|error| unwritable(path, error))
}
