# Needs only Python 3.11 or later. uv is installed under .tools, and the project under .venv.
PYTHON ?= python3
UV := .tools/bin/uv
BIN := .venv/bin
SYNC := env -u VIRTUAL_ENV -u UV_PROJECT_ENVIRONMENT $(UV) sync --quiet --frozen --compile-bytecode --python "$(PYTHON)"

.PHONY: run test test-sweeps test-system faults lint bench install install-dev install-all

run: install
	@exec $(BIN)/skillnote serve $(ARGS)

test: install-dev
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal -m "not sweep" $(ARGS)

test-sweeps: install-dev
	$(BIN)/pytest -n auto --maxprocesses 4 -m sweep $(ARGS)

# Real processes, a real browser and real agent clients. It needs Chromium, git and npm on the PATH.
test-system: install-all
	tests/tools/install
	$(BIN)/pytest tests/system -n 2 --dist loadfile $(ARGS)

# Kills and restarts each part under load. It needs PostgreSQL's server programs, redis-server, nginx and openssl.
faults: install-dev
	$(BIN)/python -m tests.faults $(ARGS)

lint: install-all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	data=$$(mktemp -d) && trap 'rm -rf "$$data"' EXIT && export SKILLNOTE_DATA_DIR="$$data" && \
		$(BIN)/mypy && $(BIN)/skillnote manage makemigrations --check --dry-run

bench: install
	$(BIN)/python -m bench $(ARGS)

install: $(UV)
	@$(SYNC) --no-dev --inexact

# Tests start many processes, and with PYTHONDONTWRITEBYTECODE each would compile the source again.
install-dev: $(UV)
	@$(SYNC) --inexact
	@$(BIN)/python -m compileall -q apps skillnote

install-all: $(UV)
	@$(SYNC) --all-extras

$(UV):
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "SkillNote needs Python 3.11 or later: make PYTHON=python3.11")'
	@echo "Setting up; this happens once."
	@$(PYTHON) -m venv .tools
	@.tools/bin/pip install --quiet --disable-pip-version-check 'uv>=0.13,<0.14'
