# The linker keeps one copy of each inline function. If code for a wide target defined one outside
# its own namespace, a processor without those instructions could end up running it.
set -eu
target=$1
shift
symbols=$(nm --demangle --defined-only --extern-only "$@" | grep ' [TW] ')
if echo "$symbols" | grep -v "ogive::$target::"; then exit 1; fi
