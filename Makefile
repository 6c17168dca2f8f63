PYTHON ?= python3
# Each job starts servers of its own, and spends much of its time waiting for them.
JOBS ?= 3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: docs demo test servers lint bench

# Shows the whole story on generated traffic. Needs only Python 3.11 or later.
demo: .venv/core-installed
	$(BIN)/greenroom demo $(ARGS)

# Runs the suite against real servers. For a part: make test ARGS="-k gates"
test: .venv/dev-installed servers
	$(BIN)/python scripts/install_servers.py model || test "$$CI" != true
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses $(JOBS) --dist loadgroup --no-loadscope-reorder --durations 25 $(ARGS)

# Needs no package, so it can run beside pip.
servers:
	$(PYTHON) scripts/install_servers.py kafka postgres
	for name in pgbouncer chromium kubernetes monitoring openid nginx; do \
		$(PYTHON) scripts/install_servers.py $$name || test "$$CI" != true || exit 1; \
	done

# Builds the manual into site/, and fails on a broken link. To read it: .venv/bin/mkdocs serve
docs: .venv/dev-installed
	$(BIN)/mkdocs build --strict

lint: .venv/dev-installed docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/deptry .
	cd client && ../$(BIN)/deptry .

# Prints each ratio beside its target, and fails if one is missed. It wants an idle machine.
bench: .venv/dev-installed
	@missed=0; for name in replay advice topics stream traces steps readings admit halt agents pages start way dispatch neighbours; do $(BIN)/python -m benchmarks.$$name || missed=1; done; exit $$missed

.venv/core-installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable .
	@touch $@

# uv takes a fraction of pip's time, but does not read pip's settings, such as a mirror's address.
.venv/dev-installed: pyproject.toml client/pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --constraint constraints.txt --editable '.[dev]' --editable ./client \
		|| $(PIP) --editable '.[dev]' --editable ./client
	@touch $@ .venv/core-installed

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Greenroom needs Python 3.11 or later. Name one: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
