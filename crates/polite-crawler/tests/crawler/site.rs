//! A scripted web server, and crawling it.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use polite_crawler::polite_frontier::{self, Frontier};
use polite_crawler::{Builder, Crawler, Kind, Record};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

pub(crate) const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

#[derive(Clone, Debug)]
pub(crate) struct Hit {
    pub(crate) host: String,
    pub(crate) path: String,
}

pub(crate) enum Answer {
    /// These bytes, on a connection that is kept.
    Bytes(Vec<u8>),
    /// Nothing, for as long as the client waits.
    Silence,
}

pub(crate) fn response(status: u16, headers: &str, body: impl AsRef<[u8]>) -> Answer {
    let head = format!("HTTP/1.1 {status} X\r\n{headers}Content-Length: {}\r\n\r\n", body.as_ref().len());
    Answer::Bytes([head.as_bytes(), body.as_ref()].concat())
}

pub(crate) fn html(body: impl AsRef<[u8]>) -> Answer {
    response(200, "Content-Type: text/html\r\n", body)
}

type Script = dyn Fn(&Hit) -> Answer + Send + Sync;

/// Serves every host name on one address.
pub(crate) struct Site {
    pub(crate) port: u16,
    hits: Arc<Mutex<Vec<Hit>>>,
}

async fn serve(stream: TcpStream, script: Arc<Script>, hits: Arc<Mutex<Vec<Hit>>>) -> Option<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            stream.read_line(&mut head).await.ok().filter(|&read| read > 0)?;
        }
        let host = head.split("\nHost: ").nth(1)?.split([':', '\r']).next()?.to_owned();
        let hit = Hit { host, path: head.split(' ').nth(1)?.to_owned() };
        hits.lock().unwrap().push(hit.clone());
        match script(&hit) {
            Answer::Bytes(bytes) => stream.write_all(&bytes).await.ok()?,
            Answer::Silence => {}
        }
    }
}

impl Site {
    pub(crate) async fn start(script: impl Fn(&Hit) -> Answer + Send + Sync + 'static) -> Self {
        Self::start_at(SocketAddr::new(LOOPBACK, 0), script).await
    }

    pub(crate) async fn start_at(
        address: SocketAddr,
        script: impl Fn(&Hit) -> Answer + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind(address).await.unwrap();
        let site = Self { port: listener.local_addr().unwrap().port(), hits: Arc::default() };
        let (script, hits): (Arc<Script>, _) = (Arc::new(script), site.hits.clone());
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(serve(stream, script.clone(), hits.clone()));
            }
        });
        site
    }

    pub(crate) fn hits(&self) -> Vec<Hit> {
        self.hits.lock().unwrap().clone()
    }

    pub(crate) fn url(&self, host: &str, path: &str) -> String {
        format!("http://{host}:{}{path}", self.port)
    }

    /// A crawler for which every name on the site's port leads to it.
    pub(crate) fn crawler(&self, frontier: polite_frontier::Builder) -> Builder {
        Crawler::builder(frontier).no_proxy().resolve("*", self.port, LOOPBACK)
    }
}

/// With no delay of its own.
pub(crate) fn hasty() -> polite_frontier::Builder {
    Frontier::builder("mybot").delay(Duration::ZERO).max_wait(Duration::from_secs(30))
}

pub(crate) async fn seeded(builder: Builder, seeds: &[String]) -> Crawler {
    let crawler = builder.in_memory().await.unwrap();
    crawler.seed(seeds).await.unwrap();
    crawler.frontier().seal();
    crawler
}

/// Runs to the end, and returns the records of all but robots.txt.
pub(crate) async fn run(crawler: &Crawler) -> Vec<Record> {
    let mut records = Vec::new();
    let keep = |record: &Record| {
        records.extend((record.kind != Kind::Robots).then(|| record.clone()));
        Ok(())
    };
    crawler.run(keep).await.unwrap();
    records
}
