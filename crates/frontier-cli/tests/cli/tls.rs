//! Servers whose TLS or HTTP/2 bends the rules.

use std::convert::Infallible;
use std::sync::Arc;

use http_body_util::Full;
use hyper::body::Bytes;
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::rig::*;

type Stream = tokio_rustls::server::TlsStream<TcpStream>;

/// Crawls `a.test`, whose connections `serve` gets after a handshake that offers these protocols.
#[allow(deprecated, reason = "the one provider that is built in is ring")]
fn crawl<F: Future<Output: Send> + Send + 'static>(
    protocols: &[&str],
    is_trusted: bool,
    serve: fn(Stream) -> F,
) -> Ran {
    let [made, other] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["a.test".to_owned()]).unwrap());
    let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
    let config = rustls::ServerConfig::builder().with_no_client_auth();
    let mut config = config.with_single_cert(vec![made.cert.der().clone()], key.into()).unwrap();
    config.alpn_protocols = protocols.iter().map(|&name| name.into()).collect();
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config));
    let mut stranger = rcgen::CertificateParams::default();
    stranger.distinguished_name.push(rcgen::DnType::CommonName, "another root");
    let root =
        if is_trusted { made.cert.pem() } else { stranger.self_signed(&other.signing_key).unwrap().pem() };
    crawl_tcp(&root, move |stream| {
        let accepted = acceptor.accept(stream);
        async move { Some(serve(accepted.await.ok()?).await) }
    })
}

fn crawl_tcp<F: Future<Output: Send> + Send + 'static>(
    root: &str,
    serve: impl Fn(TcpStream) -> F + Send + 'static,
) -> Ran {
    let (runtime, rig) = (tokio::runtime::Runtime::new().unwrap(), Rig::new());
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let port = listener.local_addr().unwrap().port();
    runtime.spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(serve(stream));
        }
    });
    rig.write("ca.pem", root);
    // With no wait allowed, any back-off or embargo would end the crawl.
    let mut command =
        rig.command(&format!("crawl --delay 0 --max-wait 500ms --resolve *:{port}:127.0.0.1 a.test:{port}"));
    command.env("SSL_CERT_FILE", "ca.pem").output().unwrap().into()
}

/// Answers one request with a body of no stated length, and hangs up without a `close_notify`.
async fn answer_and_hang_up(mut stream: Stream) {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(stream.read_u8().await.unwrap());
    }
    stream.write_all(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n<a href=/next>").await.unwrap();
    stream.flush().await.unwrap();
}

#[test]
fn a_body_may_end_with_its_connection_and_no_close_notify() {
    let line = crawl(&["http/1.1"], true, answer_and_hang_up).ok().line("/next");
    assert!(line["error"].is_null() && line["truncated"] == false);
}

#[test]
fn a_server_that_breaks_http_2_is_asked_in_http_1_at_no_cost() {
    let serve = |mut stream: Stream| async move {
        if stream.get_ref().1.alpn_protocol() != Some(b"h2") {
            return answer_and_hang_up(stream).await;
        }
        stream.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").await.unwrap();
        let _ = stream.read_to_end(&mut Vec::new()).await;
    };
    assert_eq!(crawl(&["h2", "http/1.1"], true, serve).ok().line("/next")["status"], 200);
}

#[test]
fn http_2_takes_headers_as_large_as_http_1_does() {
    let serve = |stream| {
        let answer = hyper::service::service_fn(async |_| {
            let response = hyper::Response::builder().header("content-security-policy", "x".repeat(200_000));
            Ok::<_, Infallible>(response.body(Full::new(Bytes::from("<a href=/next>"))).unwrap())
        });
        hyper::server::conn::http2::Builder::new(TokioExecutor::new())
            .serve_connection(TokioIo::new(stream), answer)
    };
    assert_eq!(crawl(&["h2"], true, serve).ok().line("/next")["status"], 200);
}

#[test]
fn an_unknown_issuer_and_old_tls_are_named_in_plain_words() {
    crawl(&["http/1.1"], false, answer_and_hang_up).fails(1, "left out an intermediate certificate");
    let root = rcgen::generate_simple_self_signed(["a.test".to_owned()]).unwrap().cert.pem();
    let refuse_every_cipher = async |mut stream: TcpStream| {
        const HANDSHAKE_FAILURE: [u8; 7] = [21, 3, 1, 0, 2, 2, 40];
        stream.write_all(&HANDSHAKE_FAILURE).await.unwrap();
        stream.read_to_end(&mut Vec::new()).await
    };
    crawl_tcp(&root, refuse_every_cipher).fails(1, "only old TLS versions or ciphers");
}
