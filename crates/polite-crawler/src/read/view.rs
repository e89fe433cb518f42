//! What a reader gets of a page: its title, its visible text, and where its links and images lead.
//!
//! Both the watch for changes and the detector of traps judge a page by this.

use std::borrow::Cow;

use jiff::Timestamp;
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::clock::{Clock, Precision, find_clocks};
use super::markup::{Tag, Token};
use super::target::Target;

/// A page with scripts that shows fewer bytes of text than this, and no link or image, is only a shell for them.
const LEAST_TEXT: usize = 24;

const USUAL_PAGE: usize = 64 << 10;

/// What the text after a tag is.
#[derive(Clone, Copy, Default, PartialEq)]
enum Role {
    #[default]
    Prose,
    Code,
    /// It is in a control of a form.
    Choice,
    /// It is in DokuWiki's trail of the pages that this visitor has seen, which tells of the session and not of the page.
    Trail,
}

#[derive(Default)]
pub(crate) struct View {
    /// In the page's charset, with single spaces, and a line feed after each block.
    text: Vec<u8>,
    choices: Vec<u8>,
    /// Each ends in a line feed.
    links: String,
    images: Vec<String>,
    is_in_bdi: bool,
    role: Role,
    has_scripts: bool,
    is_in_noscript: bool,
    /// The bytes of the text that are neither the title nor advice to turn scripts on.
    shown: usize,
}

/// Tells whether a page has changed. It has one hash of all that a reader gets, and one more for each kind of clock
/// in it that leaves those clocks out. Part of the stored format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ViewDigest(Vec<u64>);

impl ViewDigest {
    pub(crate) fn of_hash(hash: u64) -> Self {
        Self(vec![hash])
    }

    pub(crate) fn matches(&self, other: &Self) -> bool {
        self.0.iter().any(|hash| other.0.contains(hash))
    }
}

#[inline(always)]
fn is_inline(tag: Tag<'_>) -> bool {
    tag.is("a")
        || tag.is("span")
        || tag.is("b")
        || tag.is("i")
        || tag.is("em")
        || tag.is("strong")
        || tag.is("time")
        || tag.is("sup")
}

/// Appends a run of text as a browser shows it, and a space.
fn append(out: &mut Vec<u8>, raw: &[u8]) {
    let text = if memchr::memchr(b'&', raw).is_some() {
        htmlize::unescape_bytes_in(raw, htmlize::Context::General)
    } else {
        Cow::Borrowed(raw)
    };
    let (start, mut length, mut was_a_space) = (out.len(), 0, true);
    out.resize(start + text.len() + 1, b' ');
    let room = &mut out[start..];
    // It has no branch, since where the spaces are cannot be predicted.
    for &byte in text.iter() {
        let is_a_space = byte <= b' ';
        room[length] = byte.max(b' ');
        length += usize::from(!(is_a_space & was_a_space));
        was_a_space = is_a_space;
    }
    room[length] = b' ';
    out.truncate(start + length + usize::from(!was_a_space));
}

impl View {
    /// With room for what most pages of this size show.
    pub(crate) fn for_a_body_of(bytes: usize) -> Self {
        let room = bytes.min(USUAL_PAGE);
        Self { text: Vec::with_capacity(room / 2), links: String::with_capacity(room / 8), ..Self::default() }
    }

    /// Takes in a token, and the text before it.
    #[inline(always)]
    pub(crate) fn pass(&mut self, before: &[u8], token: &Token<'_>) {
        match token {
            // The tokens within a template have been left out, so all of it is before its end.
            Token::End(tag) if tag.is("template") => {
                self.take_text(&before[..memchr::memchr(b'<', before).unwrap_or(before.len())])
            }
            _ => self.take_text(before),
        }
        let (&Token::Start(tag) | &Token::End(tag)) = token else { return };
        self.role = Role::Prose;
        if is_inline(tag) {
            if self.is_in_bdi && tag.attribute("class") == Some(b"breadcrumbs") {
                self.enter_the_trail();
            }
            return;
        }
        self.is_in_bdi = tag.is("bdi") && matches!(token, Token::Start(_));
        if let Some(space) = self.text.last_mut() {
            *space = b'\n';
        }
        match token {
            Token::Start(_) => self.open(tag),
            _ if tag.is("noscript") => self.is_in_noscript = false,
            _ if tag.is("title") => self.shown = self.shown.saturating_sub(before.trim_ascii().len()),
            _ => {}
        }
    }

    #[inline(always)]
    pub(crate) fn take_text(&mut self, text: &[u8]) {
        let text = text.trim_ascii();
        match self.role {
            _ if text.is_empty() => {}
            Role::Prose => {
                append(&mut self.text, text);
                self.shown += if self.is_in_noscript { 0 } else { text.len() };
            }
            Role::Choice => append(&mut self.choices, text),
            Role::Code | Role::Trail => {}
        }
    }

    #[inline(always)]
    fn open(&mut self, tag: Tag<'_>) {
        if tag.is("script") || tag.is("style") {
            self.has_scripts |= tag.is("script");
            self.role = Role::Code;
        } else if tag.is("option") || tag.is("textarea") {
            self.role = Role::Choice;
        } else if tag.is("noscript") {
            self.is_in_noscript = true;
        } else if tag.is("input") || tag.is("img") || tag.is("source") || tag.is("video") || tag.is("audio") {
            self.take_attributes(tag);
        }
    }

    fn enter_the_trail(&mut self) {
        self.role = Role::Trail;
        let without_separator = self.text.strip_suffix("•\n".as_bytes()).unwrap_or(&self.text);
        self.text.truncate(without_separator.len());
    }

    /// For a link of the tag that has just passed.
    pub(crate) fn take_link(&mut self, reference: &str) {
        if self.role != Role::Trail {
            self.links.extend([reference, "\n"]);
        }
    }

    fn take_attributes(&mut self, tag: Tag<'_>) {
        if tag.is("input") {
            let is_hidden =
                tag.attribute("type").is_some_and(|kind| kind.trim_ascii().eq_ignore_ascii_case(b"hidden"));
            return tag
                .attribute("value")
                .filter(|_| !is_hidden)
                .into_iter()
                .for_each(|value| append(&mut self.choices, value));
        }
        for (name, value) in tag.attributes() {
            let value = || htmlize::unescape_attribute(String::from_utf8_lossy(value));
            if name.eq_ignore_ascii_case(b"src") || name.eq_ignore_ascii_case(b"data-src") {
                self.images.push(value().into_owned());
            } else if name.eq_ignore_ascii_case(b"srcset") {
                self.images.extend(value().split_whitespace().map(str::to_owned));
            }
        }
    }

    pub(crate) fn is_a_shell(&self) -> bool {
        self.has_scripts && self.shown < LEAST_TEXT && self.images.is_empty() && self.links.is_empty()
    }

    pub(crate) fn images(&self) -> &[String] {
        &self.images
    }

    #[cfg(feature = "text")]
    pub(crate) fn text(&self) -> &[u8] {
        &self.text
    }

    fn clocks(&self, now: Timestamp) -> Vec<Clock> {
        find_clocks(&self.text, Offset::UTC.to_datetime(now))
    }

    /// The runs of the text between these clocks.
    fn text_between<'a>(&'a self, clocks: impl Iterator<Item = &'a Clock>) -> Vec<&'a [u8]> {
        let (mut runs, mut start) = (Vec::new(), 0);
        for part in clocks.flat_map(|clock| &clock.parts) {
            runs.extend(self.text.get(start..part.start));
            start = start.max(part.end);
        }
        runs.push(&self.text[start..]);
        runs
    }

    /// `now` is the time of the answer.
    pub(crate) fn text_without_clocks(&self, now: Timestamp) -> Vec<u8> {
        self.text_between(self.clocks(now).iter()).concat()
    }

    /// `now` is the time of the answer.
    pub(crate) fn digest(&self, now: Timestamp) -> ViewDigest {
        let mut rest = xxh3_64_with_seed(&self.choices, 0);
        rest = self.links.lines().fold(rest, |hash, link| Target::Link.hash(link, now.as_second(), hash));
        rest = self.images.iter().fold(rest, |hash, image| Target::Image.hash(image, now.as_second(), hash));

        let (mut hashes, clocks) = (vec![xxh3_64_with_seed(&self.text, rest)], self.clocks(now));
        for coarsest in [Precision::Second, Precision::Minute, Precision::Day] {
            if clocks.iter().any(|clock| clock.precision == coarsest) {
                let left_out = clocks.iter().filter(|clock| clock.precision <= coarsest);
                let zones = left_out
                    .clone()
                    .fold(rest, |hash, clock| xxh3_64_with_seed(&clock.zone.to_le_bytes(), hash));
                hashes.push(
                    self.text_between(left_out).iter().fold(zones, |hash, run| xxh3_64_with_seed(run, hash)),
                );
            }
        }
        ViewDigest(hashes)
    }
}

#[cfg(test)]
mod tests {
    use robots_policy::{Agent, PageDirectives};

    use crate::read::html::{Page, Source};

    /// Whether two pages are the same, if the first was served at 09:00:05 on Thursday and the second at `later`.
    fn is_same(first: &str, second: &str, later: &str) -> bool {
        let (url, agent) = ("https://a.test/".parse().unwrap(), Agent::new("bot").unwrap());
        let digest = |body: &str, now: &str| {
            let page = Page::read(Source::new(&url, body.as_bytes(), "", &agent, &PageDirectives::default()));
            page.view.digest(now.parse().unwrap())
        };
        digest(first, "2026-12-31T09:00:05Z").matches(&digest(second, later))
    }

    #[test]
    fn each_run_of_white_space_is_one_space_wherever_it_lies() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let text: String = (0..random.u8(..70))
                .map(|_| ["a", "abcde", "é", " ", " ", "\n"][random.usize(..6)])
                .collect();
            let mut shown = Vec::new();
            super::append(&mut shown, text.as_bytes());
            assert_eq!(
                shown,
                text.split_whitespace().flat_map(|word| [word, " "]).collect::<String>().as_bytes()
            );
        }
    }

    #[test]
    fn what_no_reader_gets_is_no_change() {
        for (first, second) in [
            (
                "<p class=a>One  two<!-- 1 --><script>a</script>",
                "<p class=b>One\r\n two <!-- 2 --><script nonce=x>b</script>",
            ),
            (
                "<input type=HIDDEN value=1><template><p>1</template>a&#64;b",
                "<input type=HIDDEN value=2><template><p>2</template>&#97;@b",
            ),
            ("<a href='/a;jsessionid=1?p=2&_wpnonce=3'>a</a>", "<a href='/a?p=2&amp;_wpnonce=4'>a</a>"),
            (
                "<img src='/i?id=a&amp;1798707605'><img src=/b?v=1>",
                "<img src='/i?id=a&amp;1798817862'><img src=/b?v=2>",
            ),
            ("<p>It is 14:45:03.", "<p>It is 21:22:41."),
            ("<p>Thursday, December 31st, 2026 at 4:00 am", "<p>Friday, January 1st, 2027 at 10:37 am"),
            ("<p>2026-12-31T09:00:05.120Z<p>Open 9:00", "<p>2027-01-01T15:37:42.9Z<p>Open 9:00"),
            (
                "<p>Trace: <span>•</span><bdi><a href=/a class=breadcrumbs>a</a></bdi><span>•</span><bdi><a href=/b class=breadcrumbs>b</a></bdi>",
                "<p>Trace: <span>•</span><bdi><a href=/b class=breadcrumbs>b</a></bdi>",
            ),
            ("<p>Today is 31.12.2026", "<p>Today is 01.01.2027"),
            ("<p>Open 9:00 to 17:30", "<p>Open 9:00 to 17:30"),
        ] {
            assert!(is_same(first, second, "2027-01-01T15:37:42Z"), "{first}");
        }
    }

    #[test]
    fn one_digit_is_a_change_even_when_it_looks_like_a_clock() {
        for (first, second) in [
            ("<td>1<td>23", "<td>12<td>3"),
            ("<title>A</title>", "<title>B</title>"),
            ("<p>Open at 9:00", "<p>Open at 8:00"),
            ("<p>Open at 9:00", "<p>Open at 9:30"),
            ("<p>Open at 9:00", "<p>Open at 21:00"),
            ("<p>19.99 at 09:00:05", "<p>18.99 at 09:00:05"),
            ("<p>Until 31 December 2026", "<p>Until 2 January 2027"),
            ("<a href=/watch?v=1>a</a>", "<a href=/watch?v=2>a</a>"),
            ("<a href=/story?sid=1>a</a>", "<a href=/story?sid=2>a</a>"),
            ("<img src=a.png>", "<img src=b.png>"),
            ("<select><option>S", "<select><option>M"),
        ] {
            assert!(!is_same(first, second, "2027-01-01T09:00:05Z"), "{second}");
        }
    }
}
