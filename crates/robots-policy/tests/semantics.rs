//! The reference in `docs/robots-txt.md`, row by row.

use std::time::Duration;

use robots_policy::{Agent, Dialect, Rules, Source};
use url::Url;

#[cfg(test)]
fn read(file: impl AsRef<[u8]>, agent: &str, dialect: Dialect) -> Rules {
    Rules::parse_as(file.as_ref(), &Agent::new(agent).unwrap(), dialect)
}

fn general(lines: &str) -> Rules {
    read(format!("User-agent: *\n{lines}"), "FooBot", Dialect::Standard)
}

fn closed(rules: &Rules, among: &str) -> String {
    among.split(' ').filter(|path| !rules.check(path).is_allowed()).collect::<Vec<_>>().join(" ")
}

#[test]
fn the_longest_matching_rule_decides() {
    for (lines, allowed, disallowed) in [
        ("Disallow: /catalog", "/Catalog", "/catalog /catalogue/ /catalog-2024.html"),
        ("Disallow: /catalog/", "/catalog", "/catalog/x"),
        ("Disallow: /catalog$", "/catalog/x /catalog?a", "/catalog /catalog#top"),
        ("Allow: /p\nDisallow: /", "/page /robots.txt", "/x http://a.example http://a.example?q"),
        ("Allow: /folder\nDisallow: /folder", "/folder/page", ""),
        ("Allow: /page\nDisallow: /*.htm", "/page", "/page.htm"),
        ("Disallow: /*.php$", "/a.php5", "/a.php.php"),
        ("Disallow: /*?", "/a", "/a? /a?b"),
        ("Disallow: /a$b", "/a", "/a$b"),
        ("Disallow:", "/", ""),
        ("Disallow: /%7ejoe\nDisallow: /~ann", "/joe", "/~joe /%7Eann"),
        ("Disallow: /a%2fb", "/a/b", "/a%2Fb /a%2fb"),
        ("Disallow: /ツ\nDisallow: /a b", "/a", "/%e3%83%84 /ツ /a%20b"),
        ("Disallow: /a%2A\nDisallow: /b%24", "/ax /b", "/a* /a%2a /b$"),
        ("Disallow: /*?q='", "/?q=x", "/?q=%27 /?q='"),
        ("Disallow: /%61%62\nAllow: /abc", "/abc", "/ab"),
    ] {
        assert_eq!(closed(&general(lines), format!("{allowed} {disallowed}").trim()), disallowed, "{lines}");
    }
}

#[test]
fn a_file_as_people_save_it_gives_the_same_verdicts() {
    let clean = "User-agent: *\n# комментарий\nDisallow: /a\nAllow: /a/b";
    let utf16 = |unit: fn(u16) -> [u8; 2]| format!("\u{feff}{clean}").encode_utf16().flat_map(unit).collect();
    let saved: [Vec<u8>; 10] = [
        clean.into(),
        clean.replace('\n', "\r\n").into(),
        clean.replace('\n', "\r").into(),
        clean.replace(' ', "\t").into(),
        clean.replace('\n', "  \n  ").replace("Disallow:", "DISALLOW :").into(),
        format!("\u{feff}{clean}\n").into(),
        [b"\xef\xbb", clean.as_bytes()].concat(),
        b"User-agent: *\n# \xea\xee\xec\nDisallow: /a # \xff\nAllow: /a/b".into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ];
    for file in saved {
        let rules = read(&file, "FooBot", Dialect::Standard);
        assert_eq!(closed(&rules, "/ /a /a/b"), "/a", "{file:?}");
        assert_eq!(rules.check("/a").line(), Some(3));
        assert!(Source::new(&file).line(4).is_some_and(|line| line.ends_with("/a/b")));
    }
}

#[test]
fn misspelt_keys_and_a_missing_colon_are_forgiven() {
    for agent in ["useragent:", "User Agent:", "user-agents:", "User-agent"] {
        for rule in
            ["dissallow:", "dissalow:", "disalow:", "diasllow:", "disallaw:", "Disallowed:", "Disallow"]
        {
            assert_eq!(
                closed(&read(format!("{agent} *\n{rule} /a"), "FooBot", Dialect::Standard), "/a /b"),
                "/a"
            );
        }
    }
    assert_eq!(closed(&general("Disallow /a /b\nNoindex: /a"), "/a /b"), "");
}

#[test]
fn only_the_first_500_kib_count_less_the_split_line() {
    let head = "User-agent: *\nDisallow: /a\n";
    let file = |room: usize| {
        format!("{head}#{}\nDisallow: /bcd\nDisallow: /z\n", "x".repeat(512_000 - head.len() - 2 - room))
    };
    assert_eq!(closed(&read(file(14), "FooBot", Dialect::Standard), "/a /b /bcd /z"), "/a /bcd");
    assert_eq!(closed(&read(file(12), "FooBot", Dialect::Standard), "/a /b /bcd /z"), "/a");
    assert_eq!(closed(&read(file(12), "FooBot", Dialect::Yandex), "/a /b /bcd /z"), "");
}

#[test]
fn a_crawler_obeys_one_names_groups() {
    use Dialect::{Google, Original, Standard, Yandex};
    // `+name` is a User-agent line and `-path` a Disallow.
    for (dialect, agent, file, expected) in [
        (Standard, "FooBot", "-/a|+*|-/b", "/b"),
        (Standard, "FooBot", "+*|-/a|+foobot|-", ""),
        (Standard, "FooBot", "+FooBot/1.2|-/a|+*|-/b|+FOOBOT||-/c", "/a /c"),
        (Standard, "FooBot", "+FooBot2|-/a|+*|-/b", "/a"),
        (Standard, "FooBot", "+FooBot2|-/a|+FooBot|-/b", "/b"),
        (Standard, "FooBot", "+bot|-/a|+* all|-/b|+*x|-/c", "/b"),
        (Standard, "FooBot", "+FooBot|Sitemap: /m|Crawl-delay: 1|+bar|-/a", "/a"),
        (Standard, "FooBot", "+FooBot|Allow:|+bar|-/a", ""),
        (Standard, "MJ12bot", "+MJ12bot|-/a|+*|-/b", "/a"),
        (Google, "MJ12bot", "+MJ12bot|-/a|+*|-/b", "/b"),
        (Google, "Googlebot-Image", "+Googlebot|-/a|+*|-/b", "/a"),
        (Google, "Googlebot-News", "+Googlebot|-/a|+Googlebot-News|-/b", "/b"),
        (Standard, "Googlebot-Video", "+Googlebot|-/a|+*|-/b", "/b"),
        (Google, "AdsBot-Google-Mobile", "+*|-/", ""),
        (Yandex, "YandexImages", "+Yandex|-/a|+*|-/b", "/a"),
        (Original, "FooBot", "+*|-/c|+bot|-/a||-/b|+FooBot|-/c", "/a"),
        (Original, "FooBot", "+*|-/a|# note|Allow: /a|-/*|Disalow: /b||+*|-/c", "/a"),
    ] {
        let line = |line: &str| match line.split_at_checked(1) {
            Some(("+", name)) => format!("User-agent: {name}\n"),
            Some(("-", path)) => format!("Disallow: {path}\n"),
            _ => format!("{line}\n"),
        };
        let text: String = file.split('|').map(line).collect();
        assert_eq!(closed(&read(text, agent, dialect), "/a /b /c"), expected, "{dialect} {agent} {file}");
    }
}

#[test]
fn fallback_names_are_tried_in_order() {
    let agent = Agent::new("a").unwrap().or("b").unwrap().or("c").unwrap();
    let file = b"User-agent: *\nDisallow: /s\nUser-agent: c\nDisallow: /c\nUser-agent: b2\nDisallow: /b\n";
    assert_eq!(closed(&Rules::parse(file, &agent), "/s /b /c"), "/b");
}

#[test]
fn a_header_given_as_the_agent_is_refused_with_the_part_to_pass() {
    for header in ["Mozilla/5.0 (compatible; FooBot/2.1; +https://example.com)", "FooBot/2.1"] {
        assert!(Agent::new(header).unwrap_err().to_string().ends_with("pass only \"FooBot\""));
    }
    assert!(Agent::new("").is_err() && Agent::new("*").is_err());
}

#[test]
fn google_reads_some_things_its_own_way() {
    let google = |lines: &str| read(format!("User-agent: *\n{lines}"), "FooBot", Dialect::Google);
    assert_eq!(
        closed(&google("Disallow: /\nAllow: /d/index.html"), "/robots.txt /d/ /d/x"),
        "/robots.txt /d/x"
    );
    assert_eq!(
        closed(&google("Disallow: /%7ea\nDisallow: /ツ"), "/~a /%7Ea /ツ /%E3%83%84"),
        "/%7Ea /%E3%83%84"
    );
    let long = google(&format!("Disallow: /{}b", "a".repeat(16_663 - 11)));
    assert!(!long.check(format!("/{}", "a".repeat(16_663 - 11))).is_allowed());
    let utf16: Vec<u8> =
        "\u{feff}User-agent: *\nDisallow: /".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert!(read(utf16, "FooBot", Dialect::Google).check("/").is_allowed());
}

#[test]
fn the_longest_delay_wins() {
    for (lines, seconds) in [
        ("Crawl-delay: 2.5", Some(2.5)),
        ("Crawl-delay: .5", Some(0.5)),
        ("Crawl-delay: 86400\nCrawl-delay: 1", Some(86_400.0)),
        (
            "Crawl-delay: [5]\nCrawl-delay: -1\nCrawl-delay: NaN\nCrawl-delay: 0100-0800\nCrawl-delay: +inf",
            None,
        ),
        ("Request-rate: 2/1m", Some(30.0)),
        ("Request-rate: 1/5", Some(5.0)),
        ("Request-rate: 1/10s 0100-0800\nCrawl-delay: 3", Some(10.0)),
        ("Request-rate: 1/10 0100-0800", Some(10.0)),
        ("Request-rate: 24/1D\nRequest-rate: 60 / h", Some(3600.0)),
        ("Request-rate: 0/5\nRequest-rate: 5\nRequest-rate: 1/\nRequest-rate: 1/5x", None),
    ] {
        assert_eq!(general(lines).delay(), seconds.map(Duration::from_secs_f64), "{lines}");
    }
    assert_eq!(general(&format!("Crawl-delay: {}", "9".repeat(400))).delay(), Some(Duration::MAX));
    assert_eq!(general("Crawl-delay: 1\nRequest-rate: 1/2").delay_line(), Some(3));
}

#[test]
fn a_delay_belongs_to_the_agents_named_since_the_last_one() {
    let file = "User-agent: a\nUser-agent: b\nCrawl-delay: 1\nUser-agent: c\nCrawl-delay: 2\nDisallow: /x\n\
                Crawl-delay: 3\nUser-agent: d\nDisallow:\nUser-agent: *\nCrawl-delay: 9";
    for (agent, seconds) in [("a", Some(1)), ("b", Some(1)), ("c", Some(3)), ("d", None), ("e", Some(9))] {
        for &dialect in Dialect::ALL {
            assert_eq!(
                read(file, agent, dialect).delay(),
                seconds.map(Duration::from_secs),
                "{agent} {dialect}"
            );
        }
    }
}

#[test]
fn other_directives_are_reported() {
    let file = "Sitemap: https://cdn.example/a.xml\nHost: not a host\nHost: example.com\nHost: second.example\n\
                User-agent: FooBot\nContent-Signal: search=yes\nVisit-time: 0100-08:30\nUser-agent: bar\nDisallow:\n\
                Content-Signal: ai-train=no\nContent-Usage: train-ai=n\n\
                User-agent: *\nContent-Signal: search=no\nsite-map: /b.xml";
    let rules = read(file, "FooBot", Dialect::Standard);
    let url = Url::parse("https://example.com/robots.txt").unwrap();
    let sitemaps: Vec<String> = rules.sitemaps(&url).map(String::from).collect();
    assert_eq!(sitemaps, ["https://cdn.example/a.xml", "https://example.com/b.xml"]);
    assert_eq!(rules.host(), Some("example.com"));
    assert_eq!(rules.content_signal(), Some("search=yes, ai-train=no"));
    assert_eq!(rules.content_usage("/"), Some("train-ai=n"));
    let window = rules.visit_time().unwrap();
    assert_eq!((window.start(), window.end()), (Duration::from_hours(1), Duration::from_mins(510)));
    assert_eq!(window.to_string(), "0100-0830");
}

#[test]
fn content_usage_is_that_of_all_lines_with_the_longest_matching_path() {
    let rules = general(
        "Content-Usage: train-ai=n\nContent-Usage: /~a/\ttrain-ai=y\nContent-Usage: /%7ea/ search=y\n\
         Content-Usage: /~a/*.pdf$ search=n\nContent-Usage: /~a/silent",
    );
    assert_eq!(
        ["/", "/~a/b", "http://h/~a/b.pdf", "/~a/silent"].map(|url| rules.content_usage(url)),
        [Some("train-ai=n"), Some("train-ai=y, search=y"), Some("search=n"), None]
    );
}

#[test]
fn clean_param_reduces_a_url_under_its_path() {
    let rules = general("Clean-param: sid&ref /item\nClean-param: utm\nClean-param: s /f*/show.php");
    for (url, reduced) in [
        ("/item?id=1&sid=a&ref=b", Some("/item?id=1")),
        ("https://example.com/items/2?sid=a", Some("https://example.com/items/2")),
        ("/other?sid=a&utm", Some("/other?sid=a")),
        ("/forum/show.php?s=1&t=2", Some("/forum/show.php?t=2")),
        ("/item?SID=a&sidx=1", None),
        ("/item", None),
    ] {
        assert_eq!(rules.reduce(url).url.as_deref(), reduced, "{url}");
    }
}

#[test]
fn clean_params_take_memory_in_proportion_to_their_file() {
    let (agent, path) = (Agent::new("mybot").unwrap(), "x".repeat(240));
    let repeated = ["a"; 120].join("&");
    let distinct: Vec<String> = (0..80).map(|name| name.to_string()).collect();
    for names in [repeated, distinct.join("&")] {
        let file: String = (0..1000).map(|line| format!("Clean-param: {names} /{line}{path}\n")).collect();
        let rules = Rules::parse(file.as_bytes(), &agent);
        assert!(rules.heap_size() < 4 * file.len(), "{}", rules.heap_size());
        assert!(rules.reduce(format!("/7{path}?a=1&7=1")).url.is_some());
    }
}
