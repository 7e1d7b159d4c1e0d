{{- $trials := include "clawjury.trials" . }}
{{- if eq $trials .Release.Namespace }}
{{- fail "trials need a namespace of their own: whoever starts Pods in one can read its Secrets" }}
{{- end }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $trials | quote }}
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: clawjury, namespace: {{ $trials | quote }}}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create, get, list, watch, delete, deletecollection]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: clawjury, namespace: {{ $trials | quote }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: clawjury}
subjects:
  - {kind: ServiceAccount, name: clawjury-orchestrator, namespace: {{ .Release.Namespace | quote }}}
  - {kind: ServiceAccount, name: clawjury-judge, namespace: {{ .Release.Namespace | quote }}}
