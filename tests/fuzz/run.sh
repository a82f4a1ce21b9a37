#!/usr/bin/env bash
# Installs what is missing, builds the fuzzers with ASan and UBSan, and runs them.
set -euo pipefail
cd "$(dirname "$0")/../.."
source deploy/common.sh

fuzz_dir=$build_dir-fuzz
corpus=$fuzz_dir/corpus
all_targets=(session grpc columns npy text table config)

usage() {
  cat <<END
Usage: tests/fuzz/run.sh [--seconds N] [TARGET]...

Runs each of the targets, by default: ${all_targets[*]}.
Without --seconds, that is a short run from the seeds alone, with a fixed random seed.
With it, each target runs that long and adds to its corpus in $corpus/.
An input that fails is saved in $fuzz_dir/; give it to $fuzz_dir/bin/fuzz_TARGET to see it again.
END
}

seconds=
targets=()
while (($#)); do
  case $1 in
  --seconds) seconds=${2:?--seconds needs a number} && shift ;;
  session | grpc | columns | npy | text | table | config) targets+=("$1") ;;
  -h | --help) usage && exit 0 ;;
  *) usage >&2 && exit 2 ;;
  esac
  shift
done
((${#targets[@]})) || targets=("${all_targets[@]}")

install_packages "${build_packages[@]}" "${test_packages[@]}" clang-14 libclang-rt-14-dev
step "Building in $fuzz_dir"
configure "$fuzz_dir" -DRANKD_TESTS=ON -DRANKD_CUDA=OFF -DCMAKE_C_COMPILER=clang-14 \
  -DRANKD_SANITIZE=fuzzer-no-link,address,undefined
cmake --build "$fuzz_dir" --parallel "$(nproc)" --target fuzz_seeds "${targets[@]/#/fuzz_}"

length=(-max_total_time="$seconds")
if [[ -z $seconds ]]; then
  corpus=$(mktemp -d)
  trap 'rm -r "$corpus"' EXIT
  length=(-runs=20000 -seed=1)
fi
mkdir -p "${all_targets[@]/#/$corpus/}"
"$fuzz_dir/bin/fuzz_seeds" "$corpus"

export UBSAN_OPTIONS=print_stacktrace=1:${UBSAN_OPTIONS:-}
for target in "${targets[@]}"; do
  step "Fuzzing $target"
  log=$fuzz_dir/$target.log
  if ! "$fuzz_dir/bin/fuzz_$target" "${length[@]}" -max_len=8192 -timeout=60 \
    -artifact_prefix="$fuzz_dir/$target-" "$corpus/$target" 2>"$log"; then
    tail -n 80 "$log"
    die "fuzz_$target found a fault"
  fi
  grep -E '^INFO: Loaded .* counters|DONE|^Done' "$log"
done
