//! The blocklist, purposes and signed requests.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::rig::*;

#[test]
fn a_blocked_seed_gets_a_line_and_comes_back_when_it_is_taken_off() {
    let (server, rig) =
        (Server::start(|_, port| page(&[format!("http://www.shy.test:{port}/link")])), Rig::new());
    let seeds = ["a.test", "shy.test"].map(|host| server.url(host, "/")).join(" ");
    rig.write("list", "shy.test\n");
    let ran = rig.run(&format!("{} --blocklist list {seeds}", server.crawl())).ok();
    assert!(ran.line(&server.url("shy.test", "/"))["error"].as_str().unwrap().contains("blocklist"));
    assert!(ran.err.contains("1 on the blocklist"), "{ran:?}");
    rig.run(&server.crawl()).ok();
    assert!(server.hits().iter().all(|hit| hit.host == "a.test"));

    rig.write("list", "127.0.0.0/8");
    assert!(rig.run(&server.crawl()).ok().out.contains("is at 127.0.0.1, which is on the blocklist"));
    rig.run(&format!("{} --no-blocklist --retry-failed", server.crawl())).ok();
    assert_eq!(server.pages(), ["a.test/", "shy.test/", "www.shy.test/link"]);
}

#[test]
fn what_is_reserved_against_a_purpose_is_withheld_from_every_output() {
    let html =
        |headers: &str, body: &str| response(200, &format!("Content-Type: text/html\r\n{headers}"), body);
    let server = Server::start(move |hit, _| match &*hit.path {
        "/robots.txt" => {
            text("User-agent: *\nContent-Signal: search=yes\nContent-Usage: /robots/ train-ai=n")
        }
        "/.well-known/tdmrep.json" => text(r#"[{"location": "/listed", "tdm-reservation": 1}]"#),
        "/" => page(&["/robots/1", "/listed", "/header", "/meta", "/noai"]),
        "/header" => html("Content-Usage: train-ai=n\r\n", "<p>Ours"),
        "/meta" => html("", "<meta name=tdm-reservation content=1><p>Ours"),
        _ => html("X-Robots-Tag: noai\r\n", "<p>Ours"),
    });
    let (rig, crawl) =
        (Rig::new(), format!("{} --body --text {}", server.crawl(), server.url("a.test", "/")));
    let ran = rig.run(&format!("{crawl} --purpose ai-train --files files --warc warc")).ok();
    assert_eq!(
        server.pages().join(" ").replace("a.test", ""),
        "/ /.well-known/tdmrep.json /header /meta /noai"
    );
    assert!(!ran.out.contains("Ours"));
    for path in ["/listed", "/header", "/meta", "/noai"] {
        let line = ran.line(path);
        assert_eq!(
            json!([line["usage"]["search"], line["usage"]["ai_train"], line["withheld"], line["file"]]),
            json!([true, false, true, null]),
            "{path}"
        );
    }
    assert_eq!(rig.archive("warc").windows(15).filter(|it| it == b"Type: response\r").count(), 2);
    assert!(
        rig.run(&format!("explain {}", server.url("a.test", "/robots/1")))
            .ok()
            .out
            .contains("line 3 of robots.txt: Content-Usage")
    );

    let ran = rig.run(&format!("{crawl} --state other")).ok();
    assert_eq!(ran.line("/meta")["body"], "<meta name=tdm-reservation content=1><p>Ours");
    assert_eq!(ran.line("/meta")["usage"]["sources"]["ai_train"], "the tdm-reservation meta tag");
}

#[test]
fn every_request_is_signed_after_a_resume_too() {
    let (server, rig) = (Server::start(|_, _| page(&["/next"])), Rig::new());
    rig.run("key new key.pem").ok();
    rig.run("key new key.pem").fails(2, "cannot be made");
    assert_eq!(rig.0.path().join("key.pem").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let key = rig.run("key directory key.pem").ok().json()[0]["keys"][0].clone();
    assert!(key["d"].is_null());

    let signing = "--signing-key key.pem --key-directory https://bot.test";
    rig.run(&format!("{} {signing} --max-pages 1 {}", server.crawl(), server.url("a.test", "/"))).ok();
    rig.run(&server.crawl()).ok();
    let signed = |hit: &&Hit| hit.head.contains(&key["kid"].as_str().unwrap().to_lowercase());
    assert_eq!(server.hits().iter().filter(signed).count(), 3);
}

#[test]
fn robots_check_knows_purposes_and_uses() {
    let rig = Rig::new();
    rig.write("robots.txt", "User-agent: *\nContent-Signal: ai-train=no, search=yes");
    let ran = rig.run("robots check robots.txt --agent a --purpose ai-train --usage /").ok();
    assert_eq!(ran.out, "disallow\t/\t2\tContent-Signal: ai-train=no, search=yes\tsearch=yes, ai-train=no\n");
}
