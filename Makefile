PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)
# The tests start thousands of Pythons, and each would compile the package anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-lowest lint docs install clean

demo: .venv/.examples
	cd examples/coloring && ../../$(BIN)/abc-lab run coloring.ipynb

test: .venv/.dev
	$(BIN)/python -m pytest --numprocesses 3 --dist loadgroup --no-loadscope-reorder $(PYTEST_ARGS)

# Pins each dependency to its bound in pyproject.toml, in an environment of its own.
test-lowest: | $(BIN)/python
	$(PYTHON) -m venv .venv/lowest
	sed -n '/^dependencies/,/^]/s/ *"\([a-z0-9-]*\)>=\([0-9.]*\).*/\1==\2/p' pyproject.toml >.venv/lowest/pins
	echo 'mistune<3.1' >>.venv/lowest/pins  # which nbconvert of that time needs
	.venv/lowest/bin/python -m pip install --quiet --constraint .venv/lowest/pins --editable '.[test]'
	.venv/lowest/bin/python -m pytest --numprocesses 3 --dist loadgroup --no-loadscope-reorder $(PYTEST_ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Fails on a broken link. The result is site/index.html.
docs: .venv/.dev
	$(BIN)/mkdocs build

install: .venv/.examples

clean:
	rm -rf .venv dist site examples/*/instances examples/*/results

$(BIN)/python:
	$(PYTHON) -m venv .venv

# An editable install copies the extension's files, so a change to them installs again.
.venv/.%: pyproject.toml $(shell find abc_lab/ui/jupyterlab -name '*.js' -o -name '*.json') | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
