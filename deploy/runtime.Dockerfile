# An agent's image with one runtime, installed from its recipe: `make runtime-image RUNTIME=codex`.
# NODE_BASE has Node.js 24 in /usr/local.
ARG AGENT
ARG NODE_BASE=docker.io/library/node:24-bookworm-slim

FROM ${NODE_BASE} AS node

FROM ${AGENT}
ARG RUNTIME
USER root
COPY --from=node /usr/local /opt/node
ENV PATH=$PATH:/opt/node/bin
RUN HOME=/tmp/home XDG_CACHE_HOME=/opt/clawjury/cache UV_NO_CACHE=1 python -m clawjury.containers.furnish "$RUNTIME" \
    && rm -rf /tmp/*
USER 1000:1000
