#!/usr/bin/env bash
# Builds the Action's own checkout into $BINARY.
# shellcheck source=action/common.sh
source "$GITHUB_ACTION_PATH/action/common.sh"

command -v cargo >/dev/null ||
    fail "This ref has no release binary for this runner, and cargo is not here to build one. Use a release tag, install Rust, or set the input 'binary'."

# In the workspace, the caller's rust-toolchain.toml would choose the compiler.
cd "$GITHUB_ACTION_PATH"
cargo install --locked --path . --root "${BINARY%/bin/*}" --target-dir "$RUNNER_TEMP/cudagate/target"
