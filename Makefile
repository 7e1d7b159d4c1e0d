PYTHON ?= python3
export PYTHON
BIN := .venv/bin
PIN := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate --all-extras pyproject.toml
VERSION := $(shell sed -n 's/^__version__ = "\(.*\)"/\1/p' src/clawjury/__init__.py)
# % stands for an image's part: service, browser, agent, or a runtime's name.
IMAGES ?= localhost/clawjury-%:$(VERSION)
BUILD ?= docker build

.PHONY: demo install test test-runtimes test-server test-faults test-docker test-kubernetes images runtime-image lint protos pins bench

demo: install
	$(BIN)/clawjury demo

install: .venv/installed
	@scripts/install-system-packages chromium bubblewrap

test: install .venv/installed-dev node_modules/installed examples/typescript/node_modules/installed
	@scripts/install-system-packages postgresql
	$(BIN)/pytest -n 2 --dist worksteal

test-runtimes: install .venv/installed-dev
	$(BIN)/python -m tests.runtimes.install
	CLAWJURY_TEST_RUNTIMES=1 $(BIN)/pytest tests/runtimes

test-server: install .venv/installed-dev examples/typescript/node_modules/installed
	@scripts/install-system-packages postgresql
	@scripts/install-seaweedfs $(CURDIR)/.venv/seaweedfs
	PATH="$$PATH:$(CURDIR)/.venv/seaweedfs/bin" CLAWJURY_TEST_SERVER=1 $(BIN)/pytest tests/server

test-faults: install .venv/installed-dev
	@scripts/install-system-packages postgresql
	$(BIN)/python -m tests.faults $(FAULTS)

test-docker test-kubernetes: test-%: install .venv/installed-dev
	tests/rig/run $* $(BIN)/pytest @tests/backends/$*.txt

images:
	$(foreach part,service browser agent,$(BUILD) -f deploy/Dockerfile --target $(part) -t $(subst %,$(part),$(IMAGES)) . &&) true

runtime-image:
	$(BUILD) --build-arg AGENT=$(subst %,agent,$(IMAGES)) --build-arg 'RUNTIME=$(RUNTIME)' \
		-t $(subst %,$(firstword $(subst @, ,$(subst :, ,$(RUNTIME)))),$(IMAGES)) - < deploy/runtime.Dockerfile

lint: .venv/installed-dev node_modules/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	node_modules/.bin/buf lint

protos: .venv/installed-dev
	$(BIN)/python scripts/generate_stubs.py

pins: $(BIN)/uv
	$(PIN) --group dev -o requirements-dev.txt
	$(PIN) -c requirements-dev.txt -o requirements.txt

bench: install .venv/installed-dev
	$(BIN)/python -m bench

$(BIN)/uv:
	@scripts/install-system-packages venv
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c requirements-dev.txt uv

.venv/installed: pyproject.toml requirements.txt | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -r requirements.txt -e .
	@touch $@

.venv/installed-dev: requirements-dev.txt .venv/installed
	$(BIN)/uv pip install --quiet --python $(BIN)/python -r requirements-dev.txt
	@touch $@

node_modules/installed examples/typescript/node_modules/installed: %/installed: package.json examples/typescript/package.json
	@scripts/install-system-packages npm
	cd $*/.. && npm install --silent --no-package-lock --no-audit --no-fund
	@touch $@
