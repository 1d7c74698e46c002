//! Finding packages.

use super::{Package, Packages, ProvidedApi};
use crate::api::HOME_NAMESPACE;

// A package must match all of it. Case never matters. A doc comment would become the help's text.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Query {
    /// Each must be part of a name, keyword, category, API, provider or summary
    #[arg(value_name = "WORD")]
    pub words: Vec<String>,
    /// Only packages whose provider's name has this in it
    #[arg(long, value_name = "TEXT")]
    pub provider: Option<String>,
    /// Only packages that provide this KIND, GROUP, KIND.GROUP or PLURAL.GROUP
    #[arg(long, value_name = "API")]
    pub api: Option<String>,
    /// Only packages of this CatalogSource
    #[arg(long, value_name = "NAME")]
    pub catalog: Option<String>,
}

impl Packages {
    /// The best match first, and equal ones by name.
    pub fn search(&self, query: &Query) -> Vec<&Package> {
        let ranked = self.items.iter().filter_map(|it| Some((query.distance(it)?, it)));
        let mut ranked = Vec::from_iter(ranked);
        ranked.sort_by_key(|&(distance, it)| {
            (distance, &it.name, &it.catalog, it.catalog_namespace != HOME_NAMESPACE)
        });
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
                // Those who type a kind with its capital letter mean the kind.
                apis().any(|api| api.kind == word || (word.contains('.') && api.is_called(word))),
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_owner_of_a_kind_comes_before_packages_with_that_word_in_their_name() {
        let package = |name: &str, kind: &str| {
            let owned = json!([{"name": "things.s3.example.com", "version": "v1", "kind": kind}]);
            let channel =
                json!({"currentCSVDesc": {"customresourcedefinitions": {"owned": owned}}});
            Package::of(&json!({"status": {"packageName": name, "channels": [channel]}}))
        };
        let items = vec![package("bucket-tool", "BucketClaim"), package("s3", "Bucket")];
        let all = Packages { items, gaps: Vec::new() };
        for word in ["Bucket", "bucket.s3.example.com"] {
            assert_eq!(
                all.search(&Query { words: vec![word.into()], ..Query::default() })[0].name,
                "s3"
            );
        }
    }
}
