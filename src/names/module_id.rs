//! nvcc writes the name of the source file into the names that are private to it.

use memchr::memmem;

const MARKERS: [&str; 2] = ["_GLOBAL__N__", "_INTERNAL_"];

/// As in `gemm_cu`.
#[cfg(feature = "cli")]
pub(super) fn file_in(symbol: &str) -> Option<&str> {
    MARKERS.into_iter().find_map(|marker| file_of_module_id(symbol.split_once(marker)?.1))
}

/// A module id is `<hash>_<length>_<file>_<tail>`.
pub(super) fn file_of_module_id(id: &str) -> Option<&str> {
    let (_hash, rest) = id.split_once('_')?;
    let (length, rest) = rest.split_once('_')?;
    rest.get(..length.parse().ok()?)
}

/// As in `gemm.cu`, if the first and the last such name in a table agree. A device link has several.
pub(crate) fn source_file(names: &[u8]) -> Option<Box<str>> {
    const LONGEST_ID: usize = 300;
    MARKERS.into_iter().find_map(|marker| {
        let file_at = |at: usize| {
            let id = &names[at + marker.len()..];
            file_of_module_id(id[..id.len().min(LONGEST_ID)].utf8_chunks().next()?.valid())
        };
        let first = file_at(memmem::find(names, marker.as_bytes())?)?;
        let (stem, ending) = first.rsplit_once('_')?;
        (Some(first) == file_at(memmem::rfind(names, marker.as_bytes())?))
            .then(|| format!("{stem}.{ending}").into())
    })
}
