apiVersion: v1
kind: Namespace
metadata: {name: lamp-system}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: lamps.light.example.com}
spec:
  group: light.example.com
  scope: Namespaced
  names: {kind: Lamp, plural: lamps}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties: {watts: {type: integer}, colour: {type: string}}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: lamp, namespace: lamp-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: lamp-leader, namespace: lamp-system}
rules: [{apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: lamp-leader, namespace: lamp-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: lamp-leader}
subjects: [{kind: ServiceAccount, name: lamp, namespace: lamp-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: lamp}
rules: [{apiGroups: [light.example.com], resources: [lamps], verbs: [get, list, watch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: lamp}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: lamp}
subjects: [{kind: ServiceAccount, name: lamp, namespace: lamp-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: lamp-viewer}
rules: [{apiGroups: [light.example.com], resources: [lamps], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: lamp-auth}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:auth-delegator"}
subjects: [{kind: ServiceAccount, name: lamp, namespace: lamp-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: lamp-reader, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects: [{kind: ServiceAccount, name: lamp, namespace: lamp-system}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lamp
  namespace: lamp-system
  labels: {release: 4.10, app.kubernetes.io/managed-by: kustomize}
spec:
  selector: {matchLabels: {app: lamp}}
  template:
    metadata: {labels: {app: lamp}}
    spec:
      serviceAccountName: lamp
      containers:
        - name: manager
          image: registry.example/lamp:1
          args: [--lease-namespace=lamp-system]
          env:
            - {name: WATCH_NAMESPACE, value: ""}
            - {name: RELATED_IMAGE_BULB, value: "registry.example/bulb:2"}
          volumeMounts: [{name: certificate, mountPath: /certificates}]
      volumes: [{name: certificate, secret: {secretName: lamp-tls}}]
---
apiVersion: v1
kind: Service
metadata: {name: lamp-webhook, namespace: lamp-system}
spec:
  selector: {app: lamp}
  ports: [{port: 443, targetPort: 9443}]
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: lamp, namespace: lamp-system}
spec:
  secretName: lamp-tls
  dnsNames: [lamp-webhook.lamp-system.svc]
  issuerRef: {name: self-signed}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: lamp}
webhooks:
  - name: check.light.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    namespaceSelector: {matchLabels: {lit: "true"}}
    clientConfig: {service: {name: lamp-webhook, namespace: lamp-system, path: /validate}}
    rules: [{apiGroups: [light.example.com], apiVersions: [v1], operations: [CREATE], resources: [lamps]}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: lamp-agent, namespace: lamp-system}
---
apiVersion: light.example.com/v1
kind: Lamp
metadata: {name: desk}
spec: {watts: 40}
