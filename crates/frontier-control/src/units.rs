//! Reading the values of options as an operator writes them.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

pub fn duration(text: &str) -> Result<Duration, String> {
    let text = text.trim();
    let read = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        // To humantime a capital M is a month, which nobody who types 15M means.
        Err(_) => humantime::parse_duration(&text.to_ascii_lowercase()).ok(),
    };
    read.ok_or_else(|| "write a duration as 500ms, 5s, 12h or bare seconds".into())
}

pub fn duration_or_forever(text: &str) -> Result<Duration, String> {
    if text.trim().eq_ignore_ascii_case("forever") { Ok(Duration::MAX) } else { duration(text) }
}

/// One duration, which is then both ends, or two.
pub fn range(text: &str) -> Result<(Duration, Duration), String> {
    let (shortest, longest) = text.split_once("..").unwrap_or((text, text));
    Ok((duration(shortest)?, duration(longest)?))
}

pub fn size(text: &str) -> Result<usize, String> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let unit = match unit.trim() {
        "" | "b" => Some(1),
        "kb" => Some(1000),
        "mb" => Some(1_000_000),
        "gb" => Some(1_000_000_000),
        "k" | "kib" => Some(1 << 10),
        "m" | "mib" => Some(1 << 20),
        "g" | "gib" => Some(1 << 30),
        "tb" => Some(1_000_000_000_000),
        "t" | "tib" => Some(1 << 40),
        _ => None,
    };
    unit.and_then(|unit| number.parse::<usize>().ok()?.checked_mul(unit))
        .ok_or_else(|| "write a size as 500KiB, 10MiB or bare bytes".into())
}

pub fn listening_address(text: &str) -> Result<SocketAddr, String> {
    let text = text.trim();
    let port = text.strip_prefix("localhost").unwrap_or(text).trim_start_matches(':');
    let on_loopback = |_| port.parse().map(|port| SocketAddr::from(([127, 0, 0, 1], port)));
    text.parse().or_else(on_loopback).map_err(|_| "write it as 8080, 127.0.0.1:8080 or [::1]:8080".into())
}

pub fn name_server(text: &str) -> Result<SocketAddr, String> {
    let text = text.trim();
    let with_usual_port =
        |_| text.trim_matches(['[', ']']).parse().map(|address| SocketAddr::new(address, 53));
    text.parse()
        .or_else(with_usual_port)
        .map_err(|_| "write it as 192.0.2.53, 127.0.0.1:5353 or [::1]:53".into())
}

#[derive(Clone, Debug)]
pub struct Resolve {
    pub host: String,
    pub port: u16,
    pub addresses: Vec<IpAddr>,
}

pub fn resolve(text: &str) -> Result<Resolve, String> {
    let read = || {
        let (host, rest) = text.trim().split_once(':')?;
        let (port, addresses) = rest.split_once(':')?;
        let addresses = addresses
            .split(',')
            .map(|address| address.trim_matches(['[', ']', ' ']).parse().ok())
            .collect::<Option<_>>()?;
        let host = url::Host::parse(host.trim_end_matches('.')).ok()?.to_string();
        Some(Resolve { host, port: port.parse().ok()?, addresses })
    };
    read().ok_or_else(|| "write it as example.com:443:192.0.2.1".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_read_as_people_type_them() {
        for (text, millis) in [
            ("500ms", 500),
            ("5", 5000),
            ("0.5", 500),
            ("1.5s", 1500),
            (" 2M", 120_000),
            ("1h 1s", 3_601_000),
        ] {
            assert_eq!(duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        assert!(["-1", "nan", "inf", "1e30", "soon", ""].iter().all(|text| duration(text).is_err()));
        assert_eq!(["10MiB", "2 kb", "7"].map(|text| size(text).unwrap()), [10 << 20, 2000, 7]);
        assert!(size("99999999999999999G").is_err());
        let servers =
            [" 192.0.2.1", "::1", "[::1]", "[::1]:54"].map(|text| name_server(text).unwrap().to_string());
        assert_eq!(servers, ["192.0.2.1:53", "[::1]:53", "[::1]:53", "[::1]:54"]);
        let all = resolve("*:80:[::1],127.0.0.1").unwrap();
        assert_eq!((all.host.as_str(), all.port, all.addresses.len()), ("*", 80, 2));
    }
}
