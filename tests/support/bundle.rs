//! Bundles for tests: built from nothing, or read from a folder. Each change gives a new bundle.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::object::append;
use super::{Crd, Object, merged, project};

/// Content by relative path.
pub type Files = BTreeMap<String, Vec<u8>>;

const ANNOTATIONS: &str = "metadata/annotations.yaml";
const PREFIX: &str = "operators.operatorframework.io.bundle";

#[derive(Clone)]
pub struct Bundle {
    /// Also the name of a built bundle's Deployment and ServiceAccount.
    pub package: String,
    pub version: String,
    /// The CSV's name.
    pub name: String,
    pub files: Files,
    /// The `ci.yaml` beside the folder that it was read from.
    pub(super) graph: Option<Vec<u8>>,
}

/// A path in the real data.
pub fn data(path: &str) -> PathBuf {
    let root = std::env::var_os("KEELSON_TEST_DATA");
    Path::new(&root.expect("this needs KEELSON_TEST_DATA")).join(path)
}

impl Bundle {
    /// One Deployment that may read ConfigMaps, for any install mode, in the channel `stable`.
    pub fn new(package: &str, version: &str) -> Self {
        let labels = json!({"app": package});
        let pod = json!({"serviceAccountName": package, "containers": [{"name": "operator"}]});
        let template = json!({"metadata": {"labels": labels}, "spec": pod});
        let deployment = json!({"selector": {"matchLabels": labels}, "template": template});
        let install = json!({"deployments": [{"name": package, "spec": deployment}]});
        let csv = json!({
            "apiVersion": "operators.coreos.com/v1alpha1",
            "kind": "ClusterServiceVersion",
            "spec": {"displayName": package, "install": {"strategy": "deployment", "spec": install}},
        });
        let annotations = json!({"annotations": {
            format!("{PREFIX}.mediatype.v1"): "registry+v1",
            format!("{PREFIX}.manifests.v1"): "manifests/",
            format!("{PREFIX}.metadata.v1"): "metadata/",
            format!("{PREFIX}.package.v1"): package,
        }});
        let empty = Self {
            package: package.into(),
            version: String::new(),
            name: String::new(),
            files: Files::new(),
            graph: None,
        };
        empty
            .file("manifests/operator.clusterserviceversion.yaml", &csv.to_string())
            .file(ANNOTATIONS, &annotations.to_string())
            .channels(&["stable"])
            .install_modes(&["OwnNamespace", "SingleNamespace", "MultiNamespace", "AllNamespaces"])
            .permits(json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}))
            .at(version)
    }

    /// One of the project's samples.
    pub fn sample(package: &str, version: &str) -> Self {
        Self::read(&project("bundles"), package, version)
    }

    /// A real bundle, byte for byte. The test's path must contain `real_data::`.
    pub fn real(package: &str, version: &str) -> Self {
        Self::read(&data("bundles"), package, version)
    }

    /// One end of a real upgrade, in the channel `stable` and with no edge to another.
    pub fn of_upgrade(package: &str, version: &str) -> Self {
        let roots = ["upgrades", "bundles"].map(data);
        let root = roots.iter().find(|root| root.join(package).join(version).is_dir());
        let bundle = Self::read(root.expect("the data has it"), package, version);
        let bundle = bundle.edit(|csv| csv["metadata"]["annotations"]["olm.skipRange"] = json!(""));
        Self {
            graph: None,
            ..bundle.channels(&["stable"]).spec(json!({"replaces": null, "skips": null}))
        }
    }

    /// The highest version of a package in the real data.
    pub fn newest(package: &str) -> Self {
        let entries = std::fs::read_dir(data("bundles").join(package));
        let entries = entries.expect("the data has the package").flatten();
        let versions = entries.filter_map(|it| it.file_name().to_str()?.parse().ok());
        let newest: Option<semver::Version> = versions.max();
        Self::real(package, &newest.expect("it has a version").to_string())
    }

    fn read(root: &Path, package: &str, version: &str) -> Self {
        let mut bundle = Self {
            package: package.into(),
            version: version.into(),
            name: String::new(),
            files: read_files(&root.join(package).join(version)),
            graph: std::fs::read(root.join(package).join("ci.yaml")).ok(),
        };
        bundle.name = bundle.csv().name().into();
        bundle
    }

    /// The same content as another version, with an image of its own and no edge to this one.
    pub fn at(&self, version: &str) -> Self {
        let name = format!("{}.v{version}", self.package);
        let image = format!("registry.example/{}:{}", self.package, version.replace('+', "_"));
        let bundle = self
            .edit(|csv| csv["metadata"]["name"] = json!(name))
            .spec(json!({"version": version, "replaces": null}))
            .container(json!({"image": image}));
        Self { version: version.into(), name, ..bundle }
    }

    /// The same content as a version that replaces this one.
    pub fn next(&self, version: &str) -> Self {
        self.at(version).spec(json!({"replaces": self.name}))
    }

    /// The very same CSV in another package.
    pub fn in_package(&self, package: &str) -> Self {
        let key = format!("{PREFIX}.package.v1");
        let bundle = self.edit_file(ANNOTATIONS, |file| file["annotations"][key] = json!(package));
        Self { package: package.into(), ..bundle }
    }

    /// The first is the default.
    pub fn channels(&self, channels: &[&str]) -> Self {
        self.edit_file(ANNOTATIONS, |file| {
            file["annotations"][format!("{PREFIX}.channels.v1")] = json!(channels.join(","));
            file["annotations"][format!("{PREFIX}.channel.default.v1")] = json!(channels.first());
        })
    }

    pub fn install_modes(&self, modes: &[&str]) -> Self {
        let modes = modes.iter().map(|it| json!({"type": it, "supported": true}));
        self.spec(json!({"installModes": modes.collect::<Value>()}))
    }

    /// Ships the CRD, in place of any of that name, and lists it as owned.
    pub fn owns(&self, crd: Crd) -> Self {
        self.ships(crd.0.clone()).edit(|csv| {
            let owned = &mut csv["spec"]["customresourcedefinitions"]["owned"];
            let others = owned.items().iter().filter(|it| it["name"] != crd.name());
            *owned = others.cloned().chain([crd.description()]).collect();
        })
    }

    /// Depends on whoever provides the CRD.
    pub fn requires(&self, crd: &Crd) -> Self {
        self.edit(|csv| {
            let required = &mut csv["spec"]["customresourcedefinitions"]["required"];
            append(required, crd.description());
        })
    }

    /// Depends on the other bundle's package.
    pub fn depends_on(&self, other: &Self, range: &str) -> Self {
        let value = json!({"packageName": other.package, "version": range});
        self.edit_file("metadata/dependencies.yaml", |file| {
            append(&mut file["dependencies"], json!({"type": "olm.package", "value": value}));
        })
    }

    /// Adds an object to `manifests/`, in place of any of that kind and name.
    pub fn ships(&self, object: Value) -> Self {
        let path = format!("manifests/{}_{}.yaml", object.name(), object["kind"].text());
        self.file(&path, &object.to_string())
    }

    /// Adds an RBAC rule to `permissions`.
    pub fn permits(&self, rule: Value) -> Self {
        self.add_rule("permissions", rule)
    }

    /// Adds an RBAC rule to `clusterPermissions`.
    pub fn permits_everywhere(&self, rule: Value) -> Self {
        self.add_rule("clusterPermissions", rule)
    }

    fn add_rule(&self, list: &str, rule: Value) -> Self {
        self.edit(|csv| {
            let list = &mut csv["spec"]["install"]["spec"][list];
            if !list.exists() {
                *list = json!([{"serviceAccountName": self.package}]);
            }
            append(&mut list[0]["rules"], rule);
        })
    }

    /// Merges `patch` into the CSV's spec.
    pub fn spec(&self, patch: Value) -> Self {
        self.merge("/spec", patch)
    }

    /// Merges `patch` into the first Deployment's spec.
    pub fn deployment(&self, patch: Value) -> Self {
        self.merge("/spec/install/spec/deployments/0/spec", patch)
    }

    /// Merges `patch` into the first container.
    pub fn container(&self, patch: Value) -> Self {
        self.merge("/spec/install/spec/deployments/0/spec/template/spec/containers/0", patch)
    }

    fn merge(&self, pointer: &str, patch: Value) -> Self {
        self.edit(|csv| {
            let part = csv.pointer_mut(pointer).expect("the CSV has that part");
            *part = merged(part.take(), patch);
        })
    }

    /// Any change to the CSV.
    pub fn edit(&self, edit: impl FnOnce(&mut Value)) -> Self {
        self.edit_file(self.csv_path(), edit)
    }

    /// Any change to a YAML file, which starts as `null` if it is new.
    pub fn edit_file(&self, path: &str, edit: impl FnOnce(&mut Value)) -> Self {
        let mut document = self.document(path);
        edit(&mut document);
        self.file(path, &document.to_string())
    }

    /// Adds or replaces a file.
    pub fn file(&self, path: &str, content: &str) -> Self {
        let mut bundle = self.clone();
        bundle.files.insert(path.into(), content.into());
        bundle
    }

    pub fn csv(&self) -> Value {
        self.document(self.csv_path())
    }

    /// The objects in `manifests/`.
    pub fn manifests(&self) -> Vec<Value> {
        let files = self.files.iter().filter(|(path, _)| path.starts_with("manifests/"));
        let read = |content: &[u8]| serde_json::from_slice(content).map(|it| vec![it]).ok();
        let documents = files
            .filter_map(|(_, it)| read(it).or_else(|| serde_saphyr::from_slice_multiple(it).ok()));
        documents.flatten().collect()
    }

    /// The images that its Deployments run.
    pub fn images(&self) -> Vec<String> {
        let csv = self.csv();
        let deployments = csv["spec"]["install"]["spec"]["deployments"].items().iter();
        let containers =
            deployments.flat_map(|it| it["spec"]["template"]["spec"]["containers"].items());
        containers.map(|it| it["image"].text().into()).collect()
    }

    pub fn csv_path(&self) -> &str {
        let named = |path: &&String| path.contains("clusterserviceversion");
        self.files.keys().find(named).expect("a file is named as the CSV")
    }

    fn document(&self, path: &str) -> Value {
        let Some(content) = self.files.get(path) else {
            return Value::Null;
        };
        let options =
            serde_saphyr::options!(duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins);
        serde_json::from_slice(content)
            .or_else(|_| serde_saphyr::from_slice_with_options(content, options))
            .unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    /// Writes it to `ROOT/PACKAGE/VERSION`, and gives that path.
    pub fn write(&self, root: &Path) -> PathBuf {
        let package = root.join(&self.package);
        let graph = self.graph.iter().map(|it| ("ci.yaml".into(), it.clone()));
        write_files(&package, &graph.collect());
        write_files(&package.join(&self.version), &self.files);
        package.join(&self.version)
    }
}

pub(super) fn read_files(root: &Path) -> Files {
    let mut files = Files::new();
    for entry in walkdir::WalkDir::new(root) {
        let path = entry.expect("the folder is readable").into_path();
        if let (true, Ok(relative)) = (path.is_file(), path.strip_prefix(root)) {
            let content = std::fs::read(&path).expect("the file is readable");
            files.insert(relative.to_string_lossy().into(), content);
        }
    }
    files
}

pub fn write_files(root: &Path, files: &Files) {
    for (path, content) in files {
        let path = root.join(path);
        let folder = path.parent().expect("it is below the root");
        std::fs::create_dir_all(folder).expect("the folder can be made");
        std::fs::write(path, content).expect("the file can be written");
    }
}
