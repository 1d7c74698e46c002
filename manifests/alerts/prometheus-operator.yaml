# Scraping and alerts for the Prometheus operator. Add the labels that your Prometheus selects by.
# See docs/alerts.md.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {name: keelson, namespace: olm}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: keelson}
  endpoints:
    # Otherwise every series would have the namespace olm, and not its Subscription's.
    - {port: metrics, honorLabels: true}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {name: keelson, namespace: olm}
spec:
  groups:
    - name: keelson
      rules:
        - alert: KeelsonOperatorNotReady
          # Without the reason, which may change while the trouble lasts.
          expr: |
            max without (type, reason, instance, pod) (
              keelson_subscription_condition{type="Ready", reason!~"RequiresApproval|Rejected|Soaking|OutsideWindow|Suspended|Verifying"}
            ) == 0
          for: 15m
          labels: {severity: critical}
          annotations:
            summary: "Operator {{ $labels.namespace }}/{{ $labels.name }} does not run as its Subscription demands."
            description: "For the cause: keelson status -n {{ $labels.namespace }} {{ $labels.name }}"

        - alert: KeelsonUpgradeFailed
          expr: |
            max without (type, reason, instance, pod) (keelson_subscription_condition{type="InstallPlanFailed"}) == 1
          for: 1m
          labels: {severity: warning}
          annotations:
            summary: "An upgrade of {{ $labels.namespace }}/{{ $labels.name }} has failed."
            description: "For the cause: keelson history -o wide -n {{ $labels.namespace }} {{ $labels.name }}"

        - alert: KeelsonUpgradeRegressed
          expr: |
            max without (type, reason, instance, pod) (
              keelson_subscription_condition{type="Verified", reason="Regressed"}
            ) == 0
          for: 1m
          labels: {severity: critical}
          annotations:
            summary: "An upgrade of {{ $labels.namespace }}/{{ $labels.name }} has broken what was healthy."
            description: "For the objects: keelson status -n {{ $labels.namespace }} {{ $labels.name }}"

        - alert: KeelsonPlanningFailed
          expr: |
            max without (type, reason, instance, pod) (
              keelson_subscription_condition{type=~"ResolutionFailed|BundleUnpackFailed"}
            ) == 1
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: "No plan can be made for {{ $labels.namespace }}/{{ $labels.name }}."
            description: "For the cause: keelson status -n {{ $labels.namespace }} {{ $labels.name }}"

        - alert: KeelsonUpgradeHeld
          # Holds that somebody chose, that end by themselves or that follow a failure are left out.
          expr: |
            max without (type, instance, pod) (
              keelson_subscription_condition{type="UpgradeHeld", reason!~"VersionRange|Suspended|RolledBack|Rejected|Soaking|OutsideWindow|FailedBefore|Regressed|Verifying"}
            ) == 1
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: "An upgrade of {{ $labels.namespace }}/{{ $labels.name }} is held: {{ $labels.reason }}."
            description: "For the remedy: keelson status -n {{ $labels.namespace }} {{ $labels.name }}"

        - alert: KeelsonApprovalOverdue
          expr: |
            max without (type, reason, instance, pod) (
              keelson_subscription_condition{type="InstallPlanPending", reason="RequiresApproval"}
            ) == 1
          for: 3d
          labels: {severity: info}
          annotations:
            summary: "A plan for {{ $labels.namespace }}/{{ $labels.name }} has waited three days for approval."
            description: "To read it: keelson diff -n {{ $labels.namespace }} {{ $labels.name }}"

        - alert: KeelsonCatalogStale
          expr: |
            max without (instance, pod) (keelson_catalog_stale == 1 and catalogsource_ready == 1)
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: "Catalog {{ $labels.namespace }}/{{ $labels.name }} cannot be refreshed, and serves old content."
            description: "For the cause: kubectl describe catalogsource -n {{ $labels.namespace }} {{ $labels.name }}"

        - alert: KeelsonCatalogUnavailable
          expr: |
            max without (instance, pod) (catalogsource_ready) == 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "Catalog {{ $labels.namespace }}/{{ $labels.name }} has no content to serve."
            description: "For the cause: kubectl describe catalogsource -n {{ $labels.namespace }} {{ $labels.name }}"

        - alert: KeelsonStuck
          expr: |
            max(keelson_seconds_without_progress) > 90
          for: 1m
          labels: {severity: critical}
          annotations:
            summary: "Keelson runs but reconciles nothing, so operators get no repairs or upgrades."
            description: "For the cause: kubectl logs -n olm deployment/keelson"

        - alert: KeelsonAbsent
          # Only the controller that leads has this series.
          expr: |
            absent(subscription_count)
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "No Keelson controller is reporting, so its other alerts are silent."
            description: "For the cause: kubectl describe deployment -n olm keelson"
