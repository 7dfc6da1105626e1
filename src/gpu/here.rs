//! The GPUs and the driver of this Linux machine, as the kernel module tells them.

use std::fs;
use std::path::Path;

use super::Gpu;
use super::driver::Driver;

pub(crate) const FOLDER: &str = "/proc/driver/nvidia";

fn read(path: &Path) -> Result<String, String> {
    let bytes =
        fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    Ok(String::from_utf8_lossy(&bytes).into())
}

/// The open and the proprietary module put the number at different places in the first line.
pub(crate) fn driver(folder: &Path) -> Result<Driver, String> {
    let path = folder.join("version");
    let text = read(&path)?;
    let is_version =
        |word: &&str| word.contains('.') && word.chars().all(|c| c.is_ascii_digit() || c == '.');
    let version = text.lines().next().and_then(|line| line.split_whitespace().find(is_version));
    Driver::parse(version.ok_or_else(|| format!("{} gives no version", path.display()))?)
}

/// Each model once.
pub(crate) fn gpus(folder: &Path) -> Result<Vec<Gpu>, String> {
    let folder = folder.join("gpus");
    let unreadable = |error| format!("cannot read {}: {error}", folder.display());
    let mut gpus = Vec::new();
    for entry in fs::read_dir(&folder).map_err(unreadable)? {
        let path = entry.map_err(unreadable)?.path().join("information");
        let text = read(&path)?;
        let model =
            text.lines().find_map(|line| line.strip_prefix("Model:")).unwrap_or_default().trim();
        gpus.push(
            Gpu::parse(model).map_err(|_| {
                format!("{} names a GPU that is not known: `{model}`", path.display())
            })?,
        );
    }
    gpus.sort();
    gpus.dedup();
    if gpus.is_empty() { Err(format!("{} lists no GPU", folder.display())) } else { Ok(gpus) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_kernel_modules_are_read() {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        assert!(driver(folder).is_err() && gpus(folder).is_err());
        for (line, branch) in [
            ("NVIDIA UNIX x86_64 Kernel Module  535.129.03  Thu Oct 19 18:56:32 UTC 2023", "r535"),
            ("NVIDIA UNIX Open Kernel Module for x86_64  570.86.15  Release Build  (a@b)", "r570"),
        ] {
            fs::write(
                folder.join("version"),
                format!("NVRM version: {line}\nGCC version:  gcc version 12.2.0\n"),
            )
            .unwrap();
            assert_eq!(driver(folder).unwrap().short(), branch);
        }
        let add = |bus: usize, model: &str| {
            let gpu = folder.join(format!("gpus/{bus}"));
            fs::create_dir_all(&gpu).unwrap();
            fs::write(gpu.join("information"), format!("Model: \t\t {model}\nIRQ:   \t\t 120\n"))
                .unwrap();
        };
        for (bus, model) in
            ["NVIDIA H100 80GB HBM3", "NVIDIA GeForce RTX 4070 Laptop GPU", "Tesla T4", "Tesla T4"]
                .into_iter()
                .enumerate()
        {
            add(bus, model);
        }
        assert_eq!(
            Vec::from_iter(gpus(folder).unwrap().iter().map(Gpu::to_string)),
            ["T4", "RTX 4070", "H100"]
        );
        add(9, "Unknown");
        assert!(gpus(folder).unwrap_err().contains("`Unknown`"));
    }
}
