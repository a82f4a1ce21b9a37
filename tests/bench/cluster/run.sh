#!/usr/bin/env bash
# Installs what is missing, and times rankd.dask beside Dask's own sorts. See --help.
set -euo pipefail
cd "$(dirname "$0")/../../.."
source tests/dask/setup.sh

"$python" tests/bench/cluster/main.py "$@"
