//! What became of recent URLs, in a temporary file with an index of about 30 bytes for each in memory.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use hashbrown::HashMap;
use polite_frontier::{UrlReport, UrlState};
use serde::{Deserialize, Serialize};

use crate::record::memo::Memo;
use crate::record::{Fate, Kind, Record};

/// It starts again once it has so many URLs, or twice as many as the largest host that was listed.
const USUAL_ROOM: usize = 1 << 19;

/// What a duplicate is told of its twin.
#[derive(Serialize, Deserialize)]
pub(super) struct Ending {
    pub(super) status: Option<u16>,
    pub(super) title: Option<String>,
    /// The URL that stands for it in turn.
    pub(super) redirect: Option<String>,
    /// Why it has no status.
    pub(super) failure: Option<String>,
}

impl Ending {
    /// `None` if the record has no news of a page.
    pub(super) fn of_record(record: &Record) -> Option<Self> {
        let Record { status, fate, .. } = *record;
        if record.kind == Kind::Robots
            || status == Some(304)
            || matches!(fate, Fate::Refused | Fate::Duplicate)
        {
            return None;
        }
        let failure = if status.is_none() { record.error.clone() } else { None };
        Some(Self {
            status,
            title: record.title.clone(),
            redirect: record.onward_redirect().map(str::to_owned),
            failure,
        })
    }

    pub(super) fn of_report(report: &UrlReport) -> Self {
        if report.state != UrlState::Done {
            let failure = Some(report.failure.clone().unwrap_or_else(|| format!("it is {}", report.state)));
            return Self { status: None, title: None, redirect: None, failure };
        }
        let Memo { last_answer, reading, .. } = Memo::decode(&report.memo);
        let status = last_answer.map(|answer| answer.status).or(report.status);
        Self { status, title: reading.title, redirect: reading.redirect, failure: None }
    }
}

pub(super) struct Endings {
    file: File,
    length: u64,
    places: HashMap<u64, Range<u64>>,
    /// Its key is secret, so no site can choose a URL that passes for another.
    hasher: RandomState,
    inserted: usize,
    room: usize,
}

impl Endings {
    pub(super) fn new() -> io::Result<Self> {
        let (places, hasher) = Default::default();
        Ok(Self { file: tempfile::tempfile()?, length: 0, places, hasher, inserted: 0, room: USUAL_ROOM })
    }

    pub(super) fn make_room(&mut self) -> io::Result<()> {
        if self.inserted >= self.room {
            self.places.clear();
            (self.length, self.inserted) = (0, 0);
            self.file.set_len(0)?;
        }
        Ok(())
    }

    pub(super) fn insert(&mut self, url: &str, ending: &Ending) -> io::Result<()> {
        let bytes = postcard::to_stdvec(ending).map_err(io::Error::other)?;
        let place = self.length..self.length + bytes.len() as u64;
        self.file.write_all_at(&bytes, place.start)?;
        (self.length, self.inserted) = (place.end, self.inserted + 1);
        self.places.insert(self.hasher.hash_one(url), place);
        Ok(())
    }

    /// For the URL of this number in the listing of a host.
    pub(super) fn insert_listed(&mut self, url: &str, ending: &Ending, number: usize) -> io::Result<()> {
        self.room = self.room.max(2 * number);
        self.insert(url, ending)
    }

    pub(super) fn get(&self, url: &str) -> io::Result<Option<Ending>> {
        let Some(place) = self.places.get(&self.hasher.hash_one(url)) else { return Ok(None) };
        let mut bytes = vec![0; (place.end - place.start) as usize];
        self.file.read_exact_at(&mut bytes, place.start)?;
        postcard::from_bytes(&bytes).map(Some).map_err(io::Error::other)
    }
}
