//! As whom each write is made, and how far what a tenant asks for may reach. A *tenant* installs under
//! an OperatorGroup with a ServiceAccount. The security page lists what Keelson does on its behalf.

use std::collections::BTreeSet;

use serde_json::Value;

use super::stored_objects::Reach;
use super::{account, scope};
use crate::json::Json;
use crate::lifecycle::{Account, Flow, Revision, Snapshot, View, gather};
use crate::render::rbac::rule;
use crate::render::{Part, Scope, Targets};

/// Past so many, an account has to hold a right across the cluster.
const MAX_NAMESPACES_ASKED: usize = 50;

/// A tenant's account cannot be given the right to write some CRDs and not others, so Keelson does
/// that for it, but only for `global` content, which admins provide.
pub fn is_written_by_keelson(part: Part, global: bool) -> bool {
    match part {
        Part::Crd | Part::Aggregated => global,
        Part::Condition | Part::Copy => true,
        _ => false,
    }
}

/// As whom `part` is written under a group with this `account`. None is Keelson itself.
pub fn identity(
    namespace: &str,
    account: Option<&str>,
    part: Part,
    global: bool,
) -> Option<Account> {
    let name = account.filter(|_| !is_written_by_keelson(part, global))?;
    Some(Account { namespace: namespace.into(), name: name.into() })
}

/// Whether an admin stands behind what runs in `namespace`: its content is from a global catalog, or
/// only admins can install there.
pub fn is_vouched_for(view: &View, namespace: &str, revision: Option<&Revision>) -> bool {
    let mut groups = view.groups.within(namespace).peekable();
    revision.is_some_and(Revision::is_global)
        || (groups.peek().is_some() && groups.all(|group| group.account().is_none()))
}

/// Whether `account` could itself change the objects of `crd` in each of `namespaces`, and so may
/// accept harm to them. The empty one stands for cluster-scoped objects.
pub fn may_change_objects(
    snapshot: &Snapshot,
    account: &Account,
    crd: &Value,
    namespaces: &BTreeSet<&str>,
) -> Flow<bool> {
    let may = |namespace: &str| {
        let held = account::held(snapshot, account, namespace, &|_| true)?;
        let (group, plural) = (crd.text("/spec/group"), crd.text("/spec/names/plural"));
        let holds = |verb: &&str| held.lacks(&[rule(group, plural, &[verb])]).is_empty();
        Ok(["patch", "update", "delete"].iter().any(holds))
    };
    Ok(may("")?
        || (namespaces.len() <= MAX_NAMESPACES_ASKED
            && !gather(namespaces.iter().map(|it| may(it)))?.contains(&false)))
}

/// That of an install in `namespace`. Whoever can preview a plan can read everything.
pub fn reach(snapshot: &Snapshot, namespace: &str) -> Reach {
    let mut names = BTreeSet::from([namespace.to_owned()]);
    match scope::of(snapshot, namespace) {
        _ if snapshot.is_preview() => return Reach::All,
        Ok(Scope { targets: Targets::All, service_account: None, .. }) => return Reach::All,
        Ok(Scope { targets: Targets::Only(targets), service_account, .. }) => {
            names.extend(targets.into_iter().chain(service_account.is_none().then(String::new)));
        }
        _ => {}
    }
    Reach::Only(names)
}
