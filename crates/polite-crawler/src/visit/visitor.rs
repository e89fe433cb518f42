//! Fetching a lease's URL, and working out the record, the reply and the links that follow.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::header::{ACCEPT, ACCEPT_ENCODING, IF_MODIFIED_SINCE, IF_NONE_MATCH, REFERER};
use http::{HeaderMap, HeaderValue};
use polite_frontier::{Frontier, Lease, PageLease, Reply, RobotsLease};
use robots_policy::{Answer, Rules, TdmFile};
use url::Url;

use super::fetcher::{Fetcher, Order, Stopped, renewing};
use super::harvest::Harvest;
use super::hooks::LinkHook;
use super::keeper::Keeper;
use super::named_sitemaps::NamedSitemaps;
use super::page_reader::{PageReader, may_be_a_sitemap};
use super::request_reporter::Unreported;
use super::reservations::Reservations;
use super::workers::{LONGEST_WORK, Overran, Workers};
use crate::error::Result;
use crate::fetch::budget::{Budget, Claim};
use crate::fetch::decoding::{Body, decode_body};
use crate::fetch::dialer::Guard;
use crate::fetch::exchange::Exchange;
use crate::fetch::fault::Fault;
use crate::fetch::limit::Limit;
use crate::read::challenge::is_challenge;
use crate::read::sitemap::{LARGEST_SITEMAP, Sitemap};
use crate::record::change;
use crate::record::describe::{describe, reservation_against, shown, usage_of};
use crate::record::memo::{Memo, Reading, Sight};
use crate::record::{Change, Fate, Kind, Record};
use crate::scope::ReadPage;
use crate::scope::omissions::{Coverage, Omissions};
use crate::scope::provenance::{Provenance, Role};
use crate::scope::saved::SavedScope;
use crate::visit::{Findings, Visit};

const PREFERS_HTML: &str = "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8";

/// A download that has gone on by this much before it broke off again loses no try.
const REAL_PROGRESS: u64 = 1 << 20;

pub(crate) struct Visitor {
    pub(crate) frontier: Frontier,
    pub(crate) scope: SavedScope,
    pub(crate) fetcher: Fetcher,
    pub(crate) budget: Budget,
    pub(crate) max_body: usize,
    pub(crate) keeper: Keeper,
    pub(crate) reservations: Reservations,
    pub(crate) lists_links: bool,
    pub(crate) link_hook: Option<Box<LinkHook>>,
    pub(crate) workers: Workers,
    pub(crate) named_sitemaps: NamedSitemaps,
}

/// A request that has ended.
struct Fetched {
    result: Result<Exchange, Fault>,
    /// That of its body.
    limit: Limit,
    elapsed: Duration,
}

impl Visitor {
    /// `None` if its body could not be read in time. Its lease then runs out, which counts as a failed try.
    pub(crate) async fn visit(self: Arc<Self>, mut visit: Visit) -> Result<Option<Visit>> {
        let Some((lease, claim)) = visit.lease_and_claim() else { return Ok(Some(visit)) };
        if let Lease::Page(page) = lease {
            if let Some(file) = self.reservations.due_before(page) {
                // Boxed, since most visits need none of its large state.
                let Ok((findings, report)) = Box::pin(self.read_tdm_file(lease, page, &file, claim)).await
                else {
                    return Ok(Some(visit));
                };
                visit.set_findings(findings, report);
                return Ok(Some(visit));
            }
            if let Some(findings) = self.refuse_if_reserved(page) {
                visit.set_findings(findings, None);
                return Ok(Some(visit));
            }
        }
        let (limit, started) = (self.limit(lease), Instant::now());
        let Ok((result, report)) = self.fetch(lease, limit, claim).await else { return Ok(Some(visit)) };
        let has_a_body = result.as_ref().is_ok_and(|exchange| !exchange.raw_body.is_empty());
        let elapsed = result.as_ref().map_or_else(|_| started.elapsed(), |exchange| exchange.took);
        let (url, fetched) = (lease.url().to_string(), Fetched { result, limit, elapsed });
        let reading = self.clone().read(visit, fetched, report);
        if !has_a_body {
            return reading.await.map(Some);
        }
        match self.workers.run(reading).await {
            Ok(read) => read.map(Some),
            Err(Overran) => {
                tracing::warn!("the body of {url:.200} was not read in {LONGEST_WORK:?}, and is given up");
                Ok(None)
            }
        }
    }

    /// Spends a page's lease on its origin's `tdmrep.json`, so that it is paced like any request. The page stays at the front
    /// of its queue, and loses a try only if the site fails.
    async fn read_tdm_file(
        &self,
        lease: &Lease,
        page: &PageLease,
        url: &Url,
        claim: &mut Claim,
    ) -> Result<(Findings, Option<Unreported>), Stopped> {
        let (limit, headers) = (
            Limit::of(TdmFile::MAX_FILE_SIZE),
            HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static("application/json"))]),
        );
        let (result, report) = self
            .fetcher
            .fetch(Order { lease, url, headers, limit, guard: self.guard(url), keeper: None }, claim)
            .await?;
        let mut reply = match &result {
            Ok(exchange) => Exchange { url: page.url().clone(), ..exchange.clone() }.reply(),
            Err(fault) => fault.reply(),
        };
        let has_failed = reply.failure().is_some() || reply.asked_pause().is_some();
        match result {
            Ok(exchange) if !has_failed => {
                let body = decode_body(&exchange, limit, claim).await.bytes;
                self.reservations.learn(
                    url,
                    Some(TdmFile::parse(if exchange.response.status.is_success() { &body } else { &[] })),
                );
                reply = Reply::interrupted("its turn went to tdmrep.json");
            }
            Err(Fault::Ours(_) | Fault::Interrupted(_)) => {}
            _ => {
                self.reservations.learn(url, None);
                // Whatever its status was, it is no answer for the page.
                if reply.failure().is_none() {
                    reply = reply.incomplete("tdmrep.json asked for a pause");
                }
            }
        }
        let record = (!page.will_retry(&reply)).then(|| Record {
            error: reply.failure().map(|why| format!("its site's tdmrep.json cannot be read: {why}")),
            ..self.new_record(page, &reply)
        });
        let report = report.and_then(|report| report.complete(lease, &reply, None, self.frontier.agent()));
        Ok((Findings::new(reply, record), report))
    }

    fn refuse_if_reserved(&self, page: &PageLease) -> Option<Findings> {
        let why = reservation_against(self.frontier.agent(), self.reservations.usage(page.url()))?;
        let reply = Reply::refused(why).without_request();
        let record = Record { fate: Fate::Denied, withheld: true, ..self.new_record(page, &reply) };
        Some(Findings::new(reply, Some(record)))
    }

    async fn read(
        self: Arc<Self>,
        mut visit: Visit,
        fetched: Fetched,
        report: Option<Unreported>,
    ) -> Result<Visit> {
        let Some((lease, claim)) = visit.lease_and_claim() else { return Ok(visit) };
        // Before its links are sorted, so that a change of scope in between has the page fetched again.
        let revision = self.scope.read().revision();
        let mut findings = match lease {
            Lease::Page(page) => self.read_page(page, fetched, claim).await?,
            Lease::Robots(robots) => self.read_robots(robots, fetched, claim).await?,
        };
        if let Err(cause) =
            renewing(|time| lease.renew(time), self.keep(lease, &mut findings, revision, claim)).await
        {
            let why = format!("a body cannot be written to disk: {cause}");
            self.fetcher.warn(&why);
            findings = Findings::new(Reply::not_sent(why), None);
        }
        let report = report.and_then(|report| {
            report.complete(lease, &findings.reply, findings.record.as_ref(), self.frontier.agent())
        });
        visit.set_findings(findings, report);
        Ok(visit)
    }

    /// Writes the body's file and makes the archive's records here, beside the other work on the body.
    async fn keep(
        &self,
        lease: &Lease,
        findings: &mut Findings,
        revision: u32,
        claim: &mut Claim,
    ) -> std::io::Result<()> {
        let Some(record) = &mut findings.record else { return Ok(()) };
        let page = if let Lease::Page(page) = lease { Some(page) } else { None };
        let mut memo = page.map(|page| Memo::decode(page.memo())).unwrap_or_default();
        if let Some(exchange) = record.exchange.take_if(|_| page.is_some()) {
            self.keeper.keep(record, &exchange).await?;
            record.exchange = Some(exchange);
        }
        memo.archived = if self.keeper.wishes.is_archiving {
            self.keeper.prepare_archive(record, memo.archived).await?
        } else {
            memo.archived.filter(|_| record.status == Some(304))
        };
        let text_size = record.main_text.as_ref().map_or(0, |text| text.markdown.len());
        if let held @ 1.. = record.warc.as_ref().map_or(0, |warc| warc.bytes.len()) + text_size {
            claim.settle(claim.bytes() + held);
        }
        if record.fate == Fate::Failed && record.status.is_some() && page.is_some() {
            findings.reply =
                std::mem::take(&mut findings.reply).incomplete(record.error.as_deref().unwrap_or_default());
        }
        if let Some(page) = page {
            self.compare(page, findings, memo, revision);
        }
        Ok(())
    }

    /// Compares a page with its last answer, and has the reply save its new memo.
    fn compare(&self, page: &PageLease, findings: &mut Findings, earlier: Memo, revision: u32) {
        let Findings { reply, record: Some(record), harvest } = findings else { return };
        let is_unchanged = record.status == Some(304);
        // A 304 that was not asked for is all that the page has to give.
        let was_conditional = |it: &Exchange| {
            [IF_NONE_MATCH, IF_MODIFIED_SINCE].iter().any(|name| it.request_headers.contains_key(name))
        };
        let reading = if is_unchanged && record.exchange.as_deref().is_some_and(was_conditional) {
            earlier.reading
        } else {
            let (title, redirect) = (record.title.clone(), record.onward_redirect().map(str::to_owned));
            Reading { coverage: Coverage { omitted: harvest.omitted(), revision }, title, redirect }
        };
        let last_answer = change::judge(page, record, earlier.last_answer, &earlier.sight);
        let sight = if is_unchanged {
            earlier.sight
        } else {
            let mut usage = record.directives.usage;
            record.headers().into_iter().for_each(|headers| usage.add(usage_of(headers)));
            Sight { view: record.view.take(), usage, was_withheld: record.withheld }
        };
        let memo = Memo { archived: earlier.archived, last_answer, reading, sight };
        *reply = std::mem::take(reply).memo(memo.encode()).changed(record.change != Some(Change::Same));
        if harvest.depends_on_depth() && self.scope.read().limits_depth() {
            *reply = std::mem::take(reply).depends_on_depth();
        }
    }

    fn headers(&self, lease: &Lease) -> HeaderMap {
        let (mut headers, mut accept) = (HeaderMap::new(), PREFERS_HTML);
        if let Lease::Page(page) = lease {
            let (memo, provenance) = (Memo::decode(page.memo()), Provenance::of(page.data()));
            // A 304 could not be replayed unless the archive has the page already.
            let can_be_replayed = !self.keeper.wishes.is_archiving || memo.archived.is_some();
            // In a state of an earlier release, an error page's validators may have got a 304 since.
            let has_the_page =
                memo.last_answer.is_none_or(|last| last.status < 300) && !memo.sight.was_withheld;
            let (url, role, coverage) = (page.url(), provenance.role, memo.reading.coverage);
            let needs_its_links = page.is_revisit()
                && self.scope.read().takes_more_from(&ReadPage { url, role, depth: page.depth(), coverage });
            if can_be_replayed && has_the_page && !needs_its_links {
                headers = page.conditional_headers();
            }
            // Some image hosts would answer with a page about the image.
            if matches!(provenance.role, Role::Requisite(_)) {
                accept = "*/*";
            }
            let referer = provenance.referer_for(page.url()).and_then(|url| HeaderValue::try_from(url).ok());
            headers.extend(referer.map(|value| (REFERER, value)));
        }
        let codings = if self.keeper.wishes.is_archiving { "gzip, br" } else { "gzip, br, zstd" };
        headers.insert(ACCEPT, HeaderValue::from_static(accept));
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static(codings));
        headers
    }

    pub(crate) async fn fetch(
        &self,
        lease: &Lease,
        limit: Limit,
        claim: &mut Claim,
    ) -> Result<(Result<Exchange, Fault>, Option<Unreported>), Stopped> {
        let (url, keeper) = (lease.url(), matches!(lease, Lease::Page(_)).then_some(&self.keeper));
        self.fetcher
            .fetch(
                Order { lease, url, headers: self.headers(lease), limit, guard: self.guard(url), keeper },
                claim,
            )
            .await
    }

    pub(crate) fn guard(&self, url: &Url) -> Guard {
        Guard {
            allows_private: self.scope.read().is_exempt(url.host_str().unwrap_or_default()),
            blocklist: self.frontier.blocklist(),
        }
    }

    async fn read_robots(
        &self,
        lease: &RobotsLease,
        fetched: Fetched,
        claim: &mut Claim,
    ) -> Result<Findings> {
        let mut findings = match fetched.result {
            Ok(exchange) => robots_findings(exchange, claim).await,
            Err(fault) => Findings::new(fault.reply(), None),
        };
        if let Some(file) = &findings.record
            && file.status.map(Answer::of_status) == Some(Answer::Rules)
        {
            let (rules, filter) = (Rules::parse(&file.body, self.frontier.agent()), self.scope.read());
            for robots_url in lease.robots_urls() {
                self.named_sitemaps
                    .queue_from_file(robots_url, &rules, &filter, &mut findings.harvest)
                    .await?;
            }
        }
        Ok(findings)
    }

    fn limit(&self, lease: &Lease) -> Limit {
        let Lease::Page(page) = lease else { return Limit::of(Rules::MAX_FILE_SIZE) };
        let (role, larger) = (Provenance::of(page.data()).role, LARGEST_SITEMAP.max(self.max_body));
        match role {
            Role::Sitemap => Limit::of(larger),
            _ if may_be_a_sitemap(role, &self.scope.read()) => {
                Limit { usual: self.max_body, larger, deserves_larger: Sitemap::is_one }
            }
            _ => Limit::of(self.max_body),
        }
    }

    async fn read_page(&self, page: &PageLease, fetched: Fetched, claim: &mut Claim) -> Result<Findings> {
        let url = page.url();
        let Fetched { result, limit, elapsed } = fetched;
        let (reply, answer) = match result {
            Ok(exchange) => {
                let body = decode_body(&exchange, limit, claim).await;
                (page_reply(page, &exchange, &body), Some((exchange, body)))
            }
            Err(fault) => (fault.reply(), None),
        };
        if page.will_retry(&reply) {
            tracing::debug!("{url} will be tried again: {}", reply.failure().unwrap_or_default());
            return Ok(Findings::new(reply, None));
        }
        let mut record = Record { elapsed: Some(elapsed), ..self.new_record(page, &reply) };
        let mut findings = Findings { reply, record: None, harvest: Harvest::new(self.lists_links) };
        if let Some((exchange, body)) = answer {
            record.time = exchange.sent_at;
            if !findings.reply.is_challenge() {
                self.read_answer(page, (&exchange, body), (&mut record, &mut findings), claim).await?;
            }
            record.exchange = Some(Box::new(exchange));
            self.named_sitemaps
                .queue_from_page(url, page.rules(), &self.scope.read(), &mut findings.harvest)
                .await?;
        }
        if findings.harvest.omitted().has_any_of(Omissions::TOO_DEEP) {
            self.scope.note_a_leaf().await?;
        }
        record.links = findings.harvest.take_listed();
        Ok(Findings { record: Some(record), ..findings })
    }

    async fn read_answer(
        &self,
        lease: &PageLease,
        (exchange, body): (&Exchange, Body),
        (record, findings): (&mut Record, &mut Findings),
        claim: &mut Claim,
    ) -> Result<()> {
        let (agent, role) = (self.frontier.agent(), Provenance::of(lease.data()).role);
        let content = record.error.is_none().then(|| describe(record, exchange, body, agent));
        let Findings { reply, harvest, .. } = findings;
        let mut reader = PageReader {
            scope: &self.scope,
            agent,
            max_body: self.max_body,
            #[cfg(feature = "text")]
            wants_text: self.keeper.wishes.text,
            hook: self.link_hook.as_deref(),
            lease,
            role,
            exchange,
            record,
            harvest,
        };
        let Some(content) = content else {
            // The page has run out of tries, but a browser would still follow this.
            reader.read_links_in_headers();
            return Ok(());
        };
        if let Some(target) = lease.redirect(reply) {
            return reader.follow_redirect(target).await;
        }
        if let Some(digest) = reader.read(content, claim).await {
            *reply = std::mem::take(reply).digest(digest);
        }
        if matches!(record.status, Some(301..=303 | 307 | 308)) {
            record.error = Some("the redirect has no usable Location".into());
        }
        Ok(())
    }

    pub(crate) fn new_record(&self, page: &PageLease, reply: &Reply) -> Record {
        let (provenance, mut usage) = (Provenance::of(page.data()), page.rules().usage(page.url()));
        usage.add(self.reservations.usage(page.url()));
        // The target of a redirect may be spelt otherwise than its normal form.
        let normal_url = if page.hops() > 0 { shown(page.url().clone()) } else { None };
        let error = reply.failure();
        Record {
            last_status: reply.status().or(page.last_status()).filter(|_| error.is_some()),
            error,
            usage,
            content_signal: page.rules().content_signal().map(str::to_owned),
            content_usage: page.rules().content_usage(page.url()).map(str::to_owned),
            ..Record::new(normal_url.as_deref().unwrap_or(page.url().as_str()), page.depth(), provenance)
        }
    }
}

fn page_reply(page: &PageLease, exchange: &Exchange, body: &Body) -> Reply {
    let reply = exchange.reply();
    if is_challenge(exchange.response.status, &body.bytes) {
        return reply.challenged();
    }
    if let Some(why) =
        exchange.ending.mishap().filter(|_| exchange.is_resumed && exchange.received >= REAL_PROGRESS)
    {
        return Reply::interrupted(why);
    }
    // A body that has broken off at every try is kept as far as it came.
    let is_a_part = exchange.ending.mishap().is_some() && !body.bytes.is_empty();
    if is_a_part && !page.will_retry(&reply) { exchange.reply_for_a_part() } else { reply }
}

/// What an answer to a request for a robots.txt, or for a hop towards one, comes to.
pub(crate) async fn robots_findings(exchange: Exchange, claim: &mut Claim) -> Findings {
    let (body, mut reply) =
        (decode_body(&exchange, Limit::of(Rules::MAX_FILE_SIZE), claim).await, exchange.reply());
    if is_challenge(exchange.response.status, &body.bytes) {
        reply = reply.challenged();
    }
    // A file that is over the limit is read up to there. One that is damaged permits nothing.
    if let Some(damage) = body.damage.filter(|_| !body.is_truncated && exchange.response.status.is_success())
    {
        reply = reply.broke_off(damage);
    }
    let error = reply.failure();
    let record = Record {
        kind: Kind::Robots,
        fate: if error.is_none() { Fate::Done } else { Fate::Failed },
        elapsed: Some(exchange.took),
        time: exchange.sent_at,
        status: error.is_none().then_some(exchange.response.status.as_u16()),
        error,
        body: body.bytes,
        truncated: body.is_truncated,
        ..Record::new(exchange.url.as_str(), 0, Provenance::of(&[]))
    };
    Findings::new(reply.body(&record.body), Some(Record { exchange: Some(Box::new(exchange)), ..record }))
}
