//! A progress bar for long runs, on a terminal only.

use std::env;
use std::io::{IsTerminal, stderr};
use std::sync::Once;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::input::Progress;

const QUIET_START: Duration = Duration::from_millis(400);

pub(super) struct Bar {
    /// `None` in a CI log, even one that pretends to be a terminal.
    bar: Option<ProgressBar>,
    started: Instant,
    shown: Once,
}

impl Bar {
    pub fn new() -> Self {
        let is_watched = stderr().is_terminal() && env::var_os("CI").is_none_or(|ci| ci.is_empty());
        let style = ProgressStyle::with_template("reading {bar:40} {bytes} of {total_bytes}")
            .ok()
            .filter(|_| is_watched);
        let bar = style.map(|style| {
            ProgressBar::with_draw_target(Some(0), ProgressDrawTarget::hidden()).with_style(style)
        });
        Self { bar, started: Instant::now(), shown: Once::new() }
    }
}

impl Progress for Bar {
    fn found(&self, bytes: u64) {
        for bar in self.bar.iter() {
            bar.inc_length(bytes);
        }
    }

    fn done(&self, bytes: u64) {
        if let Some(bar) = &self.bar {
            if self.started.elapsed() > QUIET_START {
                self.shown.call_once(|| bar.set_draw_target(ProgressDrawTarget::stderr()));
            }
            bar.inc(bytes);
        }
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
    }
}
