# Builds, checks and times the CUDA backend, and writes all that it prints to one report. It uses
# the tools and Python packages that are already installed, and no network.
#
# STEPS names the steps to run, by default all. Each runs even if an earlier check fails.
set -euo pipefail
all="hashes layouts graphs tables large memcheck racecheck python header triton bench sweep"
out=build/gpu
report=$out/report.md
check=$out/build/ogive-gpu-check
export CUDAARCHS=${CUDAARCHS:-native} PYTHONPATH=$PWD/$out/site

for step in ${STEPS:-}; do
  [[ " build $all " = *" $step "* ]] || { echo "No step is called $step: choose from build $all." >&2; exit 2; }
done
nvidia-smi --list-gpus || { echo "make gpu-check needs an NVIDIA GPU and its driver." >&2; exit 1; }

run() {
  case $1 in
    machine)
      git describe --always --dirty || true
      nvidia-smi --query-gpu=name,compute_cap,memory.total,driver_version --format=csv
      nvcc --version | tail -n 2
      echo "$(nproc) CPU cores, $(uname -sm), $("$PYTHON" --version)"
      ;;
    build)  # once, for the package and the checking program
      "$PYTHON" -m pip install --quiet --no-index --no-deps --no-build-isolation --upgrade \
        --target $out/site -C build-dir=$out/build -C cmake.define.OGIVE_CUDA=ON \
        -C cmake.define.OGIVE_GPU_CHECK=ON -C build.targets=_core -C build.targets=ogive-gpu-check .
      ;;
    memcheck | racecheck) compute-sanitizer --tool "$1" --error-exitcode 1 $check shapes ;;
    python)
      "$PYTHON" -m pytest -q -rs -m gpu tests/python/test_dlpack.py &&
        "$PYTHON" -m pytest -q -rs -m gpu tests/torch/test_torch_{cuda,device_check}.py
      ;;
    header) "$PYTHON" -m pytest -q -rs -m gpu tests/frameworks/test_inline.py ;;
    triton) TRITON_INTERPRET=0 "$PYTHON" -m pytest -q tests/frameworks/test_triton.py ;;
    bench) "$PYTHON" -m ogive bench cuda ;;
    sweep)  # in a whole run, it has what is left of seven and a half minutes
      if [ -n "${STEPS:-}" ]; then $check sweep; else $check --seconds $((450 - SECONDS)) sweep; fi
      ;;
    *) $check "$1" ;;
  esac
}

main() {
  local summary="" failed=0 steps=${STEPS:-$all}
  echo "# Ogive's GPU check"
  for step in machine build ${steps//build/}; do
    local started=$SECONDS result=passed
    printf '\n## %s\n\n```\n' "$step"
    run "$step" || result=FAILED failed=1
    echo '```'
    summary+="| $step | $result | $((SECONDS - started)) |"$'\n'
    [ "$step $result" != "build FAILED" ] || break
  done
  printf '\n## Summary\n\n| Step | Result | Seconds |\n|---|---|--:|\n%s' "$summary"
  return $failed
}

mkdir -p $out
trap 'echo; echo "The report is in $report."' EXIT
main 2>&1 | tee $report
