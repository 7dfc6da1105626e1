//! Builds packages in memory.

use std::io::{Cursor, Write};

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use crate::forge::{Forged, in_repository};

pub type Members<'a> = [(&'a str, &'a [u8])];

/// One that the format's own tool made.
pub fn made(name: &str) -> Vec<u8> {
    std::fs::read(in_repository("tests/fixtures/packages").join(name)).unwrap()
}

pub fn zip(members: &Members) -> Vec<u8> {
    zip_with(members, CompressionMethod::Deflated, false)
}

/// With the metadata of `ops` 1.0.
pub fn wheel(members: &Members) -> Vec<u8> {
    zip(&[members, &[("ops-1.0.dist-info/METADATA", b"Name: ops\nVersion: 1.0\n")]].concat())
}

pub fn zip_with(members: &Members, method: CompressionMethod, zip64: bool) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    let options = SimpleFileOptions::default().compression_method(method).large_file(zip64);
    for (name, bytes) in members {
        zip.start_file(*name, options).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

pub fn tar(members: &Members) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    for (name, bytes) in members {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        tar.append_data(&mut header, name, *bytes).unwrap();
    }
    tar.into_inner().unwrap()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}

pub fn xz(bytes: &[u8]) -> Vec<u8> {
    liblzma::encode_all(bytes, 0).unwrap()
}

pub fn bzip2(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn ar_header(name: &str, size: usize) -> String {
    format!("{name:16}{:<12}{:<6}{:<6}{:<8}{size:<10}`\n", 0, 0, 0, 644)
}

/// A GNU archive, whose index has one symbol for each member.
pub fn ar(members: &Members) -> Forged {
    let index_bytes = 4 + 6 * members.len();
    let mut index = (members.len() as u32).to_be_bytes().to_vec();
    let mut at = 8 + 60 + index_bytes;
    for (_, bytes) in members {
        index.extend((at as u32).to_be_bytes());
        at += 60 + bytes.len().next_multiple_of(2);
    }
    index.extend(b"f\0".repeat(members.len()));
    let mut archive = Forged::default();
    archive.push_header(&[b"!<arch>\n", ar_header("/", index_bytes).as_bytes(), &index].concat());
    for (name, bytes) in members {
        archive.push_header(ar_header(&format!("{name}/"), bytes.len()).as_bytes());
        archive.bytes.extend(*bytes);
        archive.bytes.resize(archive.bytes.len().next_multiple_of(2), b'\n');
    }
    archive
}

/// Names one file, and holds none.
pub fn thin_ar(path: &str, size: usize) -> Vec<u8> {
    let names = format!("{path}/\n{}", "\n".repeat(path.len() % 2));
    format!("!<thin>\n{}{names}{}", ar_header("//", names.len()), ar_header("/0", size)).into()
}
