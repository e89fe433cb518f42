//! Reading a page as a browser would: its links, and what it asks of crawlers.

use std::borrow::Cow;
use std::ops::Range;

use encoding_rs::{Encoding, UTF_8};
use hashbrown::HashMap;
use robots_policy::{Agent, PageDirectives, rel_forbids_following};
use url::Url;

use crate::markup::{Tag, Token, Tokens};

const MOST_LINKS: usize = 100_000;

#[derive(Default)]
pub(crate) struct Page {
    /// Each distinct reference without its fragment, its place in the page, and whether it may be followed.
    references: HashMap<String, (usize, bool)>,
    pub(crate) links_over_limit: u64,
    base: Option<String>,
    canonical: Option<String>,
    pub(crate) directives: PageDirectives,
    pub(crate) noindex_ranges: Vec<Range<usize>>,
    /// The first charset that a meta tag names, and in the end the one that the page was read in.
    pub(crate) encoding: Option<&'static Encoding>,
}

/// The URL in `5; url='next.html'`.
fn refresh_target(content: &str) -> Option<&str> {
    let after_time = content.trim_start().strip_prefix(|c: char| c.is_ascii_digit() || c == '.')?;
    let rest = after_time.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.').trim_start();
    let rest = rest.strip_prefix([';', ',']).unwrap_or(rest).trim_start();
    let named = rest.split_at_checked(3).filter(|(word, _)| word.eq_ignore_ascii_case("url"));
    let target = named.and_then(|(_, rest)| rest.trim_start().strip_prefix('=')).unwrap_or(rest).trim_start();
    match target.chars().next()? {
        quote @ ('"' | '\'') => target[1..].split(quote).next(),
        _ => Some(target),
    }
}

/// The charset that a `Content-Type` names.
pub(crate) fn charset(content_type: &str) -> Option<&'static Encoding> {
    let lower = content_type.to_ascii_lowercase();
    let label = lower.split_once("charset")?.1.trim_start().strip_prefix('=')?.split(';').next()?;
    Encoding::for_label_no_replacement(label.trim().trim_matches(['"', '\'']).as_bytes())
}

impl Page {
    /// `content_type` is in lower case, and `directives` are those in the response's headers.
    pub(crate) fn read(body: &[u8], content_type: &str, agent: &Agent, directives: &PageDirectives) -> Self {
        let certain = Encoding::for_bom(body).map(|(encoding, _)| encoding).or(charset(content_type));
        let is_xhtml = content_type.starts_with("application/xhtml");
        let mut page = Self::read_in((body, is_xhtml), certain.unwrap_or(UTF_8), agent, directives);
        // A tag that could be read at all is not in UTF-16, whatever it says.
        let encoding = certain.or(page.encoding.map(Encoding::output_encoding)).unwrap_or(UTF_8);
        if certain.is_none() && encoding != UTF_8 {
            page = Self::read_in((body, is_xhtml), encoding, agent, directives);
        }
        Self { encoding: Some(encoding), ..page }
    }

    fn read_in(
        (body, is_xhtml): (&[u8], bool),
        encoding: &'static Encoding,
        agent: &Agent,
        directives: &PageDirectives,
    ) -> Self {
        if !encoding.is_ascii_compatible() {
            // Places in the converted text would not be places in the body.
            let converted =
                Self::read_in((encoding.decode(body).0.as_bytes(), is_xhtml), UTF_8, agent, directives);
            return Self { noindex_ranges: Vec::new(), ..converted };
        }
        let mut page = Self { directives: directives.clone(), ..Self::default() };
        let says = |comment: &[u8], word: &str| comment.trim_ascii().eq_ignore_ascii_case(word.as_bytes());
        for (token, place) in Tokens::new(body, is_xhtml) {
            match token {
                Token::Start(tag) if tag.is("noindex") => page.open_noindex(place.end..body.len()),
                Token::Start(tag) => page.take_in(tag, encoding, agent),
                Token::End(tag) if tag.is("noindex") => page.close_noindex(place.start),
                Token::Comment(text) if says(text, "noindex") => page.open_noindex(place.end..body.len()),
                Token::Comment(text) if says(text, "/noindex") => page.close_noindex(place.start),
                Token::End(_) | Token::Comment(_) => {}
            }
        }
        page
    }

    fn take_in(&mut self, tag: Tag<'_>, encoding: &'static Encoding, agent: &Agent) {
        let attribute = |name| {
            tag.attribute(name)
                .map(|raw| htmlize::unescape_attribute(encoding.decode_without_bom_handling(raw).0))
        };
        if tag.is("a") || tag.is("area") {
            if let Some(reference) = attribute("href") {
                self.link(&reference, !attribute("rel").is_some_and(|rel| rel_forbids_following(&rel)));
            }
        } else if tag.is("frame") || tag.is("iframe") {
            attribute("src").inspect(|reference| self.link(reference, true));
        } else if tag.is("base") && self.base.is_none() {
            self.base = attribute("href").map(String::from);
        } else if tag.is("link") && self.canonical.is_none() {
            let is_canonical = |rel: &Cow<'_, str>| {
                rel.split_ascii_whitespace().any(|word| word.eq_ignore_ascii_case("canonical"))
            };
            self.canonical =
                attribute("rel").filter(is_canonical).and_then(|_| attribute("href")).map(String::from);
        } else if tag.is("meta") {
            let content = attribute("content").unwrap_or_default();
            self.encoding =
                self.encoding.or(tag.attribute("charset").and_then(Encoding::for_label_no_replacement));
            attribute("name").inspect(|name| self.directives.read_meta(agent, name, &content));
            match attribute("http-equiv").unwrap_or_default().trim().to_ascii_lowercase().as_str() {
                "refresh" => self.refresh(&content),
                "content-type" => self.encoding = self.encoding.or(charset(&content)),
                _ => {}
            }
        }
    }

    /// Takes in a meta refresh, or a `Refresh` header.
    pub(crate) fn refresh(&mut self, content: &str) {
        refresh_target(content).inspect(|target| self.link(target, true));
    }

    fn link(&mut self, reference: &str, may_follow: bool) {
        let (reference, place) = (reference.split('#').next().unwrap_or_default(), self.references.len());
        if place >= MOST_LINKS && !self.references.contains_key(reference) {
            self.links_over_limit += 1;
        } else {
            self.references.entry_ref(reference).or_insert((place, false)).1 |= may_follow;
        }
    }

    /// A range inside another is part of it.
    fn open_noindex(&mut self, rest: Range<usize>) {
        let is_new = self.noindex_ranges.last().is_none_or(|last| last.end <= rest.start);
        self.noindex_ranges.extend(is_new.then_some(rest));
    }

    fn close_noindex(&mut self, at: usize) {
        if let Some(range) = self.noindex_ranges.last_mut() {
            range.end = range.end.min(at).max(range.start);
        }
    }

    /// A query is escaped in the page's charset, as a browser does.
    fn resolve(&self, base: &Url, reference: &str) -> Option<Url> {
        let encoding = self.encoding.unwrap_or(UTF_8);
        let encode: &dyn Fn(&str) -> Cow<'_, [u8]> = &|query| encoding.encode(query).0;
        Url::options()
            .base_url(Some(base))
            .encoding_override((encoding != UTF_8).then_some(encode))
            .parse(reference)
            .ok()
    }

    fn base<'a>(&self, url: &'a Url) -> Cow<'a, Url> {
        self.base.as_ref().and_then(|base| self.resolve(url, base)).map_or(Cow::Borrowed(url), Cow::Owned)
    }

    pub(crate) fn canonical(&self, url: &Url) -> Option<Url> {
        self.resolve(&self.base(url), self.canonical.as_ref()?)
    }

    /// The links of the page at `url` in their order, each with whether its `rel` lets it be followed.
    pub(crate) fn links(&self, url: &Url) -> impl Iterator<Item = (Option<Url>, bool)> {
        let mut references: Vec<_> = self.references.iter().collect();
        references.sort_unstable_by_key(|(_, (place, _))| place);
        let base = self.base(url);
        references
            .into_iter()
            .map(move |(reference, &(_, may_follow))| (self.resolve(&base, reference), may_follow))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(body: &[u8], content_type: &str) -> Page {
        Page::read(body, content_type, &Agent::new("mybot").unwrap(), &PageDirectives::default())
    }

    fn links(body: &[u8], content_type: &str) -> Vec<String> {
        let (page, url) = (read(body, content_type), Url::parse("http://h/d/p").unwrap());
        page.links(&url)
            .filter(|link| link.1)
            .map(|link| link.0.unwrap().as_str().replace("http://h", ""))
            .collect()
    }

    #[test]
    fn links_are_those_that_a_browser_sees() {
        for (html, expected) in [
            (
                "<A HREF=a#x><a href=' a'><area href=/b><frame src=c><iframe src=//h/e></iframe>",
                &["/d/a", "/d/a", "/b", "/d/c", "/e"][..],
            ),
            ("<a href=a><base href=/x/><base href=/y/>", &["/x/a"]),
            ("<a href='?a=1&amp;b=2&copy=3&#38;&eacute;'>", &["/d/p?a=1&b=2&copy=3&%C3%A9"]),
            (
                "<!-- <a href=a> --><script>'<a href=b>'</script><style><a href=c></style><textarea><a href=d></textarea>",
                &[],
            ),
            (
                "<meta http-equiv=Refresh content=\"5; URL = 'next' \"><meta http-equiv=refresh content=5>",
                &["/d/next"],
            ),
            ("<meta http-equiv=refresh content='0,urls.html'>", &["/d/urls.html"]),
            ("<a rel='UGC' href=a><a rel=nofollow href=b><a href=b><img src=c><link href=d>", &["/d/b"]),
        ] {
            assert_eq!(links(html.as_bytes(), ""), expected, "{html}");
        }
    }

    #[test]
    fn only_in_xhtml_does_a_script_close_itself() {
        let html = b"<script src='s'/><a href='a'/>";
        assert_eq!((links(html, "application/xhtml+xml").len(), links(html, "text/html").len()), (1, 0));
    }

    #[test]
    fn the_charset_comes_from_the_bom_then_the_header_then_the_page() {
        let cyrillic = ["/d/%D1%8F?%FF"];
        assert_eq!(links(b"<a href=\xff?\xff><meta charset=windows-1251>", ""), cyrillic);
        assert_eq!(
            links(
                b"<meta http-equiv=content-type content='text/html; Charset=cp1251'><a href=\xff?\xff>",
                "text/html"
            ),
            cyrillic
        );
        assert_eq!(
            links(b"<meta charset=utf-8><a href=\xff?\xff>", "text/html;charset=\"windows-1251\""),
            cyrillic
        );
        let utf16: Vec<u8> = "\u{feff}<a href=я?я>".encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(links(&utf16, "text/html; charset=latin1"), ["/d/%D1%8F?%D1%8F"]);
    }

    #[test]
    fn directives_and_noindex_ranges_are_reported() {
        let html = "<meta name=MyBot content=noarchive><link rel=Canonical href=/c>\
                    a<noindex>b<a href=in></a></noindex>c<!--noindex-->d<!-- /noindex -->e<noindex>f";
        let page = read(html.as_bytes(), "");
        assert_eq!(
            page.noindex_ranges.iter().map(|range| &html[range.clone()]).collect::<Vec<_>>(),
            ["b<a href=in></a>", "d", "f"]
        );
        assert!(page.directives.noarchive && !page.directives.noindex);
        assert_eq!(page.canonical(&"http://h/".parse().unwrap()).unwrap().as_str(), "http://h/c");
        assert_eq!(links(html.as_bytes(), ""), ["/d/in"]);
    }

    #[test]
    fn links_past_the_limit_are_counted_and_not_kept() {
        let page = read(
            (0..MOST_LINKS + 7).map(|n| format!("<a href={n}></a>")).collect::<String>().as_bytes(),
            "text/html",
        );
        assert_eq!((page.references.len(), page.links_over_limit), (MOST_LINKS, 7));
    }
}
