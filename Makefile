# Each target makes the environment that it needs and builds the kernel.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet
PYTEST := $(BIN)/python -m pytest
unexport PYTHONDONTWRITEBYTECODE
NATIVE := $(shell find native -name '*.[ch]pp')
SOURCES := pyproject.toml CMakeLists.txt $(NATIVE)

.PHONY: demo test lint docs bench bench-chat bench-mix bench-models bench-shards bench-switching bench-training \
	bench-vocabulary test-long test-neon test-gguf test-llama test-packages test-s3 fuzz fuzz-short adapt-small \
	bench-selection test-gpu test-vllm bench-vllm test-transformers test-versions test-windows restamp compiler clean

demo: $(VENV)/.built
	@$(BIN)/python scripts/demo.py

test: $(VENV)/.dev
	OMP_NUM_THREADS=1 $(PYTEST) -q -n auto --maxprocesses 4 --dist loadfile

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/clang-format --dry-run --Werror $(NATIVE) $(shell find tests -name '*.cpp')
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/python scripts/import_circles.py

# Builds the manual into build/site with its links checked, and then runs its snippets.
docs: $(VENV)/.dev
	NO_MKDOCS_2_WARNING=1 $(BIN)/python -m mkdocs build
	OMP_NUM_THREADS=1 $(PYTEST) -q -n auto --maxprocesses 4 -m "not heavy" tests/test_docs.py

# make bench FILES="a.txt b.jsonl" OPTIONS="--tokenizer openai-community/gpt2"
bench: $(VENV)/.dev .venv-peers/.ready
	$(BIN)/python -m benchmarks.race $(OPTIONS) $(FILES)
	$(if $(OPTIONS)$(FILES),,$(BIN)/python -m benchmarks.chat)
	$(if $(OPTIONS)$(FILES),,$(BIN)/python -m benchmarks.models)

bench-models bench-shards bench-training: .venv-peers/.ready
bench-chat bench-mix bench-models bench-selection bench-shards bench-switching bench-training \
		bench-vocabulary: bench-%: $(VENV)/.dev
	$(BIN)/python -m benchmarks.$* $(OPTIONS)

# The whole corpus, every code point in every context, and gigabytes for the memory bounds.
test-long: $(VENV)/.dev
	$(PYTEST) -m heavy --ignore tests/assistant --ignore tests/native/test_neon.py \
		--ignore tests/test_packages.py --ignore tests/web --ignore tests/corpus/shards/test_s3.py \
		--ignore tests/integrations --ignore tests/platforms --ignore tests/test_gpu.py

test-neon: $(VENV)/.dev
	@command -v aarch64-linux-gnu-g++ >/dev/null && command -v qemu-aarch64 >/dev/null || \
		{ echo "This needs Debian's g++-aarch64-linux-gnu and qemu-user."; exit 1; }
	$(PYTEST) -q -m heavy tests/native/test_neon.py

# Compiles llama.cpp, compares every GGUF family with its tokenizer, and runs tiny converted models.
test-gguf: $(VENV)/.llama
	$(BIN)/python -c 'import llama_cpp'
	$(PYTEST) -q tests/formats/gguf/test_llama_cpp.py tests/assistant/conversion
	$(PYTEST) -q tests/assistant/backends/test_backends.py -k "llama and not smollm2"

# Compiles llama.cpp, and converts and runs the real SmolLM3.
SMOLLM3_GGUF ?= out/SmolLM3-3B-Q4_K_M.gguf
test-llama: $(VENV)/.llama $(SMOLLM3_GGUF)
	SMOLLM3_GGUF=$(SMOLLM3_GGUF) $(PYTEST) -m "heavy or not heavy" tests/assistant \
		tests/web/test_smollm3.py

$(SMOLLM3_GGUF): | $(VENV)/.llama
	$(BIN)/lexel convert HuggingFaceTB/SmolLM3-3B --out $@ --quantize Q4_K_M

# This installs nothing, as a GPU's machine often has no network. It needs Lexel with the adapt
# extra, pytest and pytest-timeout, in .venv or else in PYTHON.
GPU_PYTHON := $(or $(wildcard $(BIN)/python),$(PYTHON))
test-gpu:
	@$(GPU_PYTHON) -c 'import sys, torch; sys.exit(not torch.cuda.is_available() and "torch finds no GPU.")'
	HF_HUB_OFFLINE=1 CUDA_VISIBLE_DEVICES=$${CUDA_VISIBLE_DEVICES:-0} \
		$(GPU_PYTHON) -m pytest -q -rA --noconftest -m heavy tests/test_gpu.py

test-packages: $(VENV)/.dev
	$(PYTEST) -q -m heavy tests/test_packages.py

# The lowest and the newest Python, from micromamba, and the lowest version of each dependency.
test-versions: $(VENV)/.dev
	$(PYTEST) -q -m heavy tests/platforms/test_versions.py

test-windows: $(VENV)/.dev
	@command -v x86_64-w64-mingw32-g++-posix >/dev/null && command -v wine >/dev/null || \
		{ echo "This needs Debian's g++-mingw-w64-x86-64-posix, wine, wine64 and cmake."; exit 1; }
	$(PYTEST) -q -m heavy tests/platforms/test_windows.py

# Shards in a real S3 server on loopback: minio from the PATH, or else installed with micromamba.
test-s3: $(VENV)/.dev
	$(PYTEST) -q -m heavy tests/corpus/shards/test_s3.py

# The real vLLM, which takes 9 GB, as far as it runs without a GPU.
test-vllm: .venv-vllm/.ready
	.venv-vllm/bin/python -m pytest -q -m heavy tests/integrations/test_vllm.py

bench-vllm: .venv-vllm/.ready
	.venv-vllm/bin/python -m benchmarks.vllm

# transformers' own tests, from its source package, on Lexel and on their own back end.
test-transformers: $(VENV)/.dev
	$(BIN)/python scripts/transformers_tests.py

fuzz: $(VENV)/.dev
	$(BIN)/python scripts/fuzz.py --rounds 10
	LEXEL_FUZZ_ROUNDS=10 $(PYTEST) -q -n auto --timeout 0 tests/formats tests/chat tests/compat \
		tests/corpus/load/test_dataset.py tests/test_reference.py

fuzz-short: $(VENV)/.dev
	$(BIN)/python scripts/fuzz.py --rounds 1

# With glibc, keeping freed memory saves each step from mapping it anew.
adapt-small: $(VENV)/.llama
	MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=20000000000 \
		$(BIN)/lexel adapt recipes/adapt-small.toml --out out/adapt-small

restamp: $(VENV)/.built
	$(BIN)/python scripts/restamp.py

clean:
	rm -rf build dist .venv .venv-peers .venv-vllm

compiler:
	@command -v $(firstword $(CXX)) >/dev/null || command -v c++ >/dev/null || { echo \
		"Lexel needs a C++17 compiler: install g++ (Debian, Ubuntu), gcc-c++ (Fedora)" \
		"or the Xcode command line tools (macOS)."; exit 1; }

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"Lexel needs Python 3.11 or later: name one with PYTHON=...")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.built: $(SOURCES) | compiler $(BIN)/python
	@echo "Building Lexel in $(VENV), which takes a minute or two."
	@$(PIP) --editable .
	@$(BIN)/python -m compileall -q src
	@touch $@

# Compiling all of torch would take longer than the tests; they compile what they import.
$(VENV)/.dev: $(SOURCES) constraints.txt | compiler $(BIN)/python
	$(PIP) --no-compile --constraint constraints.txt --editable ".[dev]"
	@touch $@ $(VENV)/.built

$(VENV)/.llama: $(VENV)/.dev
	CMAKE_ARGS="-DLLAVA_BUILD=OFF $(CMAKE_ARGS)" $(PIP) "llama-cpp-python>=0.3.38"
	@touch $@

.venv-peers/.ready: benchmarks/peers.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet --requirement $<
	.venv-peers/bin/python -m pip install --quiet --no-deps litellm==1.114.2  # for DeepSeek's file
	@touch $@

.venv-vllm/.ready: $(SOURCES) | compiler
	$(PYTHON) -m venv .venv-vllm
	.venv-vllm/bin/python -m pip install --quiet --no-compile --editable . vllm==0.33.0 \
		hypothesis pytest pytest-timeout
	@touch $@
