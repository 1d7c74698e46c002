//! The admin's own check of a new version: a Job from a CronJob, and a chart's tests. Both run as a
//! chart's hooks do, and so once, whenever the controller is killed.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::api::{Problem, Reason, kind, labels};
use crate::digest;
use crate::json::Json;
use crate::lifecycle::chart::hooks;
use crate::lifecycle::csv::writer::Writer;
use crate::lifecycle::install::subject::Subject;
use crate::lifecycle::{Catch, Flow, Policy, Verification, Verify};
use crate::render::chart::hooks::Event;
use crate::render::{Object, Part};

pub enum Check {
    /// Or none is asked for.
    Passed,
    Pending,
    Failed(String),
}

pub fn run(
    subject: &Subject,
    writer: &mut Writer,
    (verification, policy): (&Verification, &Verify),
    tests: &[Arc<Object>],
) -> Flow<Check> {
    let mut objects = if policy.chart_tests { tests.to_vec() } else { Vec::new() };
    if let Some(name) = &policy.cron_job {
        let id = kind::CRON_JOB.id(&subject.key.namespace, name);
        let Some(cron_job) = subject.watch(&id)? else {
            writer.warn([format!("The verdict waits for {id}, which does not exist. Create it.")]);
            return Ok(Check::Pending);
        };
        objects.push(Arc::new(job(subject, name, cron_job)));
    }
    // They stay for as long as the version is unproven, so that their logs can be read.
    writer.tally.wanted.extend(objects.iter().map(|object| object.id.clone()));
    let names = Vec::from_iter(objects.iter().map(|object| &object.id.name));
    let occasion =
        format!("verify {}", digest::short(json!([verification.since, names]).to_string()));
    let timeout = Policy::timeout_of(subject.policy.as_deref());
    Ok(match hooks::run(subject, writer, &objects, (&occasion, Event::Test)).or_fail()? {
        Ok(None) => Check::Passed,
        Ok(Some(Problem { reason: Reason::HookFailed, message })) => Check::Failed(message),
        Ok(Some(Problem { message, .. })) if subject.age(&verification.since) >= timeout => {
            Check::Failed(format!(
                "Its check has not ended within {}s. {message}",
                timeout.as_secs()
            ))
        }
        Ok(Some(_)) => Check::Pending,
        // The operator is as ready as it was.
        Err(error) => {
            subject.wake_in(policy.grace());
            writer.warn([format!("The verdict waits for its check: {error}; trying again.")]);
            Check::Pending
        }
    })
}

fn job(subject: &Subject, name: &str, cron_job: &Value) -> Object {
    let name = format!("{name:.40}-verify-{:.6}", digest::short(&subject.key.package));
    let template = cron_job.at("/spec/jobTemplate");
    let marks = ["labels", "annotations"].map(|it| (it, template["metadata"][it].clone()));
    let marks = Value::from_iter(marks.into_iter().filter(|(_, map)| map.is_object()));
    let body = json!({"metadata": marks, "spec": template["spec"]});
    let mut job = Object::new(kind::JOB.id(&subject.key.namespace, &name), Part::Hook, body);
    job.body.unset("/spec/ttlSecondsAfterFinished");
    job.annotate(labels::HELM_HOOK, &Event::Test.to_string());
    job
}
