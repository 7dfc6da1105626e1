//! Tar streams, read member by member.

use std::cell::Cell;
use std::io::{self, Read};

use super::{Exact, drain};
use crate::input::budget::member_name;
use crate::input::visit::{Found, Visit, Visitor};
use crate::parse::bytes::invalid;

const BLOCK_BYTES: u64 = 512;

/// The tar library holds long names and extended headers in memory, whatever their size.
const MAX_HEADER_BYTES: u64 = 16 << 20;

pub(in crate::input) fn read(
    visitor: &Visitor,
    stream: &mut dyn Read,
    visit: &Visit,
) -> io::Result<Vec<Found>> {
    let mut found = Vec::new();
    let result = read_into(&mut found, visitor, stream, visit);
    found.extend(visit.settle(result.map(|()| Vec::new())));
    Ok(found)
}

fn read_into(
    found: &mut Vec<Found>,
    visitor: &Visitor,
    stream: &mut dyn Read,
    visit: &Visit,
) -> io::Result<()> {
    let since_member = Cell::new(Some(0));
    let mut archive = tar::Archive::new(Headers { stream, since_member: &since_member });
    // Reading to the very end also checks the compression layer's checksum.
    archive.set_ignore_zeros(true);
    let mut padding = 0;
    for entry in archive.entries()? {
        let entry = entry?;
        visitor.budget.admit_members(1)?;
        let (size, kind) = (entry.size(), entry.header().entry_type());
        visitor.budget.foresee(size)?;
        let member = visit.member(&member_name(&entry.path_bytes())?);
        let mut stream = Exact { stream: entry, left: size };
        since_member.set(None);
        // A link's target is a member of its own.
        let is_wanted =
            size > 0 && !kind.is_pax_global_extensions() && !visitor.is_excluded(&member);
        let result = if is_wanted {
            visitor.stream(&mut stream, Some(size), &member)
        } else {
            Ok(Vec::new())
        };
        if let Err(error) = drain(&mut stream) {
            // The stream itself is broken, so nothing after this member can be read.
            found.extend(member.settle(result.and(Err(error))));
            return Ok(());
        }
        found.extend(member.settle(result));
        padding = if kind.is_gnu_sparse() { 0 } else { size.wrapping_neg() % BLOCK_BYTES };
        since_member.set(Some(0));
    }
    if since_member.get() < Some(padding + BLOCK_BYTES) {
        return Err(invalid("the tar file is cut short: it has no end marker"));
    }
    Ok(())
}

/// Counts the bytes read between members.
struct Headers<'a> {
    stream: &'a mut dyn Read,
    since_member: &'a Cell<Option<u64>>,
}

impl Read for Headers<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.stream.read(buffer)?;
        self.since_member.set(self.since_member.get().map(|bytes| bytes + count as u64));
        if self.since_member.get() > Some(MAX_HEADER_BYTES) {
            return Err(invalid(format!(
                "a tar header exceeds the size limit of {MAX_HEADER_BYTES} bytes"
            )));
        }
        Ok(count)
    }
}
