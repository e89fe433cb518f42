//! Finds rules' literal parts in one subject, at a bounded cost however many there are.
//!
//! Searching afresh costs the subject's length for each part, and a hostile file has a hundred thousand
//! parts. So once a check has done more work than any real file causes, the subject is turned into one
//! bit set per byte value, and a part is found by ANDing shifted sets, 64 positions to the word. A whole
//! check then costs at most (bytes of rules) x (bytes of subject) / 64 word operations.

use memchr::memmem;

/// Steps of direct searching after which building the bit sets pays.
const MOST_PLAIN_STEPS: usize = 64 * 1024;
/// Words tried together: enough for vector instructions, few enough to stop soon after a match.
const BLOCK: usize = 8;
/// What starting any search costs.
const OVERHEAD: usize = 16;

pub(super) struct Search<'a> {
    subject: &'a [u8],
    steps: usize,
    /// For each byte value, a row of words with a bit set wherever the subject has it.
    positions: Vec<u64>,
}

impl<'a> Search<'a> {
    pub(super) fn new(subject: &'a [u8]) -> Self {
        Self { subject, steps: 0, positions: Vec::new() }
    }

    pub(super) fn subject(&self) -> &'a [u8] {
        self.subject
    }

    pub(super) fn steps(&self) -> usize {
        self.steps
    }

    /// Where `part` first occurs at or after `from`.
    pub(super) fn find(&mut self, part: &[u8], from: usize) -> Option<usize> {
        let rest = self.subject.get(from..).filter(|rest| rest.len() >= part.len())?;
        self.steps += OVERHEAD;
        if self.steps > MOST_PLAIN_STEPS && !part.is_empty() {
            return self.find_in_bit_sets(part, from);
        }
        self.steps += rest.len();
        memmem::find(rest, part).map(|at| from + at)
    }

    #[cold]
    fn find_in_bit_sets(&mut self, part: &[u8], from: usize) -> Option<usize> {
        let row = self.subject.len() / 64 + BLOCK + 2;
        if self.positions.is_empty() {
            self.positions = vec![0; 256 * row];
            for (at, &byte) in self.subject.iter().enumerate() {
                self.positions[usize::from(byte) * row + at / 64] |= 1 << (at % 64);
            }
        }
        for first in (from / 64..=(self.subject.len() - part.len()) / 64).step_by(BLOCK) {
            let mut starts = [u64::MAX; BLOCK];
            starts[0] <<= from.saturating_sub(first * 64);
            for (offset, &byte) in part.iter().enumerate() {
                let words = &self.positions[usize::from(byte) * row + first + offset / 64..][..=BLOCK];
                let shift = offset % 64;
                for (word, start) in starts.iter_mut().enumerate() {
                    *start &= words[word] >> shift | words[word + 1] << 1 << (63 - shift);
                }
            }
            self.steps += BLOCK * part.len();
            if let Some(word) = starts.iter().position(|&start| start != 0) {
                return Some((first + word) * 64 + starts[word].trailing_zeros() as usize);
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bit_sets_find_what_a_direct_search_finds() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let subject: Vec<u8> =
                (0..random.usize(1..1500)).map(|_| b"aaaaaaab"[random.usize(..8)]).collect();
            let mut search = Search::new(&subject);
            search.steps = MOST_PLAIN_STEPS;
            for _ in 0..20 {
                let start = random.usize(..subject.len());
                let part = &subject[start..subject.len().min(start + random.usize(1..150))];
                let from = random.usize(..=subject.len());
                assert_eq!(search.find(part, from), memmem::find(&subject[from..], part).map(|at| from + at));
            }
        }
    }
}
