use crate::format::current::RefusalCode;

/// Why a URL was not taken. It is serialised as its message.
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

impl Refusal {
    /// Part of the stored format: a refusal's code is its place here, and any other code is a malformed URL.
    const BY_CODE: [Self; 7] = [
        Self::NotHttp,
        Self::TooLong,
        Self::DataTooLarge,
        Self::TooManyRedirects,
        Self::TooManyOrigins,
        Self::TooManyQueries,
        Self::RedirectLoop,
    ];

    pub(crate) fn code(self) -> RefusalCode {
        RefusalCode(
            Self::BY_CODE.iter().position(|&other| other == self).map_or(u8::MAX, |place| place as u8),
        )
    }

    /// `text` is what was refused.
    pub(crate) fn of_code(code: RefusalCode, text: &str) -> Self {
        let malformed = || Self::Malformed(url::Url::parse(text).err().unwrap_or(url::ParseError::EmptyHost));
        Self::BY_CODE.get(usize::from(code.0)).copied().unwrap_or_else(malformed)
    }
}

impl serde::Serialize for Refusal {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
