//! Which charset a text is in.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::Encoding;
use url::Url;

/// A guess looks at this many bytes, from the first that is not ASCII.
const ENOUGH_TO_GUESS: usize = 64 << 10;

/// The charset that a `Content-Type` names.
pub(crate) fn of_content_type(content_type: &str) -> Option<&'static Encoding> {
    let lower = content_type.to_ascii_lowercase();
    let label = lower.split_once("charset")?.1.trim_start().strip_prefix('=')?.split([';', ',']).next()?;
    Encoding::for_label_no_replacement(label.trim().trim_matches(['"', '\'']).as_bytes())
}

/// The charset that an XML declaration at the start names.
pub(crate) fn of_xml_declaration(body: &[u8]) -> Option<&'static Encoding> {
    let declaration = body.trim_ascii_start().strip_prefix(b"<?xml")?.split(|&byte| byte == b'>').next()?;
    let after_name = &declaration[memchr::memmem::find(declaration, b"encoding")?..];
    let label = after_name.split(|byte| matches!(byte, b'"' | b'\'')).nth(1)?;
    // A declaration that could be read at all is not in UTF-16, whatever it says.
    Encoding::for_label_no_replacement(label).map(Encoding::output_encoding)
}

/// The charset of a text whose headers and tags name none.
pub(crate) fn of_content(body: &[u8], url: &Url) -> &'static Encoding {
    of_xml_declaration(body).unwrap_or_else(|| {
        let sample = &body[..body.len().min(Encoding::ascii_valid_up_to(body) + ENOUGH_TO_GUESS)];
        let top_level_domain = url.domain().and_then(|name| name.rsplit('.').next());
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        // It is not told of an end, since a body may have been cut off within a character.
        detector.feed(sample, false);
        detector.guess(top_level_domain.map(str::as_bytes), Utf8Detection::Allow)
    })
}
