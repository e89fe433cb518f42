//! Fetching a lease's URL, and working out the record, the reply and the links that follow.

use polite_frontier::{Frontier, Lease, PageLease, Reply, Request};
use robots_policy::{Answer, Rules};
use url::Url;

use crate::budget::{Budget, Claim};
use crate::client::decoding::decode_body;
use crate::client::exchange::Exchange;
use crate::client::fault::Fault;
use crate::describe::{describe, is_html, read_html};
use crate::error::Result;
use crate::fetcher::{Fetcher, Stopped};
use crate::harvest::Harvest;
use crate::provenance::{Provenance, Role};
use crate::record::{Kind, Record};
use crate::saved_scope::SavedScope;
use crate::scope::domain;
use crate::sitemap::{LARGEST_SITEMAP, Sitemap};
use crate::summary::Dropped;
use crate::visit::{Findings, Visit};

pub(crate) struct Visitor {
    pub(crate) frontier: Frontier,
    pub(crate) scope: SavedScope,
    pub(crate) fetcher: Fetcher,
    pub(crate) budget: Budget,
    pub(crate) max_body: usize,
}

impl Visitor {
    pub(crate) async fn visit(&self, mut visit: Visit) -> Result<Visit> {
        if let Some((lease, claim)) = visit.lease_and_claim() {
            let findings = self.look_at(lease, claim).await?;
            visit.set_findings(findings);
        }
        Ok(visit)
    }

    /// `None` if the run was stopped first.
    async fn look_at(&self, lease: &Lease, claim: &mut Claim) -> Result<Option<Findings>> {
        match lease {
            Lease::Page(page) => self.read_page(lease, page, claim).await,
            Lease::Robots(robots) => {
                let Ok(findings) = self.read_robots(lease, claim).await else { return Ok(None) };
                if let Some(file) = &findings.record
                    && file.status.map(Answer::of_status) == Some(Answer::Rules)
                {
                    self.queue_sitemaps(robots.robots_url(), file).await?;
                }
                Ok(Some(findings))
            }
        }
    }

    pub(crate) async fn fetch(
        &self,
        lease: &Lease,
        limit: usize,
        claim: &mut Claim,
    ) -> Result<Result<Exchange, Fault>, Stopped> {
        let is_exempt = self.scope.read().is_exempt(lease.url().host_str().unwrap_or_default());
        self.fetcher.fetch(lease, limit, is_exempt, claim).await
    }

    async fn read_robots(&self, lease: &Lease, claim: &mut Claim) -> Result<Findings, Stopped> {
        Ok(match self.fetch(lease, Rules::MAX_FILE_SIZE, claim).await? {
            Ok(exchange) => robots_findings(lease.url(), exchange, claim).await,
            Err(fault) => Findings::new(fault.reply(), None),
        })
    }

    /// Before the robots.txt is finished, so that a crash cannot come between them.
    async fn queue_sitemaps(&self, robots_url: &Url, file: &Record) -> Result<()> {
        let is_wanted = {
            let filter = self.scope.read();
            filter.reads_sitemaps() && filter.reaches(robots_url.host_str().unwrap_or_default())
        };
        if !is_wanted {
            return Ok(());
        }
        let (rules, provenance) =
            (Rules::parse(&file.body, self.frontier.agent()), Role::Sitemap.found_on(robots_url.as_str()));
        let sitemaps: Vec<_> =
            rules.sitemaps(robots_url).map(|url| Request::from(url).data(&provenance)).collect();
        if !sitemaps.is_empty() {
            self.frontier.add(sitemaps).await?;
        }
        Ok(())
    }

    fn provenance<'a>(&self, page: &'a PageLease) -> Provenance<'a> {
        let (url, mut provenance) = (page.url(), Provenance::of(page.data()));
        // A sitemap may have been queued as a seed before its robots.txt named it.
        if provenance.role == Role::Seed
            && page.rules().sitemaps(url).any(|sitemap| sitemap == *url)
            && self.scope.read().reads_sitemaps()
        {
            provenance.role = Role::Sitemap;
        }
        provenance
    }

    async fn read_page(
        &self,
        lease: &Lease,
        page: &PageLease,
        claim: &mut Claim,
    ) -> Result<Option<Findings>> {
        let (url, provenance) = (page.url(), self.provenance(page));
        // An exclusion that is added on resume, to get out of a trap, binds what is queued already.
        if provenance.role == Role::Link && self.scope.read().is_excluded(url) {
            let mut findings =
                Findings::new(Reply::refused("it was queued before a pattern excluded it"), None);
            findings.harvest.drop_links(Dropped::Pattern, 1);
            return Ok(Some(findings));
        }
        let limit = if provenance.role == Role::Sitemap { LARGEST_SITEMAP } else { self.max_body };
        let Ok(fetched) = self.fetch(lease, limit, claim).await else { return Ok(None) };
        let reply = fetched.as_ref().map_or_else(Fault::reply, |exchange| exchange.reply(url));
        if page.will_retry(&reply) {
            tracing::debug!("{url} will be tried again: {}", reply.failure().unwrap_or_default());
            return Ok(Some(Findings::new(reply, None)));
        }
        let mut record =
            Record { error: reply.failure(), ..Record::new(url.as_str(), page.depth(), provenance) };
        record.content_signal = page.rules().content_signal().map(str::to_owned);
        record.content_usage = page.rules().content_usage().map(str::to_owned);
        let Ok(exchange) = fetched else { return Ok(Some(Findings::new(reply, Some(record)))) };
        record.time = exchange.sent_at;
        let mut harvest = Harvest::default();
        if record.error.is_none() {
            let body = decode_body(&exchange, limit, claim).await;
            describe(&mut record, url, &exchange, (body, limit), self.frontier.agent());
            if let Some(target) = page.redirect(&reply) {
                record.redirect = target.url().ok();
                self.follow_redirect(page, provenance.role, target, &mut harvest).await?;
            } else if exchange.response.status.is_success() {
                harvest = self.find_links(page, &mut record, &exchange, claim).await;
            }
        }
        record.exchange = Some(Box::new(exchange));
        Ok(Some(Findings { reply, record: Some(record), harvest }))
    }

    /// Memory is claimed beforehand by a guess, and the claim is then corrected to what the links take.
    async fn find_links(
        &self,
        lease: &PageLease,
        record: &mut Record,
        exchange: &Exchange,
        claim: &mut Claim,
    ) -> Harvest {
        let (mut harvest, held) = (Harvest::default(), claim.bytes());
        if record.kind == Kind::Sitemap {
            let body = record.body.clone();
            claim.grow(Sitemap::memory_to_read(&body)).await;
            let sitemap = tokio::task::spawn_blocking(move || Sitemap::read(&body)).await.unwrap_or_default();
            record.error = record.error.take().or(sitemap.damage.clone());
            harvest.take_sitemap(lease, sitemap, &self.scope.read());
        } else if is_html(exchange, &record.body) {
            claim.grow(record.body.len()).await;
            let page = read_html(record, lease.url(), exchange, self.frontier.agent());
            harvest.take_page(lease, &page, &self.scope.read());
        }
        claim.settle(held + harvest.memory());
        harvest
    }

    async fn follow_redirect(
        &self,
        lease: &PageLease,
        role: Role,
        target: Request,
        harvest: &mut Harvest,
    ) -> Result<()> {
        let (from, target) = (lease.url(), target.data(role.found_on(lease.url().as_str())));
        // The frontier will refuse a target that has no URL, and its notice says why.
        let Some(to) = target.url().ok().and_then(|url| url.parse::<Url>().ok()) else {
            harvest.follow(target);
            return Ok(());
        };
        let (here, there) = (from.host_str().unwrap_or_default(), to.host_str().unwrap_or_default());
        let verdict = match role {
            Role::Sitemap => Ok(()),
            Role::Link => self.scope.read().judge(&to, lease.depth()),
            Role::Seed if self.scope.read().is_excluded(&to) => Err(Dropped::Pattern),
            Role::Seed => Ok(()),
        };
        if let Err(why) = verdict {
            harvest.drop_links(why, 1);
            return Ok(());
        }
        if role == Role::Seed && domain(here) == domain(there) && self.scope.read().reaches(here) {
            self.scope.widen(std::slice::from_ref(&target)).await?;
        } else if role == Role::Seed
            && !self.scope.read().reaches(there)
            && self.scope.read().bounds().max_depth != Some(0)
        {
            tracing::warn!(
                "the seed {from} redirects to {to}, outside the scope, so only that page is fetched; add it as a seed to crawl it"
            );
        }
        harvest.follow(target);
        Ok(())
    }
}

/// What an answer to a request for a robots.txt, or for a hop towards one, comes to.
pub(crate) async fn robots_findings(url: &Url, exchange: Exchange, claim: &mut Claim) -> Findings {
    let (body, mut reply) = (decode_body(&exchange, Rules::MAX_FILE_SIZE, claim).await, exchange.reply(url));
    if let Some(damage) = body.damage.filter(|_| exchange.response.status.is_success()) {
        reply = reply.broke_off(damage);
    }
    let error = reply.failure();
    let record = Record {
        kind: Kind::Robots,
        time: exchange.sent_at,
        status: error.is_none().then_some(exchange.response.status.as_u16()),
        error,
        body: body.bytes,
        truncated: body.is_truncated,
        exchange: Some(Box::new(exchange)),
        ..Record::new(url.as_str(), 0, Provenance::of(&[]))
    };
    Findings::new(reply.body(&record.body), Some(record))
}
