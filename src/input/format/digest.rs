//! The hashes by which images and packages vouch for their parts.

use std::fmt::{self, Write};
use std::io::{self, Read};

use serde::Deserialize;
use sha2::{Sha256, Sha512};

use crate::bytes::invalid;

/// Always a known algorithm and its hexadecimal digits, and so safe in a path.
#[derive(Clone, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
pub(in crate::input) struct Digest {
    pub algorithm: String,
    pub hex: String,
}

impl Digest {
    pub fn new(algorithm: &str, hex: &str) -> Option<Self> {
        let is_hex = hex.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        let is_known = matches!((algorithm, hex.len()), ("sha256", 64) | ("sha512", 128));
        (is_hex && is_known).then(|| Self { algorithm: algorithm.into(), hex: hex.into() })
    }

    pub fn check(&self, stream: impl Read) -> io::Result<()> {
        let hex = match self.algorithm.as_str() {
            "sha256" => hash::<Sha256>(stream)?,
            _ => hash::<Sha512>(stream)?,
        };
        if hex == self.hex { Ok(()) } else { Err(invalid("it does not match its digest")) }
    }
}

fn hash<H: sha2::Digest>(mut stream: impl Read) -> io::Result<String> {
    let mut hasher = H::new();
    let mut chunk = vec![0; 128 << 10];
    while let count @ 1.. = stream.read(&mut chunk)? {
        hasher.update(&chunk[..count]);
    }
    let mut hex = String::new();
    for byte in hasher.finalize() {
        write!(hex, "{byte:02x}").map_err(invalid)?;
    }
    Ok(hex)
}

impl TryFrom<String> for Digest {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let digest = text.split_once(':').and_then(|(algorithm, hex)| Self::new(algorithm, hex));
        digest.ok_or("a digest is neither SHA-256 nor SHA-512")
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.algorithm, self.hex)
    }
}
