#!/usr/bin/env bash
# keep_report.sh NVCC_COMMAND... compiles, and keeps ptxas's report of each kernel's registers and
# spills as OBJECT.ptxas. Every build does, so that turning the tests on compiles no kernel again.
set -u
previous=
for argument; do
  [[ $previous == -o ]] && report=$argument.ptxas
  previous=$argument
done
"$@" -Xptxas=-v 2>"$report"
status=$?
grep -Ev '^(ptxas info| +[0-9]+ bytes stack frame)' "$report" >&2
exit $status
