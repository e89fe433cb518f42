//! How much of a body is kept.

/// A body is cut off at `usual` bytes, unless its start shows that it may have `larger`.
#[derive(Clone, Copy)]
pub(crate) struct Limit {
    pub(crate) usual: usize,
    pub(crate) larger: usize,
    pub(crate) deserves_larger: fn(&[u8]) -> bool,
}

impl Limit {
    pub(crate) fn of(bytes: usize) -> Self {
        Self { usual: bytes, larger: bytes, deserves_larger: |_| false }
    }

    /// For a body that has reached the limit with `start`. Returns whether there is now room for more.
    pub(super) fn raise(&mut self, start: &[u8]) -> bool {
        let is_raised = self.larger > self.usual && (self.deserves_larger)(start);
        *self = Self::of(if is_raised { self.larger } else { self.usual });
        is_raised
    }
}
