//! Kernels of which one is enough: those of a library that chooses at run time, or of a template.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use super::{Code, Floor, Form, HostFacts, Loading, Merit, Obstacle, load_alone};
use crate::gpu::Machine;

#[derive(Default)]
pub(crate) struct Group {
    /// All of one form. Each object of a static library has host facts of its own.
    members: BTreeSet<(Arc<Code>, HostFacts)>,
    /// It is asked once for each of its kernels.
    answers: Mutex<HashMap<Machine, Option<Loading>>>,
}

/// The greatest speaks for its group, and the first field counts the most.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    merit: Option<Merit>,
    /// Of those that do not reach the GPU, one with an image has the more telling obstacle.
    has_image: bool,
    floor: Floor,
    obstacle: Option<Obstacle>,
}

impl Group {
    pub fn add(&mut self, code: &Arc<Code>, host: HostFacts) {
        if code.is_dead || self.form().is_some_and(|form| form < code.form) {
            return;
        }
        if self.form() != Some(code.form) {
            self.members.clear();
        }
        self.members.insert((code.clone(), host));
    }

    /// The form of the code that speaks for it. A few lines of PTX, with which a library probes the
    /// driver, make up for none of its cubins.
    pub fn form(&self) -> Option<Form> {
        self.members.first().map(|(code, _)| code.form)
    }

    /// Whether a kernel is among those that serve a machine as well as `best` does.
    pub fn speaks(&self, code: &Code, loading: Loading, best: Loading) -> bool {
        self.form() == Some(code.form) && loading.merit() >= best.merit()
    }

    /// Which of the equally good kernels will be launched is not known, so this has the floor of all.
    pub(super) fn best(&self, machine: Machine) -> Option<Loading> {
        let mut answers = self.answers.lock().unwrap_or_else(PoisonError::into_inner);
        *answers.entry(machine).or_insert_with(|| {
            let loadings =
                self.members.iter().map(|(code, host)| load_alone(Some(code), host, machine));
            loadings.max_by_key(|it| Rank {
                merit: it.merit(),
                has_image: it.image.is_some(),
                floor: it.floor,
                obstacle: it.obstacle,
            })
        })
    }
}
