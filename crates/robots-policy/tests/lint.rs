//! Each of the lint's codes, and its silence on ordinary files.

use robots_policy::{Agent, Rules, lint, lint_listed_urls};

fn codes(file: impl AsRef<[u8]>) -> String {
    lint(file.as_ref())
        .iter()
        .map(|finding| format!("{}@{}", finding.code, finding.line))
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn each_mistake_has_its_code_and_line() {
    for (lines, expected) in [
        (
            "Disallow: /admin/\nDisallow: /*?sort=\nAllow: /admin/help\n\nSitemap: https://example.com/map.xml",
            "",
        ),
        ("Disallow:\n\nUser-agent: BadBot\nDisallow: /", ""),
        ("Disallow: /\n\nUser-agent: Googlebot\nDisallow:", ""),
        ("Disallow: /assets/\nAllow: /assets/*.css\nAllow: /assets/*.js", ""),
        ("Disallow: /", "site-closed@2 adsbot-not-named@2"),
        ("Disallow: /\nUser-agent: AdsBot-Google\nDisallow: /", "site-closed@2"),
        ("Disallow: /cart/\nUser-agent: Yandex\nDisallow: /tmp/", "group-drops-rules@3"),
        ("Sitemap: https://a.example/m\nUser-agent: b\nDisallow: /cart/", "groups-glued@3"),
        ("Disallow: /*.css$", "assets-closed@2"),
        ("Disallow: /assets/", "assets-closed@2"),
        ("Disallow: /secret-project/", "secret-advertised@2"),
        ("Disallow: /backup.sql", "secret-advertised@2"),
        ("Disallow: /p", "broad-prefix@2"),
        ("Disallow: cart/", "no-leading-slash@2"),
        ("Disallow: https://example.com/cart/", "full-url@2"),
        ("Disallow: /cart/ /tmp/", "several-paths@2"),
        ("Disallow: /cart/\nDisallow: /cart/", "duplicate-rule@3"),
        ("Disallow: /cart/\nAllow: /cart/", "rule-overridden@2"),
        ("Noindex: /cart/", "noindex-ignored@2"),
        ("Host: a.example\nHost: b.example", "host-obsolete@2 host-repeated@3"),
        ("Disable: /cart/", "unknown-key@2"),
        ("Disalow: /cart/", "misspelt-key@2"),
        ("Disallow /cart/", "missing-colon@2"),
        ("Sitemap https://example.com/map.xml", "missing-colon@2 sitemap-not-absolute@2"),
        ("Crawl-delay: soon", "bad-value@2"),
        ("Sitemap: /map.xml", "sitemap-not-absolute@2"),
        ("Disallow: /корзина", "unescaped@2"),
        ("Sitemap: https://пример.рф/map.xml", "not-punycode@2"),
        ("Disallow: /cart/\n\nDisallow: /tmp/", "blank-line-in-group@4"),
        ("Disallow: /cart/\n\n# Scratch\nDisallow: /tmp/", ""),
        ("Crawl-delay: 2", "crawl-delay-not-universal@2"),
        ("Clean-param: sid", "clean-param-not-universal@2"),
    ] {
        assert_eq!(codes(format!("User-agent: *\n{lines}\n")), expected, "{lines}");
    }
}

#[test]
fn faults_of_the_whole_file_are_found() {
    assert_eq!(codes(""), "");
    assert_eq!(codes("Disallow: /cart/"), "rule-outside-group@1");
    assert_eq!(codes("\n<!DOCTYPE html>\n<p style='a: b'>Not found"), "not-robots-txt@2");
    assert_eq!(
        codes("\u{feff}# hello".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()),
        "utf-16@1"
    );
    assert_eq!(codes("#234567\n".repeat(5000)), "large@1");
    assert_eq!(codes("#234567\n".repeat(70_000)), "too-large@64000");
}

#[test]
fn one_cause_on_many_lines_is_one_finding() {
    let findings = lint(b"User-agent: *\nDisallow: a\x1b[2J\nDisallow: b\nDisallow: c\n");
    assert_eq!((findings.len(), &findings[0].more_lines[..]), (1, &[3, 4][..]));
    assert!(findings[0].message.contains(r"`a\u{1b}[2J`"));
}

#[test]
fn a_named_group_is_told_what_it_leaves_open() {
    let findings =
        lint(b"User-agent: *\nDisallow: /cart/\nDisallow: /tmp/\n\nUser-agent: Yandex\nDisallow: /tmp/\n");
    assert!(findings[0].message.ends_with("so it may fetch `/cart/`"), "{}", findings[0].message);
}

#[test]
fn listed_urls_that_the_rules_close_are_one_finding() {
    let rules = Rules::parse(b"User-agent: *\nDisallow: /a\nDisallow: /b\n", &Agent::new("bot").unwrap());
    let finding = lint_listed_urls(&rules, ["/open", "/a1", "/a2", "/b"]).unwrap();
    assert_eq!((finding.line, &finding.more_lines[..]), (2, &[3][..]));
    assert!(finding.message.contains("`/a1` and 2 more"));
    assert_eq!(lint_listed_urls(&rules, ["/open"]), None);
}
