PYTHON ?= python3
VENV ?= .venv
ARGS ?= cache_block_conv_bp

BIN := $(VENV)/bin
BUILD_INPUTS := pyproject.toml setup.py \
	$(shell find codelets drivers profiler -name '*.[ch]' -o -name extensions.toml)

# The tests start the command hundreds of times, and each would compile every module again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test lint clean

run: $(VENV)/.product
	@$(BIN)/profile-codelet $(ARGS)

test: $(VENV)/.tools
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile --no-loadscope-reorder \
		$(PYTEST_ARGS)

lint: $(VENV)/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python tests/module_cycles.py

clean:
	rm -rf $(VENV) build *.egg-info
	find codelets drivers profiler -name '*.so' -delete

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.product: $(BUILD_INPUTS) | $(BIN)/pip
	@echo "Installing into $(VENV) and compiling the kernels; this takes a few minutes, once."
	$(BIN)/pip install --quiet --editable .
	@touch $@

$(VENV)/.tools: $(BUILD_INPUTS) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[test,lint]'
	@touch $(VENV)/.product $@
