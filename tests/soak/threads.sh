#!/usr/bin/env bash
# Installs what is missing, and runs the tests that have threads under ThreadSanitizer.
set -euo pipefail
cd "$(dirname "$0")/../.."
source deploy/common.sh

threads_dir=$build_dir-threads

install_packages "${build_packages[@]}" "${test_packages[@]}"
step "Building in $threads_dir"
configure "$threads_dir" -DRANKD_TESTS=ON -DRANKD_CUDA=OFF -DRANKD_SANITIZE=thread
cmake --build "$threads_dir" --parallel "$(nproc)" \
  --target soak test_cpu_kernels test_crowd test_daemon

export TSAN_OPTIONS=halt_on_error=1:${TSAN_OPTIONS:-}
run() {
  step "ThreadSanitizer: $*"
  "$threads_dir/bin/$1" "${@:2}" || die "$1 did not pass"
}
CK_RUN_CASE=team run test_cpu_kernels
run test_daemon cpu
run test_crowd
run soak --requests 20000 --seconds 10
