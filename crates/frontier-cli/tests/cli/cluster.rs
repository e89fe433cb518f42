//! Real processes on the throwaway PostgreSQL of `pg_virtualenv`. One test restarts it, so run them one at a time.

use std::collections::BTreeMap;
use std::process::Command;
use std::time::Duration;

use crate::rig::*;
use crate::{pipeline, second_run};

fn variable(name: &str) -> String {
    std::env::var(name).expect("run this under pg_virtualenv")
}

fn new_crawl() -> String {
    let [user, password, port] = ["PGUSER", "PGPASSWORD", "PGPORT"].map(variable);
    format!("postgres://{user}:{password}@127.0.0.1:{port}/postgres?crawl=test{}", fastrand::u32(..))
}

#[test]
#[ignore = "needs a PostgreSQL server; see docs/testing.md"]
fn postgres_cluster_stays_polite_and_whole_through_every_failure() {
    const HOSTS: usize = 300;
    const PAGES: usize = 60;
    const DELAY: Duration = Duration::from_millis(400);
    let server = Server::start(|hit, port| {
        let Ok(number) = hit.path[1..].parse::<usize>() else {
            return text(format!("User-agent: *\nCrawl-delay: {}", DELAY.as_secs_f64()));
        };
        let host: usize = hit.host.trim_matches(|c: char| !c.is_ascii_digit()).parse().unwrap();
        // Each page is linked from just one other, on another host, so a lost link is a lost page.
        let children = [2 * number + 1, 2 * number + 2].into_iter().filter(|&child| child < PAGES);
        page(
            &children
                .map(|child| format!("http://h{}.test:{port}/{child}", (host + child) % HOSTS))
                .collect::<Vec<_>>(),
        )
    });
    let (rig, state) = (Rig::new(), new_crawl());
    rig.pipe(
        &format!("add --state {state}"),
        &(0..HOSTS).map(|host| server.url(&format!("h{host}.test"), "/0\n")).collect::<String>(),
    )
    .ok();
    let start = |name| {
        rig.spawn(&format!(
            "{} --state {state} --takeover 3s --max-per-address 100 --output {name}",
            server.crawl()
        ))
    };
    let nodes = || {
        rig.run(&format!("status --json --state {state}")).ok().json()[0]["nodes"].as_array().unwrap().len()
    };
    let progress = |percent: usize| {
        wait_until("the crawl goes on", || server.hits().len() > HOSTS * PAGES * percent / 100)
    };

    let [killed, frozen, steady] = ["a", "b", "c"].map(start);
    progress(8);
    assert_eq!(nodes(), 3);
    killed.signal("KILL");
    let late = start("d");
    progress(25);
    wait_until("the dead node is evicted", || nodes() == 3);
    frozen.signal("STOP");
    wait_until("the frozen node is evicted", || nodes() == 2);
    frozen.signal("CONT");
    let thawed = std::time::Instant::now();
    progress(60);
    let restart = Command::new("pg_ctlcluster")
        .args([&variable("PGVERSION"), "regress", "restart", "-m", "immediate"])
        .status();
    assert!(restart.unwrap().success());
    let logs = [frozen, steady, late].map(|node| node.wait().ok().err);
    assert!(logs[0].contains("joining again") && logs[1].contains("the database is back"), "{logs:?}");

    let mut by_host = BTreeMap::<String, Vec<Hit>>::new();
    server.hits().into_iter().for_each(|hit| by_host.entry(hit.host.clone()).or_default().push(hit));
    let short =
        by_host.values().flat_map(|hits| hits.windows(2)).filter(|pair| pair[1].at - pair[0].at < DELAY);
    // A request that the frozen process had already handed to its connection leaves when it thaws.
    let (at_thaw, others): (Vec<_>, Vec<_>) =
        short.partition(|pair| pair.iter().any(|hit| hit.at.max(thawed) - hit.at.min(thawed) < DELAY / 4));
    assert!(others.is_empty() && at_thaw.len() <= 2, "{others:?} {at_thaw:?}");
    let mut pages = server.pages();
    let requests = pages.len();
    pages.dedup();
    assert_eq!(pages.len(), HOSTS * PAGES);
    assert!(requests - pages.len() <= HOSTS, "{} repeats", requests - pages.len());
    println!("{} pages, {} repeats, {} late requests", pages.len(), requests - pages.len(), at_thaw.len());
}

#[test]
#[ignore = "needs a PostgreSQL server; see docs/testing.md"]
fn postgres_takes_over_a_folders_crawl_whole() {
    let server = Server::start(|hit, _| match hit.path.as_str() {
        "/robots.txt" => text("User-agent: *\nDisallow: /no"),
        _ => page(&["/no", "/1", "/2", "/3"]),
    });
    let (rig, state) = (Rig::new(), new_crawl());
    rig.run(&format!("{} --max-pages 2 {}", server.crawl(), server.url("a.test", "/"))).ok();
    rig.run("host b.test --pause").ok();
    let before = rig.run("status --json").ok().json();
    rig.run(&format!("migrate frontier-state {state}")).ok();
    rig.run(&format!("migrate frontier-state {state}")).fails(1, "in use");
    assert_eq!(rig.run("status --json").ok().json(), before);
    assert_eq!(rig.run(&format!("status --json --state {state}")).ok().json(), before);

    let ask = |args: &str| rig.run(&format!("{args} --state {state}"));
    ask(&format!("{} --agent other", server.crawl()))
        .fails(1, "the crawl's agent is polite-frontier, not other");
    ask(&format!("{} --max-pages 0", server.crawl())).ok();
    let warned = ask(&format!("{} --max-pages 0 --max-pages-per-host 9", server.crawl())).ok().err;
    assert!(warned.contains("this node's limit of pages per host is 9, and the crawl's is none"), "{warned}");
    ask("crawl --delay 2").fails(1, "the crawl's delay is 0s, not 2s");
    assert!(ask("host a.test --delay 0.1").ok().out.contains("set by an operator"));
    assert_eq!(ask(&server.crawl()).ok().json().len(), 2);
    assert_eq!((server.hits().len(), server.pages().len()), (5, 4), "neither robots.txt nor a page repeats");
    assert!(
        ask(&format!("explain {}", server.url("a.test", "/no"))).ok().out.contains("disallowed by line 2")
    );
}

#[test]
#[ignore = "needs a PostgreSQL server; see docs/testing.md"]
fn postgres_follows_sslmode_and_never_shows_the_password() {
    let (rig, state) = (Rig::new(), new_crawl());
    rig.write("other.pem", rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap().cert.pem());
    rig.run(&format!("status --state {state}")).fails(1, "does not exist");
    rig.pipe(&format!("add --state {state}&sslmode=require"), "http://a.test/").ok();
    rig.run(&format!("status --state {state}&sslmode=verify-ca&sslrootcert=other.pem"))
        .fails(1, "certificate");
    let wrong = rig.run(&format!("crawl --state {}", state.replace(&variable("PGPASSWORD"), "secret")));
    wrong.fails(1, "authentication failed");
    assert!(!wrong.err.contains("secret"));
}

#[test]
#[ignore = "needs a PostgreSQL server; see docs/testing.md"]
fn postgres_rows_come_back_once_from_two_nodes_and_can_be_listed() {
    let (rig, server, state) = (Rig::new(), pipeline::site_of_all_ends(), format!("--state {}", new_crawl()));
    let fates = pipeline::write_rows(&rig, &server);
    assert!(rig.run(&format!("add rows.csv {state}")).err.contains("started a new crawl in the database"));
    assert_eq!(rig.run(&format!("list --fate queued {state}")).ok().out.lines().count(), 9);
    let crawl = format!("{} {state} --seeds rows.csv --max-depth 0", server.crawl());
    let lines = [rig.spawn(&crawl), rig.spawn(&crawl)].map(|node| node.wait().ok().json()).concat();
    assert_eq!(pipeline::fates_of_rows(&lines), fates);
    assert_eq!(rig.run(&crawl).ok().out, "");
    assert_eq!(
        rig.run(&format!("list --fate failed --host a.test {state}")).ok().out,
        server.url("a.test", "/down\n")
    );
}

#[test]
#[ignore = "needs a PostgreSQL server; see docs/testing.md"]
fn postgres_nodes_follow_a_change_of_patterns() {
    let links: Vec<_> = (0..20).map(|number| format!("/{number}")).collect();
    let (rig, server, state) =
        (Rig::new(), Server::start(move |_, _| page(&links)), format!("--state {}", new_crawl()));
    let crawl = format!("{} {state} {}", server.crawl(), server.url("a.test", "/"));
    rig.run(&format!("{crawl} --max-pages 1")).ok();
    rig.run(&format!("host a.test --pause {state}")).ok();
    let _node = rig.spawn(&crawl.replace("10s", "forever"));
    for (change, set_aside) in [("--exclude /1.$", 10), ("--no-exclude", 0)] {
        rig.run(&format!("scope {change} {state}")).ok();
        wait_until("the node has followed", || {
            rig.run(&format!("status --json {state}")).json()[0]["set_aside"] == set_aside
        });
    }
}

#[test]
#[ignore = "needs a PostgreSQL server; see docs/testing.md"]
fn postgres_keeps_each_of_several_changes_of_scope_that_are_made_at_once() {
    let (rig, state) = (Rig::new(), new_crawl());
    rig.pipe(&format!("add --state {state}"), "http://a.test/").ok();
    for round in 0..10 {
        let changes =
            [format!("--include in{round}"), format!("--exclude a{round}"), format!("--exclude b{round}")];
        let running = changes.map(|change| rig.spawn(&format!("scope --json --state {state} {change}")));
        let told: String = running.map(|it| it.wait().ok().json()[0]["dropped"].to_string()).concat();
        let scope = rig.run(&format!("scope --json --state {state}")).ok().json().remove(0);
        assert_eq!(scope["include"][0], format!("in{round}"));
        let replaced = if scope["exclude"][0] == format!("a{round}") { "b" } else { "a" };
        assert!(told.contains(&format!("--exclude '{replaced}{round}'")), "{told}");
    }
}

#[test]
#[ignore = "needs a PostgreSQL server; see docs/testing.md"]
fn postgres_crawl_starts_over_as_a_folder_does() {
    second_run::start_over(&format!("--state {}", new_crawl()));
}

#[test]
#[ignore = "needs a PostgreSQL server; see docs/testing.md"]
fn postgres_node_takes_over_the_agent_and_no_output_and_starts_over_only_alone() {
    let (server, rig, state) = (second_run::chains(), Rig::new(), new_crawl());
    let crawl = format!("{} --state {state} {}", server.crawl(), server.url("a.test", "/0"));
    rig.run(&format!("{crawl} --agent shopbot --output pages --max-depth 1")).ok();
    rig.run(&format!("{crawl} --agent other")).fails(1, "cannot join");
    assert_eq!(rig.run(&format!("{crawl} --max-depth 9")).ok().json().len(), 2);
    assert_eq!(server.pages(), ["a.test/0", "a.test/1", "a.test/1", "a.test/2"]);

    let _other = rig.spawn(&crawl.replace("10s", "forever"));
    let status = || rig.run(&format!("status --json --state {state}")).ok().json().remove(0);
    wait_until("another node runs", || status()["nodes"].as_array().unwrap().len() == 1);
    rig.run(&format!("{crawl} --fresh")).fails(1, "while other nodes run");
    assert_eq!(status()["done"], 3);
}
