//! GPUs by product name or SM.

use std::fmt;

use super::{arch_list, table};

/// A GPU as the user named it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Gpu {
    pub sm: u32,
    product: Option<&'static str>,
}

const BRANDS: [&str; 8] = ["nvidia", "geforce", "tesla", "quadro", "jetson", "agx", "dgx", "hgx"];

/// Words that name a board, a memory size or a trim, and never change the SM.
const TRIMS: [&str; 24] = [
    "ti",
    "super",
    "sxm",
    "pcie",
    "pci",
    "e",
    "nvl",
    "hbm",
    "gb",
    "g",
    "laptop",
    "mobile",
    "gpu",
    "generation",
    "blackwell",
    "edition",
    "server",
    "workstation",
    "max",
    "q",
    "d",
    "sff",
    "ultra",
    "superchip",
];

impl Gpu {
    pub fn from_sm(sm: u32) -> Self {
        Self { sm, product: None }
    }

    /// The SM under its best-known product's name.
    pub fn typical(sm: u32) -> Self {
        Self { sm, product: table::find(sm).and_then(|sm| sm.products().next()) }
    }

    /// The GPUs that a matrix shows unless it is asked for others.
    pub fn common() -> Vec<Self> {
        table::COMMON.map(Self::typical).into()
    }

    /// Reads one GPU, or several set apart by commas, semicolons or blanks.
    pub fn parse_list(text: &str) -> Result<Vec<Self>, String> {
        let mut gpus = Vec::new();
        for name in text.split([',', ';', '\n']).map(str::trim).filter(|name| !name.is_empty()) {
            match Self::parse(name) {
                Ok(gpu) => gpus.push(gpu),
                Err(problem) => gpus.extend(Self::parse_words(name).ok_or(problem)?),
            }
        }
        if gpus.is_empty() { Err("no GPU is named".into()) } else { Ok(gpus) }
    }

    /// Blanks both part names and stand inside them, so the longest run that is a name wins.
    fn parse_words(text: &str) -> Option<Vec<Self>> {
        const LONGEST_NAME: usize = 8;
        let words: Vec<&str> = text.split_whitespace().collect();
        let (mut rest, mut gpus) = (words.as_slice(), Vec::new());
        while !rest.is_empty() {
            let (gpu, length) = (1..=rest.len().min(LONGEST_NAME))
                .rev()
                .find_map(|length| Some((Self::find(&rest[..length].join(" "))?, length)))?;
            gpus.push(gpu);
            rest = &rest[length..];
        }
        Some(gpus)
    }

    fn find(text: &str) -> Option<Self> {
        let wanted = key(text);
        let by_product = products().find(|gpu| gpu.product.is_some_and(|name| key(name) == wanted));
        by_product.or_else(|| arch_list::parse_sm(text).ok().map(Self::from_sm))
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        if let Some(gpu) = Self::find(text) {
            return Ok(gpu);
        }
        if text.to_ascii_lowercase().starts_with("sm") || text.contains('.') {
            return arch_list::parse_sm(text).map(Self::from_sm);
        }
        let wanted = key(text);
        let mut names: Vec<&str> = products().filter_map(|gpu| gpu.product).collect();
        names.sort_by_cached_key(|name| {
            let known = key(name);
            (!known.ends_with(&wanted), strsim::damerau_levenshtein(&known, &wanted))
        });
        names.truncate(3);
        Err(format!(
            "unknown GPU `{text}`; the nearest are {}. Any GPU can be given by its SM, as in sm_90",
            names.join(", ")
        ))
    }

    /// The SM of an architecture, with any suffix, or of a GPU.
    pub fn parse_sm(text: &str) -> Result<u32, String> {
        arch_list::parse_arch(text)
            .map(|arch| arch.number)
            .or_else(|_| Self::parse(text).map(|gpu| gpu.sm))
    }

    /// The name with its SM, for a reader who knows only one of the two.
    pub fn described(self) -> String {
        match self.product {
            Some(product) => format!("{product} (sm_{})", self.sm),
            None => self.to_string(),
        }
    }
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.product {
            Some(product) => f.pad(product),
            None if self.sm == table::FUTURE => f.pad("future GPUs"),
            None => f.pad(&format!("sm_{}", self.sm)),
        }
    }
}

fn products() -> impl Iterator<Item = Gpu> {
    table::SMS
        .iter()
        .flat_map(|sm| sm.products().map(|name| Gpu { sm: sm.number, product: Some(name) }))
}

/// What is left of a product name once case, punctuation, brands and trims are gone.
fn key(name: &str) -> String {
    let lower = name.to_ascii_lowercase();
    let mut joined = String::new();
    for word in lower.split(|c: char| !c.is_ascii_alphanumeric()) {
        // The first word is the model, even where it reads like a trim: GB200.
        if joined.is_empty() || !is_trim(word) {
            joined += word;
        }
        while let Some(rest) = BRANDS.iter().find_map(|brand| joined.strip_prefix(brand)) {
            joined = rest.to_owned();
        }
    }
    for trim in ["super", "ti"] {
        joined.truncate(joined.strip_suffix(trim).map_or(joined.len(), str::len));
    }
    joined
}

fn is_trim(word: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    let letters = word.trim_start_matches(is_digit).split(is_digit).next().unwrap_or_default();
    let is_model = letters == "gb" && word.starts_with("gb") && word.len() > 2;
    TRIMS.contains(&letters) && !is_model
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_spellings_name_the_right_sm() {
        for (text, sm) in [
            ("RTX 5090", 120),
            ("rtx5090", 120),
            ("NVIDIA GeForce RTX 4070 Ti SUPER", 89),
            ("rtx3080ti", 86),
            ("NVIDIA A100-SXM4-80GB", 80),
            ("NVIDIA H100 80GB HBM3", 90),
            ("NVIDIA GH200 480GB", 90),
            ("GB200 NVL72", 100),
            ("NVIDIA GB10", 121),
            ("Tesla V100-PCIE-16GB", 70),
            ("Jetson Orin", 87),
            ("Jetson AGX Orin 64GB", 87),
            ("jetson-orin-nano", 87),
            ("Jetson Nano", 53),
            ("dgx-spark", 121),
            ("Quadro RTX 6000", 75),
            ("NVIDIA RTX 6000 Ada Generation", 89),
            ("NVIDIA RTX A6000", 86),
            ("NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition", 120),
            ("SM_121", 121),
            ("8.6", 86),
            ("sm_130", 130),
        ] {
            assert_eq!(Gpu::parse(text).map(|gpu| gpu.sm), Ok(sm), "{text}");
        }
    }

    #[test]
    fn every_product_finds_itself() {
        for gpu in products() {
            assert_eq!(Gpu::parse(&gpu.to_string()), Ok(gpu));
        }
    }

    #[test]
    fn blanks_part_names_without_losing_one() {
        let gpus = Gpu::parse_list("T4 RTX 5090 GB200; sm_90").unwrap();
        assert_eq!(gpus.iter().map(|gpu| gpu.sm).collect::<Vec<_>>(), [75, 120, 100, 90]);
    }

    #[test]
    fn an_unknown_name_gets_the_nearest() {
        assert!(Gpu::parse("H1000").unwrap_err().contains("H100"));
        assert!(Gpu::parse("5090").unwrap_err().contains("nearest are RTX 5090"));
        assert!(Gpu::parse("sm_90a").unwrap_err().contains("suffix"));
    }
}
