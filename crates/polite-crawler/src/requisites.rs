//! What a tag makes a browser load in order to show its page.

use std::borrow::Cow;

use crate::css;
use crate::markup::Tag;

/// Each tag with its attributes that hold a URL. Scripts that load images late read `data-src`.
const URLS: [(&str, &[&str]); 15] = [
    ("img", &["src", "data-src"]),
    ("script", &["src"]),
    ("source", &["src"]),
    ("video", &["src", "poster"]),
    ("audio", &["src"]),
    ("track", &["src"]),
    ("embed", &["src"]),
    ("object", &["data"]),
    ("input", &["src"]),
    ("image", &["href", "xlink:href", "src"]),
    ("use", &["href", "xlink:href"]),
    ("body", &["background"]),
    ("table", &["background"]),
    ("td", &["background"]),
    ("th", &["background"]),
];
/// The kinds of `link` that are loaded with the page.
const LOADED: [&str; 7] =
    ["stylesheet", "icon", "apple-touch-icon", "mask-icon", "preload", "modulepreload", "manifest"];

/// Gives each URL as it is written. `attribute` decodes one of the tag's attributes.
pub(crate) fn for_each_url<'a>(
    tag: Tag<'a>,
    attribute: impl Fn(&str) -> Option<Cow<'a, str>>,
    found: &mut dyn FnMut(&str),
) {
    let is_loaded = |rel: Cow<'_, str>| {
        rel.split_ascii_whitespace().any(|word| LOADED.iter().any(|kind| word.eq_ignore_ascii_case(kind)))
    };
    let (urls, sets): (&[&str], &[&str]) = match URLS.iter().find(|(name, _)| tag.is(name)) {
        Some((_, urls)) => (urls, &["srcset", "data-srcset"]),
        None if tag.is("link") && attribute("rel").is_some_and(is_loaded) => (&["href"], &["imagesrcset"]),
        None => (&[], &[]),
    };
    urls.iter().filter_map(|name| attribute(name)).for_each(|url| found(&url));
    sets.iter().filter_map(|name| attribute(name)).for_each(|set| read_srcset(&set, found));
    if let Some(style) = attribute("style") {
        css::for_each_url(&style, found);
    }
}

/// By the HTML standard a URL runs to the next space, and so may have commas in it.
fn read_srcset(mut rest: &str, found: &mut dyn FnMut(&str)) {
    let is_space = |character: char| character.is_ascii_whitespace();
    loop {
        rest = rest.trim_start_matches(|character| is_space(character) || character == ',');
        if rest.is_empty() {
            return;
        }
        let (url, after) = rest.split_once(is_space).unwrap_or((rest, ""));
        found(url.trim_end_matches(','));
        rest = if url.ends_with(',') { after } else { after.split_once(',').map_or("", |(_, next)| next) };
    }
}
