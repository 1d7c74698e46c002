//! What an operator's pod says of itself.

use serde_json::Value;

use crate::json::Json;
use crate::render::CONDITION_VARIABLE;

/// The CSV that `pod` was made for. Selectors cannot tell: many operators use the same one.
pub fn csv_of(pod: &Value) -> Option<&str> {
    let mut variables = pod.items("/spec/containers/0/env").iter();
    variables.find(|variable| variable["name"] == CONDITION_VARIABLE)?["value"].as_str()
}

fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    pod.items("/status/initContainerStatuses").iter().chain(pod.items("/status/containerStatuses"))
}

pub fn is_ready(pod: &Value) -> bool {
    containers(pod).next().is_some() && containers(pod).all(|container| container["ready"] == true)
}

/// Whether the operator's own program is why `pod` is not ready: a container has exited, or all
/// have started. Otherwise it lacks an image, a node or its config.
pub fn has_had_its_chance(pod: &Value) -> bool {
    let has = |container: &Value, state: &str| container.pointer(state).is_some();
    let unready = || containers(pod).filter(|container| container["ready"] != true);
    let is_blocked =
        |it: &Value| !["", "PodInitializing"].contains(&it.text("/state/waiting/reason"));
    unready().any(|it| has(it, "/state/terminated") || has(it, "/lastState/terminated"))
        || (unready().any(|it| has(it, "/state/running")) && !unready().any(is_blocked))
}

/// What ails `pod`, in words that stay the same from look to look, and whether it keeps exiting.
pub fn trouble(pod: &Value) -> Option<(String, bool)> {
    let first_line = |text: &str| {
        text.lines()
            .next()
            .map(|line| format!(": {:.300}", line.trim_end_matches('.')))
            .unwrap_or_default()
    };
    for container in containers(pod).filter(|container| container["ready"] != true) {
        let (name, waiting) = (container.text("/name"), container.at("/state/waiting"));
        if let Some(end) =
            container.pointer("/state/terminated").or(container.pointer("/lastState/terminated"))
        {
            let (code, reason, said) =
                (&end["exitCode"], end.text("/reason"), first_line(end.text("/message")));
            return Some((
                format!("container {name} exits with code {code} ({reason}){said}"),
                true,
            ));
        }
        match waiting.text("/reason") {
            "" | "ContainerCreating" | "PodInitializing" => {}
            "ErrImagePull" | "ImagePullBackOff" => {
                return Some((
                    format!("image {} cannot be pulled", container.text("/image")),
                    false,
                ));
            }
            reason => {
                return Some((
                    format!(
                        "container {name} cannot start ({reason}){}",
                        first_line(waiting.text("/message"))
                    ),
                    false,
                ));
            }
        }
    }
    let unscheduled = pod
        .items("/status/conditions")
        .iter()
        .find(|c| c["type"] == "PodScheduled" && c["status"] == "False")?;
    Some((
        format!("its pod cannot be scheduled{}", first_line(unscheduled.text("/message"))),
        false,
    ))
}
