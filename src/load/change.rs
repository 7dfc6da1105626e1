//! Whether a kernel lost or gained a GPU between two builds.

use super::{Loading, Obstacle, Picked};
use crate::gpu::{Device, Route, Vendor};
use crate::inventory::code::Class;

/// The image with which a kernel works on one machine, in each build. `None` if it does not work.
#[derive(Clone, Copy)]
pub(crate) struct Change {
    pub old: Option<Picked>,
    pub new: Option<Picked>,
}

impl Change {
    /// `None` if there is nothing to compare. A newer driver loses no GPU, and is told apart.
    pub fn between(before: Loading, after: Loading, device: Device) -> Option<Self> {
        for loading in [before, after] {
            // Under its old name, Thor's PTX also reached GPUs that it was never meant for.
            let is_accident = device.vendor() == Vendor::Nvidia
                && loading.image.is_some_and(|it| it.target.device().renamed() > device.renamed());
            if loading.spared.is_some() || is_accident {
                return None;
            }
        }
        let mut old = before.reach();
        let mut new = after.reach();
        match (old, new) {
            (Some(was), Some(is)) => match (is_real(was), is_real(is)) {
                (Some(true), Some(false)) => new = None,
                (Some(false), Some(true)) => old = None,
                (Some(false), Some(false)) if was.is_stub || is.is_stub => return None,
                _ => {}
            },
            _ => {
                old = old.filter(|image| !image.is_stub);
                new = new.filter(|image| !image.is_stub);
            }
        }
        // A fault that both builds have is one that the policy accepts, and must hide no loss.
        match (has_fault(before), has_fault(after)) {
            (false, true) => new = None,
            (true, false) if new.is_some() => old = None,
            _ => {}
        }
        Some(Self { old, new })
    }

    pub fn is_loss(&self) -> bool {
        self.old.is_some() && self.new.is_none()
    }

    pub fn falls_to_jit(&self) -> bool {
        self.old.is_some_and(|old| !old.target.is_ptx())
            && self.new.is_some_and(|new| new.target.is_ptx())
    }

    pub fn routes(&self) -> [Option<Route>; 2] {
        [self.old, self.new].map(|image| image.map(|image| image.route))
    }
}

fn is_real(image: Picked) -> Option<bool> {
    image.class.map(|class| class == Class::Real)
}

fn has_fault(loading: Loading) -> bool {
    matches!(loading.obstacle, Some(Obstacle::Import))
}
