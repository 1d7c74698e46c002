//! What `promote` and `plan --verified-in` ask of the cluster that has a version's proof.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use crate::admin::{self, Proof};
use crate::api::{Parsed, Subscription, parse_duration};
use crate::cluster::Api;

#[derive(clap::Args)]
pub struct Demand {
    /// How long it must have run where it is verified, since its verdict
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    soaked: Option<Duration>,
    /// Go by the verdict alone, though objects have begun to fail there since
    #[arg(long)]
    ignore_objects: bool,
}

impl Demand {
    /// The inner error says why `version` has no proof.
    pub async fn proof(
        &self,
        api: &Api,
        subscription: &Parsed<Subscription>,
        version: &str,
    ) -> Result<Result<Proof, String>> {
        let status = subscription.status.clone().unwrap_or_default();
        let proof = Proof::of(&status, version, Timestamp::now());
        let proof = proof.and_then(|proof| proof.soaked_for(self.soaked));
        if proof.is_err() || self.ignore_objects {
            return Ok(proof);
        }
        Ok(admin::recheck(api, subscription, version).await?.map_or(proof, Err))
    }
}
