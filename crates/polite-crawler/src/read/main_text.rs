//! A page's main content as Markdown. libreadability finds an article in it, and htmd writes the Markdown.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use htmd::options::{BulletListMarker, Options as Style};
use scraper::{ElementRef, Html, Node, Selector};

use url::Url;

use super::markup::{Syntax, Token, Tokens};
use super::page_text::MainText;
use super::slim::slim;
use super::tree_size::is_affordable;

/// What surrounds the content of a page that is no article.
const FURNITURE: &str = "head, script, style, noscript, dialog, button, textarea, [hidden], \
    body > header, body > footer, body > aside, body > div > header, body > div > footer, body > div > aside, [role=navigation], \
    [role=banner], [role=contentinfo], [role=complementary], [role=search], [role=dialog], #header, #footer, #sidebar, #nav, #menu, \
    .navheader, .navfooter, .headerlink";

/// In bytes.
const LONGEST_FIELD: usize = 500;
/// The kinds of schema.org that are articles, and those that hold several things of equal worth.
const ARTICLES: [&str; 3] = ["Article\"", "BlogPosting\"", "articleBody"];
const COLLECTIONS: [&str; 4] = ["DiscussionForumPosting", "QAPage", "TechArticle", "CollectionPage"];

/// What a page's tags say that it is.
#[derive(Default)]
struct Claims {
    language: Option<String>,
    author: Option<String>,
    published: Option<String>,
    is_an_article: bool,
}

impl Claims {
    fn of(html: &str) -> Self {
        let mut claims = Self::default();
        for (token, _) in Tokens::new(html.as_bytes(), Syntax::Html) {
            let Token::Start(tag) = token else { continue };
            let text = |name| {
                tag.attribute(name).map(|value| {
                    htmlize::unescape_attribute(String::from_utf8_lossy(value.trim_ascii())).into_owned()
                })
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
                    "article:published_time" => claims.published = text("content"),
                    "author" => claims.author = text("content"),
                    "content-language" => claims.language = claims.language.or(text("content")),
                    _ => {}
                }
            } else if tag.is("body") {
                break;
            }
        }
        let names_any = |kinds: &[&str]| kinds.iter().any(|kind| html.contains(kind));
        claims.is_an_article = (claims.is_an_article || claims.published.is_some() || names_any(&ARTICLES))
            && !names_any(&COLLECTIONS);
        claims
    }
}

fn has_text(element: &ElementRef<'_>) -> bool {
    element.text().any(|text| !text.trim().is_empty())
}

fn without_furniture(page: &mut Html) -> Option<()> {
    static SELECTOR: LazyLock<Option<Selector>> = LazyLock::new(|| Selector::parse(FURNITURE).ok());
    let places: Vec<_> = page.select(SELECTOR.as_ref()?).map(|element| element.id()).collect();
    places.into_iter().try_for_each(|place| page.tree.get_mut(place).map(|mut node| node.detach()))
}

fn make_links_absolute(page: &mut Html, base: &Url) {
    let elements = page
        .tree
        .values_mut()
        .filter_map(|node| if let Node::Element(element) = node { Some(element) } else { None });
    for (_, value) in elements
        .flat_map(|element| &mut element.attrs)
        .filter(|(name, _)| ["href", "src"].contains(&&*name.local))
    {
        let target = base.join(value).ok().filter(|url| !["data", "javascript"].contains(&url.scheme()));
        *value = target.map(String::from).unwrap_or_default().into();
    }
}

/// All that a page marks as its main part, or else all but its furniture.
fn whole_content(html: &str, base: &Url) -> Option<String> {
    let mut page = Html::parse_document(html);
    without_furniture(&mut page)?;
    make_links_absolute(&mut page, base);
    let only = |list: &str| {
        let selector = Selector::parse(list).ok()?;
        let mut found = page.root_element().select(&selector).filter(has_text);
        found.next().filter(|_| found.next().is_none())
    };
    let length = |element: &ElementRef<'_>| element.text().map(|text| text.trim().len()).sum::<usize>();
    let main = only("main, [role=main]").unwrap_or(page.root_element());
    Some(only("article").filter(|article| 2 * length(article) > length(&main)).unwrap_or(main).html())
}

fn markdown(html: &str, left_out: &[&str]) -> Option<String> {
    let style = Style {
        bullet_list_marker: BulletListMarker::Dash,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        pad_table_cells: false,
        bare_pre_as_code_block: true,
        ..Style::default()
    };
    htmd::HtmlToMarkdown::builder()
        .options(style)
        .skip_tags([&["script"], left_out].concat())
        .build()
        .convert(html)
        .ok()
}

fn extract(html: &str, base: &Url, claims: Claims) -> Option<MainText> {
    // A manual, a thread or a list has no one article, and an extractor would keep only a part of it.
    let article =
        claims.is_an_article.then(|| libreadability::extract(html, Some(base.as_str())).ok()).flatten();
    let (markdown, author, published) =
        match article.filter(|article| !article.text_content.trim().is_empty()) {
            Some(it) => (markdown(&it.content, &["figcaption"])?, Some(it.byline), Some(it.published_time)),
            None => (markdown(&whole_content(html, base)?, &[])?, None, None),
        };
    let stated = |values: [Option<String>; 2]| {
        values.into_iter().flatten().find(|value| (1..=LONGEST_FIELD).contains(&value.len()))
    };
    let day = |time: String| Some(time.get(..10)?.parse::<jiff::civil::Date>().ok()?.to_string());
    Some(MainText {
        markdown,
        language: stated([claims.language, None]),
        author: stated([claims.author, author]),
        published: stated([claims.published, published].map(|time| day(time?))),
    })
}

impl MainText {
    /// Reads a page whose links are relative to `base`. `None` if it is too large or too deeply nested to be made into
    /// a tree: over 200,000 elements, or 256 within each other.
    pub fn of(html: &str, base: &Url) -> Option<Self> {
        let (claims, html) = (Claims::of(html), slim(html));
        // A fault in a library must cost no more than the formatting of one page.
        is_affordable(html.as_bytes())
            .then(|| catch_unwind(AssertUnwindSafe(|| extract(&html, base, claims))))?
            .ok()?
    }
}
