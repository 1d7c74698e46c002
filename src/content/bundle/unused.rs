//! The parts of a bundle that an install does without. What cannot be read of them is left out.

use crate::content::document::Location;

/// These only describe the operator, or are taken from its catalog.
const CSV_FIELDS: [&str; 15] = [
    ".metadata.annotations.olm.properties",
    ".spec.annotations",
    ".spec.cleanup",
    ".spec.description",
    ".spec.displayName",
    ".spec.icon",
    ".spec.keywords",
    ".spec.labels",
    ".spec.links",
    ".spec.maintainers",
    ".spec.maturity",
    ".spec.provider",
    ".spec.relatedImages",
    ".spec.selector",
    ".spec.skips",
];
/// Likewise, of each API that the CSV lists.
const API_FIELDS: [&str; 6] = [
    "actionDescriptors",
    "description",
    "displayName",
    "resources",
    "specDescriptors",
    "statusDescriptors",
];

/// Whether `place` is in one of them. `csv` is where the CSV is.
pub fn holds(csv: &Location, place: &Location) -> bool {
    let describes_an_api = || {
        let lists = [".spec.customresourcedefinitions", ".spec.apiservicedefinitions"];
        lists.iter().any(|list| csv.at(list).holds(place))
            && API_FIELDS.iter().any(|name| place.field().contains(&format!("].{name}")))
    };
    // Dependencies are taken from the catalog too, unless the bundle is tried out with none.
    let is_extra = place.file.starts_with("metadata/")
        && !["annotations", "dependencies"]
            .iter()
            .any(|it| place.file.contains(it) || place.field().contains(it));
    is_extra || CSV_FIELDS.iter().any(|field| csv.at(field).holds(place)) || describes_an_api()
}
