PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint benchmark generate transcripts

demo: .venv/installed
	$(BIN)/snbroker demo $(ARGS)

test: .venv/installed-dev
	$(BIN)/pytest -n 3 --dist loadgroup $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/installed-dev
	$(BIN)/python -m tests.benchmarks $(ARGS)

generate: .venv/installed-dev
	$(BIN)/python -m tests.generate

transcripts: .venv/installed-dev
	$(BIN)/python -m tests.manual.transcripts

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@ .venv/installed
