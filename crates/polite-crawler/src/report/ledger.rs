//! The accounts of any number of hosts, in bounded memory.

use std::fs::File;
use std::hash::BuildHasher;
use std::io::{self, BufRead, BufReader, BufWriter, Seek};

use hashbrown::HashMap;

use super::account::Account;
use super::log::Facts;

pub(super) const HOSTS_IN_MEMORY: usize = 200_000;
/// The requests of all further hosts wait in this many temporary files, each of which is then a ledger of its own.
const OVERFLOW_FILES: u64 = 16;

pub(super) struct Ledger {
    accounts: HashMap<Box<str>, Account>,
    most_hosts: usize,
    overflow: Vec<BufWriter<File>>,
}

impl Ledger {
    pub(super) fn new(most_hosts: usize) -> Self {
        Self { accounts: HashMap::new(), most_hosts, overflow: Vec::new() }
    }

    pub(super) fn take(&mut self, host: &str, request: &Facts) -> io::Result<()> {
        if let Some(account) = self.accounts.get_mut(host) {
            account.take(request);
        } else if self.accounts.len() < self.most_hosts {
            self.accounts.entry(host.into()).or_default().take(request);
        } else {
            if self.overflow.is_empty() {
                let files = (0..OVERFLOW_FILES).map(|_| tempfile::tempfile().map(BufWriter::new));
                self.overflow = files.collect::<io::Result<_>>()?;
            }
            // Each ledger's hasher has a seed of its own.
            let file = &mut self.overflow[(self.accounts.hasher().hash_one(host) % OVERFLOW_FILES) as usize];
            postcard::to_io(&(host, request), file)
                .map_err(|_| io::Error::other("a temporary file cannot be written"))?;
        }
        Ok(())
    }

    /// Gives `each` every host's account.
    pub(super) fn close(self, each: &mut dyn FnMut(&str, Account)) -> io::Result<()> {
        self.accounts.into_iter().for_each(|(host, account)| each(&host, account));
        for file in self.overflow {
            let (mut file, mut ledger) = (BufReader::new(file.into_inner()?), Self::new(self.most_hosts));
            file.rewind()?;
            while !file.fill_buf()?.is_empty() {
                let mut scratch = [0; 512];
                let read = postcard::from_io::<(&str, Facts), _>((&mut file, &mut scratch));
                let ((host, request), _) = read.map_err(io::Error::other)?;
                ledger.take(host, &request)?;
            }
            ledger.close(each)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hosts_that_do_not_fit_in_memory_are_judged_like_the_others() {
        let (mut ledger, mut accounts) = (Ledger::new(5), Vec::new());
        for (start, host) in
            [0, 1000, 1900].into_iter().flat_map(|start| (0..200).map(move |host| (start, host)))
        {
            let request = Facts {
                start,
                end: start,
                status: Some(200),
                has_failed: false,
                is_robots: false,
                bytes: host,
                delay: 1000,
                crawl_delay: 0,
                pauses_until: None,
                is_earlier: false,
            };
            ledger.take(&host.to_string(), &request).unwrap();
        }
        ledger
            .close(&mut |host, it| {
                accounts.push((host.parse::<u64>().unwrap(), it.sums.bytes, it.sums.breaches))
            })
            .unwrap();
        accounts.sort();
        assert_eq!(accounts, (0..200).map(|host| (host, 3 * host, 1)).collect::<Vec<_>>());
    }
}
