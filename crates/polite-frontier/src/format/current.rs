//! Format 3. Postcard writes fields and variants by position, so once this is released, a change to any of
//! these types needs a new format.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use robots_policy::Purpose;
use robots_policy::Timestamp;
use serde::{Deserialize, Serialize};

pub(crate) use super::v1::{Digest, Header, Millis, Orders, Origin, Politeness, Site, Source};

/// The digest of a missing or empty robots.txt, of which nothing is stored.
pub(crate) const NO_RULES: Digest = NonZeroU64::MIN;

/// One URL. Its host and origin are those of its lane.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Entry<'a> {
    pub(crate) path: &'a str,
    /// Raised when a finished URL is queued again, which makes its older entry stale.
    pub(crate) generation: u32,
    pub(crate) priority: i8,
    pub(crate) depth: u32,
    pub(crate) hops: u8,
    pub(crate) tries: u8,
    /// A notice has said that it is denied or set aside, and need not again.
    pub(crate) was_reported: bool,
    /// It has been done or has failed before, so the page limits have counted it.
    pub(crate) is_counted: bool,
    /// While queued, its not-before time. Afterwards, when its fate was settled.
    pub(crate) time: Millis,
    pub(crate) status: u16,
    pub(crate) failure: &'a str,
    pub(crate) etag: &'a str,
    pub(crate) last_modified: &'a str,
    /// The caller's bytes. For a robots hop, the URL of the robots.txt that it is a hop of.
    #[serde(with = "serde_bytes")]
    pub(crate) data: &'a [u8],
    /// The caller's bytes from its last answer.
    #[serde(with = "serde_bytes")]
    pub(crate) memo: &'a [u8],
    #[serde(borrow)]
    pub(crate) redirected: Option<Redirected<'a>>,
    pub(crate) lineage: Option<Lineage>,
    /// Its notice, if it gets one before it is done, is saved until it is acknowledged.
    pub(crate) is_tracked: bool,
    pub(crate) history: Option<History>,
}

/// What the visits to a page have shown of how often it changes. Older visits weigh less.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct History {
    /// How many visits found it changed.
    pub(crate) changes: f32,
    /// The seconds that led up to those visits, and to the others.
    pub(crate) changed_for: f32,
    pub(crate) unchanged_for: f32,
    /// For how many seconds it was said to be unchanged before the first visit.
    pub(crate) claimed_age: f32,
    /// When it last answered, or zero.
    pub(crate) visited_at: Millis,
    /// How many visits a claim of change has brought forward since one last found a change.
    pub(crate) early_visits: u8,
}

/// Why a URL will not be fetched. It is the memo of an entry in a lane of notices, whose path is the whole URL.
#[derive(Serialize, Deserialize)]
pub(crate) enum SavedReason<'a> {
    Denied(u32),
    Failed(&'a str),
    Abandoned,
    Unreachable(&'a str),
    /// As the page at this URL.
    SamePage(&'a str),
    Duplicate,
    Refused(RefusalCode),
    SetAside(Trap),
    Excluded,
    Blocked,
}

/// Stands for a [`Refusal`](crate::Refusal).
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct RefusalCode(pub(crate) u8);

/// The host that keeps the saved notices of URLs that were refused. No URL can have this name.
pub(crate) const NO_HOST: &str = "<no host>";

/// What the target of a redirect keeps of it.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Redirected<'a> {
    /// Its path and query as the `Location` spelt them, or nothing if that is their normal form.
    pub(crate) spelling: &'a str,
    /// The requests that led to it, as `redirect` encodes them.
    #[serde(with = "serde_bytes")]
    pub(crate) chain: &'a [u8],
}

/// Where a link stands among the pages that led to it, for telling a trap.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Lineage {
    /// Names the last of those pages that was new.
    pub(crate) branch: u32,
    /// How many since then had nothing new.
    pub(crate) repeats: u8,
}

/// Why a URL was taken for part of a trap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Trap {
    /// Page after page on the way to it brought nothing new but more links.
    Barren,
    /// It repeats a word of its page's URL once more, for the fifth time or later.
    QuotesItself,
    /// A run of its path's segments is repeated more than 3 times in a row.
    RepeatingPath,
    /// Its path has over 32 segments.
    LongPath,
}

/// Where a known URL stands. The variants of format 1 keep their places.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Fate {
    Queued,
    Done,
    Denied,
    Failed,
    Unreachable,
    Folded,
    SetAside,
}

/// The settings that the nodes of a cluster should share, though no site is harmed if they do not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Limits {
    pub(crate) revisit: Option<Schedule>,
    pub(crate) pages_per_host: Option<u32>,
    pub(crate) pages_per_domain: Option<u32>,
    pub(crate) hosts_per_domain: Option<u32>,
}

/// The bounds of the time between two visits to a page.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Schedule {
    pub(crate) shortest: Duration,
    pub(crate) longest: Duration,
}

/// What an operator can do to a host.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Command {
    /// Zero ends the operator's pause.
    PauseUntil(Timestamp),
    Delay(Duration),
    Forget,
    /// Queues what was set aside as a trap.
    Release,
}

/// How a robots.txt failed. The first two are stored as format 2 stored `false` and `true`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum FailureKind {
    Network,
    Status,
    Challenge,
}

/// How the fetch of an origin's robots.txt ended, after any redirects.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum RobotsOutcome<'a> {
    /// A good copy. It is empty if there are no rules.
    Copy {
        status: u16,
        #[serde(with = "serde_bytes")]
        file: &'a [u8],
        max_age: Option<Duration>,
    },
    Failed {
        status: u16,
        /// What went wrong, if the status alone does not say.
        fault: Option<&'a str>,
        kind: FailureKind,
        /// Some HTTP answer came on the way.
        answered: bool,
        retry_after: Option<Duration>,
    },
    /// The caller will not contact the origin.
    Refused(&'a str),
}

impl<'a> Entry<'a> {
    pub(crate) fn decode(bytes: &'a [u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }

    /// The path of an encoded entry, which is its first field.
    pub(crate) fn path_of(bytes: &'a [u8]) -> Option<&'a str> {
        postcard::from_bytes(bytes).ok()
    }

    /// Its path and query as they are sent.
    pub(crate) fn spelt_path(&self) -> &'a str {
        self.redirected.map(|it| it.spelling).filter(|spelling| !spelling.is_empty()).unwrap_or(self.path)
    }
}

/// Rounded up, so that nothing comes due early.
impl From<Timestamp> for Millis {
    fn from(at: Timestamp) -> Self {
        let since_zero = at - Timestamp::ZERO;
        Self(since_zero.as_secs() * 1000 + u64::from(since_zero.subsec_nanos().div_ceil(1_000_000)))
    }
}

impl From<Millis> for Timestamp {
    fn from(millis: Millis) -> Self {
        Self::ZERO + Duration::from_millis(millis.0)
    }
}

impl Fate {
    pub(crate) const ALL: [Self; 7] = [
        Self::Queued,
        Self::Done,
        Self::Denied,
        Self::Failed,
        Self::Unreachable,
        Self::Folded,
        Self::SetAside,
    ];

    /// Whether a URL that meets this fate counts towards the page limits.
    pub(crate) fn is_counted(self) -> bool {
        matches!(self, Self::Done | Self::Failed)
    }
}

/// What a lane holds. It is part of a chunk's key, so the variants of format 1 keep their places.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Kind {
    /// Pages of one priority that have never been fetched.
    Ready(i8),
    /// Pages whose not-before times fall in one slot.
    Later(u32),
    /// Pages with a fate other than `Queued` and `SetAside`.
    Settled(Fate),
    /// Hops of other origins' robots.txt redirects.
    RobotsHop,
    /// Pages of one priority that are to be fetched again. No page limit holds them back.
    Revisit(i8),
    /// Pages that were set aside for one reason.
    SetAside(Trap),
    /// Pages that were set aside by the caller's exclusion.
    Excluded,
    /// Pages that are done, and whose next visits are due after one interval: 2 to half this power, in milliseconds.
    Watched(u8),
    /// Pages that the caller would not request. They count as unreachable, but are not revisited.
    Refused,
    /// Notices that have yet to be acknowledged.
    Notices,
    /// Notices of duplicates, each held until the URL that stands for it is no longer queued.
    Duplicates,
    /// One page whose request has ended, and whose caller has yet to settle it. The number tells such lanes apart.
    Unsettled(u32),
    /// URLs that have come for a large host before the marks that tell whether they are new. Each memo is an [`Arrival`].
    Arriving,
}

impl Kind {
    pub(crate) fn fate(self) -> Option<Fate> {
        match self {
            Self::Ready(_) | Self::Later(_) | Self::Revisit(_) | Self::Unsettled(_) => Some(Fate::Queued),
            Self::Settled(fate) => Some(fate),
            Self::Watched(_) => Some(Fate::Done),
            Self::Refused => Some(Fate::Unreachable),
            Self::SetAside(_) | Self::Excluded => Some(Fate::SetAside),
            Self::RobotsHop | Self::Notices | Self::Duplicates | Self::Arriving => None,
        }
    }

    /// The fate under which its URLs are listed.
    pub(crate) fn listed_fate(self) -> Option<Fate> {
        if self == Self::Arriving { Some(Fate::Queued) } else { self.fate() }
    }

    /// Whether it holds URLs that are not to be requested.
    pub(crate) fn is_settled(self) -> bool {
        self.fate().is_some_and(|fate| fate != Fate::Queued)
    }

    pub(crate) fn is_unsettled(self) -> bool {
        matches!(self, Self::Unsettled(_))
    }

    /// Whether its entries are saved notices, whose paths are whole URLs.
    pub(crate) fn is_of_notices(self) -> bool {
        matches!(self, Self::Notices | Self::Duplicates)
    }

    /// Whether its entries are to be requested.
    pub(crate) fn is_work(self) -> bool {
        self == Self::RobotsHop || self.fate() == Some(Fate::Queued)
    }

    /// The priority of its pages, if they are due.
    pub(crate) fn priority(self) -> Option<i8> {
        match self {
            Self::Ready(priority) | Self::Revisit(priority) => Some(priority),
            _ => None,
        }
    }
}

/// Names one first-in, first-out lane of a host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LaneKey {
    /// The origin's place among the host's.
    pub(crate) origin: u8,
    pub(crate) kind: Kind,
}

/// Where a lane's entries are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LaneRecord {
    pub(crate) key: LaneKey,
    pub(crate) len: u32,
    /// The numbers of its stored chunks.
    pub(crate) chunks: Range<u32>,
    /// How many entries of the first chunk have left.
    pub(crate) skip: u32,
    /// How many entries at the front are still to be filed anew.
    pub(crate) to_sweep: u32,
    /// The sweep queues settled entries again, rather than only dropping the stale ones. It sorts queued entries,
    /// rather than failing them.
    pub(crate) requeue: bool,
    /// No entry, apart from those to be swept, has an earlier time.
    pub(crate) earliest: Timestamp,
}

/// How likely a host's next request is to be answered promptly.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Health {
    /// It has never been asked, or its last request failed or was slow.
    #[default]
    Doubtful,
    /// It has since given a robots.txt promptly, but no page.
    Started,
    /// It has since given a page promptly.
    Healthy,
}

/// Why a host is paused, other than by an operator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum PauseCause {
    #[default]
    BackOff,
    RetryAfter,
    /// The caller could not send its last request.
    OwnTrouble,
    /// It answered with a bot challenge.
    Challenge,
    /// It has answered page after page with 402 or 403.
    Refusals,
    /// A repair may have lost a pause that it had asked for.
    Repair,
    /// Another node has its lease, and may use that even if this node is lost.
    Lent,
}

/// When a host may next be asked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct PaceRecord {
    /// When its last request ended, and how many milliseconds that took.
    pub(crate) last_end: Timestamp,
    pub(crate) last_took: u32,
    /// When the rest after that request ends.
    pub(crate) rested_at: Timestamp,
    pub(crate) paused_until: Timestamp,
    pub(crate) pause_cause: PauseCause,
    /// Failures in a row, weighted. They lengthen the back-off.
    pub(crate) strikes: u8,
    /// Answers of 402 or 403 in a row.
    pub(crate) refusals: u8,
    pub(crate) health: Health,
    /// Grants are not saved, but a change that is saved during a request may move the host's turn, and
    /// must not hide that request from a restart.
    pub(crate) is_in_flight: bool,
}

/// A host's URLs in figures.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub(crate) by_fate: [u32; Fate::ALL.len()],
    /// The pages that have ever been done or have failed, which is what the page limits count.
    pub(crate) pages: u32,
    /// Saved notices.
    pub(crate) notices: u32,
}

/// How far a host's lanes have caught up with news about the URLs in them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sorting {
    /// The version of the exclusion that they were last sorted by.
    pub(crate) excluded_by: u32,
    /// A URL that has been given a priority up to this one may still be in a lower lane.
    pub(crate) raised_to: Option<i8>,
    /// Some URL's mark has had a better rank than its entry.
    pub(crate) has_raised: bool,
    /// A page that is done has been said to have changed.
    pub(crate) has_claims: bool,
}

/// Which blocks of a host's fingerprints the store holds, and how many slots are in them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct SeenBlocks {
    pub(crate) first: u32,
    pub(crate) end: u32,
    pub(crate) slots: u32,
}

impl SeenBlocks {
    pub(crate) fn numbers(self) -> Range<u32> {
        self.first..self.end
    }
}

/// A host as of one commit.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct HostRecord {
    /// Whose journal, and the last commit in it that the record covers.
    pub(crate) writer: u64,
    pub(crate) sequence: u64,
    pub(crate) origins: Vec<Origin>,
    pub(crate) pace: PaceRecord,
    pub(crate) orders: Orders,
    pub(crate) lanes: Vec<LaneRecord>,
    pub(crate) seen: SeenBlocks,
    pub(crate) tally: Tally,
    pub(crate) sorting: Sorting,
    /// The blocks of the slices of its marks, if it is large. `seen` has the marks of any slices beyond these.
    pub(crate) seen_slices: Vec<SeenBlocks>,
}

/// One change to a host. A journal record is a header and a run of these.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Change<'a> {
    /// The changes that follow are this host's.
    Host(&'a str),
    /// Replaces the origin at this place, or adds one at the end.
    Origin(u8, Origin),
    Pace(PaceRecord),
    Orders(Orders),
    /// An encoded entry joins the back of a lane, having had the fate `was`.
    Push {
        lane: LaneKey,
        was: Option<Fate>,
        #[serde(with = "serde_bytes")]
        entry: &'a [u8],
    },
    /// The front entry leaves a lane.
    Pop {
        lane: LaneKey,
        ends_chunk: bool,
    },
    /// All that is now in a lane is to be filed anew.
    Sweep {
        lane: LaneKey,
        requeue: bool,
    },
    /// A fingerprint gets a mark, with no new entry.
    Mark {
        fingerprint: u64,
        mark: u32,
    },
    /// The host's URLs are forgotten and, if `whole`, so is the host.
    Forget {
        whole: bool,
    },
    Sorting(Sorting),
    /// The front entry of a lane of notices is to be dropped.
    Acknowledge(LaneKey),
    /// An encoded [`Message`] joins the inbox of a partition's cold hosts. It is no host's change.
    Deferred {
        partition: u16,
        effect: Effect,
        #[serde(with = "serde_bytes")]
        message: &'a [u8],
    },
}

/// What a message for a cold host is expected to do to the crawl's figures.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Effect {
    pub(crate) is_new_host: bool,
    /// It queues a URL, which had the fate `was`.
    pub(crate) queues: bool,
    pub(crate) was: Option<Fate>,
    /// It is a URL of which that is not known.
    pub(crate) is_unsorted: bool,
    pub(crate) priority: Option<i8>,
}

/// A URL on its way to its host.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Arrival<'a> {
    pub(crate) host: &'a str,
    pub(crate) site: Site,
    pub(crate) source: Source,
    /// Set if it is not to be queued, but set aside.
    pub(crate) trap: Option<Trap>,
    /// Set if only its notice is to be saved.
    pub(crate) refusal: Option<RefusalCode>,
    /// The caller's number for it. A second arrival with that number is ignored.
    pub(crate) id: Option<u64>,
    /// When its page is said to have last changed, by the wall clock.
    pub(crate) modified: Option<Millis>,
    #[serde(borrow)]
    pub(crate) entry: Entry<'a>,
}

impl<'a> Arrival<'a> {
    pub(crate) fn new(host: &'a str, site: Site, source: Source, entry: Entry<'a>) -> Self {
        Self { host, site, source, trap: None, refusal: None, id: None, modified: None, entry }
    }
}

/// What is sent to a host that is not in memory: one that is cold, or that another node owns.
#[derive(Serialize, Deserialize)]
#[allow(clippy::large_enum_variant, reason = "one exists only while it is encoded or acted on")]
pub(crate) enum Message<'a> {
    Arrival(#[serde(borrow)] Arrival<'a>),
    /// Formats 1 and 2 did not say when the outcome came.
    UndatedRobotsOutcome(&'a str, RobotsOutcome<'a>),
    Command(&'a str, Command),
    RetryFailed,
    /// For the robots.txt at this URL, as of this time. A message may wait for longer than a copy is fresh.
    RobotsOutcome(&'a str, RobotsOutcome<'a>, Timestamp),
    /// A letter about a turn. It matters only to nodes that are running, so its form is no part of the format.
    Turn(#[serde(with = "serde_bytes")] &'a [u8]),
}

/// What binds a crawl besides its pace, and is kept for its next run and for consoles.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Terms {
    /// Sorted.
    pub(crate) purposes: Vec<Purpose>,
    /// Its absolute path.
    pub(crate) blocklist: Option<PathBuf>,
    /// It has had a blocklist, so URLs may be set aside that must come back without one.
    pub(crate) has_blocked: bool,
    pub(crate) sites: BTreeMap<String, SiteTerms>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct SiteTerms {
    pub(crate) delay: Option<Duration>,
    pub(crate) max_pages: Option<u32>,
}
