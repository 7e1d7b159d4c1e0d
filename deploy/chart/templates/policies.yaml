{{- $trials := include "clawjury.trials" . }}
# A trial's Pod reaches nothing, and only its caller reaches it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: closed, namespace: {{ $trials | quote }}}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 7443}]
      from:
        - {{- include "clawjury.peer" (dict "namespace" .Release.Namespace "components" (list "orchestrator" "judge")) | nindent 10 }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: web, namespace: {{ $trials | quote }}}
spec:
  podSelector: {matchLabels: {clawjury/role: browser}}
  policyTypes: [Egress]
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - ports: [{protocol: TCP}]
      to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 127.0.0.0/8, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
        - ipBlock: {cidr: "2000::/3"}
    {{- with .Values.browserEgress }}{{ toYaml . | nindent 4 }}{{ end }}
---
# The probe's target admits any Pod here, so that only the agent's own policy can stop it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: probe, namespace: {{ $trials | quote }}}
spec:
  podSelector: {matchLabels: {clawjury/role: probe}}
  policyTypes: [Ingress]
  ingress:
    - from: [{podSelector: {}}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: clawjury-signers}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: clawjury}
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: [judge, interceptor]}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 7443}]
      from:
        - {{- include "clawjury.peer" (dict "namespace" .Release.Namespace "components" (list "orchestrator")) | nindent 10 }}
