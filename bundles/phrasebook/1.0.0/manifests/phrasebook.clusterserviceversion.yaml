apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  name: phrasebook.v1.0.0
spec:
  displayName: Phrasebook
  description: Lists the languages of each Phrasebook. Greeter depends on it.
  provider: {name: Keelson samples}
  version: 1.0.0
  installModes:
    - {type: OwnNamespace, supported: true}
    - {type: SingleNamespace, supported: true}
    - {type: MultiNamespace, supported: true}
    - {type: AllNamespaces, supported: true}
  customresourcedefinitions:
    owned:
      - {name: phrasebooks.samples.keelson.dev, version: v1, kind: Phrasebook}
  install:
    strategy: deployment
    spec:
      permissions:
        - serviceAccountName: phrasebook
          rules:
            - {apiGroups: [samples.keelson.dev], resources: [phrasebooks], verbs: [get, list, watch]}
            - {apiGroups: [samples.keelson.dev], resources: [phrasebooks/status], verbs: [patch]}
      deployments:
        - name: phrasebook
          spec:
            replicas: 1
            selector: {matchLabels: {app.kubernetes.io/name: phrasebook}}
            template:
              metadata: {labels: {app.kubernetes.io/name: phrasebook}}
              spec:
                serviceAccountName: phrasebook
                securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
                containers:
                  - name: operator
                    image: registry.example/samples/operator:1.0.0
                    args: [phrasebook]
                    env:
                      - name: WATCH_NAMESPACE
                        valueFrom: {fieldRef: {fieldPath: "metadata.annotations['olm.targetNamespaces']"}}
                    readinessProbe: {httpGet: {path: /readyz, port: 8081}, periodSeconds: 2}
                    securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
