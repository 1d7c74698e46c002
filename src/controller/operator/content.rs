//! Looks after the stored content of revisions: mends what is damaged, and removes what is left over.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{Pass, offers};
use crate::api::{Error, Result};
use crate::cluster::{Ledger, Packed, Revisions};
use crate::controller::Context;
use crate::lifecycle::Revision;

/// As long as a restore from a backup waits for a record.
const SWEEP_EVERY: Duration = super::restore::PATIENCE;

/// The content of `revision`. If it is missing or damaged, the catalog may still have the very same.
pub async fn of(pass: &Pass<'_>, revision: &Revision) -> Result<Packed> {
    let revisions = &pass.context.revisions;
    let error = match revisions.get(&revision.content).await {
        Err(error) if error.is_not_found() => error,
        other => return other,
    };
    if let Some(packed) = from_catalog(pass, revision).await {
        if !pass.context.is_preview() {
            revisions.put(&packed).await?;
            tracing::warn!(%error, "stored the revision again, from its catalog");
        }
        return Ok(packed);
    }
    let (csv, remedy) = (revision.csv(), Ledger::remedy(pass.key));
    let message = format!("{error}, and the catalog does not supply the same {csv}. {remedy}");
    Err(Error { message, ..error })
}

async fn from_catalog(pass: &Pass<'_>, revision: &Revision) -> Option<Packed> {
    let offer = offers::own(pass.context, pass.policy.as_ref()?).ok()?;
    let entry = offer.snapshot.entry(&pass.key.package, revision.csv())?;
    let fetched = offer.fetch(pass.context, entry).await.ok()?;
    Some(fetched.packed).filter(|packed| packed.digest == revision.content)
}

/// Removes content that no record has named for a while. Content is stored before its plan starts,
/// so some is left if Keelson is killed in between and the plan then lapses.
pub async fn sweep(context: &Context) {
    let mut suspects = BTreeSet::new();
    loop {
        let mut unnamed = context.revisions.stored();
        for install in context.ledger.peek_all() {
            for digest in install.contents() {
                unnamed.remove(Revisions::key(digest));
            }
        }
        let strays = BTreeSet::from_iter(unnamed.intersection(&suspects).cloned());
        if !strays.is_empty()
            && let Err(error) = remove(context, strays).await
        {
            tracing::warn!(%error, "unused revisions stay for now");
        }
        suspects = unnamed;
        tokio::time::sleep(SWEEP_EVERY).await;
    }
}

async fn remove(context: &Context, mut strays: BTreeSet<String>) -> Result<()> {
    let _claiming = context.operators.claiming.lock().await;
    for digest in context.ledger.contents_now().await? {
        strays.remove(Revisions::key(&digest));
    }
    for stray in strays {
        context.revisions.delete(&stray).await?;
    }
    Ok(())
}
