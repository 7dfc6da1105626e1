#!/usr/bin/env bash
# Usage: scripts/smoke-test.sh COMMAND…
# Sees that an installed cudagate passes a complete library, and fails one that dropped sm_75.
set -euo pipefail

fixtures=$(dirname "$0")/../tests/fixtures/bin/coverage
gate=("$@" check --archs '7.5 8.0 9.0+PTX' --max-registers 255)

"${gate[@]}" "$fixtures/complete.so"
status=0
"${gate[@]}" "$fixtures/dropped-sm75.so" || status=$?
if [[ $status != 1 ]]; then
    echo "expected status 1 for dropped-sm75.so, got $status" >&2
    exit 1
fi
