//! Puts the certificate that an install issues in the place of those that the manifests make.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::pool::{Item, Pool};
use crate::api::kind;
use crate::content::document::Severity;
use crate::json::Json;
use crate::render::names;

/// The ports at which webhooks are called, by Service.
pub type Called = BTreeMap<String, BTreeSet<i64>>;

const CERT_MANAGER: &str = "cert-manager.io";
const SELF_MANAGED: &str = "serves webhooks with a certificate that the operator makes and injects \
    itself. In a bundle the webhooks get other names and another certificate, so they would fail. \
    Subscribe to the chart as it is, or render it with certificates from cert-manager";
const VOLUMES: &str = "/spec/template/spec/volumes";

/// Wherever a webhook server mounts a certificate that the manifests made for it, it gets the one
/// that an install issues.
pub fn replace<'a>(pool: &mut Pool, servers: impl Iterator<Item = &'a mut Item>, called: &Called) {
    let servers: Vec<_> = servers.collect();
    let for_webhooks = pool.take(|item| services_of(item).any(|name| called.contains_key(name)));
    // Such as the one for metrics. Without any, the server's pods would never start.
    let is_served = |service: &&Item| servers.iter().any(|server| service.selects(server));
    let served: BTreeSet<String> =
        pool.items.iter().filter(is_served).map(|service| service.name().into()).collect();
    let for_others = pool.take(|item| {
        services_of(item).any(|name| served.contains(name))
            && servers.iter().any(|server| mounts(server, secret_of(item)))
    });
    let certificates = || for_webhooks.iter().chain(&for_others);
    let mut secrets: BTreeSet<String> = certificates().map(|it| secret_of(it).into()).collect();
    let is_pair = |it: &&Item| it.is(kind::SECRET) && !it.value["data"]["tls.key"].is_null();
    if for_webhooks.is_empty() {
        secrets.extend(pool.items.iter().filter(is_pair).map(|it| it.name().into()));
    }
    let mut replaced = BTreeSet::new();
    let is_issued_by_manifests = !for_webhooks.is_empty();
    let mut unserved = Vec::new();
    for server in servers {
        let mut volumes = server.value.items(VOLUMES).iter();
        if !is_issued_by_manifests
            && !volumes.any(|it| secrets.contains(it.text("/secret/secretName")))
        {
            unserved.push(server.place.fatal(format!("{server} {SELF_MANAGED}")));
        }
        let issued = names::certificate(server.name());
        for volume in server.value.items_mut(VOLUMES) {
            if let Some(name) = secrets.get(volume.text("/secret/secretName")) {
                redirect(volume, &issued);
                replaced.insert(name.as_str());
            }
        }
    }
    if pool.items.iter().any(may_rewrite_webhooks) {
        pool.faults.extend(unserved);
    }
    let remaining =
        pool.items.iter().map(|item| issuer_of(item).to_owned()).collect::<BTreeSet<_>>();
    let spent = pool.take(|item| {
        let is_idle = certificates().any(|it| issuer_of(it) == item.name())
            && !remaining.contains(item.name());
        (item.is(kind::SECRET) && replaced.contains(item.name()))
            || (item.group() == CERT_MANAGER && item.kind() == "Issuer" && is_idle)
    });
    for item in for_webhooks.iter().chain(&spent) {
        pool.warn(item, "is not needed: an install issues the webhooks' certificate");
    }
    for item in &for_others {
        pool.leave_out(item, "its volume gets the webhooks' certificate, which has another name");
    }
}

/// Names the Secrets that cert-manager would have made, and that nothing makes now.
pub fn name_missing(pool: &mut Pool, deployments: &[Item]) {
    let certificates = pool.items.iter().filter(|item| item.group() == CERT_MANAGER);
    let secrets: BTreeSet<String> = certificates.map(|item| secret_of(item).into()).collect();
    for deployment in deployments {
        for secret in secrets.iter().filter(|secret| mounts(deployment, secret)) {
            let what = format!("will wait for the Secret {secret}, as its Certificate is left out");
            pool.say(deployment, Severity::Invalid, &what);
        }
    }
}

/// Whether `role` names the right to put a CA into webhook configurations.
fn may_rewrite_webhooks(role: &Item) -> bool {
    role.value.items("/rules").iter().any(|rule| {
        rule.items("/resources").iter().any(|it| it.text("").ends_with("webhookconfigurations"))
            && rule.items("/verbs").iter().any(|it| ["patch", "update", "*"].contains(&it.text("")))
    })
}

fn redirect(volume: &mut Value, issued: &str) {
    volume.set("/secret/secretName", issued);
    for item in volume.items_mut("/secret/items").iter_mut().filter(|it| it["key"] == "ca.crt") {
        item.set("/key", "olmCAKey");
    }
}

/// The Services that a Certificate is for.
fn services_of(item: &Item) -> impl Iterator<Item = &str> {
    let hosts = item.value.items("/spec/dnsNames").iter().filter(|_| item.group() == CERT_MANAGER);
    hosts.filter_map(|host| host.text("").split('.').next())
}

fn secret_of(certificate: &Item) -> &str {
    certificate.value.text("/spec/secretName")
}

fn issuer_of(certificate: &Item) -> &str {
    certificate.value.text("/spec/issuerRef/name")
}

/// Whether the pods of `deployment` cannot start without `secret`.
fn mounts(deployment: &Item, secret: &str) -> bool {
    let mut sources = deployment.value.items(VOLUMES).iter().map(|volume| &volume["secret"]);
    sources.any(|source| source["secretName"] == secret && source["optional"] != true)
}
