//! Bounds the work that calls, macros and template instances add to reading a file once.

use crate::files::SourceFile;

/// What a file is granted, and how much more for each of its bytes.
const PER_FILE: u64 = 1 << 20;
const PER_BYTE: u64 = 128;
const MOST_FOR_A_FILE: u64 = 32 << 20;
const MOST_FOR_ALL: u64 = 1 << 30;

/// How many more bytes of called functions and expanded macros may be walked.
pub struct Budget(pub usize);

impl Budget {
    /// One for each file, so that no result depends on the order in which threads take them.
    pub fn share_out<'a>(files: impl Iterator<Item = &'a SourceFile>) -> Vec<Self> {
        let wanted =
            |file: &SourceFile| (PER_FILE + PER_BYTE * file.text.len() as u64).min(MOST_FOR_A_FILE);
        let wanted: Vec<u64> = files.map(wanted).collect();
        let total = wanted.iter().sum::<u64>().max(MOST_FOR_ALL);
        wanted.into_iter().map(|bytes| Self((bytes * MOST_FOR_ALL / total) as usize)).collect()
    }

    /// False if too little is left.
    pub fn spend(&mut self, bytes: usize) -> bool {
        /// Even an empty body takes work.
        const LEAST: usize = 64;
        let left = self.0.checked_sub(bytes.max(LEAST));
        self.0 = left.unwrap_or(self.0);
        left.is_some()
    }
}
