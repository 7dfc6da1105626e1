//! Reusable buffers under one budget, so that memory does not grow with the number of threads.

use std::io;
use std::ops::{Deref, DerefMut};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

/// Buffers together stay below this, unless a single image needs more.
const BUDGET_BYTES: usize = 288 << 20;

#[derive(Default)]
pub(super) struct Pool {
    state: Mutex<State>,
    returned: Condvar,
}

#[derive(Default)]
struct State {
    idle: Vec<Vec<u8>>,
    lent_bytes: usize,
}

/// Its holder must not wait for other parallel work, which may itself be waiting for a buffer.
pub(super) struct Buffer<'a> {
    pool: &'a Pool,
    bytes: Vec<u8>,
    charged: usize,
}

impl Pool {
    /// A buffer of at least `size` bytes, with stale contents. Waits while the budget is spent.
    pub fn take(&self, size: usize) -> io::Result<Buffer<'_>> {
        let is_full =
            |state: &mut State| state.lent_bytes > 0 && state.lent_bytes + size > BUDGET_BYTES;
        let mut state =
            self.returned.wait_while(self.lock(), is_full).unwrap_or_else(PoisonError::into_inner);
        state.idle.sort_by_key(Vec::len);
        let best_fit = state.idle.iter().position(|idle| idle.len() >= size);
        let bytes = match best_fit {
            Some(at) => state.idle.remove(at),
            None => state.idle.pop().unwrap_or_default(),
        };
        let charged = bytes.len().max(size);
        state.lent_bytes += charged;
        while state.lent_bytes + state.idle.iter().map(Vec::len).sum::<usize>() > BUDGET_BYTES
            && state.idle.pop().is_some()
        {}
        drop(state);

        let mut buffer = Buffer { pool: self, bytes, charged };
        buffer.bytes.try_reserve_exact(charged - buffer.bytes.len())?;
        buffer.bytes.resize(charged, 0);
        Ok(buffer)
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Deref for Buffer<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

impl DerefMut for Buffer<'_> {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.bytes
    }
}

impl Drop for Buffer<'_> {
    fn drop(&mut self) {
        let mut state = self.pool.lock();
        state.lent_bytes -= self.charged;
        state.idle.push(std::mem::take(&mut self.bytes));
        self.pool.returned.notify_all();
    }
}
