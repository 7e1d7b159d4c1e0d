# A whole server on one Docker engine. See docs/deploying.md.
name: clawjury

x-service: &service
  image: ${SERVICE_IMAGE:-localhost/clawjury-service:0.1.0}
  restart: unless-stopped
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges]
  stop_grace_period: 330s
  healthcheck:
    test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/7443"]
    interval: 2s
    start_period: 60s
# These two start the trials' containers, which is as good as root on the engine's machine.
x-engine: &engine ${DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
x-engine-group: &engine-group
  - ${DOCKER_GROUP:-0}

services:
  clawjury-orchestrator:
    <<: *service
    command: >-
      serve orchestrator --listen=0.0.0.0:7443 --advertise=clawjury-orchestrator:7443 --drain=300
      --tokens=/run/secrets/tokens --tls-cert=/run/secrets/tls-cert --tls-key=/run/secrets/tls-key
      --judge=https://clawjury-judge:7443 --interceptor=https://clawjury-interceptor:7443
      --store=/var/lib/clawjury --backend=docker --capacity=${CAPACITY:-4}
      --gateway-listen=0.0.0.0:7444 --public-url=${PUBLIC_URL:-https://localhost:7444}
    environment:
      CLAWJURY_DATABASE_URL: postgresql://postgres:${DATABASE_PASSWORD:?}@database/postgres
      CLAWJURY_TOKEN: ${SERVICE_TOKEN:?}
      CLAWJURY_RUN_KEY: ${RUN_KEY:?}
      CLAWJURY_CA_FILE: /run/secrets/ca
      OTEL_EXPORTER_OTLP_ENDPOINT:
    secrets: [tokens, tls-cert, tls-key, ca]
    ports: ["7443:7443", "7444:7444"]
    volumes: [*engine, "jobs:/var/lib/clawjury", /tmp]
    group_add: *engine-group
    depends_on:
      database: {condition: service_healthy}
      clawjury-judge: {condition: service_healthy}
      clawjury-interceptor: {condition: service_healthy}

  clawjury-judge:
    <<: *service
    command: >-
      serve judge --listen=0.0.0.0:7443 --backend=docker --drain=300
      --tokens=/run/secrets/service-tokens --tls-cert=/run/secrets/tls-cert --tls-key=/run/secrets/tls-key
    environment:
      CLAWJURY_SIGNING_KEY_FILE: /run/secrets/signing-key
      CLAWJURY_RECEIPT_KEY: ${RECEIPT_KEY:?}
      OTEL_EXPORTER_OTLP_ENDPOINT:
    secrets: [service-tokens, tls-cert, tls-key, signing-key]
    volumes: [*engine, /tmp]
    group_add: *engine-group

  clawjury-interceptor:
    <<: *service
    command: >-
      serve interceptor --listen=0.0.0.0:7443 --drain=300
      --tokens=/run/secrets/service-tokens --tls-cert=/run/secrets/tls-cert --tls-key=/run/secrets/tls-key
    environment:
      CLAWJURY_RECEIPT_KEY: ${RECEIPT_KEY:?}
      OTEL_EXPORTER_OTLP_ENDPOINT:
    secrets: [service-tokens, tls-cert, tls-key]

  database:
    image: ${DATABASE_IMAGE:-docker.io/library/postgres:17}
    restart: unless-stopped
    environment:
      POSTGRES_PASSWORD_FILE: /run/secrets/database-password
    secrets: [database-password]
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1]
      interval: 2s
      start_period: 60s

volumes:
  jobs:
  database:

secrets:
  ca: {file: "${SECRETS:?run deploy/make-secrets, and give its compose.env as --env-file}/ca.crt"}
  tls-cert: {file: "${SECRETS}/tls.crt"}
  tls-key: {file: "${SECRETS}/tls.key"}
  tokens: {file: "${SECRETS}/tokens.yaml"}
  service-tokens: {file: "${SECRETS}/service-tokens.yaml"}
  signing-key: {file: "${SECRETS}/signing-key.pem"}
  database-password: {file: "${SECRETS}/database-password"}
