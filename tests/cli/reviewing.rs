//! What `keelson plan` and `keelson rollback` refuse before they reach for a cluster.

use crate::workspace::Workspace;

const SUBSCRIPTION: &str = "apiVersion: operators.coreos.com/v1alpha1\nkind: Subscription\n";

#[test]
fn a_fault_in_a_manifest_is_named_by_file_line_and_field() {
    let workspace = Workspace::new();
    let named = |spec: &str| format!("{SUBSCRIPTION}metadata: {{name: a}}\nspec: {spec}");
    for (manifest, expected) in [
        (named("{upgrade: {aprove: {}}}"), "spec.upgrade.aprove: there is no such field"),
        (named("{version: 1.2}"), "spec.version: invalid type"),
        (named("{}").replace("v1alpha1", "v1"), "write apiVersion operators.coreos.com/v1alpha1"),
        (format!("{SUBSCRIPTION}metadata: {{}}"), "metadata.name"),
        (named("{}").replace("name: a", "name: My Operator"), "metadata.name"),
        (named("{}").replace("Subscription", "Subscription."), "no cluster serves"),
        ("just: text".into(), "this is not a Kubernetes object"),
    ] {
        workspace.write("git/a.yaml", format!("apiVersion: v1\nkind: Service\n---\n{manifest}"));
        let said = workspace.run("plan --kubeconfig none -f git", 1).stderr;
        assert!(said.contains("a.yaml: line ") && said.contains(expected), "{said}");
    }
}

#[test]
fn empty_input_does_not_pass_for_a_harmless_change() {
    let said = Workspace::new().run("plan --kubeconfig none -f -", 1).stderr;
    assert!(said.contains("no objects"), "{said}");
}

#[test]
fn wrong_usage_exits_2() {
    for arguments in ["plan", "rollback", "rollback a --to 1.2", "rollback a --to 1.2.0 --release"]
    {
        Workspace::new().run(arguments, 2);
    }
}
