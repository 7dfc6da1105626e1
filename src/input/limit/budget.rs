//! The limits on what one artifact may expand to.

use std::io::{self, Read};
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::fault::past_limit;
use crate::parse::{Census, MAX_TOTAL_BYTES};

/// The limits on counts, and the default ones on size, are for each this many bytes of an artifact.
/// A container image can hold fifty wheels, and a small file still cannot ask for much.
const ARTIFACT_BYTES: u64 = 1 << 30;

const MAX_MEMBER_BYTES: u64 = 4 << 30;

pub(in crate::input) const MAX_MEMBERS: u64 = 1_000_000;

/// Of the members that are kept until the run ends: binaries, archives and files to report.
const MAX_KEPT: u64 = 250_000;

/// Packages and compression layers around a file: a `.tar.gz` in a zip is three.
const MAX_NESTING: usize = 8;

const MAX_MEMBER_NAME_BYTES: usize = 4096;

/// Of the names that are held until their package ends.
const MAX_ALL_NAMES_BYTES: u64 = 256 << 20;

/// Of the metadata that one artifact's packages hold. More is left unread.
const MAX_METADATA_BYTES: u64 = 256 << 20;

#[derive(Clone, Copy, Debug)]
pub(crate) struct SizeLimits {
    pub image: u64,
    /// `None` for the default, here and below.
    pub member: Option<u64>,
    pub total: Option<u64>,
}

/// Told of work as it is found and done, in expanded bytes.
pub(crate) trait Progress: Sync {
    fn found(&self, bytes: u64);
    fn done(&self, bytes: u64);
}

#[cfg(any(test, fuzzing))]
pub(crate) struct Unwatched;

#[cfg(any(test, fuzzing))]
impl Progress for Unwatched {
    fn found(&self, _bytes: u64) {}
    fn done(&self, _bytes: u64) {}
}

pub(in crate::input) struct Budget<'a> {
    member_limit: u64,
    total_limit: u64,
    scale: u64,
    pub progress: &'a dyn Progress,
    bytes: AtomicU64,
    members: AtomicU64,
    kept: AtomicU64,
    name_bytes: AtomicU64,
    path_bytes: AtomicU64,
    metadata_bytes: AtomicU64,
    pub census: Census,
    /// Which member runs into a total depends on thread timing, so the whole artifact is refused.
    refusal: OnceLock<String>,
}

impl<'a> Budget<'a> {
    pub fn new(limits: SizeLimits, artifact_bytes: u64, progress: &'a dyn Progress) -> Self {
        let scale = artifact_bytes.div_ceil(ARTIFACT_BYTES).max(1);
        Self {
            member_limit: limits.member.unwrap_or(MAX_MEMBER_BYTES.saturating_mul(scale)),
            total_limit: limits.total.unwrap_or(MAX_TOTAL_BYTES.saturating_mul(scale)),
            scale,
            progress,
            bytes: AtomicU64::new(0),
            members: AtomicU64::new(0),
            metadata_bytes: AtomicU64::new(0),
            kept: AtomicU64::new(0),
            name_bytes: AtomicU64::new(0),
            path_bytes: AtomicU64::new(0),
            census: Census::scaled(scale as usize),
            refusal: OnceLock::new(),
        }
    }

    pub fn refusal(&self) -> Option<String> {
        self.refusal.get().cloned().or_else(|| Some(self.census.check().err()?.to_string()))
    }

    /// Fails once the artifact is refused.
    pub fn check(&self) -> io::Result<()> {
        self.refusal.get().map_or(Ok(()), |reason| Err(past_limit(reason)))
    }

    fn refuse(&self, reason: String) -> io::Error {
        past_limit(self.refusal.get_or_init(|| reason))
    }

    fn past_total(&self) -> String {
        let limit = self.total_limit;
        format!(
            "it expands past the total size limit of {limit} bytes (raise it with --max-total-size)"
        )
    }

    /// Refuses at once what is too large by itself. The rest of the artifact is still read.
    pub fn check_declared_size(&self, bytes: u64) -> io::Result<()> {
        if bytes > self.total_limit { Err(past_limit(self.past_total())) } else { Ok(()) }
    }

    pub fn spend(&self, bytes: u64) -> io::Result<()> {
        let limit = self.total_limit;
        if self.refusal.get().is_some()
            || bytes > limit
            || self.bytes.fetch_add(bytes, Relaxed).saturating_add(bytes) > limit
        {
            return Err(self.refuse(self.past_total()));
        }
        self.progress.found(bytes);
        Ok(())
    }

    /// Spends on work that the progress bar does not follow.
    pub fn spend_at_once(&self, bytes: u64) -> io::Result<()> {
        self.spend(bytes).map(|()| self.progress.done(bytes))
    }

    pub fn admit_members(&self, count: u64) -> io::Result<()> {
        let limit = MAX_MEMBERS.saturating_mul(self.scale);
        if self.members.fetch_add(count, Relaxed) + count > limit {
            return Err(self.refuse(format!("it exceeds the member count limit of {limit}")));
        }
        Ok(())
    }

    pub fn admit_kept(&self) -> io::Result<()> {
        let limit = MAX_KEPT.saturating_mul(self.scale);
        if self.kept.fetch_add(1, Relaxed) >= limit {
            let what = "binaries, archives and files to report";
            return Err(self.refuse(format!("it exceeds the limit of {limit} {what}")));
        }
        Ok(())
    }

    /// For a name as its archive lists it.
    pub fn admit_name(&self, bytes: usize) -> io::Result<()> {
        self.admit_text(&self.name_bytes, bytes)
    }

    /// For a path in the finished tree, which links and layers can make longer than its name.
    pub fn admit_path(&self, bytes: usize) -> io::Result<()> {
        self.admit_text(&self.path_bytes, bytes)
    }

    fn admit_text(&self, total: &AtomicU64, bytes: usize) -> io::Result<()> {
        let bytes = bytes as u64;
        let limit = MAX_ALL_NAMES_BYTES.saturating_mul(self.scale);
        if total.fetch_add(bytes, Relaxed) + bytes > limit {
            return Err(
                self.refuse(format!("its members' names exceed the limit of {limit} bytes"))
            );
        }
        Ok(())
    }

    pub fn has_room_for_metadata(&self, bytes: u64) -> bool {
        self.metadata_bytes.fetch_add(bytes, Relaxed) + bytes <= MAX_METADATA_BYTES
    }

    pub fn check_member_size(&self, bytes: u64) -> io::Result<()> {
        let limit = self.member_limit;
        if bytes > limit {
            return Err(past_limit(format!(
                "it exceeds the member size limit of {limit} bytes (raise it with --max-member-size)"
            )));
        }
        Ok(())
    }

    /// Charges for what a decompressor gives, where no size was declared.
    pub fn meter<R: Read>(&self, stream: R) -> Metered<'_, R> {
        Metered { stream, budget: self }
    }
}

pub(in crate::input) fn deeper(depth: usize) -> io::Result<usize> {
    if depth >= MAX_NESTING {
        return Err(past_limit(format!("it exceeds the nesting limit of {MAX_NESTING} packages")));
    }
    Ok(depth + 1)
}

pub(in crate::input) fn member_name(name: &[u8]) -> io::Result<String> {
    if name.len() > MAX_MEMBER_NAME_BYTES {
        return Err(past_limit(format!(
            "a member exceeds the name length limit of {MAX_MEMBER_NAME_BYTES} bytes"
        )));
    }
    Ok(String::from_utf8_lossy(name).into())
}

pub(in crate::input) struct Metered<'a, R> {
    stream: R,
    budget: &'a Budget<'a>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.stream.read(buffer)?;
        self.budget.spend_at_once(count as u64)?;
        Ok(count)
    }
}
