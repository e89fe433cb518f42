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
    pub(crate) head: String,
    /// How many requests its connection had carried before.
    pub(crate) earlier: usize,
}

impl Hit {
    /// The value of a header whose name is in title case, or nothing.
    pub(crate) fn header(&self, name: &str) -> &str {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).unwrap_or_default()
    }
}

pub(crate) enum Answer {
    /// These bytes, on a connection that is kept.
    Bytes(Vec<u8>),
    /// These bytes, and then the connection is closed.
    Closing(Vec<u8>),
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

/// A page that has nothing but these links.
pub(crate) fn links(links: impl IntoIterator<Item: std::fmt::Display>) -> Answer {
    html(anchors(links))
}

pub(crate) fn anchors(links: impl IntoIterator<Item: std::fmt::Display>) -> String {
    links.into_iter().map(|link| format!("<a href='{link}'></a>")).collect()
}

pub(crate) fn redirect(to: &str, headers: &str) -> Answer {
    response(302, &format!("Location: {to}\r\n{headers}"), "")
}

pub(crate) fn gzip(plain: impl AsRef<[u8]>) -> Vec<u8> {
    let (mut encoder, mut packed) =
        (flate2::read::GzEncoder::new(plain.as_ref(), flate2::Compression::fast()), Vec::new());
    std::io::Read::read_to_end(&mut encoder, &mut packed).unwrap();
    packed
}

type Script = dyn Fn(&Hit) -> Answer + Send + Sync;

/// Serves every host name on one address.
pub(crate) struct Site {
    pub(crate) port: u16,
    hits: Arc<Mutex<Vec<Hit>>>,
}

async fn serve(stream: TcpStream, script: Arc<Script>, hits: Arc<Mutex<Vec<Hit>>>) -> Option<()> {
    let mut stream = BufReader::new(stream);
    for earlier in 0.. {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            stream.read_line(&mut head).await.ok().filter(|&read| read > 0)?;
        }
        let host = head.split("\nHost: ").nth(1)?.split([':', '\r']).next()?.to_owned();
        let hit = Hit { host, path: head.split(' ').nth(1)?.to_owned(), head, earlier };
        hits.lock().unwrap().push(hit.clone());
        match script(&hit) {
            Answer::Bytes(bytes) => stream.write_all(&bytes).await.ok()?,
            Answer::Closing(bytes) => return stream.write_all(&bytes).await.ok(),
            Answer::Silence => {}
        }
    }
    None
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

    /// The paths of all requests but those for robots.txt, in order.
    pub(crate) fn paths(&self) -> Vec<String> {
        self.hits().into_iter().map(|hit| hit.path).filter(|path| path != "/robots.txt").collect()
    }

    /// Crawls from the root of `a.test`, with the crawler as `set_up` leaves it.
    pub(crate) async fn crawl(&self, set_up: impl FnOnce(Builder) -> Builder) -> Vec<Record> {
        run(&seeded(set_up(self.crawler(hasty())), &[self.url("a.test", "/")]).await).await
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

/// The last record whose URL ends so.
#[track_caller]
pub(crate) fn record<'a>(records: &'a [Record], ending: &str) -> &'a Record {
    let urls = || records.iter().map(|record| &record.url).collect::<Vec<_>>();
    records
        .iter()
        .rfind(|record| record.url.ends_with(ending))
        .unwrap_or_else(|| panic!("no {ending} in {:?}", urls()))
}

pub(crate) fn error(record: &Record) -> &str {
    record.error.as_deref().unwrap_or_default()
}
