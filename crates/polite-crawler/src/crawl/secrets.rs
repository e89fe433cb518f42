//! Keeping a crawl from going on without the secrets that it had. Its pages would answer 401, and count as done.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::error::{Error, Result};
use crate::scope::note::Note;
use crate::visit::visitor::Visitor;

const SECRETS_NAMED: usize = 3;

pub(crate) struct SecretCheck {
    may_lack_some: bool,
    has_passed: AtomicBool,
}

impl SecretCheck {
    pub(crate) fn new(may_lack_some: bool) -> Self {
        Self { may_lack_some, has_passed: AtomicBool::new(false) }
    }

    /// For the start of a run. Fails if the last one had a secret that this one lacks.
    pub(crate) fn check(&self, visitor: &Visitor) -> Result<()> {
        let scope = visitor.scope.read();
        let missing = visitor.fetcher.client().take_over(scope.secrets());
        if missing.is_empty() || self.may_lack_some {
            self.has_passed.store(true, Relaxed);
            return Ok(());
        }
        let mut named: Vec<_> = missing.iter().take(SECRETS_NAMED).map(|it| it.to_string()).collect();
        if missing.len() > SECRETS_NAMED {
            named.push(format!("{} more", missing.len() - SECRETS_NAMED));
        }
        Err(Error::InvalidInput(format!(
            "this run lacks {}, which the last one had and which is never saved; give it again, \
             or go on --without-secrets",
            named.join(", and ")
        )))
    }

    /// Saves which secrets this run has, once it has passed the check.
    pub(crate) async fn save(&self, visitor: &Visitor) -> Result<()> {
        let secrets = visitor.fetcher.client().secrets();
        if self.has_passed.load(Relaxed) && visitor.scope.read().secrets() != secrets {
            visitor.scope.save(&Note::Secrets(secrets)).await?;
        }
        Ok(())
    }
}
