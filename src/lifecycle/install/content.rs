//! The stored content of revisions: reading it, mending it, and rendering it for a plan.

use std::sync::Arc;

use super::subject::Subject;
use crate::api::{Config, Csv, Error, ErrorKind, Time, optional};
use crate::content::bundle::Bundle;
use crate::content::property::Gvk;
use crate::lifecycle::plan::catalogs;
use crate::lifecycle::{
    Address, Catch, Claim, Draft, Flow, KeptValues, Notice, Packed, Revision, Snapshot, Write,
    claims, outline, record_id, remedy_for_loss,
};
use crate::render::chart::Rendition;
use crate::render::{self, Rendered, Scope, Site};

/// The content of `revision`. If it is missing or damaged, the catalog may still have the very same.
pub fn of<'a>(subject: &Subject<'a>, revision: &Revision) -> Flow<&'a Packed> {
    let (draft, csv) = (subject.draft, revision.csv());
    let error = match draft.stored(&revision.content).or_fail()? {
        Err(error) if error.is_not_found() => error,
        other => return Ok(other?),
    };
    let listed = subject.policy.as_ref().map(|policy| catalogs::own_bundle(draft, policy, csv));
    let packed = listed.transpose()?.flatten().and_then(|fetched| fetched.packed());
    let Some(packed) = packed.filter(|packed| packed.digest == revision.content) else {
        let remedy = remedy_for_loss(&record_id(subject.key));
        let message = format!("{error}, and the catalog does not supply the same {csv}. {remedy}");
        return Err(Error { kind: ErrorKind::Unreadable, message, ..error }.into());
    };
    let notices =
        vec![Notice::Trouble(format!("stored the revision again, from its catalog: {error}"))];
    draft.write([Write { notices, ..Write::store(packed, false) }]).map(|()| packed)
}

/// Writes `packed` again if any part of it has been deleted.
pub fn restore(draft: &Draft, packed: &Packed) -> Flow<()> {
    let mut parts = (0..packed.parts()).map(|index| Packed::part_id(&packed.digest, index));
    draft.write(parts.any(|id| draft.live(&id).is_none()).then(|| Write::store(packed, true)))
}

/// Every object of a revision, with placeholders for certificates.
pub struct Rendering {
    pub csv: Arc<Csv>,
    pub rendered: Arc<Rendered>,
    outline: Bundle,
    claims: Vec<Claim>,
    chart: Option<Rendition>,
}

impl Rendering {
    pub fn revision(&self, packed: &Packed, since: Time) -> Revision {
        let (outline, claims) = (self.outline.clone(), self.claims.clone());
        Revision {
            outline,
            content: packed.digest.clone(),
            origin: None,
            claims,
            since,
            crds_left: Vec::new(),
            is_upgrade: false,
            partners: Vec::new(),
            chart: self.chart.clone(),
            kept_values: KeptValues::default(),
        }
    }
}

/// The error says what is wrong with the bundle.
pub fn render(
    snapshot: &Snapshot,
    packed: &Packed,
    scope: &Scope,
    config: Config,
) -> Flow<Result<Arc<Rendering>, String>> {
    snapshot.reserve(packed)?;
    let inputs = (packed.clone(), scope.clone(), config, snapshot.add_ons());
    let subject = (&packed.digest, &scope.namespace);
    Ok(snapshot.memo.get(subject, inputs, |(packed, scope, config, add_ons)| {
        let content = packed.unpack()?;
        let site = Site { scope, config, mirrors: &snapshot.options.mirrors };
        let rendering = content.csv(&scope.namespace).and_then(|csv| {
            let rendered = render::whole(&content, site, &|api: &Gvk| add_ons.contains(api))?;
            let chart = content.chart.as_ref().map(|source| source.rendition.clone());
            let claims = claims::of(&csv, &rendered.objects, chart.is_some());
            let (outline, rendered) = (outline::of_bundle(&content.bundle, &csv), rendered.into());
            Ok(Arc::new(Rendering { csv: csv.into(), rendered, outline, claims, chart }))
        });
        let name = &content.bundle.name;
        Ok::<_, Error>(rendering.map_err(|fault| format!("{name} cannot be installed. {fault}")))
    })?)
}

/// The objects of `revision`, as far as they can still be rendered.
pub fn rendered(
    snapshot: &Snapshot,
    revision: Option<&Revision>,
    scope: &Scope,
    config: Config,
) -> Flow<Arc<Rendered>> {
    let Some(revision) = revision else { return Ok(Arc::default()) };
    let packed = optional(snapshot.stored(&revision.content).or_fail()?)?;
    let rendering = packed.map(|packed| render(snapshot, packed, scope, config)).transpose()?;
    let rendered = rendering.and_then(Result::ok).map(|it| it.rendered.clone());
    Ok(with_values(snapshot, &rendered.unwrap_or_default(), revision))
}

/// `rendered`, with the values that its `revision` keeps.
pub fn with_values(
    snapshot: &Snapshot,
    rendered: &Arc<Rendered>,
    revision: &Revision,
) -> Arc<Rendered> {
    if revision.kept_values.is_empty() {
        return rendered.clone();
    }
    let inputs = (Address::of(rendered), revision.kept_values.clone());
    snapshot.memo.get(&revision.content, inputs, |(_, values)| {
        let mut rendered = Rendered::clone(rendered);
        rendered.objects.iter_mut().for_each(|object| values.put_on(object));
        Arc::new(rendered)
    })
}
