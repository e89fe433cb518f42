//! What is said of a URL whose fate the frontier has settled without a request.

use polite_frontier::{Notice, Reason, Refusal, SavedNotice};

use crate::figures::Figures;
use crate::provenance::{Provenance, Role};
use crate::record::{Fate, Record};
use crate::summary::Dropped;

fn record(notice: &Notice) -> Record {
    let fate = match notice.reason {
        Reason::Denied(_) => Fate::Denied,
        Reason::Duplicate | Reason::SamePage => Fate::Duplicate,
        Reason::Refused(_) => Fate::Refused,
        Reason::SetAside(_) | Reason::Excluded => Fate::SetAside,
        _ => Fate::Failed,
    };
    let provenance = Provenance::of(&notice.data);
    let reason = notice.reason.to_string();
    let (url, error) = provenance.extras.problem.unwrap_or((&notice.url, &reason));
    Record { fate, error: Some(error.to_owned()), ..Record::new(url, notice.depth, provenance) }
}

/// The record of a row or of an excluded URL. `None` for a failed try, which has had its record already.
pub(crate) fn record_of_saved(saved: &SavedNotice) -> Option<Record> {
    let mut record = record(saved.notice());
    record.duplicate_of = saved.duplicate_of().map(str::to_owned);
    match (&saved.notice().reason, saved.duplicate_of()) {
        (Reason::Failed(_), _) => return None,
        (Reason::SamePage, Some(twin)) => {
            record.error = Some(format!("a duplicate of {twin}, by Clean-param"))
        }
        (_, Some(twin)) => record.error = Some(format!("a duplicate of {twin}")),
        (_, None) => {}
    }
    Some(record)
}

/// The record of any other URL, unless a count says enough.
pub(crate) fn record_or_count(notice: &Notice, figures: &Figures) -> Option<Record> {
    let provenance = Provenance::of(&notice.data);
    match notice.reason {
        Reason::SetAside(trap) => figures.count_set_aside(&notice.url, trap),
        // A failed try has had its record already.
        Reason::Duplicate | Reason::Failed(_) => {}
        Reason::Denied(_) | Reason::SamePage if provenance.role != Role::Seed => {}
        Reason::Refused(Refusal::TooManyQueries) => figures.count_dropped(Dropped::TooManyQueries, 1),
        // A bad URL with no referrer was reported to whoever added it.
        Reason::Refused(_) if provenance.referrer.is_none() => {}
        Reason::Refused(refusal) if refusal != Refusal::TooManyRedirects => {
            figures.count_dropped(Dropped::Invalid, 1)
        }
        _ => return Some(record(notice)),
    }
    None
}
