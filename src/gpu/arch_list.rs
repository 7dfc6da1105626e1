//! Architecture lists as nvcc, CMake and PyTorch spell them.

use super::{Arch, Device, Gfx, Suffix, Target, table};

/// PyTorch's names. The last architecture of each also gets PTX, except on Tegra and Tesla.
const TORCH_NAMES: [(&str, &str); 15] = [
    ("kepler", "3.5+ptx"),
    ("kepler+tesla", "3.7"),
    ("maxwell", "5.0 5.2+ptx"),
    ("maxwell+tegra", "5.3"),
    ("pascal", "6.0 6.1+ptx"),
    ("volta", "7.0+ptx"),
    ("volta+tegra", "7.2"),
    ("turing", "7.5+ptx"),
    ("ampere", "8.0 8.6+ptx"),
    ("ampere+tegra", "8.7"),
    ("ada", "8.9+ptx"),
    ("hopper", "9.0+ptx"),
    ("blackwell", "10.0 10.3 12.0 12.1+ptx"),
    ("blackwell+tegra", "11.0"),
    ("rubin", "10.7+ptx"),
];

/// The images that a list asks for, sorted and without repeats.
pub(crate) fn parse(text: &str) -> Result<Vec<Target>, String> {
    let lower = text.to_ascii_lowercase();
    let is_separator = |c: char| c.is_whitespace() || ";,=[]\"'\\".contains(c);
    let mut words = lower.split(is_separator).filter(|word| !word.is_empty()).peekable();
    let mut targets = Vec::new();
    // The virtual architecture of the `-gencode` being read, whose suffix its cubins inherit.
    let mut virtual_arch = None;
    while let Some(word) = words.next() {
        match word {
            "-gencode" | "--generate-code" | "code" | "-code" | "--gpu-code" | "--offload-arch" => {
            }
            "arch" | "-arch" | "--gpu-architecture" => {
                let value = words.next().ok_or(format!("`{word}` has no value"))?;
                let arch = parse_arch(value)?;
                let has_code = matches!(words.peek(), Some(&("code" | "-code" | "--gpu-code")));
                virtual_arch = has_code.then_some(arch);
                if !has_code {
                    targets.extend(value.starts_with("sm").then_some(Target::Cubin(arch)));
                    targets.extend([Target::Ptx(arch), Target::Ptx(Arch::new(arch.number, None))]);
                }
            }
            _ => push_word(word, virtual_arch, &mut targets)?,
        }
    }
    targets.sort();
    targets.dedup();
    if targets.is_empty() { Err("no architecture is named".into()) } else { Ok(targets) }
}

fn push_word(word: &str, virtual_arch: Option<Arch>, out: &mut Vec<Target>) -> Result<(), String> {
    let without_ptx = word.strip_suffix("+ptx");
    let name = without_ptx.unwrap_or(word);
    if let Some(gfx) = Gfx::parse(word) {
        out.push(Target::of_amd(gfx));
    } else if let Some((_, list)) = TORCH_NAMES.iter().find(|(known, _)| *known == name) {
        let targets = parse(list)?;
        let newest = targets.iter().map(|target| target.arch()).max();
        out.extend(without_ptx.and(newest).map(Target::Ptx));
        out.extend(targets);
    } else if let Some(name) = without_ptx {
        let arch = parse_arch(name)?;
        out.extend([Target::Cubin(arch), Target::Ptx(arch)]);
    } else if word.starts_with("compute") || word.ends_with("-virtual") {
        out.push(Target::Ptx(parse_arch(word.trim_end_matches("-virtual"))?));
    } else {
        let mut arch = parse_arch(word.trim_end_matches("-real"))?;
        let inherited =
            virtual_arch.filter(|_| word.starts_with("sm")).and_then(|arch| arch.suffix);
        arch.suffix = arch.suffix.or(inherited);
        out.push(Target::Cubin(arch));
    }
    Ok(())
}

/// Reads one architecture: `sm_90a`, `compute_90a`, `90a` or `9.0a`.
pub(crate) fn parse_arch(text: &str) -> Result<Arch, String> {
    let lower = text.trim().to_ascii_lowercase();
    if let Some(gfx) = Gfx::parse(&lower) {
        return Ok(Arch::of_amd(gfx));
    }
    let bare = ["sm", "compute"].iter().find_map(|prefix| lower.strip_prefix(prefix));
    let bare = bare.map_or(lower.as_str(), |rest| rest.trim_start_matches(['_', '-']));
    let digits = match bare.split_once('.') {
        Some((major, minor)) if minor.trim_end_matches(['a', 'f']).len() == 1 => {
            format!("{major}{minor}")
        }
        _ => bare.to_owned(),
    };
    let Some(arch) = Arch::parse(&digits) else {
        return Err(not_an_arch(text, &lower));
    };
    let number = arch.number;
    if !table::is_plausible(number) {
        return Err(match number {
            3..=12 => format!("`{text}` has no minor version; write {number}.0 or {number}0"),
            300.. if table::is_plausible(number / 10) => {
                format!("`{text}` is a __CUDA_ARCH__ value; write {}", number / 10)
            }
            _ => {
                let nearest = table::nearest(number).number;
                format!("there is no sm_{number}; the nearest is sm_{nearest}")
            }
        });
    }
    match arch.suffix {
        Some(Suffix::Specific) if number < 90 => Err(format!("`{text}`: `a` starts at sm_90")),
        Some(Suffix::Family) if number < 100 => Err(format!("`{text}`: `f` starts at sm_100")),
        _ => Ok(arch),
    }
}

fn not_an_arch(text: &str, lower: &str) -> String {
    match lower {
        "all" | "all-major" | "native" | "auto" | "common" => {
            format!("`{text}` depends on the toolkit or the machine; list the architectures")
        }
        _ if lower.starts_with("gfx") => {
            format!(
                "`{text}` is not one of AMD's targets; write it like gfx942, gfx90a:xnack+ or gfx11-generic"
            )
        }
        _ if lower.starts_with("lto") => {
            format!("`{text}` is LTO-IR, which no driver loads; name the linked architecture")
        }
        _ => format!("`{text}` is not an architecture; write it like 80, 8.0, sm_90a or 12.0+PTX"),
    }
}

/// Reads the SM of a device, which has no suffix.
pub(super) fn parse_device(text: &str) -> Result<Device, String> {
    match parse_arch(text)? {
        Arch { gfx: Some(gfx), .. } if gfx.is_spirv() || gfx.name().ends_with("generic") => {
            Err(format!("`{text}` is a target of code, and not a GPU"))
        }
        Arch { gfx: Some(gfx), .. } => Ok(Device::amd(gfx)),
        Arch { number, suffix: None, .. } => Ok(Device::sm(number)),
        Arch { number, .. } => {
            Err(format!("`{text}`: a suffix belongs to code, not to a GPU; write sm_{number}"))
        }
    }
}

/// The list as `TORCH_CUDA_ARCH_LIST` spells it, except that PTX with no cubin is `compute_…`.
pub(crate) fn torch_style(targets: &[Target]) -> String {
    let words = targets.iter().filter_map(|&target| match target {
        Target::Cubin(arch) if targets.contains(&Target::Ptx(arch)) => {
            Some(format!("{}+PTX", dotted(arch)))
        }
        Target::Cubin(arch) => Some(dotted(arch)),
        Target::Ptx(arch) => (!targets.contains(&Target::Cubin(arch))).then(|| target.to_string()),
    });
    words.collect::<Vec<_>>().join(" ")
}

/// `9.0a` for `90a`.
pub(crate) fn dotted(arch: Arch) -> String {
    if arch.gfx.is_some() {
        return arch.to_string();
    }
    format!("{}.{}", arch.number / 10, Arch::new(arch.number % 10, arch.suffix))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn every_build_system_spelling_reads() {
        for (text, expected) in [
            ("7.5;8.0 9.0a+PTX", "sm_75 sm_80 sm_90a compute_90a"),
            ("80-real;90a-virtual;120", "sm_80 sm_120 compute_90a"),
            ("SM_80, Compute_80", "sm_80 compute_80"),
            ("-arch=sm_80", "sm_80 compute_80"),
            ("-arch compute_80", "compute_80"),
            ("-arch=sm_90a", "sm_90a compute_90 compute_90a"),
            ("-gencode arch=compute_80,code=sm_86", "sm_86"),
            ("-gencode=arch=compute_80,code=[sm_80,compute_80]", "sm_80 compute_80"),
            ("-gencode arch=compute_100f,code=sm_103", "sm_103f"),
            ("Ampere;Ampere+Tegra", "sm_80 sm_86 sm_87 compute_86"),
            ("12.0f 10.1", "sm_101 sm_120f"),
        ] {
            let targets: Vec<_> = parse(text).unwrap().iter().map(Target::to_string).collect();
            assert_eq!(targets.join(" "), expected, "{text}");
        }
    }

    #[test]
    fn mistakes_get_a_hint() {
        for (text, hint) in [
            ("12", "write 12.0 or 120"),
            ("1200", "write 120"),
            ("native", "depends on the toolkit"),
            ("12.10", "not an architecture"),
            ("85", "nearest is sm_80"),
            ("80a", "starts at sm_90"),
            (" ; ", "no architecture"),
        ] {
            assert!(parse(text).unwrap_err().contains(hint), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded_cases(256))]

        #[test]
        fn a_list_survives_being_written_out(
            words in prop::collection::vec("(sm_|compute_)(75|80|90a?|1[02]0[af]?)", 1..6),
        ) {
            let targets = parse(&words.join(";")).unwrap();
            prop_assert_eq!(parse(&torch_style(&targets)), Ok(targets));
        }
    }
}
