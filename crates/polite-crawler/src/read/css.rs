//! What a style sheet loads: imports, images and fonts.

use cssparser::{ParseError, Parser, Token};

/// Deeper blocks are skipped. A real style sheet nests about 5 deep.
const DEEPEST: usize = 32;

/// Gives each URL as it is written.
pub(crate) fn for_each_url(css: &str, found: &mut dyn FnMut(&str)) {
    read_block(&mut Parser::new(css), false, 0, found);
}

fn read_block(parser: &mut Parser<'_>, strings_are_urls: bool, depth: usize, found: &mut dyn FnMut(&str)) {
    let (mut follows_import, mut is_in_namespace) = (false, false);
    while let Ok(token) = parser.next() {
        let is_named = |name: &str, names: &[&str]| names.iter().any(|it| name.eq_ignore_ascii_case(it));
        // For a token that opens a block, whether the strings in it are URLs.
        let mut opened = None;
        match token {
            Token::AtKeyword(name) => is_in_namespace = is_named(name, &["namespace"]),
            Token::Semicolon => is_in_namespace = false,
            // A namespace's URL is only a name.
            _ if is_in_namespace => {}
            Token::UnquotedUrl(url) => found(url),
            Token::QuotedString(url) if strings_are_urls || follows_import => found(url),
            Token::Function(name) => {
                opened = Some(is_named(name, &["url", "src", "image-set", "-webkit-image-set"]))
            }
            Token::CurlyBracketBlock | Token::ParenthesisBlock | Token::SquareBracketBlock => {
                opened = Some(false)
            }
            _ => {}
        }
        follows_import = matches!(token, Token::AtKeyword(name) if is_named(name, &["import"]));
        if let Some(strings_are_urls) = opened.filter(|_| depth < DEEPEST) {
            let _: Result<(), ParseError<()>> = parser.parse_nested_block(|block| {
                read_block(block, strings_are_urls, depth + 1, found);
                Ok(())
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_are_found_wherever_a_browser_would_load_them() {
        let css = r#"@charset "utf-8"; @namespace svg url(no); @IMPORT 'a'; @import url("b") print; /* url(no) */
            @media screen { p { content: "no"; background: URL( c\ d ), image-set("e" 1x type("no"), url(f) 2x) } }
            @font-face { src: local("no"), url('g') format("no") }"#;
        let mut urls = Vec::new();
        for_each_url(&(css.to_owned() + &"(".repeat(100_000)), &mut |url| urls.push(url.to_owned()));
        assert_eq!(urls, ["a", "b", "c d", "e", "f", "g"]);
    }
}
