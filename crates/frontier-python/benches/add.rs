//! What `adding.py` compares Python with: it adds the URLs in a file to a new folder, and prints the seconds.

use std::time::Instant;

use polite_frontier::Frontier;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> anyhow::Result<()> {
    let mut arguments = std::env::args().skip(1).filter(|argument| argument != "--bench");
    let (Some(list), Some(folder)) = (arguments.next(), arguments.next()) else {
        println!("adding.py runs this, with a list of URLs and a folder");
        return Ok(());
    };
    let urls: Vec<String> = std::fs::read_to_string(list)?.lines().map(str::to_owned).collect();
    tokio::runtime::Runtime::new()?.block_on(async {
        let frontier = Frontier::builder("benchbot").open(folder).await?;
        let start = Instant::now();
        let added = frontier.add(&urls).await?;
        println!("{}", start.elapsed().as_secs_f64());
        anyhow::ensure!(added.new == urls.len() as u64, "only {} were new", added.new);
        frontier.close().await?;
        Ok(())
    })
}
