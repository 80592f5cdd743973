PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test gpu-check lint install

demo: install
	$(BIN)/accelerate launch train.py model=eva_gaussian

test: install
	CUDA_VISIBLE_DEVICES= $(BIN)/pytest -n 2 --dist loadgroup

gpu-check: install
	$(BIN)/python -c "import torch; raise SystemExit(0 if torch.cuda.is_available() else 'PyTorch sees no GPU.')"
	$(BIN)/mvh doctor
	$(BIN)/pytest -n auto --maxprocesses 8 -q -k "cuda or test_contract"
	$(BIN)/python -m benchmarks.step model=all preset=paper

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -e ".[dev]" $(PIP_ARGS)
	touch $@
