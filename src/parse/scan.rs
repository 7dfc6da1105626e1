//! Finds containers that lie outside the sections named for them.

use std::io;
use std::ops::Range;

use memchr::memmem::Finder;
use rayon::prelude::*;

use super::bytes::{Bytes, invalid};
use super::fatbin::{self, SIGNATURE};
use super::layout::Layout;
use crate::inventory::Role;

const PIECE_BYTES: u64 = 8 << 20;

/// Reads the containers in all of `bytes` but the sorted, disjoint ranges in `taken`.
pub(super) fn read(
    bytes: Bytes,
    taken: &[Range<u64>],
    role: Role,
    layout: &mut Layout,
) -> io::Result<()> {
    let starts = [0].into_iter().chain(taken.iter().map(|range| range.end));
    let ends = taken.iter().map(|range| range.start).chain([bytes.len()]);
    for gap in starts.zip(ends).map(|(start, end)| start..end) {
        let bytes = bytes.window(0, gap.end)?;
        let pieces: Vec<u64> = gap.step_by(PIECE_BYTES as usize).collect();
        let hits: io::Result<Vec<_>> = pieces.into_par_iter().map(|at| search(bytes, at)).collect();
        let mut read_up_to = 0;
        for start in hits?.into_iter().flatten() {
            // Code that handles fatbins holds the signature too, with no entry after it.
            if start < read_up_to || !fatbin::has_entry(bytes, start) {
                continue;
            }
            read_up_to = fatbin::read_container(bytes, start, role, layout)?;
            if fatbin::is_entry(&bytes.up_to(read_up_to, 8)?) {
                return Err(invalid(format!(
                    "the fatbin at {start:#x} ends before its last entry"
                )));
            }
        }
    }
    Ok(())
}

fn search(bytes: Bytes, start: u64) -> io::Result<Vec<u64>> {
    let finder = Finder::new(&SIGNATURE);
    let end = bytes.len().min(start + PIECE_BYTES + SIGNATURE.len() as u64 - 1);
    let (mut at, mut hits) = (start, Vec::new());
    while let Some(hit) = bytes.find(at..end, |chunk| finder.find(chunk))? {
        hits.push(hit);
        at = hit + SIGNATURE.len() as u64;
    }
    Ok(hits)
}
