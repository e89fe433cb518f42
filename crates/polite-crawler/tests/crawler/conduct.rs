//! The report on request logs.

use polite_crawler::Conduct;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

/// A request of a tenth of a second, which was owed a rest of 2 seconds.
fn request(url: &str, millis: i64, more: Value) -> String {
    let time = |millis| jiff::Timestamp::from_millisecond(1_800_000_000_000 + millis).unwrap().to_string();
    let mut line = json!({ "url": url, "start": time(millis), "end": time(millis + 100), "status": 200, "bytes": 1, "delay": 2.0 });
    line.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
    line.to_string()
}

fn read(logs: &[&[String]], host: Option<&str>) -> std::io::Result<Conduct> {
    let files: Vec<_> = logs.iter().map(|_| NamedTempFile::new().unwrap()).collect();
    files.iter().zip(logs).for_each(|(file, lines)| std::fs::write(file, lines.join("\r\n")).unwrap());
    Conduct::read(&files, host)
}

#[test]
fn a_gap_that_is_too_short_is_a_breach_even_between_two_logs() {
    let plain = |url, millis| request(url, millis, Value::Null);
    let one = [plain("http://a.test/1", 0), plain("http://b.test/", 1), plain("https://a.test:8443/3", 4100)];
    let other = [plain("http://a.test/2", 2100)];
    assert_eq!(read(&[&one], None).unwrap().breaches(), 0);
    let both = read(&[&other, &one], Some("A.test")).unwrap();
    assert_eq!((both.requests(), both.breaches()), (3, 1));
    assert!(both.html().contains("<td>1.9 s</td><td>2 s</td><td class=\"text\">https://a.test:8443/3"));

    let paused = [
        request("http://a.test/", 0, json!({ "status": 429, "retry_after": 60 })),
        plain("http://a.test/", 59_000),
    ];
    assert_eq!(read(&[&paused], None).unwrap().breaches(), 1);
}

#[test]
fn embargoes_and_pauses_are_named_and_text_from_sites_stays_text() {
    let robots = |status| json!({ "status": status, "robots_url": "http://a.test/robots.txt" });
    let log = [
        request("http://a.test/robots.txt", 0, robots(500)),
        request("http://a.test/robots.txt", 5000, robots(500)),
        request("http://a.test/robots.txt", 30_100, robots(200)),
        request("http://a.test/<script>", 40_000, json!({ "status": null, "error": "<img src=x>\u{202e}" })),
        "{\"url\": torn".into(),
        request("http://a.test/", 45_100, Value::Null),
    ];
    let conduct = read(&[&log], None).unwrap();
    let html = conduct.html();
    assert!(
        html.contains("<td>30 s</td><td class=\"text\">embargo")
            && html.contains("<td>5 s</td><td class=\"text\">back-off")
    );
    assert!(
        html.contains("&lt;script&gt;")
            && !["<script", "<img", "\u{202e}"].iter().any(|it| html.contains(it))
    );
    assert_eq!(conduct.unreadable_lines(), 1);
    assert!(read(&[&log], Some("b.test")).is_err() && read(&[&[]], None).is_err());
}

#[test]
fn the_page_stays_small_whatever_the_log_has() {
    let nasty = "\"".repeat(300);
    for hosts in [1, 100] {
        let line = |number| {
            request(&format!("http://h{}.test/{nasty}", number % hosts), number, json!({ "error": nasty }))
        };
        let conduct = read(&[&(0..5000).map(line).collect::<Vec<_>>()], None).unwrap();
        assert!(conduct.breaches() > 4000 && conduct.html().len() < 5_000_000);
    }
}
