//! Comes to a verdict on the current revision.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::check::{self, Check};
use super::evidence;
use crate::concealed::Concealed;
use crate::lifecycle::csv::writer::Writer;
use crate::lifecycle::install::subject::Subject;
use crate::lifecycle::survey::Survey;
use crate::lifecycle::{
    Catch, Flow, Judgement, Look, Regression, Revision, Roll, Tally, Transition, Verification,
    Verify, fingerprint,
};
use crate::render::Object;

/// Custom resources and pods are not watched.
const SLOWEST_LOOK: Duration = Duration::from_secs(60);

/// What the walk knows of the current revision.
pub struct Installed<'a> {
    pub is_healthy: bool,
    pub definitions: &'a [Arc<Object>],
    /// A chart's test hooks.
    pub tests: &'a [Arc<Object>],
    pub concealed: &'a Concealed,
}

pub fn judge(subject: &Subject, writer: &mut Writer, installed: &Installed) -> Flow<()> {
    let (record, now) = (&subject.record, subject.clock.elapsed);
    let current = record.current.as_ref().filter(|_| record.target.is_none());
    let Some((revision, policy)) = current.zip(super::policy(subject)) else { return Ok(()) };
    writer.warn(idle_settings(&policy, installed, record.verification.as_ref()));
    let Some(verification) = record.unproven() else { return Ok(()) };
    let check = check::run(subject, writer, (verification, &policy), installed.tests)?;
    let left = policy.period.saturating_sub(subject.age(&verification.since));
    if !left.is_zero() && !matches!(check, Check::Failed(_)) {
        subject.wake_in(left.min(SLOWEST_LOOK));
        return Ok(());
    }
    let spec = subject.subscription.map(|it| it.metadata.generation);
    let about = fingerprint((verification.since.0, &revision.content, spec));
    let earlier = subject.memory().look.clone().filter(|look| look.subject == about);
    let look = match earlier {
        Some(look) if now < look.next => look,
        earlier => {
            let case = Case { revision, verification, policy: &policy, installed, check };
            let look = || case.look(subject, writer, about, earlier.as_ref());
            let (look, judgement) = subject.conclude("look", look)?;
            judgement.map_or(Ok(()), |it| subject.transit(Transition::Judge(it)))?;
            subject.memory().look = Some(look.clone());
            look
        }
    };
    subject.wake_in(look.next.saturating_sub(now));
    writer.warn(look.trouble);
    Ok(())
}

/// A slip in these would leave objects unwatched, and nobody the wiser.
fn idle_settings(
    policy: &Verify,
    installed: &Installed,
    latest: Option<&Verification>,
) -> Vec<String> {
    let is_defined = |kind: &str| {
        let mut kinds = installed.definitions.iter().map(|it| &it.body["spec"]["names"]["kind"]);
        kinds.any(|it| it.as_str().is_some_and(|it| it.eq_ignore_ascii_case(kind.trim())))
    };
    let unknown = policy.rules.iter().filter(|rule| !is_defined(&rule.kind)).map(|rule| {
        format!(
            "spec.upgrade.verify.healthy names {:.100}, which is no kind of this operator.",
            rule.kind
        )
    });
    let untested = "spec.upgrade.verify.chartTests is set, but this version has no test hooks.";
    let is_unmet = |it: &Verification| it.from.is_some() && it.watched == 0;
    let unmet =
        "No object met spec.upgrade.verify.healthy before the last upgrade, so none was watched.";
    unknown
        .chain((!policy.rules.is_empty() && latest.is_some_and(is_unmet)).then(|| unmet.into()))
        .chain((policy.chart_tests && installed.tests.is_empty()).then(|| untested.into()))
        .collect()
}

struct Case<'a> {
    revision: &'a Revision,
    verification: &'a Verification,
    policy: &'a Verify,
    installed: &'a Installed<'a>,
    check: Check,
}

impl Case<'_> {
    fn look(
        &self,
        subject: &Subject,
        writer: &Writer,
        about: u64,
        earlier: Option<&Look>,
    ) -> Flow<(Look, Option<Judgement>)> {
        let Self { revision, verification, policy, installed, .. } = *self;
        let (known, blank) = (verification.regression.as_ref(), Regression::default());
        let before = known.unwrap_or(&blank);
        let find = || {
            let survey = Survey {
                concealed: installed.concealed.clone(),
                baseline: Some(verification.baseline.clone()),
                regressed: before.objects.clone(),
                since: Some(verification.since.clone()),
                ..evidence::survey(subject, writer.scope, revision, policy)
            };
            let of = (revision, verification);
            let ailment = evidence::ailment(subject, of, policy.period, installed.is_healthy)?;
            Ok((subject.survey(survey)?, ailment.map(|it| installed.concealed.hide_in(&it))))
        };
        let found = find().or_fail()?;
        let overdue = subject.age(&verification.since).saturating_sub(policy.period);
        let pause = (overdue / 10).clamp(policy.grace(), SLOWEST_LOOK).max(subject.facts.spent * 5);
        let mut look = Look {
            subject: about,
            next: subject.clock.elapsed + pause,
            failing: BTreeSet::new(),
            is_operator_ailing: false,
            is_in_doubt: false,
            trouble: None,
        };
        let (sightings, ailment) = match found {
            Ok(found) => found,
            Err(error) => {
                look.trouble = Some(format!("The verdict waits: {error}; trying again."));
                return Ok((look, None));
            }
        };
        let regression = Regression {
            objects: Roll::of(&sightings.objects),
            named: sightings.named.clone(),
            operator: ailment.or(sightings.unreadable.clone()),
            check: if let Check::Failed(why) = &self.check { Some(why.clone()) } else { None },
        };
        look.failing = sightings.objects.keys().copied().collect();
        look.is_operator_ailing = regression.operator.is_some();

        let on_record = before.objects.objects();
        let was_failing =
            |id| on_record.contains_key(id) || earlier.is_some_and(|it| it.failing.contains(id));
        let was_ailing =
            before.operator.is_some() || earlier.is_some_and(|it| it.is_operator_ailing);
        if look.failing.iter().any(was_failing)
            || (look.is_operator_ailing && was_ailing)
            || regression.check.is_some()
        {
            // Messages often have a time or a request's id in them, which is not worth a write.
            let gist =
                |it: &Regression| (it.objects.clone(), it.operator.is_some(), it.check.is_some());
            let is_news = known.map(gist) != Some(gist(&regression));
            return Ok((look, is_news.then_some(Judgement::Regressed(regression))));
        }
        // Among thousands some object is always in a blip, so a second set of new ones is let pass.
        look.is_in_doubt = !look.failing.is_empty();
        let passes = (!look.is_in_doubt || earlier.is_some_and(|it| it.is_in_doubt))
            && !look.is_operator_ailing
            && installed.is_healthy
            && matches!(self.check, Check::Passed);
        let tally = Tally {
            excluded: verification.watched.saturating_sub(sightings.unchanged),
            already_failing: sightings.already_failing,
            is_checked: policy.has_check(!installed.tests.is_empty()),
        };
        Ok((look, passes.then_some(Judgement::Passed(tally))))
    }
}
