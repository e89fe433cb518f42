//! The report on request logs.

use std::time::{Duration, SystemTime};

use polite_crawler::{Conduct, ConductFilter};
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

/// The page with a bar in place of each run of tags.
fn text_of(conduct: &Conduct) -> String {
    let html = conduct.html();
    html.split('<')
        .filter_map(|part| Some(part.split_once('>')?.1))
        .filter(|text| !text.is_empty())
        .collect::<Vec<_>>()
        .join("|")
}

#[test]
fn a_gap_that_is_too_short_is_a_breach_even_between_two_logs() {
    let plain = |url, millis| request(url, millis, Value::Null);
    let one = [plain("http://a.test/1", 0), plain("http://b.test/", 1), plain("https://a.test:8443/3", 4100)];
    let other = [plain("http://a.test/2", 2100)];
    assert_eq!(read(&[&one], None).unwrap().breaches(), 0);
    let both = read(&[&other, &one], Some("A.test")).unwrap();
    assert_eq!((both.requests(), both.breaches()), (3, 1));
    assert!(text_of(&both).contains("|1.9 s|2 s|https://a.test:8443/3"));

    let paused = [
        request("http://a.test/", 0, json!({ "status": 429, "retry_after": 60 })),
        plain("http://a.test/", 59_000),
    ];
    assert_eq!(read(&[&paused], None).unwrap().breaches(), 1);
}

#[test]
fn a_log_with_no_pauses_shows_its_embargoes_and_text_from_sites_stays_text() {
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
    assert!(text_of(&conduct).contains("|30.1 s|embargoed, while its robots.txt failed|"));
    assert!(text_of(&read(&[&log[..2]], None).unwrap()).contains("|robots.txt answers|–|embargoed"));
    assert!(
        html.contains("&lt;script&gt;")
            && !["<script", "<img", "\u{202e}"].iter().any(|it| html.contains(it))
    );
    assert_eq!(conduct.unreadable_lines(), 1);
    assert!(read(&[&log], Some("b.test")).is_err() && read(&[&log[4..5]], None).is_err());
    assert!(read(&[&[]], None).unwrap().html().contains("No request was logged."));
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

fn pause(cause: &str, until_millis: i64) -> Value {
    let until = jiff::Timestamp::from_millisecond(1_800_000_000_000 + until_millis).unwrap().to_string();
    json!([{ "host": "a.test", "cause": cause, "until": until }])
}

#[test]
fn only_logged_pauses_are_drawn_and_a_request_within_one_is_a_breach() {
    let robots = |status, pauses| json!({ "status": status, "robots_url": "http://a.test/robots.txt", "pauses": pauses });
    let log = [
        request("http://a.test/robots.txt", 0, robots(500, pause("embargo", 43_200_100))),
        request("http://a.test/robots.txt", 5000, robots(500, pause("embargo", 43_200_100))),
        request("http://a.test/robots.txt", 20_000, robots(200, pause("embargo", 20_100))),
        request("http://a.test/1", 30_000, json!({ "status": 500, "pauses": pause("back_off", 34_100) })),
        request("http://a.test/1", 900_000, json!({ "status": 403, "pauses": pause("challenge", 908_100) })),
        request("http://a.test/1", 905_000, json!({ "pauses": [] })),
    ];
    let conduct = read(&[&log], None).unwrap();
    for row in [
        "|20 s|embargoed, while its robots.txt failed|",
        "|4 s|backing off after failures|",
        "|8 s|backing off from a bot challenge",
    ] {
        assert!(text_of(&conduct).contains(row), "{row}");
    }
    assert_eq!((conduct.html().matches("data-name=\"why\"").count(), conduct.breaches()), (3, 1));
    assert!(
        text_of(&read(&[&log[..2]], None).unwrap())
            .contains("|12 h|embargoed, while its robots.txt failed; still running")
    );
}

#[test]
fn a_period_counts_its_own_requests_and_judges_the_first_by_the_one_before() {
    let log = [0, 1000, 5000, 9000].map(|millis| request("http://a.test/", millis, Value::Null));
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, log.join("\n")).unwrap();
    let at = |seconds: u64| SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000 + seconds);
    for (since, until, expected) in [(1, 9, (2, 1)), (2, 10, (2, 0)), (0, 1, (1, 0)), (20, 30, (0, 0))] {
        let conduct =
            Conduct::read_some(&[&file], &ConductFilter::default().since(at(since)).until(at(until)))
                .unwrap();
        assert_eq!((conduct.requests(), conduct.breaches()), expected);
    }
}

#[test]
fn figures_are_explained_and_no_host_that_matters_is_hidden() {
    let mut log = vec![
        request("http://a.test/1", 0, json!({ "delay": 0.0 })),
        request("http://a.test/2", 200, json!({ "delay": 0.0 })),
        request("http://a.test/3", 3000, json!({ "crawl_delay": 2.0 })),
    ];
    let text = text_of(&read(&[&log], None).unwrap());
    assert!(
        text.contains("asks for 2 s, shortest gap 100 ms where 0 ms was owed")
            && text.contains("had not yet been read")
    );

    log.push(request("http://heavy.test/", 4000, json!({ "bytes": 9_000_000 })));
    log.extend(
        (0..1200).map(|number| {
            request(&format!("http://h{}.test/", number / 2), 5000 + number * 200, Value::Null)
        }),
    );
    let text = text_of(&read(&[&log], None).unwrap());
    for part in [
        "600 breaches on 600 hosts",
        "|h499.test|1|",
        "And 100 more hosts, with 100 breaches",
        "came from |heavy.test|: 9.0 MB",
    ] {
        assert!(text.contains(part), "{part}");
    }
}

#[test]
fn a_hosts_newest_requests_are_listed() {
    let log: Vec<_> = (0..1500)
        .map(|number| request(&format!("http://a.test/{number}."), number * 3000, Value::Null))
        .collect();
    let html = read(&[&log], Some("a.test")).unwrap().html();
    assert!(
        html.contains("the newest 1,000 of 1,500")
            && !html.contains("/499.")
            && html.find("/1499.") < html.find("/500.")
    );
}
