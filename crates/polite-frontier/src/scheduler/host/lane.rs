//! A first-in, first-out run of entries: chunks in the store, then a tail in memory.

use std::ops::Range;

use robots_policy::Timestamp;

use crate::format::codec::{frames, push_frame, split_frame};
use crate::format::current::{Entry, LaneKey, LaneRecord};
use crate::seen::table::MarkBytes;

/// Large enough to make a key's overhead small, and small enough to read for one URL.
const CHUNK_SIZE: usize = 16 * 1024;

/// The memory that some hosts' lanes and marks hold. Only they change it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Usage {
    tails: usize,
    heads: usize,
    pub(crate) marks: MarkBytes,
}

impl Usage {
    /// Entries that only the journal has saved. A checkpoint frees them.
    pub(crate) fn tails(self) -> usize {
        self.tails
    }

    /// The tails, and the copies of stored chunks, which can be dropped at will.
    pub(crate) fn total(self) -> usize {
        self.tails + self.heads
    }

    pub(crate) fn add(&mut self, other: Self) {
        self.tails += other.tails;
        self.heads += other.heads;
        self.marks.add(other.marks);
    }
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

pub(crate) struct Lane {
    record: LaneRecord,
    buffers: Option<Box<Buffers>>,
}

impl Lane {
    pub(super) fn new(key: LaneKey) -> Self {
        let earliest = Timestamp::MAX;
        Self::restore(LaneRecord {
            key,
            len: 0,
            chunks: 0..0,
            skip: 0,
            to_sweep: 0,
            requeue: false,
            earliest,
        })
    }

    pub(super) fn restore(mut record: LaneRecord) -> Self {
        if record.key.kind.is_unsettled() {
            // Whoever was to settle its page is gone, so that is due again.
            record.earliest = Timestamp::ZERO;
        }
        Self { record, buffers: None }
    }

    pub(crate) fn record(&self) -> &LaneRecord {
        &self.record
    }

    pub(crate) fn key(&self) -> LaneKey {
        self.record.key
    }

    pub(crate) fn chunks(&self) -> Range<u32> {
        self.record.chunks.clone()
    }

    pub(super) fn is_being_swept(&self) -> bool {
        self.record.to_sweep > 0
    }

    /// For a lane in order of time, whose front is known to be no earlier than `time`.
    pub(super) fn raise_earliest(&mut self, time: Timestamp) {
        self.record.earliest = time;
    }

    #[cfg(test)]
    pub(super) fn usage(&self) -> Usage {
        self.buffers.as_ref().map_or_else(Usage::default, |buffers| Usage {
            tails: size_of::<Buffers>() + buffers.tail.bytes.capacity(),
            heads: buffers.head.bytes.capacity(),
            marks: MarkBytes::default(),
        })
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
        self.record.len = self.record.len.saturating_add(1);
        self.record.earliest = self.record.earliest.min(time);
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
    pub(crate) fn front(&self) -> Option<&[u8]> {
        let buffers = self.buffers.as_ref()?;
        frames(if self.record.chunks.is_empty() { buffers.tail.rest() } else { buffers.head.rest() }).next()
    }

    /// Whether the front entry is the last of a stored chunk. It must be loaded, unless it is the only one.
    pub(super) fn front_ends_chunk(&self) -> bool {
        let head = self.buffers.as_ref().map_or(&[][..], |buffers| buffers.head.rest());
        self.record.len == 1 && !self.record.chunks.is_empty()
            || split_frame(head).is_some_and(|(_, rest)| rest.is_empty())
    }

    /// Works without the chunk, so that replaying the journal reads none.
    pub(super) fn pop(&mut self, ends_chunk: bool, usage: &mut Usage) {
        self.record.len = self.record.len.saturating_sub(1);
        self.record.to_sweep = self.record.to_sweep.saturating_sub(1);
        self.record.requeue &= self.record.to_sweep > 0;
        if self.record.chunks.is_empty() {
            self.buffers.iter_mut().for_each(|buffers| buffers.tail.skip());
        } else if ends_chunk {
            (self.record.chunks.start, self.record.skip) = (self.record.chunks.start + 1, 0);
            self.drop_head(usage);
        } else {
            self.record.skip = self.record.skip.saturating_add(1);
            self.buffers.iter_mut().for_each(|buffers| buffers.head.skip());
        }
    }

    pub(super) fn begin_sweep(&mut self, requeue: bool) {
        (self.record.to_sweep, self.record.earliest) = (self.record.len, Timestamp::MAX);
        self.record.requeue |= requeue;
    }

    pub(super) fn sweep_front_only(&mut self) {
        self.record.to_sweep = 1;
    }

    /// Takes the first stored chunk. `false` if it is not one that this lane can have written.
    pub(super) fn load(&mut self, chunk: Vec<u8>, usage: &mut Usage) -> bool {
        let mut head = Frames { bytes: chunk, consumed: 0 };
        (0..self.record.skip.min(head.bytes.len() as u32)).for_each(|_| head.skip());
        let mut rest = head.rest();
        while let Some((_, after)) = split_frame(rest).filter(|(entry, _)| Entry::decode(entry).is_some()) {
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

    pub(crate) fn tail(&self) -> &[u8] {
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
            if keep_front && self.record.chunks.is_empty() {
                buffers.head.replace(chunk.to_vec(), &mut usage.heads);
            }
            write(self.record.chunks.end, chunk);
            (self.record.chunks.end, rest) = (self.record.chunks.end + 1, after);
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::codec::encode;
    use crate::format::current::Kind;

    #[test]
    fn entries_leave_in_order_through_chunks_and_give_all_their_memory_back() {
        let (mut lane, mut usage) =
            (Lane::new(LaneKey { origin: 0, kind: Kind::Ready(0) }), Usage::default());
        let paths: Vec<String> = (0..100).map(|number| format!("/{number:0>500}")).collect();
        let mut chunks = Vec::new();
        for (number, path) in paths.iter().enumerate() {
            lane.push(&encode(&Entry { path, ..Entry::default() }), Timestamp::ZERO, &mut usage);
            if number == 80 {
                lane.spill(false, &mut usage, |_, chunk| chunks.push(chunk.to_vec()));
            }
        }
        assert_eq!(chunks.len(), 3);
        for path in &paths {
            if lane.front().is_none() {
                assert!(lane.load(chunks[lane.chunks().start as usize].clone(), &mut usage));
            }
            assert_eq!(Entry::decode(lane.front().unwrap()).unwrap().path, path);
            lane.pop(lane.front_ends_chunk(), &mut usage);
            lane.drop_head(&mut usage);
            assert_eq!(lane.usage(), usage);
        }
        lane.discard(&mut usage);
        assert_eq!(usage, Usage::default());
    }
}
