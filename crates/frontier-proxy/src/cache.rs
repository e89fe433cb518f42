//! A shared cache by RFC 9111, so that a page's assets cost no turn on the next page. What is stale is fetched again.

use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use http::header::{AUTHORIZATION, CACHE_CONTROL, CONTENT_LENGTH, CONTENT_TYPE, COOKIE, RANGE, SET_COOKIE};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode};
use http_body_util::{BodyExt, StreamBody};
use http_cache_semantics::{BeforeRequest, CacheOptions, CachePolicy};

use crate::answers::{Body, Response, body_of};

const LARGEST_BODY: usize = 8 << 20;
/// What an entry takes besides its body and its headers.
const BYTES_PER_ENTRY: usize = 2048;
const ASSETS: [&str; 6] = ["text/css", "javascript", "image/", "font", "application/wasm", "ecmascript"];

struct Entry {
    policy: CachePolicy,
    body: Bytes,
    weight: usize,
}

pub(crate) struct Cache {
    entries: moka::sync::Cache<String, Arc<Entry>>,
    largest_body: usize,
}

fn has_any(headers: &HeaderMap, name: HeaderName, words: &[&str]) -> bool {
    let mut values = headers
        .get_all(name)
        .iter()
        .map(|value| String::from_utf8_lossy(value.as_bytes()).to_ascii_lowercase());
    values.any(|value| words.iter().any(|word| value.contains(word)))
}

/// `None` unless all clients may be given the response.
fn policy_of(request: &Request<()>, response: &Response) -> Option<CachePolicy> {
    let (asked, answered) = (request.headers(), response.headers());
    let is_an_asset = has_any(answered, CONTENT_TYPE, &ASSETS);
    // The RFC would share more, but many sites forget to mark what is personal.
    let may_be_personal = asked.contains_key(AUTHORIZATION)
        || answered.contains_key(SET_COOKIE)
        || has_any(answered, CACHE_CONTROL, &["private"])
        || asked.contains_key(COOKIE) && !is_an_asset && !has_any(answered, CACHE_CONTROL, &["public"]);
    if request.method() != Method::GET || response.status() != StatusCode::OK || may_be_personal {
        return None;
    }
    // A page is fresh only if it says so, and an asset also by its age.
    let usual = CacheOptions::default();
    let options = CacheOptions {
        shared: true,
        cache_heuristic: if is_an_asset { usual.cache_heuristic } else { 0.0 },
        ..usual
    };
    let (now, policy) = (SystemTime::now(), |now| CachePolicy::new_options(request, response, now, options));
    Some(policy(now)).filter(|policy| policy.is_storable() && !policy.is_stale(now))
}

impl Cache {
    pub(crate) fn new(bytes: usize) -> Self {
        let weight =
            |url: &String, entry: &Arc<Entry>| (url.len() + entry.weight).try_into().unwrap_or(u32::MAX);
        Self {
            entries: moka::sync::Cache::builder().max_capacity(bytes as u64).weigher(weight).build(),
            largest_body: LARGEST_BODY.min(bytes / 4),
        }
    }

    /// The request has a whole URL.
    pub(crate) fn answer(&self, request: &Request<()>) -> Option<Response> {
        let url = request.uri().to_string();
        if !request.method().is_safe() {
            self.entries.invalidate(&url);
        }
        let is_plain = request.method() == Method::GET
            && ![RANGE, AUTHORIZATION].iter().any(|name| request.headers().contains_key(name));
        let entry = self.entries.get(&url).filter(|_| is_plain)?;
        let BeforeRequest::Fresh(mut head) = entry.policy.before_request(request, SystemTime::now()) else {
            return None;
        };
        head.headers.append("cache-status", HeaderValue::from_static("frontier; hit"));
        Some(Response::from_parts(head, body_of(entry.body.clone())))
    }

    /// Keeps a copy of a response as it passes, if it may be shared and comes whole.
    pub(crate) fn copying(&self, request: &Request<()>, response: Response) -> Response {
        let length = response
            .headers()
            .get(CONTENT_LENGTH)
            .and_then(|value| value.to_str().ok()?.parse::<usize>().ok());
        let Some(policy) = policy_of(request, &response).filter(|_| length.unwrap_or(0) < self.largest_body)
        else {
            return response;
        };
        let headers = request.headers().iter().chain(response.headers());
        let weight =
            headers.map(|(name, value)| name.as_str().len() + value.len()).sum::<usize>() + BYTES_PER_ENTRY;
        let (entries, url) = (self.entries.clone(), request.uri().to_string());
        let store = move |body: Vec<u8>| {
            entries.insert(
                url,
                Arc::new(Entry { policy, weight: weight + body.len(), body: Bytes::copy_from_slice(&body) }),
            )
        };
        response.map(|body| copy(body, length, self.largest_body, store))
    }
}

/// A body of a stated length is not read past that, so it is stored with its last byte.
fn copy(
    mut body: Body,
    length: Option<usize>,
    largest: usize,
    store: impl FnOnce(Vec<u8>) + Send + 'static,
) -> Body {
    let mut copy = Some((Vec::new(), store));
    let frames = futures::stream::poll_fn(move |cx| {
        let frame = std::task::ready!(hyper::body::Body::poll_frame(std::pin::Pin::new(&mut body), cx));
        if let (Some(Ok(frame)), Some((bytes, _))) = (&frame, &mut copy) {
            bytes.extend_from_slice(frame.data_ref().map_or(&[][..], |data| data));
        }
        copy.take_if(|(bytes, _)| bytes.len() > largest || matches!(frame, Some(Err(_))));
        if let Some((bytes, store)) =
            copy.take_if(|(bytes, _)| length.map_or(frame.is_none(), |length| length == bytes.len()))
        {
            store(bytes);
        }
        std::task::Poll::Ready(frame)
    });
    StreamBody::new(frames).boxed_unsync()
}
