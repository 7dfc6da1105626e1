use std::fmt;

/// After `gfx`. `10-3-generic` is the longest so far.
const MAX_NAME_BYTES: usize = 12;

const SPIRV: &str = "amdgcnspirv";

/// One of AMD's targets, such as `gfx90a:xnack-` or `gfx11-generic`. It is kept by name, since new ones
/// keep coming. The order is only for lists: a greater one is not a newer one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Gfx {
    /// Of the name before any `-`, so that generic targets come before the processors that they serve.
    digits: u8,
    name: [u8; MAX_NAME_BYTES],
    /// `None` fits both settings.
    pub sramecc: Option<bool>,
    pub xnack: Option<bool>,
}

impl Gfx {
    #[cfg(feature = "cli")]
    pub(super) fn named(name: &str) -> Option<Self> {
        let mut bytes = [0; MAX_NAME_BYTES];
        bytes.get_mut(..name.len())?.copy_from_slice(name.as_bytes());
        let digits = name.find('-').unwrap_or(name.len()) as u8;
        Some(Self { digits, name: bytes, sramecc: None, xnack: None })
    }

    /// Reads what `Display` writes.
    #[cfg(feature = "cli")]
    pub fn parse(text: &str) -> Option<Self> {
        if text == SPIRV {
            return Self::named(SPIRV);
        }
        let mut parts = text.strip_prefix("gfx")?.split(':');
        let is_plain = |c: char| c.is_ascii_digit() || c.is_ascii_lowercase() || c == '-';
        let name = parts.next().filter(|name| {
            name.starts_with(|c: char| c.is_ascii_digit()) && name.chars().all(is_plain)
        })?;
        let mut gfx = Self::named(name)?;
        for feature in parts {
            match feature {
                "sramecc+" | "sramecc-" => gfx.sramecc = Some(feature.ends_with('+')),
                "xnack+" | "xnack-" => gfx.xnack = Some(feature.ends_with('+')),
                _ => return None,
            }
        }
        Some(gfx)
    }

    pub fn name(&self) -> &str {
        str::from_utf8(&self.name).unwrap_or_default().trim_end_matches('\0')
    }

    /// Like PTX, it is compiled when it is loaded.
    pub fn is_spirv(self) -> bool {
        self.name() == SPIRV
    }

    #[cfg(feature = "cli")]
    pub fn without_features(self) -> Self {
        Self { sramecc: None, xnack: None, ..self }
    }
}

impl fmt::Display for Gfx {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = format!("{}{}", if self.is_spirv() { "" } else { "gfx" }, self.name());
        for (feature, is_on) in [("sramecc", self.sramecc), ("xnack", self.xnack)] {
            text.extend(is_on.map(|is_on| format!(":{feature}{}", if is_on { '+' } else { '-' })));
        }
        f.pad(&text)
    }
}
