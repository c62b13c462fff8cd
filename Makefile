# Every target sets up what it needs in .venv. Only python3 (3.11 or later) is assumed.
PYTHON ?= python3
BIN := .venv/bin
# A broken link or anchor is an error. mkdocstrings looks for ruff on the path, to lay out signatures.
BUILD_DOCS := PATH="$(BIN):$$PATH" zensical build --clean --strict

.PHONY: demo test docs bench

demo: .venv/.has-files
	$(BIN)/batten demo

# Two processes share the test files. Threads in BLAS would only compete with them.
test: .venv/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BUILD_DOCS)
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses=2 --dist=loadfile

docs: .venv/.has-docs
	$(BUILD_DOCS)
	@echo "Open site/index.html. Its search needs a server: $(BIN)/zensical serve"

# Pass options as in: make bench ARGS="--only loess --tools batten"
bench: .venv/.has-files .venv-peers/.tried
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# One stamp per extra, so that the demo does not wait for the development tools.
# pip leaves an editable install uncompiled, which slows every process under PYTHONDONTWRITEBYTECODE.
.venv/.has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$*]"
	$(BIN)/python -m compileall -q src
	touch $@

# Peers are installed one by one: the benchmark reports any that fails to install as missing.
# On Python 3.11, pip picks an old superglm: its current releases need 3.12.
PEERS_PYTHON ?= $(PYTHON)
.venv-peers/.tried: benchmarks/peers.txt
	test -d .venv-peers || $(PEERS_PYTHON) -m venv .venv-peers
	for peer in $$(cat $<); do .venv-peers/bin/pip install --quiet "$$peer" || echo "No $$peer."; done
	touch $@
