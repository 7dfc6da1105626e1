//! GPUs by product name or SM.

use std::fmt;

use super::products::{self, Product};
use super::{Device, Processor, Vendor, amd, arch_list, table};

/// A GPU as the user named it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Gpu {
    pub device: Device,
    product: Option<&'static str>,
    /// The only one that its machines have, if they have no other.
    pub processor: Option<Processor>,
}

impl From<Device> for Gpu {
    fn from(device: Device) -> Self {
        Self { device, product: None, processor: device.processor() }
    }
}

impl Gpu {
    fn of(product: &Product) -> Self {
        let device = Device::sm(product.sm);
        let processor = product.processor().or(device.processor());
        Self { device, product: Some(product.name), processor }
    }

    /// The device under its best-known product's name.
    pub fn typical(device: Device) -> Self {
        let product = device
            .gfx
            .map_or_else(|| products::best_known(device.renamed().sm), |gfx| gfx.best_known());
        Self { product, ..device.into() }
    }

    /// The GPUs that most users have.
    pub fn common() -> impl Iterator<Item = Self> {
        table::COMMON.into_iter().map(|sm| Self::typical(Device::sm(sm)))
    }

    pub fn common_of_amd() -> impl Iterator<Item = Self> {
        amd::common().map(|gfx| Self::typical(Device::amd(gfx)))
    }

    pub fn vendor(self) -> Vendor {
        self.device.vendor()
    }

    /// Every device of NVIDIA's that is sold as a product.
    pub fn known() -> impl Iterator<Item = Self> {
        let sms = table::SMS.iter().map(|sm| sm.number);
        sms.filter(|&sm| products::best_known(sm).is_some()).map(|sm| Device::sm(sm).into())
    }

    /// Those, one that stands for all that are not released yet, and AMD's.
    pub fn known_and_future() -> impl Iterator<Item = Self> {
        Self::known()
            .chain([Device::FUTURE.into()])
            .chain(amd::known().map(|gfx| Device::amd(gfx).into()))
    }

    /// Whether a file for `processor` could run beside it. `None` is code with no host file.
    pub fn runs(self, processor: Option<Processor>) -> bool {
        self.processor.is_none() || processor.is_none() || self.processor == processor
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
        const LONGEST_NAME: usize = 10;
        let words: Vec<&str> = text.split_whitespace().collect();
        let mut rest = words.as_slice();
        let mut gpus = Vec::new();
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
        match products::named(text)[..] {
            [] => arch_list::parse_device(text).ok().map(Self::from).or_else(|| {
                let (product, gfx) = amd::product(text)?;
                Some(Self { product: Some(product), ..Device::amd(gfx).into() })
            }),
            [product] => Some(Self::of(product)),
            _ => None,
        }
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        if let Some(gpu) = Self::find(text) {
            return Ok(gpu);
        }
        let rivals = products::named(text);
        if !rivals.is_empty() {
            let rivals =
                rivals.iter().map(|product| format!("{} (sm_{})", product.name, product.sm));
            return Err(format!(
                "`{text}` could be {}; say which",
                Vec::from_iter(rivals).join(" or ")
            ));
        }
        let lower = text.to_ascii_lowercase();
        if ["sm", "gfx", "amdgcn"].iter().any(|start| lower.starts_with(start))
            || text.contains('.')
        {
            return arch_list::parse_device(text).map(Self::from);
        }
        if ["amd", "radeon", "instinct", "rx", "mi"].iter().any(|start| lower.starts_with(start)) {
            return Err(format!(
                "unknown GPU `{text}`. Any of AMD's can be given by its target, as in gfx942"
            ));
        }
        Err(format!(
            "unknown GPU `{text}`; the nearest are {}. Any GPU can be given by its SM, as in sm_90",
            products::nearest(text).join(", ")
        ))
    }

    /// The device of an architecture, with any suffix, or of a GPU.
    pub fn parse_device(text: &str) -> Result<Device, String> {
        let of_arch = arch_list::parse_arch(text).map(|arch| arch.device());
        of_arch.or_else(|_| Self::parse(text).map(|gpu| gpu.device))
    }

    /// The name with its SM, for a reader who knows only one of the two.
    pub fn described(self) -> String {
        match self.product {
            Some(product) => format!("{product} ({})", self.device),
            None => self.to_string(),
        }
    }

    /// `None` for a bare SM.
    pub fn is_geforce(self) -> Option<bool> {
        let (series, model) = self.product?.split_once(' ').unwrap_or_default();
        // The workstation cards are `RTX 6000 Ada` and `RTX A4000`.
        let is_consumers = model.starts_with(|c: char| c.is_ascii_digit()) && !model.contains("00");
        Some(["GT", "GTX", "Titan"].contains(&series) || series == "RTX" && is_consumers)
    }

    pub fn product(self) -> Option<&'static str> {
        self.product
    }
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.product {
            Some(product) => f.pad(product),
            None if self.device == Device::FUTURE => f.pad("future GPUs"),
            None => self.device.fmt(f),
        }
    }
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
            ("RTX 6000 Blackwell", 120),
            ("NVIDIA RTX 6000D", 120),
            ("4090D", 89),
            ("RTX 3080Ti", 86),
            ("NVIDIA GeForce RTX 3050 A Laptop GPU", 89),
            ("NVIDIA GeForce RTX 2050", 86),
            ("NVIDIA GeForce RTX 2070 with Max-Q Design", 75),
            ("NVIDIA B300 SXM6 AC", 103),
            ("Orin (nvgpu)", 87),
            ("A6000", 86),
            ("H100 80 GB", 90),
            ("Titan X (Pascal)", 61),
            ("SM_121", 121),
            ("8.6", 86),
            ("sm_130", 130),
        ] {
            assert_eq!(Gpu::parse(text).map(|gpu| gpu.device.sm), Ok(sm), "{text}");
        }
    }

    #[test]
    fn every_product_finds_itself() {
        for product in products::ALL.iter() {
            assert_eq!(Gpu::parse(product.name), Ok(Gpu::of(product)));
        }
    }

    #[test]
    fn a_name_for_several_sms_is_refused() {
        for text in ["RTX 6000", "RTX 4000", "RTX 2000", "Titan X", "4500"] {
            assert!(Gpu::parse_list(text).unwrap_err().contains("say which"), "{text}");
        }
    }

    #[test]
    fn a_word_that_could_be_a_gpu_is_never_dropped() {
        for text in [
            "T4 Blackwell",
            "Hopper B200",
            "T4 Jetson",
            "Jetson A100",
            "A100 Ultra",
            "T4 9999D",
            "750",
        ] {
            assert!(Gpu::parse_list(text).is_err(), "{text}");
        }
        let names = || products::ALL.iter().step_by(7);
        for (first, second) in names().flat_map(|first| names().map(move |second| (first, second)))
        {
            let text = format!("{} {}", first.name, second.name);
            let sms = Gpu::parse_list(&text)
                .map(|gpus| Vec::from_iter(gpus.iter().map(|gpu| gpu.device.sm)));
            assert_eq!(sms, Ok(vec![first.sm, second.sm]), "{text}");
        }
    }

    #[test]
    fn blanks_part_names_without_losing_one() {
        let gpus = Gpu::parse_list("T4 RTX 5090 GB200; sm_90").unwrap();
        assert_eq!(gpus.iter().map(|gpu| gpu.device.sm).collect::<Vec<_>>(), [75, 120, 100, 90]);
    }

    #[test]
    fn an_unknown_name_gets_the_nearest() {
        assert!(Gpu::parse("H1000").unwrap_err().contains("H100"));
        assert!(Gpu::parse("RTX 509").unwrap_err().contains("RTX 5090"));
        assert!(Gpu::parse("sm_90a").unwrap_err().contains("suffix"));
    }
}
