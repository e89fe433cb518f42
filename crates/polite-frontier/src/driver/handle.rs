//! What keeps a crawl open.

use std::ops::Deref;
use std::sync::Arc;

use super::shared::Shared;

/// Closes the crawl when the last frontier, stream and lease is gone.
#[derive(Clone)]
pub(crate) struct Handle(Arc<Closer>);

struct Closer(Arc<Shared>);

impl Drop for Closer {
    fn drop(&mut self) {
        self.0.begin_closing();
    }
}

impl Handle {
    pub(crate) fn new(shared: Arc<Shared>) -> Self {
        Self(Arc::new(Closer(shared)))
    }
}

impl Deref for Handle {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0.0
    }
}

impl std::fmt::Debug for Handle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Frontier").field("agent", &self.agent).finish_non_exhaustive()
    }
}
