//! What binds one run only, and how many sockets fit in a limit of open files.

use std::time::Duration;

/// The concurrency when the limit of open files is not known.
const USUAL_CONCURRENCY: usize = 256;
/// More requests than this would cost memory and gain nothing on one machine.
const MOST_CONCURRENCY: usize = 8192;
const USUAL_IDLE: usize = 256;
const MOST_IDLE: usize = 1024;
/// The standard streams, the runtime, the state, the outputs and the control socket.
const OTHER_FILES: usize = 40;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) concurrency: Option<usize>,
    pub(crate) open_files: Option<usize>,
    pub(crate) max_pages: u64,
    pub(crate) max_time: Duration,
    pub(crate) lists_links: bool,
    pub(crate) max_body: usize,
    pub(crate) body_memory: usize,
    pub(crate) has_metrics: bool,

    pub(crate) starts_over: bool,
    pub(crate) may_lack_secrets: bool,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            concurrency: None,
            open_files: None,
            max_pages: u64::MAX,
            max_time: Duration::MAX,
            lists_links: false,
            max_body: 10 << 20,
            body_memory: 512 << 20,
            has_metrics: false,

            starts_over: false,
            may_lack_secrets: false,
        }
    }
}

impl Limits {
    fn sockets(&self) -> Option<usize> {
        self.open_files.map(|files| files.saturating_sub(OTHER_FILES))
    }

    /// Requests get five eighths of the sockets, and idle connections a quarter at most. The rest are for
    /// look-ups and connection attempts, which may need several at once.
    pub(crate) fn concurrency(&self) -> usize {
        let most = self.sockets().map(|sockets| (sockets / 8 * 5).max(1));
        match (self.concurrency, most) {
            (Some(asked), most) => asked.min(most.unwrap_or(asked)),
            (None, Some(most)) => most.min(MOST_CONCURRENCY),
            (None, None) => USUAL_CONCURRENCY,
        }
    }

    pub(crate) fn idle_connections(&self) -> usize {
        self.sockets().map_or(USUAL_IDLE, |sockets| (sockets / 4).min(MOST_IDLE))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_concurrency_follows_the_open_files_and_one_that_is_asked_for_is_a_cap() {
        for (asked, open_files, expected) in [
            (None, None, 256),
            (Some(4096), None, 4096),
            (None, Some(1024), 615),
            (None, Some(1 << 20), 8192),
            (Some(10), Some(1024), 10),
            (Some(4096), Some(1024), 615),
            (Some(4096), Some(3), 1),
        ] {
            assert_eq!(
                Limits { concurrency: asked, open_files, ..Limits::default() }.concurrency(),
                expected
            );
        }
    }
}
