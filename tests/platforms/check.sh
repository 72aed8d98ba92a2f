#!/bin/bash
# Builds the library for one platform, and runs what can be run here: bash check.sh NAME
# `.ci/run --all` installs what each needs.
set -euxo pipefail
cd "$(dirname "$0")/../.."
here=tests/platforms
smallest=(-DBUILD_SHARED_LIBS=OFF -DOGIVE_ONLY_ACTIVATIONS=gelu -DOGIVE_LINEAR=OFF
  -DOGIVE_THREAD_POOL=OFF -DOGIVE_SMALL=ON -DCMAKE_BUILD_TYPE=MinSizeRel)

# install_library NAME CMAKE_OPTIONS...
install_library() {
  build=$PWD/build/platforms/$1
  cmake -S . -B "$build" -G Ninja -DCMAKE_COMPILE_WARNING_AS_ERROR=ON -DCMAKE_INSTALL_LIBDIR=lib "${@:2}"
  cmake --build "$build" --parallel 2
  cmake --install "$build" --prefix "$build/installed"
  export PKG_CONFIG_PATH=$build/installed/lib/pkgconfig
}

# link_through_cmake CMAKE_OPTIONS...
link_through_cmake() {
  cmake -S $here -B "$build/user" -G Ninja -Dogive_DIR="$build/installed/lib/cmake/ogive" "$@"
  cmake --build "$build/user" --target gelu_bits int8_block
}

# check_static "C COMPILER" CMAKE_OPTIONS...: C programs that need no shared library at all
check_static() {
  link_through_cmake -DCMAKE_EXE_LINKER_FLAGS=-static "${@:2}"
  for source in $here/gelu_bits.c examples/int8_block.c; do
    $1 -std=c99 -static $source $(pkg-config --static --cflags --libs ogive) \
      -o "$build/$(basename $source .c)"
  done
  for folder in "$build" "$build/user"; do
    "$folder/gelu_bits" | diff - $here/gelu_bits.txt
    test "$("$folder/int8_block")" = "0.84 -0.16"
  done
}

# Sets `zig` to CMake's options for a target.
use_zig() {
  unset CMAKE_C_COMPILER_LAUNCHER CMAKE_CXX_COMPILER_LAUNCHER # it has a cache of its own
  zig=(--toolchain "$PWD/cmake/zig.cmake" -DZIG_TARGET="$1")
}

case $1 in
  static)
    install_library static -DBUILD_SHARED_LIBS=OFF -DOGIVE_SMALL=ON
    check_static cc
    # With OGIVE_SMALL, every type and form keeps its bits.
    cmake -B "$build" -DOGIVE_TESTS=ON
    cmake --build "$build" --parallel 2 --target ogive-hashes
    "$build/ogive-hashes" | diff - tests/support/hashes.txt
    ;;
  musl)
    use_zig x86_64-linux-musl
    install_library musl "${zig[@]}" -DBUILD_SHARED_LIBS=OFF -DOGIVE_ONLY_ACTIVATIONS=gelu
    check_static "python-zig cc -target x86_64-linux-musl" "${zig[@]}"
    ;;
  small)
    install_library small "${smallest[@]}"
    for target in avx2 avx512; do
      sh tests/install/symbols.sh $target $(find "$build/CMakeFiles/ogive_$target.dir" -name '*.o')
    done
    echo 'int main(void) { return 0; }' | cc -s -x c - -o "$build/empty"
    cc -s -Wl,--gc-sections $here/gelu_bits.c $(pkg-config --static --cflags --libs ogive) -o "$build/gelu_bits"
    "$build/gelu_bits" | diff - $here/gelu_bits.txt
    test $(($(wc -c <"$build/gelu_bits") - $(wc -c <"$build/empty"))) -lt 200000
    ;;
  cortex-m4f)
    install_library cortex-m4f --toolchain cmake/cortex-m4f.cmake "${smallest[@]}"
    # The memory of a middling microcontroller: 256 KB of flash and 64 KB of RAM.
    memory=__flash=0,__flash_size=0x40000,__ram=0x20000000,__ram_size=0x10000,__stack_size=0xC000
    arm-none-eabi-gcc -mcpu=cortex-m4 -mfpu=fpv4-sp-d16 -mfloat-abi=hard --specs=picolibc.specs \
      --oslib=semihost --crt0=hosted "-Wl,--defsym=${memory//,/,--defsym=}" -Os -DOGIVE_STATIC \
      -I"$build/installed/include" $here/gelu_bits.c "$build/installed/lib/libogive.a" -o "$build/gelu_bits"
    arm-none-eabi-size "$build/gelu_bits"
    if arm-none-eabi-nm "$build/gelu_bits" | grep -E 'malloc|sbrk|_Znw|__cxa_|_Unwind|pthread'; then exit 1; fi
    timeout 120 qemu-system-arm -machine mps2-an386 -nographic -monitor none -serial none \
      -semihosting-config enable=on -kernel "$build/gelu_bits" 2>&1 | diff - $here/gelu_bits.txt
    ;;
  windows)
    use_zig x86_64-windows-gnu
    export WINEPREFIX=$PWD/build/platforms/wine WINEDEBUG=-all
    install_library windows "${zig[@]}"
    link_through_cmake "${zig[@]}"
    export WINEPATH=$build/installed/bin
    wine "$build/user/gelu_bits.exe" | diff --strip-trailing-cr - $here/gelu_bits.txt
    test "$(wine "$build/user/int8_block.exe")" = $'0.84 -0.16\r'
    diff <(objdump -p "$WINEPATH/libogive.dll" | grep -o '\] ogive_[a-z_]*$' | cut -c3- | sort) \
      <(sed -n 's/^OGIVE_API .* \(ogive_[a-z_]*\)(.*/\1/p' include/ogive/*.h | sort)
    tests=(abi_test api_test bits_test int8_test int8_weights_test process_test)
    cmake -B "$build" -DOGIVE_TESTS=ON -DOGIVE_GTEST_SOURCE=/usr/src/googletest
    cmake --build "$build" --parallel 2 --target "${tests[@]}"
    ctest --test-dir "$build" --parallel 2 --output-on-failure -R "^($(IFS='|' && echo "${tests[*]}"))$"
    ;;
  macos)
    for processor in aarch64 x86_64; do
      use_zig $processor-macos
      install_library macos-$processor "${zig[@]}" -DOGIVE_ONLY_ACTIVATIONS=gelu
      link_through_cmake "${zig[@]}"
    done
    ;;
  *)
    echo "no such platform: $1" >&2
    exit 2
    ;;
esac
