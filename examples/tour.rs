//! Crawls three local sites, and prints what happened when, and why. It needs no network.
//!
//!     cargo run --example tour

use std::time::{Duration, Instant, SystemTime};

use polite_crawler::Crawler;
use polite_frontier::Frontier;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

/// Each site's name, and the status and text of its robots.txt.
const SITES: [(&str, u16, &str); 3] = [
    ("rules.test", 200, "User-agent: *\nDisallow: /b"),
    ("slow.test", 200, "User-agent: *\nCrawl-delay: 2"),
    ("down.test", 503, ""),
];

async fn serve(listener: TcpListener, status: u16, robots_txt: &str) -> std::io::Result<()> {
    loop {
        let (mut stream, mut head) = (BufReader::new(listener.accept().await?.0), String::new());
        while stream.read_line(&mut head).await? > 2 {}
        let (status, body) = if head.contains("/robots.txt") {
            (status, robots_txt)
        } else {
            (200, "<a href=/a></a><a href=/b></a>")
        };
        stream
            .write_all(format!("HTTP/1.0 {status} -\r\nContent-Type: text/html\r\n\r\n{body}").as_bytes())
            .await?;
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let frontier =
        Frontier::builder("tourbot").delay(Duration::from_millis(200)).max_wait(Duration::from_secs(6));
    let (mut builder, mut seeds) = (Crawler::builder(frontier).no_proxy(), Vec::new());
    for (host, status, robots_txt) in SITES {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;
        builder = builder.resolve(host, address.port(), address.ip());
        seeds.push(format!("http://{host}:{}/", address.port()));
        tokio::spawn(serve(listener, status, robots_txt));
    }
    let (crawler, start) = (builder.in_memory().await?, Instant::now());
    crawler.seed(&seeds).await?;
    crawler.frontier().seal();

    println!("What happened:");
    crawler
        .run(|record| {
            let outcome = record.status.map(|status| format!("HTTP {status}")).or(record.error.clone());
            println!(
                "{:5.1} s  {}  {}",
                start.elapsed().as_secs_f64(),
                outcome.unwrap_or_default(),
                record.url
            );
            Ok(())
        })
        .await?;

    println!("\nWhy:");
    for url in [format!("{}b", seeds[0]), format!("{}b", seeds[1]), seeds[2].clone()] {
        let why = crawler.frontier().explain(&url).await?;
        let Some(host) = why.host else { continue };
        print!("{url} is {}", why.state);
        match (why.verdict.and_then(|verdict| verdict.line()), why.origin.map(|origin| origin.robots)) {
            (Some(line), _) => println!(", by line {line} of robots.txt"),
            (_, Some(polite_frontier::RobotsState::Embargoed(until))) => {
                let hours = until.duration_since(SystemTime::now())?.as_secs_f64() / 3600.0;
                println!(": its robots.txt is failing, so the host is embargoed for {hours:.0} hours");
            }
            _ => println!(", after a rest of {:?} ({})", host.delay, host.delay_source),
        }
    }
    Ok(())
}
