//! Taking parameters that mean nothing out of a link.

use percent_encoding::percent_decode_str;
use url::Url;

/// `names` ignore case, and one that ends in `*` stands for all that start so.
fn is_named(parameter: &str, names: &[String]) -> bool {
    let is_among_them = |given: &str| {
        names.iter().any(|name| match name.strip_suffix('*') {
            Some(start) => given.get(..start.len()).is_some_and(|it| it.eq_ignore_ascii_case(start)),
            None => given.eq_ignore_ascii_case(name),
        })
    };
    let given = parameter.split('=').next().unwrap_or_default();
    is_among_them(given)
        || given.contains('%') && is_among_them(&percent_decode_str(given).decode_utf8_lossy())
}

/// Leaves out the named parameters, each with the separator before it. What is kept stays as it is spelt.
fn without(parameters: &str, separators: &[char], names: &[String]) -> String {
    let (mut kept, mut before) = (String::new(), "");
    for piece in parameters.split_inclusive(separators) {
        let parameter = piece.strip_suffix(separators).unwrap_or(piece);
        if !is_named(parameter, names) {
            kept.extend([if kept.is_empty() { "" } else { before }, parameter]);
        }
        before = &piece[parameter.len()..];
    }
    kept
}

/// Strips them from the query, and from the path as in `/cart;jsessionid=1`.
pub(crate) fn strip_parameters(url: &mut Url, names: &[String]) {
    if names.is_empty() {
        return;
    }
    if let Some(query) = url.query().filter(|query| query.split(['&', ';']).any(|it| is_named(it, names))) {
        let kept = without(query, &['&', ';'], names);
        url.set_query(Some(kept.as_str()).filter(|kept| !kept.is_empty()));
    }
    if url.path().contains(';') {
        let strip = |segment: &str| {
            let mut parts = segment.split(';');
            parts
                .next()
                .into_iter()
                .chain(parts.filter(|part| !is_named(part, names)))
                .collect::<Vec<_>>()
                .join(";")
        };
        url.set_path(&url.path().split('/').map(strip).collect::<Vec<_>>().join("/"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_named_parameters_go() {
        for (path, expected) in [
            ("/a?sid=1", "/a"),
            ("/a?SID=1&b=%2f+&utm_source=x&sidebar&sid", "/a?b=%2f+&sidebar"),
            ("/?p=x;sid=1;a=log", "/?p=x;a=log"),
            ("/sid;sid=1;v=2/b;sid=3?c=sid", "/sid;v=2/b?c=sid"),
            ("/a?größe=1&b=2", "/a?b=2"),
            ("/a?&b&", "/a?&b&"),
        ] {
            let mut url = Url::parse(&format!("http://h{path}")).unwrap();
            strip_parameters(&mut url, &["sid".into(), "utm_*".into(), "größe".into()]);
            assert_eq!(url.as_str(), format!("http://h{expected}"));
        }
    }
}
