//! What is said of a URL whose fate the frontier has settled without a request.

use polite_frontier::{Notice, Reason, Refusal, SavedNotice};

use super::figures::Figures;
use crate::record::{Fate, Record};
use crate::scope::dropped::Dropped;
use crate::scope::provenance::{Provenance, Role};

/// Whether a URL that is no row is owed a record. Its notice is then saved until that record has been stored.
pub(crate) fn is_owed_a_record(notice: &Notice) -> bool {
    let provenance = Provenance::of(&notice.data);
    match notice.reason {
        // A failed try has had its record already.
        Reason::Failed(_) | Reason::Duplicate | Reason::SetAside(_) => false,
        Reason::Denied(_) | Reason::SamePage | Reason::Blocked => provenance.role == Role::Seed,
        Reason::Refused(refusal) => refusal == Refusal::TooManyRedirects && provenance.referrer.is_some(),
        _ => true,
    }
}

/// `None` for a row's failed try, which has had its record already.
pub(crate) fn record_of(saved: &SavedNotice) -> Option<Record> {
    let notice = saved.notice();
    let (fate, why) = match (&notice.reason, saved.duplicate_of()) {
        (Reason::Failed(_), _) => return None,
        (Reason::SamePage, Some(twin)) => (Fate::Duplicate, format!("a duplicate of {twin}, by Clean-param")),
        (_, Some(twin)) => (Fate::Duplicate, format!("a duplicate of {twin}")),
        (reason @ Reason::Denied(_), _) => (Fate::Denied, reason.to_string()),
        (reason @ Reason::Refused(_), _) => (Fate::Refused, reason.to_string()),
        (reason @ (Reason::SetAside(_) | Reason::Excluded | Reason::Blocked), _) => {
            (Fate::SetAside, reason.to_string())
        }
        (reason, _) => (Fate::Failed, reason.to_string()),
    };
    let provenance = Provenance::of(&notice.data);
    let (url, error) = provenance.extras.problem.unwrap_or((&notice.url, &why));
    let (error, duplicate_of) = (Some(error.to_owned()), saved.duplicate_of().map(str::to_owned));
    Some(Record { fate, error, duplicate_of, ..Record::new(url, notice.depth, provenance) })
}

/// Counts a URL that is owed no record, unless the frontier's own figures do.
pub(crate) fn count(notice: &Notice, figures: &Figures) {
    match notice.reason {
        Reason::SetAside(trap) => figures.count_set_aside(&notice.url, trap),
        Reason::Refused(Refusal::TooManyQueries) => figures.count_dropped(Dropped::TooManyQueries, 1),
        Reason::Refused(Refusal::TooManyRedirects) => {}
        Reason::Blocked if !is_owed_a_record(notice) => figures.count_dropped(Dropped::Blocked, 1),
        // A bad URL with no referrer was reported to whoever added it.
        Reason::Refused(_) if Provenance::of(&notice.data).referrer.is_some() => {
            figures.count_dropped(Dropped::Invalid, 1)
        }
        _ => {}
    }
}
