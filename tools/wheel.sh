#!/bin/bash
# Builds the source archive, and from it a manylinux_2_28 wheel for each version of Python that is
# named: bash tools/wheel.sh OUTPUT_FOLDER 3.11 3.12 ...
#
# The compiler is conda-forge's, since it can target glibc 2.28 from any newer Linux.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$PWD/build/wheel
processor=$(uname -m)
platform=linux-${processor/x86_64/64}

# from_conda_forge FOLDER PACKAGES...
from_conda_forge() {
  [ -d "$1" ] || micromamba create --yes --quiet --prefix "$1" --override-channels --channel conda-forge "${@:2}"
}

from_conda_forge "$work/compiler" "gxx_impl_$platform=12" "sysroot_$platform=2.28" ccache
export CC=$work/compiler/bin/$processor-conda-linux-gnu-gcc
export CXX=$work/compiler/bin/$processor-conda-linux-gnu-g++
export LDFLAGS="-static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL"
# The kernels do not depend on Python, so they are compiled only for the first wheel.
export CMAKE_CXX_COMPILER_LAUNCHER=$work/compiler/bin/ccache CCACHE_DIR=${CCACHE_DIR:-$work/ccache}

rm -rf "$work/archive" "$work/built"
python -m build --sdist --outdir "$work/archive"
for version in "${@:2}"; do
  from_conda_forge "$work/python-$version" "python=$version" pip
  rm -rf "$work/source"
  mkdir "$work/source"
  tar -xf "$work"/archive/*.tar.gz -C "$work/source" --strip-components 1
  "$work/python-$version/bin/python" -m pip wheel --no-deps --wheel-dir "$work/built" "$work/source" \
    -C build-dir=build -C cmake.define.OGIVE_CUDA=OFF
done
for wheel in "$work"/built/*.whl; do
  python -m zipfile --list "$wheel" | grep libogive_onnx
  auditwheel repair --strip --only-plat --plat "manylinux_2_28_$processor" --wheel-dir "$1" "$wheel"
done
cp "$work"/archive/*.tar.gz "$1"
