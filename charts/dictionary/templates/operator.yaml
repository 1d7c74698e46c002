apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .Release.Name }}
rules:
  - {apiGroups: [charts.keelson.dev], resources: [phrasebooks], verbs: [get, list, watch]}
  - {apiGroups: [charts.keelson.dev], resources: [phrasebooks/status], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ .Release.Name }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .Release.Name }}}
subjects:
  - {kind: ServiceAccount, name: {{ .Release.Name }}, namespace: {{ .Release.Namespace }}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/instance: {{ .Release.Name }}}
  template:
    metadata:
      labels: {app.kubernetes.io/instance: {{ .Release.Name }}}
    spec:
      serviceAccountName: {{ .Release.Name }}
      containers:
        - name: operator
          image: {{ .Values.image }}:{{ .Chart.Version }}
          args:
            - phrasebook
            - --group=charts.keelson.dev
            - --namespaces={{ .Release.Namespace }}
            - --identity={{ .Values.identity }}
            {{- if .Values.faulty }}
            - --fail-objects
            {{- end }}
          readinessProbe: {httpGet: {path: /readyz, port: 8081}, periodSeconds: 2}
