//! A page's main content as Markdown. trafilatura finds an article in it, and htmd writes the Markdown.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use htmd::options::{BulletListMarker, Options as Style};
use scraper::{ElementRef, Html, Node, Selector};
use trafilatura::{ExtractResult, HtmlDateMode, Options};
use url::Url;

use super::markup::{Syntax, Token, Tokens};
use super::page_text::MainText;
use super::tree_size::is_affordable;

/// What surrounds the content of a page that is no article.
const FURNITURE: &str = "head, script, style, template, noscript, svg, iframe, nav, dialog, button, select, textarea, [hidden], \
    body > header, body > footer, body > aside, body > div > header, body > div > footer, body > div > aside, [role=navigation], \
    [role=banner], [role=contentinfo], [role=complementary], [role=search], [role=dialog], #header, #footer, #sidebar, #nav, #menu, \
    .navheader, .navfooter, .headerlink";
const MAIN: &str = "main, [role=main]";
/// The kinds of schema.org that are articles, and those that hold several things of equal worth.
const ARTICLES: [&str; 3] = ["Article\"", "BlogPosting\"", "articleBody"];
const COLLECTIONS: [&str; 4] = ["DiscussionForumPosting", "QAPage", "TechArticle", "CollectionPage"];

/// What a page's tags say that it is.
#[derive(Default)]
struct Claims {
    language: Option<String>,
    is_an_article: bool,
}

impl Claims {
    fn of(html: &str) -> Self {
        let (mut claims, mut has_a_time) = (Self::default(), false);
        for (token, _) in Tokens::new(html.as_bytes(), Syntax::Html) {
            let Token::Start(tag) = token else { continue };
            let text = |name| {
                tag.attribute(name).map(|value| String::from_utf8_lossy(value.trim_ascii()).into_owned())
            };
            if tag.is("html") {
                claims.language = claims.language.or(text("lang")).or(text("xml:lang"));
            } else if tag.is("meta") {
                let name = text("property")
                    .or(text("name"))
                    .or(text("http-equiv"))
                    .unwrap_or_default()
                    .to_ascii_lowercase();
                match name.as_str() {
                    "og:type" => {
                        claims.is_an_article |=
                            text("content").is_some_and(|kind| kind.to_ascii_lowercase().contains("article"))
                    }
                    "article:published_time" => has_a_time = true,
                    "content-language" => claims.language = claims.language.or(text("content")),
                    _ => {}
                }
            } else if tag.is("body") {
                break;
            }
        }
        let names_any = |kinds: &[&str]| kinds.iter().any(|kind| html.contains(kind));
        claims.is_an_article =
            (claims.is_an_article || has_a_time || names_any(&ARTICLES)) && !names_any(&COLLECTIONS);
        claims
    }
}

fn selector(list: &str) -> Option<Selector> {
    Selector::parse(list).ok()
}

fn words(element: ElementRef<'_>) -> usize {
    element.text().flat_map(str::split_whitespace).count()
}

/// All of a page but its furniture.
struct WholePage {
    html: String,
    words: usize,
    /// The page has marked this as its main part.
    is_marked: bool,
}

impl WholePage {
    fn of(html: &str, base: &Url) -> Option<Self> {
        static SELECTORS: LazyLock<Option<[Selector; 3]>> =
            LazyLock::new(|| Some([selector(FURNITURE)?, selector(MAIN)?, selector("a[href], img[src]")?]));
        let ([furniture, main, linking], mut page) = (SELECTORS.as_ref()?, Html::parse_document(html));
        let places =
            |page: &Html, selector| page.select(selector).map(|element| element.id()).collect::<Vec<_>>();
        for place in places(&page, furniture) {
            page.tree.get_mut(place)?.detach();
        }
        for place in places(&page, linking) {
            let mut node = page.tree.get_mut(place)?;
            let Node::Element(element) = node.value() else { continue };
            for (_, value) in
                element.attrs.iter_mut().filter(|(name, _)| ["href", "src"].contains(&&*name.local))
            {
                *value = base
                    .join(value)
                    .ok()
                    .filter(|url| !["data", "javascript"].contains(&url.scheme()))
                    .map(String::from)
                    .unwrap_or_default()
                    .into();
            }
        }
        let marked = page.root_element().select(main).next().filter(|&main| words(main) > 0);
        let content = marked.unwrap_or(page.root_element());
        Some(Self { html: content.html(), words: words(content), is_marked: marked.is_some() })
    }
}

fn markdown(html: &str) -> Option<String> {
    let style = Style {
        bullet_list_marker: BulletListMarker::Dash,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        pad_table_cells: false,
        bare_pre_as_code_block: true,
        ..Style::default()
    };
    htmd::HtmlToMarkdown::builder().options(style).build().convert(html).ok()
}

fn find_article(html: &str, base: &Url) -> Option<ExtractResult> {
    let options = Options::default().with_links(true).with_url(base.clone()).with_exclude_comments(true);
    trafilatura::extract(html, &options.with_html_date_mode(HtmlDateMode::Fast)).ok()
}

fn extract(html: &str, base: &Url, claims: &Claims) -> Option<MainText> {
    let article = find_article(html, base);
    // A manual, a thread or a list has no one article, and an extractor would keep only a part of it.
    let whole = (!claims.is_an_article || article.is_none()).then(|| WholePage::of(html, base)).flatten();
    let content = match (&whole, &article) {
        (Some(whole), _) => &whole.html,
        (None, article) => &article.as_ref()?.content_html,
    };
    let stated = article.as_ref().map(|article| &article.metadata);
    Some(MainText {
        markdown: markdown(content)?,
        language: None,
        author: stated.map(|stated| stated.author.clone()).filter(|author| !author.is_empty()),
        published: stated.and_then(|stated| stated.date).map(|date| date.to_string()),
    })
}

impl MainText {
    /// Reads a page whose links are relative to `base`. `None` if it is too large or too deeply nested to be made into
    /// a tree: over 200,000 elements, or 256 within each other.
    pub fn of(html: &str, base: &Url) -> Option<Self> {
        let claims = Claims::of(html);
        // A fault in a library must cost no more than the formatting of one page.
        let text = is_affordable(html.as_bytes())
            .then(|| catch_unwind(AssertUnwindSafe(|| extract(html, base, &claims))))?
            .ok()??;
        Some(Self { language: claims.language.filter(|language| (1..=64).contains(&language.len())), ..text })
    }
}
