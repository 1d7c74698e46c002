//! Puts a bundle through the checks that the controller makes before it installs one.

use std::collections::BTreeSet;

use super::refusals;
use crate::api::Config;
use crate::content::bundle::Bundle;
use crate::content::reference::Mirrors;
use crate::lifecycle::check_spec;
use crate::render::{self, Content, Scope, Site, Targets};

const HOME: &str = "operators";

/// Whether no cluster can install it any more. Catalogs still list such bundles, for their upgrade paths.
pub fn is_retired(bundle: &Bundle) -> bool {
    bundle.objects.iter().any(|it| it["apiVersion"] == "apiextensions.k8s.io/v1beta1")
}

/// Why a cluster would refuse `bundle`, under some OperatorGroup that it claims to support.
pub fn check(bundle: &Bundle) -> Result<(), String> {
    let content = Content::of(bundle.clone());
    let csv = content.csv(HOME)?;
    let only =
        |names: &[&str]| Targets::Only(BTreeSet::from_iter(names.iter().map(|it| (*it).into())));
    let modes = [
        ("AllNamespaces", Targets::All),
        ("OwnNamespace", only(&[HOME])),
        ("SingleNamespace", only(&["one"])),
        ("MultiNamespace", only(&["one", "other"])),
    ];
    for (_, targets) in modes.into_iter().filter(|(mode, _)| csv.spec.supports(mode)) {
        let scope = &Scope::supposed(HOME, targets);
        check_spec(&csv.spec, scope).map_err(|problem| problem.message)?;
        let site = Site { scope, config: &Config::default(), mirrors: &Mirrors::default() };
        let objects = render::whole(&content, site, &|_| true)?.objects;
        [content.csv_object(scope, "", None)]
            .iter()
            .chain(&objects)
            .try_for_each(refusals::check)?;
    }
    Ok(())
}
