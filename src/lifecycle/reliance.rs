//! Whether one installed operator needs another, which decides what an uninstall may remove.

use crate::content::catalog::{Entry, Requirement};

/// Whether `provider` meets a requirement of `user` that none of `stand_ins` does.
pub fn is_sole_provider<'a>(
    provider: &Entry,
    user: &Entry,
    stand_ins: impl Iterator<Item = &'a Entry> + Clone,
) -> bool {
    user.requires.iter().any(|requirement| {
        meets(provider, requirement) == Some(true)
            && !stand_ins.clone().any(|other| meets(other, requirement) == Some(true))
    })
}

/// A label or a constraint is taken to mean any operator, so that none that is needed is removed.
pub fn may_need(user: &Entry, provider: &Entry) -> bool {
    user.requires.iter().any(|requirement| meets(provider, requirement) != Some(false))
}

/// None for a label or a constraint.
fn meets(provider: &Entry, requirement: &Requirement) -> Option<bool> {
    match requirement {
        Requirement::Package { name, .. } => Some(**name == *provider.package),
        Requirement::Api(api) => Some(provider.owns.contains(api) || provider.ships.contains(api)),
        _ => None,
    }
}
