//! Robots meta tags and `X-Robots-Tag`.

use std::time::{Duration, UNIX_EPOCH};

use robots_policy::{Agent, PageDirectives, rel_forbids_following};

#[cfg(test)]
fn headers(values: &[&str]) -> PageDirectives {
    let mut page = PageDirectives::default();
    values.iter().for_each(|value| page.read_header(&Agent::new("FooBot").unwrap(), value));
    page
}

#[test]
fn a_header_binds_everyone_or_the_agent_it_names() {
    for (value, noindex, nofollow) in [
        ("NoIndex", true, false),
        ("none", true, true),
        ("all", false, false),
        ("noindex nofollow", true, true),
        ("foobot: noindex, nofollow", true, true),
        ("otherbot: noindex, nofollow", false, false),
        ("otherbot: noindex, FooBot: nofollow", false, true),
        ("max-image-preview: none, nofollow", false, true),
        ("unavailable_after: Friday, 25-Jun-10 15:00:00 GMT, nofollow", false, true),
        ("unavailable_after: soon, noindex", true, false),
    ] {
        let page = headers(&[value]);
        assert_eq!((page.noindex, page.nofollow), (noindex, nofollow), "{value}");
    }
}

#[test]
fn sources_add_up_and_the_stricter_wins() {
    let mut page =
        headers(&["max-snippet:50, noarchive, unavailable_after: 1970-01-02", "max-snippet: -1, all"]);
    let agent = Agent::new("FooBot").unwrap();
    page.read_meta(&agent, "FOOBOT", "max-snippet:20, nosnippet, unavailable_after: 2030-01-01");
    page.read_meta(&agent, "robots", "noimageindex, max-snippet:90");
    page.read_meta(&agent, "otherbot", "noindex");
    assert!(page.noarchive && page.nosnippet && page.noimageindex && !page.noindex);
    assert_eq!(
        (page.max_snippet, page.unavailable_after),
        (Some(20), Some(UNIX_EPOCH + Duration::from_hours(24)))
    );
}

#[test]
fn dates_are_read_in_the_usual_forms() {
    for date in [
        "2010-06-25T15:00:00Z",
        "2010-06-25T15:00:00",
        "25 Jun 2010 07:00:00 PST",
        "Fri, 25 Jun 2010 15:00:00 GMT",
        "Friday, 25-Jun-10 15:00:00 GMT",
    ] {
        let page = headers(&[&format!("unavailable_after: {date}, noarchive")]);
        assert_eq!(page.unavailable_after, Some(UNIX_EPOCH + Duration::from_secs(1_277_478_000)), "{date}");
        assert!(page.noarchive);
    }
}

#[test]
fn three_rel_values_keep_a_link_from_being_followed() {
    assert_eq!(
        ["noopener NoFollow", "ugc", "sponsored", "next", ""].map(rel_forbids_following),
        [true, true, true, false, false]
    );
}

#[test]
fn a_directive_with_a_value_hides_none_beside_it() {
    for list in [
        "max-snippet:-1; noindex; nofollow",
        "max-image-preview:none NOINDEX max-snippet: -1 nofollow",
        "noindex max-video-preview:0;nofollow",
        "noindex; unavailable_after: 25 Nov 2010 07:00:00 PST nofollow",
    ] {
        let page = headers(&[list]);
        assert!(page.noindex && page.nofollow && page.max_snippet.is_none(), "{list}");
        assert_eq!(page.unavailable_after.is_some(), list.contains("unavailable"));
    }
    assert_eq!(headers(&["max-image-preview:none; max-snippet:5"]).max_snippet, Some(5));
    assert!(!headers(&["max-image-preview: none"]).noindex);
}
