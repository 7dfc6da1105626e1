//! AMD's processors: their products, their limits, and which code each loads.

use super::Gfx;

pub(super) struct Chip {
    /// After `gfx`, as is `generic`.
    name: &'static str,
    /// The low byte of a code object's flags.
    machine: u8,
    /// The generic target that serves it, if any does.
    generic: &'static str,
    pub wave: u32,
    /// Of one SIMD, for each thread.
    pub registers: u32,
    pub register_step: u32,
    pub waves_per_simd: u32,
    pub shared_kb: u32,
    /// Reports name it by the first.
    products: &'static str,
}

const fn chip(
    name: &'static str,
    machine: u8,
    generic: &'static str,
    [wave, registers, register_step, waves_per_simd, shared_kb]: [u32; 5],
    products: &'static str,
) -> Chip {
    Chip {
        name,
        machine,
        generic,
        wave,
        registers,
        register_step,
        waves_per_simd,
        shared_kb,
        products,
    }
}

#[rustfmt::skip]
static CHIPS: [Chip; 41] = [
    chip("803", 0x2a, "", [64, 256, 4, 10, 64], "MI6, MI8, RX 460, RX 470, RX 480"),
    chip("900", 0x2c, "9-generic", [64, 256, 4, 10, 64], "MI25, RX Vega 56, RX Vega 64"),
    chip("902", 0x2d, "9-generic", [64, 256, 4, 10, 64], "Ryzen 3 2200G, Ryzen 5 2400G"),
    chip("904", 0x2e, "9-generic", [64, 256, 4, 10, 64], ""),
    chip("906", 0x2f, "9-generic", [64, 256, 4, 10, 64], "MI50, MI60, Radeon VII, Radeon PRO VII"),
    chip("908", 0x30, "", [64, 256, 4, 10, 64], "MI100"),
    chip("909", 0x31, "9-generic", [64, 256, 4, 10, 64], ""),
    chip("90a", 0x3f, "", [64, 512, 8, 8, 64], "MI210, MI250, MI250X"),
    chip("90c", 0x32, "9-generic", [64, 256, 4, 10, 64], "Ryzen 5 4600G, Ryzen 7 4700G"),
    chip("940", 0x40, "", [64, 512, 8, 8, 64], ""),
    chip("941", 0x4b, "", [64, 512, 8, 8, 64], ""),
    chip("942", 0x4c, "9-4-generic", [64, 512, 8, 8, 64], "MI300X, MI300A, MI325X, MI308X"),
    chip("950", 0x4f, "9-4-generic", [64, 512, 8, 8, 160], "MI355X, MI350X"),
    chip("1010", 0x33, "10-1-generic", [32, 1024, 8, 20, 64],
        "RX 5600, RX 5600 XT, RX 5700, RX 5700 XT, Radeon PRO W5700"),
    chip("1011", 0x34, "10-1-generic", [32, 1024, 8, 20, 64], "Radeon PRO V520"),
    chip("1012", 0x35, "10-1-generic", [32, 1024, 8, 20, 64], "RX 5300, RX 5500, RX 5500 XT, Radeon PRO W5500"),
    chip("1013", 0x42, "10-1-generic", [32, 1024, 8, 20, 64], ""),
    chip("1030", 0x36, "10-3-generic", [32, 1024, 16, 16, 64],
        "RX 6800, RX 6800 XT, RX 6900 XT, RX 6950 XT, Radeon PRO W6800, Radeon PRO V620"),
    chip("1031", 0x37, "10-3-generic", [32, 1024, 16, 16, 64],
        "RX 6700, RX 6700 XT, RX 6750 XT, RX 6700M, RX 6800M"),
    chip("1032", 0x38, "10-3-generic", [32, 1024, 16, 16, 64], "RX 6600, RX 6600 XT, RX 6650 XT, Radeon PRO W6600"),
    chip("1033", 0x39, "10-3-generic", [32, 1024, 16, 16, 64], "Van Gogh"),
    chip("1034", 0x3e, "10-3-generic", [32, 1024, 16, 16, 64], "RX 6400, RX 6500 XT"),
    chip("1035", 0x3d, "10-3-generic", [32, 1024, 16, 16, 64], "Radeon 680M, Radeon 660M"),
    chip("1036", 0x45, "10-3-generic", [32, 1024, 16, 16, 64], "Raphael"),
    chip("1100", 0x41, "11-generic", [32, 1536, 24, 16, 64],
        "RX 7900 XTX, RX 7900 XT, RX 7900 GRE, Radeon PRO W7800, Radeon PRO W7900"),
    chip("1101", 0x46, "11-generic", [32, 1536, 24, 16, 64],
        "RX 7700, RX 7700 XT, RX 7800 XT, Radeon PRO W7700, Radeon PRO V710"),
    chip("1102", 0x47, "11-generic", [32, 1024, 16, 16, 64],
        "RX 7600, RX 7600 XT, RX 7600M, RX 7600M XT, RX 7600S, RX 7700S, Radeon PRO W7500, Radeon PRO W7600"),
    chip("1103", 0x44, "11-generic", [32, 1024, 16, 16, 64], "Radeon 780M, Radeon 760M, Radeon 740M"),
    chip("1150", 0x43, "11-generic", [32, 1024, 16, 16, 64], "Radeon 890M, Radeon 880M, Strix Point"),
    chip("1151", 0x4a, "11-generic", [32, 1536, 24, 16, 64],
        "Radeon 8060S, Radeon 8050S, Ryzen AI Max+ 395, Strix Halo"),
    chip("1152", 0x55, "11-generic", [32, 1024, 16, 16, 64], "Radeon 860M, Radeon 840M"),
    chip("1153", 0x58, "11-generic", [32, 1024, 16, 16, 64], "Radeon 820M"),
    chip("1200", 0x48, "12-generic", [32, 1536, 24, 16, 64], "RX 9060, RX 9060 XT"),
    chip("1201", 0x4e, "12-generic", [32, 1536, 24, 16, 64],
        "RX 9070 XT, RX 9070, RX 9070 GRE, Radeon AI PRO R9700"),
    chip("1250", 0x49, "12-5-generic", [32, 1024, 16, 16, 320], "MI450, MI450X, MI455X"),
    chip("9-generic", 0x51, "", [64, 256, 4, 10, 64], ""),
    chip("9-4-generic", 0x5f, "", [64, 512, 8, 8, 64], ""),
    chip("10-1-generic", 0x52, "", [32, 1024, 8, 20, 64], ""),
    chip("10-3-generic", 0x53, "", [32, 1024, 16, 16, 64], ""),
    chip("11-generic", 0x54, "", [32, 1024, 16, 16, 64], ""),
    chip("12-generic", 0x59, "", [32, 1536, 24, 16, 64], ""),
];

const COMMON: [&str; 7] = ["90a", "942", "950", "1030", "1100", "1151", "1201"];

/// They may stand around a model.
const FILLERS: [&str; 10] =
    ["amd", "instinct", "radeon", "tm", "graphics", "gpu", "accelerator", "oam", "vf", "series"];

/// Of two chips' names. The first field counts the most.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Likeness {
    common_start: usize,
    is_as_long: bool,
}

impl Gfx {
    fn chip(self) -> Option<&'static Chip> {
        CHIPS.iter().find(|chip| chip.name == self.name())
    }

    pub(crate) fn of_machine(machine: u8) -> Option<Self> {
        Self::named(CHIPS.iter().find(|chip| chip.machine == machine)?.name)
    }

    pub(super) fn is_known(self) -> bool {
        self.chip().is_some()
    }

    /// Its own or, for one that we do not know, those of the chip whose name starts most like it.
    pub(super) fn limits(self) -> &'static Chip {
        let name = self.name();
        if let Some(chip) = self.chip().or_else(|| CHIPS.iter().find(|chip| chip.generic == name)) {
            return chip;
        }
        let most_alike = CHIPS.iter().max_by_key(|chip| Likeness {
            common_start: chip.name.bytes().zip(name.bytes()).take_while(|(a, b)| a == b).count(),
            is_as_long: chip.name.len() == name.len(),
        });
        most_alike.unwrap_or(&CHIPS[0])
    }

    /// Whether this code loads on a GPU. A feature that the code states must equal the GPU's, and a GPU
    /// runs with `sramecc+` and `xnack-` unless it is told otherwise.
    pub(super) fn loads_on(self, gpu: Self) -> bool {
        let is_for_it =
            self.name() == gpu.name() || gpu.chip().is_some_and(|chip| chip.generic == self.name());
        is_for_it
            && self.sramecc.is_none_or(|on| on == gpu.sramecc.unwrap_or(true))
            && self.xnack.is_none_or(|on| on == gpu.xnack.unwrap_or(false))
    }

    pub(super) fn best_known(self) -> Option<&'static str> {
        self.chip()?.products.split(", ").next().filter(|name| !name.is_empty())
    }
}

/// Those that are sold as products.
pub(super) fn known() -> impl Iterator<Item = Gfx> {
    CHIPS.iter().filter(|chip| !chip.products.is_empty()).filter_map(|chip| Gfx::named(chip.name))
}

/// Those that most users have.
pub(super) fn common() -> impl Iterator<Item = Gfx> {
    COMMON.into_iter().filter_map(Gfx::named)
}

pub(super) fn products() -> impl Iterator<Item = (&'static str, Gfx)> {
    let mut products = Vec::new();
    for chip in &CHIPS {
        if let Some(gfx) = Gfx::named(chip.name) {
            products.extend(chip.products.split_terminator(", ").map(|name| (name, gfx)));
        }
    }
    products.into_iter()
}

/// Whatever its case and punctuation, and with or without its series.
pub(super) fn product(text: &str) -> Option<(&'static str, Gfx)> {
    let typed = model(text);
    products()
        .find(|(name, _)| model(name) == typed)
        .or_else(|| products().find(|(name, _)| is_short_for(&typed, name)))
}

/// `rx7900xt` for `AMD Radeon RX 7900 XT`.
fn model(name: &str) -> String {
    let lower = name.to_ascii_lowercase();
    lower
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !FILLERS.contains(word))
        .collect()
}

/// A bare number could be an SM, or one of NVIDIA's products.
fn is_short_for(typed: &str, name: &str) -> bool {
    let model = model(name);
    let bare = ["rx", "aipro", "pro"].iter().find_map(|series| model.strip_prefix(series));
    bare == Some(typed) && typed.contains(|c: char| c.is_ascii_alphabetic())
}
