#!/usr/bin/env bash
# run.sh PREFIX builds the installed example by pkg-config and by CMake, and runs it on a private
# daemon. For /usr, no tool is told where to look.
set -euo pipefail
prefix=$1
scratch=$(mktemp -d /tmp/rankd-consumer.XXXXXX)
trap '[[ -z ${daemon:-} ]] || kill "$daemon"; rm -rf "$scratch"' EXIT
cp "$(dirname "$0")"/{CMakeLists.txt,kernels.c} "$prefix/share/doc/rankd/examples/topk.c" "$scratch"
cd "$scratch"

if [[ $prefix != /usr ]]; then
  export CMAKE_PREFIX_PATH=$prefix PKG_CONFIG_PATH=$prefix/lib/pkgconfig LD_RUN_PATH=$prefix/lib
fi

# compile PROGRAM PACKAGE
compile() {
  local flags
  read -ra flags < <(pkg-config --cflags --libs "$2")
  cc -Wall -Werror "$1.c" -o "$1" "${flags[@]}"
}

compile topk rankd
cmake -S . -B by-cmake -G Ninja >/dev/null
cmake --build by-cmake

export RANKD_ADDRESS=unix:$scratch/rankd.sock
mkfifo log
"$prefix/bin/rankd" --engine cpu --listen "$RANKD_ADDRESS" 2>log &
daemon=$!
exec 3<log
sed '/^rankd: ready/q' <&3

printf 'scores[%s] = %s\n' 3 9 1 2.25 4 2.25 >expected
./topk | diff expected -
by-cmake/topk | diff expected -
"$prefix/bin/rankctl" info >/dev/null

if [[ -e $prefix/include/rankd_kernels.h ]]; then
  compile kernels rankd-kernels
  ./kernels
  by-cmake/kernels
fi
