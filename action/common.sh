# shellcheck shell=bash
# Shared by the Action's steps. All of them must run on macOS's bash 3.2 and in Git for Windows.
set -euo pipefail

# Never pass an input's value: the runner would read workflow commands in it.
fail() {
    echo "::error title=cudagate::$1"
    exit 2
}

set_output() {
    case $2 in *$'\n'* | *$'\r'*) fail "The value for $1 must be one line." ;; esac
    printf '%s=%s\n' "$1" "$2" >>"$GITHUB_OUTPUT"
}

# Reads standard input, since both tools mark a file name that has backslashes.
sha256() {
    if command -v sha256sum >/dev/null; then sha256sum; else shasum -a 256; fi | cut -d ' ' -f 1
}

# Of all that goes into the binary, in the working directory. The same on every platform.
sources_digest() {
    local names
    names=$(find Cargo.toml Cargo.lock crates src -type f | LC_ALL=C sort)
    { echo "$names" && tr '\n' '\0' <<<"$names" | xargs -0 cat; } | sha256
}
