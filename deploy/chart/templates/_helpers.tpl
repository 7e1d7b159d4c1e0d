{{- define "clawjury.trials" -}}
{{ .Values.trials.namespace | default (printf "%s-trials" .Release.Namespace) }}
{{- end }}

{{- define "clawjury.settings" -}}
{{ toYaml (merge (dict "namespace" (include "clawjury.trials" .) "images" .Values.images "image_pull_policy" .Values.imagePullPolicy) .Values.trials) }}
{{- end }}

{{- define "clawjury.labels" -}}
app.kubernetes.io/name: clawjury
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* The Pods of these components, as a NetworkPolicy's peer. */}}
{{- define "clawjury.peer" -}}
namespaceSelector:
  matchLabels: {kubernetes.io/metadata.name: {{ .namespace | quote }}}
podSelector:
  matchLabels: {app.kubernetes.io/name: clawjury}
  matchExpressions:
    - {key: app.kubernetes.io/component, operator: In, values: {{ toJson .components }}}
{{- end }}
