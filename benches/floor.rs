//! The floor for the benchmark: only decompress every cubin of a library or a wheel, on all cores.
//!
//! It trusts its input and shares no code with cudagate, so that it cannot hide cudagate's costs.

use std::error::Error;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use object::{Object, ObjectSection, ReadCache};
use rayon::prelude::*;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

const CUBIN: u64 = 2;
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;

struct Cubin {
    offset: u64,
    stored: usize,
    expanded: usize,
    flags: u64,
}

fn read_at(mut file: &File, at: u64, buffer: &mut [u8]) -> io::Result<()> {
    file.seek(SeekFrom::Start(at))?;
    file.read_exact(buffer)
}

fn field(file: &File, at: u64, size: usize) -> io::Result<u64> {
    let mut bytes = [0; 8];
    read_at(file, at, &mut bytes[..size]).map(|()| u64::from_le_bytes(bytes))
}

fn cubins(file: &File) -> Result<Vec<Cubin>> {
    let cache = ReadCache::new(file);
    let elf = object::File::parse(&cache)?;
    let (mut at, size) = elf
        .section_by_name(".nv_fatbin")
        .and_then(|section| section.file_range())
        .unwrap_or_default();
    let (end, mut cubins) = (at + size, Vec::new());
    while at < end {
        let container_end = at + 16 + field(file, at + 8, 8)?;
        at += 16;
        while at < container_end {
            let (offset, padded) = (at + field(file, at + 4, 4)?, field(file, at + 8, 8)?);
            if field(file, at, 2)? == CUBIN {
                let stored =
                    Some(field(file, at + 0x10, 4)?).filter(|&exact| exact > 0).unwrap_or(padded);
                let (expanded, flags) =
                    (field(file, at + 0x38, 8)? as usize, field(file, at + 0x28, 8)?);
                cubins.push(Cubin { offset, stored: stored as usize, expanded, flags });
            }
            at = offset + padded;
        }
    }
    Ok(cubins)
}

/// Gives the bytes expanded.
fn library(path: &Path) -> Result<usize> {
    let mut cubins = cubins(&File::open(path)?)?;
    cubins.sort_by_key(|cubin| cubin.expanded);
    let queue = std::sync::Mutex::new(cubins);
    let next = || queue.lock().ok()?.pop();
    let work = |_| {
        let (mut zstd, mut stored, mut expanded) =
            (zstd::bulk::Decompressor::new()?, Vec::new(), Vec::new());
        let (file, mut total) = (File::open(path)?, 0);
        while let Some(cubin) = next() {
            stored.resize(stored.len().max(cubin.stored), 0);
            expanded.resize(expanded.len().max(cubin.expanded), 0);
            let (stored, expanded) = (&mut stored[..cubin.stored], &mut expanded[..cubin.expanded]);
            read_at(&file, cubin.offset, stored)?;
            total += match cubin.flags & (LZ4 | ZSTD) {
                LZ4 => lz4_flex::block::decompress_into(stored, expanded)?,
                ZSTD => zstd.decompress_to_buffer(stored, expanded)?,
                _ => stored.len(),
            };
        }
        Ok(total)
    };
    (0..rayon::current_num_threads()).into_par_iter().map(work).sum()
}

/// Inflates every shared library, since any may hold device code, and keeps those named for CUDA.
fn wheel(path: &Path) -> Result<usize> {
    let open = || Ok::<_, Box<dyn Error + Send + Sync>>(zip::ZipArchive::new(File::open(path)?)?);
    let archive = open()?;
    let mut members: Vec<_> = (0..archive.len())
        .map(|index| archive.by_index_data(index))
        .collect::<std::result::Result<_, _>>()?;
    members.retain(|member| member.name().is_ok_and(|name| name.contains(".so")));
    members.sort_by_key(|member| std::cmp::Reverse(member.size()));
    let names: Vec<String> =
        members.iter().map(|member| Ok(member.name()?.into())).collect::<Result<_>>()?;
    let read = |name: &String| {
        let mut archive = open()?;
        let (mut member, mut chunk) = (archive.by_name(name)?, vec![0; 256 << 10]);
        let mut kept = name.contains("cuda").then(tempfile::NamedTempFile::new).transpose()?;
        while let count @ 1.. = member.read(&mut chunk)? {
            kept.iter_mut().try_for_each(|file| file.write_all(&chunk[..count]))?;
        }
        kept.map_or(Ok(0), |file| library(file.path()))
    };
    names.iter().par_bridge().map(read).sum()
}

fn main() -> Result<()> {
    let path = std::env::args().nth(1).ok_or("usage: floor LIBRARY-OR-WHEEL")?;
    let bytes =
        if path.ends_with(".whl") { wheel(Path::new(&path))? } else { library(Path::new(&path))? };
    println!("{bytes}");
    Ok(())
}
