//! The list of those who have asked us to stay away. Names and prefixes are kept as hashes of 8 bytes.

use std::collections::BTreeSet;
use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::net::IpAddr;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytes;
use ipnet::IpNet;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::address::{Address, host_name};
use super::site::sites_of;
use crate::error::{Error, ErrorKind, Result};

const LONGEST_LINE: u64 = 64 << 10;
/// What a hosts file has for its own machine's sake.
const OWN_NAMES: [&str; 5] = ["localhost", "localhost.localdomain", "local", "broadcasthost", "0.0.0.0"];

/// What a hash stands for. It is the hash's seed.
#[derive(Clone, Copy)]
enum Listed {
    Site,
    HostWithPrefixes,
    Network,
}

fn key(kind: Listed, text: &[u8]) -> u64 {
    xxh3_64_with_seed(text, kind as u64)
}

fn key_of_prefix(host: &str, prefix: &[u8]) -> u64 {
    xxh3_64_with_seed(prefix, key(Listed::HostWithPrefixes, host.as_bytes()))
}

fn key_of_network(network: IpNet) -> u64 {
    key(Listed::Network, network.trunc().to_string().as_bytes())
}

fn as_address(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok()
}

/// A [blocklist](crate::Builder::blocklist) as it was last read.
#[derive(Clone, Default)]
pub struct Blocklist {
    /// Sorted.
    keys: Vec<u64>,
    /// The lengths that its prefixes of paths have, in bytes, and those that its networks have, in bits.
    path_lengths: BTreeSet<usize>,
    network_lengths: BTreeSet<u8>,
    version: u32,
}

impl fmt::Debug for Blocklist {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Blocklist").field("version", &self.version).finish_non_exhaustive()
    }
}

impl Blocklist {
    /// Reads a file. What is wrong with it comes beside all that could be read.
    pub(crate) fn read(path: &Path) -> (Self, Result<()>) {
        let mut list = Self::default();
        let read =
            File::open(path).and_then(|file| list.take_lines(BufReader::new(DecodeReaderBytes::new(file))));
        list.sort();
        (
            list,
            read.map_err(|cause| {
                Error::new(
                    ErrorKind::InvalidInput,
                    format_args!("the blocklist {path:?} cannot be read: {cause}"),
                )
            }),
        )
    }

    fn take_lines(&mut self, mut file: impl BufRead) -> io::Result<()> {
        let (mut line, mut first_bad_line) = (Vec::new(), None);
        for number in 1_u64.. {
            line.clear();
            match file.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line)? as u64 {
                0 => break,
                LONGEST_LINE => return Err(io::Error::other(format!("line {number} is over 64 KiB"))),
                _ => {}
            }
            if String::from_utf8_lossy(&line)
                .split('\r')
                .filter(|line| self.take_line(line).is_none())
                .count()
                > 0
            {
                first_bad_line.get_or_insert(number);
            }
        }
        first_bad_line.map_or(Ok(()), |number| {
            Err(io::Error::other(format!("line {number} is no domain, address or URL prefix")))
        })
    }

    /// `None` if it is bad.
    fn take_line(&mut self, line: &str) -> Option<()> {
        let mut words = line.split('#').next()?.trim_start_matches('\u{feff}').split_whitespace().peekable();
        let Some(first) = words.next() else { return Some(()) };
        if words.peek().is_none() {
            return self.take_entry(first);
        }
        // It is a line of a hosts file, whose address may name an interface.
        as_address(first.split('%').next()?)?;
        words
            .filter(|name| !OWN_NAMES.contains(name) && !name.starts_with("ip6-"))
            .try_for_each(|name| self.take_entry(name))
    }

    fn take_entry(&mut self, entry: &str) -> Option<()> {
        let name = entry.trim_start_matches("*.").trim_start_matches('.');
        let is_normal = name.ends_with(|last: char| last.is_ascii_lowercase())
            && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'-' | b'_'));
        if is_normal {
            self.keys.push(key(Listed::Site, name.as_bytes()));
        } else if let Some(network) =
            as_address(entry).map(|address| IpNet::from(address.to_canonical())).or(entry.parse().ok())
        {
            self.network_lengths.insert(network.prefix_len());
            self.keys.push(key_of_network(network));
        } else if entry.contains('/') {
            self.take_prefix(entry.trim_end_matches('*'))?;
        } else {
            let host = host_name(name).ok().filter(|host| !host.contains(['*', ',', ';', '"', '\'']))?;
            match as_address(&host) {
                Some(address) => self.take_entry(&address.to_string())?,
                None => self.keys.push(key(Listed::Site, host.as_bytes())),
            }
        }
        Some(())
    }

    /// A prefix holds on any scheme and port, since those mostly serve the same pages.
    fn take_prefix(&mut self, prefix: &str) -> Option<()> {
        let url = if prefix.contains("://") { prefix.to_owned() } else { format!("http://{prefix}") };
        let address = Address::parse(&url).ok().filter(|_| !prefix.contains('*'))?;
        self.path_lengths.insert(address.path().len());
        self.keys.push(key(Listed::HostWithPrefixes, address.host().as_bytes()));
        self.keys.push(key_of_prefix(address.host(), address.path().as_bytes()));
        Some(())
    }

    fn sort(&mut self) {
        self.keys.sort_unstable();
        self.keys.dedup();
        self.keys.shrink_to_fit();
        self.version = self.keys.iter().fold(0, |sum: u32, &key| sum.wrapping_add(key as u32));
    }

    /// Blocks all that `other` does too.
    pub(crate) fn add(&mut self, other: &Self) {
        self.keys.extend(&other.keys);
        self.path_lengths.extend(&other.path_lengths);
        self.network_lengths.extend(&other.network_lengths);
        self.sort();
    }

    /// It changes when the entries do, and is 0 if there are none.
    pub(crate) fn version(&self) -> u32 {
        self.version
    }

    fn has(&self, key: u64) -> bool {
        self.keys.binary_search(&key).is_ok()
    }

    /// Whether it lists this address. The frontier knows only those that URLs name, so ask before you dial another.
    pub fn blocks_address(&self, address: IpAddr) -> bool {
        let networks =
            self.network_lengths.iter().filter_map(|&length| IpNet::new(address.to_canonical(), length).ok());
        networks.map(key_of_network).any(|key| self.has(key))
    }

    /// Whether it blocks a path on a host. With the path `/`, that means the whole host.
    pub(crate) fn blocks(&self, host: &str, path: &str) -> bool {
        let mut prefixes = self.path_lengths.range(..=path.len()).map(|&length| &path.as_bytes()[..length]);
        sites_of(host).any(|site| self.has(key(Listed::Site, site.as_bytes())))
            || as_address(host).is_some_and(|address| self.blocks_address(address))
            || self.has(key(Listed::HostWithPrefixes, host.as_bytes()))
                && prefixes.any(|prefix| self.has(key_of_prefix(host, prefix)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: impl AsRef<[u8]>) -> (Blocklist, Result<()>) {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        Blocklist::read(file.path())
    }

    #[test]
    fn every_kind_of_line_blocks_what_it_names_and_no_more() {
        let text = "\u{feff}# asked by mail\r\n\r\n Example.COM. # why\r\n*.wild.org\nbücher.de\n0.0.0.0 ads.net\ttrack.net\n\
            ::1 localhost ip6-loopback\n192.0.2.7\n198.51.100.0/24\n2001:db8::1\nhttps://shop.org/%7Ecart\nblog.org/a/*";
        let in_utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for (list, outcome) in [read(text), read(in_utf16)] {
            outcome.unwrap();
            let blocks = |url: &str| {
                Address::parse(&format!("http://{url}")).map(|it| list.blocks(it.host(), it.path())).unwrap()
            };
            let blocked = "example.com a.b.example.com:81/x wild.org bücher.de track.net 192.0.2.7 198.51.100.9 [2001:db8::1] shop.org/~cart/1 blog.org/a/b";
            blocked.split(' ').for_each(|url| assert!(blocks(url), "{url}"));
            let free = "notexample.com localhost 0.0.0.0 192.0.2.70 shop.org shop.org/car blog.org/a";
            free.split(' ').for_each(|url| assert!(!blocks(url), "{url}"));
        }
    }

    #[test]
    fn a_bad_line_is_named_and_the_others_still_count() {
        for bad in ["two words", "a.com,b.com", "||a.com^", "ftp://a.com/", "a.*.com"] {
            let (list, outcome) = read(format!("# list\n{bad}\nlater.com"));
            assert!(
                outcome.unwrap_err().to_string().contains("line 2") && list.blocks("later.com", "/"),
                "{bad}"
            );
        }
    }
}
