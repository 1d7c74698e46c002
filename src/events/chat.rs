//! An event as a message for people, in the payloads that Slack's and Teams' webhooks take.
//!
//! Much of the text comes from bundles and custom resources. It goes only where neither reads markup,
//! so it can make no link and mention nobody.

use std::fmt;
use std::time::Duration;

use serde_json::{Value, json};

use super::event::{Event, Type};
use crate::api::ObjectId;

/// Within Slack's 3,000 characters for a section and, at four bytes each, Teams' 28 KB for a message.
const MAX_TEXT_CHARS: usize = 2500;
/// Slack's, for a header.
const MAX_TITLE_CHARS: usize = 150;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Chat {
    Slack,
    Teams,
}

impl fmt::Display for Chat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl Chat {
    /// The least time between two posts. Slack takes one a second, and Teams sixty in half a minute.
    pub(super) fn pace(self) -> Duration {
        Duration::from_millis(if self == Self::Slack { 1000 } else { 500 })
    }

    pub(super) fn payload(self, event: &Event, source: &str) -> Value {
        let (title, id) = (title(event), ObjectId::of(&event.object));
        let text = Some(event.details.message.trim()).filter(|text| !text.is_empty());
        let place = format!("{id} · {source}");
        match self {
            Self::Slack => {
                let plain = |text: &str, limit| json!({"type": "plain_text", "text": for_slack(text, limit), "emoji": false});
                let mut blocks =
                    vec![json!({"type": "header", "text": plain(&title, MAX_TITLE_CHARS)})];
                blocks.extend(
                    text.map(|it| json!({"type": "section", "text": plain(it, MAX_TEXT_CHARS)})),
                );
                blocks
                    .push(json!({"type": "context", "elements": [plain(&place, MAX_TEXT_CHARS)]}));
                json!({"text": for_slack(&title, MAX_TITLE_CHARS), "mrkdwn": false, "blocks": blocks})
            }
            Self::Teams => {
                let line = |text: &str, limit: usize, weight: &str| {
                    let run = json!({"type": "TextRun", "text": format!("{text:.limit$}"), "weight": weight});
                    json!({"type": "RichTextBlock", "inlines": [run]})
                };
                let mut body = vec![line(&title, MAX_TITLE_CHARS, "Bolder")];
                body.extend(text.map(|text| line(text, MAX_TEXT_CHARS, "Default")));
                body.push(line(&place, MAX_TEXT_CHARS / 4, "Lighter"));
                let schema = "http://adaptivecards.io/schemas/adaptive-card.json";
                let card = json!({"$schema": schema, "type": "AdaptiveCard", "version": "1.2", "body": body});
                let attachment = json!({"contentType": "application/vnd.microsoft.card.adaptive", "contentUrl": null, "content": card});
                json!({"type": "message", "attachments": [attachment]})
            }
        }
    }
}

fn title(event: &Event) -> String {
    let what = match event.kind {
        Type::UpgradeAvailable => "Upgrade available",
        Type::ApprovalNeeded => "Approval needed",
        Type::Held => "Upgrade held",
        Type::Installed => "Installed",
        Type::Failed => "Failed",
        Type::RolledBack => "Rolled back",
        Type::Verified => "Verified",
        Type::Regressed => "Regressed",
        Type::DriftRepaired => "Drift repaired",
        Type::Created => "Created",
        Type::Updated => "Updated",
        Type::Deleted => "Deleted",
    };
    match event.details.package.as_str() {
        "" => format!("{what}: {}", ObjectId::of(&event.object)),
        package => format!("{what}: {package} {}", event.details.version).trim_end().into(),
    }
}

/// With Slack's three control characters as entities, which count towards the `limit`.
fn for_slack(text: &str, limit: usize) -> String {
    let mut room = limit;
    let pieces = text.chars().map(|character| match character {
        '&' => "&amp;".into(),
        '<' => "&lt;".into(),
        '>' => "&gt;".into(),
        other => other.to_string(),
    });
    let fits = |piece: &String| {
        room.checked_sub(piece.encode_utf16().count()).map(|left| room = left).is_some()
    };
    pieces.take_while(fits).collect()
}
