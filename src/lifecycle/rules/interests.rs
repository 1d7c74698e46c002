//! What makes one install matter to another: a package, an API or an object that both provide or
//! need. Installs are filed under these, so that a plan looks at, waits for and locks out only those.

use crate::content::catalog::{Entry, Requirement};
use crate::content::property::Gvk;
use crate::lifecycle::{Claim, Revision, Topic};

fn of_api(api: &Gvk) -> Topic {
    Topic::interest(&api.group, &api.kind)
}

pub fn of_requirements(entry: &Entry) -> impl Iterator<Item = Topic> {
    entry.requires.iter().map(|requirement| match requirement {
        Requirement::Package { name, .. } => Topic::interest("", name),
        Requirement::Api(needed) => of_api(needed),
        _ => Topic::CONSTRAINED,
    })
}

pub fn of_entry(entry: &Entry) -> impl Iterator<Item = Topic> {
    let provides = entry.owns.iter().chain(&*entry.ships).map(of_api);
    provides.chain([Topic::interest("", &entry.package)]).chain(of_requirements(entry))
}

/// Webhooks clash by a name that is not their object's.
pub fn of_claim(claim: &Claim) -> impl Iterator<Item = Topic> {
    let name = claim.exclusive.as_ref().filter(|_| claim.object.is_webhook());
    [Topic::claim(&claim.object)].into_iter().chain(name.map(|name| Topic::interest("/", name)))
}

pub fn of_revision(revision: &Revision) -> Vec<Topic> {
    let claims = revision.claims.iter().flat_map(of_claim);
    of_entry(&Entry::of(&revision.outline)).chain(claims).collect()
}
