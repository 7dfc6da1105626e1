//! Demangles on another thread, which can be left behind.
//!
//! The demangler backtracks and has no step limit: a crafted symbol of 100 bytes takes it hours.

use std::cell::Cell;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Mutex, PoisonError};
use std::thread::{Builder, JoinHandle};
use std::time::Duration;

use super::demangle::{self, Failure};

/// Two seconds, where a real name takes a millisecond. A suspended machine loses only one tick.
const TICKS: usize = 40;
const TICK: Duration = Duration::from_millis(50);

const STACK_BYTES: usize = 8 << 20;

/// While it runs no name is demangled, so that stalled threads cannot pile up.
static STALLED: Mutex<Option<JoinHandle<()>>> = Mutex::new(None);

thread_local! {
    static WORKER: Cell<Option<Worker>> = const { Cell::new(None) };
}

struct Worker {
    symbols: Sender<String>,
    results: Receiver<Result<Box<str>, Failure>>,
    thread: JoinHandle<()>,
}

impl Worker {
    fn start() -> Option<Self> {
        let ((symbols, inbox), (outbox, results)) = (channel::<String>(), channel());
        let work =
            move || inbox.iter().for_each(|symbol| drop(outbox.send(demangle::demangle(&symbol))));
        let thread = Builder::new().stack_size(STACK_BYTES).spawn(work).ok()?;
        Some(Self { symbols, results, thread })
    }
}

/// Whether a name ran out of time. Others may then have stayed mangled, and so match nothing.
#[cfg(feature = "cli")]
pub(crate) fn stall() -> Option<&'static str> {
    let has_stalled = STALLED.lock().unwrap_or_else(PoisonError::into_inner).is_some();
    has_stalled.then_some("a kernel name exceeds the demangling time limit of 2 seconds")
}

pub(super) fn demangle(symbol: &str) -> Result<Box<str>, Failure> {
    // The demangler would read a C name such as `f` as a type.
    if !symbol.starts_with("_Z") {
        return Err(Failure::NotMangled);
    }
    // A fuzzer has its own clock, and must see a panic.
    if cfg!(fuzzing) {
        return demangle::demangle(symbol);
    }
    let stalled = || STALLED.lock().unwrap_or_else(PoisonError::into_inner);
    if stalled().as_ref().is_some_and(|thread| !thread.is_finished()) {
        return Err(Failure::Limit);
    }
    let worker = WORKER.take().or_else(Worker::start).ok_or(Failure::Limit)?;
    worker.symbols.send(symbol.into()).map_err(|_| Failure::Limit)?;
    for _ in 0..TICKS {
        match worker.results.recv_timeout(TICK) {
            Ok(result) => {
                WORKER.set(Some(worker));
                return result;
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Err(Failure::NotMangled),
        }
    }
    *stalled() = Some(worker.thread);
    Err(Failure::Limit)
}
