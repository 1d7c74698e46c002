apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  name: herald.v1.0.0
spec:
  displayName: Herald
  description: A rival of Greeter. Both own the Greeting CRD, so only one of them can serve a namespace.
  provider: {name: Keelson samples}
  version: 1.0.0
  installModes:
    - {type: OwnNamespace, supported: true}
    - {type: SingleNamespace, supported: true}
    - {type: MultiNamespace, supported: true}
    - {type: AllNamespaces, supported: true}
  customresourcedefinitions:
    owned:
      - {name: greetings.samples.keelson.dev, version: v1, kind: Greeting}
  install:
    strategy: deployment
    spec:
      permissions:
        - serviceAccountName: herald
          rules:
            - {apiGroups: [samples.keelson.dev], resources: [greetings], verbs: [get, list, watch]}
            - {apiGroups: [samples.keelson.dev], resources: [greetings/status], verbs: [patch]}
      deployments:
        - name: herald
          spec:
            replicas: 1
            selector: {matchLabels: {app.kubernetes.io/name: herald}}
            template:
              metadata: {labels: {app.kubernetes.io/name: herald}}
              spec:
                serviceAccountName: herald
                securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
                containers:
                  - name: operator
                    image: registry.example/samples/operator:1.0.0
                    args: [greeter]
                    env:
                      - name: WATCH_NAMESPACE
                        valueFrom: {fieldRef: {fieldPath: "metadata.annotations['olm.targetNamespaces']"}}
                    readinessProbe: {httpGet: {path: /readyz, port: 8081}, periodSeconds: 2}
                    securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
