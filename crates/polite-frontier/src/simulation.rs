//! The whole frontier, with its real records, against seeded misfortune in virtual time.
//!
//! `SEEDS=17 cargo test -p polite-frontier --lib simulation` replays one seed with a trace, and `SEEDS=0..100000`
//! runs a range. `NODES=100` sets the size of the cluster.
//!
//! It runs the real frontier, driver and records through up to 45 days of outages, rule changes, redirects, 429s,
//! slow replies, dropped, released and late leases, refusals, page limits, `Clean-param`, restarts, crashes, failed
//! writes and clock jumps. Its disk is the real log, on files that lose and tear what was not synced. Every 300th world has 250 hosts, and every other
//! has so little memory that hosts leave it, in a cluster too. Clusters also get freezes, lost connections and skewed
//! clocks, over a model of the database that passes the same tests as PostgreSQL.
//!
//! The checker shares no logic with the scheduler. It sees what servers would see and what was acknowledged. One
//! test breaks each promise in turn, by a fault between the frontier and the world, and requires that it is caught.
//!
//! Other worlds check progress. They are short of slots or of rate, and full of hosts that hang, fail and multiply.
//! Each healthy host must be served within the stated bound.

mod audit;
mod checker;
mod crawler;
pub(crate) mod database;
mod disk;
mod progress;
mod scenario;
mod web;
mod world;

use std::ops::Range;
use std::time::Duration;

use checker::Promise;
use scenario::Scenario;
use world::Sabotage;

fn seeds(usual: Range<u64>) -> Range<u64> {
    let Ok(given) = std::env::var("SEEDS") else { return usual };
    match given.split_once("..") {
        Some((from, to)) => from.parse().unwrap()..to.parse().unwrap(),
        None => given.parse().unwrap()..given.parse::<u64>().unwrap() + 1,
    }
}

fn check(seeds: Range<u64>, nodes: usize) {
    let (mut requests, mut days, mut deaths) = (0, 0.0, 0);
    for seed in seeds.clone() {
        let replay = format!(
            "replay it with SEEDS={seed} NODES={nodes} cargo test -p polite-frontier --lib simulation"
        );
        // On a thread of its own, so that a seed that panics or spins is still named.
        let (sender, receiver) = std::sync::mpsc::channel();
        std::thread::spawn(move || sender.send(Scenario { seed, nodes, sabotage: None }.run()));
        let limit = Duration::from_mins(5) * (nodes * nodes) as u32;
        let tally = receiver.recv_timeout(limit).unwrap_or_else(|error| panic!("{error}; {replay}"));
        assert!(tally.broken.is_empty(), "{:#?}\n{replay}", &tally.broken[..tally.broken.len().min(5)]);
        (requests, days, deaths) = (requests + tally.requests, days + tally.days, deaths + tally.deaths);
    }
    println!("seeds {seeds:?}: {requests} requests, {deaths} crashes or evictions, {days:.1} days");
    assert!(requests > 0);
}

#[test]
fn one_machine_keeps_its_promises() {
    check(seeds(0..300), 1);
}

/// In these a turn asks for a robots.txt again while its redirect is still being followed.
#[test]
fn the_later_of_two_answers_for_one_robots_txt_binds() {
    [554, 824, 1079, 1359, 1564, 1813].into_iter().for_each(|seed| check(seed..seed + 1, 1));
}

/// In these a robots.txt redirects to a copy that is hours old, and its pages are wanted past the end of its day.
#[test]
fn a_copy_that_another_origin_shares_keeps_its_age() {
    [992, 1020, 2804, 6919].into_iter().for_each(|seed| check(seed..seed + 1, 1));
}

/// In this a page is left unsettled, is queued again and then fails a try.
#[test]
fn a_page_is_never_folded_into_itself() {
    check(898..899, 1);
}

#[test]
fn a_cluster_keeps_its_promises() {
    check(seeds(0..20), std::env::var("NODES").map_or(3, |nodes| nodes.parse().unwrap()));
}

#[test]
fn the_checker_catches_each_broken_promise() {
    for (sabotage, promise) in [
        (Sabotage::HideDisallows, Promise::Gate),
        (Sabotage::HideCrawlDelay, Promise::Pace),
        (Sabotage::ReadOutageAsNoRules, Promise::Embargo),
        (Sabotage::HideOverload, Promise::BackOff),
        (Sabotage::HideOverloadOfHops, Promise::BackOff),
        (Sabotage::ForgeCleanStop, Promise::Restart),
        (Sabotage::AcknowledgeEarly, Promise::NothingLost),
        (Sabotage::FetchOneAtATime, Promise::NoWaste),
    ] {
        let is_caught = |seed| {
            Scenario { seed, nodes: 1, sabotage: Some(sabotage) }
                .run()
                .broken
                .iter()
                .any(|it| it.0 == promise)
        };
        assert!((0..300).any(is_caught), "{sabotage:?} went unnoticed");
    }
}

#[test]
fn healthy_hosts_progress_whatever_the_others_do() {
    for seed in seeds(0..40) {
        let breaches = progress::run(seed, true);
        assert!(
            breaches.is_empty(),
            "{:#?}\nreplay it with SEEDS={seed}",
            &breaches[..breaches.len().min(5)]
        );
    }
}

#[test]
fn the_progress_check_catches_a_frontier_that_is_not_told_of_its_slots() {
    assert!((0..40).any(|seed| !progress::run(seed, false).is_empty()));
}

#[test]
fn a_seed_replays_exactly() {
    let run = || Scenario { seed: 5, nodes: 1, sabotage: None }.run();
    assert_eq!(run(), run());
}
