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

reports=${REPORTS:?}
set_output category "${INPUT_SARIF_CATEGORY:-cudagate/$GITHUB_WORKFLOW/$GITHUB_JOB/${MATRIX_INDEX:-0}/$USE}"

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
case $INPUT_BASELINE in
[Aa][Uu][Tt][Oo])
    [[ -z $BASE_FAILURE ]] || fail "$BASE_FAILURE"
    arguments+=(--unreviewed-baseline "--snapshot=$reports/cudagate.lock")
    if [[ -z $BASE_ARTIFACT ]]; then
        arguments+=(--no-baseline)
    elif [[ -f $reports/base/cudagate.lock ]]; then
        add_option baseline "$reports/base/cudagate.lock"
    else
        fail "Could not download the baseline. Run the job again."
    fi
    if [[ -n $BASE_FLAG ]]; then arguments+=("$BASE_FLAG"); fi
    if [[ -f $reports/changes.diff ]]; then add_option changes "$reports/changes.diff"; fi
    # Links go to the lines of the commit that was built.
    export GITHUB_SHA=$BUILT
    comment=true
    ;;
*)
    add_option baseline "$INPUT_BASELINE"
    comment=
    ;;
esac
case $INPUT_COMMENT in
auto | Auto | AUTO) ;;
*) if is_true comment "$INPUT_COMMENT" 'auto, '; then comment=true; else comment=; fi ;;
esac
while read -r path; do add_option with "$path"; done <<<"${INPUT_WITH//$'\r'/}"
if is_true deny-warnings "$INPUT_DENY_WARNINGS"; then arguments+=(--deny-warnings); fi
add_option jobs "$INPUT_JOBS"
for format in sarif json markdown comment github; do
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
if [[ -n $BASE_ABOUT ]]; then printf '%s\n\n' "$BASE_ABOUT" | tee -a "$GITHUB_STEP_SUMMARY"; fi

verdict=$(json_field verdict)
errors=$(json_field errors)
warnings=$(json_field warnings)
set_output errors "$errors"
set_output warnings "$warnings"
set_output json-file "$reports/report.json"
if [[ -f $reports/cudagate.lock && $verdict != error ]]; then set_output snapshot-file "$reports/cudagate.lock"; fi
if [[ -n $comment && $GITHUB_EVENT_NAME == pull_request ]]; then set_output comment "$reports/report.comment"; fi
# The SARIF of a run that judged nothing is empty, and uploading it would close every open alert.
if [[ $verdict-$errors-$warnings != error-0-0 ]]; then
    set_output sarif-file "$reports/report.sarif"
    set_output upload "$upload"
    set_output checkout "$(git rev-parse --show-toplevel 2>/dev/null || echo "$GITHUB_WORKSPACE")"
fi
exit "$status"
