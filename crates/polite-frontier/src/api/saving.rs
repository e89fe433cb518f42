//! A change on its way to the store.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures::FutureExt;

use crate::driver::handle::Handle;
use crate::driver::receipts::Receipt;
use crate::error::{Error, Result};

/// Resolves once the end of a lease, or the settling of a page, is saved. Either has taken effect already, even if this
/// is dropped.
#[must_use = "it says whether the change was saved"]
pub struct Saving {
    /// The handle keeps the crawl open until then.
    receipt: Result<(Receipt, Handle)>,
    is_late: bool,
}

impl fmt::Debug for Saving {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Saving").field("is_late", &self.is_late).finish_non_exhaustive()
    }
}

impl Saving {
    pub(crate) fn new(receipt: Result<Receipt>, handle: &Handle) -> Self {
        Self { receipt: receipt.map(|receipt| (receipt, handle.clone())), is_late: false }
    }

    pub(crate) fn refused(error: Error) -> Self {
        Self { receipt: Err(error), is_late: false }
    }

    pub(crate) fn late_if(self, is_late: bool) -> Self {
        Self { is_late, ..self }
    }

    /// Whether it came too late: the lease had run out, or its host had gone to another node. The page and its links
    /// are then not saved, and a queued URL is leased again. A warning says so too.
    pub fn is_late(&self) -> bool {
        self.is_late
    }
}

impl Future for Saving {
    type Output = Result<()>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        match &mut self.receipt {
            Ok((receipt, _)) => receipt.poll_unpin(cx).map_ok(drop),
            Err(error) => Poll::Ready(Err(error.clone())),
        }
    }
}
