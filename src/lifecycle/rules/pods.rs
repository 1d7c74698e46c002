//! What an operator's pod says of itself.

use serde_json::Value;

use crate::json::Json;
use crate::render::CONDITION_VARIABLE;

/// The CSV that `pod` was made for. Selectors cannot tell: many operators use the same one.
pub fn csv_of(pod: &Value) -> Option<&str> {
    let mut variables = pod.items("/spec/containers/0/env").iter();
    variables.find(|variable| variable["name"] == CONDITION_VARIABLE)?["value"].as_str()
}

/// What ails `pod`, in words that stay the same from look to look, and whether it keeps exiting.
pub fn trouble(pod: &Value) -> Option<(String, bool)> {
    let first_line = |text: &str| {
        text.lines()
            .next()
            .map(|line| format!(": {:.300}", line.trim_end_matches('.')))
            .unwrap_or_default()
    };
    let containers = pod
        .items("/status/initContainerStatuses")
        .iter()
        .chain(pod.items("/status/containerStatuses"));
    for container in containers.filter(|container| container["ready"] != true) {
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
