//! Answering one request of a client that has been let in: from our copy of robots.txt, from the cache, or from its site.

use http::header::{CONNECTION, HOST, UPGRADE};
use http::{HeaderMap, HeaderName, Method, Request, StatusCode, Version};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use polite_crawler::{NotRelayed, Relay};
use polite_frontier::NoTurn;
use robots_policy::Source;
use url::Url;

use crate::answers::{self, Response};
use crate::cache::Cache;

/// By RFC 9110, section 7.6.1, with those that are meant for a proxy.
const HOP_BY_HOP: [&str; 8] = [
    "connection",
    "proxy-connection",
    "keep-alive",
    "te",
    "transfer-encoding",
    "upgrade",
    "proxy-authorization",
    "proxy-authenticate",
];

fn drop_hop_by_hop(headers: &mut HeaderMap) {
    let lists = headers.get_all(CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let named: Vec<HeaderName> =
        lists.flat_map(|list| list.split(',')).filter_map(|name| name.trim().parse().ok()).collect();
    named.iter().map(HeaderName::as_str).chain(HOP_BY_HOP).for_each(|name| drop(headers.remove(name)));
}

/// A head's values are parts of the buffer that it was read into, which a waiting request would otherwise keep.
fn let_go_of_the_buffer(request: &mut Request<Incoming>) {
    *request.uri_mut() = http::Uri::default();
    for value in request.headers_mut().values_mut() {
        http::HeaderValue::from_bytes(value.as_bytes()).into_iter().for_each(|copy| *value = copy);
    }
}

pub(crate) struct Forwarder {
    pub(crate) relay: Relay,
    pub(crate) cache: Cache,
}

impl Forwarder {
    pub(crate) async fn answer(&self, url: &str, mut request: Request<Incoming>) -> Response {
        let is_plain = |url: &Url| {
            ["http", "https"].contains(&url.scheme()) && url.username().is_empty() && url.password().is_none()
        };
        let Some((url, uri)) = Url::parse(url).ok().filter(is_plain).zip(url.parse().ok()) else {
            return answers::bad_request(
                "a request needs a whole http or https URL, with no credentials in it",
            );
        };
        if request.headers().get(UPGRADE).is_some_and(|protocol| protocol != "h2c") {
            return answers::denied("what follows an upgrade, such as a WebSocket, cannot be judged");
        }
        if url.path() == "/robots.txt"
            && url.query().is_none()
            && [Method::GET, Method::HEAD].contains(request.method())
        {
            return Box::pin(self.robots_txt(&url))
                .await
                .unwrap_or_else(|why| answers::not_relayed(&why.into()));
        }
        drop_hop_by_hop(request.headers_mut());
        let_go_of_the_buffer(&mut request);
        // The site is told the host that was judged.
        request.headers_mut().remove(HOST);
        let mut head = Request::new(());
        (*head.method_mut(), *head.uri_mut(), *head.headers_mut()) =
            (request.method().clone(), uri, request.headers().clone());
        if let Some(cached) = self.cache.answer(&head) {
            return cached;
        }
        match self.relay.send(&url, request).await {
            Ok(mut response) => {
                drop_hop_by_hop(response.headers_mut());
                *response.version_mut() = Version::HTTP_11;
                self.cache.copying(&head, response.map(BodyExt::boxed_unsync))
            }
            Err(NotRelayed::NoTurn(why @ NoTurn::Denied(line))) => {
                let file = Box::pin(self.relay.frontier().explain(url.as_str()))
                    .await
                    .ok()
                    .and_then(|it| it.robots_txt);
                answers::denied(&format!(
                    "{why}: {}",
                    Source::new(&file.unwrap_or_default()).line(line).unwrap_or_default()
                ))
            }
            Err(why) => answers::not_relayed(&why),
        }
    }

    async fn robots_txt(&self, url: &Url) -> Result<Response, NoTurn> {
        self.relay.read_robots_txt(url).await?;
        Ok(
            match self
                .relay
                .frontier()
                .explain(url.as_str())
                .await?
                .robots_txt
                .filter(|file| !file.is_empty())
            {
                Some(file) => {
                    answers::marked(StatusCode::OK, "proxy_internal_response", "our copy of robots.txt", file)
                }
                None => answers::refusal(
                    StatusCode::NOT_FOUND,
                    "proxy_internal_response",
                    "the site has no rules",
                ),
            },
        )
    }
}
