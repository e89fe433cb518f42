//! Finding a crawler's name in a `User-Agent` header, most of which may be a browser's.

/// What browsers call themselves and their engines, in lower case.
const BROWSERS: [&str; 22] = [
    "applewebkit",
    "chrome",
    "chromium",
    "crios",
    "edg",
    "edge",
    "firefox",
    "fxios",
    "gecko",
    "headlesschrome",
    "konqueror",
    "like",
    "mobile",
    "mozilla",
    "msie",
    "opera",
    "opr",
    "presto",
    "safari",
    "samsungbrowser",
    "ubuntu",
    "version",
];
const WORDS_OF_CRAWLERS: [&str; 4] = ["bot", "crawl", "scrap", "spider"];

/// The first of these: a name that leads the header, one that follows `compatible;`, a later product that is no
/// browser, and a word in a comment that sounds like a crawler.
pub(crate) fn crawler_name(header: &str) -> Option<&str> {
    // Comments stand in brackets, so the parts are products and comments in turn.
    let parts = || header.split(['(', ')']);
    let comments = || parts().skip(1).step_by(2).flat_map(|comment| comment.split([';', ',']));
    let after_compatible = || {
        let at = header.to_ascii_lowercase().find("compatible;")?;
        name_at_start(&header[at + "compatible;".len()..])
    };
    name_at_start(header)
        .or_else(after_compatible)
        .or_else(|| parts().step_by(2).flat_map(str::split_whitespace).find_map(name_at_start))
        .or_else(|| comments().filter_map(name_at_start).find(|name| sounds_like_a_crawler(name)))
}

/// The product token that starts `text`, unless it is a browser's or the start of an address.
fn name_at_start(text: &str) -> Option<&str> {
    let text = text.trim_start();
    let is_token = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    let (name, rest) = text.split_at(text.find(|c| !is_token(c)).unwrap_or(text.len()));
    let is_address = rest.starts_with("://") || rest.starts_with('@');
    let is_browser = BROWSERS.iter().any(|browser| browser.eq_ignore_ascii_case(name));
    (name.contains(|c: char| c.is_ascii_alphabetic()) && !is_address && !is_browser).then_some(name)
}

fn sounds_like_a_crawler(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    WORDS_OF_CRAWLERS.iter().any(|word| name.contains(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crawler_is_never_taken_for_the_browser_that_it_resembles() {
        let chrome = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/131.0 Safari/537.36";
        for (header, name) in [
            ("mybot", Some("mybot")),
            ("Scrapy/2.19.0 (+https://scrapy.org)", Some("Scrapy")),
            ("MyBot/1.0 (compatible; OtherBot)", Some("MyBot")),
            ("Mozilla/5.0 (compatible; MyBot)", Some("MyBot")),
            ("mozilla/5.0 (Compatible;MJ12bot/v1.4.8; http://example.com/)", Some("MJ12bot")),
            ("Mozilla/5.0 AppleWebKit/537.36 (KHTML, like Gecko); compatible; My_Bot/1.1", Some("My_Bot")),
            (&format!("{chrome} Finder/0.1 (+https://example.com/bot)"), Some("Finder")),
            ("Mozilla/5.0 (X11; Linux; NewsSpider/2; bot@example.com)", Some("NewsSpider")),
            ("Mozilla/5.0 (compatible; MSIE 9.0; Windows NT 6.1; Trident/5.0)", None),
            ("Mozilla/5.0 (Windows NT 10.0; Trident/7.0; rv:11.0) like Gecko", None),
            ("Mozilla/5.0 https://example.com/bot bot@example.com", None),
            (chrome, None),
            ("", None),
            (")é(", None),
        ] {
            assert_eq!(crawler_name(header), name, "{header}");
        }
    }
}
