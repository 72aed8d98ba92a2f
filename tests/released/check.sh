#!/bin/bash
# Runs each release's own programs and tests on today's library and package. It reads them from the
# git history. NAME.txt lists the tests of release NAME that no longer apply, with the reasons.
set -euxo pipefail
cd "$(dirname "$0")/../.."
library=$PWD/build/cpp

for list in "$PWD"/tests/released/*.txt; do
  commit=$(basename "$list" .txt)
  old=$PWD/build/released/$commit
  rm -rf "$old"
  mkdir -p "$old"
  git archive "$commit" | tar -x -C "$old"
  (
    cd "$old"
    link=(-Iinclude -L"$library" -logive -Wl,-rpath,"$library")
    cc -std=c99 examples/swiglu.c "${link[@]}" -o swiglu
    test "$(./swiglu)" = "1.46212 -0.537883 0 -2.85772"
    c++ -std=c++20 -Itests tests/cpp/{abi,api}_test.cpp "${link[@]}" -lgmock -lgtest -lgtest_main -o api_test
    ./api_test --gtest_brief=1 --gtest_filter="-$(sed -n 's/^gtest //p' "$list" | paste -sd:)"

    # A fixture lowers private thresholds, which need not exist today.
    sed -i '/monkeypatch.setattr/s/)$/, raising=False)/' tests/torch/conftest.py
    # Its other PyTorch tests are slow, or reach into private names.
    tests=(tests/python tests/torch/test_{interfaces,torch_{functions,modules,stored,docs}}.py)
    mapfile -t outdated < <(sed -n 's/^tests/--deselect=&/p' "$list")
    pytest --quiet "${tests[@]}" "${outdated[@]}"
  )
done
