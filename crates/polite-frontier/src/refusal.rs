/// Why a URL was not taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// It does not parse.
    #[error("{0}")]
    Malformed(url::ParseError),
    /// Its scheme is neither http nor https.
    #[error("the scheme is not http or https")]
    NotHttp,
    /// It is over 8 KiB.
    #[error("the URL is over 8 KiB")]
    TooLong,
    /// Its data is over 64 KiB.
    #[error("its data is over 64 KiB")]
    DataTooLarge,
    /// It is the eleventh hop of a redirect.
    #[error("more than 10 redirects in a row")]
    TooManyRedirects,
    /// Its host name already has 256 other schemes and ports.
    #[error("its host already has 256 origins")]
    TooManyOrigins,
    /// Its path has reached [`Builder::max_queries_per_path`](crate::Builder::max_queries_per_path).
    #[error("too many queries on one path")]
    TooManyQueries,
    /// It is the target of a redirect that leads round to itself.
    #[error("a redirect loop")]
    RedirectLoop,
}
