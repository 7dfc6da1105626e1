#!/usr/bin/env bash
# Decides which cudagate to run. Outputs `binary`, and if it is not there yet, either the
# `url` to download it from or the `cache-key` to build it under.
# shellcheck source=action/common.sh
source "$GITHUB_ACTION_PATH/action/common.sh"

# Prints nothing for a platform that has no release binary.
release_asset() {
    case $RUNNER_OS-$RUNNER_ARCH in
    Linux-X64) echo cudagate-x86_64-unknown-linux-musl ;;
    Linux-ARM64) echo cudagate-aarch64-unknown-linux-musl ;;
    macOS-X64) echo cudagate-x86_64-apple-darwin ;;
    macOS-ARM64) echo cudagate-aarch64-apple-darwin ;;
    Windows-X64) echo cudagate-x86_64-pc-windows-msvc.exe ;;
    esac
}

at_release_tag() {
    local version
    version=$(sed -n 's/^version = "\(.*\)".*/\1/p' "$GITHUB_ACTION_PATH/Cargo.toml")
    # Inside another composite action the contexts describe that action, whose releases are not
    # ours to run. They are ours only if they name the folder that this action was fetched to.
    [[ $ACTION_REF == "v$version" && ${GITHUB_ACTION_PATH//\\//} == */"$ACTION_REPOSITORY/$ACTION_REF" ]]
}

# A build is good for these sources, and for the C library that it was linked with.
build_digest() (
    cd "$GITHUB_ACTION_PATH"
    {
        getconf GNU_LIBC_VERSION 2>/dev/null || true
        find Cargo.toml Cargo.lock src -type f -print0 | LC_ALL=C sort -z | xargs -0 tail -n +1
    } | sha256
)

if [[ -n $INPUT_BINARY ]]; then
    binary=$(type -P -- "${INPUT_BINARY//\\//}") ||
        fail "The input 'binary' is neither an executable file nor a command on PATH."
    case $binary in /* | ?:/*) ;; *) binary=$PWD/$binary ;; esac
    set_output binary "$binary"
    exit
fi

asset=$(release_asset)
if [[ -n $asset ]] && at_release_tag; then
    name=$ACTION_REPOSITORY/$ACTION_REF
    source=(url "$GITHUB_SERVER_URL/$ACTION_REPOSITORY/releases/download/$ACTION_REF/$asset")
else
    name=cudagate-$RUNNER_OS-$RUNNER_ARCH-$(build_digest)
    source=(cache-key "$name")
fi

binary=$RUNNER_TEMP/cudagate/$name/bin/cudagate
if [[ $RUNNER_OS == Windows ]]; then binary+=.exe; fi
set_output binary "$binary"
# An earlier use in this job may have installed it.
if [[ ! -x $binary ]]; then set_output "${source[@]}"; fi
