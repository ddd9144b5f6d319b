PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
DEMO := runs/demo-$(shell date +%Y%m%d-%H%M%S)

.PHONY: demo test soak bench lint

demo: $(VENV)/.installed
	$(BIN)/equinet draw --out $(DEMO)/drawings
	$(BIN)/python train.py --data $(DEMO)/drawings --species horse --config fast --config demo --out $(DEMO)/horses
	$(BIN)/python evaluate.py --data $(DEMO)/drawings --species donkey --model $(DEMO)/horses --out $(DEMO)/donkeys
	@echo "Reports on drawings: $(DEMO)/horses/report.html and $(DEMO)/donkeys/report.html"

test: $(VENV)/.dev $(VENV)/.ert
	$(BIN)/pytest

# Killed runs, clusters, a W&B outage, a running Label Studio and clean installs.
soak: $(VENV)/.ert
	$(BIN)/pytest -m "soak or not soak" tests/training tests/annotations tests/test_docs.py tests/test_installed.py

bench: $(VENV)/.ert
	$(BIN)/python -m scripts.bench_commands
	$(BIN)/python -m scripts.bench_steps

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(VENV)/.installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -e .
	touch $@

$(VENV)/.dev: $(VENV)/.installed
	$(BIN)/pip install -e ".[dev]"
	touch $@

# dlib compiles for some minutes. Where it cannot, the ERT tests are skipped; in CI that is a failure.
$(VENV)/.ert: $(VENV)/.dev
	$(BIN)/pip install -e ".[ert]" || { test -z "$$CI" && echo "dlib did not build: skipping ERT"; }
	touch $@
