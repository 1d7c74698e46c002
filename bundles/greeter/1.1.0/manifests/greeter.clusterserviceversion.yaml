apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  name: greeter.v1.1.0
spec:
  displayName: Greeter
  description: Answers each Greeting, in a language from a Phrasebook.
  provider: {name: Keelson samples}
  version: 1.1.0
  replaces: greeter.v1.0.0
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
        - serviceAccountName: greeter
          rules:
            - {apiGroups: [samples.keelson.dev], resources: [greetings], verbs: [get, list, watch]}
            - {apiGroups: [samples.keelson.dev], resources: [greetings/status], verbs: [patch]}
            - {apiGroups: [samples.keelson.dev], resources: [phrasebooks], verbs: [list]}
      deployments:
        - name: greeter
          spec:
            replicas: 1
            selector: {matchLabels: {app.kubernetes.io/name: greeter}}
            template:
              metadata: {labels: {app.kubernetes.io/name: greeter}}
              spec:
                serviceAccountName: greeter
                securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
                containers:
                  - name: operator
                    image: registry.example/samples/operator:1.1.0
                    args: [greeter]
                    env:
                      - name: WATCH_NAMESPACE
                        valueFrom: {fieldRef: {fieldPath: "metadata.annotations['olm.targetNamespaces']"}}
                    readinessProbe: {httpGet: {path: /readyz, port: 8081}, periodSeconds: 2}
                    securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
