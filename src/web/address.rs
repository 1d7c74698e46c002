//! The addresses of pages. All are in one folder, so that links can be relative to it.

use serde::Deserialize;

use crate::api::{ErrorKind, Result};

/// What an address's query says of the object to show.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ObjectQuery {
    namespace: String,
    name: String,
    pub catalog: Option<String>,
    pub channel: Option<String>,
    /// The plan that the reader has before them.
    pub uid: Option<String>,
}

impl ObjectQuery {
    /// The namespace and the name.
    pub fn object(&self) -> Result<(&str, &str)> {
        let is_legal = |c: char| c.is_ascii_alphanumeric() || c == '-';
        let Self { namespace, name, .. } = self;
        if name.is_empty() || namespace.is_empty() || !namespace.chars().all(is_legal) {
            let message = "this address lacks a valid namespace and name";
            return Err(ErrorKind::Invalid.because(message));
        }
        Ok((namespace, name))
    }
}

/// `page` with those parameters that are not empty.
pub fn link(page: &str, parameters: &[(&str, &str)]) -> String {
    let given = parameters.iter().filter(|(_, value)| !value.is_empty());
    let url = reqwest::Url::parse_with_params("query:", given);
    match url.as_ref().ok().and_then(|url| url.query()) {
        None | Some("") => page.into(),
        Some(query) => format!("{page}?{query}"),
    }
}

pub fn operator(namespace: &str, name: &str) -> String {
    link("operator", &[("namespace", namespace), ("name", name)])
}

pub fn plan(namespace: &str, name: &str) -> String {
    link("plan", &[("namespace", namespace), ("name", name)])
}

/// A package in one catalog.
#[derive(Clone, Copy, PartialEq)]
pub struct PackageRef<'a> {
    pub namespace: &'a str,
    pub catalog: &'a str,
    pub name: &'a str,
}

impl<'a> PackageRef<'a> {
    pub fn of(package: &'a crate::admin::Package) -> Self {
        let (namespace, catalog) = (&package.catalog_namespace, &package.catalog);
        Self { namespace, catalog, name: &package.name }
    }

    /// Where an operator came from. The catalog is empty if it has no Subscription.
    pub fn behind(operator: &'a crate::admin::Installed) -> Self {
        Self {
            namespace: operator.catalog_namespace.as_deref().unwrap_or(&operator.namespace),
            catalog: operator.catalog.as_deref().unwrap_or_default(),
            name: if operator.package.is_empty() { &operator.name } else { &operator.package },
        }
    }

    pub fn page(self, channel: &str) -> String {
        self.link("package", channel)
    }

    pub fn icon(self) -> String {
        self.link("icon", "")
    }

    fn link(self, page: &str, channel: &str) -> String {
        let Self { namespace, catalog, name } = self;
        let query =
            [("namespace", namespace), ("name", name), ("catalog", catalog), ("channel", channel)];
        link(page, &query)
    }
}
