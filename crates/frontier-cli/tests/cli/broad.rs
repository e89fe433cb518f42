//! Crawls of many hosts: open files, and domains that would take over.

use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use crate::rig::*;

/// Runs the binary after a shell's `ulimit` with these arguments.
fn run_under(ulimit: &str, rig: &Rig, args: &str) -> Ran {
    let script = format!("ulimit {ulimit}; set -f; exec \"$0\" {args}");
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", &script, env!("CARGO_BIN_EXE_frontier")]).current_dir(&rig.0).env_clear();
    shell.output().unwrap().into()
}

fn write_seeds(rig: &Rig, server: &Server, hosts: usize) {
    rig.write(
        "seeds",
        (0..hosts).map(|host| server.url(&format!("h{host}.test"), "/\n")).collect::<String>(),
    );
}

fn fetched(ran: &Ran) -> usize {
    ran.json().iter().filter(|line| line["status"] == 200).count()
}

#[test]
fn five_thousand_hosts_fit_in_1024_open_files() {
    let (server, rig) = (Server::start(|_, _| text("")), Rig::new());
    write_seeds(&rig, &server, 5000);
    let ran = run_under("-n 1024", &rig, &format!("{} --seeds seeds --max-per-address 100", server.crawl()));
    assert_eq!(fetched(&ran.ok()), 5000);
}

#[test]
fn a_concurrency_is_lowered_only_if_the_limit_of_open_files_cannot_be_raised() {
    let slow = |_: &Hit, _| {
        std::thread::sleep(Duration::from_millis(100));
        text("")
    };
    for (ulimit, is_lowered) in [("-n 100", true), ("-S -n 100", false)] {
        let (server, rig) = (Server::start(slow), Rig::new());
        write_seeds(&rig, &server, 200);
        let args = format!("{} --seeds seeds --max-per-address 1000 --concurrency 150", server.crawl());
        let ran = run_under(ulimit, &rig, &args).ok();
        assert_eq!((fetched(&ran), ran.err.contains("not 150")), (200, is_lowered), "{}", ran.err);
    }
}

#[test]
fn a_farm_of_subdomains_is_warned_of_and_can_be_limited() {
    static NAMES: AtomicUsize = AtomicUsize::new(0);
    let farm = |_: &Hit, port| {
        page(&[(); 30].map(|()| format!("http://h{}.farm.test:{port}/", NAMES.fetch_add(1, Relaxed))))
    };
    for (flag, hold) in [("--max-hosts-per-domain", "host limit"), ("--max-pages-per-domain", "page limit")] {
        let server = Server::start(farm);
        let ran = Rig::new()
            .run(&format!("{} --scope domain {flag} 5 {}", server.crawl(), server.url("farm.test", "/")))
            .ok();
        assert_eq!(server.pages().len(), 5);
        assert_eq!(ran.err.matches("the domain farm.test is taking over").count(), 1, "{}", ran.err);
        assert!(ran.err.contains(hold), "{}", ran.err);
    }
}

#[test]
fn a_crawl_that_outgrows_its_memory_fetches_each_page_once_over_two_runs() {
    const HOSTS: usize = 600;
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    let neighbour = |_: &Hit, port| {
        let host = NEXT.fetch_add(7, Relaxed) % HOSTS;
        page(&["/next".into(), format!("http://h{host}.test:{port}/next")])
    };
    let (server, rig) = (Server::start(neighbour), Rig::new());
    write_seeds(&rig, &server, HOSTS);
    let crawl = format!("{} --memory 200KiB --max-per-address 100 --fail-if-incomplete", server.crawl());
    rig.run(&format!("{crawl} --seeds seeds --max-pages 300")).fails(3, "resume");
    rig.run(&crawl).ok();

    let mut pages = server.pages();
    assert_eq!(pages.len(), 2 * HOSTS);
    pages.dedup();
    assert_eq!(pages.len(), 2 * HOSTS);
    let status = &rig.run("status --json").ok().json()[0];
    assert_eq!(["done", "queued", "unsorted"].map(|count| status[count].as_u64()), [1200, 0, 0].map(Some));
}
