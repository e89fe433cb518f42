//! Why a page's links were left out, and which changes of the scope would take them.
//!
//! Links that are dropped are not stored, since a page may have hundreds. Its reasons are, so that it can be fetched
//! again when one of them no longer holds.

use std::ops::BitOrAssign;

use serde::{Deserialize, Serialize};

use super::bounds::{Bounds, LinkOptions, Scope};

/// A set of reasons. Part of the stored format: each keeps its bit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Omissions(u16);

impl Omissions {
    pub(crate) const NONE: Self = Self(0);
    pub(crate) const TOO_DEEP: Self = Self(1);
    /// On a seed's host, under none of its prefixes.
    pub(crate) const OFF_PREFIX: Self = Self(1 << 1);
    /// On a seed's domain, on no seed's host.
    pub(crate) const OFF_HOST: Self = Self(1 << 2);
    pub(crate) const OFF_DOMAIN: Self = Self(1 << 3);
    pub(crate) const PATTERN: Self = Self(1 << 4);
    pub(crate) const NOFOLLOW: Self = Self(1 << 5);
    pub(crate) const REQUISITES: Self = Self(1 << 6);
    pub(crate) const SITEMAPS: Self = Self(1 << 7);
    /// For a page of an earlier release, whose reasons were not saved.
    pub(crate) const ANY: Self = Self(u16::MAX);

    pub(crate) fn has_any_of(self, others: Self) -> bool {
        self.0 & others.0 != 0
    }

    pub(crate) fn without(self, others: Self) -> Self {
        Self(self.0 & !others.0)
    }

    /// Those for which a scope leaves links out.
    fn of_scope(scope: Option<Scope>) -> Self {
        match scope.unwrap_or_default() {
            Scope::Prefix => Self(Self::OFF_PREFIX.0 | Self::OFF_HOST.0 | Self::OFF_DOMAIN.0),
            Scope::Host => Self(Self::OFF_HOST.0 | Self::OFF_DOMAIN.0),
            Scope::Domain => Self::OFF_DOMAIN,
            Scope::Any => Self::NONE,
        }
    }

    /// Those for which the new settings may take a link that the old ones left out.
    pub(crate) fn lifted(old: (&Bounds, &LinkOptions), new: (&Bounds, &LinkOptions)) -> Self {
        let ((old, old_options), (new, new_options)) = (old, new);
        let limit = |bounds: &Bounds| bounds.max_depth.unwrap_or(u32::MAX);
        let is_turned_on = |old: Option<bool>, new: Option<bool>| old != Some(true) && new == Some(true);
        let changes = [
            (Self::TOO_DEEP, limit(new) > limit(old)),
            (Self::PATTERN, patterns_pass_more(old, new)),
            (Self::NOFOLLOW, is_turned_on(old_options.ignore_nofollow, new_options.ignore_nofollow)),
            (Self::REQUISITES, is_turned_on(old_options.requisites, new_options.requisites)),
            (Self::SITEMAPS, !old.reads_sitemaps() && new.reads_sitemaps()),
        ];
        let mut lifted = Self::of_scope(old.scope).without(Self::of_scope(new.scope));
        changes.into_iter().filter(|&(_, is_lifted)| is_lifted).for_each(|(reason, _)| lifted |= reason);
        lifted
    }
}

impl BitOrAssign for Omissions {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

fn patterns_pass_more(old: &Bounds, new: &Bounds) -> bool {
    let has_another = |these: &[String], those: &[String]| these.iter().any(|it| !those.contains(it));
    let [old_include, old_exclude, new_include, new_exclude] =
        [&old.include, &old.exclude, &new.include, &new.exclude].map(|it| it.as_deref().unwrap_or_default());
    let includes_more = new_include.is_empty() || has_another(new_include, old_include);
    has_another(old_exclude, new_exclude) || !old_include.is_empty() && includes_more
}

/// What was left out of a page when it was read. Part of the stored format: fields keep their order.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Coverage {
    pub(crate) omitted: Omissions,
    /// How often the scope had been widened by then.
    pub(crate) revision: u32,
}

impl Default for Coverage {
    fn default() -> Self {
        Self { omitted: Omissions::ANY, revision: 0 }
    }
}

/// One change that let the scope take more.
#[derive(Clone, Copy)]
pub(crate) struct Widening {
    /// The revision that it began.
    pub(crate) revision: u32,
    pub(crate) lifted: Omissions,
    /// The limit of depth before it. No page with a shorter depth can have lost links to that.
    pub(crate) old_max_depth: u32,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_change_that_takes_more_lifts_a_reason() {
        let list = |names: &str| Some(names.split_whitespace().map(str::to_owned).collect());
        let scope = |scope| Bounds { scope: Some(scope), ..Bounds::default() };
        let depth = |depth| Bounds { max_depth: Some(depth), ..Bounds::default() };
        let include = |names| Bounds { include: list(names), ..Bounds::default() };
        let exclude = |names| Bounds { exclude: list(names), ..Bounds::default() };
        let cases = [
            (scope(Scope::Prefix), scope(Scope::Host), Omissions::OFF_PREFIX),
            (Bounds::default(), scope(Scope::Domain), Omissions::OFF_HOST),
            (scope(Scope::Domain), scope(Scope::Any), Omissions::OFF_DOMAIN),
            (scope(Scope::Any), scope(Scope::Host), Omissions::NONE),
            (depth(1), depth(2), Omissions::TOO_DEEP),
            (depth(0), depth(1), Omissions(Omissions::TOO_DEEP.0 | Omissions::SITEMAPS.0)),
            (Bounds::default(), depth(9), Omissions::NONE),
            (exclude("a b"), exclude("a"), Omissions::PATTERN),
            (exclude("a"), exclude("b a"), Omissions::NONE),
            (include("a"), include("a b"), Omissions::PATTERN),
            (include("a"), include(""), Omissions::PATTERN),
            (include("a b"), include("a"), Omissions::NONE),
            (Bounds::default(), include("a"), Omissions::NONE),
        ];
        let options = LinkOptions::default();
        for (old, new, lifted) in cases {
            assert_eq!(Omissions::lifted((&old, &options), (&new, &options)), lifted, "{old:?} to {new:?}");
        }
    }
}
