#!/usr/bin/env bash
# Downloads $URL to $BINARY, if it matches the SHA256SUMS of the same release.
# shellcheck source=action/common.sh
source "$GITHUB_ACTION_PATH/action/common.sh"

download() {
    curl --fail --silent --show-error --location --retry 3 --connect-timeout 30 --max-time 300 "$1" >"$2" ||
        fail "Could not download $1"
}

asset=${URL##*/}
mkdir -p "${BINARY%/*}"
download "${URL%/*}/SHA256SUMS" "$BINARY.sums"
download "$URL" "$BINARY.unchecked"

digest=$(sha256 <"$BINARY.unchecked")
grep -qxF "$digest  $asset" "$BINARY.sums" ||
    fail "$asset has SHA-256 $digest, which is not what the release's SHA256SUMS lists for it."
chmod +x "$BINARY.unchecked"
mv "$BINARY.unchecked" "$BINARY"
