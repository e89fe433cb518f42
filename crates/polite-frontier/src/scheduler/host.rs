//! All that is known of one host name. Its fields are kept narrow, since there may be millions.

use std::num::{NonZeroU32, NonZeroU64};
use std::time::Duration;

use robots_policy::{Access, Timestamp};
use serde::{Deserialize, Serialize};

use super::agenda::Place;
use super::lane::{Lane, Usage};
use super::pace::Pace;
use super::seen::{Mark, Seen, fingerprint};
use crate::DelaySource;
use crate::address::Site;
use crate::record::{Entry, Fate, Key, Kind, LaneKey, Partition};
use crate::settings::Conduct;

/// How many outcomes a host may run ahead of the store.
pub(super) const MOST_UNSAVED: u8 = 4;
const LONGEST_SLOWDOWN: Duration = Duration::from_secs(30);

/// Identifies a robots.txt, as read by one agent.
pub(super) type Digest = NonZeroU64;
/// A missing or empty file, of which nothing is stored.
pub(super) const NO_RULES: Digest = NonZeroU64::MIN;

/// One scheme and port of a host.
#[derive(Serialize, Deserialize)]
pub(super) struct Origin {
    pub(super) site: Site,
    pub(super) access: Access<Digest>,
    /// The delay in the last good copy, as a time after zero, and its line.
    pub(super) delay: Timestamp,
    pub(super) delay_line: u32,
    /// When robots.txt was last asked for, and the status (or 0) or the fault that came of it.
    pub(super) read_at: Timestamp,
    pub(super) status: u16,
    pub(super) fault: Option<Box<str>>,
    /// Some HTTP answer has come from it, so it is not given up.
    pub(super) has_answered: bool,
    /// Its robots.txt redirected, and the next hop is an errand of some host.
    pub(super) awaits_hop: bool,
}

impl Origin {
    fn new(site: Site) -> Self {
        let (delay, read_at) = (Timestamp::ZERO, Timestamp::ZERO);
        let (access, fault) = (Access::Unknown, None);
        Self {
            site,
            access,
            delay,
            delay_line: 0,
            read_at,
            status: 0,
            fault,
            has_answered: false,
            awaits_hop: false,
        }
    }

    /// Takes the delay from `rules`, and says whether that changed it.
    pub(super) fn adopt_delay(&mut self, rules: &robots_policy::Rules) -> bool {
        self.delay_line = rules.delay_line().unwrap_or(0);
        let delay = Timestamp::ZERO + rules.delay().unwrap_or_default();
        std::mem::replace(&mut self.delay, delay) != delay
    }

    pub(super) fn last_answer(&self) -> String {
        self.fault.as_deref().map_or_else(|| format!("HTTP {}", self.status), str::to_owned)
    }
}

/// What an operator has asked for.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Orders {
    pub(super) delay: Duration,
    pub(super) paused_until: Timestamp,
}

/// The part of a host that the journal replaces whole.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Profile {
    /// Never reordered or shortened, since lanes name them by place.
    pub(super) origins: Box<[Origin]>,
    pub(super) pace: Pace,
    pub(super) orders: Option<Box<Orders>>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Host {
    pub(super) profile: Profile,
    /// None is empty.
    pub(super) lanes: Vec<Lane>,
    pub(super) seen: Seen,
    /// Its URLs by [`Fate`].
    counts: [u32; 6],

    #[serde(skip)]
    pub(super) name: Box<str>,
    #[serde(skip)]
    pub(super) partition: Partition,
    #[serde(skip)]
    pub(super) place: Place,
    /// The hosts with which it shares the limit per address.
    #[serde(skip)]
    pub(super) crowd: Option<NonZeroU32>,
    /// Its address has been looked up since its last request.
    #[serde(skip)]
    pub(super) just_resolved: bool,
    /// Outcomes that the store has yet to confirm.
    #[serde(skip)]
    pub(super) unsaved: u8,
    /// The journal holds changes that its record does not.
    #[serde(skip)]
    pub(super) is_dirty: bool,
    /// The rules allowed its next page when it last looked.
    #[serde(skip)]
    pub(super) screened: bool,
    /// Its last request was for a robots.txt, so a page goes next if one can.
    #[serde(skip)]
    pub(super) robots_went_last: bool,
    /// The origin of its last page. Origins take turns.
    #[serde(skip)]
    pub(super) last_origin: u8,
}

impl Host {
    pub(super) fn new(name: &str, partition: Partition) -> Self {
        Self { name: name.into(), partition, ..Self::default() }
    }

    pub(super) fn count(&self, fate: Fate) -> u32 {
        self.counts[fate as usize]
    }

    pub(super) fn has_work(&self) -> bool {
        self.count(Fate::Queued) > 0 || self.lanes.iter().any(|lane| lane.key.kind == Kind::Errand)
    }

    pub(super) fn is_ahead_of_store(&self) -> bool {
        self.unsaved >= MOST_UNSAVED
    }

    pub(super) fn orders(&self) -> Orders {
        self.profile.orders.as_deref().copied().unwrap_or_default()
    }

    pub(super) fn origin(&self, index: u8) -> &Origin {
        &self.profile.origins[usize::from(index)]
    }

    pub(super) fn origin_mut(&mut self, index: u8) -> &mut Origin {
        &mut self.profile.origins[usize::from(index)]
    }

    pub(super) fn origins(&self) -> impl Iterator<Item = (u8, &Origin)> {
        (0..=u8::MAX).zip(&self.profile.origins)
    }

    pub(super) fn find_origin(&self, site: Site) -> Option<u8> {
        self.origins().find(|(_, origin)| origin.site == site).map(|(index, _)| index)
    }

    /// `None` if the host has 256 already.
    pub(super) fn add_origin(&mut self, site: Site) -> Option<u8> {
        let index = u8::try_from(self.profile.origins.len()).ok()?;
        self.profile.origins =
            std::mem::take(&mut self.profile.origins).into_iter().chain([Origin::new(site)]).collect();
        Some(index)
    }

    pub(super) fn url(&self, origin: u8, path: &str) -> String {
        self.origin(origin).site.url(&self.name, path)
    }

    pub(super) fn fingerprint(&self, seed: u64, origin: u8, path: &str) -> u64 {
        fingerprint(seed, self.origin(origin).site, path)
    }

    pub(super) fn chunk_key(&self, lane: LaneKey, number: u32) -> Key {
        Key::chunk(self.partition, &self.name, lane, number)
    }

    pub(super) fn robots_key(&self, origin: u8) -> Key {
        Key::robots(self.partition, &self.name, origin)
    }

    /// The longest of every delay that anyone asks for.
    pub(super) fn delay(&self, conduct: &Conduct) -> (Duration, DelaySource) {
        let mut longest = (conduct.delay, DelaySource::Own);
        let mut consider = |delay, source| {
            if delay > longest.0 {
                longest = (delay, source);
            }
        };
        for origin in &self.profile.origins {
            consider(origin.delay - Timestamp::ZERO, DelaySource::Robots(origin.delay_line));
        }
        consider(self.orders().delay, DelaySource::Operator);
        if !conduct.delay.is_zero() {
            let slow =
                Duration::from_millis((f64::from(self.profile.pace.last_took) * conduct.slowdown) as u64);
            consider(slow.min(LONGEST_SLOWDOWN), DelaySource::SlowHost);
        }
        longest
    }

    /// The earliest that any request to it may start.
    pub(super) fn turn(&self) -> Timestamp {
        self.profile.pace.rested_at.max(self.profile.pace.paused_until).max(self.orders().paused_until)
    }

    pub(super) fn lane(&self, key: LaneKey) -> Option<&Lane> {
        self.lanes.iter().find(|lane| lane.key == key)
    }

    pub(super) fn lane_mut(&mut self, key: LaneKey) -> Option<&mut Lane> {
        self.lanes.iter_mut().find(|lane| lane.key == key)
    }

    /// Appends `entry`, whose encoding is `bytes`, and gives it its lane's fate in place of `was`.
    pub(super) fn push(
        &mut self,
        key: LaneKey,
        was: Option<Fate>,
        entry: (&Entry<'_>, &[u8]),
        seed: u64,
        usage: &mut Usage,
    ) -> &Lane {
        let (entry, bytes) = entry;
        if let Some(fate) = key.kind.fate() {
            self.seen.set(self.fingerprint(seed, key.origin, entry.path), Mark::of(fate, entry.generation));
            self.counts[fate as usize] = self.count(fate).saturating_add(1);
        }
        if let Some(was) = was {
            self.counts[was as usize] = self.count(was).saturating_sub(1);
        }
        let at = self.lanes.iter().position(|lane| lane.key == key).unwrap_or_else(|| {
            self.lanes.reserve_exact(1);
            self.lanes.push(Lane::new(key));
            self.lanes.len() - 1
        });
        self.lanes[at].push(bytes, entry.time.into(), usage);
        &self.lanes[at]
    }

    pub(super) fn pop(&mut self, key: LaneKey, ends_chunk: bool, usage: &mut Usage) {
        let Some(at) = self.lanes.iter().position(|lane| lane.key == key) else { return };
        self.lanes[at].pop(ends_chunk, usage);
        if self.lanes[at].len == 0 {
            self.lanes.remove(at).discard(usage);
        }
    }

    /// Drops every URL. Errands are other hosts' business, and stay.
    pub(super) fn forget_urls(&mut self, usage: &mut Usage) {
        self.lanes.extract_if(.., |lane| lane.key.kind != Kind::Errand).for_each(|lane| lane.discard(usage));
        (self.seen, self.counts) = Default::default();
    }
}
