# With a GPU and nvcc 11, the build is for the CPU, and both CMake and the library say why.
# Usage: sh old_toolkit.sh CMAKE SOURCE_FOLDER [CMAKE_OPTION...]
set -eu
cmake=$1 source=$2
shift 2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
printf '#!/bin/sh\necho "GPU 0: Tesla T4"\n' >"$work/nvidia-smi"
printf '#!/bin/sh\necho "Cuda compilation tools, release 11.8, V11.8.89"\n' >"$work/nvcc"
chmod +x "$work/nvidia-smi" "$work/nvcc"

PATH="$work:$PATH" "$cmake" -S "$source" -B "$work/build" -DCMAKE_CUDA_COMPILER="$work/nvcc" \
  -DCMAKE_EXPORT_COMPILE_COMMANDS=ON "$@" >"$work/log" 2>&1 || { cat "$work/log"; exit 1; }
grep 'Building for the CPU alone' "$work/log"
grep 'OGIVE_CUDA:BOOL=OFF' "$work/build/CMakeCache.txt"
grep 'needs nvcc 12.0 or newer, and the build found 11.8.*absent.cpp' "$work/build/compile_commands.json"
