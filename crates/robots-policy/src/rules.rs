use std::time::Duration;

use url::Url;

use crate::clean_param::Reduced;
use crate::matcher::Matcher;
use crate::parse::{Extras, Parsed, binding_lines, parse};
use crate::source::SIZE_LIMIT;
use crate::spelling::with_subject;
use crate::{Agent, Dialect, Usage, Verdict, VisitTime};

/// What one robots.txt asks of one crawler. The default allows everything, as a missing file does.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    matcher: Matcher,
    dialect: Dialect,
    delay: Option<(Duration, u32)>,
    extras: Option<Box<Extras>>,
}

impl Rules {
    /// How much of a file to download. Only its first 500 KiB count, which in UTF-16 are twice as many bytes.
    pub const MAX_FILE_SIZE: usize = 2 * SIZE_LIMIT + 4;

    /// Reads a file in the standard dialect. Any bytes are a valid file.
    pub fn parse(file: &[u8], agent: &Agent) -> Self {
        Self::parse_as(file, agent, Dialect::Standard)
    }

    /// Reads a file as the crawlers of `dialect` do.
    pub fn parse_as(file: &[u8], agent: &Agent, dialect: Dialect) -> Self {
        let Parsed { matcher, delay, mut extras } = parse(file, agent, dialect);
        extras.sitemaps.shrink_to_fit();
        let Extras { sitemaps, clean_params, host, visit_time, content_signal, usage_lines, .. } = &extras;
        let empty = sitemaps.is_empty()
            && content_signal.is_empty()
            && usage_lines.is_none()
            && clean_params.is_empty()
            && host.is_none()
            && visit_time.is_none();
        Self { matcher, dialect, delay, extras: (!empty).then(|| Box::new(extras)) }
    }

    /// The numbers of a file's lines that bind the agent, for showing them: the `User-agent` lines that name it best,
    /// and their `Allow`, `Disallow`, `Crawl-delay` and `Request-rate` lines.
    ///
    /// ```
    /// # use robots_policy::{Agent, Rules};
    /// let file = b"User-agent: *\nDisallow: /\nUser-agent: mybot\nCrawl-delay: 2\nDisallow: /a\n";
    /// assert_eq!(Rules::binding_lines(file, &Agent::new("mybot")?), [3, 4, 5]);
    /// assert_eq!(Rules::binding_lines(file, &Agent::new("other")?), [1, 2]);
    /// # Ok::<(), robots_policy::InvalidAgent>(())
    /// ```
    pub fn binding_lines(file: &[u8], agent: &Agent) -> Vec<u32> {
        binding_lines(file, agent)
    }

    /// Judges an absolute URL, or a path that starts with `/`. Only the path and query are looked at.
    ///
    /// A page that the file reserves against one of the agent's [purposes](Agent::with_purpose) is denied by that line.
    ///
    /// Pass the URL as it will be requested: `.` and `..` segments are not resolved here.
    pub fn check(&self, url: impl AsRef<str>) -> Verdict {
        self.check_str(url.as_ref())
    }

    fn check_str(&self, url: &str) -> Verdict {
        with_subject(url, self.dialect, |subject| match subject {
            b"/robots.txt" if self.dialect != Dialect::Google => Verdict::ALLOWED,
            _ => self.unless_reserved(self.matcher.judge(subject), url),
        })
    }

    fn unless_reserved(&self, verdict: Verdict, url: &str) -> Verdict {
        let extras =
            self.extras.as_ref().filter(|extras| verdict.is_allowed() && !extras.purposes.is_empty());
        let line = extras.and_then(|extras| self.usage(url).reservation(&extras.purposes)?.1.line());
        line.map_or(verdict, |line| verdict.denied_by(line))
    }

    /// What `Content-Signal` and `Content-Usage` state for a URL or path.
    pub fn usage(&self, url: impl AsRef<str>) -> Usage {
        let (Some(extras), url) = (&self.extras, url.as_ref()) else { return Usage::default() };
        let signals = extras.signal_lines.as_ref().map(|lines| lines.of(url).usage.or(lines.elsewhere.usage));
        let mut usage = signals.unwrap_or_default();
        extras.usage_lines.iter().for_each(|lines| usage.add(lines.of(url).usage));
        usage
    }

    /// The least time from the end of one fetch to the start of the next: the longest that the crawler's
    /// `Crawl-delay` and `Request-rate` lines ask for.
    pub fn delay(&self) -> Option<Duration> {
        self.delay.map(|(delay, _)| delay)
    }

    /// The line that [`delay`](Self::delay) comes from.
    pub fn delay_line(&self) -> Option<u32> {
        self.delay.map(|(_, line)| line)
    }

    /// The file's `Sitemap` URLs. A relative one is resolved against `file_url`, and a broken one skipped.
    pub fn sitemaps(&self, file_url: &Url) -> impl Iterator<Item = Url> {
        self.extras
            .iter()
            .flat_map(|extras| extras.sitemaps.lines())
            .filter_map(|line| file_url.join(line).ok())
    }

    /// Takes out of a URL or path the query parameters that `Clean-param` says mean nothing there. URLs that reduce
    /// alike are one page. [`check`](Self::check) the URL as found first.
    pub fn reduce(&self, url: impl AsRef<str>) -> Reduced {
        match &self.extras {
            Some(extras) if !extras.clean_params.is_empty() => extras.clean_params.reduce(url.as_ref()),
            _ => Reduced::default(),
        }
    }

    /// The first valid `Host` line. The directive is obsolete and never changes a verdict.
    pub fn host(&self) -> Option<&str> {
        self.extras.as_ref()?.host.as_deref()
    }

    /// The first valid `Visit-time` of the crawler's groups.
    pub fn visit_time(&self) -> Option<VisitTime> {
        self.extras.as_ref()?.visit_time
    }

    /// The `Content-Signal` lines of the crawler's groups, joined by commas: `search=yes, ai-train=no`.
    pub fn content_signal(&self) -> Option<&str> {
        Some(self.extras.as_ref()?.content_signal.as_str()).filter(|text| !text.is_empty())
    }

    /// The uses that `Content-Usage` states for a URL or path, such as `train-ai=n`: those of the lines with the
    /// longest matching path, or else of the lines with no path.
    pub fn content_usage(&self, url: impl AsRef<str>) -> Option<&str> {
        Some(self.extras.as_ref()?.usage_lines.as_ref()?.of(url.as_ref()).text.as_str())
            .filter(|text| !text.is_empty())
    }

    /// About how many bytes these rules hold on the heap, for sizing a cache.
    pub fn heap_size(&self) -> usize {
        let extras = self.extras.as_deref().map_or(0, |extras| {
            let texts = extras.sitemaps.len() + extras.content_signal.len();
            let usage: usize =
                extras.signal_lines.iter().chain(&extras.usage_lines).map(|lines| lines.heap_size()).sum();
            size_of::<Extras>() + texts + usage + extras.clean_params.heap_size()
        });
        self.matcher.heap_size() + extras
    }
}
