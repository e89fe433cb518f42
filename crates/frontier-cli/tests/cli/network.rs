//! TLS, HTTP/2, proxies, and what a page must not be able to make us do.

use std::convert::Infallible;
use std::sync::Arc;

use http_body_util::Full;
use hyper::body::Bytes;
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::pki_types::PrivatePkcs8KeyDer;

use crate::rig::*;

/// Serves HTTP/2 alone, as `a.test`. Returns its port and its certificate.
#[allow(deprecated, reason = "the one provider that is built in is ring")]
fn start_https(runtime: &tokio::runtime::Runtime) -> (u16, String) {
    let made = rcgen::generate_simple_self_signed(["a.test".to_owned()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
    let mut config = rustls::ServerConfig::builder()
        .with_no_client_auth()
        .with_single_cert(vec![made.cert.der().clone()], key.into())
        .unwrap();
    config.alpn_protocols = vec![b"h2".to_vec()];
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config));
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let port = listener.local_addr().unwrap().port();
    runtime.spawn(async move {
        for number in 0.. {
            let Ok(stream) = acceptor.accept(listener.accept().await.unwrap().0).await else { continue };
            let answer = hyper::service::service_fn(move |request: hyper::Request<_>| async move {
                let body = format!("<a href=/next>{:?} on connection {number}", request.version());
                Ok::<_, Infallible>(hyper::Response::new(Full::new(Bytes::from(body))))
            });
            tokio::spawn(
                hyper::server::conn::http2::Builder::new(TokioExecutor::new())
                    .serve_connection(TokioIo::new(stream), answer),
            );
        }
    });
    (port, made.cert.pem())
}

#[test]
fn https_speaks_http_2_on_one_connection_and_checks_the_certificate() {
    let (runtime, rig) = (tokio::runtime::Runtime::new().unwrap(), Rig::new());
    let (port, certificate) = start_https(&runtime);
    rig.write("ca.pem", certificate);
    let run = |args: String| {
        Ran::from(
            rig.command(&format!("{args} --resolve *:{port}:127.0.0.1"))
                .env("SSL_CERT_FILE", "ca.pem")
                .output()
                .unwrap(),
        )
    };
    let ran = run(format!("crawl --delay 0 --body a.test:{port}")).ok();
    assert_eq!(ran.line("/next")["body"], "<a href=/next>HTTP/2.0 on connection 0");
    run(format!("crawl --state other --max-wait 1s b.test:{port}")).fails(1, "TLS failed");
}

#[test]
fn https_goes_through_a_proxys_tunnel() {
    let (runtime, rig) = (tokio::runtime::Runtime::new().unwrap(), Rig::new());
    let (port, certificate) = start_https(&runtime);
    let proxy = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = format!("http://{}", proxy.local_addr().unwrap());
    let tunnel = runtime.spawn(async move {
        use tokio::io::{AsyncReadExt, AsyncWriteExt};
        let (mut client, mut head) = (proxy.accept().await.unwrap().0, Vec::new());
        while !head.ends_with(b"\r\n\r\n") {
            head.push(client.read_u8().await.unwrap());
        }
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
        let _ = tokio::io::copy_bidirectional(
            &mut client,
            &mut tokio::net::TcpStream::connect(("127.0.0.1", port)).await.unwrap(),
        )
        .await;
        head
    });
    rig.write("ca.pem", certificate);
    let output = rig
        .command("crawl --delay 0 a.test")
        .env("SSL_CERT_FILE", "ca.pem")
        .env("https_proxy", address)
        .output();
    assert_eq!(Ran::from(output.unwrap()).ok().json().len(), 2);
    assert!(runtime.block_on(tunnel).unwrap().starts_with(b"CONNECT a.test:443 "));
}

#[test]
fn behind_a_proxy_literal_addresses_are_still_judged() {
    let proxy = Server::start(|_, port| page(&[format!("http://127.0.0.1:{port}/private")]));
    let rig = Rig::new();
    let mut command = rig.command("crawl --delay 0 --scope any http://a.test/");
    let output = Ran::from(command.env("HTTP_PROXY", proxy.url("ann:pw@127.0.0.1", "")).output().unwrap());
    assert!(output.line("/private")["error"].as_str().unwrap().contains("not a public address"));
    assert_eq!(
        proxy.hits().iter().map(|hit| hit.path.as_str()).collect::<Vec<_>>(),
        ["http://a.test/robots.txt", "http://a.test/"]
    );
    assert!(proxy.hits()[0].head.contains("proxy-authorization: basic"));
}

#[test]
fn no_link_redirect_sitemap_or_hop_leads_to_a_private_address() {
    for (flag, is_reached) in [("", false), ("--allow-private", true)] {
        let inside = Server::start(|_, _| text(""));
        let (literal, named) = (inside.url("0x7f.1", ""), inside.url("localhost", ""));
        let outside = Server::start(move |hit, _| match (hit.host.as_str(), hit.path.as_str()) {
            ("hop.test", "/robots.txt") => redirect(&format!("{named}/hop")),
            (_, "/robots.txt") => text(format!("Sitemap: {literal}/sitemap")),
            (_, "/moved") => redirect(&format!("{named}/redirect")),
            _ => page(&[format!("{literal}/link"), "/moved".into()]),
        });
        let ran = Rig::new()
            .run(&format!(
                "{} --scope any {flag} {} {}",
                outside.crawl(),
                outside.url("a.test", "/"),
                outside.url("hop.test", "/")
            ))
            .ok();
        assert_eq!(
            (inside.hits().is_empty(), inside.pages().len()),
            (!is_reached, if is_reached { 4 } else { 0 })
        );
        assert_eq!(
            ran.line("/redirect")["error"].as_str().is_some_and(|why| why.contains("--allow-private")),
            !is_reached
        );
        assert!(outside.pages().contains(&"hop.test/".into()), "a refusal is no embargo");
    }
}

#[test]
fn a_seed_exempts_its_own_host_but_an_added_url_exempts_nothing() {
    let (server, rig) =
        (Server::start(|_, port| page(&[format!("http://localhost:{port}/other")])), Rig::new());
    rig.pipe("add", &server.url("127.0.0.1", "/")).ok();
    rig.run("crawl --delay 0").fails(1, "not a public address");
    assert!(server.hits().is_empty());
    rig.run(&format!("crawl --delay 0 --scope any {}", server.url("127.0.0.1", "/"))).ok();
    assert_eq!(server.pages(), ["127.0.0.1/"]);
}

#[test]
fn credentials_go_to_their_own_origin_and_into_no_output() {
    let server = Server::start(|hit, port| match hit.path.as_str() {
        "/" => page(&["/moved".into(), format!("http://bob:secret@b.test:{port}/b")]),
        "/moved" => redirect(&format!("http://bob:secret@b.test:{port}/c")),
        _ => text(""),
    });
    let ran = Rig::new()
        .run(&format!("{} -v --scope any {}", server.crawl(), server.url("ann:secret@a.test", "/")))
        .ok();
    assert!(server.pages().len() == 4 && !(ran.out + &ran.err).contains("secret"));
    assert!(
        server.hits().iter().all(|hit| hit.head.contains("authorization: basic") == (hit.host == "a.test"))
    );
}

#[test]
fn a_proxy_variable_that_cannot_be_parsed_stops_a_crawl_but_not_a_look_at_it() {
    let (server, rig) = (Server::start(|_, _| text("")), Rig::new());
    for value in ["http://ann:se cret@proxy:80", "htp://proxy", "http://proxy:port", "http://"] {
        let run = |args: &str| Ran::from(rig.command(args).env("http_proxy", value).output().unwrap());
        let ran = run(&format!("{} {}", server.crawl(), server.url("a.test", "/")));
        ran.fails(2, "http_proxy is not a proxy's URL");
        assert!(!ran.err.contains("cret") && server.hits().is_empty());
        run("status").ok();
    }
}

/// Crawls one URL through a proxy, and returns the run and the host as it is left.
fn through(proxy: &Server, url: &str) -> (Ran, serde_json::Value) {
    let rig = Rig::new();
    let mut command =
        rig.command(&format!("crawl --delay 0 --timeout 1s --max-wait 0 --fail-if-incomplete {url}"));
    let ran = Ran::from(command.env("all_proxy", proxy.url("127.0.0.1", "")).output().unwrap());
    (ran, rig.run("host a.test --json").ok().json().remove(0))
}

fn hang() -> Vec<u8> {
    std::thread::sleep(std::time::Duration::from_secs(60));
    Vec::new()
}

#[test]
fn a_proxy_that_refuses_hangs_or_hangs_up_costs_the_site_nothing() {
    let asks_for_a_password: fn() -> Vec<u8> = || response(407, "", "");
    for (answer, url) in [
        (asks_for_a_password, "http://a.test/"),
        (asks_for_a_password, "https://a.test/"),
        (|| response(403, "", ""), "https://a.test/"),
        (|| response(511, "", ""), "http://a.test/"),
        (Vec::new, "http://a.test/"),
        (Vec::new, "https://a.test/"),
        (hang, "http://a.test/"),
    ] {
        let (ran, host) = through(&Server::start(move |_, _| answer()), url);
        assert_eq!(ran.code, Some(3), "{ran:?}");
        assert_eq!(
            (&host["hold"], &host["origins"][0]["robots"]),
            (&"own_trouble".into(), &"unread".into()),
            "{ran:?}"
        );
    }
}

#[test]
fn a_site_that_fails_behind_a_working_proxy_is_still_embargoed() {
    let has_no_way: fn() -> Vec<u8> = || response(502, "", "");
    for (answer, url) in [(has_no_way, "https://a.test/"), (hang, "http://a.test/")] {
        let proxy =
            Server::start(move |hit, _| if hit.path == "*" { response(400, "", "") } else { answer() });
        assert_eq!(through(&proxy, url).1["origins"][0]["robots"], "embargoed");
    }
}
