# The images `service`, `browser` and `agent`: `make images`. They need no BuildKit, and name no architecture.
# BASE is a Debian with Python 3.12.
ARG BASE=docker.io/library/python:3.12-slim-bookworm

FROM ${BASE} AS base
RUN useradd --uid 1000 --home-dir /run/clawjury/home --no-create-home user
ENV PATH=/opt/clawjury/bin:$PATH LANG=C.UTF-8

FROM base AS libraries
ENV UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1 UV_PYTHON_DOWNLOADS=never
COPY requirements.txt src/clawjury/runner/claw-bench.txt /pins/
RUN python3 -m venv /tools && /tools/bin/pip install --no-cache-dir -c /pins/requirements.txt uv hatchling
ENV PATH=$PATH:/tools/bin
# Both images have their libraries at /opt/clawjury, each without what only the other or the CLI needs.
RUN uv venv /opt/clawjury && uv pip install --python /opt/clawjury -r /pins/requirements.txt \
    && uv pip uninstall --python /opt/clawjury pyarrow && cp -a /opt/clawjury /service \
    && uv pip uninstall --python /service pip playwright pytest uv \
    && uv pip uninstall --python /opt/clawjury alembic asyncpg av docker kr8s obstore reportlab sqlalchemy
RUN uv venv --python 3.12 /opt/clawjury/environments/claw-bench \
    && uv pip install --python /opt/clawjury/environments/claw-bench -r /pins/claw-bench.txt

FROM libraries AS code
COPY . /checkout
RUN cd /checkout && hatchling build --target wheel \
    && uv pip install --python /opt/clawjury --no-deps --prefix /code dist/*.whl

FROM base AS browser
RUN apt-get update \
    && apt-get install -y --no-install-recommends chromium fonts-liberation fonts-noto-color-emoji \
    && rm -rf /var/lib/apt/lists/* /etc/chromium/policies \
    && mkdir -p /etc/chromium/policies && ln -s /run/clawjury/policies /etc/chromium/policies/managed
COPY services/recorder/clawjury_recorder/extension /etc/clawjury/extension
COPY services/recorder/clawjury_recorder/launcher.py /etc/clawjury/
USER 1000:1000

FROM base AS agent
RUN apt-get update && apt-get install -y --no-install-recommends bc curl git jq make procps sqlite3 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=libraries /opt/clawjury /opt/clawjury
COPY --from=code /code /opt/clawjury
USER 1000:1000

FROM base AS service
RUN install -d -o 1000 -g 1000 /var/lib/clawjury
COPY --from=libraries /service /opt/clawjury
COPY --from=code /code /opt/clawjury
ENV HOME=/tmp
USER 1000:1000
ENTRYPOINT ["clawjury"]
