//! The `cudagate` command.

fn main() {}
