//! The forms that rows come in, and what a duplicate row is told.

use serde_json::{Value, json};

use crate::pipeline::site_of_all_ends;
use crate::rig::*;

#[test]
fn rows_come_as_a_json_array_and_in_any_charset() {
    let server = site_of_all_ends();
    let url = server.url("a.test", "/ok");
    let row = json!({ "name": "José [\"],", "url": url });
    let table = format!("name;url\r\n\"José [\"\"],\";{url}\r\n");
    let utf_16: Vec<u8> = format!("\u{feff}{table}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let windows_1252: Vec<u8> = table.chars().map(|character| character as u8).collect();
    let files = [
        (json!([row]).to_string().into_bytes(), ""),
        (format!("\u{feff}\r\n{:#}\r\n[]", json!([row])).into_bytes(), ""),
        (utf_16, ""),
        (windows_1252.clone(), "--encoding Windows-1252"),
        (format!("\u{feff}{table}").into_bytes(), "--encoding latin1"),
    ];
    for (file, flag) in files {
        let rig = Rig::new();
        rig.write("rows", file);
        assert_eq!(
            rig.run(&format!("{} --seeds rows {flag}", server.crawl())).ok().line("/ok")["input"],
            row
        );
    }

    let rig = Rig::new();
    rig.write("rows", windows_1252);
    assert!(
        rig.run("add rows")
            .err
            .contains("line 2 of \"rows\": it is not UTF-8; name the file's charset, as with --encoding")
    );
    rig.write("rows", b"pr\xe9nom;url\nann;http://a.test/\n");
    rig.run("add rows").fails(1, "--encoding windows-1252");
    rig.run("add rows --encoding klingon").fails(2, "is not a charset");
    assert_eq!(
        rig.pipe("add", r#"["a.test/1", 7, {"url": 1 2}, {"url": "a.test/2"}]"#).out,
        "2 new, 0 duplicate, 2 refused\n"
    );
    rig.pipe("add", "[\n{\"url\": \"a.test/3\"},\n{\"url\": \"a.te")
        .fails(1, "never closed; see the row on line 3");
}

#[test]
fn a_blank_cell_does_not_hide_that_the_column_has_another_name() {
    for table in ["id,link\n1,\n2,https://a.test/\n", "Links,,\nid,link,note\n1,,x\n2,,\n3,https://a.test/\n"]
    {
        Rig::new().pipe("add", table).fails(1, "no column named url, only id, link");
    }
}

#[test]
fn a_duplicate_row_has_the_status_and_title_of_its_page() {
    let (server, rig) = (site_of_all_ends(), Rig::new());
    let paths =
        ["/ok", "/ok", "/far", "/far", "/far", "/no", "/no", "/loop", "/loop", "/down", "/down", "/to-ok"];
    let expected = |path: &str| match path {
        "/no" | "/down" => json!([null, null]),
        "/loop" => json!([302, null]),
        _ => json!([200, "Hello"]),
    };
    // The second file finds every page done by an earlier run.
    for round in 0..2 {
        let rows = paths.map(|path| {
            json!({ "url": server.url("a.test", path), "path": path, "round": round }).to_string()
        });
        rig.write("rows", rows.join("\n"));
        let lines = rig.run(&format!("{} --seeds rows --max-depth 0", server.crawl())).ok().json();
        let of_rows: Vec<&Value> = lines.iter().filter(|line| !line["input"].is_null()).collect();
        assert_eq!(of_rows.len(), paths.len());
        for line in of_rows {
            assert_eq!(
                json!([line["status"], line["title"]]),
                expected(line["input"]["path"].as_str().unwrap()),
                "{line}"
            );
        }
    }
    assert_eq!(
        server.pages().iter().filter(|page| page.ends_with("/ok") || page.ends_with("/end")).count(),
        2
    );
}
