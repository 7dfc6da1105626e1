//! Many kernels on one machine, counted by how they fare.

use super::{Floor, Loading, Obstacle};
use crate::gpu::Route;

/// The worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Status {
    None,
    Partial,
    /// All kernels load, and this is the worst of their routes.
    All(Route),
}

impl Status {
    /// Its name in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::None => Route::name(None),
            Self::Partial => "partial",
            Self::All(route) => Route::name(Some(route)),
        }
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Tally {
    /// Those that reach the GPU, by `Route`.
    reaching: [usize; 3],
    /// Those that do not.
    pub lacking: usize,
    /// Why one of those does not.
    pub obstacle: Option<Obstacle>,
    /// The rest is about those that reach it.
    pub floor: Option<Floor>,
    pub stubs: usize,
    /// The stubs that come from PTX, although a newer image has a body.
    pub stale_stubs: usize,
    /// Those for which the machine's driver is too old.
    pub too_new: usize,
}

impl Tally {
    pub fn count(&mut self, loading: Loading, kernels: usize) {
        match loading.reach() {
            Some(image) if loading.obstacle != Some(Obstacle::Import) => {
                self.reaching[image.route as usize] += kernels;
                self.floor = self.floor.max(loading.floor.if_any());
                if image.is_stub {
                    self.stubs += kernels;
                }
                if image.newer_body.is_some() {
                    self.stale_stubs += kernels;
                }
                if loading.obstacle.is_some() {
                    self.too_new += kernels;
                }
            }
            _ => {
                self.lacking += kernels;
                self.obstacle = self.obstacle.max(loading.obstacle);
            }
        }
    }

    pub fn add(&mut self, other: &Self) {
        for (own, other) in self.reaching.iter_mut().zip(other.reaching) {
            *own += other;
        }
        self.lacking += other.lacking;
        self.obstacle = self.obstacle.max(other.obstacle);
        self.floor = self.floor.max(other.floor);
        self.stubs += other.stubs;
        self.stale_stubs += other.stale_stubs;
        self.too_new += other.too_new;
    }

    pub fn by(&self, route: Route) -> usize {
        self.reaching[route as usize]
    }

    pub fn reaching(&self) -> usize {
        self.reaching.iter().sum()
    }

    pub fn is_empty(&self) -> bool {
        self.reaching() + self.lacking == 0
    }

    /// Whether any kernel with a body loads, on the machine's own driver.
    pub fn runs(&self) -> bool {
        self.reaching() > self.stubs.max(self.too_new)
    }

    /// By what reaches the GPU, on whichever driver that takes.
    pub fn status(&self) -> Status {
        let mut routes = [Route::Uncertain, Route::Jit, Route::Native].into_iter();
        match routes.find(|&route| self.by(route) > 0) {
            None => Status::None,
            Some(_) if self.lacking > 0 => Status::Partial,
            Some(route) => Status::All(route),
        }
    }
}
