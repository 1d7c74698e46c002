//! Serves packages' icons. Pages show them only through `img`, where an SVG runs no script.

use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use maud::html;

use super::Site;
use super::address::{ObjectQuery, PackageRef};
use crate::admin::{Icon, Packages};

const SVG: &str = "image/svg+xml";
const MEDIA_TYPES: [&str; 5] = [SVG, "image/png", "image/jpeg", "image/gif", "image/webp"];
/// For an icon that is opened in a tab of its own.
const POLICY: &str = "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; \
    frame-ancestors 'none'";
const COLOURS: [&str; 6] = ["#0f6b78", "#3b5bab", "#7048a8", "#a23e6b", "#9a5418", "#35713f"];

/// A package that has no usable icon gets its initials.
pub async fn of_package(site: &Site, query: &ObjectQuery) -> Response {
    let (namespace, name) = query.object().unwrap_or_default();
    let reference =
        PackageRef { namespace, name, catalog: query.catalog.as_deref().unwrap_or_default() };
    let icon = find(site, reference).await.as_ref().and_then(decoded);
    let (media_type, content) = icon.unwrap_or_else(|| (SVG, initials(name).into_bytes()));
    let headers = [
        (CONTENT_TYPE, media_type),
        (CONTENT_SECURITY_POLICY, POLICY),
        (CACHE_CONTROL, "private, max-age=600"),
    ];
    (headers, content).into_response()
}

async fn find(site: &Site, reference: PackageRef<'_>) -> Option<Icon> {
    if reference.catalog.is_empty() || reference.name.is_empty() {
        return None;
    }
    let icon_in = |packages: &Packages| {
        packages.items.iter().find(|it| PackageRef::of(it) == reference).map(|it| it.icon.clone())
    };
    match site.kept_packages().await.and_then(|kept| icon_in(&kept)) {
        Some(known) => known,
        None => icon_in(&*site.packages().await.ok()?)?,
    }
}

fn decoded(icon: &Icon) -> Option<(&'static str, Vec<u8>)> {
    let media_type =
        MEDIA_TYPES.into_iter().find(|it| it.eq_ignore_ascii_case(&icon.media_type))?;
    let content = STANDARD.decode(icon.base64.replace(char::is_whitespace, "")).ok()?;
    (!content.is_empty()).then_some((media_type, content))
}

fn initials(name: &str) -> String {
    let words = name.split(|c: char| !c.is_alphanumeric()).filter(|word| *word != "operator");
    let letters: String = words.filter_map(|word| word.chars().next()).take(2).collect();
    let colour = COLOURS[name.bytes().map(usize::from).sum::<usize>() % COLOURS.len()];
    let picture = html! {
        svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 40 40" {
            rect width="40" height="40" rx="7" fill=(colour) {}
            text x="20" y="26" text-anchor="middle" fill="#fff" font-size="16" font-weight="600"
                font-family="system-ui, sans-serif" { (letters.to_uppercase()) }
        }
    };
    picture.into_string()
}
