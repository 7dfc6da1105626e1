//! What an image's config asks of the driver. NVIDIA's container toolkit checks it before the start.

use std::cmp::Ordering;

use crate::gpu::driver::Driver;
use crate::gpu::{Gpu, Version};
use crate::input::World;

/// The first variable that the machine does not meet, and its first clause. With no `gpu`, the
/// machine's is a GeForce.
pub(crate) fn unmet_requirement(
    image: &World,
    gpu: Option<Gpu>,
    driver: Driver,
) -> Option<(String, String)> {
    let disabled = image.variable("NVIDIA_DISABLE_REQUIRE").unwrap_or_default();
    if matches!(disabled.to_ascii_lowercase().as_str(), "1" | "t" | "true") {
        return None;
    }
    let mut requirements = Vec::new();
    for (name, value) in image.variables() {
        if name.starts_with("NVIDIA_REQUIRE_") && !name.contains("_JETPACK") {
            requirements.push((name, value.to_owned()));
        }
    }
    if image.variable("NVIDIA_REQUIRE_CUDA").is_none()
        && let Some(release) = image.variable("CUDA_VERSION").and_then(release)
    {
        requirements.push(("CUDA_VERSION", format!("cuda>={release}")));
    }
    for (name, value) in requirements {
        // Blanks part the choices, and commas the conditions of one.
        let is_met = value
            .split_whitespace()
            .any(|all| all.split(',').all(|it| holds(it, gpu, driver) != Some(false)));
        if !is_met && let Some(first) = value.split_whitespace().next() {
            return Some((format!("{name:.100}"), format!("{first:.100}")));
        }
    }
    None
}

fn release(text: &str) -> Option<Version> {
    let mut numbers = text.trim().split('.').map(str::parse);
    Some(Version::new(numbers.next()?.ok()?, numbers.next().unwrap_or(Ok(0)).ok()?))
}

/// `None` if that is not known.
fn holds(clause: &str, gpu: Option<Gpu>, driver: Driver) -> Option<bool> {
    let is_sign = |c: char| "<>=!".contains(c);
    let (key, rest) = clause.split_at(clause.find(is_sign)?);
    let (sign, value) = rest.split_at(rest.find(|c| !is_sign(c))?);
    let order = match key.to_ascii_lowercase().as_str() {
        "cuda" => driver.0.cmp(&release(value)?),
        "driver" => {
            let (branch, rest) = value.split_once('.').unwrap_or((value, ""));
            // A branch does not tell its later numbers.
            Some(driver.branch()?.cmp(&branch.parse().ok()?))
                .filter(|it| it.is_ne() || rest.is_empty())?
        }
        "brand" => {
            let is_geforce = gpu.map_or(Some(true), Gpu::is_geforce)?;
            let names_geforce =
                ["geforce", "titan"].iter().any(|it| value.to_ascii_lowercase().starts_with(it));
            (is_geforce != names_geforce).then_some(Ordering::Less)?
        }
        _ => return None,
    };
    Some(match sign {
        "=" => order.is_eq(),
        "!=" => order.is_ne(),
        "<" => order.is_lt(),
        "<=" => order.is_le(),
        ">" => order.is_gt(),
        ">=" => order.is_ge(),
        _ => return None,
    })
}
