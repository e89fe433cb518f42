//! The request log of a real crawl, and the report on it.

use serde_json::Value;

use crate::rig::*;

fn troubled_web() -> Server {
    Server::start(|hit, port| match (&*hit.host, &*hit.path) {
        ("down.test" | "www.alias.test", _) => response(503, "Retry-After: 600\r\n", ""),
        ("alias.test" | "late.test", _) => redirect(&format!("http://www.alias.test:{port}/robots.txt")),
        (_, "/robots.txt") => text("User-agent: *\nDisallow: /\n\nUser-agent: mybot\nDisallow: /private\n"),
        ("tired.test", _) => response(429, "Retry-After: 900\r\n", ""),
        ("guarded.test", _) => response(403, "cf-mitigated: challenge\r\n", ""),
        ("failing.test", _) => response(500, "", ""),
        _ => text(""),
    })
}

fn section<'a>(html: &'a str, host: &str) -> &'a str {
    html.split("<details").find(|part| part.contains(&format!("<summary><b>{host}</b>"))).unwrap()
}

#[test]
fn the_report_shows_each_pause_as_status_does() {
    let (server, rig) = (troubled_web(), Rig::new());
    let crawl = format!(
        "crawl --agent mybot --delay 0 --max-wait 500ms --resolve *:{}:127.0.0.1 --request-log log",
        server.port
    );
    let seeds = |hosts: &[&str]| hosts.iter().map(|host| server.url(host, "/ ")).collect::<String>();
    rig.run(&format!("{crawl} {}", seeds(&["ok.test", "down.test", "alias.test", "tired.test"]))).ok();
    rig.run(&format!("{crawl} {}", seeds(&["ok.test", "late.test", "guarded.test", "failing.test"]))).ok();
    let html = rig.run("report log --fail-on-breach").ok().out;
    assert!(!section(&html, "ok.test").contains("Pauses"));

    let shown = |time: &Value| time.as_str().unwrap()[..19].replace('T', " ");
    for host in ["down.test", "alias.test", "late.test", "tired.test"] {
        let status = &rig.run(&format!("host {host} --json")).ok().json()[0];
        let (until, why) = match status["hold"].as_str().unwrap() {
            "embargo" => (&status["origins"][0]["embargoed_until"], "embargoed"),
            _ => (&status["next_fetch"], "paused by its Retry-After"),
        };
        let section = section(&html, host);
        assert!(section.contains(&format!("\"until\">{}<", shown(until))), "{status} and {section}");
        assert!(section.contains(&format!("still {why} when the log ends")), "{section}");
    }
    for (host, why) in
        [("guarded.test", "backing off from a bot challenge"), ("failing.test", "backing off after failures")]
    {
        assert!(section(&html, host).contains(why));
    }
}

#[test]
fn the_owners_page_names_us_and_the_rules_and_has_the_twin() {
    let (server, rig) = (troubled_web(), Rig::new());
    let seeds = ["a.test", "www.a.test", "b.test"].map(|host| server.url(host, "/page")).join(" ");
    rig.run(&format!("{} --agent mybot --contact me@example.org --request-log log {seeds}", server.crawl()))
        .ok();
    let html = rig.run("report log --host a.test --since 1h --until 2999-01-01").ok().out;
    for part in [
        "<b>mybot</b>",
        "<b>me@example.org</b>",
        "<pre>User-agent: mybot\nDisallow: /private\n</pre>",
        "<b>www.a.test</b>",
    ] {
        assert!(html.contains(part), "{part}");
    }
    assert!(!html.contains("b.test"));
    rig.run("report log --until 2000-01-01").fails(0, "no request was logged");
    rig.run("report log --since 2026").fails(2, "--help");
    rig.run("report log --since 1h --until 2h").fails(2, "ends before it begins");
}

#[test]
fn a_breach_fails_the_report_and_a_log_that_is_given_twice_is_none() {
    let (server, rig) = (troubled_web(), Rig::new());
    rig.run(&format!("{} --agent mybot --request-log log {}", server.crawl(), server.url("a.test", "/")))
        .ok();
    let log = rig.read("log");
    rig.write("copies", log.repeat(2));
    rig.run("report log copies log --fail-on-breach").fails(0, "2 requests, each after");
    rig.write("hasty", log.replace("\"delay\":0.0", "\"delay\":9.0"));
    rig.run("report hasty").fails(0, "1 of them too soon");
    rig.run("report hasty --fail-on-breach").fails(3, "1 of them too soon");
}

#[test]
fn broken_links_are_found_through_redirects_and_among_images() {
    let server = Server::start(|hit, port| match &*hit.path {
        "/" => response(
            200,
            "Content-Type: text/html\r\n",
            format!(
                "<a href=/gone>=1+1</a><a href=/moved></a><a href=/loop></a><a href=/fine></a><a href=mailto:a@b.c></a>\
                 <img src=/gone.png><a href=http://b.test:{port}/gone></a>"
            ),
        ),
        "/moved" => redirect("/again"),
        "/again" => redirect("/gone"),
        "/loop" => redirect("/loop"),
        "/fine" => redirect("/"),
        _ => response(404, "", ""),
    });
    let rig = Rig::new();
    rig.run(&format!("{} --links --requisites --output pages {}", server.crawl(), server.url("a.test", "/")))
        .ok();
    rig.pipe("add --keep-scope", &rig.run("broken pages --unchecked").ok().out).ok();
    rig.run(&server.crawl()).ok();
    let found =
        rig.run("broken pages").ok().out.replace(&format!(":{}", server.port), "").replace("http://", "");
    let expected = [
        "a.test/gone\ta.test/\t'=1+1\tHTTP 404",
        "a.test/moved\ta.test/\t\tHTTP 404, at a.test/gone",
        "a.test/loop\ta.test/\t\tits redirects never end",
        "b.test/gone\ta.test/\t\tHTTP 404",
        "a.test/gone.png\ta.test/\t\tHTTP 404",
    ];
    assert_eq!(found.lines().collect::<Vec<_>>(), expected);
    rig.write("plain", rig.read("pages").replace("\"links\"", "\"other\""));
    rig.run("broken plain").fails(1, "--links");
}
