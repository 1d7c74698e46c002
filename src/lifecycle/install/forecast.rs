//! Examines an install for another version of Kubernetes.

use semver::Version;

use super::content;
use super::subject::Subject;
use crate::compare::kubernetes::{self, Evidence, Leap, Source, Weight};
use crate::content::version::Range;
use crate::json::Json;
use crate::lifecycle::chart::rendering;
use crate::lifecycle::{Catch, Flow, Notice, Packed, Revision, scope};
use crate::render::chart::{Refusal, hooks};

/// Returns whether the pass should go on to plan an upgrade.
pub fn examine(subject: &Subject) -> Flow<bool> {
    let current = subject.record.current.as_ref().filter(|_| subject.record.target.is_none());
    let Some((forecast, revision)) = subject.options.forecast.zip(current) else { return Ok(true) };
    let evidence = subject
        .conclude(("forecast", &revision.content), || evidence(subject, revision, forecast.leap))?;
    let blocks = evidence.iter().any(|it| it.weight == Weight::Blocks);
    subject.notice(Notice::Examined(evidence));
    Ok(blocks && forecast.upgrades)
}

fn evidence(subject: &Subject, revision: &Revision, leap: Leap) -> Flow<Vec<Evidence>> {
    let packed = content::of(subject, revision)?;
    let bundle = subject.unpack(packed)?.bundle;
    let (mut all, mut objects) =
        (kubernetes::declared(&bundle.csv, &bundle.properties, leap), bundle.objects);
    if revision.is_chart() {
        let (evidence, rendered) = of_chart(subject, (revision, packed), leap)?;
        all.push(evidence);
        // What is installed stays until the next plan, which would have the others.
        objects.extend(
            rendered
                .map(|it| subject.unpack(&it))
                .transpose()?
                .into_iter()
                .flat_map(|it| it.bundle.objects),
        );
        objects.retain(hooks::is_used);
    }
    all.extend(kubernetes::removed_apis(&bundle.csv, &objects, leap));
    all.sort_by_key(|it| std::cmp::Reverse(it.weight));
    Ok(all)
}

/// Helm itself holds a chart to its `kubeVersion`.
fn of_chart(
    subject: &Subject,
    (revision, packed): (&Revision, &Packed),
    leap: Leap,
) -> Flow<(Evidence, Option<Packed>)> {
    let (chart, to) = (rendering::chart_in(subject, packed)?, leap.to);
    let render = |kubernetes: Option<[u64; 2]>| {
        let (of, scope) = (
            (&subject.record.record, subject.policy.as_deref()),
            scope::of(subject, &subject.key.namespace)?,
        );
        rendering::for_kubernetes(subject, of, &scope, (&chart, revision.version()), kubernetes)
    };
    let says = |weight, message| Source::ChartRendering.says(weight, message);
    let doubt = |why: &str| {
        Ok((says(Weight::Remark, format!("Its chart was not tried for 1.{to}: {why}")), None))
    };
    match render(Some([to, leap.patch])).or_wait()? {
        Err(problem) => doubt(&problem.message),
        Ok(Err(Refusal::Lacks(apis))) => doubt(&rendering::waiting_for(&apis).message),
        Ok(Err(Refusal::Fault(why))) if render(None)?.is_err() => {
            doubt(&format!("it fails for this cluster too: {why}"))
        }
        Ok(Err(Refusal::Fault(why))) => {
            Ok((says(Weight::Blocks, format!("Its chart does not render for 1.{to}: {why}")), None))
        }
        Ok(Ok(rendered)) => {
            let range = chart.metadata.text("/kubeVersion");
            let evidence =
                match Range::parse(range).is_ok_and(|it| !it.matches(&Version::new(1, 999, 0))) {
                    true => says(
                        Weight::Declared,
                        format!("Its chart declares {range:.100}, and renders for 1.{to}."),
                    ),
                    false => says(
                        Weight::Remark,
                        format!("Its chart renders for 1.{to}, and names no highest version."),
                    ),
                };
            Ok((evidence, Some(rendered)))
        }
    }
}
