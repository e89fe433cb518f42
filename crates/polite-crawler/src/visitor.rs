//! Fetching a lease's URL, and working out the record, the reply and the links that follow.

use std::time::Instant;

use http::header::{ACCEPT, ACCEPT_ENCODING};
use http::{HeaderMap, HeaderValue};
use polite_frontier::{Frontier, Lease, PageLease, Reply, Request};
use robots_policy::{Answer, Rules};
use url::Url;

use crate::budget::{Budget, Claim};
use crate::challenge::is_challenge;
use crate::change;
use crate::client::decoding::{Body, decode_body};
use crate::client::exchange::{Ending, Exchange};
use crate::client::fault::Fault;
use crate::client::limit::Limit;
use crate::describe::{describe, shown};
use crate::error::Result;
use crate::fetcher::{Fetcher, Order, Stopped};
use crate::harvest::Harvest;
use crate::hooks::LinkHook;
use crate::memo::Memo;
use crate::output::prepare_warc_records;
use crate::page_reader::{PageReader, may_be_a_sitemap};
use crate::provenance::{Provenance, Role};
use crate::record::{Change, Fate, Kind, Record};
use crate::saved_scope::SavedScope;
use crate::sitemap::{LARGEST_SITEMAP, Sitemap};
use crate::visit::{Findings, Visit};

const PREFERS_HTML: &str = "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8";

pub(crate) struct Visitor {
    pub(crate) frontier: Frontier,
    pub(crate) scope: SavedScope,
    pub(crate) fetcher: Fetcher,
    pub(crate) budget: Budget,
    pub(crate) max_body: usize,
    pub(crate) is_archiving: bool,
    pub(crate) lists_links: bool,
    pub(crate) link_hook: Option<Box<LinkHook>>,
}

impl Visitor {
    pub(crate) async fn visit(&self, mut visit: Visit) -> Result<Visit> {
        if let Some((lease, claim)) = visit.lease_and_claim() {
            let mut findings = self.look_at(lease, claim).await?;
            if let Some(Findings { reply, record: Some(record), .. }) = &mut findings {
                self.compare_and_archive(lease, (record, reply), claim);
            }
            visit.set_findings(findings);
        }
        Ok(visit)
    }

    /// Makes the archive's records here, in the request's task, and has the reply save what a revisit will need.
    fn compare_and_archive(
        &self,
        lease: &Lease,
        (record, reply): (&mut Record, &mut Reply),
        claim: &mut Claim,
    ) {
        let page = if let Lease::Page(page) = lease { Some(page) } else { None };
        let earlier = page.map(|page| Memo::decode(page.memo())).unwrap_or_default();
        let mut archived = earlier.archived.filter(|_| record.status == Some(304));
        if self.is_archiving {
            archived = prepare_warc_records(record, earlier.archived);
            claim.settle(claim.bytes() + record.warc.as_ref().map_or(0, |bytes| bytes.len()));
        }
        if let Some(page) = page {
            let memo = Memo { archived, last_answer: change::judge(page, record, earlier.last_answer) };
            *reply = std::mem::take(reply).memo(memo.encode()).changed(record.change != Some(Change::Same));
        }
    }

    /// `None` if the run was stopped first.
    async fn look_at(&self, lease: &Lease, claim: &mut Claim) -> Result<Option<Findings>> {
        match lease {
            Lease::Page(page) => self.visit_page(lease, page, claim).await,
            Lease::Robots(robots) => {
                let Ok(mut findings) = self.read_robots(lease, claim).await else { return Ok(None) };
                if let Some(file) = &findings.record
                    && file.status.map(Answer::of_status) == Some(Answer::Rules)
                {
                    self.queue_sitemaps(robots.robots_url(), file, &mut findings.harvest).await?;
                }
                Ok(Some(findings))
            }
        }
    }

    fn headers(&self, lease: &Lease) -> HeaderMap {
        let (mut headers, mut accept) = (HeaderMap::new(), PREFERS_HTML);
        if let Lease::Page(page) = lease {
            // A 304 could not be replayed unless the archive has the page already.
            if !self.is_archiving || Memo::decode(page.memo()).archived.is_some() {
                headers = page.conditional_headers();
            }
            // Some image hosts would answer with a page about the image.
            if matches!(Provenance::of(page.data()).role, Role::Requisite(_)) {
                accept = "*/*";
            }
        }
        let codings = if self.is_archiving { "gzip, br" } else { "gzip, br, zstd" };
        headers.insert(ACCEPT, HeaderValue::from_static(accept));
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static(codings));
        headers
    }

    pub(crate) async fn fetch(
        &self,
        lease: &Lease,
        limit: Limit,
        claim: &mut Claim,
    ) -> Result<Result<Exchange, Fault>, Stopped> {
        let is_exempt = self.scope.read().is_exempt(lease.url().host_str().unwrap_or_default());
        self.fetcher.fetch(Order { lease, headers: self.headers(lease), limit, is_exempt }, claim).await
    }

    async fn read_robots(&self, lease: &Lease, claim: &mut Claim) -> Result<Findings, Stopped> {
        Ok(match self.fetch(lease, Limit::of(Rules::MAX_FILE_SIZE), claim).await? {
            Ok(exchange) => robots_findings(exchange, claim).await,
            Err(fault) => Findings::new(fault.reply(), None),
        })
    }

    /// Before the robots.txt is finished, so that a crash cannot come between them.
    async fn queue_sitemaps(&self, robots_url: &Url, file: &Record, harvest: &mut Harvest) -> Result<()> {
        let mut sitemaps = Vec::new();
        {
            let filter = self.scope.read();
            if !filter.reads_sitemaps() || !filter.reaches(robots_url.host_str().unwrap_or_default()) {
                return Ok(());
            }
            let provenance = Role::Sitemap.found_on(robots_url.as_str()).encode();
            for url in Rules::parse(&file.body, self.frontier.agent()).sitemaps(robots_url) {
                match filter.judge_by_exclusions(&url) {
                    Ok(()) => sitemaps.push(Request::from(url).data(&provenance)),
                    Err(why) => harvest.drop_links(why, 1),
                }
            }
        }
        if !sitemaps.is_empty() {
            self.frontier.add(sitemaps).await?;
        }
        Ok(())
    }

    fn limit(&self, role: Role) -> Limit {
        let larger = LARGEST_SITEMAP.max(self.max_body);
        match role {
            Role::Sitemap => Limit::of(larger),
            _ if may_be_a_sitemap(role, &self.scope.read()) => {
                Limit { usual: self.max_body, larger, deserves_larger: Sitemap::is_one }
            }
            _ => Limit::of(self.max_body),
        }
    }

    async fn visit_page(
        &self,
        lease: &Lease,
        page: &PageLease,
        claim: &mut Claim,
    ) -> Result<Option<Findings>> {
        let (url, provenance) = (page.url(), Provenance::of(page.data()));
        let (limit, started) = (self.limit(provenance.role), Instant::now());
        let Ok(fetched) = self.fetch(lease, limit, claim).await else { return Ok(None) };
        let elapsed = fetched.as_ref().map_or_else(|_| started.elapsed(), |exchange| exchange.took);
        let (reply, answer) = match fetched {
            Ok(exchange) => {
                let body = decode_body(&exchange, limit, claim).await;
                (page_reply(page, &exchange, &body), Some((exchange, body)))
            }
            Err(fault) => (fault.reply(), None),
        };
        if page.will_retry(&reply) {
            tracing::debug!("{url} will be tried again: {}", reply.failure().unwrap_or_default());
            return Ok(Some(Findings::new(reply, None)));
        }
        let mut record = Record { elapsed: Some(elapsed), ..new_record(page, provenance, &reply) };
        let mut findings = Findings { reply, record: None, harvest: Harvest::new(self.lists_links) };
        if let Some((exchange, body)) = answer {
            record.time = exchange.sent_at;
            if !findings.reply.is_challenge() {
                self.read_answer(page, (&exchange, body), (&mut record, &mut findings), claim).await?;
            }
            record.exchange = Some(Box::new(exchange));
        }
        record.links = findings.harvest.take_listed();
        Ok(Some(Findings { record: Some(record), ..findings }))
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
            hook: self.link_hook.as_deref(),
            lease,
            role,
            exchange,
            record,
            harvest,
        };
        let Some(content) = content else {
            // The page has run out of tries, but a browser would still follow this.
            reader.read_refresh_header();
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
}

fn new_record(page: &PageLease, provenance: Provenance<'_>, reply: &Reply) -> Record {
    // The target of a redirect may be spelt otherwise than its normal form.
    let normal_url = if page.hops() > 0 { shown(page.url().clone()) } else { None };
    let error = reply.failure();
    Record {
        last_status: reply.status().or(page.last_status()).filter(|_| error.is_some()),
        error,
        content_signal: page.rules().content_signal().map(str::to_owned),
        content_usage: page.rules().content_usage_of(page.url()).map(str::to_owned),
        ..Record::new(normal_url.as_deref().unwrap_or(page.url().as_str()), page.depth(), provenance)
    }
}

fn page_reply(page: &PageLease, exchange: &Exchange, body: &Body) -> Reply {
    let reply = exchange.reply();
    if is_challenge(exchange.response.status, &body.bytes) {
        return reply.challenged();
    }
    // A body that has broken off at every try is kept as far as it came.
    let is_a_part = matches!(exchange.ending, Ending::BrokeOff(_)) && !body.bytes.is_empty();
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
