//! What kind of thing a body is, by its label and its first bytes.

use encoding_rs::Encoding;

use super::charset;

/// As in the MIME Sniffing standard, text is told from binary by this many bytes.
const SNIFFED: usize = 1445;
const NEVER_TEXT: [&str; 8] = [
    "image/",
    "audio/",
    "video/",
    "font/",
    "application/pdf",
    "application/octet-stream",
    "application/zip",
    "application/gzip",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Content {
    Html,
    Css,
    OtherText,
    Binary,
}

fn has_binary_bytes(body: &[u8], content_type: &str) -> bool {
    let charset =
        Encoding::for_bom(body).map(|(it, _)| it).or_else(|| charset::of_content_type(content_type));
    let is_binary = |byte: &u8| matches!(byte, 0..=8 | 0x0b | 0x0e..=0x1a | 0x1c..=0x1f);
    body.iter().take(SNIFFED).any(is_binary) && charset.is_none_or(Encoding::is_ascii_compatible)
}

impl Content {
    /// `content_type` is in lower case.
    pub(crate) fn of(content_type: &str, body: &[u8]) -> Self {
        let essence = content_type.split([';', ',']).next().unwrap_or_default().trim();
        let text = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body).trim_ascii_start();
        let is_labelled_text = essence.starts_with("text/")
            || ["/json", "+json", "/xml", "+xml", "script"].iter().any(|ending| essence.ends_with(ending));
        match essence {
            "" | "*/*" | "unknown/unknown" | "application/unknown" if text.starts_with(b"<") => Self::Html,
            // A stray control character does not stop a browser from showing a page.
            "text/html" | "application/xhtml+xml" if has_a_tag(text) => Self::Html,
            _ if has_binary_bytes(body, content_type) => Self::Binary,
            "text/html" | "application/xhtml+xml" => Self::Html,
            "text/css" => Self::Css,
            _ if is_labelled_text => Self::OtherText,
            _ if NEVER_TEXT.iter().any(|start| essence.starts_with(start)) => Self::Binary,
            _ if charset::of_content_type(content_type).is_some() => Self::OtherText,
            _ => Self::Binary,
        }
    }
}

fn has_a_tag(text: &[u8]) -> bool {
    let start = &text[..text.len().min(SNIFFED)];
    let has = |tag: &str| start.windows(tag.len()).any(|window| window.eq_ignore_ascii_case(tag.as_bytes()));
    text.starts_with(b"<") || ["<html", "<!doctype html", "<body", "<a href"].into_iter().any(has)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn binary_content_stays_binary_whatever_it_claims() {
        let png = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR";
        for (content_type, body, content) in [
            ("image/png; charset=utf-8", &png[..], Content::Binary),
            ("text/html; charset=utf-8", png, Content::Binary),
            ("text/plain", png, Content::Binary),
            ("application/pdf; charset=utf-8", b"%PDF-1.7\n%\xe2\xe3", Content::Binary),
            ("application/vnd.ms-excel; charset=utf-8", b"\xd0\xcf\x11\xe0", Content::Binary),
            ("text/html", b"<p>\0", Content::Html),
            ("text/html", b"\0Warning: x<HTML>", Content::Html),
            ("text/html; charset=utf-16le", b"a\0<\0", Content::Html),
            ("", b"\xef\xbb\xbf\n<p>", Content::Html),
            ("image/svg+xml", b"<svg/>", Content::OtherText),
            ("application/yaml; charset=utf-8", b"a: 1", Content::OtherText),
        ] {
            assert_eq!(Content::of(content_type, body), content, "{content_type} {body:?}");
        }
    }
}
