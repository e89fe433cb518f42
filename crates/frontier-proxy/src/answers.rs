//! The proxy's own answers. Each is marked with `Proxy-Status`, by RFC 9209, and its body says why.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, PROXY_AUTHENTICATE, RETRY_AFTER, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use polite_crawler::NotRelayed;
use polite_frontier::NoTurn;
use robots_policy::printable;

pub(crate) type Body = UnsyncBoxBody<Bytes, io::Error>;
pub(crate) type Response = http::Response<Body>;

/// What a client is told of a pause that only an operator can end.
const UNKNOWN_WAIT: Duration = Duration::from_hours(1);
const LONGEST_DETAILS: usize = 300;

pub(crate) fn body_of(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(|never| match never {}).boxed_unsync()
}

/// `kind` is one of the RFC's types of error.
pub(crate) fn marked(status: StatusCode, kind: &str, details: &str, body: impl Into<Bytes>) -> Response {
    let plain = |it: char| if matches!(it, ' '..='~') && !matches!(it, '"' | '\\') { it } else { '?' };
    let details: String = details.chars().take(LONGEST_DETAILS).map(plain).collect();
    let mut response = Response::new(body_of(body));
    *response.status_mut() = status;
    let fixed = [
        (CONTENT_TYPE, "text/plain; charset=utf-8"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "no-store"),
    ];
    response.headers_mut().extend(fixed.map(|(name, value)| (name, HeaderValue::from_static(value))));
    if let Ok(mark) = format!("frontier; error={kind}; details=\"{details}\"").try_into() {
        response.headers_mut().insert("proxy-status", mark);
    }
    response
}

pub(crate) fn refusal(status: StatusCode, kind: &str, why: &str) -> Response {
    marked(status, kind, why, format!("frontier proxy: {}\n", printable(why)))
}

pub(crate) fn bad_request(why: &str) -> Response {
    refusal(StatusCode::BAD_REQUEST, "http_request_error", why)
}

pub(crate) fn denied(why: &str) -> Response {
    refusal(StatusCode::FORBIDDEN, "http_request_denied", why)
}

pub(crate) fn needs_the_password() -> Response {
    let why = "it needs its password; `frontier proxy --env` prints what a client needs";
    let mut response = refusal(StatusCode::PROXY_AUTHENTICATION_REQUIRED, "http_request_denied", why);
    response
        .headers_mut()
        .insert(PROXY_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"frontier proxy\""));
    response
}

pub(crate) fn not_relayed(reason: &NotRelayed) -> Response {
    let why = &reason.to_string();
    match reason {
        &NotRelayed::NoTurn(NoTurn::Later { come_back_in, .. }) => {
            let wait = if come_back_in == Duration::MAX { UNKNOWN_WAIT } else { come_back_in };
            let mut response = refusal(StatusCode::TOO_MANY_REQUESTS, "proxy_internal_response", why);
            response.headers_mut().insert(RETRY_AFTER, (wait.as_secs_f64().ceil() as u64).max(1).into());
            response
        }
        NotRelayed::NoTurn(NoTurn::Denied(_) | NoTurn::Blocked) | NotRelayed::Reserved(_) => denied(why),
        NotRelayed::NoTurn(NoTurn::Refused(_)) => bad_request(why),
        NotRelayed::NoTurn(NoTurn::Failed(_)) => {
            refusal(StatusCode::SERVICE_UNAVAILABLE, "proxy_internal_error", why)
        }
        NotRelayed::Refused(_) => refusal(StatusCode::FORBIDDEN, "destination_ip_prohibited", why),
        // The guard has refused the request for its robots.txt.
        NotRelayed::NoTurn(NoTurn::Unreachable(cause)) if cause.starts_with("refused: ") => {
            refusal(StatusCode::FORBIDDEN, "destination_ip_prohibited", why)
        }
        NotRelayed::TimedOut(_) => refusal(StatusCode::GATEWAY_TIMEOUT, "http_response_timeout", why),
        _ => refusal(StatusCode::BAD_GATEWAY, "destination_unavailable", why),
    }
}
