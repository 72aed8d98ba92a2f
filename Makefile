# The everyday commands; docs/contributing.md describes them. They write only to build/ and .venv/.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
WITH_TOOLS := PATH="$(BIN):$$PATH"
CONFIGURE := cmake -S . -G Ninja
# ONNX Runtime's headers, once `make onnx` has fetched them.
WITH_HEADERS := CMAKE_PREFIX_PATH="$(CURDIR)/build/onnxruntime$${CMAKE_PREFIX_PATH:+:$$CMAKE_PREFIX_PATH}"
INSTALL := $(WITH_HEADERS) pip install --no-build-isolation -C build-dir=build/python

.PHONY: demo test test-cpp test-python test-torch test-studies test-models test-packaging package \
	onnx test-onnx cpp lint tidy bench sweep hard-cases hashes coefficients pictures gpu-check

demo: package
	@"$(BIN)/ogive" demo

# PyTorch is installed before tests/python runs, or its tests of tensors would be skipped.
test: test-cpp .venv/with-test-torch test-python test-torch test-studies

test-cpp: cpp
	$(WITH_TOOLS) ctest --test-dir build/cpp --parallel 2 --output-on-failure

test-python: package .venv/with-test
	"$(BIN)/pytest" tests/python

test-torch test-studies test-models: test-%: package .venv/with-test .venv/with-test-torch
	$(WITH_TOOLS) pytest tests/$*

test-packaging: .venv/with-test
	"$(BIN)/pytest" tests/packaging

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
