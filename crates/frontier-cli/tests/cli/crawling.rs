//! What is fetched, and what is written.

use std::io::Read;

use serde_json::json;

use crate::rig::*;

const NONE: [&str; 0] = [];

fn gzip(plain: impl Read) -> Vec<u8> {
    let mut packed = Vec::new();
    flate2::read::GzEncoder::new(plain, flate2::Compression::fast()).read_to_end(&mut packed).unwrap();
    packed
}

#[test]
fn a_line_says_all_that_is_known_of_a_page() {
    let server = Server::start(|hit, _| match hit.path.as_str() {
        "/robots.txt" => text("User-agent: *\nDisallow: /no\nContent-Signal: ai-train=no"),
        "/" => page(&["/moved", "/no", "/loop", "http://other.test/", "mailto:a@b.c"]),
        "/moved" => redirect("/here#top"),
        "/loop" => redirect("/loop"),
        _ => {
            let html = &b"<link rel=canonical href=/c><meta name=robots content=noindex>\xe9"[..];
            response(
                200,
                "Content-Type: text/html; charset=latin1\r\nContent-Encoding: gzip\r\nX-Robots-Tag: noarchive\r\n",
                gzip(html),
            )
        }
    });
    let url = |path| server.url("a.test", path);
    let ran = Rig::new()
        .run(&format!("{} --body --agent mybot --contact me@a.test {}", server.crawl(), url("/")))
        .ok();
    assert_eq!(server.pages(), ["a.test/", "a.test/here", "a.test/loop", "a.test/moved"]);
    assert!(server.hits().iter().all(|hit| hit.head.contains("user-agent: mybot (+me@a.test)")));
    assert_eq!(ran.line("/moved")["redirect"], url("/here"));
    let line = ran.line("/here");
    let expected = json!({
        "status": 200, "error": null, "depth": 1, "referrer": url("/moved"), "canonical": url("/c"), "size": 63,
        "noindex": true, "noarchive": true, "nofollow": false, "content_signal": "ai-train=no",
    });
    expected
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(field, value)| assert_eq!(&line[field], value, "{field}"));
    assert!(line["body"].as_str().unwrap().ends_with('é'));
    assert_eq!(
        ran.line("/loop")["digest"],
        "sha256:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
    );
    assert_eq!(ran.line("/loop")["error"], "a redirect loop");
    assert!(ran.err.contains("1 out of scope, 1 not a usable"), "{}", ran.err);
}

#[test]
fn a_misbehaving_server_costs_one_url_and_its_line_says_why() {
    let bomb = gzip(std::io::repeat(0).take(2 << 20));
    let server = Server::start(move |hit, port| match (hit.host.as_str(), hit.path.as_str()) {
        (_, "/robots.txt") => text(""),
        ("a.test", _) => page(
            &["cut", "garbage", "silent", "bomb", "busy", "fine"]
                .map(|name| format!("http://{name}.a.test:{port}/{name}")),
        ),
        (_, "/cut") => b"HTTP/1.0 200 OK\r\nContent-Length: 100\r\n\r\nshort".to_vec(),
        (_, "/garbage") => b"\x1b[2J\x00\xff nonsense\r\n\r\n".to_vec(),
        (_, "/silent") => b"HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\ndrip".to_vec(),
        (_, "/bomb") => response(200, "Content-Encoding: gzip\r\n", &bomb),
        (_, "/busy") => response(503, "Retry-After: 0\r\n", ""),
        _ => page(&NONE),
    });
    let ran = Rig::new()
        .run(&format!(
            "{} --scope domain --timeout 2s --max-body 1MiB {}",
            server.crawl(),
            server.url("a.test", "/")
        ))
        .ok();
    for (path, why) in
        [("/cut", "broke off"), ("/garbage", "invalid HTTP"), ("/silent", "timed out"), ("/busy", "HTTP 503")]
    {
        let line = ran.line(path);
        let is_kept_in_part = ["/cut", "/silent"].contains(&path);
        assert!(line["error"].as_str().unwrap().contains(why), "{line}");
        assert_eq!([line["status"] == 200, line["truncated"] == true], [is_kept_in_part; 2], "{line}");
        assert_eq!(server.hits().iter().filter(|hit| hit.path == path).count(), 4);
    }
    assert_eq!(
        [&ran.line("/bomb")["size"], &ran.line("/bomb")["truncated"], &ran.line("/fine")["status"]],
        [&json!(1 << 20), &json!(true), &json!(200)]
    );
}

#[test]
fn when_no_page_can_be_fetched_the_last_line_says_why() {
    let server = Server::start(|hit, _| {
        if hit.host == "down.test" { response(503, "", "") } else { text("User-agent: *\nDisallow: /") }
    });
    let crawl =
        |host| Rig::new().run(&format!("{} {}", server.crawl().replace("10s", "1s"), server.url(host, "/")));
    let denied = crawl("closed.test");
    denied.fails(1, "disallowed by line 2 of robots.txt: Disallow: /");
    assert!(denied.line("/")["status"].is_null());
    crawl("down.test").fails(1, "embargoed until 20");
    let dead = Server::start(|_, _| Vec::new());
    Rig::new().run(&format!("{} {}", dead.crawl(), dead.url("dead.test", "/"))).fails(1, "unreachable");
    assert_eq!(dead.hits().len(), 3);
}

#[test]
fn bad_arguments_get_one_line_and_make_no_folder() {
    for (args, code, why) in [
        ("crawl ftp://a.test/", 2, "not an http or https URL"),
        ("crawl --agent Mozilla/5.0 a.test", 2, "Mozilla"),
        ("crawl --include ( a.test", 2, "no regular expression"),
        ("crawl --state mysql://ann:secret@db a.test", 2, "postgres://"),
        ("crawl --seeds missing.txt", 1, "cannot be read"),
        ("crawl", 1, "holds no crawl"),
        ("status", 1, "holds no crawl"),
    ] {
        let rig = Rig::new();
        let ran = rig.run(args);
        ran.fails(code, why);
        assert!(
            ran.err.lines().count() == 1
                && !ran.err.contains("secret")
                && rig.0.path().read_dir().unwrap().count() == 0,
            "{ran:?}"
        );
    }
}

#[test]
fn scope_and_limits_are_kept_when_a_crawl_resumes_without_them() {
    let server = Server::start(|hit, _| match hit.path.as_str() {
        "/docs/" => page(&["1", "2", "skip", "/blog/"]),
        path => page(&[format!("{path}-deeper")]),
    });
    let (rig, seed) = (Rig::new(), server.url("a.test", "/docs/"));
    let first = rig
        .run(&format!("{} --scope prefix --exclude skip --max-depth 2 --max-pages 2 {seed}", server.crawl()))
        .ok();
    assert!(first.json().len() == 2 && first.err.contains("resume"));
    rig.run(&server.crawl()).ok();
    assert_eq!(
        server.pages(),
        ["", "1", "1-deeper", "2", "2-deeper"].map(|path| format!("a.test/docs/{path}"))
    );
}

#[test]
fn an_exclusion_that_is_added_on_resume_binds_the_queue() {
    let (server, rig) = (Server::start(|_, _| page(&["/trap", "/fine"])), Rig::new());
    rig.run(&format!("{} --max-pages 1 {}", server.crawl(), server.url("a.test", "/"))).ok();
    let ran = rig.run(&format!("{} --exclude trap", server.crawl())).ok();
    assert_eq!((ran.json().len(), ran.line("/trap")["fate"].as_str()), (2, Some("set_aside")));
    assert_eq!(server.pages(), ["a.test/", "a.test/fine"]);
}

#[test]
fn a_seeds_redirect_widens_the_scope_only_within_its_domain() {
    let server = Server::start(|hit, port| match (hit.host.as_str(), hit.path.as_str()) {
        ("a.test", "/") => redirect(&format!("http://shop.a.test:{port}/")),
        ("b.test", "/") => redirect(&format!("http://c.test:{port}/")),
        _ => page(&["/link"]),
    });
    let ran = Rig::new()
        .run(&format!("{} {} {}", server.crawl(), server.url("a.test", "/"), server.url("b.test", "/")))
        .ok();
    assert_eq!(server.pages(), ["a.test/", "b.test/", "c.test/", "shop.a.test/", "shop.a.test/link"]);
    assert!(ran.err.contains("outside the scope"));
}

#[test]
fn a_sitemap_may_lie_outside_the_scope_but_its_urls_may_not() {
    for (flag, expected) in [
        ("", &["a.test/", "a.test/orphan", "cdn.test/index", "cdn.test/map"][..]),
        ("--no-sitemaps", &["a.test/"]),
        ("--max-depth 0", &["a.test/"]),
    ] {
        let server = Server::start(|hit, port| match hit.path.as_str() {
            "/robots.txt" => {
                text(format!("Sitemap: http://cdn.test:{port}/index\nUser-agent: *\nDisallow: /no"))
            }
            "/index" => text(format!(
                "<sitemapindex><sitemap><loc>http://cdn.test:{port}/map</loc></sitemap></sitemapindex>"
            )),
            "/map" => text(gzip(
                format!("http://a.test:{port}/orphan\nhttp://a.test:{port}/no\nhttp://cdn.test:{port}/out")
                    .as_bytes(),
            )),
            _ => page(&NONE),
        });
        Rig::new().run(&format!("{} {flag} {}", server.crawl(), server.url("a.test", "/"))).ok();
        assert_eq!(server.pages(), expected);
    }
}

#[test]
fn a_revisit_is_conditional_and_its_304_is_unchanged() {
    let server = Server::start(|hit, _| {
        match hit.head.contains("if-none-match: \"v1\"") && hit.head.contains("if-modified-since: then") {
            true => response(304, "", ""),
            false => response(200, "ETag: \"v1\"\r\nLast-Modified: then\r\n", ""),
        }
    });
    let ran = Rig::new()
        .run(&format!("{} --revisit 100ms --max-pages 3 {}", server.crawl(), server.url("a.test", "/")))
        .ok();
    assert_eq!(
        ran.json().iter().map(|line| line["unchanged"] == true).collect::<Vec<_>>(),
        [false, true, true]
    );
}

#[test]
fn piped_seeds_are_fetched_as_they_arrive_and_a_closed_pipe_ends_quietly() {
    let (server, rig) = (Server::start(|_, _| page(&["/link"])), Rig::new());
    let mut running = rig.spawn(&format!("{} --seeds - --max-depth 0", server.crawl()));
    running.send(&format!("\u{feff}{}\r\nnonsense\r\n", server.url("a.test", "/1")));
    wait_until("the first seed is fetched", || server.pages() == ["a.test/1"]);
    running.send(&server.url("b.test", "/2"));
    let ran = running.wait().ok();
    assert!(ran.json().len() == 2 && ran.err.contains("line 2 of standard input"), "{ran:?}");

    let mut running = rig.spawn(&format!("{} --seeds -", server.crawl()));
    running.0.as_mut().unwrap().stdout.take();
    running.send(&server.url("b.test", "/3"));
    assert_eq!(running.wait().ok().err, "");
    assert_eq!(
        rig.run("status --json").ok().json()[0]["queued"],
        1,
        "a page whose line was not written is not done"
    );
}

#[test]
fn a_fallback_name_chooses_the_rules_and_the_header_can_be_replaced() {
    let server = Server::start(|hit, _| match hit.path.as_str() {
        "/robots.txt" => text("User-agent: elder\nDisallow: /1\n\nUser-agent: *\nDisallow: /2"),
        _ => page(&["/1", "/2"]),
    });
    let flags = "--agent mybot --fallback-agent elder --user-agent mybot/2.0";
    Rig::new().run(&format!("{} {flags} {}", server.crawl(), server.url("a.test", "/"))).ok();
    assert_eq!(server.pages(), ["a.test/", "a.test/2"]);
    assert!(server.hits().iter().all(|hit| hit.head.lines().any(|line| line == "user-agent: mybot/2.0")));
}

#[test]
fn the_limit_per_host_counts_over_runs_and_keeps_the_rest_queued() {
    let server = Server::start(|_, _| page(&["/1", "/2", "/3"]));
    let (rig, seed) = (Rig::new(), server.url("a.test", "/"));
    for _ in 0..2 {
        rig.run(&format!("{} --max-pages-per-host 2 {seed}", server.crawl())).ok();
        assert_eq!(server.pages(), ["a.test/", "a.test/1"]);
    }
    rig.run(&server.crawl()).ok();
    assert_eq!(server.pages(), ["a.test/", "a.test/1", "a.test/2", "a.test/3"]);
}
