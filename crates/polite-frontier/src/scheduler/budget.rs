//! How the crawl's memory is shared out.

use std::sync::Arc;

use crate::seen::spill_file::SpillFile;

const DEFAULT_MEMORY: usize = 480 << 20;
pub(crate) const MARKS_OF_A_SMALL_HOST: usize = 1 << 16;
/// About what a host takes in memory, with its seat and its domain, but without its URLs and marks.
pub(crate) const BYTES_PER_HOST: usize = 600;

/// The first four are in bytes.
#[derive(Clone, Debug)]
pub(crate) struct Budget {
    /// Hosts, with the marks of those that are small. They may also use what `marks` leaves.
    pub(crate) hosts: usize,
    /// The marks that can spill.
    pub(crate) marks: usize,
    pub(crate) queues: usize,
    pub(crate) rules: usize,
    /// A host with more marks is *large*: they are stored in slices, and it leaves memory only as the crawl closes. A
    /// sieve could not take them within the budget, and they would take too long to read each time that it is due.
    pub(crate) marks_of_a_small_host: usize,
    /// For the marks that are over their share.
    pub(crate) spill_file: Arc<SpillFile>,
}

impl Default for Budget {
    fn default() -> Self {
        Self::of(DEFAULT_MEMORY)
    }
}

impl Budget {
    pub(crate) fn of(bytes: usize) -> Self {
        let part = bytes / 15;
        Self {
            hosts: 6 * part,
            marks: 3 * part,
            queues: 5 * part,
            rules: part,
            marks_of_a_small_host: MARKS_OF_A_SMALL_HOST,
            spill_file: Arc::new(SpillFile::new(std::env::temp_dir())),
        }
    }

    /// A partition comes back once its inbox has more bytes, since one commit saves all that they lead to.
    pub(crate) fn full_inbox(&self) -> u64 {
        (self.hosts as u64 / 12).min(16 << 20)
    }
}
