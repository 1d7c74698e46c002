//! What a publication does to a package's channels. Subscribers follow these, so each change is told.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use crate::content::catalog::build::Draft;
use crate::content::document::printable;
use crate::resolve::nearest;

/// A package's channels at one moment.
pub struct Channels {
    names: BTreeSet<String>,
    default: Option<String>,
}

impl Channels {
    pub fn of(draft: &Draft) -> Self {
        Self {
            names: draft.channel_names().map(str::to_owned).collect(),
            default: draft.default_channel().map(str::to_owned),
        }
    }

    /// Gives `draft` the default channel that is `asked` for, or else the one that it had. Returns
    /// a line for each thing that the author should know.
    pub fn settle(
        &self,
        package: &str,
        draft: &mut Draft,
        asked: Option<&str>,
    ) -> Result<Vec<String>> {
        let now = Self::of(draft);
        let describe = |name: &String| {
            format!("channel {name} is new in package {package}{}", self.hint(name))
        };
        let mut lines: Vec<_> = now.names.difference(&self.names).map(describe).collect();
        if let Some(name) = asked {
            ensure!(
                now.names.contains(name),
                printable(&format!("package {package} has no channel {name}{}", now.hint(name)))
            );
        }
        let kept = self.default.as_deref().filter(|name| now.names.contains(*name));
        let declared = now.default.as_deref();
        let Some(default) = asked.or(kept).or(declared) else {
            return Ok(lines);
        };
        draft.set_default_channel(default);
        match (self.default.as_deref(), declared) {
            (None, _) => lines.push(format!("the default channel of {package} is {default}")),
            (Some(old), _) if old != default => lines
                .push(format!("the default channel of {package} changed from {old} to {default}")),
            (_, Some(declared)) if declared != default && asked.is_none() => lines.push(format!(
                "the default channel of {package} stays {default}, though the bundle names \
                 {declared}; to change it, use --default-channel"
            )),
            _ => {}
        }
        Ok(lines)
    }

    fn hint(&self, name: &str) -> String {
        let near = nearest(name, self.names.iter());
        near.map(|near| format!("; did you mean {near}?")).unwrap_or_default()
    }
}
