//! `malloc` or `new` in device code.

use super::Spotted;
use crate::trace::{Action, Trace};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeviceHeap {
    /// `malloc` or `new`.
    pub allocator: &'static str,
}

pub(super) fn find(trace: &Trace) -> Spotted<DeviceHeap> {
    let found = trace.events.iter().filter_map(|event| match event.action {
        Action::Allocate(allocator) => {
            trace.live_guards(event.guard).map(|_| (event.spot, DeviceHeap { allocator }))
        }
        _ => None,
    });
    found.collect()
}
