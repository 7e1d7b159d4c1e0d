{{- /* By service: the keys of the Secret that it gets as files, and as variables. */}}
{{- $files := dict
  "orchestrator" (list "tokens.yaml" "ca.crt")
  "judge" (list "service-tokens.yaml" "signing-key.pem")
  "interceptor" (list "service-tokens.yaml") }}
{{- $variables := dict
  "orchestrator" (dict "CLAWJURY_TOKEN" "service-token" "CLAWJURY_RUN_KEY" "run-key")
  "judge" (dict "CLAWJURY_RECEIPT_KEY" "receipt-key")
  "interceptor" (dict "CLAWJURY_RECEIPT_KEY" "receipt-key") }}
apiVersion: v1
kind: ConfigMap
metadata: {name: clawjury}
data:
  containers.yaml: {{ include "clawjury.settings" . | quote }}
{{- range $name := list "orchestrator" "judge" "interceptor" }}
{{- $values := get $.Values $name }}
{{- $isOrchestrator := eq $name "orchestrator" }}
{{- $startsPods := ne $name "interceptor" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: clawjury-{{ $name }}
  annotations: {{ toJson ($values.serviceAccountAnnotations | default dict) }}
automountServiceAccountToken: {{ $startsPods }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: clawjury-{{ $name }}
  labels: {{- include "clawjury.labels" $name | nindent 4 }}
spec:
  {{- if $isOrchestrator }}
  replicas: {{ $values.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "clawjury.labels" $name | nindent 6 }}
  template:
    metadata:
      labels: {{- include "clawjury.labels" $name | nindent 8 }}
      annotations:
        clawjury/settings: {{ include "clawjury.settings" $ | sha256sum }}
    spec:
      {{- with $.Values.pod }}{{ toYaml . | nindent 6 }}{{ end }}
      serviceAccountName: clawjury-{{ $name }}
      enableServiceLinks: false
      # As the first process, a service that is still starting would not hear SIGTERM.
      shareProcessNamespace: true
      terminationGracePeriodSeconds: {{ add $.Values.drainSeconds 30 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "clawjury.labels" $name | nindent 14 }}
      containers:
        - name: {{ $name }}
          image: {{ replace "{}" "service" $.Values.images | quote }}
          imagePullPolicy: {{ $.Values.imagePullPolicy }}
          args:
            - serve
            - {{ $name }}
            - --listen=0.0.0.0:7443
            - --tokens=/run/keys/{{ first (get $files $name) }}
            - --tls-cert=/run/keys/tls.crt
            - --tls-key=/run/keys/tls.key
            - --drain={{ $.Values.drainSeconds }}
            {{- if $startsPods }}
            - --backend=kubernetes
            {{- end }}
            {{- if $isOrchestrator }}
            - {{ printf "--store=%s" (required "set store to s3://BUCKET/PREFIX" $.Values.store) | quote }}
            - --judge=https://clawjury-judge:7443
            - --interceptor=https://clawjury-interceptor:7443
            - --advertise=$(POD_IP):7443
            - --capacity={{ $values.capacity }}
            {{- with $values.publicUrl }}
            - --gateway-listen=0.0.0.0:7444
            - {{ printf "--public-url=%s" . | quote }}
            {{- end }}
            {{- if $.Values.secrets.models }}
            - --models=/run/models/models.yaml
            {{- end }}
          envFrom:
            - secretRef: {name: {{ $.Values.secrets.storage | quote }}}
            {{- end }}
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: CLAWJURY_CONTAINERS, value: /etc/clawjury/containers.yaml}
            {{- if $isOrchestrator }}
            - {name: CLAWJURY_CA_FILE, value: /run/keys/ca.crt}
            {{- else if eq $name "judge" }}
            - {name: CLAWJURY_SIGNING_KEY_FILE, value: /run/keys/signing-key.pem}
            {{- end }}
            {{- range $variable, $key := get $variables $name }}
            - name: {{ $variable }}
              valueFrom: {secretKeyRef: {name: {{ $.Values.secrets.keys | quote }}, key: {{ $key }}}}
            {{- end }}
            {{- range $variable, $value := $.Values.env }}
            - {name: {{ $variable | quote }}, value: {{ $value | quote }}}
            {{- end }}
          ports:
            - {name: grpc, containerPort: 7443}
          # The kubelet's gRPC probe cannot speak TLS. A service takes no connection until it can work.
          startupProbe: {tcpSocket: {port: grpc}, periodSeconds: 1, failureThreshold: 300}
          readinessProbe: {tcpSocket: {port: grpc}, periodSeconds: 5}
          livenessProbe: {tcpSocket: {port: grpc}, periodSeconds: 10, failureThreshold: 6}
          resources: {{ toJson $values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: keys, mountPath: /run/keys, readOnly: true}
            - {name: settings, mountPath: /etc/clawjury, readOnly: true}
            {{- if and $isOrchestrator $.Values.secrets.models }}
            - {name: models, mountPath: /run/models, readOnly: true}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: settings, configMap: {name: clawjury}}
        - name: keys
          secret:
            secretName: {{ $.Values.secrets.keys | quote }}
            items:
              {{- range concat (get $files $name) (list "tls.crt" "tls.key") }}
              - {key: {{ . }}, path: {{ . }}}
              {{- end }}
        {{- if and $isOrchestrator $.Values.secrets.models }}
        - {name: models, secret: {secretName: {{ $.Values.secrets.models | quote }}}}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata: {name: clawjury-{{ $name }}}
spec:
  {{- if $isOrchestrator }}
  type: {{ $values.serviceType }}
  {{- else }}
  # gRPC balances calls over the addresses of a headless Service.
  clusterIP: None
  {{- end }}
  selector: {{- include "clawjury.labels" $name | nindent 4 }}
  ports:
    - {name: grpc, port: 7443}
    {{- if $values.publicUrl }}
    - {name: gateway, port: 7444}
    {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: clawjury-{{ $name }}}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "clawjury.labels" $name | nindent 6 }}
{{- with $values.autoscaling }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: clawjury-{{ $name }}}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: clawjury-{{ $name }}}
  minReplicas: {{ .minReplicas }}
  maxReplicas: {{ .maxReplicas }}
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: {{ .cpuPercent }}}}
{{- end }}
{{- end }}
