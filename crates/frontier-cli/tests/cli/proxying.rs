//! `frontier proxy`, with a client that writes its requests by hand. `.ci/clients` has real ones.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use crate::rig::*;

struct Proxy {
    rig: Rig,
    running: Running,
    address: String,
    login: String,
}

impl Proxy {
    fn start(server: &Server, flags: &str) -> Self {
        let rig = Rig::new();
        let running = rig.spawn(&format!(
            "proxy --listen 0 --agent mybot --delay 0 --resolve *:{}:127.0.0.1 {flags}",
            server.port
        ));
        wait_until("it listens", || rig.run("proxy --env").code == Some(0));
        let variables = rig.run("proxy --env").out;
        let (login, address) =
            variables.split('\'').nth(1).unwrap().strip_prefix("http://").unwrap().split_once('@').unwrap();
        Self { address: address.into(), login: data_encoding::BASE64.encode(login.as_bytes()), rig, running }
    }

    /// `rest` has more headers, a blank line and any body.
    fn begin(&self, method: &str, url: &str, rest: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        let head = format!(
            "{method} {url} HTTP/1.1\r\nProxy-Authorization: Basic {}\r\nConnection: close, x-hop\r\n",
            self.login
        );
        stream.write_all((head + rest).as_bytes()).unwrap();
        stream
    }

    /// The whole response, in lower case.
    fn ask(&self, method: &str, url: &str, rest: &str) -> String {
        let mut response = Vec::new();
        let _ = self.begin(method, url, rest).read_to_end(&mut response);
        String::from_utf8_lossy(&response).to_lowercase()
    }

    fn get(&self, url: &str) -> String {
        self.ask("GET", url, "\r\n")
    }
}

#[track_caller]
fn has_all(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{text}");
}

#[test]
fn requests_pass_unchanged_and_the_proxys_own_answers_say_why() {
    let server = Server::start(|hit, _| match &*hit.path {
        "/robots.txt" => text("User-agent: mybot\nDisallow: /shut"),
        "/busy" => response(503, "Retry-After: 600\r\n", ""),
        _ => response(418, "Set-Cookie: session=s3cret\r\nKeep-Alive: timeout=9\r\n", "tea"),
    });
    let (mut proxy, url) =
        (Proxy::start(&server, "--warc warc --request-log log"), |path| server.url("a.test", path));
    let answer =
        proxy.ask("DELETE", &url("/%7Ea?b"), "User-Agent: curl/8\r\nX-Hop: 1\r\nHost: other.test\r\n\r\n");
    has_all(&answer, &["http/1.1 418", "set-cookie: session=s3cret", "tea"]);
    let head = &server.hits()[1].head;
    has_all(head, &["delete /%7ea?b ", "user-agent: curl/8 mybot", "host: a.test"]);
    assert!(
        !answer.contains("keep-alive")
            && !answer.contains("proxy-status")
            && !head.contains("x-hop")
            && !head.contains("proxy-")
    );

    proxy.ask("GET", &url("/own"), "Cookie: session=s3cret\r\nX-Api-Key: s3cret\r\n\r\n");
    has_all(&proxy.get(&url("/robots.txt")), &["http/1.1 200", "proxy-status", "disallow: /shut"]);
    has_all(
        &proxy.get(&url("/shut")),
        &["http/1.1 403", "error=http_request_denied", "line 2 of robots.txt: disallow: /shut"],
    );
    has_all(&proxy.get("http://127.0.0.1:1/"), &["http/1.1 403", "destination_ip_prohibited"]);
    has_all(&proxy.get(&url("/busy")), &["http/1.1 503"]);
    has_all(&proxy.get(&url("/later")), &["http/1.1 429", "retry-after: ", "proxy-status"]);
    assert_eq!(proxy.rig.run("status --json").ok().json()[0]["paused"], 1);
    proxy.login = "wrong".into();
    has_all(&proxy.get(&url("/own")), &["http/1.1 407"]);
    assert_eq!(server.hits().len(), 4);

    proxy.running.signal("TERM");
    proxy.running.wait().ok();
    let written = String::from_utf8_lossy(&proxy.rig.archive("warc")).into_owned() + &proxy.rig.read("log");
    assert!(written.contains("GET /own") && !written.contains("s3cret"));
}

#[test]
fn only_what_may_be_shared_is_cached() {
    let server = Server::start(|hit, _| match &*hit.path {
        "/private" => response(200, "Cache-Control: private, max-age=60\r\n", "a"),
        "/cookie" => response(200, "Cache-Control: max-age=60\r\nSet-Cookie: a=1\r\n", "a"),
        "/asset" => response(200, "Cache-Control: max-age=60\r\nContent-Type: text/css\r\n", "a"),
        _ => response(200, "Cache-Control: max-age=60\r\n", "a"),
    });
    let proxy = Proxy::start(&server, "");
    for (path, headers, requests) in [
        ("/shared", "", 1),
        ("/asset", "Cookie: a=1\r\n", 1),
        ("/personal", "Cookie: a=1\r\n", 2),
        ("/login", "Authorization: a\r\n", 2),
        ("/private", "", 2),
        ("/cookie", "", 2),
    ] {
        (0..2).for_each(|_| {
            assert!(
                proxy
                    .ask("GET", &server.url("a.test", path), &format!("{headers}\r\n"))
                    .ends_with("\r\n\r\na")
            )
        });
        assert_eq!(server.hits().iter().filter(|hit| hit.path == path).count(), requests, "{path}");
    }
}

#[test]
fn a_client_that_never_reads_or_hangs_up_does_not_hold_its_host() {
    let server = Server::start(|hit, _| text(vec![b'a'; if hit.path == "/large" { 64 << 20 } else { 1 }]));
    let (proxy, url) = (Proxy::start(&server, "--timeout 4s"), |path| server.url("a.test", path));
    let _never_reads = proxy.begin("GET", &url("/large"), "\r\n");
    wait_until("it is asked for", || !server.pages().is_empty());
    let impatient = proxy.begin("GET", &url("/dropped"), "\r\n");
    std::thread::sleep(Duration::from_millis(200));
    drop(impatient);
    has_all(&proxy.get(&url("/next")), &["http/1.1 200"]);
    assert_eq!(server.pages(), ["a.test/large", "a.test/next"]);
}

#[test]
fn commands_share_one_proxy_which_ends_with_the_last() {
    let rig = Rig::new();
    rig.write(
        "first",
        "echo $https_proxy >one; trap 'exit 7' TERM; : >ready; while :; do /bin/sleep 0.05; done",
    );
    let first = rig.spawn("proxy --agent mybot -- /bin/sh first");
    wait_until("it runs", || rig.0.path().join("ready").exists());
    assert_eq!(rig.run("proxy -- /usr/bin/printenv https_proxy").ok().out, rig.read("one"));
    rig.run("proxy --agent other -- /bin/sh first").fails(2, "another --agent");
    rig.run("proxy --allow-private -- /bin/sh first").fails(2, "another --allow-private");
    rig.run("proxy -- /no/such/program").fails(127, "cannot be run");
    first.signal("TERM");
    assert_eq!(first.wait().code, Some(7));
    rig.run("proxy --env").fails(1, "no proxy is running");
    rig.run("check").ok();
}
