//! What a tag makes a browser load in order to show its page.

use std::borrow::Cow;

use super::css;
use super::markup::Tag;
use super::references::References;
use super::referer::ReferrerPolicy;
use super::relations::has_relation;

/// How a requisite is loaded.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Loading {
    /// If it is a page, it is shown, and loads requisites of its own.
    pub(crate) is_frame: bool,
    /// What its tag or a meta tag before it says. Without one, the response's headers decide.
    pub(crate) policy: Option<ReferrerPolicy>,
}

/// The distinct URLs that one page or style sheet loads, as they are written.
#[derive(Default)]
pub(crate) struct Requisites {
    references: References,
    /// In the same order.
    loadings: Vec<Loading>,
}

impl Requisites {
    /// Adds one, unless it needs no request.
    pub(crate) fn add(&mut self, reference: &str, loading: Loading) {
        let reference = reference.trim();
        let has_scheme =
            |scheme: &str| reference.get(..scheme.len()).is_some_and(|it| it.eq_ignore_ascii_case(scheme));
        if reference.is_empty() || reference.starts_with('#') || has_scheme("data:") || has_scheme("about:") {
            return;
        }
        match self.references.add(reference, true).map(|place| self.loadings.get_mut(place)) {
            Some(Some(earlier)) => earlier.is_frame |= loading.is_frame,
            Some(None) => self.loadings.push(loading),
            None => {}
        }
    }

    pub(crate) fn add_style_sheet(&mut self, css: &str, policy: Option<ReferrerPolicy>) {
        css::for_each_url(css, &mut |url| self.add(url, Loading { is_frame: false, policy }));
    }

    /// `attribute` decodes one of the tag's attributes. `policy` is that of the page so far.
    pub(crate) fn add_tag<'a>(
        &mut self,
        tag: Tag<'a>,
        attribute: impl Fn(&str) -> Option<Cow<'a, str>>,
        policy: Option<ReferrerPolicy>,
    ) {
        if let Some(style) = attribute("style") {
            self.add_style_sheet(&style, policy);
        }
        let is_loaded = |rel: Cow<'_, str>| LOADED.iter().any(|kind| has_relation(&rel, kind));
        let (urls, sets): (&[&str], &[&str]) = match URLS.iter().find(|(name, _)| tag.is(name)) {
            Some((_, urls)) => (urls, &["srcset", "data-srcset"]),
            None if tag.is("link") && attribute("rel").is_some_and(is_loaded) => {
                (&["href"], &["imagesrcset"])
            }
            None => return,
        };
        let loading = Loading {
            is_frame: FRAMES.iter().any(|name| tag.is(name)),
            policy: attribute("referrerpolicy").and_then(|name| ReferrerPolicy::of_name(&name)).or(policy),
        };
        urls.iter().filter_map(|name| attribute(name)).for_each(|url| self.add(&url, loading));
        for set in sets.iter().filter_map(|name| attribute(name)) {
            read_srcset(&set, &mut |url| self.add(url, loading));
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, Loading)> {
        self.references.iter().map(|(reference, _)| reference).zip(self.loadings.iter().copied())
    }

    /// How many were left out.
    pub(crate) fn over_limit(&self) -> u64 {
        self.references.over_limit()
    }
}

/// Each tag with its attributes that hold a URL. Scripts that load images late read `data-src`.
const URLS: [(&str, &[&str]); 17] = [
    ("iframe", &["src", "data-src"]),
    ("frame", &["src"]),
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
const FRAMES: [&str; 4] = ["iframe", "frame", "object", "embed"];
/// The kinds of `link` that are loaded with the page.
const LOADED: [&str; 7] =
    ["stylesheet", "icon", "apple-touch-icon", "mask-icon", "preload", "modulepreload", "manifest"];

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
