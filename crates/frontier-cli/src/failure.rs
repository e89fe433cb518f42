//! Telling kinds of failure apart, for the exit status.

use std::io;

pub(crate) use frontier_control::failure::{Usage, describe, has_kind, is_usage};

pub(crate) fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let cause = match error.downcast_ref() {
        Some(polite_crawler::Error::Output(cause)) => Some(cause),
        _ => error.downcast_ref::<io::Error>(),
    };
    cause.is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}

/// sled may panic on a folder of format 1 that is damaged. The frontier reports that as an error, which says more.
pub(crate) fn hush_sleds_panics() {
    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !panic.location().is_some_and(|place| place.file().contains("/sled-")) {
            usual(panic);
        }
    }));
}
