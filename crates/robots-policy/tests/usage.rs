//! The uses that sites state, and what a declared purpose makes of them.
#![cfg(test)]

use robots_policy::{Agent, PageDirectives, Purpose, Rules, Usage, UsageSource, lint};

fn agent() -> Agent {
    Agent::new("mybot").unwrap()
}

fn stated(usage: Usage) -> [Option<bool>; 3] {
    Purpose::ALL.map(|purpose| usage.allows(purpose))
}

const FILE: &[u8] =
    b"User-agent: *\r\nContent-Signal: Search = Yes, ai-train=yes\r\nContent-Signal: /news ai-input=no\r\n\
                      Content-Usage: /paid/ train-ai=n;why=x\r\nDisallow: /paid/shut";

#[test]
fn the_reservation_wins_and_names_its_line() {
    let rules = Rules::parse(FILE, &agent());
    assert_eq!(stated(rules.usage("/")), [Some(true), None, Some(true)]);
    assert_eq!(stated(rules.usage("/news/1")), [Some(true), Some(false), Some(true)]);
    assert_eq!(
        rules.usage("/paid/1").reservation(&Purpose::ALL),
        Some((Purpose::AiTrain, UsageSource::ContentUsage(4)))
    );
    assert!(rules.check("/paid/1").is_allowed());
}

#[test]
fn a_purpose_denies_only_what_is_reserved_against_it() {
    let rules = Rules::parse(FILE, &agent().with_purpose(Purpose::AiTrain));
    let denying = |url| rules.check(url).line().filter(|_| !rules.check(url).is_allowed());
    assert_eq!(
        ["/", "/news", "/paid/1", "/paid/shut", "/robots.txt"].map(denying),
        [None, None, Some(4), Some(5), None]
    );
}

#[test]
fn headers_and_tags_state_uses() {
    for (name, value, expected) in [
        ("Content-Usage", "train-ai=y, search=n, other=n", [Some(false), None, Some(true)]),
        ("content-usage", "train-ai=n, train-ai=y", [None, None, Some(true)]),
        ("content-usage", "train-ai=\"n\"", [None; 3]),
        ("TDM-Reservation", " 1 ", [None, Some(false), Some(false)]),
        ("tdm-reservation", "2", [None; 3]),
    ] {
        let mut usage = Usage::default();
        usage.read_header(name, value);
        assert_eq!(stated(usage), expected, "{value}");
    }
    for (name, content, is_reserved) in
        [("robots", "index, NoAI", true), ("tdm-reservation", "1", true), ("otherbot", "noai", false)]
    {
        let mut page = PageDirectives::default();
        page.read_meta(&agent(), name, content);
        assert_eq!(page.usage.reservation(&[Purpose::AiInput]).is_some(), is_reserved, "{name}");
    }
}

#[test]
fn uses_that_cannot_be_read_are_linted() {
    let codes = |file: &[u8]| {
        lint(file).iter().map(|it| it.code).filter(|code| code.starts_with("bad-")).collect::<Vec<_>>()
    };
    assert!(codes(FILE).is_empty());
    assert_eq!(
        codes(b"User-agent: *\nContent-Signal: train-ai=n\nContent-Usage: ai-train=no\nAllow: /"),
        ["bad-content-signal", "bad-content-usage"]
    );
}
