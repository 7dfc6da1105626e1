//! Lays real compiler output out in new containers, by the layout in docs/formats.md.

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};

pub const PTX: u16 = 1;
pub const CUBIN: u16 = 2;
const GROUP: u16 = 0x100;
const LINUX_64_BIT: u64 = 0x11;
const SUFFIX_A: u64 = 0x10_0000;
const ISA_AT: usize = ".version ".len();

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn fixture_path(name: &str) -> PathBuf {
    in_repository("tests/fixtures/bin").join(name)
}

pub fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(fixture_path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
}

pub fn all_fixtures() -> Vec<String> {
    let root = fixture_path("");
    let mut names = Vec::new();
    for entry in walkdir::WalkDir::new(&root).sort_by_file_name() {
        let path = entry.unwrap().into_path();
        if path.is_file() {
            names.push(path.strip_prefix(&root).unwrap().to_str().unwrap().replace('\\', "/"));
        }
    }
    names
}

/// The rows of a table in `tests/fixtures/expected`, without its header.
pub fn expected(table: &str) -> Vec<Vec<String>> {
    let path = in_repository("tests/fixtures/expected").join(table);
    let text = std::fs::read_to_string(path).unwrap();
    text.lines().skip(1).map(|line| line.split('\t').map(String::from).collect()).collect()
}

pub fn get(bytes: &[u8], at: usize, width: usize) -> usize {
    bytes[at..at + width].iter().rev().fold(0, |value, &byte| value << 8 | usize::from(byte))
}

pub fn put(bytes: &mut [u8], at: usize, width: usize, value: usize) {
    bytes[at..at + width].copy_from_slice(&(value as u64).to_le_bytes()[..width]);
}

#[derive(Clone)]
pub struct Entry {
    pub kind: u16,
    pub sm: usize,
    pub flags: u64,
    pub payload: Vec<u8>,
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "kind {} for {}", self.kind, self.sm)
    }
}

impl Entry {
    /// The cubin for `sm` in a fatbin fixture, in which it is stored or compressed by zstd.
    pub fn cubin(fatbin: &str, sm: usize) -> Self {
        let (bytes, mut at) = (fixture(fatbin), 16);
        loop {
            let start = at + get(&bytes, at + 4, 4);
            let end = start + get(&bytes, at + 8, 8);
            if get(&bytes, at, 2) == usize::from(CUBIN) && get(&bytes, at + 0x1C, 4) == sm {
                let payload = match get(&bytes, at + 0x10, 4) {
                    0 => bytes[start..end].to_vec(),
                    stored => zstd::decode_all(&bytes[start..start + stored]).unwrap(),
                };
                return Self { kind: CUBIN, sm, flags: LINUX_64_BIT, payload };
            }
            at = end;
        }
    }

    /// PTX for a target such as `80` or `90a`, with an empty kernel of each name.
    pub fn ptx(target: &str, kernels: &[&str]) -> Self {
        Self::of_text(target, ptx(target, kernels))
    }

    /// Its kernels store a word, and so are no stubs.
    pub fn working_ptx(target: &str, kernels: &[&str]) -> Self {
        Self::of_text(target, ptx(target, kernels).replace("ret;", "st.global.u32 [0], 1;\nret;"))
    }

    fn of_text(target: &str, text: String) -> Self {
        let mut payload = text.into_bytes();
        payload.resize((payload.len() + 1).next_multiple_of(8), 0);
        let flags = LINUX_64_BIT | if target.ends_with('a') { SUFFIX_A } else { 0 };
        Self { kind: PTX, sm: target.trim_end_matches('a').parse().unwrap(), flags, payload }
    }

    pub fn set_isa(&mut self, major: u8, minor: u8) {
        self.payload[ISA_AT] = b'0' + major;
        self.payload[ISA_AT + 2] = b'0' + minor;
    }

    fn version(&self) -> usize {
        match self.payload.get(..ISA_AT + 3) {
            Some([.., major, b'.', minor]) if self.kind == PTX => {
                usize::from(major - b'0') << 16 | usize::from(minor - b'0')
            }
            _ if self.kind == PTX => 0x8_0000,
            _ => 0x1_0007,
        }
    }

    fn header(&self) -> Vec<u8> {
        let mut header = vec![0; 64];
        put(&mut header, 0, 4, 0x0101_0000 | usize::from(self.kind));
        put(&mut header, 4, 4, 64);
        put(&mut header, 8, 8, self.payload.len());
        put(&mut header, 0x18, 4, self.version());
        put(&mut header, 0x1C, 4, self.sm);
        put(&mut header, 0x28, 8, self.flags as usize);
        header
    }
}

pub fn ptx(target: &str, kernels: &[&str]) -> String {
    let entry = |name| format!(".visible .entry {name}()\n{{\nret;\n}}\n");
    let entries: String = kernels.iter().map(entry).collect();
    format!(".version 8.0\n.target sm_{target}\n.address_size 64\n{entries}")
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Stored,
    Lz4,
    Zstd,
    Concat,
}

/// A file, and where its headers lie.
#[derive(Clone, Default)]
pub struct Forged {
    pub bytes: Vec<u8>,
    pub headers: Vec<Range<usize>>,
}

impl Forged {
    pub fn push_header(&mut self, header: &[u8]) {
        self.headers.push(self.bytes.len()..self.bytes.len() + header.len());
        self.bytes.extend(header);
    }

    fn push_entry(&mut self, entry: &Entry, table: &[u8], form: Form) {
        let (mut payload, flag) = match form {
            Form::Stored => (entry.payload.clone(), 0),
            Form::Lz4 => (lz4_flex::block::compress(&entry.payload), 0x2000),
            _ => (zstd::bulk::compress(&entry.payload, 1).unwrap(), 0x8000),
        };
        let mut header = Entry { flags: entry.flags | flag, ..entry.clone() }.header();
        if form != Form::Stored {
            put(&mut header, 0x10, 4, payload.len());
            put(&mut header, 0x38, 8, entry.payload.len());
        }
        payload.resize(payload.len().next_multiple_of(8), 0);
        put(&mut header, 4, 4, 64 + table.len());
        put(&mut header, 8, 8, payload.len());
        put(&mut header, 0x14, 4, if table.is_empty() { 0 } else { 64 });
        self.push_header(&[&header, table].concat());
        self.bytes.extend(payload);
    }

    fn push_container(&mut self, entries: &[Entry], form: Form) {
        let start = self.bytes.len();
        self.push_header(&[0x50, 0xED, 0x55, 0xBA, 1, 0, 16, 0, 0, 0, 0, 0, 0, 0, 0, 0]);
        for run in entries.chunk_by(|a, b| form == Form::Concat && a.kind == b.kind) {
            if let [entry] = run {
                self.push_entry(entry, &[], form);
                continue;
            }
            let (mut table, mut payload) = (vec![0; 8], Vec::new());
            put(&mut table, 0, 4, run.len());
            put(&mut table, 4, 4, 8 + 64 * run.len());
            for entry in run {
                let mut header = entry.header();
                put(&mut header, 4, 4, payload.len());
                table.extend(header);
                payload.extend(&entry.payload);
            }
            let group = Entry { kind: GROUP, sm: 0, flags: LINUX_64_BIT, payload };
            self.push_entry(&group, &table, form);
        }
        let size = self.bytes.len() - start - 16;
        put(&mut self.bytes, start + 8, 8, size);
    }
}

pub fn fatbin(modules: &[Vec<Entry>], form: Form) -> Vec<u8> {
    let mut file = Forged::default();
    modules.iter().for_each(|entries| file.push_container(entries, form));
    file.bytes
}

/// An x86-64 shared library that holds nothing but these modules.
pub fn library(modules: &[Vec<Entry>], form: Form) -> Forged {
    const NAMES: &[u8; 40] = b"\0.nv_fatbin\0.shstrtab\0.nvFatBinSegment\0\0";
    let mut file = Forged::default();
    file.push_header(&fixture("containers/library.so")[..64]);
    modules.iter().for_each(|entries| file.push_container(entries, form));
    let names_at = file.bytes.len();
    file.push_header(NAMES);
    let wrappers_at = file.bytes.len();
    file.bytes.extend(0x1_4662_43B1_u64.to_le_bytes().into_iter().chain([0; 16]));
    let (table_at, mut table) = (file.bytes.len(), vec![0; 4 * 64]);
    for (at, [name, kind, offset, size]) in [
        (64, [1, 1, 64, names_at - 64]),
        (128, [22, 1, wrappers_at, 24]),
        (192, [12, 3, names_at, NAMES.len()]),
    ] {
        put(&mut table, at, 4, name);
        put(&mut table, at + 4, 4, kind);
        put(&mut table, at + 24, 8, offset);
        put(&mut table, at + 32, 8, size);
    }
    file.bytes.extend(table);
    // Of each section header, all that leads to its bytes.
    file.headers.extend([64, 128, 192].map(|at| table_at + at..table_at + at + 40));
    // No segments, and four sections with their names in the last.
    let fields = [(0x20, 8, 0), (0x38, 2, 0), (0x28, 8, table_at), (0x3C, 2, 4), (0x3E, 2, 3)];
    fields.into_iter().for_each(|(at, width, value)| put(&mut file.bytes, at, width, value));
    file
}

/// Where each of a cubin's section headers starts.
pub fn section_headers(cubin: &[u8]) -> Vec<usize> {
    (0..get(cubin, 0x3C, 2)).map(|index| get(cubin, 0x28, 8) + 64 * index).collect()
}

/// A cubin whose only kernel has another symbol.
pub fn renamed(cubin: &[u8], name: &[u8]) -> Vec<u8> {
    let (mut cubin, headers) = (cubin.to_vec(), section_headers(cubin));
    let contents = |cubin: &[u8], at| {
        let start = get(cubin, at + 24, 8);
        start..start + get(cubin, at + 32, 8)
    };
    let symtab = *headers.iter().find(|&&at| get(&cubin, at + 4, 4) == 2).unwrap();
    let strtab = headers[get(&cubin, symtab + 40, 4)];
    let strings = cubin[contents(&cubin, strtab)].to_vec();
    let kernel = contents(&cubin, symtab).step_by(24).find(|at| cubin[at + 5] & 0x10 != 0).unwrap();
    put(&mut cubin, kernel, 4, strings.len());
    let end = cubin.len();
    put(&mut cubin, strtab + 24, 8, end);
    put(&mut cubin, strtab + 32, 8, strings.len() + name.len() + 1);
    [&cubin, &strings, name, &[0]].concat()
}
