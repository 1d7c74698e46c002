# For `promtool test rules`. Each case gives all that fires, so it also shows what stays quiet.
rule_files: [../../../manifests/alerts/rules.yaml]
evaluation_interval: 1m
tests:
  - name: an operator that stays unready fires, though its reason and the controller's pod change
    interval: 1m
    input_series:
      - {series: 'subscription_count', values: 4x30}
      - {series: 'keelson_subscription_condition{namespace="a", name="broken", type="Ready", reason="InstallWaiting", pod="old"}', values: 0x5 stale}
      - {series: 'keelson_subscription_condition{namespace="a", name="broken", type="Ready", reason="InstallCheckFailed", pod="new"}', values: _x6 0x30}
      - {series: 'keelson_subscription_condition{namespace="a", name="well", type="Ready", reason="InstallSucceeded"}', values: 1x30}
      - {series: 'keelson_subscription_condition{namespace="a", name="well", type="CatalogSourcesUnhealthy", reason="AllCatalogSourcesHealthy"}', values: 0x30}
      - {series: 'keelson_subscription_condition{namespace="a", name="slow", type="Ready", reason="InstallWaiting"}', values: 0x10 stale}
      - {series: 'keelson_subscription_condition{namespace="a", name="asking", type="Ready", reason="RequiresApproval"}', values: 0x30}
    promql_expr_test:
      - {expr: &firing 'ALERTS{alertstate="firing"}', eval_time: 14m, exp_samples: []}
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertstate="firing", alertname="KeelsonOperatorNotReady", severity="critical", namespace="a", name="broken"}'}

  - name: a regression fires once, and a verdict that is awaited or waived does not
    interval: 1m
    input_series:
      - {series: 'subscription_count', values: 3x70}
      - {series: 'keelson_subscription_condition{namespace="a", name="worse", type="Verified", reason="Regressed"}', values: 0x70}
      - {series: 'keelson_subscription_condition{namespace="a", name="worse", type="UpgradeHeld", reason="Regressed"}', values: 1x70}
      - {series: 'keelson_subscription_condition{namespace="a", name="new", type="Verified", reason="Verifying"}', values: 0x70}
      - {series: 'keelson_subscription_condition{namespace="a", name="known", type="Verified", reason="Waived"}', values: 0x70}
    promql_expr_test:
      - expr: *firing
        eval_time: 61m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertstate="firing", alertname="KeelsonUpgradeRegressed", severity="critical", namespace="a", name="worse"}'}

  - name: failures fire, and holds unless they were chosen
    interval: 1m
    input_series:
      - {series: 'subscription_count', values: 5x70}
      - {series: 'keelson_subscription_condition{namespace="a", name="failed", type="InstallPlanFailed", reason="InstallCheckFailed"}', values: 1x70}
      - {series: 'keelson_subscription_condition{namespace="a", name="failed", type="UpgradeHeld", reason="FailedBefore"}', values: 1x70}
      - {series: 'keelson_subscription_condition{namespace="a", name="lost", type="ResolutionFailed", reason="ConstraintsNotSatisfiable"}', values: 1x70}
      - {series: 'keelson_subscription_condition{namespace="a", name="risky", type="UpgradeHeld", reason="Hazard"}', values: 1x70}
      - {series: 'keelson_subscription_condition{namespace="a", name="pinned", type="UpgradeHeld", reason="VersionRange"}', values: 1x70}
      - {series: 'keelson_subscription_condition{namespace="a", name="soaking", type="UpgradeHeld", reason="Soaking"}', values: 1x70}
    promql_expr_test:
      - expr: *firing
        eval_time: 61m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertstate="firing", alertname="KeelsonUpgradeFailed", severity="warning", namespace="a", name="failed"}'}
          - {value: 1, labels: 'ALERTS{alertstate="firing", alertname="KeelsonPlanningFailed", severity="warning", namespace="a", name="lost"}'}
          - {value: 1, labels: 'ALERTS{alertstate="firing", alertname="KeelsonUpgradeHeld", severity="warning", namespace="a", name="risky", reason="Hazard"}'}
    alert_rule_test:
      - alertname: KeelsonUpgradeHeld
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, name: risky, reason: Hazard}
            exp_annotations:
              summary: "An upgrade of a/risky is held: Hazard."
              description: "For the remedy: keelson status -n a risky"

  - name: a plan fires after three days without approval
    interval: 4m
    input_series:
      - {series: 'subscription_count', values: 1x1100}
      - {series: 'keelson_subscription_condition{namespace="a", name="asking", type="InstallPlanPending", reason="RequiresApproval"}', values: 1x1100}
    promql_expr_test:
      - {expr: *firing, eval_time: 71h, exp_samples: []}
      - expr: *firing
        eval_time: 73h
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertstate="firing", alertname="KeelsonApprovalOverdue", severity="info", namespace="a", name="asking"}'}

  - name: a catalog is stale or unavailable, and never both
    interval: 1m
    input_series:
      - {series: 'subscription_count', values: 0x70}
      - {series: 'catalogsource_ready{namespace="olm", name="fresh"}', values: 1x70}
      - {series: 'keelson_catalog_stale{namespace="olm", name="fresh"}', values: 0x70}
      - {series: 'catalogsource_ready{namespace="olm", name="old"}', values: 1x70}
      - {series: 'keelson_catalog_stale{namespace="olm", name="old"}', values: 1x70}
      - {series: 'catalogsource_ready{namespace="olm", name="empty"}', values: 0x70}
      - {series: 'keelson_catalog_stale{namespace="olm", name="empty"}', values: 1x70}
    promql_expr_test:
      - expr: *firing
        eval_time: 61m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertstate="firing", alertname="KeelsonCatalogStale", severity="warning", namespace="olm", name="old"}'}
          - {value: 1, labels: 'ALERTS{alertstate="firing", alertname="KeelsonCatalogUnavailable", severity="warning", namespace="olm", name="empty"}'}

  - name: a controller that makes no progress fires
    interval: 1m
    input_series:
      - {series: 'subscription_count', values: 3x10}
      - {series: 'keelson_seconds_without_progress', values: 5x4 65+60x5}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: []}
      - expr: *firing
        eval_time: 8m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertstate="firing", alertname="KeelsonStuck", severity="critical"}'}

  - name: a controller that has gone fires
    interval: 1m
    input_series:
      - {series: 'subscription_count', values: 3x5 stale}
    promql_expr_test:
      - {expr: *firing, eval_time: 12m, exp_samples: []}
      - expr: *firing
        eval_time: 17m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertstate="firing", alertname="KeelsonAbsent", severity="warning"}'}
