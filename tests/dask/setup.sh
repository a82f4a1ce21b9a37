# Installs Dask, builds the daemon and librankd, and points `$python` at all of them.
# Source it from the repository's root.
# shellcheck shell=bash disable=SC2034
source deploy/common.sh

install_packages "${build_packages[@]}"
# Compiling every module takes longer than the tests. Python compiles and keeps those that they use.
install_python_tools "$build_dir-dask/venv" --no-compile dask==2026.11.0 distributed==2026.11.0 \
  numpy==2.4.6 pandas==3.1.2 pyarrow==27.0.0 pytest==9.2.0 pytest-xdist==3.9.0
unset PYTHONDONTWRITEBYTECODE
python=$build_dir-dask/venv/bin/python

[[ -e $build_dir/CMakeCache.txt ]] || configure "$build_dir"
cmake --build "$build_dir" --parallel "$(nproc)" --target rankd rankd_shared >&2

RANKD_BIN=$(realpath "$build_dir/bin")
RANKD_LIBRARY=$(realpath "$build_dir/lib/librankd.so.0")
export RANKD_BIN RANKD_LIBRARY PYTHONPATH=$PWD/client/python:$PWD/tests/python:$PWD/tests/dask
