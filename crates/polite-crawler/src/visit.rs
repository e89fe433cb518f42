//! One lease: fetching its URL, and working out the record, the reply and the links that follow.

use futures::FutureExt;
use http::HeaderMap;
use http::header::{CONTENT_TYPE, LINK, REFRESH, USER_AGENT};
use polite_frontier::{Lease, PageLease, Reply, Request};
use robots_policy::{Answer, Rules};
use url::Url;

use crate::client::{Exchange, Fault};
use crate::error::Result;
use crate::html::{Page, charset};
use crate::record::digest;
use crate::scope::{Territory, domain};
use crate::sitemap::{LARGEST_SITEMAP, Sitemap};
use crate::trail::{Role, Trail};
use crate::{Crawler, Dropped, Kind, Record, Summary};

/// The protocol lets no index name another, but sites do.
const DEEPEST_INDEX: u32 = 4;

pub(crate) struct Visit {
    lease: Lease,
    reply: Reply,
    /// `None` if there is nothing to tell yet.
    pub(crate) record: Option<Record>,
    links: Vec<Request>,
    /// Only its dropped links are filled in.
    pub(crate) tally: Summary,
}

impl Visit {
    pub(crate) fn is_page(&self) -> bool {
        matches!(self.lease, Lease::Page(_))
    }

    pub(crate) fn finish(self) -> impl Future<Output = Result<(), polite_frontier::Error>> {
        match self.lease {
            Lease::Robots(lease) => lease.finish(self.reply).left_future(),
            Lease::Page(lease) => lease.finish(self.reply, self.links).right_future(),
        }
    }
}

/// The links of one page, sorted into those to follow and those to drop.
#[derive(Default)]
struct Harvest {
    links: Vec<Request>,
    tally: Summary,
}

impl Harvest {
    fn offer(
        &mut self,
        url: Option<Url>,
        judge: impl FnOnce(&Url) -> Result<(), Dropped>,
        dress: impl FnOnce(Request) -> Request,
    ) {
        let url = url.filter(|url| matches!(url.scheme(), "http" | "https")).ok_or(Dropped::Invalid);
        match url.and_then(|url| judge(&url).map(|()| url)) {
            Ok(url) => self.links.push(dress(url.into())),
            Err(why) => self.tally.count_dropped(why, 1),
        }
    }
}

/// A URL that a site gave us, as it is shown.
fn shown(url: Url) -> Option<String> {
    Request::from(url).url().ok()
}

fn canonical_header(headers: &HeaderMap, url: &Url) -> Option<Url> {
    let mut links =
        headers.get_all(LINK).iter().filter_map(|value| value.to_str().ok()).flat_map(|list| list.split('<'));
    links.find_map(|link| {
        let (target, parameters) = link.split_once('>')?;
        url.join(target)
            .ok()
            .filter(|_| parameters.to_ascii_lowercase().replace(['"', ' '], "").contains("rel=canonical"))
    })
}

impl Crawler {
    pub(crate) async fn fetch(&self, lease: &Lease, limit: usize) -> Result<Exchange, Fault> {
        let mut headers =
            if let Lease::Page(lease) = lease { lease.conditional_headers() } else { HeaderMap::new() };
        headers.insert(USER_AGENT, self.0.user_agent.clone());
        let is_exempt = self.territory().exempt.contains(lease.url().host_str().unwrap_or_default());
        tokio::select! {
            biased;
            // First, so that a process that was frozen past its lease sends nothing when it thaws.
            () = lease.expired() => Err(Fault::Passing("its lease ran out".into())),
            fetched = self.0.client.get(lease.url(), headers, limit, is_exempt) => fetched,
        }
    }

    pub(crate) async fn visit(&self, lease: Lease) -> Result<Visit> {
        let mut harvest = Harvest::default();
        let (reply, record) = match &lease {
            Lease::Robots(robots) => {
                let (reply, record) = self.read_robots(&lease).await;
                if let Some(record) =
                    record.as_ref().filter(|it| it.status.map(Answer::of_status) == Some(Answer::Rules))
                {
                    self.queue_sitemaps(robots.robots_url(), record).await?;
                }
                (reply, record)
            }
            Lease::Page(page) => self.read_page(&lease, page, &mut harvest).await?,
        };
        Ok(Visit { lease, reply, record, links: harvest.links, tally: harvest.tally })
    }

    pub(crate) async fn read_robots(&self, lease: &Lease) -> (Reply, Option<Record>) {
        let exchange = match self.fetch(lease, Rules::MAX_FILE_SIZE).await {
            Ok(exchange) => exchange,
            Err(fault) => return (fault.reply(), None),
        };
        let (body, mut reply) = (exchange.body(Rules::MAX_FILE_SIZE), exchange.reply(lease.url()));
        if let Some(damage) = body.damage.filter(|_| exchange.response.status.is_success()) {
            reply = reply.broke_off(damage);
        }
        let mut record = Record::new(lease.url().as_str(), 0, Trail::of(&[]));
        (record.kind, record.time, record.error) = (Kind::Robots, exchange.sent_at, reply.failure());
        record.status = record.error.is_none().then_some(exchange.response.status.as_u16());
        (record.body, record.truncated, record.exchange) =
            (body.bytes, body.is_truncated, Some(Box::new(exchange)));
        (reply.body(&record.body), Some(record))
    }

    /// Before the robots.txt is finished, so that a crash cannot come between them.
    async fn queue_sitemaps(&self, robots_url: &Url, file: &Record) -> Result<()> {
        let is_wanted = |territory: &Territory| {
            territory.reads_sitemaps() && territory.reaches(robots_url.host_str().unwrap_or_default())
        };
        if !is_wanted(&self.territory()) {
            return Ok(());
        }
        let (rules, trail) =
            (Rules::parse(&file.body, self.frontier().agent()), Role::Sitemap.found_on(robots_url.as_str()));
        let sitemaps: Vec<_> =
            rules.sitemaps(robots_url).map(|url| Request::from(url).data(&trail)).collect();
        if !sitemaps.is_empty() {
            self.frontier().add(sitemaps).await?;
        }
        Ok(())
    }

    async fn read_page(
        &self,
        lease: &Lease,
        page: &PageLease,
        harvest: &mut Harvest,
    ) -> Result<(Reply, Option<Record>)> {
        let (url, mut trail) = (page.url(), Trail::of(page.data()));
        // A sitemap may have been queued as a seed before its robots.txt named it.
        if trail.role == Role::Seed
            && page.rules().sitemaps(url).any(|sitemap| sitemap == *url)
            && self.territory().reads_sitemaps()
        {
            trail.role = Role::Sitemap;
        }
        // An exclusion that is added on resume, to get out of a trap, binds what is queued already.
        if trail.role == Role::Link && self.territory().is_excluded(url) {
            harvest.tally.count_dropped(Dropped::Pattern, 1);
            return Ok((Reply::refused("it was queued before a pattern excluded it"), None));
        }
        let limit = if trail.role == Role::Sitemap { LARGEST_SITEMAP } else { self.0.limits.max_body };
        let fetched = self.fetch(lease, limit).await;
        let reply = fetched.as_ref().map_or_else(Fault::reply, |exchange| exchange.reply(url));
        if page.will_retry(&reply) {
            tracing::debug!("{url} will be tried again: {}", reply.failure().unwrap_or_default());
            return Ok((reply, None));
        }
        let mut record = Record { error: reply.failure(), ..Record::new(url.as_str(), page.depth(), trail) };
        record.content_signal = page.rules().content_signal().map(str::to_owned);
        record.content_usage = page.rules().content_usage().map(str::to_owned);
        let Ok(exchange) = fetched else { return Ok((reply, Some(record))) };
        record.time = exchange.sent_at;
        if record.error.is_none() {
            self.describe(&mut record, &exchange, url, limit);
            if let Some(target) = page.redirect(&reply) {
                record.redirect = target.url().ok();
                self.follow_redirect(page, trail.role, target, harvest).await?;
            } else if exchange.response.status.is_success() && trail.role == Role::Sitemap {
                let body = record.body.clone();
                let sitemap =
                    tokio::task::spawn_blocking(move || Sitemap::read(&body)).await.unwrap_or_default();
                record.error = record.error.or(sitemap.damage.clone());
                self.harvest_sitemap(page, sitemap, harvest);
            } else if exchange.response.status.is_success() {
                self.harvest_page(page, &mut record, &exchange, harvest);
            }
        }
        record.exchange = Some(Box::new(exchange));
        Ok((reply, Some(record)))
    }

    /// Fills in what any answer has, whatever its status and type.
    fn describe(&self, record: &mut Record, exchange: &Exchange, url: &Url, limit: usize) {
        let (body, headers) = (exchange.body(limit), &exchange.response.headers);
        record.status = Some(exchange.response.status.as_u16());
        record.error = body.damage.or_else(|| {
            body.is_truncated.then(|| format!("the body is over the limit of {limit} bytes, and was cut off"))
        });
        record.digest = (record.status != Some(304)).then(|| digest(&[&body.bytes]));
        (record.body, record.truncated) = (body.bytes, body.is_truncated);
        record.canonical = canonical_header(headers, url).and_then(shown);
        for value in headers.get_all("x-robots-tag") {
            record
                .directives
                .read_header(self.frontier().agent(), &String::from_utf8_lossy(value.as_bytes()));
        }
        let content_type = content_type(exchange);
        let is_text = content_type.starts_with("text/")
            || ["/json", "+json", "/xml", "+xml", "script"].iter().any(|it| content_type.contains(it));
        record.encoding = charset(&content_type).or(is_text.then_some(encoding_rs::UTF_8));
    }

    fn harvest_page(
        &self,
        lease: &PageLease,
        record: &mut Record,
        exchange: &Exchange,
        harvest: &mut Harvest,
    ) {
        let content_type = content_type(exchange);
        let essence = content_type.split([';', ',']).next().unwrap_or_default().trim();
        let is_html = matches!(essence, "text/html" | "application/xhtml+xml")
            || essence.is_empty() && record.body.trim_ascii_start().starts_with(b"<");
        if !is_html {
            return;
        }
        let mut page = Page::read(&record.body, &content_type, self.frontier().agent(), &record.directives);
        exchange
            .response
            .headers
            .get(REFRESH)
            .and_then(|value| value.to_str().ok())
            .inspect(|value| page.refresh(value));
        let (territory, trail) = (self.territory(), Role::Link.found_on(lease.url().as_str()));
        for (url, may_follow) in page.links(lease.url()) {
            let judge = |url: &Url| match may_follow && !page.directives.nofollow {
                true => territory.judge(url, lease.depth().saturating_add(1)),
                false => Err(Dropped::Nofollow),
            };
            harvest.offer(url, judge, |link| link.data(&trail));
        }
        harvest.tally.count_dropped(Dropped::TooManyLinks, page.links_over_limit);
        record.canonical = record.canonical.take().or_else(|| page.canonical(lease.url()).and_then(shown));
        (record.directives, record.noindex_ranges, record.encoding) =
            (page.directives, page.noindex_ranges, page.encoding);
    }

    /// A sitemap's depth is how many indexes led to it.
    fn harvest_sitemap(&self, lease: &PageLease, sitemap: Sitemap, harvest: &mut Harvest) {
        let (territory, from) = (self.territory(), lease.url().as_str());
        let (as_link, as_sitemap) = (Role::Link.found_on(from), Role::Sitemap.found_on(from));
        for url in &sitemap.pages {
            harvest.offer(
                url.parse().ok(),
                |url| territory.judge(url, 1),
                |link| link.depth(1).data(&as_link),
            );
        }
        for url in &sitemap.sitemaps {
            let judge = |_: &Url| if lease.depth() < DEEPEST_INDEX { Ok(()) } else { Err(Dropped::TooDeep) };
            harvest.offer(lease.url().join(url).ok(), judge, |link| link.data(&as_sitemap));
        }
        harvest.tally.count_dropped(Dropped::TooManyLinks, sitemap.over_limit);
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
            harvest.links.push(target);
            return Ok(());
        };
        let (here, there) = (from.host_str().unwrap_or_default(), to.host_str().unwrap_or_default());
        let verdict = match role {
            Role::Sitemap => Ok(()),
            Role::Link => self.territory().judge(&to, lease.depth()),
            Role::Seed if self.territory().is_excluded(&to) => Err(Dropped::Pattern),
            Role::Seed => Ok(()),
        };
        if let Err(why) = verdict {
            harvest.tally.count_dropped(why, 1);
            return Ok(());
        }
        if role == Role::Seed && domain(here) == domain(there) && self.territory().reaches(here) {
            self.widen(std::slice::from_ref(&target)).await?;
        } else if role == Role::Seed
            && !self.territory().reaches(there)
            && self.territory().bounds.max_depth != Some(0)
        {
            tracing::warn!(
                "the seed {from} redirects to {to}, outside the scope, so only that page is fetched; add it as a seed to crawl it"
            );
        }
        harvest.links.push(target);
        Ok(())
    }
}

fn content_type(exchange: &Exchange) -> String {
    String::from_utf8_lossy(exchange.response.headers.get(CONTENT_TYPE).map_or(&[], |value| value.as_bytes()))
        .trim()
        .to_ascii_lowercase()
}
