//! What goes to the store, and what comes back from it for hosts in memory.

use robots_policy::{Rules, Timestamp};

use crate::clock::Reading;
use crate::error::Result;
use crate::format::current::Digest;
use crate::format::key::Key;
use crate::scheduler::Scheduler;
use crate::scheduler::dispatch::seat::Place;
use crate::scheduler::host::hops::{self, Shortcut};
use crate::scheduler::host::state::Host;
use crate::scheduler::journal::checkpoint::{self, Cut};
use crate::scheduler::partition::eviction::spill_marks;
use crate::scheduler::reads::{Read, Wanted};
use crate::seen::Slice;
use crate::store::batch::Batch;

impl Scheduler {
    /// Puts a record of the whole crawl in the next commit.
    pub(crate) fn put(&mut self, key: Key, value: Vec<u8>) {
        self.journal.write(key, Some(value));
    }

    /// Puts a note in the next commit to a cluster, whose store gives it its number.
    pub(crate) fn share_note(&mut self, note: &[u8]) {
        self.journal.share_note(note);
    }

    /// Notes the bytes of all the caller's notes.
    pub(crate) fn count_notes(&mut self, bytes: usize) {
        self.hosts.count_notes(bytes);
    }

    /// Takes rules that were compiled outside the lock.
    pub(crate) fn keep_rules(&mut self, digest: Digest, rules: Rules) {
        self.rules.keep(digest, rules);
    }

    /// Makes a commit due, even if nothing has changed.
    pub(crate) fn request_commit(&mut self) {
        self.journal.request_header();
    }

    /// Takes all that has changed, for one atomic commit. `at_rest` promises that no grant will follow.
    pub(crate) fn take_batch(&mut self, time: Reading, at_rest: bool) -> Option<Batch> {
        if self.ownership.is_changing() {
            self.expire_leases(time.now);
            self.hand_over(time.now);
        }
        let batch = self.journal.has_changes().then(|| self.cut(time, at_rest));
        self.hosts.drop_heads();
        batch
    }

    fn cut(&mut self, time: Reading, at_rest: bool) -> Batch {
        spill_marks(&mut self.hosts, &mut self.cold);
        let cut = Cut {
            time,
            at_rest,
            excess_of_hosts: self.evict_some(time.now),
            empties_inbox_tails: self.evictor.is_closing(),
            longest_journal: self.working_set.longest_journal(),
        };
        checkpoint::cut(&mut self.hosts, &mut self.cold, &mut self.journal, cut)
    }

    /// Before a clean stop on one machine, has the next commit write some of what would slow the next start. Returns
    /// whether there was any. A commit must follow each call, before any other change.
    pub(crate) fn prepare_to_stop(&mut self) -> bool {
        self.request_commit();
        self.evictor.close(&self.hosts, &self.cold)
            || checkpoint::shorten_journal(&self.hosts, &mut self.journal)
    }

    /// The store has the batch last taken.
    pub(crate) fn committed(&mut self, now: Timestamp) {
        for id in self.hosts.confirm_commit(self.journal.confirm()) {
            self.refile(id, now);
        }
    }

    pub(crate) fn wants_reads(&self) -> bool {
        self.reads.has_requests()
    }

    /// They must be read after the batch taken with them is committed, and delivered before the next is taken.
    pub(crate) fn take_reads(&mut self) -> Vec<Read> {
        self.reads.take()
    }

    /// For a read that was [taken](Self::take_reads).
    pub(crate) fn deliver(&mut self, read: &Read, value: Result<Vec<u8>>, now: Timestamp) {
        self.reads.count_delivered();
        if self.dispatch.place(read.host) == Place::Loading {
            self.take_read(read, value, now);
            self.disengage(read.host, now);
        }
    }

    /// The read of a host's marks that `unread` asks for, if the host is in memory. It is for a caller who makes it
    /// without the writer, and then [gives it back](Self::take_read).
    pub(crate) fn read_of_marks(
        &self,
        name: &str,
        unread: impl Fn(&Host, u64) -> Option<Slice>,
    ) -> Option<Read> {
        let id = self.hosts.find(name).filter(|&id| !self.hosts.get(id).seen().is_all_read())?;
        let host = self.hosts.get(id);
        Some(Read::new(id, host, Wanted::Marks(unread(host, self.seed())?)))
    }

    /// A value that is damaged or missing stops its host.
    pub(crate) fn take_read(&mut self, read: &Read, value: Result<Vec<u8>>, now: Timestamp) {
        if read.host >= self.hosts.end() || !read.is_still_wanted(self.hosts.get(read.host)) {
            return;
        }
        let Err(damage) = value.and_then(|value| self.take_value(read, value, now)) else { return };
        if let Wanted::Marks(slice) = read.wanted {
            // Nobody may wait for it for ever.
            self.hosts.load_slice(read.host, slice, &[]);
        }
        self.hosts.stop_for_damage(read.host, &damage);
        self.refile(read.host, now);
    }

    fn take_value(&mut self, read: &Read, value: Vec<u8>, now: Timestamp) -> Result<()> {
        let is_usable = match read.wanted {
            Wanted::Rules(_, digest) => {
                self.rules.insert(digest, &value);
                true
            }
            Wanted::Copy(lane, digest) => {
                if hops::shortcut(self.hosts.get(read.host), self.hosts.settings(), lane, now)
                    == Some(Shortcut::Copy(digest))
                {
                    self.bypass_hop(read.host, lane, &value, now);
                }
                true
            }
            Wanted::Front(lane) => self.hosts.load_head(read.host, lane, value),
            Wanted::Marks(slice) => {
                let (slots, rest) = value.as_chunks();
                self.hosts.load_slice(read.host, slice, slots);
                spill_marks(&mut self.hosts, &mut self.cold);
                rest.is_empty()
            }
        };
        match read.keys.first().filter(|_| !is_usable) {
            Some(key) => Err(key.damaged("it does not hold what its key says")),
            None => Ok(()),
        }
    }
}
