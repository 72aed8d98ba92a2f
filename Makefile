# The everyday commands; docs/contributing.md describes them. They write only to build/, dist/ and .venv/.
PYTHON ?= python3
PYTHONS ?= 3.11 3.12 3.13 3.14
WHEELS ?= dist
PLATFORMS ?= static small cortex-m4f musl windows macos
BIN := $(CURDIR)/.venv/bin
WITH_TOOLS := PATH="$(BIN):$$PATH"
PYTHON_VERSION = $(shell $(PYTHON) -c 'import sysconfig; print(sysconfig.get_python_version())')
# ONNX Runtime's headers, once `make onnx` has fetched them.
WITH_HEADERS := CMAKE_PREFIX_PATH="$(CURDIR)/build/onnxruntime$${CMAKE_PREFIX_PATH:+:$$CMAKE_PREFIX_PATH}"
# Idle OpenMP threads would spin on a core that another test needs.
test-%: export OMP_WAIT_POLICY = passive
IN_PARALLEL := --numprocesses 2 --dist worksteal
INSTALL := $(WITH_HEADERS) pip install --no-build-isolation -C build-dir=build/python

.PHONY: demo test test-cpp test-python test-torch test-studies test-models test-packaging package \
	test-platforms test-stored test-install test-recipe test-oldest-torch test-oldest-runtime \
	test-frameworks test-tensorflow test-cutlass wheel onnx test-onnx cpp lint tidy bench sweep hard-cases hashes coefficients pictures measure results gpu-check

demo: package
	@"$(BIN)/ogive" demo

# PyTorch is installed before tests/python runs, or its tests of tensors would be skipped.
test: test-cpp .venv/with-test-torch test-python test-torch test-stored test-studies

test-cpp: cpp
	$(WITH_TOOLS) ctest --test-dir build/cpp --parallel 2 --output-on-failure

test-python: package .venv/with-test
	"$(BIN)/pytest" $(IN_PARALLEL) tests/python

test-torch: package .venv/with-test .venv/with-test-torch build/libraries
	$(WITH_TOOLS) pytest $(IN_PARALLEL) tests/torch

test-stored test-studies test-models: test-%: package .venv/with-test .venv/with-test-torch
	$(WITH_TOOLS) pytest tests/$*

test-frameworks: package .venv/with-test .venv/with-test-torch .venv/with-frameworks
	"$(BIN)/pytest" tests/frameworks --ignore tests/frameworks/test_tensorflow.py
	KERAS_BACKEND=torch "$(BIN)/pytest" tests/frameworks/test_keras.py

test-tensorflow: package .venv/with-test build/tensorflow
	PYTHONPATH="$(CURDIR)/build/tensorflow" KERAS_BACKEND=tensorflow \
	  "$(BIN)/pytest" tests/frameworks/test_tensorflow.py tests/frameworks/test_keras.py

# It stays out of .venv, where other packages would import it.
build/tensorflow: | .venv/pyvenv.cfg
	"$(BIN)/pip" install --quiet --no-compile --target $@ 'tensorflow-cpu>=2.22'

test-cutlass: build/cutlass/include
	nvcc -std=c++17 -arch=sm_90a --expt-relaxed-constexpr -DNDEBUG -Xptxas=--warn-on-spills,--warning-as-error \
	  -I include -isystem build/cutlass/include -c examples/cutlass_fp8_gelu.cu -o build/cutlass/example.o

build/cutlass/include:
	micromamba create --yes --quiet --no-deps --prefix "$(CURDIR)/build/cutlass" \
	  --override-channels --channel conda-forge cutlass=4.3

test-recipe: .venv/with-build .venv/with-test .venv/with-test-torch
	$(WITH_TOOLS) pytest tests/slow/test_new_activation.py

# It borrows the package and everything else but PyTorch from .venv.
test-oldest-torch: package .venv/with-test .venv/with-test-torch build/oldest-torch build/libraries
	"$(BIN)/python" -c 'import site; print(*site.getsitepackages())' \
	  > build/oldest-torch/lib/python$(PYTHON_VERSION)/site-packages/borrowed.pth
	build/oldest-torch/bin/python -m pytest tests/torch

build/oldest-torch: | .venv/pyvenv.cfg
	micromamba create --yes --quiet --prefix "$(CURDIR)/$@" --override-channels --channel conda-forge \
	  python=$(PYTHON_VERSION) pytorch-cpu=2.10

test-install: .venv/with-test .venv/with-test-torch build/onnxruntime/include
	"$(BIN)/pytest" tests/install -k folder

# The wheel is installed for the Python that runs the tests.
test-packaging: .venv/with-test .venv/with-test-torch
	$(MAKE) wheel WHEELS=build/wheel/tested PYTHONS=$(PYTHON_VERSION)
	"$(BIN)/pytest" tests/install -k 'not folder'

test-platforms: .venv/with-platforms
	for platform in $(PLATFORMS); do $(WITH_TOOLS) bash tests/platforms/check.sh $$platform || exit; done

wheel: .venv/with-wheel build/onnxruntime/include
	$(WITH_TOOLS) $(WITH_HEADERS) bash tools/wheel.sh $(WHEELS) $(PYTHONS)

test-onnx: onnx .venv/with-test .venv/with-test-torch .venv/with-test-onnx
	"$(BIN)/pytest" tests/onnx
	"$(BIN)/pytest" tests/stored -k onnx

test-oldest-runtime: onnx .venv/with-test .venv/with-test-torch build/onnxruntime-1.23.2
	PYTHONPATH="$(CURDIR)/build/onnxruntime-1.23.2" OGIVE_TEST_RUNTIME=1.23.2 \
	  "$(BIN)/pytest" tests/onnx/test_onnx_operators.py

onnx: build/onnxruntime/include .venv/with-onnx
	$(MAKE) package

build/onnxruntime/include:
	micromamba create --yes --quiet --no-deps --prefix "$(CURDIR)/build/onnxruntime" \
	  --override-channels --channel conda-forge 'onnxruntime-cpp=1.24.2=*cpu*'

build/onnxruntime-%: | .venv/pyvenv.cfg
	"$(BIN)/pip" install --quiet --no-compile --no-deps --target $@ onnxruntime==$*

# The tests read two of their files. Their torchvision would not load beside the oldest PyTorch.
build/libraries: | .venv/pyvenv.cfg
	"$(BIN)/pip" install --quiet --no-compile --no-deps --target $@ timm open_clip_torch

package: .venv/with-build
	$(WITH_TOOLS) $(INSTALL) --quiet .

cpp: .venv/with-build
	sh tools/prerequisites.sh
	$(WITH_TOOLS) cmake --preset cpp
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
	$(WITH_TOOLS) $(WITH_HEADERS) cmake --preset tidy \
	  -DPython_EXECUTABLE="$(BIN)/python" -Dnanobind_DIR="$$("$(BIN)/python" -m nanobind --cmake_dir)"
	run-clang-tidy -quiet -j 2 -p build/tidy '^(?!.*/site-packages/)'

bench: package .venv/with-test-torch
	"$(BIN)/ogive" bench

sweep: cpp package .venv/with-test .venv/with-frameworks
	build/cpp/ogive-sweep
	build/cpp/ogive-sweep-precise
	"$(BIN)/pytest" -m slow tests/frameworks/test_inline.py tests/frameworks/test_jax.py

hard-cases: cpp
	build/cpp/ogive-sweep-precise --hard-cases > build/hard_cases.hpp
	mv build/hard_cases.hpp src/patterns/generated/hard_cases.hpp

hashes: cpp
	build/cpp/ogive-hashes > build/hashes.txt
	mv build/hashes.txt tests/support/hashes.txt
	build/cpp/ogive-gelu-bits > tests/platforms/gelu_bits.txt

coefficients: .venv/with-test
	"$(BIN)/python" tools/coefficients/generate.py src/math/generated
	"$(BIN)/python" tools/coefficients/portable.py python/ogive/_constants.py include/ogive/inline.h

pictures: package .venv/with-test-torch
	"$(BIN)/python" tools/pictures.py

# RUNS may name some of the runs in tools/results/measure.py.
measure: onnx .venv/with-test-torch .venv/with-test-onnx .venv/with-frameworks build/tensorflow
	"$(BIN)/python" -m tools.results.measure "$(MACHINE)" $(RUNS)

results: package
	"$(BIN)/python" -m tools.results.write

gpu-check:
	PYTHON="$(PYTHON)" bash tools/gpu_check/run.sh
