#!/usr/bin/env bash
# Decides which cudagate to run. Outputs `binary`, and if it is not there yet, the `cache-key` to
# build it under. If these sources were released, it also outputs their binary's `url` and `sha256`.
# shellcheck source=action/common.sh
source "$GITHUB_ACTION_PATH/action/common.sh"

# Prints nothing for a platform that has no release binary.
release_asset() {
    case $RUNNER_OS-$RUNNER_ARCH-${libc:+glibc} in
    Linux-X64-glibc) echo cudagate-x86_64-unknown-linux-gnu ;;
    Linux-ARM64-glibc) echo cudagate-aarch64-unknown-linux-gnu ;;
    Linux-X64-) echo cudagate-x86_64-unknown-linux-musl ;;
    Linux-ARM64-) echo cudagate-aarch64-unknown-linux-musl ;;
    macOS-X64-*) echo cudagate-x86_64-apple-darwin ;;
    macOS-ARM64-*) echo cudagate-aarch64-apple-darwin ;;
    Windows-X64-*) echo cudagate-x86_64-pc-windows-msvc.exe ;;
    esac
}

# Only a release's commit has this file. It needs no ref, so a tag, a commit and a use from inside
# another action are all alike.
released() {
    [[ ! -f action/release.txt ]] || sed -n "s/ $1\$//p" action/release.txt
}

# The runner documents this path for shell steps only.
set_output scripts "$GITHUB_ACTION_PATH/action"

# Each use in a job has its own number, and with it its own reports, category and snapshot.
use=1
while [[ -e $RUNNER_TEMP/cudagate/use-$use ]]; do use=$((use + 1)); done
mkdir -p "$RUNNER_TEMP/cudagate/use-$use"
set_output use "$use"
set_output reports "$RUNNER_TEMP/cudagate/use-$use"

if [[ -n $INPUT_BINARY ]]; then
    binary=$(type -P -- "${INPUT_BINARY//\\//}") ||
        fail "The input 'binary' is neither an executable file nor a command on PATH."
    case $binary in /* | ?:/*) ;; *) binary=$PWD/$binary ;; esac
    set_output binary "$binary"
    exit
fi

cd "$GITHUB_ACTION_PATH"
sources=$(sources_digest)
# A build is good for these sources, and for the C library that it was linked with.
libc=$(getconf GNU_LIBC_VERSION 2>/dev/null || true)
name=cudagate-$RUNNER_OS-$RUNNER_ARCH-${libc#glibc }-$sources

binary=$RUNNER_TEMP/cudagate/$name/bin/cudagate
if [[ $RUNNER_OS == Windows ]]; then binary+=.exe; fi
set_output binary "$binary"
# An earlier use in this job may have installed it.
if [[ -x $binary ]]; then exit; fi

set_output cache-key "$name"
asset=$(release_asset)
if [[ -n $asset && $(released sources) == "$sources" ]]; then
    set_output url "$(released url)/$asset"
    set_output sha256 "$(released "$asset")"
fi
