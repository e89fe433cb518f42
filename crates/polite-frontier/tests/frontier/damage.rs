//! Folders whose bytes are zeroed, flipped or cut, and folders that must give space back. `ROUNDS=2000` damages more.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use fastrand::Rng;
use futures::TryStreamExt;
use polite_frontier::{Error, ErrorKind, Frontier, Hold, Selection, UrlState, check, repair};
use tempfile::TempDir;

use crate::folders::{copy, files};
use crate::memory::cold_crawl;
use crate::script::{NO_LINKS, SECOND, answer, builder, drain, page, reply, rules};

const BLOCK: usize = 4096;

type Urls = BTreeSet<(String, bool)>;

fn url(host: u64, number: u64) -> String {
    format!("https://h{host}.com/{number}/{:x}", Rng::with_seed(number).u64(..))
}

/// Each URL, and whether it is done.
async fn listed(frontier: &Frontier) -> Result<Urls, Error> {
    frontier.urls(Selection::default()).map_ok(|it| (it.url, it.state == UrlState::Done)).try_collect().await
}

async fn read(folder: &Path) -> Result<Urls, Error> {
    let console = Frontier::console().create(false).open(folder).await?;
    let urls = listed(&console).await;
    console.close().await.and(urls)
}

/// A crawl with URLs in chunks and in the journal: as it is after a crash, and after a clean stop.
async fn samples(hosts: u64, urls: u64) -> ([TempDir; 2], Urls) {
    let (crashed, closed) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let frontier = builder().queue_memory(urls as usize * 30).open(&closed).await.unwrap();
    frontier.add_note(b"a note").await.unwrap();
    for first in (0..urls).step_by(1000) {
        frontier.add((first..first + 1000).map(|number| url(number % hosts, number))).await.unwrap();
        for _ in 0..5 {
            answer(&frontier, 200, &[]).await;
        }
    }
    let all = listed(&frontier).await.unwrap();
    copy(closed.path(), crashed.path());
    frontier.close().await.unwrap();
    ([crashed, closed], all)
}

fn copy_of(folder: &TempDir) -> TempDir {
    let new = TempDir::new().unwrap();
    copy(folder.path(), new.path());
    new
}

fn segments(folder: &Path) -> Vec<PathBuf> {
    files(folder).into_keys().filter(|path| path.extension().is_some_and(|it| it == "data")).collect()
}

/// Harms up to a block of a file, and says how.
fn harm(path: &Path, random: &mut Rng) -> String {
    let mut bytes = fs::read(path).unwrap();
    let (at, length) = (random.usize(..bytes.len().max(1)), bytes.len());
    let how = random.u8(..3);
    match how {
        0 => bytes[at / BLOCK * BLOCK..length.min(at / BLOCK * BLOCK + BLOCK)].fill(0),
        1 => bytes.iter_mut().skip(at).take(1).for_each(|byte| *byte ^= 1 << random.u8(..8)),
        _ => bytes.truncate(length.saturating_sub(random.usize(1..=BLOCK))),
    }
    fs::write(path, bytes).unwrap();
    format!("{} at {at} of {path:?}", ["zeroed", "flipped", "cut"][usize::from(how)])
}

#[tokio::test]
async fn harm_to_any_block_is_harmless_or_reported_and_a_repair_then_loses_nothing() {
    let ((samples, all), mut reported) = (samples(20, 4000).await, 0);
    for seed in 0..std::env::var("ROUNDS").map_or(60, |rounds| rounds.parse().unwrap()) {
        let (folder, mut random) = (copy_of(&samples[seed as usize % 2]), Rng::with_seed(seed));
        let targets =
            if random.bool() { segments(folder.path()) } else { files(folder.path()).into_keys().collect() };
        let how = harm(&random.choice(targets).unwrap(), &mut random);
        let is_sound = check(&folder).await.is_ok_and(|checkup| checkup.damage.is_empty());
        match read(folder.path()).await {
            Ok(urls) => assert!(urls == all, "{how}: URLs are missing, and nothing says so"),
            // A flip can make another figure of the format's.
            Err(error) if error.kind() == ErrorKind::NewerFormat => continue,
            Err(error) => {
                assert!(
                    matches!(error.kind(), ErrorKind::Damaged | ErrorKind::Foreign) && !is_sound,
                    "{how}: {error}"
                );
                reported += 1;
            }
        }
        let has_lost_its_head = how.starts_with("cut") && how.contains("HEAD");
        assert!(!repair(&folder).await.unwrap().has_losses || has_lost_its_head, "{how}");
        assert!(
            read(folder.path()).await.unwrap() == all && check(&folder).await.unwrap().damage.is_empty(),
            "{how}"
        );
    }
    assert!(reported > 10);
}

#[tokio::test]
async fn harm_beyond_the_parity_costs_little_and_is_owned_up_to_and_every_host_then_waits() {
    let ((samples, all), mut with_known_losses) = (samples(50, 20_000).await, 0);
    for seed in 0..8 {
        let (folder, mut random) = (copy_of(&samples[seed as usize % 2]), Rng::with_seed(seed));
        let path =
            segments(folder.path()).into_iter().max_by_key(|path| path.metadata().unwrap().len()).unwrap();
        let mut bytes = fs::read(&path).unwrap();
        let at = random.usize(bytes.len() / 2..bytes.len() - 3 * BLOCK);
        bytes[at..at + 3 * BLOCK].fill(0);
        fs::write(&path, &bytes).unwrap();

        let checkup = repair(&folder).await.unwrap();
        let original = checkup.originals.unwrap().join("log").join(path.file_name().unwrap());
        assert!(checkup.has_losses && fs::read(original).unwrap() == bytes);
        let (kept, lost) =
            (read(folder.path()).await.unwrap(), checkup.lost_urls.iter().map(|(_, urls)| urls).sum::<u64>());
        assert!(
            kept.len() as u64 == checkup.kept_urls && kept.len() > all.len() * 9 / 10,
            "seed {seed} keeps {}",
            kept.len()
        );
        assert!(lost == 0 || kept.len() + lost as usize <= all.len());
        with_known_losses += u32::from(lost > 0);

        let frontier = builder().max_wait(SECOND).open(&folder).await.unwrap();
        assert_eq!(frontier.host("h1.com").await.unwrap().unwrap().hold, Some(Hold::Repair));
        assert_eq!(drain(&frontier).await, [""; 0]);
        assert_eq!(
            frontier.add(all.iter().map(|(url, _)| url)).await.unwrap().new as usize,
            all.len() - kept.len()
        );
        assert_eq!(frontier.notes(0).len(), 1);
    }
    assert!(with_known_losses > 0);
}

/// Harms the chunk that has some text, which comes before the journal record that has it too.
fn flip_the_first(folder: &Path, text: &[u8]) {
    for path in segments(folder) {
        let mut bytes = fs::read(&path).unwrap();
        let found = bytes.windows(text.len()).position(|window| window == text);
        found.into_iter().for_each(|at| bytes[at] ^= 1);
        fs::write(path, bytes).unwrap();
    }
}

#[tokio::test]
async fn damage_to_one_hosts_data_stops_that_host_and_no_other() {
    let folder = TempDir::new().unwrap();
    let frontier = builder().queue_memory(0).open(&folder).await.unwrap();
    frontier.add(["http://hurt.com/this-very-page", "http://well.com/"]).await.unwrap();
    frontier.close().await.unwrap();
    flip_the_first(folder.path(), b"this-very-page");
    let frontier = builder().open(&folder).await.unwrap();
    assert_eq!(drain(&frontier).await, ["http://well.com/"]);
    assert_eq!(frontier.host("hurt.com").await.unwrap().unwrap().hold, Some(Hold::Damaged));
    assert_eq!(frontier.close().await.unwrap().damaged, 1);

    assert!(!repair(&folder).await.unwrap().has_losses);
    assert_eq!(drain(&builder().open(&folder).await.unwrap()).await, ["http://hurt.com/this-very-page"]);
}

/// Zeroes more than the parity can mend, from this many bytes before the end of the first segment.
fn harm_past_mending(folder: &Path, from_the_end: usize) {
    let path = segments(folder).remove(0);
    let mut bytes = fs::read(&path).unwrap();
    let at = bytes.len() - from_the_end;
    bytes[at..at + 3 * BLOCK].fill(0);
    fs::write(&path, &bytes).unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_repair_keeps_the_urls_of_cold_hosts_and_counts_those_that_it_cannot() {
    let sample = TempDir::new().unwrap();
    cold_crawl(sample.path(), 2000, 10_000).await;
    let mut with_known_losses = 0;
    for from_the_end in (20_000..400_000).step_by(100_000) {
        let folder = copy_of(&sample);
        harm_past_mending(folder.path(), from_the_end);
        assert!(read(folder.path()).await.map_or(true, |urls| urls.len() == 10_000));
        let checkup = repair(&folder).await.unwrap();
        let (kept, lost) = (checkup.kept_urls, checkup.lost_urls.iter().map(|(_, urls)| urls).sum::<u64>());
        assert_eq!(read(folder.path()).await.unwrap().len() as u64, kept);
        assert!(kept > 9000 && kept + lost <= 10_000, "{kept} are kept, and {lost} lost");
        with_known_losses += u32::from(lost > 0);
    }
    assert!(with_known_losses > 0);
}

#[tokio::test]
async fn damage_to_a_slice_of_a_large_hosts_marks_is_found_when_that_is_read_and_is_repaired() {
    let folder = tempfile::tempdir().unwrap();
    let frontier = builder().open(&folder).await.unwrap();
    frontier.add((0..200_000).map(|number| format!("http://a.com/{number}"))).await.unwrap();
    frontier.close().await.unwrap();
    // The key of a slice's block has the kind 13, and then its host.
    flip_the_first(folder.path(), b"\x0da.com\0");
    assert_eq!(read(folder.path()).await.unwrap_err().kind(), ErrorKind::Damaged);
    assert!(!repair(&folder).await.unwrap().has_losses);
    assert_eq!(read(folder.path()).await.unwrap().len(), 200_000);
}

#[tokio::test(start_paused = true)]
async fn damage_to_an_inbox_stops_its_hosts_and_no_others() {
    let folder = TempDir::new().unwrap();
    let frontier = builder().memory(200).queue_memory(0).open(&folder).await.unwrap();
    for url in ["http://hurt.com/", "http://well.com/", "http://hurt.com/this-very-page"] {
        frontier.add([url]).await.unwrap();
    }
    frontier.close().await.unwrap();
    flip_the_first(folder.path(), b"this-very-page");
    let frontier = builder().open(&folder).await.unwrap();
    assert_eq!(drain(&frontier).await, ["http://well.com/"]);
    assert_eq!(frontier.explain("http://hurt.com/").await.unwrap_err().kind(), ErrorKind::Damaged);
    assert_eq!(frontier.close().await.unwrap().damaged, 1);

    assert!(!repair(&folder).await.unwrap().has_losses);
    assert_eq!(drain(&builder().open(&folder).await.unwrap()).await.len(), 2);
}

#[tokio::test]
async fn a_folder_of_format_1_is_checked_without_a_change() {
    for name in ["format-1", "format-1-crashed"] {
        let folder = TempDir::new().unwrap();
        copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name), folder.path());
        let before = files(folder.path());
        assert_eq!(repair(&folder).await.unwrap().damage, [""; 0]);
        assert!(files(folder.path()) == before);
    }
}

#[tokio::test]
async fn the_space_of_a_host_that_is_forgotten_goes_back_to_the_system() {
    let folder = TempDir::new().unwrap();
    let size = || files(folder.path()).values().map(Vec::len).sum::<usize>();
    let frontier = builder().open(&folder).await.unwrap();
    frontier.add((0..200_000).map(|number| url((number % 1000 == 0).into(), number))).await.unwrap();
    frontier.close().await.unwrap();
    let (before, console) = (size(), Frontier::console().open(&folder).await.unwrap());
    console.forget("h0.com").await.unwrap();
    console.close().await.unwrap();
    assert!(size() < before / 10, "{} of {before} bytes are left", size());
    assert_eq!(read(folder.path()).await.unwrap().len(), 200);
}

#[tokio::test]
async fn a_page_is_not_saved_unless_the_output_has_been_synced() {
    let (folder, fails) = (TempDir::new().unwrap(), Arc::new(AtomicBool::new(false)));
    let (frontier, is_failing) = (builder().open(&folder).await.unwrap(), fails.clone());
    frontier.sync_before_commits(move || {
        if is_failing.load(Relaxed) { Err(io::Error::other("no disk")) } else { Ok(()) }
    });
    frontier.add(["http://a.com/"]).await.unwrap();
    rules(&frontier, "").await;
    let lease = page(&frontier).await;
    fails.store(true, Relaxed);
    let reply = reply(lease.url(), 200, &[]);
    assert!(lease.finish(reply, NO_LINKS).await.unwrap_err().to_string().contains("no disk"));
    assert!(frontier.close().await.is_err());
    assert_eq!(read(folder.path()).await.unwrap(), [("http://a.com/".to_owned(), false)].into());
}
