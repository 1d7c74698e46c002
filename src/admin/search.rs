//! Finding packages.

use super::{Package, Packages, ProvidedApi};

/// A package must match all of it. Case never matters.
#[derive(Clone, Debug, Default)]
pub struct Query {
    /// Each is part of a name, keyword, category, provider, API or summary.
    pub words: Vec<String>,
    /// Part of the provider's name.
    pub provider: Option<String>,
    /// A kind, a plural, a group, or one of the first two with its group.
    pub api: Option<String>,
    pub catalog: Option<String>,
}

impl Packages {
    /// The best match first, and equal ones by name.
    pub fn search(&self, query: &Query) -> Vec<&Package> {
        let ranked = self.items.iter().filter_map(|it| Some((query.distance(it)?, it)));
        let mut ranked = Vec::from_iter(ranked);
        ranked.sort_by_key(|&(distance, it)| (distance, &it.name, &it.catalog));
        ranked.into_iter().map(|(_, package)| package).collect()
    }
}

impl Query {
    fn distance(&self, package: &Package) -> Option<usize> {
        let has = |text: &str, part: &str| text.to_lowercase().contains(&part.to_lowercase());
        let apis = || package.channels.iter().flat_map(|channel| &channel.provides);
        let fits = self.provider.as_ref().is_none_or(|part| has(&package.provider, part))
            && self.api.as_ref().is_none_or(|name| apis().any(|api| api.is_called(name)))
            && self.catalog.as_ref().is_none_or(|name| package.catalog.eq_ignore_ascii_case(name));
        let distance = |word: &str| {
            let mut tags = package.keywords.iter().chain(&package.categories);
            let places = [
                package.name.eq_ignore_ascii_case(word),
                has(&package.name, word),
                has(&package.display_name, word),
                tags.any(|tag| has(tag, word)),
                apis().any(|api| has(&api.kind, word) || has(&api.name, word)),
                has(&package.provider, word) || has(&package.summary, word),
            ];
            places.iter().position(|found| *found)
        };
        let words = self.words.iter().flat_map(|words| words.split_whitespace());
        fits.then(|| words.map(distance).sum())?
    }
}

impl ProvidedApi {
    fn is_called(&self, name: &str) -> bool {
        let Self { group, kind, version, .. } = self;
        let plural = self.name.split('.').next().unwrap_or_default();
        let qualified =
            [format!("{kind}.{group}"), format!("{plural}.{group}"), format!("{group}/{version}")];
        let mut names = qualified.iter().map(String::as_str).chain([kind, plural, group]);
        names.any(|own| own.eq_ignore_ascii_case(name))
    }
}
