//! Reading a sitemap: XML, an index, RSS, Atom or plain text, gzipped or not. Its content decides, not its labels.

mod xml;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::Read;
use std::time::SystemTime;

use encoding_rs::{Encoding, UTF_8};
use percent_encoding::percent_encode_byte;
pub(crate) use xml::Listed;

use super::charset;
use crate::fetch::gunzip::{GZIP, Gunzip};

/// The protocol's limits.
pub(crate) const LARGEST_SITEMAP: usize = 50 << 20;
const MOST_URLS: usize = 50_000;
/// A gzipped or UTF-16 body is known by this many bytes of its start.
const SNIFFED: usize = 256 << 10;
/// A plain text is a sitemap if it has nothing but URLs in this many lines.
const SNIFFED_LINES: usize = 20;

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Sitemap {
    /// As they are written, so perhaps relative.
    pub(crate) pages: Vec<String>,
    pub(crate) sitemaps: Vec<String>,
    /// By an entry's kind and its place among those.
    modified: BTreeMap<(Listed, usize), SystemTime>,
    pub(crate) over_limit: u64,
    /// Why some of it may be missing. What was read stands.
    pub(crate) damage: Option<String>,
}

/// Up to `most` bytes of a body, unzipped if need be, and why they end early.
fn unzip(body: &[u8], most: usize) -> (Cow<'_, [u8]>, Option<std::io::Error>) {
    if !body.starts_with(&GZIP) {
        return (body.into(), None);
    }
    let mut plain = Vec::new();
    let read = Gunzip::new(body).take(most as u64).read_to_end(&mut plain);
    (plain.into(), read.err())
}

/// The text without any BOM, in a charset in which ASCII is itself.
fn with_ascii_markup(plain: &[u8]) -> (Cow<'_, [u8]>, &'static Encoding) {
    match Encoding::for_bom(plain) {
        Some((encoding, length)) if encoding == UTF_8 => (plain[length..].into(), UTF_8),
        Some((encoding, _)) => (encoding.decode(plain).0.into_owned().into_bytes().into(), UTF_8),
        None => (plain.into(), charset::of_xml_declaration(plain).unwrap_or(UTF_8)),
    }
}

/// A byte that is not UTF-8 is escaped as it is, which is how its server most likely knows it.
fn decode_url(bytes: &[u8], encoding: &'static Encoding) -> String {
    if encoding != UTF_8 {
        return encoding.decode_without_bom_handling(bytes).0.into_owned();
    }
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().copied().map(percent_encode_byte));
    }
    text
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let all = text.split(|byte| matches!(byte, b'\n' | b'\r')).map(<[u8]>::trim_ascii);
    all.filter(|line| !line.is_empty() && !line.starts_with(b"#"))
}

fn is_absolute(line: &[u8]) -> bool {
    let starts_with =
        |start: &str| line.get(..start.len()).is_some_and(|it| it.eq_ignore_ascii_case(start.as_bytes()));
    starts_with("http://") || starts_with("https://")
}

/// A date or a time in the W3C's form. One with no zone is taken for UTC.
fn read_time(text: &str) -> Option<SystemTime> {
    let in_utc = || jiff::tz::Offset::UTC.to_timestamp(text.parse().ok()?).ok();
    text.parse::<jiff::Timestamp>().ok().or_else(in_utc)?.try_into().ok()
}

impl Sitemap {
    fn listed(&self, kind: Listed) -> &[String] {
        if kind == Listed::Page { &self.pages } else { &self.sitemaps }
    }

    /// Its entries of one kind, each with when it is said to have last changed.
    pub(crate) fn entries(&self, kind: Listed) -> impl Iterator<Item = (&str, Option<SystemTime>)> {
        let places = self.listed(kind).iter().enumerate();
        places.map(move |(place, url)| (url.as_str(), self.modified.get(&(kind, place)).copied()))
    }

    fn date_last(&mut self, kind: Listed, time: &str) {
        if let (Some(last), Some(time), 0) =
            (self.listed(kind).len().checked_sub(1), read_time(time), self.over_limit)
        {
            self.modified.insert((kind, last), time);
        }
    }

    /// Whether a body, or its start, is a sitemap or a feed.
    pub(crate) fn is_one(body: &[u8]) -> bool {
        let (plain, _) = unzip(body, SNIFFED);
        let is_utf16 = Encoding::for_bom(&plain).is_some_and(|(encoding, _)| encoding != UTF_8);
        let (text, _) = with_ascii_markup(if is_utf16 { &plain[..plain.len().min(SNIFFED)] } else { &plain });
        if !is_absolute(text.trim_ascii_start()) {
            return xml::has_the_root_of_one(&text);
        }
        // The last line may be cut short.
        let mut first_lines = lines(&text).take(SNIFFED_LINES);
        first_lines.all(|line| {
            (is_absolute(line) || b"https://".starts_with(line))
                && !line.contains(&b'\t')
                && !line.contains(&b'<')
        })
    }

    /// The most bytes that reading this body can take: its text, and then its URLs.
    pub(crate) fn memory_to_read(body: &[u8]) -> usize {
        2 * if body.starts_with(&GZIP) { LARGEST_SITEMAP } else { body.len() }
    }

    pub(crate) fn read(body: &[u8]) -> Self {
        let (plain, zip_error) = unzip(body, LARGEST_SITEMAP + 1);
        let (text, encoding) = with_ascii_markup(&plain[..plain.len().min(LARGEST_SITEMAP)]);
        let (mut sitemap, mut is_whole, mut other_lines) = (Self::default(), true, 0);
        if text.trim_ascii_start().starts_with(b"<") || xml::has_the_root_of_one(&text) {
            is_whole = xml::read(&text, &|bytes| decode_url(bytes, encoding), &mut |found| match found {
                xml::Found::Url(url, kind) => sitemap.push(url, kind),
                xml::Found::Modified(time, kind) => sitemap.date_last(kind, &time),
            });
        } else {
            for line in lines(&text) {
                match line {
                    _ if is_absolute(line) || line.starts_with(b"/") => {
                        sitemap.push(decode_url(line, encoding), Listed::Page)
                    }
                    _ => other_lines += 1,
                }
            }
        }
        sitemap.damage = match zip_error {
            _ if plain.len() > LARGEST_SITEMAP => {
                Some("the sitemap is over 50 MiB, and the rest was not read".into())
            }
            _ if sitemap.over_limit > 0 => {
                Some("the sitemap has over 50,000 URLs, and the rest were dropped".into())
            }
            Some(error) => Some(format!("the sitemap is not valid gzip: {error}")),
            None if other_lines > 0 => {
                Some(format!("the sitemap is malformed: {other_lines} of its lines are no URL"))
            }
            None => (!is_whole)
                .then(|| "the sitemap is malformed: it has no root element, or ends within it".into()),
        };
        sitemap
    }

    fn push(&mut self, url: String, kind: Listed) {
        match kind {
            _ if self.pages.len() + self.sitemaps.len() >= MOST_URLS => self.over_limit += 1,
            Listed::Sitemap => self.sitemaps.push(url),
            Listed::Page => self.pages.push(url),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io;

    use super::*;

    fn gzip(plain: impl Read) -> Vec<u8> {
        let mut packed = Vec::new();
        flate2::read::GzEncoder::new(plain, flate2::Compression::fast()).read_to_end(&mut packed).unwrap();
        packed
    }

    #[test]
    fn every_form_of_sitemap_gives_its_urls() {
        let xml = "<?xml version='1.0' encoding='UTF-8'?>\r\n<s:urlset xmlns:s='any'><s:url><s:loc>\n http://h/é?a&amp;b </s:loc>\
                   <image><loc>http://h/i</loc></image></s:url><URL><LOC><![CDATA[http://h/2]]></LOC></URL></s:urlset>";
        let latin = xml.replace("UTF-8", "ISO-8859-1");
        for form in [
            xml.as_bytes().to_vec(),
            format!("\u{feff}\n\n{}", xml.replace("&amp;", "&")).into_bytes(),
            gzip(xml.replace("&amp;", "&#x26;").as_bytes()),
            encoding_rs::WINDOWS_1252.encode(&latin).0.into_owned(),
            format!("\u{feff}{xml}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
            gzip("\u{feff}http://h/é?a&b\r\n\r\n http://h/2".as_bytes()),
        ] {
            assert!(Sitemap::is_one(&form));
            assert_eq!(
                Sitemap::read(&form),
                Sitemap { pages: vec!["http://h/é?a&b".into(), "http://h/2".into()], ..Sitemap::default() }
            );
        }
        assert_eq!(
            Sitemap::read(b"<sitemapindex><sitemap><loc>http://h/m</loc></sitemap></sitemapindex>").sitemaps,
            ["http://h/m"]
        );
    }

    #[test]
    fn feeds_give_their_items_and_broken_xml_gives_all_that_can_be_read() {
        let long_comment = format!("<!--{}--><?xml version='1.0' encoding='latin1'?>", "x".repeat(500_000));
        let entries = "<url><loc>/1</loc></url><url><loc>/2</loc></url>";
        for xml in [
            "<rss><channel><link>no</link><image><url>no</url></image><item><title>A</title><link>/1</link></item>\
             <item><atom:link rel='self' href='no'/><description><![CDATA[<link>no</link>]]></description><guid>http://h/2</guid></item>\
             <item><guid isPermaLink='false'>http://no</guid></item></channel></rss>".to_owned(),
            "<feed><link href='no'/><entry><link rel='edit' href='no'/><link href='/1'/></entry>\
             <entry><source><link href='no'/></source><link rel='alternate' href='/2'></link></entry></feed>".to_owned(),
            "<rdf:RDF><channel><link>no</link></channel><item><link>/1</link></item><item><link>/2</link></item></rdf:RDF>".to_owned(),
            format!("{long_comment}<urlset>{entries}</urlset>"),
            format!("Warning: in <b>map.php</b><br />\n<urlset>{entries}</urlset><script>x</script>"),
            "<urlset><url><loc>/1</loc><title>a < b <br> c</i></title></url></url><url><loc>/2</loc></url></urlset>".to_owned(),
            "<urlset><url><loc>/1<lastmod>2020</url><url><lastmod>2020</lastmod></url><url> /2 </url></urlset>".to_owned(),
            "<urlset><loc>/1</loc><url><image:image><image:loc>no</image:loc></image:image><loc><b>/2</b></loc></urlset>".to_owned(),
        ] {
            let sitemap = Sitemap::read(xml.replace("http://h/2", "http:/2").as_bytes());
            let pages: Vec<_> = sitemap.pages.iter().map(|page| page.trim_start_matches("http:")).collect();
            assert!(Sitemap::is_one(xml.as_bytes()), "{xml:.200}");
            assert_eq!((pages, sitemap.damage), (vec!["/1", "/2"], None), "{xml:.200}");
        }
        let cut = Sitemap::read(b"<urlset><url><loc>/th\xe9</loc></url><url><loc>/cut-sh");
        assert!(cut.pages == ["/th%E9"] && cut.damage.is_some());
    }

    #[test]
    fn other_content_is_no_sitemap() {
        for body in [
            "",
            "<html><feed>",
            "<!doctype html><p><rss>",
            "<svg><rdf:RDF>",
            "http://h/ is ours.\nWelcome.",
            "{\"a\": \"<urlset>\"}",
        ] {
            assert!(!Sitemap::is_one(body.as_bytes()), "{body}");
        }
    }

    #[test]
    fn bombs_meet_their_limits() {
        let entities = b"<!DOCTYPE u [<!ENTITY a 'xx'><!ENTITY b '&a;&a;'>]><urlset><url><loc>http://h/&b;</loc></url></urlset>";
        assert_eq!(Sitemap::read(entities).pages, ["http://h/&b;"]);
        let many = Sitemap::read("http://h/\n".repeat(MOST_URLS + 2).as_bytes());
        assert_eq!((many.pages.len(), many.over_limit), (MOST_URLS, 2));
        let large = Sitemap::read(&gzip(b"http://h/\n".chain(io::repeat(b' ').take(51 << 20))));
        assert!(large.pages.len() == 1 && large.damage.unwrap().contains("50 MiB"));
    }
}
