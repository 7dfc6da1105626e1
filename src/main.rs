//! The `cudagate` command.

fn main() -> std::process::ExitCode {
    cudagate::__main()
}
