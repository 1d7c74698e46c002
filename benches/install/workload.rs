//! The operators that are installed, and the cluster that they are installed in.

use std::fmt;
use std::process::Command;
use std::sync::Arc;

use crate::support::*;

#[derive(Clone, Copy)]
pub enum Workload {
    Aws,
    /// So many operators with one CRD each.
    Generated(usize),
}

/// A namespace in which Keelson is ready to install.
pub struct Site {
    pub t: Test,
    pub catalog: Catalog,
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Aws => write!(f, "AWS controllers from the full community catalog"),
            Self::Generated(_) => write!(f, "Generated operators, as KEELSON_TEST_DATA is not set"),
        }
    }
}

impl Workload {
    pub fn available() -> Self {
        match std::env::var_os("KEELSON_TEST_DATA") {
            Some(_) => Self::Aws,
            None => Self::Generated(20),
        }
    }

    pub fn one(self) -> Bundle {
        match self {
            Self::Aws => Bundle::newest("ack-s3-controller"),
            Self::Generated(_) => generated(0),
        }
    }

    pub fn all(self) -> Vec<Bundle> {
        match self {
            Self::Aws => twenty_aws_controllers(),
            Self::Generated(count) => (0..count).map(generated).collect(),
        }
    }

    /// Starts Keelson in `cluster`, and waits until it has read and listed the catalog.
    pub fn catalog(self, cluster: &Arc<Cluster>) -> Catalog {
        cluster.start_controller(&[]);
        self.listed_catalog(cluster)
    }

    pub fn listed_catalog(self, cluster: &Arc<Cluster>) -> Catalog {
        let home = cluster.namespace("olm");
        let catalog = match self {
            Self::Aws => cluster.real_catalog(),
            Self::Generated(_) => {
                let catalog = home.catalog("generated");
                catalog.publish(&Vec::from_iter(&self.all()));
                catalog.create(json!({"updateStrategy": null}));
                catalog
            }
        };
        let packages = catalog.served()["status"]["packages"].take();
        let listed = || home.kubectl("get packagemanifests --no-headers").run().lines().count();
        until("every package to be listed", || packages == listed());
        catalog
    }
}

pub fn generated(index: usize) -> Bundle {
    let crd = Crd::new(&format!("group-{index}.example.com"), "Widget");
    Bundle::new(&format!("operator-{index}"), "1.0.0").owns(crd)
}

impl Site {
    /// The bundles get new digests, so that no cache has them.
    pub fn new(cluster: &Arc<Cluster>, catalog: &Catalog, bundles: &[Bundle]) -> Self {
        let t = Test::on(cluster.clone());
        for bundle in bundles {
            let csv = String::from_utf8_lossy(&bundle.files[bundle.csv_path()]);
            catalog.push_bundle(&bundle.file(bundle.csv_path(), &format!("# {}\n{csv}", t.id)));
        }
        configure(&t, bundles);
        t.wait(OPERATOR_GROUP, "group", |it| it["status"]["namespaces"].exists());
        Self { t, catalog: catalog.clone() }
    }

    /// The command that subscribes to all of `bundles`, and its input.
    pub fn subscribing(&self, bundles: &[Bundle]) -> (Command, String) {
        let subscription = |it| self.t.subscription(it, self.catalog.source(json!({})));
        let create = self.t.kubectl("create --validate=false --filename -");
        (create, documents(bundles.iter().map(subscription)))
    }
}

/// Makes what the pods of `bundles` need of the admin.
pub fn configure(namespace: &Namespace, bundles: &[Bundle]) {
    let aws = bundles.iter().filter(|bundle| bundle.package.starts_with("ack-"));
    aws.for_each(|bundle| namespace.configure_aws(bundle));
    namespace.wait(SERVICE_ACCOUNT, "default", Object::exists);
}

pub fn documents(objects: impl Iterator<Item = Value>) -> String {
    objects.map(|it| format!("---\n{it}\n")).collect()
}
