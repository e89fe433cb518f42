//! The file of cookies that curl and Wget write: one to a line, in seven fields between tabs.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::UNIX_EPOCH;

use cookie_store::{Cookie, RawCookie};
use url::Url;

use super::cookies::{JarsBySite, bytes_as_characters, put, site_of};
use crate::error::{Error, Result};

const LARGEST_FILE: u64 = 64 << 20;

pub(super) fn read(path: &Path) -> Result<JarsBySite> {
    let (invalid, mut bytes) =
        (|why| Error::InvalidInput(format!("the cookie file {path:?} {why}")), Vec::new());
    let read = File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
    if read.map_err(|error| invalid(format!("cannot be read: {error}")))? as u64 > LARGEST_FILE {
        return Err(invalid("is over 64 MiB".into()));
    }
    let (jars, expired) = parse(&encoding_rs::UTF_8.decode(&bytes).0).map_err(invalid)?;
    if jars.is_empty() {
        tracing::warn!("the cookie file {path:?} has no cookies");
    } else if expired > 0 {
        tracing::warn!("{expired} of the cookies in {path:?} have expired, and are not sent");
    }
    Ok(jars)
}

/// Also counts the cookies that have expired. No error quotes the file, which holds secrets.
fn parse(text: &str) -> Result<(JarsBySite, usize), String> {
    let (mut jars, mut expired) = (JarsBySite::new(), 0);
    for (line, number) in text.lines().flat_map(|line| line.split('\r')).map(str::trim).zip(1..) {
        let marked = line
            .split_at_checked("#HttpOnly_".len())
            .filter(|(mark, _)| mark.eq_ignore_ascii_case("#HttpOnly_"));
        let line = marked.map_or(line, |(_, rest)| rest);
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let (url, cookie) =
            parse_line(line).map_err(|why| format!("is not in curl's format: line {number} {why}"))?;
        expired += usize::from(cookie.is_expired());
        put(jars.entry(site_of(&url).into()).or_default(), cookie);
    }
    Ok((jars, expired))
}

/// Returns a URL that could have set the cookie.
fn parse_line(line: &str) -> Result<(Url, Cookie<'static>), &'static str> {
    let fields: Vec<&str> = line.splitn(7, '\t').map(str::trim).collect();
    let [host, has_subdomains, path, is_secure, expiry, name, ref value @ ..] = fields[..] else {
        return Err("does not have 7 fields with tabs between them");
    };
    let flag = |text: &str| {
        text.to_ascii_lowercase().parse::<bool>().or(Err("needs TRUE or FALSE in fields 2 and 4"))
    };
    let bad_host = "does not start with a host name";
    let url = Url::parse(&format!("https://{}/", host.trim_start_matches('.'))).or(Err(bad_host))?;
    // Python's cookie jar leaves a session cookie's time empty.
    let expiry: f64 =
        if expiry.is_empty() { 0.0 } else { expiry.parse().or(Err("needs a time in seconds in field 5"))? };
    let seconds_left = (expiry - UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()).max(0.0) as u32;
    let template = if expiry > 0.0 { format!("name=; Max-Age={seconds_left}") } else { "name=".into() };
    let mut cookie = RawCookie::parse(template).or(Err(bad_host))?;
    let value = value.first().copied().unwrap_or_default();
    if name.is_empty() {
        return Err("needs a name in field 6");
    }
    if name.chars().chain(value.chars()).any(char::is_control) {
        return Err("has a control character or too many fields");
    }
    cookie.set_name(bytes_as_characters(name.as_bytes()));
    cookie.set_value(bytes_as_characters(value.as_bytes()));
    cookie.set_path(path.to_owned());
    cookie.set_secure(flag(is_secure)?);
    if let (true, Some(name)) = (flag(has_subdomains)?, url.domain()) {
        cookie.set_domain(name.to_owned());
    }
    let cookie = Cookie::try_from_raw_cookie(&cookie, &url).or(Err(bad_host))?;
    Ok((url, cookie.into_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fetch::cookies::Cookies;

    const FILE: &str = "# Netscape HTTP Cookie File\n\n.a.com\tTRUE\t/\tFALSE\t0\tall\t1\n\
                        #HttpOnly_www.a.com\tFALSE\t/in\tTRUE\t99999999999\tsid\tx=y\n\
                        a.com\tTRUE\t/\tFALSE\t1\told\t1\nwww.a.com:8443\tFALSE\t/\tFALSE\t\tempty\t\n";

    #[test]
    fn every_way_of_saving_the_file_gives_the_same_cookies() {
        let utf16 = format!("\u{feff}{FILE}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let texts = [
            FILE.into(),
            format!("\u{feff}{}", FILE.replace('\n', " \r\n")),
            FILE.replace('\n', "\r").to_lowercase(),
        ];
        for bytes in texts.map(String::into_bytes).into_iter().chain([utf16]) {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, bytes).unwrap();
            let cookies = Cookies::new(read(file.path()).unwrap());
            let sent = |url: &str| cookies.header(&url.parse().unwrap()).unwrap();
            assert_eq!(sent("https://www.a.com/in/x"), "sid=x=y; all=1; empty=");
            assert_eq!(sent("http://shop.a.com/in"), "all=1");
        }
    }

    #[test]
    fn a_bad_line_is_named_and_not_quoted() {
        let error = parse("# cookies\r\na.com TRUE / FALSE 0 sid secret").unwrap_err();
        assert!(error.contains("line 2") && error.contains("tabs") && !error.contains("secret"), "{error}");
    }
}
