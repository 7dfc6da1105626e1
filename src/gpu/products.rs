//! NVIDIA's products, and which of them a typed name can mean.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::{Processor, table};

pub(super) struct Product {
    pub sm: u32,
    pub name: &'static str,
    generation: &'static str,
}

/// Reports name an SM by its first product.
#[rustfmt::skip]
const BY_SM: [(u32, &str, &str); 24] = [
    (30, "kepler", "K10, GTX 650, GTX 660, GTX 670, GTX 680, GTX 690, GTX 760, GTX 770, Quadro K420, Quadro K600, \
        Quadro K2000, Quadro K4000, Quadro K4200, Quadro K5000"),
    (32, "kepler", "Jetson TK1"),
    (35, "kepler", "K40, K40c, K40m, K20, K20c, K20m, K20X, K20Xm, GTX 780, GTX Titan, Titan Black, Titan Z, \
        Quadro K5200, Quadro K6000"),
    (37, "kepler", "K80"),
    (50, "maxwell", "GTX 750, GTX 850M, GTX 950M, GTX 960M, M10, MX110, MX130, Quadro K620, Quadro K1200, Quadro K2200, \
        Quadro M620, Quadro M1200"),
    (52, "maxwell", "M40, M4, M6, M60, GTX 950, GTX 960, GTX 970, GTX 980, GTX 965M, GTX 970M, GTX 980M, GTX Titan X, \
        Quadro M2000, Quadro M2200, Quadro M4000, Quadro M5000, Quadro M6000"),
    (53, "maxwell", "Jetson Nano, Jetson TX1"),
    (60, "pascal", "P100, GP100"),
    (61, "pascal", "P40, P4, P6, GT 1030, GTX 1050, GTX 1060, GTX 1070, GTX 1080, Titan Xp, Titan X Pascal, MX150, MX250, \
        MX330, MX350, Quadro P400, Quadro P500, Quadro P520, Quadro P600, Quadro P620, Quadro P1000, Quadro P2000, \
        Quadro P2200, Quadro P3000, Quadro P3200, Quadro P4000, Quadro P4200, Quadro P5000, Quadro P5200, Quadro P6000"),
    (62, "pascal", "Jetson TX2, Jetson TX2 NX"),
    (70, "volta", "V100, V100S, Titan V, GV100"),
    (72, "volta", "Jetson Xavier, Jetson Xavier NX"),
    (75, "turing", "T4, T4G, T400, T500, T550, T600, T1000, T1200, T2000, GTX 1630, GTX 1650, GTX 1660, RTX 2060, \
        RTX 2070, RTX 2080, Titan RTX, MX450, MX550, Quadro RTX 3000, Quadro RTX 4000, Quadro RTX 5000, Quadro RTX 6000, \
        Quadro RTX 8000, CMP 30HX, CMP 40HX, CMP 50HX, DGX Display, Matrox D-Series D2450, Matrox D-Series D2480"),
    (80, "ampere", "A100, A30, A800, AX800, A100-PG509-200, PG506-232, PG509-210, CMP 170HX"),
    (86, "ampere", "A10, A10G, A10M, A2, A16, A40, RTX 2050, RTX 3050, RTX 3060, RTX 3070, RTX 3080, RTX 3090, MX570, \
        MX570 A, RTX A400, RTX A500, RTX A1000, RTX A2000, RTX A3000, RTX A4000, RTX A4500, RTX A5000, RTX A5500, \
        RTX A6000, CMP 70HX, CMP 90HX"),
    (87, "ampere", "Jetson Orin, Jetson Orin NX, Jetson Orin Nano"),
    (89, "ada", "L4, L2, L20, L40, L40S, RTX 3050 A, RTX 4050, RTX 4060, RTX 4070, RTX 4080, RTX 4090, RTX 500 Ada, \
        RTX 1000 Ada, RTX 2000 Ada, RTX 3000 Ada, RTX 3500 Ada, RTX 4000 Ada, RTX 4500 Ada, RTX 5000 Ada, RTX 5880 Ada, \
        RTX 6000 Ada"),
    (90, "hopper", "H100, H20, H200, H800, GH200"),
    (100, "blackwell", "B200, B100, GB200, DRIVE P2021"),
    (103, "blackwell ultra", "B300, GB300"),
    (107, "ultra", "Rubin, Vera Rubin"),
    (110, "blackwell", "Jetson Thor, Jetson T4000, Jetson T5000"),
    (120, "blackwell", "RTX 5090, RTX 5050, RTX 5060, RTX 5070, RTX 5080, RTX PRO 500, RTX PRO 1000, RTX PRO 2000, \
        RTX PRO 3000, RTX PRO 4000, RTX PRO 4500, RTX PRO 5000, RTX PRO 6000, RTX 6000D"),
    (121, "blackwell", "DGX Spark, GB10"),
];

/// They may stand before a model.
const BRANDS: [&str; 9] =
    ["nvidia", "geforce", "tesla", "quadro", "jetson", "agx", "dgx", "hgx", "igx"];

/// A model is often typed without its series.
const SERIES: [&str; 3] = ["rtxpro", "rtx", "gtx"];

const GENERATIONS: [&str; 10] = [
    "kepler",
    "maxwell",
    "pascal",
    "volta",
    "turing",
    "ampere",
    "ada",
    "hopper",
    "blackwell",
    "ultra",
];

/// Words after a model that name a board or a trim, and never change the SM.
const TRIMS: &str = "ti super d v2 3e oem pcie pci e sxm nvl hbm dgxs sff ac lc active laptop mobile notebook embedded \
    gpu nvgpu generation lovelace edition server workstation with max q design superchip agx developer kit industrial";

/// Trims that are also typed with no blank, as in `3080Ti`.
const JOINED_TRIMS: [&str; 6] = ["tisuper", "super", "ti", "d", "e", "h"];

pub(super) static ALL: LazyLock<Vec<Product>> = LazyLock::new(|| {
    let mut all = Vec::new();
    for (sm, generation, names) in BY_SM {
        all.extend(names.split(", ").map(|name| Product { sm, name, generation }));
    }
    all
});

/// By its model, and by that without all or part of its series.
static BY_MODEL: LazyLock<HashMap<String, Vec<&Product>>> = LazyLock::new(|| {
    let mut by_model: HashMap<String, Vec<&Product>> = HashMap::new();
    for product in ALL.iter() {
        let model = ProductName::new(product.name).model;
        if let Some(bare) = SERIES.iter().find_map(|series| model.strip_prefix(series))
            && !may_be_an_sm(bare)
            && bare != "titan"
        {
            by_model.entry(bare.into()).or_default().push(product);
        }
        if let Some(number) = model.strip_prefix("rtxpro") {
            by_model.entry(format!("rtx{number}")).or_default().push(product);
        }
        by_model.entry(model).or_default().push(product);
    }
    by_model
});

/// A name taken apart, whatever its case and punctuation.
#[derive(Default)]
struct ProductName {
    brands: Vec<&'static str>,
    model: String,
    generations: Vec<&'static str>,
}

impl ProductName {
    fn new(name: &str) -> Self {
        let lower = name.to_ascii_lowercase().replace(" gb ", "gb ");
        let lower = lower.strip_suffix(" gb").map_or(lower.clone(), |rest| format!("{rest}gb"));
        let mut typed = Self::default();
        for mut word in lower.split(|c: char| !c.is_ascii_alphanumeric()) {
            while let Some(brand) =
                BRANDS.iter().find(|brand| typed.model.is_empty() && word.starts_with(*brand))
            {
                typed.brands.push(brand);
                word = &word[brand.len()..];
            }
            if let Some(generation) =
                GENERATIONS.iter().find(|generation| word.ends_with(*generation))
            {
                typed.generations.push(generation);
                word = &word[..word.len() - generation.len()];
            }
            // The first word is the model, even where it reads like a trim.
            if typed.model.is_empty() || !is_trim(word) {
                typed.model += word;
            }
        }
        typed
    }

    fn allows(&self, product: &Product) -> bool {
        self.generations.iter().all(|generation| product.generation.contains(generation))
            && (!self.brands.contains(&"jetson") || product.name.starts_with("Jetson"))
    }
}

fn is_trim(word: &str) -> bool {
    let size = word.strip_suffix("gb").or(word.strip_suffix('g'));
    let is_memory = size.is_some_and(|size| {
        (1..=3).contains(&size.len()) && size.bytes().all(|it| it.is_ascii_digit())
    });
    let numbered = word.trim_end_matches('e').trim_end_matches(|c: char| c.is_ascii_digit());
    is_memory
        || ["sxm", "nvl", "hbm"].contains(&numbered)
        || TRIMS.split(' ').any(|trim| trim == word)
}

/// A short number, or one that `__CUDA_ARCH__` can have, is more likely meant for an SM.
fn may_be_an_sm(model: &str) -> bool {
    model.parse().is_ok_and(|number: u32| number < 1000 || table::find(number / 10).is_some())
}

impl Product {
    /// Some devices are sold both as a card, and joined to an Arm processor.
    pub fn processor(&self) -> Option<Processor> {
        ["GH200", "GB200", "GB300", "Vera Rubin"].contains(&self.name).then_some(Processor::Arm)
    }
}

pub(super) fn best_known(sm: u32) -> Option<&'static str> {
    ALL.iter().find(|product| product.sm == sm).map(|product| product.name)
}

/// One product for each SM that `name` can mean.
pub(super) fn named(name: &str) -> Vec<&'static Product> {
    let typed = ProductName::new(name);
    let mut found = BY_MODEL.get(typed.model.as_str());
    for trim in JOINED_TRIMS.iter() {
        if let Some(model) = typed.model.strip_suffix(trim)
            && model.ends_with(|c: char| c.is_ascii_digit())
        {
            found = found.or(BY_MODEL.get(model));
        }
    }
    let mut products = found.cloned().unwrap_or_default();
    products.retain(|product| typed.allows(product));

    if typed.brands.contains(&"quadro")
        && typed.generations.is_empty()
        && products.iter().any(|product| product.name.starts_with("Quadro"))
    {
        products.retain(|product| product.name.starts_with("Quadro"));
    }
    products.dedup_by_key(|product| product.sm);
    products
}

pub(super) fn nearest(name: &str) -> Vec<&'static str> {
    let wanted = ProductName::new(&name.chars().take(100).collect::<String>()).model;
    let mut names: Vec<&str> = ALL.iter().map(|product| product.name).collect();
    // Those that end in what was typed, and then the most alike.
    names.sort_by_cached_key(|name| {
        strsim::damerau_levenshtein(&ProductName::new(name).model, &wanted)
    });
    names.sort_by_cached_key(|name| !ProductName::new(name).model.ends_with(&wanted));
    names.truncate(3);
    names
}
