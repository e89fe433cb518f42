//! The caller's notes. They stay in memory, compressed, since a crawler's scope may name millions of hosts.

use std::sync::Arc;

use crate::error::Result;
use crate::format::envelope::{seal, unseal};
use crate::format::key::Key;
use crate::store::interface::Reader;

struct Note {
    sealed: Box<[u8]>,
    size: usize,
}

impl Note {
    fn new(bytes: Vec<u8>) -> Self {
        Self { size: bytes.len(), sealed: seal(bytes).into() }
    }
}

#[derive(Default)]
pub(crate) struct Notes {
    list: Vec<Note>,
    size: usize,
}

/// Gives `each` the stored notes after the first `skip`, the oldest first.
pub(crate) async fn read_each(reader: &dyn Reader, skip: usize, mut each: impl FnMut(Vec<u8>)) -> Result<()> {
    let take = |_: &Key, note| {
        each(note);
        Ok(())
    };
    reader.read_all(Key::note(skip as u64)..Key::note(u64::MAX), take).await
}

impl Notes {
    /// The stored notes after the first `skip`.
    pub(super) async fn read(reader: &dyn Reader, skip: usize) -> Result<Self> {
        let mut notes = Self::default();
        read_each(reader, skip, |note| notes.push(note)).await.map(|()| notes)
    }

    pub(crate) fn len(&self) -> usize {
        self.list.len()
    }

    /// Their bytes, before compression.
    pub(super) fn size(&self) -> usize {
        self.size
    }

    pub(crate) fn get(&self, place: usize) -> Option<Arc<[u8]>> {
        unseal(&Key::note(place as u64), self.list.get(place)?.sealed.to_vec()).ok().map(Arc::from)
    }

    pub(crate) fn push(&mut self, note: Vec<u8>) {
        self.size += note.len();
        self.list.push(Note::new(note));
    }

    /// Takes the notes that follow the first `skip`, less any that it has come to have meanwhile.
    pub(super) fn append(&mut self, new: Self, skip: usize) {
        for note in new.list.into_iter().skip(self.len() - skip) {
            self.size += note.size;
            self.list.push(note);
        }
    }

    pub(crate) fn erase(&mut self, place: usize) {
        self.size -= std::mem::replace(&mut self.list[place], Note::new(Vec::new())).size;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn notes(bytes: &[u8]) -> Notes {
        let mut notes = Notes::default();
        bytes.iter().for_each(|&byte| notes.push(vec![byte; 1000]));
        notes
    }

    #[test]
    fn a_note_that_two_reads_bring_is_taken_once_and_an_erased_one_keeps_its_place() {
        let mut all = notes(&[1, 2]);
        all.append(notes(&[2, 3]), 1);
        all.erase(0);
        let read: Vec<_> = (0..).map_while(|place| all.get(place)).map(|note| note.to_vec()).collect();
        assert_eq!((read, all.size()), (vec![vec![], vec![2; 1000], vec![3; 1000]], 2000));
        assert!(all.list[1].sealed.len() < 100);
    }
}
