//! Comparing a page's answer with its last one.

use jiff::Timestamp;
use polite_frontier::PageLease;
use robots_policy::PageDirectives;
use xxhash_rust::xxh3::xxh3_64;

use super::memo::{LastAnswer, Sight};
use crate::read::digest::{label, of_label};
use crate::record::{Change, Record};

fn flags(directives: &mut PageDirectives) -> [&mut bool; 5] {
    let PageDirectives { noindex, nofollow, noarchive, nosnippet, noimageindex, .. } = directives;
    [noindex, nofollow, noarchive, nosnippet, noimageindex]
}

impl LastAnswer {
    fn of(record: &mut Record, status: u16) -> Self {
        let seconds = |time| Timestamp::try_from(time).ok().map(Timestamp::as_second);
        Self {
            status,
            digest: record.digest.as_deref().and_then(of_label).unwrap_or_default(),
            redirect: record.redirect.as_ref().map(|target| xxh3_64(target.as_bytes())),
            flags: flags(&mut record.directives).map(|flag| *flag),
            max_snippet: record.directives.max_snippet,
            unavailable_after: record.directives.unavailable_after.and_then(seconds),
        }
    }

    fn is_gone(&self) -> bool {
        matches!(self.status, 404 | 410)
    }

    /// The body of a redirect or an error page often has a time or a request's number, and does not count.
    fn change_to(&self, new: &Self, looks_the_same: Option<bool>) -> Change {
        let has_the_same_body = looks_the_same.unwrap_or(self.digest == new.digest) || new.status >= 300;
        match (self.is_gone(), new.is_gone()) {
            (false, true) => Change::Gone,
            (true, false) => Change::New,
            (true, true) => Change::Same,
            _ if self.status == new.status && self.redirect == new.redirect && has_the_same_body => {
                Change::Same
            }
            _ => Change::Changed,
        }
    }

    /// Adds what the page said to what its 304 says.
    fn fill_in(&self, record: &mut Record) {
        record.digest = Some(label(&self.digest));
        let directives = &mut record.directives;
        flags(directives).into_iter().zip(self.flags).for_each(|(flag, was_set)| *flag |= was_set);
        directives.max_snippet = directives.max_snippet.into_iter().chain(self.max_snippet).min();
        let until =
            self.unavailable_after.and_then(|seconds| Timestamp::from_second(seconds).ok()?.try_into().ok());
        directives.unavailable_after = directives.unavailable_after.into_iter().chain(until).min();
    }
}

/// Sets a record's `change`, and returns what its next answer is to be compared with.
pub(crate) fn judge(
    lease: &PageLease,
    record: &mut Record,
    last: Option<LastAnswer>,
    sight: &Sight,
) -> Option<LastAnswer> {
    let status = record.status?;
    if status == 304 && lease.is_revisit() {
        record.change = Some(Change::Same);
        record.usage.add(sight.usage);
        return last.inspect(|last| last.fill_in(record));
    }
    let answer = LastAnswer::of(record, status);
    record.change = Some(match last {
        // Of a page that an earlier release saved, only the bytes can be compared.
        Some(last) => last.change_to(
            &answer,
            sight.view.as_ref().zip(record.view.as_ref()).map(|(old, new)| old.matches(new)),
        ),
        // Of a page that was saved in format 1, only the validators are known.
        None if lease.conditional_headers().is_empty() => Change::New,
        None if answer.is_gone() => Change::Gone,
        None => Change::Changed,
    });
    Some(answer)
}
