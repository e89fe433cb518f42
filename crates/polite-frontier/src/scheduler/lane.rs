//! A first-in, first-out run of entries: chunks in the store, then a tail in memory.

use std::ops::Range;

use robots_policy::Timestamp;
use serde::{Deserialize, Serialize};

use crate::record::{Entry, LaneKey, frames, push_frame, split_frame};

/// Large enough to make a key's overhead small, and small enough to read for one URL.
const CHUNK_SIZE: usize = 16 * 1024;

/// The memory that all lanes hold.
#[derive(Default)]
pub(super) struct Usage {
    /// Entries that only the journal has saved. A checkpoint frees them.
    pub(super) tails: usize,
    /// Copies of stored chunks, which can be dropped at will.
    pub(super) heads: usize,
}

#[derive(Default)]
struct Frames {
    bytes: Vec<u8>,
    consumed: usize,
}

impl Frames {
    fn rest(&self) -> &[u8] {
        &self.bytes[self.consumed..]
    }

    fn skip(&mut self) {
        self.consumed = self.bytes.len() - split_frame(self.rest()).map_or(0, |(_, rest)| rest.len());
    }

    fn replace(&mut self, bytes: Vec<u8>, usage: &mut usize) -> Self {
        *usage = *usage + bytes.capacity() - self.bytes.capacity();
        std::mem::replace(self, Self { bytes, consumed: 0 })
    }
}

#[derive(Default)]
struct Buffers {
    /// The first stored chunk, if it is loaded.
    head: Frames,
    tail: Frames,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Lane {
    pub(super) key: LaneKey,
    pub(super) len: u32,
    /// The numbers of its stored chunks.
    pub(super) chunks: Range<u32>,
    /// How many entries of the first chunk have left.
    pub(super) skip: u32,
    /// How many entries at the front are still to be filed anew.
    pub(super) to_sweep: u32,
    /// The sweep queues settled entries again, rather than only dropping the stale ones.
    pub(super) requeue: bool,
    /// No entry, apart from those to be swept, has an earlier time.
    pub(super) earliest: Timestamp,
    #[serde(skip)]
    buffers: Option<Box<Buffers>>,
}

impl Lane {
    pub(super) fn new(key: LaneKey) -> Self {
        Self {
            key,
            len: 0,
            chunks: 0..0,
            skip: 0,
            to_sweep: 0,
            requeue: false,
            earliest: Timestamp::MAX,
            buffers: None,
        }
    }

    fn buffers(&mut self, usage: &mut Usage) -> &mut Buffers {
        self.buffers.get_or_insert_with(|| {
            usage.tails += size_of::<Buffers>();
            Box::default()
        })
    }

    fn free_if_unused(&mut self, usage: &mut Usage) {
        if self.buffers.take_if(|it| it.head.bytes.capacity() + it.tail.bytes.capacity() == 0).is_some() {
            usage.tails -= size_of::<Buffers>();
        }
    }

    pub(super) fn push(&mut self, entry: &[u8], time: Timestamp, usage: &mut Usage) {
        self.len = self.len.saturating_add(1);
        self.earliest = self.earliest.min(time);
        let tail = &mut self.buffers(usage).tail;
        let needed = entry.len() + 3;
        if tail.bytes.capacity() - tail.bytes.len() < needed {
            // Growing by a third, not by doubling, lets the same budget hold more.
            let mut grown = Vec::with_capacity(tail.rest().len() / 3 * 4 + 2 + needed);
            grown.extend_from_slice(tail.rest());
            tail.replace(grown, &mut usage.tails);
        }
        push_frame(&mut tail.bytes, entry);
    }

    /// The front entry, or `None` if its chunk must be loaded first.
    pub(super) fn front(&self) -> Option<&[u8]> {
        let buffers = self.buffers.as_ref()?;
        frames(if self.chunks.is_empty() { buffers.tail.rest() } else { buffers.head.rest() }).next()
    }

    /// Whether the front entry, which must be loaded, is the last of a stored chunk.
    pub(super) fn front_ends_chunk(&self) -> bool {
        let head = self.buffers.as_ref().map_or(&[][..], |buffers| buffers.head.rest());
        split_frame(head).is_some_and(|(_, rest)| rest.is_empty())
    }

    /// Works without the chunk, so that replaying the journal reads none.
    pub(super) fn pop(&mut self, ends_chunk: bool, usage: &mut Usage) {
        self.len = self.len.saturating_sub(1);
        self.to_sweep = self.to_sweep.saturating_sub(1);
        self.requeue &= self.to_sweep > 0;
        if self.chunks.is_empty() {
            self.buffers.iter_mut().for_each(|buffers| buffers.tail.skip());
        } else if ends_chunk {
            (self.chunks.start, self.skip) = (self.chunks.start + 1, 0);
            self.drop_head(usage);
        } else {
            self.skip = self.skip.saturating_add(1);
            self.buffers.iter_mut().for_each(|buffers| buffers.head.skip());
        }
    }

    pub(super) fn begin_sweep(&mut self, requeue: bool) {
        (self.to_sweep, self.earliest) = (self.len, Timestamp::MAX);
        self.requeue |= requeue;
    }

    /// Takes the first stored chunk. `false` if it is not one that this lane can have written.
    pub(super) fn load(&mut self, chunk: Vec<u8>, usage: &mut Usage) -> bool {
        let mut head = Frames { bytes: chunk, consumed: 0 };
        (0..self.skip.min(head.bytes.len() as u32)).for_each(|_| head.skip());
        let mut rest = head.rest();
        while let Some((entry, after)) = split_frame(rest).filter(|(entry, _)| Entry::decode(entry).is_some())
        {
            debug_assert!(!entry.is_empty());
            rest = after;
        }
        let is_whole = rest.is_empty() && !head.rest().is_empty();
        if is_whole {
            let slot = &mut self.buffers(usage).head;
            slot.replace(head.bytes, &mut usage.heads);
            slot.consumed = head.consumed;
        }
        is_whole
    }

    pub(super) fn drop_head(&mut self, usage: &mut Usage) {
        if let Some(buffers) = &mut self.buffers {
            buffers.head.replace(Vec::new(), &mut usage.heads);
        }
        self.free_if_unused(usage);
    }

    pub(super) fn tail(&self) -> &[u8] {
        self.buffers.as_ref().map_or(&[], |buffers| buffers.tail.rest())
    }

    /// Turns the tail into numbered chunks for the store. With `keep_front`, the front stays readable.
    pub(super) fn spill(&mut self, keep_front: bool, usage: &mut Usage, mut write: impl FnMut(u32, &[u8])) {
        let Some(buffers) = &mut self.buffers else { return };
        let tail = buffers.tail.replace(Vec::new(), &mut usage.tails);
        let mut rest = tail.rest();
        while !rest.is_empty() {
            let mut after = rest;
            while rest.len() - after.len() < CHUNK_SIZE && !after.is_empty() {
                after = split_frame(after).map_or(&[], |(_, after)| after);
            }
            let chunk = &rest[..rest.len() - after.len()];
            if keep_front && self.chunks.is_empty() {
                buffers.head.replace(chunk.to_vec(), &mut usage.heads);
            }
            write(self.chunks.end, chunk);
            (self.chunks.end, rest) = (self.chunks.end + 1, after);
        }
        self.free_if_unused(usage);
    }

    /// Gives back the memory of a lane that is being removed.
    pub(super) fn discard(mut self, usage: &mut Usage) {
        if let Some(buffers) = &mut self.buffers {
            buffers.tail.replace(Vec::new(), &mut usage.tails);
        }
        self.drop_head(usage);
    }
}
