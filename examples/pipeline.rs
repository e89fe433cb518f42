//! The frontier as one stage of a stream pipeline: rows in, politely fetched pages out, with reqwest.
//!
//!     cargo run --release --example pipeline -- https://example.com/ https://example.org/

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use polite_frontier::{Fetched, Frontier, Lease, Request, ReqwestClient};
use tokio::sync::Mutex;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds in seconds anywhere")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let client = ReqwestClient::new(
        reqwest::Client::builder().user_agent("examplebot").timeout(Duration::from_secs(60)),
    )?;
    let frontier = Frontier::builder("examplebot").max_in_flight(4).in_memory().await?;

    // Each row's own data rides on its URL. The end of the rows seals the frontier.
    let rows = std::env::args()
        .enumerate()
        .skip(1)
        .map(|(row, url)| Ok(Request::new(url).data(format!("row {row}"))));
    let input = stream::iter(rows).forward(frontier.intake());

    // Rows that will not be fetched come out here, so that none vanishes.
    let skipped = frontier.notices().for_each(async |notice| {
        println!("{}: {}: {}", String::from_utf8_lossy(&notice.data), notice.url, notice.reason);
    });

    // The sink takes two rows a second. While all 4 workers wait for it, no lease is asked for.
    let sink = Mutex::new(tokio::time::interval(Duration::from_millis(500)));
    let pages = frontier.leases().try_for_each_concurrent(4, async |lease| {
        let Fetched { reply, body, .. } = client.fetch(&lease).await;
        match lease {
            Lease::Robots(lease) => lease.finish(reply).await,
            Lease::Page(lease) => {
                let target = lease.redirect(&reply);
                if let (Some(status), None) = (reply.status(), reply.failure()) {
                    sink.lock().await.tick().await;
                    println!(
                        "{}: {}: {status}, {} bytes",
                        String::from_utf8_lossy(lease.data()),
                        lease.url(),
                        body.len()
                    );
                }
                lease.finish(reply, target).await
            }
        }
    });

    let (input, pages, ()) = futures::join!(input, pages, skipped);
    input.and(pages)?;
    println!("{} rows wait for a paused host", frontier.close().await?.urls.queued);
    Ok(())
}
