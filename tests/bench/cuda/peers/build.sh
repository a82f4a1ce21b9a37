#!/usr/bin/env bash
# Installs the peers' headers from their Python packages, and builds a library of each peer into
# build/peers, where run.py finds them. Arguments name the libraries to build; by default, all.
set -euo pipefail
cd "$(dirname "$0")/../../../.."
source deploy/common.sh

architecture=${RANKD_PEER_ARCHITECTURE:-90}
packages=$build_dir-peers
flashinfer_version=0.7.8
sglang_version=1.0.1
install_python_tools "$packages" --no-deps nvidia-cuda-cccl==13.3.5.0.6 \
  flashinfer-python==$flashinfer_version sglang==$sglang_version apache-tvm-ffi
site=$(echo "$packages"/lib/python3*/site-packages)

# Each CUB has its wins. The one inside FlashInfer's package is the newest, and its
# DeviceBatchedTopK is the only one that takes rows longer than a block can hold.
packaged_cub=(-I"$site/nvidia/cu13/include/cccl")
newest_cub=(-I"$site"/flashinfer/data/cccl/{cub,libcudacxx/include,thrust})
tvm_ffi=(-I"$site/tvm_ffi/include" -L"$site/tvm_ffi/lib" -ltvm_ffi
  -Xlinker=-rpath="$(realpath "$site/tvm_ffi/lib")")
flashinfer=("${newest_cub[@]}" -I"$site/flashinfer/data/include" -I"$site/tvm_ffi/include"
  -DFLASHINFER_VERSION="\"$flashinfer_version\"")
sglang=("${tvm_ffi[@]}" -I"$site"/sglang/kernels/jit/{include,csrc} -w
  -DSGL_CUDA_ARCH="${architecture}0" -DSGLANG_VERSION="\"$sglang_version\"")

# compile LIBRARY SOURCE [NVCC_OPTION]...
compile() {
  step "Building $1"
  local target=$architecture${features:-}
  nvcc -std="${standard:-c++17}" -O3 -DNDEBUG -DCCCL_DISABLE_NVTX --expt-relaxed-constexpr -shared \
    -gencode "arch=compute_$target,code=sm_$target" -Xfatbin=-compress-all \
    -Xcompiler=-fPIC,-fvisibility=hidden -Xlinker=-s,--exclude-libs=ALL -I. -Iproto/include \
    "tests/bench/cuda/peers/$2" "${@:3}" -o "$build_dir/peers/$1.so"
}

(($#)) || set -- toolkit_cub_sort packaged_cub_sort packaged_cub_topk newest_cub_topk flashinfer \
  flashinfer_sample cake sglang_sample sglang_topk_f32 sglang_topk_bf16 deep_select gvr
mkdir -p "$build_dir/peers"
for library; do
  case $library in
  toolkit_cub_sort) compile "$library" cub_sort.cu ;;
  packaged_cub_sort) compile "$library" cub_sort.cu "${packaged_cub[@]}" ;;
  packaged_cub_topk) compile "$library" cub_topk.cu "${packaged_cub[@]}" ;;
  newest_cub_topk) compile "$library" cub_topk.cu "${newest_cub[@]}" ;;
  flashinfer) compile "$library" flashinfer.cu "${flashinfer[@]}" ;;
  flashinfer_sample) compile "$library" flashinfer_sample.cu "${flashinfer[@]}" -use_fast_math -w ;;
  cake)
    "$packages/bin/python" tests/bench/cuda/peers/plan_cake.py "$site/flashinfer" "$packages/cake"
    compile "$library" cake.cu "${flashinfer[@]}" "${tvm_ffi[@]}" -I"$packages/cake" \
      -I"$site"/flashinfer/data/csrc{,/cake_sampling} -w
    ;;
  sglang_sample) standard=c++20 compile "$library" sglang_sample.cu "${sglang[@]}" ;;
  sglang_topk_f32) standard=c++20 features=a compile "$library" sglang_topk.cu "${sglang[@]}" ;;
  sglang_topk_bf16)
    standard=c++20 features=a compile "$library" sglang_topk.cu "${sglang[@]}" -DSGL_TOPK_SCORE_BF16
    ;;
  deep_select)
    standard=c++20 features=a compile "$library" deep_select.cu "${sglang[@]}" \
      -I"$site"/sglang/kernels/jit/csrc/deep_select/vendor{,/3rdparty/kerutils/include} \
      -I"$site/flashinfer/data/cutlass/include" --expt-extended-lambda --use_fast_math --ftz=false \
      -Xptxas=--register-usage-level=10
    ;;
  gvr)
    dsl=$packages-dsl
    install_python_tools "$dsl" 'nvidia-cutlass-dsl[cu13]==4.9.1' apache-tvm-ffi
    CUTE_DSL_ARCH=sm_${architecture}a "$dsl/bin/python" tests/bench/cuda/peers/plan_gvr.py \
      "$site/flashinfer" "$dsl/gvr"
    compile "$library" gvr.cu "${flashinfer[@]}" "${tvm_ffi[@]}" -I"$dsl/gvr" "$dsl"/gvr/*.o \
      "$dsl"/lib/python3*/site-packages/nvidia_cutlass_dsl/cu13/lib/libcuda_dialect_runtime_static.a
    ;;
  *) die "there is no library of peers called $library" ;;
  esac
done
