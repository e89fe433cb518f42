//! Knowing a bot challenge by its headers.

use http::{HeaderMap, HeaderName};

/// The headers by which Cloudflare, AWS WAF, Vercel and SiteGround mark one, with their values.
static MARKS: [(HeaderName, &[&str]); 4] = [
    (HeaderName::from_static("cf-mitigated"), &["challenge"]),
    (HeaderName::from_static("x-amzn-waf-action"), &["challenge", "captcha"]),
    (HeaderName::from_static("x-vercel-mitigated"), &["challenge"]),
    (HeaderName::from_static("sg-captcha"), &["challenge"]),
];
/// DataDome's is a number for the kind of challenge, such as 1, 2, 3 or 259. Its `x-datadome` is on ordinary pages too.
static DATADOME: HeaderName = HeaderName::from_static("x-dd-b");

pub(crate) fn is_challenge(headers: &HeaderMap) -> bool {
    let values_of =
        |name| headers.get_all(name).iter().filter_map(|value| value.to_str().ok()).map(str::trim);
    let is_among = |value: &str, marks: &[&str]| marks.iter().any(|mark| value.eq_ignore_ascii_case(mark));
    MARKS.iter().any(|(name, marks)| values_of(name).any(|value| is_among(value, marks)))
        || values_of(&DATADOME).any(|value| value.parse::<u64>().is_ok_and(|kind| kind > 0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_challenge_is_told_from_an_ordinary_answer_of_the_same_service() {
        for (name, value, expected) in [
            ("x-dd-b", "1", true),
            ("x-dd-b", "3", true),
            ("x-dd-b", "259", true),
            ("cf-mitigated", " Challenge", true),
            ("x-dd-b", "0", false),
            ("x-datadome", "protected", false),
            ("x-cdn", "Imperva", false),
            ("cf-ray", "8f151d1-AMS", false),
        ] {
            let headers = [(HeaderName::from_static(name), value.parse().unwrap())].into_iter().collect();
            assert_eq!(is_challenge(&headers), expected, "{name}: {value}");
        }
    }
}
