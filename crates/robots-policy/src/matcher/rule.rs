//! What every kind of rule has.

/// Orders matching rules: the longer decides, then `Allow`, then the earlier line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Precedence {
    pub(super) length_and_allow: u32,
    pub(super) lines_from_end: u32,
}

/// A rule's place in the matcher's text.
#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    pub(super) start: u32,
    pub(super) end: u32,
}

impl Span {
    pub(super) fn of(self, text: &[u8]) -> &[u8] {
        &text[self.start as usize..self.end as usize]
    }
}
