//! Reading a sitemap: XML, an index or plain text, gzipped or not. Its content decides, not its labels.

use std::io::{self, BufRead, BufReader, Read};

use quick_xml::Reader;
use quick_xml::encoding::DecodingReader;
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::Event;

use crate::url_list::UrlList;

/// The protocol's limits.
pub(crate) const LARGEST_SITEMAP: usize = 50 << 20;
const MOST_URLS: usize = 50_000;
/// A real sitemap nests 5 deep.
const DEEPEST: usize = 64;
const GZIP: [u8; 2] = [0x1f, 0x8b];

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Sitemap {
    pub(crate) pages: Vec<String>,
    pub(crate) sitemaps: Vec<String>,
    pub(crate) over_limit: u64,
    /// Why it was not read to its end. What came before stands.
    pub(crate) damage: Option<String>,
}

impl Sitemap {
    /// The most bytes that reading this body can take: its text in the parser, and then as URLs.
    pub(crate) fn memory_to_read(body: &[u8]) -> usize {
        2 * if body.starts_with(&GZIP) { LARGEST_SITEMAP } else { body.len() }
    }

    pub(crate) fn read(body: &[u8]) -> Self {
        let plain: Box<dyn Read> = if body.starts_with(&GZIP) {
            Box::new(flate2::bufread::MultiGzDecoder::new(body))
        } else {
            Box::new(body)
        };
        let (mut sitemap, mut plain) = (Self::default(), plain.take(LARGEST_SITEMAP as u64 + 1));
        let read = sitemap.read_plain(BufReader::new(&mut plain));
        sitemap.damage = match read {
            _ if plain.limit() == 0 => Some("the sitemap is over 50 MiB, and the rest was not read".into()),
            _ if sitemap.over_limit > 0 => {
                Some("the sitemap has over 50,000 URLs, and the rest were dropped".into())
            }
            read => read.err().map(|error| format!("the sitemap is malformed: {error}")),
        };
        sitemap
    }

    fn read_plain(&mut self, mut input: impl BufRead) -> io::Result<()> {
        // Past any BOM and blanks, XML starts with `<`.
        if input.fill_buf()?.iter().find(|byte| byte.is_ascii_graphic()) == Some(&b'<') {
            return self.read_xml(input).map_err(io::Error::other);
        }
        for lines in UrlList::new(input) {
            lines?.into_iter().flat_map(|line| line.text).for_each(|url| self.push(url, false));
        }
        Ok(())
    }

    /// Entities that a DTD declares are never expanded, so a bomb is only so much text.
    fn read_xml(&mut self, input: impl BufRead) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        let mut reader = Reader::from_reader(DecodingReader::new(input));
        reader.config_mut().allow_dangling_amp = true;
        let (mut buffer, mut open, mut location) = (Vec::new(), Vec::<String>::new(), String::new());
        loop {
            buffer.clear();
            // An image's or a video's `loc` has another parent.
            let parent = match &open[..] {
                [.., parent, last] if last == "loc" && (parent == "url" || parent == "sitemap") => {
                    Some(parent == "sitemap")
                }
                _ => None,
            };
            match (reader.read_event_into(&mut buffer)?, parent) {
                (Event::Decl(declaration), _) => {
                    let named = declaration.encoder().filter(|named| named.is_ascii_compatible());
                    if let Some(encoding) =
                        named.filter(|_| reader.get_ref().encoding().is_ascii_compatible() && open.is_empty())
                    {
                        reader.get_mut().set_encoding(encoding);
                    }
                }
                (Event::Start(_), _) if open.len() >= DEEPEST => return Err("it nests over 64 deep".into()),
                (Event::Start(tag), _) => {
                    open.push(AsRef::<str>::as_ref(&tag.local_name()).to_ascii_lowercase())
                }
                (Event::End(_), parent) => {
                    open.pop();
                    if let Some(is_sitemap) = parent {
                        self.push(std::mem::take(&mut location).trim().to_owned(), is_sitemap);
                    }
                }
                (Event::Text(text), Some(_)) => location.push_str(&text),
                (Event::CData(text), Some(_)) => location.push_str(&text),
                (Event::GeneralRef(name), Some(_)) => {
                    match (name.resolve_char_ref(), resolve_xml_entity(&name)) {
                        (Ok(Some(character)), _) => location.push(character),
                        (_, Some(text)) => location.push_str(text),
                        _ => location.extend(["&", &name, ";"]),
                    }
                }
                (Event::Eof, _) => return Ok(()),
                _ => {}
            }
        }
    }

    fn push(&mut self, url: String, is_sitemap: bool) {
        match is_sitemap {
            _ if self.pages.len() + self.sitemaps.len() >= MOST_URLS => self.over_limit += 1,
            true => self.sitemaps.push(url),
            false => self.pages.push(url),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gzip(plain: impl Read) -> Vec<u8> {
        let mut packed = Vec::new();
        flate2::read::GzEncoder::new(plain, flate2::Compression::fast()).read_to_end(&mut packed).unwrap();
        packed
    }

    #[test]
    fn every_form_of_sitemap_gives_its_urls() {
        let xml = "<?xml version='1.0' encoding='UTF-8'?>\r\n<s:urlset xmlns:s='any'><s:url><s:loc>\n http://h/é?a&amp;b </s:loc>\
                   <image><loc>http://h/i</loc></image></s:url><URL><LOC><![CDATA[http://h/2]]></LOC></URL></s:urlset>";
        let latin = xml.replace("UTF-8", "ISO-8859-1");
        for form in [
            xml.as_bytes().to_vec(),
            format!("\u{feff}\n\n{}", xml.replace("&amp;", "&")).into_bytes(),
            gzip(xml.replace("&amp;", "&#x26;").as_bytes()),
            encoding_rs::WINDOWS_1252.encode(&latin).0.into_owned(),
            format!("\u{feff}{xml}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
            gzip("\u{feff}http://h/é?a&b\r\n\r\n http://h/2".as_bytes()),
        ] {
            assert_eq!(
                Sitemap::read(&form),
                Sitemap { pages: vec!["http://h/é?a&b".into(), "http://h/2".into()], ..Sitemap::default() }
            );
        }
        assert_eq!(
            Sitemap::read(b"<sitemapindex><sitemap><loc>http://h/m</loc></sitemap></sitemapindex>").sitemaps,
            ["http://h/m"]
        );
    }

    #[test]
    fn bombs_meet_their_limits() {
        let entities = b"<!DOCTYPE u [<!ENTITY a 'xx'><!ENTITY b '&a;&a;'>]><urlset><url><loc>http://h/&b;</loc></url></urlset>";
        assert_eq!(Sitemap::read(entities).pages, ["http://h/&b;"]);
        let many = Sitemap::read("http://h/\n".repeat(MOST_URLS + 2).as_bytes());
        assert_eq!((many.pages.len(), many.over_limit), (MOST_URLS, 2));
        let large = Sitemap::read(&gzip(b"http://h/\n".chain(io::repeat(b' ').take(51 << 20))));
        assert!(large.pages.len() == 1 && large.damage.unwrap().contains("50 MiB"));
        assert!(Sitemap::read("<a>".repeat(100).as_bytes()).damage.unwrap().contains("deep"));
    }
}
