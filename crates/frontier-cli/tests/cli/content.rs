//! What a page says: its changes and its text.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::rig::*;

fn html(body: impl AsRef<[u8]>) -> Vec<u8> {
    response(200, "Content-Type: text/html\r\n", body)
}

const SENTENCE: &str =
    "The harbour's tide table was checked against the gauge, and the two agreed closely enough. ";

fn text_of(body: String) -> serde_json::Value {
    let (server, rig) =
        (Server::start(move |hit, _| if hit.path == "/a/" { html(&body) } else { text("") }), Rig::new());
    let mut line = rig
        .run(&format!("{} --text --max-depth 0 {}", server.crawl(), server.url("a.test", "/a/")))
        .ok()
        .line("/a/");
    line["text"] = line["text"].as_str().unwrap().replace(&format!(":{}", server.port), "").into();
    line
}

#[test]
fn a_revisit_compares_what_a_reader_gets() {
    let count = AtomicU32::new(0);
    let server = Server::start(move |hit, _| {
        let number = count.fetch_add(1, Relaxed);
        match &*hit.path {
            "/" => {
                html(format!("<script>a = {number}</script><a href=/price>Price</a><a href=/data>Data</a>"))
            }
            "/price" => html(format!("<p>{number}.99")),
            _ => text(format!("# <!-- {number} -->")),
        }
    });
    let rig = Rig::new();
    let first = rig.run(&format!("{} {}", server.crawl(), server.url("a.test", "/"))).ok();
    std::thread::sleep(std::time::Duration::from_secs(3));
    let second = rig.run(&format!("{} --revisit 3s --max-pages 3", server.crawl())).ok();
    assert_eq!(
        ["/", "/price", "/data"].map(|path| second.line(path)["change"].clone()),
        ["same", "changed", "changed"]
    );
    assert_ne!(first.line("/")["digest"], second.line("/")["digest"]);
}

#[test]
fn an_article_becomes_markdown_without_its_furniture() {
    let prose = format!("<p>{}</p>", SENTENCE.repeat(3)).repeat(3);
    let line = text_of(format!(
        "<html lang=en-GB><meta property=og:type content=article><meta name=author content='Ann Lee'>\
     <meta property=article:published_time content=2026-05-01T10:00:00Z><base href=/docs/><nav><a href=/>Menu</a></nav>\
     <article>{prose}<h2>Method</h2><p>{SENTENCE}<a href=gauge>The gauge</a><!--noindex-->Secret<!--/noindex--></p></article><footer>Cookies</footer>"
    ));
    let text = line["text"].as_str().unwrap();
    assert!(text.contains("## Method") && text.contains("[The gauge](http://a.test/docs/gauge)"), "{text}");
    assert!(["Menu", "Cookies", "Secret"].iter().all(|word| !text.contains(word)), "{text}");
    assert_eq!(
        ["language", "author", "published"].map(|field| line[field].clone()),
        ["en-GB", "Ann Lee", "2026-05-01"]
    );
}

#[test]
fn a_manual_a_thread_and_a_list_are_kept_whole() {
    let kinds: [fn(u32) -> String; 3] = [
        |n| {
            format!(
                "<h2>Part{n}.</h2><p>{SENTENCE}<pre><code>run --{n}</code></pre><table><tr><th>a<th>b<tr><td>1<td>{n}</table>"
            )
        },
        |n| {
            format!(
                "<div class='comment reply'><b>user{n}</b><div class=message>Part{n}. {}</div></div>",
                SENTENCE.repeat(n as usize % 4)
            )
        },
        |n| format!("<ul><li class=product><a href=/p/{n}>Part{n}.</a> <span class=price>{n}.99</span></ul>"),
    ];
    for (kind, wrapper) in kinds.into_iter().flat_map(|kind| [(kind, "main"), (kind, "div")]) {
        let parts: String = (0..12).map(kind).collect();
        let line = text_of(format!(
            "<nav><a href=/>Menu</a></nav><{wrapper}><h1>Title</h1>{parts}</{wrapper}><footer>Cookies</footer>"
        ));
        let text = line["text"].as_str().unwrap();
        assert!(
            (0..12).all(|n| text.contains(&format!("Part{n}.")))
                && !text.contains("Menu")
                && !text.contains("Cookies"),
            "{text}"
        );
        assert!(
            !parts.contains("<pre>") || text.contains("```\nrun --3\n```") && text.contains("| 1 | 3 |"),
            "{text}"
        );
    }
}

#[test]
fn a_page_that_is_built_to_be_slow_gives_its_plain_text() {
    let reopened: String = (0..200).map(|n| format!("<p><b id={n}>")).collect();
    for markup in ["<div>".repeat(400_000), "<b><div></b>".repeat(100_000), reopened + &"<p>".repeat(100_000)]
    {
        assert_eq!(text_of(format!("<p>Before{markup}After"))["text"], "Before\n\nAfter");
    }
}

#[test]
fn a_shell_for_scripts_is_counted() {
    let server = Server::start(|_, _| {
        html(
            "<title>The best shop in all of the town</title><noscript>Turn JavaScript on to see this page.</noscript><div id=app></div><script src=a.js></script>",
        )
    });
    let ran = Rig::new().run(&format!("{} {}", server.crawl(), server.url("a.test", "/"))).ok();
    assert!(ran.err.contains("an empty shell for scripts: 1"), "{ran:?}");
}
