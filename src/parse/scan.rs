//! Finds containers, raw cubins and PTX strings that lie outside the sections named for device code.

use std::io;
use std::ops::Range;

use memchr::memmem::Finder;
use rayon::prelude::*;

use super::fatbin::{self, SIGNATURE};
use super::layout::Layout;
use super::{cubin, ptx};
use crate::bytes::{Bytes, invalid};
use crate::inventory::{ImageKind, Role};

const PIECE_BYTES: u64 = 8 << 20;

/// Small enough to stay in the processor's cache for all three searches.
const CHUNK_BYTES: usize = 64 << 10;

/// Enough to know code by: an ELF header, or the `.version` and `.target` of PTX.
const HEAD_BYTES: usize = 512;

const PTX_START: &[u8; 8] = b".version";

/// For each stretch that was searched: its end, and where code seems to start in it.
pub(super) struct Hits(Vec<(u64, Vec<u64>)>);

/// Reads the code in all of `bytes`.
pub(super) fn read(bytes: Bytes, role: Role, layout: &mut Layout) -> io::Result<()> {
    read_hits(bytes, search(bytes, &[], &[])?, role, layout)
}

/// Searches all of `bytes` but the sorted, disjoint ranges in `taken`. PTX is not looked for in
/// `without_strings`.
pub(super) fn search(
    bytes: Bytes,
    taken: &[Range<u64>],
    without_strings: &[Range<u64>],
) -> io::Result<Hits> {
    let starts = [0].into_iter().chain(taken.iter().map(|range| range.end));
    let ends = taken.iter().map(|range| range.start).chain([bytes.len()]);
    let search_gap = |(start, end): (u64, u64)| {
        let bytes = bytes.window(0, end)?;
        let pieces: Vec<u64> = (start..end).step_by(PIECE_BYTES as usize).collect();
        let hits: io::Result<Vec<_>> =
            pieces.into_par_iter().map(|at| search_piece(bytes, at, without_strings)).collect();
        Ok((end, hits?.concat()))
    };
    starts.zip(ends).map(search_gap).collect::<io::Result<_>>().map(Hits)
}

/// Containers get `role`. Only host code can load a raw cubin or a string, so those are always embedded.
pub(super) fn read_hits(
    bytes: Bytes,
    hits: Hits,
    role: Role,
    layout: &mut Layout,
) -> io::Result<()> {
    for (end, starts) in hits.0 {
        let bytes = bytes.window(0, end)?;
        let mut read_up_to = 0;
        for (at, &start) in starts.iter().enumerate() {
            if start < read_up_to {
                continue;
            }
            let head = bytes.array(start)?;
            if head != SIGNATURE {
                let (kind, length) = if head == *PTX_START {
                    // A module ends before the next code starts, so no byte is searched twice.
                    let next = starts.get(at + 1).copied().unwrap_or(end);
                    (ImageKind::Ptx, ptx::length_in(bytes.window(start, next - start)?)?)
                } else {
                    (ImageKind::Cubin, cubin::length_at(bytes, start))
                };
                if let Some(length) = length {
                    read_up_to = start + length;
                    layout.start_module(Role::Embedded, start..read_up_to)?;
                    layout.push_stored(kind, start..read_up_to)?;
                }
            // Code that handles fatbins holds the signature too, with no entry after it.
            } else if fatbin::has_entry(bytes, start) {
                read_up_to = fatbin::read_container(bytes, start, role, layout)?;
                if fatbin::is_entry(&bytes.up_to(read_up_to, 8)?) {
                    return Err(invalid(format!(
                        "the fatbin at {start:#x} ends before its last entry"
                    )));
                }
            }
        }
    }
    Ok(())
}

/// Where code seems to start in one piece, in order.
fn search_piece(bytes: Bytes, start: u64, without_strings: &[Range<u64>]) -> io::Result<Vec<u64>> {
    let containers = Finder::new(&SIGNATURE);
    let elves = Finder::new(b"\x7fELF");
    let versions = Finder::new(PTX_START);
    let end = bytes.len().min(start + PIECE_BYTES);
    let mut buffer = vec![0; CHUNK_BYTES.min((end - start) as usize) + HEAD_BYTES];
    let mut hits = Vec::new();
    for at in (start..end).step_by(CHUNK_BYTES) {
        let length = buffer.len().min((bytes.len() - at).min(PIECE_BYTES) as usize);
        let chunk = &mut buffer[..length];
        bytes.fill(at, chunk)?;
        let head = |hit: usize| &chunk[hit..length.min(hit + HEAD_BYTES)];
        let cubins = elves.find_iter(chunk).filter(|&hit| cubin::has_cuda_abi(head(hit)));
        let covers = |range: &Range<u64>| range.start <= at && at + length as u64 <= range.end;
        let text = if without_strings.iter().any(covers) { &[] } else { &chunk[..] };
        let strings = versions.find_iter(text).filter(|&hit| ptx::has_header(head(hit)));
        let found = containers.find_iter(chunk).chain(cubins).chain(strings);
        hits.extend(found.filter(|&hit| hit < CHUNK_BYTES).map(|hit| at + hit as u64));
    }
    hits.sort_unstable();
    Ok(hits)
}
