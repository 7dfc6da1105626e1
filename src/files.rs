//! Opens and reads files on disk.

use std::fs::File;
use std::io;
use std::path::Path;

use crate::bytes::invalid;
#[cfg(feature = "cli")]
use crate::fault::past_limit;

/// Opens a regular file. Opening a FIFO would wait for a writer.
pub(crate) fn open(path: &Path) -> io::Result<File> {
    if !path.metadata()?.is_file() {
        return Err(invalid("it is not a regular file"));
    }
    File::open(path)
}

/// Reads to the end, or refuses more than `most` bytes with an error that names the limit.
#[cfg(feature = "cli")]
pub(crate) fn read_capped(stream: impl io::Read, most: u64, kind: &str) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    io::Read::read_to_end(&mut stream.take(most + 1), &mut bytes)?;
    if bytes.len() as u64 > most {
        let limit = crate::prose::size(most);
        return Err(past_limit(format!("it exceeds the {kind} size limit of {limit}")));
    }
    Ok(bytes)
}

/// The text of a file in UTF-8 or, by its byte order mark, UTF-16.
#[cfg(feature = "cli")]
pub(crate) fn decode(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}
