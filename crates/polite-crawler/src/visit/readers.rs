//! The crawler's readers of pages and sitemaps, for those who fetch with a client of their own.

use std::time::SystemTime;

use http::HeaderMap;
use http::header::CONTENT_TYPE;
use robots_policy::{Agent, PageDirectives};
use url::Url;

use super::harvest::BYTES_FROM_A_PAGE;
use crate::read::html::{Page, Source};
use crate::read::sitemap::{Listed, Sitemap};
use crate::record::describe::directives_of;
use crate::record::link::{Link, shown_target};

/// What [`read_page`] finds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PageContents {
    /// Its title.
    pub title: Option<String>,
    /// Its links, in order. Those that are http or https, and that no `nofollow` binds, are `followed`.
    pub links: Vec<Link>,
    /// The URL that its tags call canonical.
    pub canonical: Option<Url>,
    /// What its meta tags and headers ask of the agent.
    pub directives: PageDirectives,
}

/// Reads a decompressed body as HTML, in its charset, as a browser would.
///
/// ```
/// # use polite_crawler::polite_frontier::robots_policy::Agent;
/// let (url, agent) = ("https://example.com/a/".parse()?, Agent::new("mybot")?);
/// let page = polite_crawler::read_page(&url, &Default::default(), b"<a href=b>Next &gt;</a>", &agent);
/// assert_eq!((&*page.links[0].url, &*page.links[0].text), ("https://example.com/a/b", "Next >"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn read_page(url: &Url, headers: &HeaderMap, body: &[u8], agent: &Agent) -> PageContents {
    let content_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let (content_type, directives) =
        (&content_type.trim().to_ascii_lowercase(), &directives_of(headers, agent));
    let page =
        Page::read(Source { wants_anchors: true, ..Source::new(url, body, content_type, agent, directives) });
    let (base, mut links, mut bytes) = (page.base(url), Vec::new(), 0);
    for anchor in page.anchors.iter().flat_map(|anchors| anchors.iter()) {
        let (reference, may_follow) = page.links.get(anchor.link);
        let target = page.resolve(&base, reference);
        let is_http = target.as_ref().is_some_and(|url| matches!(url.scheme(), "http" | "https"));
        let (url, followed) =
            (shown_target(target.as_ref(), reference), is_http && may_follow && !page.directives.nofollow);
        bytes += url.len();
        if bytes > BYTES_FROM_A_PAGE {
            break;
        }
        links.push(Link { url, text: anchor.text.clone(), rel: anchor.rel.clone(), followed });
    }
    PageContents { links, canonical: page.canonical(url), title: page.title, directives: page.directives }
}

/// What [`read_sitemap`] finds. Each URL comes with when it is said to have last changed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SitemapContents {
    /// The pages that it lists.
    pub pages: Vec<(Url, Option<SystemTime>)>,
    /// The sitemaps that it lists, if it is an index.
    pub sitemaps: Vec<(Url, Option<SystemTime>)>,
    /// Why some of it may be missing.
    pub damage: Option<String>,
}

/// Reads a sitemap, an index, RSS, Atom or a list of URLs, gzipped or not. `None` if the body is none of them.
pub fn read_sitemap(url: &Url, body: &[u8]) -> Option<SitemapContents> {
    let sitemap = Sitemap::is_one(body).then(|| Sitemap::read(body))?;
    let resolved = |kind| {
        sitemap.entries(kind).filter_map(|(listed, time)| Some((url.join(listed).ok()?, time))).collect()
    };
    Some(SitemapContents {
        pages: resolved(Listed::Page),
        sitemaps: resolved(Listed::Sitemap),
        damage: sitemap.damage.clone(),
    })
}
