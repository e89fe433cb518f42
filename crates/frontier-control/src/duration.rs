//! Reading a length of time as an operator writes it.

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
