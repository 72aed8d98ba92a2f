# Installs a build, moves it, and builds the examples with find_package and with pkg-config.
set -eux
examples=$(dirname "$0")/../../examples
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

"$CMAKE" --install "$1" --prefix "$work/first"
mv "$work/first" "$work/moved"
"$CMAKE" -S "$examples" -B "$work/build" -DCMAKE_PREFIX_PATH="$work/moved"
"$CMAKE" --build "$work/build"
test "$("$work/build/hello")" = "-0.158655 -7.61985e-23 1.9545"
test "$("$work/build/swiglu")" = "1.46212 -0.537883 0 -2.85772"
test "$("$work/build/int8_block")" = "0.84 -0.16"

PKG_CONFIG_PATH=$(dirname "$(find "$work/moved" -name ogive.pc)")
export PKG_CONFIG_PATH
"$CC" -std=c99 -pedantic -Wall -Wextra -Werror "$examples/swiglu.c" -o "$work/swiglu" \
  $(pkg-config --cflags --libs ogive) -Wl,-rpath,"$PKG_CONFIG_PATH/.."
# The headers are standard C99 and C++20.
for header in $(find "$work/moved" -name '*.h'); do
  printf '#include "%s"\nint declared;\n' "$header" |
    "$CC" -std=c99 -pedantic-errors -Wall -Wextra -Werror -fsyntax-only $(pkg-config --cflags ogive) -x c -
done
for header in $(find "$work/moved" -name '*.hpp'); do
  printf '#include "%s"\n' "$header" |
    "$CXX" -std=c++20 -pedantic-errors -Wall -Wextra -Werror -fsyntax-only $(pkg-config --cflags ogive) -x c++ -
done
# -pedantic passes reserved names, which only the export mark and inline.h's guarded macros may use.
test "$(grep -rhE '__(attribute|builtin|declspec|restrict|extension)' "$work/moved" --include '*.h*' --exclude inline.h |
  grep -vc '^#define OGIVE_API ')" = 0
test "$("$work/swiglu")" = "$("$work/build/swiglu")"
