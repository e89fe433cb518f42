//! A run's seeds, and whether they belong to the crawl that is saved.

use std::path::Path;

use frontier_control::state::State;
use polite_crawler::{InputBatch, SeedHosts, parse_seed};
use url::Url;

use crate::args::Crawl;
use crate::failure::Usage;
use crate::lists::List;

pub(super) struct Seeds {
    /// Those on the command line.
    pub(super) urls: Vec<Url>,
    pub(super) list: Option<List>,
}

/// Whether any of some URLs is on a seed's host. `None` if none is a URL to crawl.
fn share_a_host<'a>(hosts: &SeedHosts, urls: impl Iterator<Item = &'a str>) -> Option<bool> {
    urls.filter_map(|url| hosts.include(url)).max()
}

fn batch_shares_a_host(hosts: &SeedHosts, batch: &InputBatch) -> Option<bool> {
    match batch {
        InputBatch::Urls(lines) => {
            share_a_host(hosts, lines.iter().filter_map(|line| line.text.as_deref().ok()))
        }
        InputBatch::Rows(rows) => share_a_host(hosts, rows.iter().map(|row| row.url())),
    }
}

impl Seeds {
    pub(super) fn open(args: &Crawl) -> anyhow::Result<Self> {
        let urls = args.seed_urls.iter().map(|seed| parse_seed(seed)).collect::<Result<_, _>>()?;
        let list = args.seeds.as_deref().map(|path| List::open(Some(path), &args.format)).transpose()?;
        Ok(Self { urls, list })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.urls.is_empty() && self.list.is_none()
    }

    /// Fails if they are all of other sites than the saved crawl's. Of a pipe, only the first lines can be looked at.
    pub(super) async fn check_against(
        &mut self,
        saved: &SeedHosts,
        args: &Crawl,
        state: &State,
    ) -> anyhow::Result<()> {
        let mut shares = share_a_host(saved, self.urls.iter().map(Url::as_str));
        if saved.is_empty() || shares == Some(true) {
            return Ok(());
        }
        if let Some(list) = &mut self.list {
            shares = shares.max(list.peek().await?.and_then(|batch| batch_shares_a_host(saved, batch)));
        }
        let file = args.seeds.as_deref().filter(|path| *path != Path::new("-") && path.is_file());
        if shares != Some(true) && file.is_some() {
            let mut whole = List::open(file, &args.format)?;
            while shares != Some(true)
                && let Some(batch) = whole.next().await?
            {
                shares = shares.max(batch_shares_a_host(saved, &batch));
            }
        }
        let place = state.place();
        anyhow::ensure!(
            shares != Some(false),
            Usage(format!(
                "{place} holds a crawl of other sites; give these seeds a crawl of their own with --state FOLDER, \
                 or add them to that one with --state {place}, or replace it with --fresh"
            ))
        );
        Ok(())
    }
}
