//! Stopping, resuming, inspecting and steering.

use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex};

use crate::rig::*;

#[test]
fn a_signal_finishes_what_is_in_flight_and_a_second_stops_at_once() {
    let gate = Arc::new(Mutex::new(()));
    let held = gate.clone();
    let server = Server::start(move |hit, _| {
        drop((hit.path != "/robots.txt").then(|| held.lock()));
        page(&[format!("{}x", hit.path)])
    });
    let rig = Rig::new();
    for (round, is_forced) in [(1, false), (2, true)] {
        let closed = gate.lock().unwrap();
        let mut running = rig.spawn(&format!("{} {}", server.crawl(), server.url("a.test", "/")));
        wait_until("a page is in flight", || server.pages().len() == round);
        running.signal("TERM");
        running.0.as_mut().unwrap().stderr.as_mut().unwrap().read_exact(&mut [0; 8]).unwrap();
        if is_forced {
            wait_until("a second signal stops it", || {
                running.signal("INT");
                running.0.as_mut().unwrap().try_wait().unwrap().is_some()
            });
            running.wait().fails(1, "stopped at once");
        } else {
            drop(closed);
            let ran = running.wait().ok();
            assert!(ran.json().len() == 1 && ran.err.contains("resume"), "{ran:?}");
        }
    }
    let status = &rig.run("status --json").ok().json()[0];
    assert_eq!([&status["done"], &status["queued"]], [1, 1]);
}

#[test]
fn add_keeps_the_good_lines_and_numbers_the_bad() {
    let rig = Rig::new();
    rig.write(
        "urls",
        format!(
            "# list\n\nhttp://a.test/\nnot a url\n a.test/x \nHTTP://A.test/#top\nhttp://a.test/{}",
            "x".repeat(8192)
        ),
    );
    let ran = rig.run("add urls");
    assert_eq!(ran.out, "2 new, 1 duplicate, 2 refused\n");
    assert!(ran.err.starts_with("line 4 of \"urls\""));
    assert!(ran.err.contains("line 7 of \"urls\": not a URL to crawl: the URL is over 8 KiB"));
    ran.fails(1, "started a new crawl");
    assert_eq!(rig.run("status --json").ok().json()[0]["queued"], 2);
}

#[test]
fn a_running_crawl_is_inspected_and_steered_through_its_socket() {
    let server = Server::start(|hit, _| match hit.path.as_str() {
        "/robots.txt" => text("User-agent: *\nDisallow: /no # \x1b[2J\nCrawl-delay: 0.01"),
        _ => page(&["/no", "/link"]),
    });
    let (rig, state) = (Rig::new(), "long-".repeat(30));
    let metrics = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let running = rig
        .spawn(&format!("{} --state {state} --metrics {metrics}", server.crawl().replace("10s", "forever")));
    let control = rig.0.path().join(&state).join("control");
    wait_until("the socket is there", || control.join("socket").exists());
    assert_eq!(control.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    let ask = |args: &str| rig.run(&format!("{args} --state {state}")).ok().out;

    assert!(ask("host a.test --pause").contains("paused by an operator"));
    rig.pipe(&format!("add --state {state}"), &(server.url("a.test", "/\n") + &server.url("b.test", "/")))
        .ok();
    wait_until("the other host is crawled", || ask("status --json").contains("\"done\":2"));
    assert!(
        server.hits().iter().all(|hit| hit.host == "b.test")
            && ask("status").contains("a.test (1 queued): paused")
    );
    let explanation = ask(&format!("explain --robots-txt {}", server.url("b.test", "/no")));
    for part in [
        "denied at",
        "disallowed by line 2",
        "\"HTTP 200\"",
        "0.01s (line 3 of robots.txt)",
        r"2  Disallow: /no # \u{1b}[2J",
    ] {
        assert!(explanation.contains(part), "{part} in {explanation}");
    }
    assert!(ask("host a.test --resume --delay 0.2").contains("set by an operator"));
    wait_until("it goes on", || server.pages().len() == 4);
    wait_until("the metrics follow", || {
        let (mut stream, mut text) = (std::net::TcpStream::connect(metrics).unwrap(), String::new());
        stream
            .write_all(b"GET /metrics HTTP/1.0\r\n\r\n")
            .and_then(|()| stream.read_to_string(&mut text))
            .unwrap();
        text.contains("frontier_urls{state=\"done\"} 4")
            && text.contains("frontier_pages_total{status=\"200\"} 4")
    });
    rig.run(&format!("crawl --state {state}")).fails(1, "in use by another process");
    running.signal("INT");
    running.wait().ok();
    assert!(ask("host a.test").contains("0.2s (set by an operator)"));
}

#[test]
fn a_failed_url_is_fetched_again_only_when_asked() {
    let server = Server::start(|_, _| text("ok"));
    let rig = Rig::new();
    rig.pipe("add", &server.url("127.0.0.1", "/")).ok();
    rig.run("crawl --delay 0");
    assert_eq!(rig.run("status --json").ok().json()[0]["failed"], 1, "a private address is refused");
    rig.run("crawl --delay 0 --allow-private");
    assert!(server.hits().is_empty());
    rig.run("crawl --delay 0 --allow-private --retry-failed").ok();
    assert_eq!(server.pages(), ["127.0.0.1/"]);
}

#[test]
fn completions_know_the_commands_and_their_flags() {
    for shell in ["bash", "zsh", "fish"] {
        let script = Rig::new().run(&format!("completions {shell}")).ok().out;
        assert!(script.contains("explain") && script.contains("max-depth"), "{script}");
    }
}

#[test]
fn a_trap_is_counted_explained_and_released() {
    let (server, rig) = (Server::start(|_, _| page(&["/a/a/a/a"])), Rig::new());
    let crawl = format!("{} {}", server.crawl(), server.url("a.test", "/"));
    assert!(rig.run(&crawl).ok().err.contains("set aside as a trap: 1 on a.test"));
    assert_eq!(rig.run("status --json").ok().json()[0]["set_aside"], 1);
    let explained = rig.run(&format!("explain {}", server.url("a.test", "/a/a/a/a"))).ok().out;
    assert!(explained.contains("set aside") && explained.contains("repeats itself"), "{explained}");
    rig.run("host a.test --release").ok();
    assert_eq!(rig.run(&crawl).ok().line("/a/a/a/a")["status"], 200);
}

#[test]
fn a_bot_challenge_is_named_by_status_and_explain() {
    let challenge = response(403, "cf-mitigated: challenge\r\nRetry-After: 3600\r\n", "");
    let server =
        Server::start(
            move |hit, _| if hit.path == "/" || hit.host == "b.test" { challenge.clone() } else { text("") },
        );
    let (rig, seeds) = (Rig::new(), ["a.test", "b.test"].map(|host| server.url(host, "/")));
    rig.run(&format!("{} {}", server.crawl(), seeds.join(" "))).fails(1, "bot challenge");
    assert_eq!(rig.run("status").ok().out.matches("bot challenge").count(), 2);
    assert!(seeds.iter().all(|seed| rig.run(&format!("explain {seed}")).ok().out.contains("bot challenge")));
}

#[test]
fn a_databases_settings_are_never_taken_for_a_folder() {
    let rig = Rig::new();
    let add = |state| {
        Ran::from(rig.command("add --state").arg(state).stdin(std::process::Stdio::null()).output().unwrap())
    };
    for state in [
        "host=db password=sesame",
        " dbname = web user=ann password='sesame'",
        "Server=db;Pwd=sesame",
        "postgres:/ann:sesame@db/web",
        "ann:sesame@db/web",
    ] {
        let ran = add(state);
        ran.fails(2, "postgres://USER@HOST");
        assert!(!ran.err.contains("sesame") && rig.0.path().read_dir().unwrap().count() == 0, "{state}");
    }
    for folder in ["./host=db", "crawls/date=2026-01-01", "ann@home"] {
        add(folder).ok();
    }
}

#[test]
fn the_first_bad_lines_are_named_and_the_rest_are_counted() {
    let ran = Rig::new().pipe("add", &format!("http://a.test/\n{}", "word\n".repeat(5000)));
    assert!(
        ran.err.contains("line 2 of") && ran.err.contains("5000 bad lines") && ran.err.lines().count() < 15,
        "{ran:?}"
    );
}
