# Each target installs what it needs into .venv, at the versions in constraints.txt.

PYTHON ?= python3
TESTS ?= --numprocesses 2 --dist loadfile
DIST ?= dist

BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: demo test lint wheel constraints

demo: .venv/has-louver
	@$(BIN)/louver demo

test: .venv/has-tools
	@sh testbed/install-servers.sh
	@# Tests start hundreds of processes, which may be told not to save what they compile.
	@$(BIN)/python -m compileall -q gateway policies connectors testbed
	PATH="$(CURDIR)/$(BIN):$$PATH:$(CURDIR)/.servers/bin" $(BIN)/pytest -rsfE $(TESTS)

lint: .venv/has-tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# A wheel for other machines: its extra `he` names Pyfhel's release, where any other build names a folder here.
wheel: | $(BIN)/pip
	LOUVER_PYFHEL=$$(cat packaging/pyfhel/release.txt) $(BIN)/pip wheel --no-deps --wheel-dir "$(DIST)" .

# Pins the newest versions that pyproject.toml allows. Pyfhel's is in packaging/pyfhel.
constraints:
	$(PYTHON) -m venv --clear .venv/newest
	.venv/newest/bin/pip install --quiet --editable ".[dev]"
	.venv/newest/bin/pip freeze --exclude-editable --exclude pyfhel > constraints.txt
	rm -r .venv/newest

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Louver needs Python 3.11 or newer; name one, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/has-louver: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing Louver into .venv" >&2
	@$(INSTALL) --editable .
	@touch $@

.venv/has-tools: pyproject.toml constraints.txt | $(BIN)/pip
	@sh testbed/install-servers.sh compiler
	@echo "Installing Louver and its development tools into .venv; the first time, Pyfhel takes minutes to build" >&2
	@$(INSTALL) --editable ".[dev]"
	@# An oracle for the tests. Its pins clash with other tools', and what it needs is in the extra dev.
	@$(INSTALL) --no-deps dp-accounting==0.7.0
	@touch $@ .venv/has-louver
