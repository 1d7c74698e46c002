//! Files of values for a chart.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use serde_json::{Value, json};

use crate::content::chart::values;
use crate::sources::fetch::folder;

/// A later one takes precedence.
pub fn read(files: &[PathBuf]) -> Result<Value> {
    files.iter().try_fold(json!({}), |all, path| {
        let own = values::parse(&folder::read(path)?).map_err(|why| anyhow!("{path:?}: {why}"))?;
        Ok(values::merged(all, &own))
    })
}
