//! A crawl that a release stored opens whole in every later one, from a folder or from PostgreSQL.
//!
//! The fixtures were written by the tests here, run in the release of their format with `KEEP=PATH`. They are
//! opened at any later date, so nothing that is checked may depend on how much time has passed.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use polite_frontier::{Builder, Frontier, Hold, Lease, Reply};

use crate::folders::copy;
use crate::script::*;

const LONG_DELAY: Duration = Duration::from_secs(1000);

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

/// Crawls into every awkward state, and returns the lease that is in flight when the process dies.
async fn crawl_into_trouble(frontier: &Frontier) -> Lease {
    frontier.add(["http://forgotten.com/a", "http://slowed.com/a"]).await.unwrap();
    frontier.set_delay("slowed.com", LONG_DELAY).await.unwrap();
    frontier.forget("forgotten.com").await.unwrap();
    frontier.forget("slowed.com").await.unwrap();

    frontier.add(["http://revisited.com/a"]).await.unwrap();
    rules(frontier, "Disallow: /secret").await;
    answer(frontier, 200, &[("etag", "v1")]).await;
    let revisit = page(frontier).await;
    frontier.pause("revisited.com", None).await.unwrap();
    revisit.finish(Reply::failed("reset"), NO_LINKS).await.unwrap();

    frontier.pause("target.com", None).await.unwrap();
    frontier.add(["http://moved.com/a"]).await.unwrap();
    answer(frontier, 301, &[("location", "https://target.com/rules")]).await;

    frontier.add(["http://embargoed.com/a"]).await.unwrap();
    answer(frontier, 503, &[]).await;
    frontier.pause("embargoed.com", None).await.unwrap();

    frontier.set_delay("in-flight.com", LONG_DELAY).await.unwrap();
    frontier.add(["http://in-flight.com/a"]).await.unwrap();
    next(frontier).await.0
}

fn revisiting() -> Builder {
    builder().revisit_after(Duration::ZERO)
}

async fn check_trouble(frontier: &Frontier) {
    let host = async |name| frontier.host(name).await.unwrap();
    assert!(host("forgotten.com").await.is_none());
    let slowed = host("slowed.com").await.unwrap();
    assert_eq!((slowed.delay, slowed.urls.queued), (LONG_DELAY, 0));

    let rests_until = host("in-flight.com").await.unwrap().next_fetch.unwrap();
    assert!(rests_until > SystemTime::now() + LONG_DELAY / 2, "it may have had a request in flight");

    assert_eq!(host("moved.com").await.unwrap().hold, Some(Hold::RobotsRedirect));
    frontier.resume("target.com").await.unwrap();
    let (Lease::Robots(hop), _) = next(frontier).await else { panic!("the hop is lost") };
    assert_eq!(hop.url().as_str(), "https://target.com/rules");
    assert_eq!(hop.robots_url().as_str(), "http://moved.com/robots.txt");
    let closed = reply(hop.url(), 200, &[]).body("User-agent: *\nDisallow: /");
    hop.finish(closed).await.unwrap();

    frontier.resume("revisited.com").await.unwrap();
    let revisit = loop {
        match next(frontier).await.0 {
            Lease::Page(lease) => break lease,
            Lease::Robots(lease) => {
                let open = reply(lease.url(), 404, &[]);
                lease.finish(open).await.unwrap();
            }
        }
    };
    assert_eq!(revisit.url().as_str(), "http://revisited.com/a");
    assert_eq!(revisit.conditional_headers()["if-none-match"], "v1");
    assert_eq!(frontier.explain("http://revisited.com/a").await.unwrap().tries, 1);
    revisit.finish(Reply::refused("only looking"), NO_LINKS).await.unwrap();
    assert!(!frontier.explain("http://moved.com/a").await.unwrap().verdict.unwrap().is_allowed());

    frontier.resume("embargoed.com").await.unwrap();
    let embargoed = host("embargoed.com").await.unwrap();
    assert_eq!((embargoed.hold, embargoed.urls.queued), (Some(Hold::Embargo), 1));
    assert_eq!(embargoed.origins[0].last_answer.as_ref().unwrap().1, "HTTP 503");
}

async fn check_folder(folder: &Path) {
    let frontier = builder().create(false).open(folder).await.unwrap();
    check_trouble(&frontier).await;
    let before = frontier.close().await.unwrap().urls;
    let reopened = builder().open(folder).await.unwrap();
    assert_eq!(reopened.close().await.unwrap().urls, before);
}

#[tokio::test]
async fn a_new_folder_opens_whole_after_a_crash() {
    let (live, crashed) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let frontier = revisiting().queue_memory(1000).open(&live).await.unwrap();
    let _in_flight = crawl_into_trouble(&frontier).await;
    copy(live.path(), crashed.path());
    std::env::var_os("KEEP").inspect(|target| copy(crashed.path(), target.as_ref()));
    check_folder(crashed.path()).await;
}

#[tokio::test]
async fn a_folder_of_format_2_or_3_opens_whole_after_a_crash() {
    for name in ["format-2-crashed", "format-3-crashed"] {
        let folder = tempfile::tempdir().unwrap();
        copy(&fixture(name), folder.path());
        check_folder(folder.path()).await;
    }
}

/// With a few bytes of memory, their hosts leave it and the later URLs wait in inboxes.
fn urls_of_cold_hosts() -> Vec<String> {
    (0..40).map(|number| format!("http://h{}.com/{number}", number % 20)).collect()
}

async fn check_cold_hosts(folder: &Path) {
    let frontier = builder().create(false).open(folder).await.unwrap();
    assert_eq!((frontier.stats().urls.queued, frontier.stats().hosts), (40, 20));
    assert_eq!(frontier.add(urls_of_cold_hosts()).await.unwrap().duplicate, 40);
    assert_eq!(frontier.host("h7.com").await.unwrap().unwrap().urls.queued, 2);
}

#[tokio::test]
async fn cold_hosts_open_whole_after_a_crash_from_a_new_folder_and_from_released_ones() {
    let [live, crashed] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let frontier = builder().memory(1000).open(&live).await.unwrap();
    for urls in urls_of_cold_hosts().chunks(20) {
        frontier.add(urls).await.unwrap();
    }
    copy(live.path(), crashed.path());
    std::env::var_os("KEEP").inspect(|target| copy(crashed.path(), target.as_ref()));
    check_cold_hosts(crashed.path()).await;

    for name in ["format-2-cold", "format-3-cold"] {
        let released = tempfile::tempdir().unwrap();
        copy(&fixture(name), released.path());
        check_cold_hosts(released.path()).await;
    }
}

#[tokio::test]
async fn a_folder_of_format_1_opens_whole_after_a_crash_and_only_a_change_upgrades_it() {
    let folder = tempfile::tempdir().unwrap();
    copy(&fixture("format-1-crashed"), folder.path());
    let format = || fs::read_to_string(folder.path().join("FORMAT")).unwrap();
    assert_eq!(format(), "polite-frontier 1\n");
    check_folder(folder.path()).await;
    assert_eq!(format(), "polite-frontier 3\n");

    let untouched = tempfile::tempdir().unwrap();
    copy(&fixture("format-1"), untouched.path());
    let console = Frontier::console().open(&untouched).await.unwrap();
    assert_eq!(console.close().await.unwrap().urls.queued, 52);
    assert_eq!(fs::read_to_string(untouched.path().join("FORMAT")).unwrap(), "polite-frontier 1\n");
}

#[cfg(feature = "postgres")]
mod postgres {
    use std::process::{Command, Output};

    use polite_frontier::{ErrorKind, UrlState};

    use super::*;

    const TAKEOVER: Duration = Duration::from_secs(2);

    /// A database of the test's own, since a dump names its schema.
    struct Database(String);

    impl Database {
        fn new() -> Self {
            let name = format!("upgrade{}", fastrand::u32(..));
            assert!(Command::new("createdb").arg(&name).status().unwrap().success());
            Self(name)
        }

        fn restored_from(dump: &Path) -> Self {
            let database = Self::new();
            assert!(database.psql(&["--file", dump.to_str().unwrap()]).status.success());
            database
        }

        fn psql(&self, arguments: &[&str]) -> Output {
            let options = ["--quiet", "--tuples-only", "--no-align", "--set", "ON_ERROR_STOP=1", &self.0];
            Command::new("psql").args(options).args(arguments).output().unwrap()
        }

        fn format(&self) -> Vec<u8> {
            self.psql(&["--command", "SELECT format FROM frontier_default.meta"]).stdout
        }

        fn url(&self) -> String {
            let [user, port] = ["PGUSER", "PGPORT"].map(|name| std::env::var(name).unwrap());
            format!("postgres://{user}@127.0.0.1:{port}/{}", self.0)
        }

        async fn check(&self) {
            let frontier = builder().takeover(TAKEOVER).create(false).connect(&self.url()).await.unwrap();
            // The node that died has its claim until the takeover time has passed.
            while frontier.stats().urls.queued < 5 {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            assert_eq!(
                frontier.explain("http://slowed.com/in-the-inbox").await.unwrap().state,
                UrlState::Queued
            );
            frontier.pause("slowed.com", None).await.unwrap();
            frontier.forget("slowed.com").await.unwrap();
            check_trouble(&frontier).await;
            frontier.close().await.unwrap();
        }
    }

    #[test]
    #[ignore = "needs a PostgreSQL server; see docs/testing.md"]
    fn a_new_database_opens_whole_after_a_crash() {
        let (live, dump) = (Database::new(), tempfile::NamedTempFile::new().unwrap());
        let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let frozen = runtime();
        let _in_flight = frozen.block_on(async {
            let node = revisiting().queue_memory(1000).takeover(TAKEOVER).connect(&live.url()).await.unwrap();
            crawl_into_trouble(&node).await
        });
        runtime().block_on(async {
            let console = Frontier::console().connect(&live.url()).await.unwrap();
            console.add(["http://slowed.com/in-the-inbox"]).await.unwrap();
        });
        let mut pg_dump = Command::new("pg_dump");
        assert!(pg_dump.args(["--no-owner", &live.0, "--file"]).arg(dump.path()).status().unwrap().success());
        std::env::var_os("KEEP").inspect(|target| _ = fs::copy(&dump, target).unwrap());
        runtime().block_on(Database::restored_from(dump.path()).check());
    }

    #[tokio::test]
    #[ignore = "needs a PostgreSQL server; see docs/testing.md"]
    async fn a_database_of_format_2_or_3_opens_whole_after_a_crash() {
        for name in ["format-2.dump", "format-3.dump"] {
            Database::restored_from(&fixture(name)).check().await;
        }
    }

    #[tokio::test]
    #[ignore = "needs a PostgreSQL server; see docs/testing.md"]
    async fn a_folders_cold_hosts_and_their_inboxes_migrate_whole() {
        let (folder, crashed, database) =
            (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap(), Database::new());
        let frontier = builder().memory(500_000).open(&folder).await.unwrap();
        frontier
            .add((0..9000).map(|number| format!("http://h{}.com/{number}", number % 3000)))
            .await
            .unwrap();
        copy(folder.path(), crashed.path());
        polite_frontier::migrate(&crashed, &database.url()).await.unwrap();
        let stats = Frontier::console().connect(&database.url()).await.unwrap().survey().await.unwrap().stats;
        assert_eq!((stats.urls.queued, stats.hosts), (9000, 3000));
    }

    #[tokio::test]
    #[ignore = "needs a PostgreSQL server; see docs/testing.md"]
    async fn a_database_of_format_1_opens_whole_and_shuts_out_nodes_of_that_format() {
        let database = Database::restored_from(&fixture("format-1.dump"));
        let console = Frontier::console().connect(&database.url()).await.unwrap();
        assert_eq!(console.survey().await.unwrap().stats.urls.queued, 5);
        assert_eq!(database.format(), b"1\n", "looking changes nothing");

        let hear_node = |at: &str| {
            let sql = format!("UPDATE frontier_default.nodes SET heard_at = frontier_default.nanos() + {at}");
            assert!(database.psql(&["--command", &sql]).status.success());
        };
        hear_node("60e9");
        assert_eq!(builder().connect(&database.url()).await.unwrap_err().kind(), ErrorKind::InUse);
        assert_eq!(console.add(["http://a.com/"]).await.unwrap_err().kind(), ErrorKind::InUse);
        assert_eq!(database.format(), b"1\n", "a node of format 1 is running");

        hear_node("-60e9");
        database.check().await;
        assert_eq!(database.format(), b"3\n");
        let join_as_format_1 =
            "INSERT INTO frontier_default.nodes (name, takeover, heard_at, clock) VALUES ('old', 1, 1, 1)";
        assert!(!database.psql(&["--command", join_as_format_1]).status.success());
    }
}
