PYTHON ?= python3
BIN := .venv/bin
FOLDERS := cli client features flows forecasting ingest models pipeline reports schedulers serving simulation store validation
# OpenMP's idle threads would spin, and take the core that the other worker needs.
PYTEST := OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: install demo test test-stack test-all lint typing-tree bento

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@sh infra/prerequisites.sh $(PYTHON)
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev,darshan,dask]'
	touch $@

demo: install
	JOBCAST_HOME=demo-home $(BIN)/jobcast demo

# The tests start many processes, which would otherwise each compile the same Python and Numba code.
.venv/compiled: .venv/installed $(shell find jobcast $(FOLDERS) -name '*.py')
	$(BIN)/python -m compileall -q jobcast $(FOLDERS)
	cd tests && ../$(BIN)/python -m support.precompile
	touch $@

# Everything that needs no whole stack.
test: .venv/compiled
	$(PYTEST) -m "not stack"

# The rest: Prefect, Dask, Slurm, the browser, the wheel and the commands in the manual.
# Much of their time goes on waiting for servers and jobs, so two cores keep three workers busy.
test-stack: .venv/compiled
	$(PYTEST) --numprocesses 3 -m stack

test-all: .venv/compiled
	$(PYTEST)

# mypy and import-linter do not follow setuptools' package-dir, so they get the installed shape as links.
typing-tree:
	@mkdir -p build/typing/jobcast
	@find build/typing/jobcast -xtype l -delete
	@for path in jobcast/*.py jobcast/py.typed jobcast/settings $(FOLDERS); do \
		ln -sfn ../../../$$path build/typing/jobcast/; done

lint: install typing-tree
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	cd build/typing && ../../$(BIN)/mypy --config-file ../../pyproject.toml -p jobcast
	cd build/typing && ../../$(BIN)/lint-imports ../../pyproject.toml --no-cache

bento: install
	rm -rf dist && $(BIN)/python -m build --wheel --no-isolation
	PATH="$(CURDIR)/$(BIN):$$PATH" sh infra/bento/build.sh dist/*.whl
