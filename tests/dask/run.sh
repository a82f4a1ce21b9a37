#!/usr/bin/env bash
# Installs what is missing, and tests rankd.dask. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/../.."
source tests/dask/setup.sh

step "Testing rankd.dask"
"$python" -m pytest -c tests/python/pytest.ini -n 2 --dist loadfile --no-loadscope-reorder tests/dask "$@"
