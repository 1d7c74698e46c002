//! Reviews as Markdown. Much of their text comes from bundles, and must stay text in a comment on
//! a pull request: no link, image, tag or mention.

use crate::api::cap_message;
use crate::cli::hazards;
use crate::content::document::printable;
use crate::lifecycle::preview::Review;

/// A comment on a pull request has a size limit. `-o json` has them all.
const MAX_OBJECTS: usize = 50;

pub fn report(reviews: &[Review]) -> String {
    if reviews.is_empty() {
        return "These manifests bear on no Subscription.".into();
    }
    Vec::from_iter(reviews.iter().flat_map(blocks)).join("\n\n")
}

fn blocks(review: &Review) -> Vec<String> {
    let title = code(&format!("{}/{}", review.namespace, review.name));
    let mut blocks = vec![format!("## Subscription {title}"), verdict(review)];
    let mut section = |title: &str, body: Option<String>| {
        blocks.extend(body.map(|body| format!("### {title}\n\n{body}")))
    };
    let problem = review.problem.iter().flat_map(|problem| problem.lines());
    section("Blocked", fenced("text", problem.map(|line| ("", line))));
    let hazards = review.hazards.iter().map(|hazard| {
        let state = if hazard.accepted { "accepted" } else { "**open**" };
        let objects = hazards::unnamed(hazard).iter().map(|it| format!("\n  - {}", code(it)));
        let (id, message) = (code(&hazard.id.to_string()), code(&hazard.message));
        format!("- {id} ({state}): {message}{}", String::from_iter(objects.take(MAX_OBJECTS)))
    });
    section("Hazards", joined(hazards));
    let steps = review.path.iter().map(|step| {
        let approver = step.approved_by.as_deref().map(code);
        let approval = approver.map_or("needs approval".into(), |by| format!("approved by {by}"));
        format!("1. {}, {}, {approval}", code(&step.csv), code(&step.digest))
    });
    section("Changes", fenced("text", review.changes.iter().map(|line| ("", line.as_str()))));
    let permissions = &review.permission_changes;
    let gained = permissions.gained.iter().map(|line| ("+ ", line.as_str()));
    let lost = permissions.lost.iter().map(|line| ("- ", line.as_str()));
    section("Permissions", fenced("diff", gained.chain(lost)));
    section("Notes", joined(review.warnings.iter().map(|warning| format!("- {}", code(warning)))));
    section("Path", joined(steps));
    blocks
}

fn verdict(review: &Review) -> String {
    let (package, from) = (code(&review.package), review.installed_version.as_deref());
    let end = review.path.iter().rfind(|step| step.package == review.package);
    match (from, end) {
        (None, Some(end)) => format!("{package} would be installed at {}.", end.version),
        (Some(from), Some(end)) if from == end.version => {
            format!("{package} would stay at {from}, with other values.")
        }
        (Some(from), Some(end)) => format!("{package} would go {from} → {}.", end.version),
        (Some(from), None) => format!("{package} would stay at {from}."),
        (None, None) => format!("{package} would not be installed."),
    }
}

fn joined(lines: impl Iterator<Item = String>) -> Option<String> {
    Some(Vec::from_iter(lines).join("\n")).filter(|text| !text.is_empty())
}

/// More backticks than `text` has in a row.
fn fence(text: &str, least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}

fn one_line(text: &str) -> String {
    let capped = cap_message(text);
    Vec::from_iter(capped.split_whitespace().map(printable)).join(" ")
}

fn code(text: &str) -> String {
    let text = one_line(text);
    match fence(&text, 1).as_str() {
        "`" => format!("`{text}`"),
        fence => format!("{fence} {text} {fence}"),
    }
}

fn fenced<'a>(language: &str, lines: impl Iterator<Item = (&'a str, &'a str)>) -> Option<String> {
    let body = joined(lines.map(|(sign, line)| format!("{sign}{}", one_line(line))))?;
    let fence = fence(&body, 3);
    Some(format!("{fence}{language}\n{body}\n{fence}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_from_a_bundle_cannot_leave_its_code_span_or_block() {
        let hostile = "``` @team\n# <img src=x> \u{1b}[31m`";
        let review = Review {
            changes: vec![hostile.into()],
            warnings: vec![hostile.into()],
            ..Review::default()
        };

        let report = report(&[review]);

        let tamed = "``` @team # <img src=x> [31m`";
        assert!(report.contains(&format!("````text\n{tamed}\n````")), "{report}");
        assert!(report.ends_with(&format!("- ```` {tamed} ````")), "{report}");
    }
}
