//! Reading lists and rows as people and programs write them.

use std::io::Read;

use polite_crawler::{Input, InputBatch};
use serde_json::{Value, json};

/// Gives its bytes a few at a time, as a pipe may.
struct Trickle<'a>(&'a [u8], usize);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        (&mut self.0).take(self.1 as u64).read(buffer)
    }
}

/// Each row as it is serialised, each line of a list as its text, and any error as its message.
fn read(input: Input<impl Read>) -> Vec<Value> {
    let items = input.flat_map(|batch| match batch {
        Ok(InputBatch::Rows(rows)) => rows.iter().map(|row| json!(row)).collect(),
        Ok(InputBatch::Urls(lines)) => {
            lines.into_iter().map(|line| json!(line.text.unwrap_or_else(str::to_owned))).collect()
        }
        Err(error) => vec![json!(format!("error: {error}"))],
    });
    items.collect()
}

fn of(text: &str) -> Vec<Value> {
    read(Input::new(text.as_bytes()))
}

fn input(row: &Value) -> Value {
    serde_json::from_str(row["input"].as_str().unwrap()).unwrap()
}

#[test]
fn a_table_is_the_same_however_it_was_saved() {
    let tables = [
        "id,url,priority\n1,\"http://a.com/x,y;z\",5\n2,b.com,\n",
        "\u{feff}id;url;priority\r\n1;\"http://a.com/x,y;z\";5\r\n;;\r\n2;b.com;",
        "id\turl\tpriority\r1\thttp://a.com/x,y;z\t5\r2\tb.com\r",
        "Export of https://a.com/,,\n,,\n\n\"id\",\"url\",\"priority\",,\n 1 ,\"http://a.com/x,y;z\", 5,,\n\n2, \"b.com\"\n",
        "sep=;\nid ; url ; priority\n1;\"http://a.com/x,y;z\";5\n\u{feff}id;url;priority\n# the second file\n2;b.com;\n",
    ];
    let expected = [
        json!({"id": "1", "url": "http://a.com/x,y;z", "priority": "5"}),
        json!({"id": "2", "url": "b.com", "priority": ""}),
    ];
    for (table, at_once) in tables.into_iter().flat_map(|table| [(table, 1), (table, 7), (table, 1 << 20)]) {
        let rows = read(Input::new(Trickle(table.as_bytes(), at_once)));
        assert_eq!(rows.iter().map(input).collect::<Vec<_>>(), expected, "{table:?}");
        assert!(rows.iter().all(|row| row["problem"].is_null()) && rows[0]["priority"] == 5, "{rows:?}");
        assert_eq!(rows[1]["id"], of(tables[0])[1]["id"]);
    }
}

#[test]
fn the_column_is_found_in_any_case_or_by_another_name_and_may_stand_alone() {
    assert_eq!(of("#,URL\n#1,a.com\n")[0]["url"], "a.com");
    assert_eq!(of("links.csv\nUrl\nhttp://a.com/1,2\n")[0]["url"], "http://a.com/1,2");
    assert_eq!(read(Input::new(&b"url,Link\nx,a.com"[..]).url_column("link"))[0]["url"], "a.com");
    assert_eq!(
        input(&of("url,a,a,\na.com,1,2,3")[0]),
        json!({"url": "a.com", "a": "1", "a (column 3)": "2", "column 4": "3"})
    );
    assert_eq!(of("# url\nhttp://a.com/1,2\nb.com"), ["http://a.com/1,2", "b.com"]);
}

#[test]
fn what_is_ambiguous_names_its_cause() {
    for (text, cause) in [
        ("id,link\n1,http://a.com/\n", "error: it has no column named url, only id, link"),
        ("url,URL\na.com,b.com\n", "just one column named url"),
        ("http://a.com/\t17\n", "it has a tab in it"),
        ("http://a.com/\nurl\nhttp://b.com/\n", "line 2 is a header, but line 1 above it is a URL"),
        ("[{\"url\": \"a.com\"}] x", "line 1 has text after the end of its JSON array"),
        ("id,url\n1,http://a.com/x,y\n", "it has 3 cells and the header 2"),
        ("url,note\na.com,\"open\nb.com,x\n", "the row after line 1 has a quote that is never closed"),
        ("url,note\nhttp://a.com,\"open\nhttp://b.com,\"x\"\n", "the row on line 2 has a stray quote"),
        ("url,priority\na.com,high\n", "its priority is not a whole number"),
        ("id,url\n1,\n", "it has no URL"),
        ("{\"link\": \"a.com\"}", "it has no key named url"),
        ("{\"url\": \"a.com\"}\n{\"url\":", "it is not a whole JSON object"),
        (&format!("url,note\na.com,{}\n", "x".repeat(2 << 20)), "over 1 MB"),
    ] {
        let last = of(text).pop().unwrap().to_string();
        assert!(last.contains(cause), "{last:.300}");
    }
    assert!(
        read(Input::new(&b"url,name\na.com,caf\xe9\n"[..]))[0]["problem"]
            .as_str()
            .unwrap()
            .contains("not UTF-8")
    );
    assert!(
        read(Input::new(&b"http://a.com/,1\n"[..]).expect_table(true))[0]
            .as_str()
            .unwrap()
            .contains("no header")
    );
}

#[test]
fn objects_keep_their_values_and_lose_their_credentials() {
    let rows = of(
        "\u{feff}{\"URL\": \"http://ann:secret@a.com/\", \"id\": 12345678901234567890123, \"priority\": 2.0}\r\n\r\n",
    );
    assert_eq!(rows[0]["input"], r#"{"URL":"http://a.com/","id":12345678901234567890123,"priority":2.0}"#);
    assert!(rows[0]["priority"] == 2 && !rows[0].to_string().contains("secret"));
}

#[test]
fn equal_rows_have_different_ids_and_rows_know_their_lines() {
    let rows = of("title\r\n\r\nurl,note\r\na.com,\"two\r\nlines\"\r\n\r\nb.com,\r\nb.com,\r\n");
    assert_eq!(rows.iter().map(|row| row["line"].as_u64().unwrap()).collect::<Vec<_>>(), [4, 7, 8]);
    assert_ne!(rows[1]["id"], rows[2]["id"]);
}

#[test]
fn no_soup_makes_the_reader_panic() {
    let pieces: Vec<_> = b"url|,|;|\t|\n|\r|\"|{|}|:|http://a.com/|@|\xff|\xef\xbb\xbf|#|priority| |\xc3\xa9"
        .split(|&byte| byte == b'|')
        .collect();
    let (mut random, mut rows) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..2000 {
        let soup = (0..random.usize(..30))
            .map(|_| pieces[random.usize(..pieces.len())])
            .collect::<Vec<_>>()
            .concat();
        rows += read(Input::new(&soup[..])).iter().filter(|item| item.is_object()).map(input).count();
    }
    assert!(rows > 100);
}

#[test]
fn a_batch_is_bounded_by_what_its_rows_become() {
    let wide_header: String = (0..1000).map(|column| format!(",column{column}")).collect();
    for (text, rows) in [
        (format!("url{wide_header}\n{}", "a.com\n".repeat(3000)), 3000),
        ("{}\n".repeat(200_000), 200_000),
        (format!("url\r\n{}", "a\r\n".repeat(200_000)), 200_000),
    ] {
        let mut lines = Vec::new();
        for batch in Input::new(text.as_bytes()) {
            let InputBatch::Rows(batch) = batch.unwrap() else { panic!("it was read as a list") };
            assert!(serde_json::to_vec(&batch).unwrap().len() < 12 << 20);
            lines.extend(batch.iter().map(|row| row.line()));
        }
        assert!(lines.len() == rows && lines.windows(2).all(|pair| pair[1] == pair[0] + 1));
    }
}
