#!/usr/bin/env bash
# Installs what is missing, builds rankd with its tests, and runs them.
set -euo pipefail
cd "$(dirname "$0")/.."
source deploy/common.sh

usage() {
  cat <<END
Usage: tests/run.sh [--sanitize | --gpu-sanitize] [-DCMAKE_OPTION=VALUE]... [-- CTEST_OPTION...]

Builds into $build_dir/, with CUDA if there is nvcc, and runs every test.
Tests that need a GPU are listed as skipped where there is none.

  --sanitize      under ASan and UBSan, in $build_dir-sanitize/
  --gpu-sanitize  the CUDA conformance suite under compute-sanitizer's memcheck and racecheck
END
}

run_tests() {
  step "Testing in $1"
  ctest --test-dir "$1" --output-on-failure --no-tests=error --parallel "$(nproc)" "${@:2}"
}

run_gpu_sanitizers() {
  local tool
  for tool in memcheck racecheck; do
    step "compute-sanitizer's $tool"
    RANKD_TEST_SCALE=small compute-sanitizer --tool $tool --error-exitcode 1 \
      "$build_dir/bin/test_conformance_cuda" || die "$tool did not pass"
  done
}

mode=plain
cmake_options=(-DRANKD_TESTS=ON)
while (($#)); do
  argument=$1
  shift
  case $argument in
  --sanitize | --gpu-sanitize) mode=${argument#--} ;;
  -D*) cmake_options+=("$argument") ;;
  --) break ;;
  -h | --help) usage && exit 0 ;;
  *) usage >&2 && exit 2 ;;
  esac
done

install_packages "${build_packages[@]}" "${test_packages[@]}"
case $mode in
plain)
  build "$build_dir" "${cmake_options[@]}"
  run_tests "$build_dir" "$@"
  ;;
sanitize)
  build "$build_dir-sanitize" -DRANKD_SANITIZE=address,undefined "${cmake_options[@]}"
  # CUDA maps memory where ASan would keep a guard.
  export ASAN_OPTIONS=protect_shadow_gap=0:${ASAN_OPTIONS:-}
  export UBSAN_OPTIONS=print_stacktrace=1:${UBSAN_OPTIONS:-}
  run_tests "$build_dir-sanitize" "$@"
  ;;
gpu-sanitize)
  have compute-sanitizer || die "--gpu-sanitize needs the CUDA Toolkit's compute-sanitizer on PATH"
  [[ -e /dev/nvidiactl ]] || die "--gpu-sanitize needs an NVIDIA GPU, and this machine has none"
  build "$build_dir" "${cmake_options[@]}"
  run_gpu_sanitizers
  ;;
esac
