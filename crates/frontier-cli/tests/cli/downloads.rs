//! Files of any size.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::rig::*;

fn content(seed: u64) -> Vec<u8> {
    let mut bytes = vec![0; 12 << 20];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// Up to `most` bytes of a file from where the request asks, and then a hang-up or, with `stalls`, silence.
fn piece(hit: &Hit, tag: u64, most: usize, stalls: bool) -> Vec<u8> {
    let (file, is_current) = (content(tag), hit.head.contains(&format!("if-range: \"{tag}\"")));
    let asked = hit.head.split_once("\nrange: bytes=").filter(|_| is_current);
    let (start, length) =
        (asked.map_or(0, |(_, range)| range.split('-').next().unwrap().parse().unwrap()), file.len());
    let status = if start > 0 {
        format!("206 X\r\nContent-Range: bytes {start}-{}/{length}", length - 1)
    } else {
        "200 X".into()
    };
    let head = format!(
        "HTTP/1.{} {status}\r\nETag: \"{tag}\"\r\nContent-Length: {}\r\n\r\n",
        u8::from(stalls),
        length - start
    );
    [head.as_bytes(), &file[start..length.min(start + most)]].concat()
}

fn saved(rig: &Rig, ran: &Ran, ending: &str) -> Vec<u8> {
    std::fs::read(rig.0.path().join("files").join(ran.line(ending)["file"].as_str().unwrap())).unwrap()
}

#[test]
fn a_download_goes_on_however_often_it_breaks_off_and_is_archived_whole() {
    let server =
        Server::start(|hit, _| if hit.path == "/a.bin" { piece(hit, 1, 2 << 20, false) } else { text("") });
    let rig = Rig::new();
    let ran = rig
        .run(&format!("{} --files files --warc warc {}", server.crawl(), server.url("a.test", "/a.bin")))
        .ok();
    assert!(saved(&rig, &ran, "/a.bin") == content(1) && server.pages().len() == 6);
    let line = ran.line("/a.bin");
    assert!(
        line["status"] == 200
            && line["size"] == 12 << 20
            && line["error"].is_null()
            && line["truncated"] == false,
        "{line}"
    );
    let (archive, file) = (rig.archive("warc"), content(1));
    let start = archive.windows(64).position(|it| *it == file[..64]).unwrap();
    assert!(archive[start..].starts_with(&file));
    assert_eq!(std::fs::read_dir(rig.0.path().join("files")).unwrap().count(), 1);
}

#[test]
fn after_a_kill_a_download_goes_on_unless_its_file_has_changed() {
    for second_tag in [1, 2] {
        let (is_first, rig) = (AtomicBool::new(true), Rig::new());
        let server = Server::start(move |hit, _| match &*hit.path {
            "/robots.txt" => text(""),
            _ if is_first.swap(false, Relaxed) => piece(hit, 1, 5 << 20, true),
            _ => piece(hit, second_tag, 12 << 20, true),
        });
        let running =
            rig.spawn(&format!("{} --files files {}", server.crawl(), server.url("a.test", "/a.bin")));
        wait_until("the start is synced", || {
            let mut files = std::fs::read_dir(rig.0.path().join("files")).into_iter().flatten().flatten();
            files.any(|file| {
                std::fs::read_to_string(file.path()).is_ok_and(|note| note.starts_with("5242880 "))
            })
        });
        drop(running);
        let ran = rig.run(&server.crawl()).ok();
        assert!(saved(&rig, &ran, "/a.bin") == content(second_tag));
        assert!(server.hits().last().unwrap().head.contains("range: bytes=5242880-"));
    }
}

#[test]
fn files_are_decompressed_and_chosen_by_type_and_a_large_one_that_nobody_wants_is_left() {
    let server = Server::start(|hit, _| match &*hit.path {
        "/" => page(&["/a.csv", "/b.iso"]),
        "/a.csv" => {
            let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            gzip.write_all(&vec![b'1'; 3 << 20]).unwrap();
            response(200, "Content-Type: text/csv\r\nContent-Encoding: gzip\r\n", gzip.finish().unwrap())
        }
        "/b.iso" => response(200, "Content-Type: application/octet-stream\r\n", content(1)),
        _ => text(""),
    });
    let (rig, flags) =
        (Rig::new(), "--files files --files-type TEXT/CSV --max-body 1MiB --fail-if-incomplete");
    let ran = rig.run(&format!("{} {flags} {}", server.crawl(), server.url("a.test", "/"))).ok();
    assert!(saved(&rig, &ran, "/a.csv") == vec![b'1'; 3 << 20] && ran.line("/")["file"].is_null());
    assert!(ran.line("/b.iso")["error"].as_str().unwrap().contains("was not downloaded"));
}

#[test]
fn a_body_that_was_asked_for_and_cut_fails_once_and_can_be_fetched_again() {
    for flags in [
        "--body --max-body 1MiB",
        "--text --max-body 1MiB",
        "--files files --max-file 1MiB",
        "--warc warc --max-file 1MiB",
    ] {
        let server = Server::start(|hit, _| {
            if hit.path == "/" {
                response(200, "Content-Type: text/html\r\n", "<p>".repeat(400_000))
            } else {
                text("")
            }
        });
        let rig = Rig::new();
        let ran = rig.run(&format!(
            "{} {flags} --fail-if-incomplete {}",
            server.crawl(),
            server.url("a.test", "/")
        ));
        assert!(
            ran.code == Some(3) && ran.line("/")["fate"] == "failed" && server.pages().len() == 1,
            "{flags}: {}",
            ran.err
        );
        assert_eq!(rig.run("status --json").ok().json()[0]["failed"], 1);
        assert_eq!(
            rig.run(&format!("{} --retry-failed --fail-if-incomplete", server.crawl())).ok().line("/")["truncated"],
            false
        );
    }
}
