//! A digest of what a page has to say, by which the frontier tells a trap.
//!
//! It covers the *set* of the page's words, figures and images, less the words in its own URL and its links' URLs.
//! An empty calendar then has a few dozen digests, and a table of figures or a gallery has one for each page.

use hashbrown::{HashMap, HashSet};
use jiff::Timestamp;
use percent_encoding::percent_decode;
use url::Url;
use xxhash_rust::xxh3::xxh3_64;

use super::clock::is_month;
use super::references::References;
use super::target::Target;
use super::view::View;

/// A run of this many letters and figures may be a session id.
const SHORTEST_ID: usize = 16;

/// Runs of letters and figures. A decimal is one word. Figures stand apart from scripts that use no spaces.
fn words(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let start = text.iter().position(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii())?;
        text = &text[start..];
        let goes_on = |at: usize| match text[at] {
            b'.' | b',' => text[at - 1].is_ascii_digit() && text.get(at + 1).is_some_and(u8::is_ascii_digit),
            b'0'..=b'9' => text[at - 1].is_ascii(),
            0x80.. => !text[at - 1].is_ascii_digit(),
            byte => byte.is_ascii_alphabetic(),
        };
        let word;
        (word, text) = text.split_at((1..text.len()).find(|&at| !goes_on(at)).unwrap_or(text.len()));
        Some(word)
    })
}

/// FNV-1a, blind to case and to leading zeros, as between `/2027/01` and "1".
fn hash(word: &[u8]) -> u64 {
    let bytes = word.iter().skip_while(|&&byte| byte == b'0').map(u8::to_ascii_lowercase);
    bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

fn ids(url: &str) -> impl Iterator<Item = &str> {
    let runs = url.split(|character: char| !character.is_ascii_alphanumeric() && character != '-');
    // A slug has many hyphens, and a UUID four.
    runs.filter(|run| run.len() >= SHORTEST_ID && run.contains(|it: char| it.is_ascii_digit()))
        .filter(|run| !run.contains('-') || run.chars().all(|it| it.is_ascii_hexdigit() || it == '-'))
}

/// The id that a page hands out in several of its links, in place of the one that it was asked for with.
fn new_session_id<'a>(url: &Url, links: &'a References) -> Option<&'a str> {
    ids(url.as_str()).next()?;
    let mut uses = HashMap::<&str, usize>::new();
    links.iter().flat_map(|(link, _)| ids(link)).for_each(|id| *uses.entry(id).or_default() += 1);
    let is_in_most_links = |&(id, count): &(&str, usize)| {
        count > 1 && 2 * count >= links.iter().len() && !url.as_str().contains(id)
    };
    let (id, count) = uses.into_iter().max_by_key(|&(id, count)| (count, id))?;
    is_in_most_links(&(id, count)).then_some(id)
}

/// `now` is the time of the answer.
pub(crate) fn digest(url: &Url, view: &View, links: &References, now: Timestamp) -> u64 {
    // Such a page is made anew for each visitor, often with a counter, so its figures say nothing.
    let session_id = new_session_id(url, links);
    let (text, mut said, mut last_word) = (view.text_without_clocks(now), HashSet::new(), &b""[..]);
    for word in words(&text) {
        // A calendar whose URLs are not dates would be new every year.
        let is_a_year = word.len() == 4 && word[0].is_ascii_digit() && is_month(last_word);
        let is_of_the_session = session_id.is_some() && word.iter().any(u8::is_ascii_digit);
        if !is_a_year && !is_of_the_session {
            said.insert(hash(word));
        }
        last_word = word;
    }
    for reference in links.iter().map(|(link, _)| link).chain([url.as_str()]) {
        let decoded = std::borrow::Cow::from(percent_decode(reference.as_bytes()));
        words(reference.as_bytes()).chain(words(&decoded)).for_each(|word| _ = said.remove(&hash(word)));
    }
    let images = view.images().iter().filter(|image| session_id.is_none_or(|id| !image.contains(id)));
    said.extend(images.map(|image| Target::Image.hash(image, now.as_second(), 0)));
    said.into_iter().fold(0, |sum: u64, word| sum.wrapping_add(xxh3_64(&word.to_le_bytes())))
}

#[cfg(test)]
mod tests {
    use robots_policy::Agent;

    use super::*;
    use crate::read::clock::MONTHS;
    use crate::read::html::{Page, Source};

    /// How many digests 600 pages have. Each is made from its number: a path, a body and a link.
    fn digests(page: impl Fn(u64) -> [String; 3]) -> usize {
        let of = |[path, body, link]: [String; 3]| {
            let mut links = References::default();
            link.split(' ').for_each(|link| _ = links.add(link, true));
            let (url, agent, directives) = (
                &format!("http://h{path}").parse().unwrap(),
                &Agent::new("bot").unwrap(),
                &Default::default(),
            );
            let source = Source::new(url, body.as_bytes(), "", agent, directives);
            digest(url, &Page::read(source).view, &links, Timestamp::UNIX_EPOCH)
        };
        (0..600).map(page).map(of).collect::<HashSet<_>>().len()
    }

    fn id(number: u64) -> String {
        format!("{:016x}1", xxh3_64(&number.to_le_bytes()))
    }

    #[test]
    fn pages_that_say_nothing_new_have_few_digests() {
        let month = |n: u64| {
            format!(
                "<h1>{} {}</h1><select><option>{n}</select><td>1<td>2",
                MONTHS[n as usize % 12],
                2000 + n / 12
            )
        };
        assert!(
            digests(|n| [format!("/c/{}/{:02}", 2000 + n / 12, n % 12 + 1), month(n), "next".into()]) <= 12
        );
        assert!(digests(|n| [format!("/c?t={}", n * 2_600_000), month(n), "next".into()]) <= 12);
        assert!(
            digests(|n| [
                format!("/c/{}/{}", 2000 + n / 12, n % 12),
                format!("{}年{}月", 2000 + n / 12, n % 12),
                "a".into()
            ]) <= 1
        );
        assert_eq!(
            digests(|n| [
                format!("/caf%C3%A9{n}x"),
                format!("No /caf%C3%A9{n}x here<script>{n}</script>"),
                "a".into()
            ]),
            1
        );
        let in_a_session = |n| format!("Made in 0.{n} s<img src='captcha?s={}'>", id(n + 1));
        assert_eq!(
            digests(|n| [format!("/p?s={}", id(n)), in_a_session(n), format!("a?s={0} b?s={0}", id(n + 1))]),
            1
        );
    }

    #[test]
    fn tables_galleries_and_catalogues_have_one_for_each_page() {
        for body in [
            |n| format!("<td>{}.5<td>7", n + 7),
            |n| format!("<img src=/img/{n}.jpg>"),
            |n| format!("<p>Item x{}", id(n)),
        ] {
            assert_eq!(digests(|n| [format!("/page/{n}"), body(n), format!("/page/{}", n + 1)]), 600);
            assert_eq!(
                digests(|n| [format!("/{}/{n}", id(0)), body(n), format!("/{0}/1 /{0}/2", id(0))]),
                600
            );
        }
    }
}
