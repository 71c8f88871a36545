# Each target installs what it needs into VENV, once. With `VENV=` nothing is installed and PYTHON
# is used as it is, which suits a machine with no network.
VENV ?= .venv
PYTHON ?= python3
# Further extras to install for `test` and `conformance`, such as `EXTRAS=cuda`.
EXTRAS ?=
DEVICE ?= cpu
NUMBA ?= 0.62
# Where `test-windows` and `test-arm` keep those systems' Pythons and kernels.
EMULATED ?= .venv/emulated

TOOL := $(PYTHON) tools/run.py --venv '$(VENV)'
needs = $(addprefix install-,$(1))

ifeq ($(VENV),)
RUN := $(PYTHON)
else
RUN := $(VENV)/bin/python
LIBRARIES := $(VENV)/libraries/installed
export PATH := $(abspath $(VENV))/bin:$(PATH)
endif

ifeq ($(FULL),1)
export WORKBENCH_FULL := 1
endif

# It needs transformers, so it runs in the libraries' environment.
BORROWED_LESSON := notebooks/29_borrowed_models.ipynb
WITH_LIBRARIES = WORKBENCH_PYTORCH="$$($(RUN) -c 'import site; print(site.getsitepackages()[0])')" \
	$(VENV)/libraries/bin/python
EXECUTE := -m nbconvert --to notebook --execute --inplace \
	--ExecutePreprocessor.record_timing=False \
	--ExecutePreprocessor.store_widget_state=False \
	--CoalesceStreamsPreprocessor.enabled=True

.PHONY: help lab test test-windows test-arm test-numba test-browser conformance libraries check
.PHONY: bench bench-libraries test-cuda gpu-report notebooks site clean
# Two pips must not write to one environment at once.
.NOTPARALLEL:

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-13s %s\n", $$1, $$2 }' Makefile

lab: ## Open the tour in JupyterLab
	$(TOOL) lab

test: $(call needs,$(EXTRAS)) ## Run the tests and the notebooks, without PyTorch
	$(TOOL) test

test-windows: $(call needs,dev) ## Run a sample of the tests under Wine; FULL=1 runs a real share
	$(RUN) tools/emulate.py --folder '$(EMULATED)' windows

test-arm: $(call needs,dev) ## Run a sample of the tests on an emulated Arm processor; takes FULL=1
	$(RUN) tools/emulate.py --folder '$(EMULATED)' arm

test-numba: ## Run the kernels' tests on the oldest Numba that is allowed; takes NUMBA=0.65
	$(PYTHON) tools/run.py --venv '$(or $(VENV),.venv)/numba-$(NUMBA)' --extras 'dev numba==$(NUMBA).*' \
		test tests/kernels

test-browser: $(call needs,lab dev browser) ## Drive JupyterLab in Chromium, found on PATH
	$(RUN) -m pytest tests/browser

conformance: ## Compare with PyTorch; FULL=1 runs every case
	$(TOOL) --extras 'dev torch $(EXTRAS)' test tests/conformance

# The libraries have an environment of their own, without PyTorch.
libraries: $(call needs,torch) $(LIBRARIES) ## Run other libraries on workbench; FULL=1 runs them all
	$(WITH_LIBRARIES) -m pytest --nbval tests/libraries $(BORROWED_LESSON)

check: $(call needs,dev) ## Lint, type-check and check the layers
	$(RUN) -m ruff check .
	$(RUN) -m ruff format --check .
	$(RUN) -m mypy
	lint-imports

bench: $(call needs,lab torch jax $(filter cuda,$(DEVICE))) ## Measure beside PyTorch; takes DEVICE=cuda
	$(RUN) -m benchmarks --device $(DEVICE)
	$(RUN) -m benchmarks --device $(DEVICE) --only twelve
	$(RUN) -m benchmarks.compiled --device $(DEVICE)
	$(RUN) -m benchmarks.startup --device $(DEVICE)
	$(RUN) -m benchmarks.memory --device $(DEVICE)
	$(RUN) -m benchmarks.drawing

bench-libraries: $(call needs,torch) $(LIBRARIES) ## Measure transformers and timm beside PyTorch
	$(WITH_LIBRARIES) -m benchmarks --only libraries

# The override drops nbval's options, so that this runs where Jupyter is not installed.
test-cuda: $(call needs,dev cuda) ## Run the GPU tests
	$(RUN) -m pytest -o addopts=--import-mode=importlib tests/cuda

gpu-report: $(call needs,dev cuda torch) ## Run the doctor, GPU tests and benchmarks in ten minutes
	$(RUN) tools/gpu_report.py

notebooks: $(call needs,lab mpi) $(LIBRARIES) ## Execute the notebooks and save their outputs in place
	TQDM_DISABLE=1 $(RUN) $(EXECUTE) $(filter-out $(BORROWED_LESSON),$(wildcard notebooks/*.ipynb))
	PATH="$(abspath $(VENV))/libraries/bin:$$PATH" TQDM_DISABLE=1 python $(EXECUTE) $(BORROWED_LESSON)

site: $(call needs,site) ## Build the course and the manual into build/site
	$(RUN) tools/build_site.py

clean: ## Remove build products and tool caches; the environment stays
	rm -rf build dist .hypothesis .import_linter_cache .mypy_cache .pytest_cache .ruff_cache
	find benchmarks notebooks tests workbench -name __pycache__ -prune -exec rm -rf {} +

install-%:
	@$(TOOL) --extras '$*' install

$(VENV)/libraries/installed: tests/libraries/requirements.txt pyproject.toml
	$(PYTHON) -m venv $(VENV)/libraries
	$(VENV)/libraries/bin/pip install --quiet --no-compile --editable .
	$(VENV)/libraries/bin/python -m workbench placeholder
	$(VENV)/libraries/bin/pip install --quiet --no-compile --requirement $<
	@touch $@
