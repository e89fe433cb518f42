//! Taking URLs in: new, duplicate, revived, refused, or sent on to their partition's owner.

use robots_policy::{Standing, Timestamp};
use serde::{Deserialize, Serialize};

use super::custody::Mail;
use super::host::Host;
use super::seen::Mark;
use super::{HostId, Scheduler};
use crate::address::Site;
use crate::record::{Entry, Fate, Kind, LaneKey, Partition};
use crate::{Notice, Reason, Refusal, Request};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Source {
    Added,
    Link,
    /// Added or linked with [`Request::again`].
    Again,
    /// A hop of a robots.txt redirect.
    Errand,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Admission {
    New,
    Duplicate,
    Forwarded,
    Refused(Refusal),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Arrival<'a> {
    pub(super) host: &'a str,
    pub(super) site: Site,
    pub(super) source: Source,
    #[serde(borrow)]
    pub(super) entry: Entry<'a>,
}

impl Scheduler {
    /// `depth` is the default for a request without one, and `not_before` its time on the crawl clock.
    pub(crate) fn add(
        &mut self,
        request: &Request,
        source: Source,
        depth: u32,
        not_before: Timestamp,
        now: Timestamp,
    ) -> Admission {
        let depth = request.depth.unwrap_or(depth);
        let address = match request.admissible() {
            Ok(address) => address,
            Err(refusal) => {
                self.notify(|_| {
                    let url = request
                        .address
                        .as_ref()
                        .map_or_else(|(_, text)| text.clone(), |address| address.url());
                    Notice { url, reason: Reason::Refused(refusal), depth, data: request.data.clone() }
                });
                return Admission::Refused(refusal);
            }
        };
        let Request { priority, hops, ref data, .. } = *request;
        let entry = Entry {
            path: address.path(),
            priority,
            depth,
            hops,
            time: not_before.into(),
            data,
            ..Entry::default()
        };
        let source = if request.again { Source::Again } else { source };
        self.arrive(Arrival { host: address.host(), site: address.site, source, entry }, now)
    }

    pub(super) fn arrive(&mut self, arrival: Arrival<'_>, now: Timestamp) -> Admission {
        let id = match self.find_or_make_host(arrival.host) {
            Ok(id) => id,
            Err(partition) => {
                self.send(partition, &Mail::Arrival(arrival));
                return Admission::Forwarded;
            }
        };
        let admission = self.admit(id, &arrival, now);
        let reason = match admission {
            Admission::Refused(_) if arrival.source == Source::Errand => {
                self.abandon_hop(arrival.entry.data, now);
                return admission;
            }
            Admission::Refused(refusal) => Reason::Refused(refusal),
            Admission::Duplicate if arrival.source != Source::Link => Reason::Duplicate,
            _ => return admission,
        };
        let Arrival { host, site, entry, .. } = arrival;
        self.notify(|_| Notice {
            url: site.url(host, entry.path),
            reason,
            depth: entry.depth,
            data: entry.data.to_vec(),
        });
        admission
    }

    /// Fails with the host's partition if that is not ours.
    pub(super) fn find_or_make_host(&mut self, name: &str) -> Result<HostId, Partition> {
        if let Some(id) = self.hosts.find(name) {
            return Ok(id);
        }
        let partition = Partition::of(name);
        if self.custody.holds(partition) {
            Ok(self.hosts.insert(Host::new(name, partition)))
        } else {
            Err(partition)
        }
    }

    fn admit(&mut self, id: HostId, arrival: &Arrival<'_>, now: Timestamp) -> Admission {
        let &Arrival { site, source, mut entry, .. } = arrival;
        let Some(origin) = self.hosts[id].find_origin(site).or_else(|| self.add_origin(id, site)) else {
            return Admission::Refused(Refusal::TooManyOrigins);
        };
        let host = &self.hosts[id];
        let (mut kind, mut was) = (Kind::Errand, None);
        if source != Source::Errand {
            if let Some(mark) = host.seen.get(host.fingerprint(self.seed, origin, entry.path)) {
                was = mark.fate();
                let revives = match (source, was) {
                    (_, Some(Fate::Queued)) | (Source::Link, _) => false,
                    (Source::Again, _) | (_, Some(Fate::Unreachable)) => true,
                    // Nothing else would make the rules be read again, if no other URL is queued.
                    (_, Some(Fate::Denied)) => host.origin(origin).access.standing(now) == Standing::Stale,
                    _ => false,
                };
                if !revives {
                    return Admission::Duplicate;
                }
                entry.generation = mark.number() + 1;
            } else if source == Source::Link && !self.count_query(id, origin, entry.path) {
                return Admission::Refused(Refusal::TooManyQueries);
            }
            kind = Kind::queueing(&entry, now);
        }
        let matters = self.push(id, LaneKey { origin, kind }, was, &entry);
        let compacts = was.is_some() && self.compact_if_stale(id);
        if matters || compacts {
            self.replan(id, now);
        }
        Admission::New
    }

    fn add_origin(&mut self, id: HostId, site: Site) -> Option<u8> {
        let origin = self.hosts[id].add_origin(site)?;
        self.save_profile(id);
        Some(origin)
    }

    /// Counts one more query on a path, unless it has had its share.
    fn count_query(&mut self, id: HostId, origin: u8, path: &str) -> bool {
        let Some((most, (path, _))) = self.settings.max_queries_per_path.zip(path.split_once('?')) else {
            return true;
        };
        let host = &self.hosts[id];
        // The complement keeps the tally apart from the mark of the path as a URL.
        let tally = !host.fingerprint(self.seed, origin, path);
        let queries = host.seen.get(tally).map_or(0, Mark::number);
        if queries < most {
            self.mark(id, tally, Mark::tally(queries + 1));
        }
        queries < most
    }
}
