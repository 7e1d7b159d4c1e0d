# One release for each namespace. See docs/deploying.md.

# Where `make images` pushed to. {} stands for service, browser, agent, or a runtime's name.
images: localhost/clawjury-{}:0.1.0
imagePullPolicy: IfNotPresent

# s3://BUCKET/PREFIX
store: ""

secrets:
  # The files of deploy/make-secrets. Each service is shown only its own.
  keys: clawjury-keys
  # Variables: CLAWJURY_DATABASE_URL, and the AWS_* ones of the store.
  storage: clawjury-storage
  # Optional. Holds models.yaml: the server's own models, with their keys.
  models: ""

# Variables for every service, such as OTEL_EXPORTER_OTLP_ENDPOINT.
env: {}
# More of the services' Pod spec, such as nodeSelector or imagePullSecrets.
pod: {}
# What running trials get when a service's Pod is stopped. Above the longest trial, a restart repeats none.
drainSeconds: 2100

orchestrator:
  replicas: 2
  # Trials at once, for each replica.
  capacity: 50
  serviceType: ClusterIP
  # Port 7444 of the Service, as external agents reach it. Empty allows no external agent.
  publicUrl: ""
  # Such as the one that gives the Pod a role of its cloud.
  serviceAccountAnnotations: {}
  resources:
    requests: {cpu: 500m, memory: 1Gi}
    limits: {cpu: "2", memory: 4Gi}

judge:
  autoscaling: {minReplicas: 2, maxReplicas: 20, cpuPercent: 70}
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {cpu: "2", memory: 4Gi}

interceptor:
  autoscaling: {minReplicas: 2, maxReplicas: 20, cpuPercent: 70}
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {cpu: "2", memory: 2Gi}

# The containers' settings of docs/containers.md. `namespace` defaults to the release's, with -trials added.
trials:
  accept_unenforced_policies: false

# What a browser's Pod may reach besides DNS and public addresses, such as a proxy: a NetworkPolicy's egress rules.
browserEgress: []
