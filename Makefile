# The everyday commands; docs/contributing.md describes them. They write only to build/, dist/ and .venv/.
PYTHON ?= python3
PYTHONS ?= 3.11 3.12 3.13 3.14
WHEELS ?= dist
PLATFORMS ?= static small cortex-m4f musl windows macos
BIN := $(CURDIR)/.venv/bin
WITH_TOOLS := PATH="$(BIN):$$PATH"
PYTHON_VERSION = $(shell $(PYTHON) -c 'import sysconfig; print(sysconfig.get_python_version())')
CONFIGURE := cmake -S . -G Ninja
# ONNX Runtime's headers, once `make onnx` has fetched them.
WITH_HEADERS := CMAKE_PREFIX_PATH="$(CURDIR)/build/onnxruntime$${CMAKE_PREFIX_PATH:+:$$CMAKE_PREFIX_PATH}"
# Idle OpenMP threads would spin on a core that another test needs.
test-%: export OMP_WAIT_POLICY = passive
IN_PARALLEL := --numprocesses 2 --dist worksteal
INSTALL := $(WITH_HEADERS) pip install --no-build-isolation -C build-dir=build/python

.PHONY: demo test test-cpp test-python test-torch test-studies test-models test-packaging package \
	test-platforms test-released test-recipe test-oldest-torch \
	wheel onnx test-onnx cpp lint tidy bench sweep hard-cases hashes coefficients pictures gpu-check

demo: package
	@"$(BIN)/ogive" demo

# PyTorch is installed before tests/python runs, or its tests of tensors would be skipped.
test: test-cpp .venv/with-test-torch test-python test-torch test-studies

test-cpp: cpp
	$(WITH_TOOLS) ctest --test-dir build/cpp --parallel 2 --output-on-failure

test-python: package .venv/with-test
	"$(BIN)/pytest" $(IN_PARALLEL) tests/python

test-torch: package .venv/with-test .venv/with-test-torch
	$(WITH_TOOLS) pytest $(IN_PARALLEL) tests/torch

test-studies test-models test-recipe: test-%: package .venv/with-test .venv/with-test-torch
	$(WITH_TOOLS) pytest tests/$*

# It borrows the package and everything else but PyTorch from .venv.
test-oldest-torch: package .venv/with-test .venv/with-test-torch build/oldest-torch
	"$(BIN)/python" -c 'import site; print(*site.getsitepackages())' \
	  > build/oldest-torch/lib/python$(PYTHON_VERSION)/site-packages/borrowed.pth
	build/oldest-torch/bin/python -m pytest tests/torch

build/oldest-torch: | .venv/pyvenv.cfg
	micromamba create --yes --quiet --prefix "$(CURDIR)/$@" --override-channels --channel conda-forge \
	  python=$(PYTHON_VERSION) pytorch-cpu=2.10

# The wheel is installed for the Python that runs the tests.
test-packaging: .venv/with-test .venv/with-test-torch
	$(MAKE) wheel WHEELS=build/wheel/tested PYTHONS=$(PYTHON_VERSION)
	"$(BIN)/pytest" tests/packaging

test-platforms: .venv/with-platforms
	for platform in $(PLATFORMS); do $(WITH_TOOLS) bash tests/platforms/check.sh $$platform || exit; done

test-released: cpp package .venv/with-test .venv/with-test-torch
	$(WITH_TOOLS) bash tests/released/check.sh

wheel: .venv/with-wheel build/onnxruntime/include
	$(WITH_TOOLS) $(WITH_HEADERS) bash tools/wheel.sh $(WHEELS) $(PYTHONS)

# The operators run again in the oldest runtime that is supported.
test-onnx: onnx .venv/with-test .venv/with-test-torch build/onnxruntime-1.23.2
	"$(BIN)/pytest" tests/onnx
	PYTHONPATH="$(CURDIR)/build/onnxruntime-1.23.2" OGIVE_TEST_RUNTIME=1.23.2 \
	  "$(BIN)/pytest" tests/onnx/test_onnx_operators.py

onnx: build/onnxruntime/include .venv/with-onnx
	$(MAKE) package

build/onnxruntime/include:
	micromamba create --yes --quiet --no-deps --prefix "$(CURDIR)/build/onnxruntime" \
	  --override-channels --channel conda-forge 'onnxruntime-cpp=1.24.2=*cpu*'

build/onnxruntime-%: | .venv/pyvenv.cfg
	"$(BIN)/pip" install --quiet --no-compile --no-deps --target $@ onnxruntime==$*

package: .venv/with-build
	$(WITH_TOOLS) $(INSTALL) --quiet .

cpp: .venv/with-build
	sh tools/prerequisites.sh
	$(WITH_TOOLS) $(CONFIGURE) -B build/cpp -DOGIVE_TESTS=ON -DOGIVE_BENCHMARKS=ON
	$(WITH_TOOLS) cmake --build build/cpp

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv
	"$(BIN)/pip" install --quiet 'pip>=25.1'

# One of pyproject.toml's dependency groups.
.venv/with-%: pyproject.toml .venv/pyvenv.cfg
	"$(BIN)/pip" install --quiet --no-compile --group $*
	touch $@

lint: .venv/with-lint .venv/with-test-torch package
	git ls-files '*.[ch]' '*.[ch]pp' '*.cu' ':!src/math/generated' | xargs clang-format --dry-run -Werror
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	"$(BIN)/mypy"

tidy: .venv/with-build
	sh tools/prerequisites.sh
	$(WITH_TOOLS) $(WITH_HEADERS) CC=clang CXX=clang++ $(CONFIGURE) -B build/tidy -DOGIVE_TIDY=ON \
	  -DOGIVE_TESTS=ON -DOGIVE_FUZZ=ON -DOGIVE_BENCHMARKS=ON -DCMAKE_EXPORT_COMPILE_COMMANDS=ON \
	  -DPython_EXECUTABLE="$(BIN)/python" -Dnanobind_DIR="$$("$(BIN)/python" -m nanobind --cmake_dir)"
	run-clang-tidy -quiet -j 2 -p build/tidy '^(?!.*/site-packages/)'

bench: package .venv/with-test-torch
	"$(BIN)/ogive" bench

sweep: cpp
	build/cpp/ogive-sweep
	build/cpp/ogive-sweep-precise

hard-cases: cpp
	build/cpp/ogive-sweep-precise --hard-cases > build/hard_cases.hpp
	mv build/hard_cases.hpp src/patterns/generated/hard_cases.hpp

hashes: cpp
	build/cpp/ogive-hashes > build/hashes.txt
	mv build/hashes.txt tests/support/hashes.txt
	build/cpp/ogive-gelu-bits > tests/platforms/gelu_bits.txt

coefficients: .venv/with-test
	"$(BIN)/python" tools/coefficients/generate.py src/math/generated

pictures: package .venv/with-test-torch
	"$(BIN)/python" tools/pictures.py

gpu-check:
	PYTHON="$(PYTHON)" bash tools/gpu_check/run.sh
