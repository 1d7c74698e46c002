//! What a cluster that ran OLM has.

use crate::api::kind::{self, Kind};
use crate::api::{
    CatalogSource, Csv, InstallPlan, OlmConfig, OperatorGroup, OwnResource, Parsed, Result,
    Subscription, labels, optional,
};
use crate::cluster::Api;

/// The cluster's objects of OLM's kinds.
pub struct Inventory {
    pub subscriptions: Vec<Parsed<Subscription>>,
    pub plans: Vec<Parsed<InstallPlan>>,
    /// Without the copies.
    pub csvs: Vec<Parsed<Csv>>,
    pub catalogs: Vec<Parsed<CatalogSource>>,
    pub groups: Vec<Parsed<OperatorGroup>>,
    pub settings: Vec<Parsed<OlmConfig>>,
}

impl Inventory {
    pub async fn take(api: &Api) -> Result<Self> {
        Ok(Self {
            subscriptions: list(api, kind::SUBSCRIPTION, "").await?,
            plans: list(api, kind::INSTALL_PLAN, "").await?,
            csvs: list(api, kind::CSV, &format!("!{}", labels::COPIED_FROM)).await?,
            catalogs: list(api, kind::CATALOG_SOURCE, "").await?,
            groups: list(api, kind::OPERATOR_GROUP, "").await?,
            settings: list(api, kind::OLM_CONFIG, "").await?,
        })
    }
}

async fn list<K: OwnResource>(api: &Api, kind: Kind, selector: &str) -> Result<Vec<Parsed<K>>> {
    let mut all = Vec::new();
    let mut keep = |object| all.push(Parsed::read(object));
    optional(api.each(&kind.id("", ""), selector, &mut keep).await)?;
    Ok(all)
}
