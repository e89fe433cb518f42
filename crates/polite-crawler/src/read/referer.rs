//! The `Referer` that a browser sends for what a page loads, by the W3C's Referrer Policy.

use http::HeaderMap;
use http::header::REFERRER_POLICY;
use serde::{Deserialize, Serialize};
use url::{Position, Url};

/// A longer one is cut to its origin.
const LONGEST: usize = 4096;

/// Part of the stored format: variants keep their order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum ReferrerPolicy {
    #[default]
    StrictOriginWhenCrossOrigin,
    NoReferrer,
    NoReferrerWhenDowngrade,
    SameOrigin,
    Origin,
    StrictOrigin,
    OriginWhenCrossOrigin,
    UnsafeUrl,
}

impl ReferrerPolicy {
    /// The second names are older ones, which pages still have in their meta tags.
    pub(crate) fn of_name(name: &str) -> Option<Self> {
        Some(match name.trim().to_ascii_lowercase().as_str() {
            "strict-origin-when-cross-origin" | "default" => Self::StrictOriginWhenCrossOrigin,
            "no-referrer" | "never" => Self::NoReferrer,
            "no-referrer-when-downgrade" => Self::NoReferrerWhenDowngrade,
            "same-origin" => Self::SameOrigin,
            "origin" => Self::Origin,
            "strict-origin" => Self::StrictOrigin,
            "origin-when-cross-origin" | "origin-when-crossorigin" => Self::OriginWhenCrossOrigin,
            "unsafe-url" | "always" => Self::UnsafeUrl,
            _ => return None,
        })
    }

    /// Of several, the last that is known counts.
    pub(crate) fn of_headers(headers: &HeaderMap) -> Option<Self> {
        let lists = headers.get_all(REFERRER_POLICY).iter().filter_map(|value| value.to_str().ok());
        lists.flat_map(|list| list.split(',')).filter_map(Self::of_name).next_back()
    }

    /// `source` has no credentials.
    pub(crate) fn referer(self, source: &Url, target: &Url) -> Option<String> {
        let is_same_origin = source.origin() == target.origin();
        let is_downgrade = source.scheme() == "https" && target.scheme() != "https";
        let is_whole = match self {
            Self::NoReferrer => return None,
            Self::SameOrigin if !is_same_origin => return None,
            Self::StrictOriginWhenCrossOrigin | Self::NoReferrerWhenDowngrade | Self::StrictOrigin
                if is_downgrade =>
            {
                return None;
            }
            Self::StrictOriginWhenCrossOrigin | Self::OriginWhenCrossOrigin => is_same_origin,
            Self::Origin | Self::StrictOrigin => false,
            Self::NoReferrerWhenDowngrade | Self::SameOrigin | Self::UnsafeUrl => true,
        };
        Some(match &source[..Position::AfterQuery] {
            whole if is_whole && whole.len() <= LONGEST => whole.to_owned(),
            _ => format!("{}/", &source[..Position::BeforePath]),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_policy_tells_its_own_origin_another_and_a_plain_one_what_the_standard_says() {
        let (whole, origin) = (Some("https://a.com/p?q"), Some("https://a.com/"));
        for (name, expected) in [
            ("strict-origin-when-cross-origin", [whole, origin, None]),
            ("no-referrer", [None, None, None]),
            ("no-referrer-when-downgrade", [whole, whole, None]),
            ("same-origin", [whole, None, None]),
            ("origin", [origin, origin, origin]),
            ("strict-origin", [origin, origin, None]),
            ("origin-when-cross-origin", [whole, origin, origin]),
            (" Unsafe-URL", [whole, whole, whole]),
        ] {
            let (policy, page) =
                (ReferrerPolicy::of_name(name).unwrap(), "https://a.com/p?q#f".parse().unwrap());
            let sent = ["https://a.com/i", "https://b.com/i", "http://a.com/i"]
                .map(|target| policy.referer(&page, &target.parse().unwrap()));
            assert_eq!(sent.each_ref().map(Option::as_deref), expected, "{name}");
        }
    }
}
