#!/usr/bin/env bash
# Usage: CUDAGATE=BINARY .ci/validate-sarif.sh MULTITOOL SCRATCH
# Holds real SARIF output to the standard's rules and to GitHub's.
set -euo pipefail

multitool=$1
scratch=$2
bin=tests/fixtures/bin

# Usage: report NAME STATUS ARGUMENT…
report() {
    local status=0
    "$CUDAGATE" check --format sarif "${@:3}" >"$scratch/$1.sarif" || status=$?
    if [[ $status != "$2" ]]; then
        echo "$1: expected status $2, got $status" >&2
        exit 1
    fi
}

# The multitool exits 0 whatever it finds.
is_valid() {
    DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 "$multitool" validate "$@" --rule-kind 'Sarif;Gh' >"$scratch/log" &&
        grep -q 'Analysis completed successfully' "$scratch/log" &&
        ! grep -q ': error ' "$scratch/log"
}

head -c 2000 $bin/containers/zstd.fatbin >"$scratch/cut short.fatbin"

report pass 0 --archs 80 $bin/sample.so
report on-artifact 1 --archs 75 $bin/coverage/dropped-sm75.so
report on-source 1 --max-registers 1 $bin/lines/lineinfo-13.5.fatbin $bin/identity/original
report on-policy 1 --policy .ci/sarif-policy.yml $bin/resources/13.5.fatbin $bin/coverage
report baseline 1 --baseline $bin/releases/v1/libops.so $bin/releases/v1-without-sm75/libops.so
report unreadable 2 --archs 80 "$scratch/cut short.fatbin" $bin/sample.so
is_valid "$scratch"/*.sarif || {
    cat "$scratch/log" >&2
    exit 1
}

# GitHub requires this property and the standard does not, so this shows that its rules ran.
sed 's/"fullDescription"/"properties"/' "$scratch/on-artifact.sarif" >"$scratch/broken.json"
if is_valid "$scratch/broken.json"; then
    echo "the multitool accepted rules without a description" >&2
    exit 1
fi
