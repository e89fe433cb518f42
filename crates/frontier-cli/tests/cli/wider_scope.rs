//! A crawl whose scope is changed between its runs, or during one.

use crate::rig::*;

fn web() -> Server {
    Server::start(|hit, port| {
        let far = |host: &str| format!("http://{host}:{port}/far");
        let is_conditional = hit.head.contains("if-none-match");
        let html = |body: &str| response(200, "Content-Type: text/html\r\nETag: \"1\"\r\n", body);
        let links = |links: &[&str]| {
            html(&links.iter().map(|link| format!("<a href={link}></a>")).collect::<String>())
        };
        match (&*hit.host, &*hit.path) {
            ("a.com", "/robots.txt") => text("Sitemap: /map"),
            ("a.com", "/map") => text(format!("http://a.com:{port}/d/listed\n")),
            _ if is_conditional => response(304, "", ""),
            (_, "/d/0") => {
                links(&["/d/1", "/d/plain", "/d/up", "/d/sub", "/d/out", "/d/shy", "/d/pdf", "/d/moved"])
            }
            (_, "/d/1") => links(&["/d/2"]),
            (_, "/d/2") => links(&["/d/3"]),
            (_, "/d/3") => links(&["/d/4"]),
            (_, "/d/4") => links(&["/d/5"]),
            (_, "/d/up") => links(&["/blog/post"]),
            (_, "/d/sub") => links(&[&far("shop.a.com")]),
            (_, "/d/out") => links(&[&far("b.com")]),
            (_, "/d/pdf") => links(&["/d/file.pdf"]),
            (_, "/d/moved") => redirect(&far("c.com")),
            (_, "/d/shy") => html("<a rel=nofollow href=/d/hidden></a><img src=/d/logo>"),
            _ => text("plain"),
        }
    })
}

/// The URLs that are done, less their port.
fn done(rig: &Rig, server: &Server) -> Vec<String> {
    let list = rig.run("list --fate done").ok().out.replace(&format!(":{}", server.port), "");
    let mut urls: Vec<_> = list.lines().map(str::to_owned).collect();
    urls.sort();
    urls
}

fn fetched_twice(server: &Server) -> String {
    let pages = server.pages();
    let repeats =
        pages.windows(2).filter(|pair| pair[0] == pair[1]).map(|pair| pair[0].replace("a.com/d/", ""));
    repeats.collect::<Vec<_>>().join(" ")
}

#[test]
fn a_wider_crawl_ends_as_a_new_one_would_and_fetches_again_only_what_had_lost_links() {
    let cases = [
        ("--max-depth 0", "--max-depth 2", "0"),
        ("--max-depth 2", "--max-depth 4", "2"),
        ("--scope prefix", "--scope host", "up"),
        ("--scope prefix", "--scope prefix SITE/blog/", "up"),
        ("", "--scope domain", "sub"),
        ("--scope domain", "--scope any", "moved out"),
        ("--exclude pdf$", "--exclude nothing", "0"),
        ("--exclude file", "--exclude nothing", "pdf"),
        ("--exclude map", "--exclude nothing", "0"),
        ("", "--ignore-nofollow", "shy"),
        ("", "--requisites", "0 1 2 3 4 out pdf shy sub up"),
        ("--max-depth 2", "--max-depth 2 SITE/d/2", "2"),
        ("--max-depth 2", "--max-depth 2 SITE/d/1", "1 2"),
        ("--max-depth 2", "--max-depth 3 SITE/d/2", "2"),
        ("--max-depth 9", "--max-depth 9 SITE/d/2", ""),
        ("--max-depth 2", "--max-depth 2 SITE/d/plain", ""),
        ("", "OTHER/far", ""),
    ];
    for (first, second, again) in cases {
        let run = |rig: &Rig, server: &Server, flags: &str| {
            let flags =
                flags.replace("SITE", &server.url("a.com", "")).replace("OTHER", &server.url("b.com", ""));
            rig.run(&format!("{} {flags} {}", server.crawl(), server.url("a.com", "/d/0"))).ok()
        };
        let [(server, rig), (control, new)] = [(); 2].map(|()| (web(), Rig::new()));
        run(&rig, &server, first);
        run(&rig, &server, second);
        run(&new, &control, second);
        assert_eq!(done(&rig, &server), done(&new, &control), "{first} and then {second}");
        assert_eq!(fetched_twice(&server), again, "{first} and then {second}");
        assert!(run(&rig, &server, second).out.is_empty());
    }
}

#[test]
fn a_lower_depth_sets_aside_what_is_queued_beyond_it_until_it_is_raised_again() {
    let (server, rig) = (web(), Rig::new());
    rig.run(&format!("{} --no-sitemaps --max-pages 2 {}", server.crawl(), server.url("a.com", "/d/1"))).ok();
    assert_eq!(rig.run(&format!("{} --max-depth 1", server.crawl())).ok().line("/d/3")["fate"], "set_aside");
    assert_eq!(rig.run(&format!("{} --max-depth 3", server.crawl())).ok().json().len(), 2);
    assert_eq!(server.pages(), ["a.com/d/1", "a.com/d/2", "a.com/d/3", "a.com/d/4"]);
}

#[test]
fn a_revisit_keeps_what_its_page_had_lost_and_a_refetched_page_is_not_new() {
    let (server, rig) = (web(), Rig::new());
    let crawl = format!("{} --no-sitemaps {}", server.crawl(), server.url("a.com", "/d/3"));
    rig.run(&format!("{crawl} --max-depth 0")).ok();
    assert_eq!(rig.run(&format!("{crawl} --revisit 1ms --max-pages 1")).ok().line("/d/3")["status"], 304);
    let ran = rig.run(&format!("{crawl} --max-depth 1")).ok();
    assert_eq!([&ran.line("/d/3")["change"], &ran.line("/d/4")["change"]], ["same", "new"]);
}

#[test]
fn a_pattern_that_is_lifted_while_the_crawl_runs_brings_the_links_that_it_had_dropped() {
    let (server, rig) = (web(), Rig::new());
    let crawl = server.crawl().replace("10s", "forever");
    let _running =
        rig.spawn(&format!("{crawl} --exclude file --output pages {}", server.url("a.com", "/d/pdf")));
    wait_until("the page is written", || rig.read("pages").contains("/d/pdf"));
    rig.run("scope --no-exclude").ok();
    wait_until("its link is fetched", || rig.read("pages").contains("file.pdf"));
    assert_eq!(fetched_twice(&server), "pdf");
}
