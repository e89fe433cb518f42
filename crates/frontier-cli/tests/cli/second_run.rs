//! A second run in the same folder: what it takes over, what it refuses, and starting over.

use crate::rig::*;

/// Each host has a chain of five pages, of which `shopbot` may not have the fourth.
pub(crate) fn chains() -> Server {
    Server::start(|hit, _| match hit.path[1..].parse::<u32>() {
        _ if hit.path == "/robots.txt" => text("User-agent: shopbot\nDisallow: /3\n"),
        _ if hit.host == "tired.test" => response(429, "Retry-After: 3600\r\n", ""),
        Ok(number @ ..4) => page(&[format!("/{}", number + 1)]),
        _ => text("the end"),
    })
}

/// A run with no flag of pace.
fn resume(server: &Server) -> String {
    format!("crawl --resolve *:{}:127.0.0.1", server.port)
}

#[test]
fn seeds_of_another_site_are_refused_unless_the_state_is_named() {
    let (server, rig) = (chains(), Rig::new());
    let [a, b] = ["a.test", "b.test"].map(|host| server.url(host, "/0"));
    rig.run(&format!("{} --max-pages 1 --agent one {a}", server.crawl())).ok();
    rig.write("b.csv", format!("url\n{b}\n"));
    for seeds in [b.as_str(), "--seeds b.csv", "--seeds -"] {
        let ran = rig.pipe(&format!("{} --agent two --max-depth 0 {seeds}", server.crawl()), &b);
        ran.fails(2, "--state FOLDER");
        assert!(ran.err.contains("--fresh") && ran.out.is_empty(), "{ran:?}");
    }
    assert_eq!(server.pages(), ["a.test/0"]);
    assert!(rig.run("scope --json").ok().json()[0]["max_depth"].is_null());

    // One known host, however late in the file, makes it the same crawl.
    rig.write("many", format!("{}{}", format!("{b}\n").repeat(40_000), server.url("www.a.test", "/4")));
    let ran = rig.run(&format!("{} --max-pages 0 --seeds many", server.crawl())).ok();
    assert!(ran.err.contains("--agent \"one\""), "{ran:?}");
    let ran =
        rig.run(&format!("{} --state frontier-state {}", server.crawl(), server.url("c.test", "/4"))).ok();
    assert!(ran.err.contains("new hosts that join the saved crawl: 1"), "{ran:?}");
}

#[test]
fn a_resume_keeps_the_identity_pace_and_outputs_until_each_is_dropped() {
    let (server, rig) = (chains(), Rig::new());
    let first = "--agent shopbot --fallback-agent other --contact me@example.org --max-rate 500 --max-per-address 2 \
                 --output pages --request-log log --warc archive --body --links --max-pages 1";
    rig.run(&format!("{} {first} {}", server.crawl(), server.url("a.test", "/0"))).ok();

    let elsewhere = Rig::new();
    let state = format!("--state {}", rig.0.path().join("frontier-state").display());
    let ran = elsewhere.run(&format!("{} {state} --max-pages 1", resume(&server))).ok();
    for flag in first
        .split_whitespace()
        .filter(|it| it.starts_with("--") && *it != "--max-pages")
        .chain(["--delay 0s"])
    {
        assert!(ran.err.lines().next().unwrap().contains(flag), "{flag} in {}", ran.err);
    }
    assert!(ran.out.is_empty() && std::fs::read_dir(&elsewhere.0).unwrap().count() == 0);
    assert!(
        rig.read("pages").lines().all(|line| line.contains(r#""links":"#) && line.contains(r#""body":"#))
    );
    let archives = || std::fs::read_dir(rig.0.path().join("archive")).unwrap().count();
    assert_eq!((rig.read("pages").lines().count(), rig.read("log").lines().count(), archives()), (2, 3, 2));
    assert!(server.hits().iter().all(|hit| hit.head.contains("user-agent: shopbot (+me@example.org)")));

    let off = "--output - --no-warc --no-request-log --no-body --no-links --no-contact --no-max-rate --no-fallback-agent";
    let line = rig.run(&format!("{} {off} --max-pages 1", resume(&server))).ok().line("/2");
    assert!(line.get("body").is_none() && line.get("links").is_none());
    let ran = rig.run(&resume(&server)).ok();
    assert!(
        ran.err.starts_with("as in the last run: --agent \"shopbot\" --delay 0s --max-per-address 2\n"),
        "{ran:?}"
    );
    assert_eq!((rig.read("pages").lines().count(), rig.read("log").lines().count(), archives()), (2, 3, 2));
    assert_eq!(server.pages(), ["a.test/0", "a.test/1", "a.test/2"]);
}

#[test]
fn a_saved_header_does_not_go_on_naming_an_agent_that_is_replaced() {
    let (server, rig) = (chains(), Rig::new());
    rig.run(&format!(
        "{} --agent one --user-agent One/1.0 --max-pages 1 {}",
        server.crawl(),
        server.url("a.test", "/0")
    ))
    .ok();
    for (flags, header) in [("", "one/1.0"), ("--agent two", "two")] {
        rig.run(&format!("{} {flags} --max-pages 1", server.crawl())).ok();
        assert!(
            server.hits().last().unwrap().head.lines().any(|line| line == format!("user-agent: {header}"))
        );
    }
}

/// `state` is a flag, or nothing.
pub(crate) fn start_over(state: &str) {
    let server = Server::start(|hit, port| match (&*hit.host, &*hit.path) {
        ("a.test", "/robots.txt") => text(format!("Sitemap: http://a.test:{port}/map")),
        ("a.test", "/map") => text(format!("http://a.test:{port}/listed\n")),
        ("tired.test", "/") => response(429, "Retry-After: 3600\r\n", ""),
        ("down.test", _) => response(503, "Retry-After: 3600\r\n", ""),
        _ => page(&["/next"]),
    });
    let (rig, hosts) = (Rig::new(), ["a.test", "tired.test", "down.test", "paused.test"]);
    let seeds = hosts.map(|host| server.url(host, "/")).join(" ");
    let crawl =
        format!("crawl --delay 0 --max-wait 1s --resolve *:{}:127.0.0.1 {state} --output pages", server.port);
    rig.write("rows.csv", format!("url\n{}\n", server.url("a.test", "/row")));
    rig.run(&format!("{crawl} --exclude next --seeds rows.csv {seeds} {}", server.url("old.test", "/"))).ok();
    rig.run(&format!("host paused.test --pause {state}")).ok();
    rig.pipe(&format!("add {state}"), &server.url("old.test", "/late")).ok();
    let (lines, hits) = (rig.read("pages"), server.hits().len());

    rig.run(&format!("{crawl} --fresh")).fails(2, "give them again");
    let ran = rig.run(&format!("{crawl} --fresh --seeds rows.csv {seeds}")).ok();
    assert!(ran.err.contains("starting over") && rig.read("pages").starts_with(&lines), "{ran:?}");
    let mut again: Vec<_> =
        server.hits()[hits..].iter().map(|hit| format!("{}{}", hit.host, hit.path)).collect();
    again.sort();
    assert_eq!(again, ["a.test/", "a.test/listed", "a.test/map", "a.test/next", "a.test/row"]);
    let scope = &rig.run(&format!("scope --json {state}")).ok().json()[0];
    assert!(scope["seed_hosts"] == 4 && scope["exclude"].as_array().unwrap().is_empty(), "{scope}");
    assert_eq!(rig.run(&format!("list --host old.test {state}")).ok().out, "");
}

#[test]
fn a_fresh_start_forgets_urls_rows_and_scope_and_keeps_what_protects_sites() {
    start_over("");
}

#[test]
fn a_fresh_start_that_is_killed_is_finished_by_the_next_run() {
    let (server, rig) = (chains(), Rig::new());
    let old_urls: String = (0..30_000).map(|host| server.url(&format!("h{host}.test"), "/4\n")).collect();
    rig.pipe("add", &old_urls).ok();
    let size = || -> u64 {
        let files = std::fs::read_dir(rig.0.path().join("frontier-state/log")).unwrap().flatten();
        files.filter_map(|file| file.metadata().ok()).map(|metadata| metadata.len()).sum()
    };
    let (before, seed) = (size(), server.url("a.test", "/4"));
    let running = rig.spawn(&format!("{} --fresh --max-pages 0 {seed}", server.crawl()));
    wait_until("it has begun to forget", || size().abs_diff(before) > 20_000);
    drop(running);
    let queued = rig.run("status --json").ok().json()[0]["queued"].as_u64().unwrap();
    if (2..30_000).contains(&queued) {
        rig.pipe("add", &seed).fails(2, "while it started over");
    }
    // Killed before its first commit, it has changed nothing.
    let flag = if queued == 30_000 { "--fresh" } else { "" };
    rig.run(&format!("{} {flag} {seed}", server.crawl())).ok();
    assert_eq!((server.pages(), rig.run("list").ok().out), (vec!["a.test/4".into()], seed + "\n"));
}

#[test]
fn a_finished_crawl_says_how_to_fetch_again() {
    let (server, rig) = (chains(), Rig::new());
    let crawl = format!("{} {}", server.crawl(), server.url("a.test", "/3"));
    assert!(!rig.run(&crawl).ok().err.contains("finished"));
    rig.run(&crawl).fails(0, "is finished; --fresh fetches it all again");
    rig.run(&format!("{crawl} --revisit 1d")).fails(0, "is due again yet");
}

#[test]
fn a_resume_is_refused_without_the_secrets_of_the_last_run() {
    let server = chains();
    let (seed, crawl) = (server.url("a.test", "/0"), server.crawl() + " --max-pages 1");
    let cases = [
        (
            format!("--header X-Token:sesame {seed}"),
            "--header X-Token:sesame".to_owned(),
            "sesame",
            "--header x-token",
        ),
        (format!("--cookies jar {seed}"), "--cookies jar".to_owned(), "sesame", "--cookies"),
        (
            seed.replace("//", "//ann:sesame@"),
            seed.replace("//", "//ann:sesame@"),
            "authorization: basic",
            "password",
        ),
    ];
    for (first, again, sent, named) in cases {
        let rig = Rig::new();
        rig.write("jar", "a.test\tFALSE\t/\tFALSE\t0\tid\tsesame\n");
        rig.run(&format!("{crawl} {first}")).ok();
        let hits = server.hits().len();
        rig.run(&format!("{crawl} {seed}")).fails(2, named);
        rig.run(&crawl).fails(2, "--without-secrets");
        assert_eq!(server.hits().len(), hits);
        rig.run(&format!("{crawl} {again}")).ok().line("/1");
        assert!(server.hits().last().unwrap().head.contains(sent), "{first}");
        rig.run(&format!("{crawl} --without-secrets")).ok().line("/2");
        rig.run(&crawl).ok().line("/3");
    }
}

#[test]
fn a_credential_goes_to_one_site_unless_others_are_named() {
    let server = chains();
    let crawl = format!("{} {} {}", server.crawl(), server.url("a.test", "/4"), server.url("b.test", "/4"));
    for name in ["Authorization", "Cookie", "X-Api-Key", "X-Anything"] {
        Rig::new().run(&format!("{crawl} --header {name}:sesame")).fails(2, "--header-for");
    }
    assert!(server.hits().is_empty());
    Rig::new().run(&format!("{crawl} --header Accept-Language:de")).ok();
    let rig = Rig::new();
    rig.run(&format!("{crawl} --header Accept-Language:de --header X-Key:sesame --header-for b.test")).ok();
    assert!(server.hits().iter().all(|hit| hit.head.contains("accept-language: de")));

    // Another site's token under the same name does not follow the first one's.
    let other = format!(
        "--state frontier-state --header Accept-Language:de --header X-Key:other {}",
        server.url("c.test", "/4")
    );
    rig.run(&format!("{} {other}", server.crawl())).fails(2, "--without-secrets");
    let told: Vec<_> =
        server.hits().into_iter().filter(|hit| hit.head.contains("x-key")).map(|hit| hit.host).collect();
    assert_eq!(told, ["b.test", "b.test"]);
}

#[test]
fn a_run_waits_for_its_only_host_to_be_resumed_and_a_resting_host_is_not_held() {
    let (server, rig) = (chains(), Rig::new());
    let slow = format!("{} --delay 1h --max-wait 2h", resume(&server));
    let resting = rig.spawn(&format!("{slow} {}", server.url("a.test", "/0")));
    wait_until("the host rests", || {
        rig.run("status --json").json().first().is_some_and(|it| it["waiting"] == 1)
    });
    assert!(
        rig.run("status --json").json()[0]["held"] == serde_json::json!([])
            && !rig.run("status").out.contains("held")
    );
    rig.run("host a.test --pause").ok();
    assert!(rig.run("status").out.contains("held        a.test (1 queued): paused by an operator"));
    drop(resting);

    let running = rig.spawn(&format!("{} --delay 0 --max-wait 1h", resume(&server)));
    wait_until("it runs", || {
        std::os::unix::net::UnixStream::connect(rig.0.path().join("frontier-state/control/socket")).is_ok()
    });
    rig.run("host a.test --resume").ok();
    assert_eq!(running.wait().ok().json().len(), 5);
}
