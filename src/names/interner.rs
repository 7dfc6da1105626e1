use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError};

use super::{DemanglingBudget, Name, Symbol};

/// One for the process, so that equal names from different interners hash alike.
static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);

/// Shares one `Name` among all the images that hold a function.
#[derive(Default)]
pub(crate) struct Interner {
    shards: [Mutex<HashMap<u64, Name>>; 16],
    budget: DemanglingBudget,
}

impl Interner {
    #[cfg(feature = "cli")]
    pub fn budget(&self) -> DemanglingBudget {
        self.budget.clone()
    }

    pub fn intern(&self, symbol: &[u8]) -> Name {
        let text =
            str::from_utf8(symbol).map_or_else(|_| String::from_utf8_lossy(symbol), Into::into);
        let hash = HASHER.hash_one(text.as_ref());
        let create = || {
            let symbol = Symbol {
                mangled: text.as_ref().into(),
                #[cfg(feature = "cli")]
                is_cub_placeholder: super::identity::is_cub_placeholder(&text),
                budget: self.budget.clone(),
                demangled: OnceLock::new(),
                #[cfg(feature = "cli")]
                template: OnceLock::new(),
                #[cfg(feature = "cli")]
                identity: OnceLock::new(),
            };
            Name { symbol: Arc::new(symbol), hash }
        };
        let shard = &self.shards[(hash % self.shards.len() as u64) as usize];
        let mut names = shard.lock().unwrap_or_else(PoisonError::into_inner);
        let known = names.entry(hash).or_insert_with(create);
        if known.mangled() == text { known.clone() } else { create() }
    }
}
