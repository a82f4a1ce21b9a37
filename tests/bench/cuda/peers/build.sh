#!/usr/bin/env bash
# Installs the peers' headers from their Python packages, and builds a library of each peer into
# build/peers, where run.py finds them. Arguments name the libraries to build; by default, all.
set -euo pipefail
cd "$(dirname "$0")/../../../.."
source deploy/common.sh

architecture=${RANKD_PEER_ARCHITECTURE:-90}
packages=$build_dir-peers
flashinfer_version=0.7.8
install_python_tools "$packages" --no-deps nvidia-cuda-cccl==13.3.5.0.6 \
  flashinfer-python==$flashinfer_version apache-tvm-ffi
site=$(echo "$packages"/lib/python3*/site-packages)

# Each CUB has its wins. The one inside FlashInfer's package is the newest, and its
# DeviceBatchedTopK is the only one that takes rows longer than a block can hold.
packaged_cub=(-I"$site/nvidia/cu13/include/cccl")
newest_cub=(-I"$site"/flashinfer/data/cccl/{cub,libcudacxx/include,thrust})

# compile LIBRARY SOURCE [NVCC_OPTION]...
compile() {
  step "Building $1"
  nvcc -std=c++17 -O3 -DNDEBUG -DCCCL_DISABLE_NVTX --expt-relaxed-constexpr -shared \
    -gencode "arch=compute_$architecture,code=sm_$architecture" -Xfatbin=-compress-all \
    -Xcompiler=-fPIC,-fvisibility=hidden -Xlinker=-s,--exclude-libs=ALL -I. -Iproto/include \
    "${@:3}" "tests/bench/cuda/peers/$2" -o "$build_dir/peers/$1.so"
}

(($#)) || set -- toolkit_cub_sort packaged_cub_sort packaged_cub_topk newest_cub_topk flashinfer
mkdir -p "$build_dir/peers"
for library; do
  case $library in
  toolkit_cub_sort) compile "$library" cub_sort.cu ;;
  packaged_cub_sort) compile "$library" cub_sort.cu "${packaged_cub[@]}" ;;
  packaged_cub_topk) compile "$library" cub_topk.cu "${packaged_cub[@]}" ;;
  newest_cub_topk) compile "$library" cub_topk.cu "${newest_cub[@]}" ;;
  flashinfer)
    compile "$library" flashinfer.cu "${newest_cub[@]}" -I"$site/flashinfer/data/include" \
      -I"$site/tvm_ffi/include" -DFLASHINFER_VERSION="\"$flashinfer_version\""
    ;;
  *) die "there is no library of peers called $library" ;;
  esac
done
