# The shared library exports the functions of the C headers, all of them and no others.
set -eu
headers=$(dirname "$0")/../../include/ogive
declared=$(sed -n 's/^OGIVE_API .* \(ogive_[a-z_]*\)(.*/\1/p' "$headers"/*.h | sort)
exported=$(nm --dynamic --defined-only --format=just-symbols "$1" | sort)
echo "$exported"
test -n "$declared"
test "$declared" = "$exported"

# Nor does it lock a local static, which would hang a child that is forked at that moment.
if nm --demangle "$1" | grep 'guard variable for ogive::'; then exit 1; fi
