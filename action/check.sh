#!/usr/bin/env bash
# Runs the gate, publishes its reports, and exits with its status.
# shellcheck source=action/common.sh
source "$GITHUB_ACTION_PATH/action/common.sh"

# A misspelt `true` must not switch a requirement off.
is_true() {
    case $2 in
    true | True | TRUE) return 0 ;;
    false | False | FALSE | '') return 1 ;;
    *) fail "The input '$1' must be ${3:-}true or false." ;;
    esac
}

add_option() {
    if [[ -n $2 ]]; then arguments+=("--$1=$2"); fi
}

# The report is pretty-printed, and these keys come before any text from an artifact.
json_field() {
    sed -n "/^ *\"$1\": /{s/.*: \"*\([a-z0-9]*\).*/\1/p;q;}" "$reports/report.json"
}

verdict=error
trap 'set_output verdict "$verdict"' EXIT

# Each use in a job has its own number, and with it its own reports and category.
use=1
while [[ -e $RUNNER_TEMP/cudagate/use-$use ]]; do use=$((use + 1)); done
reports=$RUNNER_TEMP/cudagate/use-$use
mkdir -p "$reports"
set_output category "${INPUT_SARIF_CATEGORY:-cudagate/$GITHUB_WORKFLOW/$GITHUB_JOB/${MATRIX_INDEX:-0}/$use}"

case $INPUT_UPLOAD_SARIF in
auto | Auto | AUTO)
    # A merge queue's ref can be gone by the time that the upload names it.
    if [[ $GITHUB_REF == refs/heads/gh-readonly-queue/* ]]; then upload=; else upload=auto; fi
    ;;
*) if is_true upload-sarif "$INPUT_UPLOAD_SARIF" 'auto, '; then upload=strict; else upload=; fi ;;
esac

arguments=(check)
add_option policy "$INPUT_POLICY"
add_option archs "$INPUT_ARCHS"
add_option gpus "$INPUT_GPUS"
add_option require-ptx "$INPUT_REQUIRE_PTX"
add_option driver "$INPUT_DRIVER"
add_option cuda "$INPUT_CUDA"
add_option max-registers "$INPUT_MAX_REGISTERS"
add_option max-local "$INPUT_MAX_LOCAL"
add_option baseline "$INPUT_BASELINE"
while read -r path; do add_option with "$path"; done <<<"${INPUT_WITH//$'\r'/}"
if is_true deny-warnings "$INPUT_DENY_WARNINGS"; then arguments+=(--deny-warnings); fi
add_option jobs "$INPUT_JOBS"
for format in sarif json markdown github; do
    add_option report "$format=$reports/report.$format"
done
arguments+=(--)
while read -r path; do
    if [[ -n $path ]]; then arguments+=("$path"); fi
done <<<"${INPUT_PATHS//$'\r'/}"

cd -- "${INPUT_WORKING_DIRECTORY:-.}" 2>/dev/null || fail "The input 'working-directory' is not a folder."
status=0
"$BINARY" "${arguments[@]}" || status=$?

[[ -f $reports/report.json ]] || fail "cudagate exited with status $status and wrote no report. See the log."
case $status-$(json_field verdict) in
0-pass | 1-fail | 2-error) ;;
*) fail "cudagate exited with status $status, which its report does not explain. See the log." ;;
esac
cat "$reports/report.github"
cat "$reports/report.markdown" >>"$GITHUB_STEP_SUMMARY"

verdict=$(json_field verdict)
errors=$(json_field errors)
warnings=$(json_field warnings)
set_output errors "$errors"
set_output warnings "$warnings"
set_output json-file "$reports/report.json"
# The SARIF of a run that judged nothing is empty, and uploading it would close every open alert.
if [[ $verdict-$errors-$warnings != error-0-0 ]]; then
    set_output sarif-file "$reports/report.sarif"
    set_output upload "$upload"
    set_output checkout "$(git rev-parse --show-toplevel 2>/dev/null || echo "$GITHUB_WORKSPACE")"
fi
exit "$status"
