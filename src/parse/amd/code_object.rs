//! The kernels of a code object, from its notes, and those of a SPIR-V module.
//!
//! A code object is mostly machine code, which is never looked at. So only its tables are read.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io;

use memchr::memchr;
use serde::Deserialize;

use super::is_code_object;
use crate::bytes::{Bytes, invalid};
use crate::fault::{past_limit, unsupported};
use crate::fields::Fields;
use crate::gpu::occupancy::MAX_BLOCK_SIZE;
use crate::gpu::{Arch, Gfx};
use crate::inventory::{Function, Image, ImageKind, saturate};
use crate::names::{Interner, MAX_NAME_BYTES};
use crate::parse::census::check_functions_of_image;
use crate::parse::decode::PayloadFacts;

const HEADER_BYTES: usize = 64;
const SECTION_BYTES: usize = 64;
const SYMBOL_BYTES: usize = 24;
const SYMBOLS: u32 = 2;
const NOTES: u32 = 7;
const DYNAMIC_SYMBOLS: u32 = 11;
const FUNCTION: u8 = 2;
const METADATA_NOTE: u32 = 32;

const SPIRV_MAGIC: u32 = 0x0723_0203;
const SPIRV_ENTRY_POINT: u16 = 15;

#[derive(Deserialize)]
struct Metadata<'a> {
    #[serde(rename = "amdhsa.kernels", borrow)]
    kernels: Vec<Kernel<'a>>,
    #[serde(rename = "amdhsa.target")]
    target: Option<&'a str>,
}

#[derive(Deserialize)]
struct Kernel<'a> {
    #[serde(rename = ".name")]
    name: &'a str,
    #[serde(rename = ".vgpr_count")]
    registers: Option<u32>,
    #[serde(rename = ".sgpr_count")]
    scalar_registers: Option<u32>,
    #[serde(rename = ".private_segment_fixed_size")]
    local_bytes: Option<u32>,
    #[serde(rename = ".uses_dynamic_stack")]
    has_dynamic_stack: Option<bool>,
    #[serde(rename = ".group_segment_fixed_size")]
    shared_bytes: Option<u32>,
    #[serde(rename = ".max_flat_workgroup_size")]
    max_threads: Option<u32>,
    #[serde(rename = ".kernarg_segment_size")]
    parameter_bytes: Option<u32>,
}

/// As a code object's flags give it, if we know the processor.
pub(in crate::parse) fn target(head: &[u8]) -> Option<Gfx> {
    let flags = head.u32_at(0x30);
    let mut gfx = Gfx::of_machine(flags as u8).filter(|_| is_code_object(head))?;
    if version(head) >= 4 {
        [gfx.xnack, gfx.sramecc] =
            [8, 10].map(|bit| Some(flags >> bit & 3).filter(|&it| it >= 2).map(|it| it == 3));
    }
    Some(gfx)
}

fn version(head: &[u8]) -> u32 {
    u32::from(head.get(8).copied().unwrap_or(0)) + 2
}

pub(in crate::parse) fn read(
    image: &Image,
    bytes: Bytes,
    names: &Interner,
) -> io::Result<PayloadFacts> {
    let declared = image.arch.and_then(|arch| arch.gfx);
    let (own, functions) = match image.kind {
        ImageKind::Ptx => (declared, spirv_kernels(&part(bytes, 0, bytes.len())?, names)?),
        _ => kernels(bytes, names)?,
    };
    if let Some((own, declared)) = own.zip(declared)
        && own.name() != declared.name()
    {
        return Err(invalid(format!("it holds code for {own}")));
    }
    let gfx =
        declared.or(own).ok_or_else(|| unsupported("it is for a processor that we do not know"))?;
    Ok(PayloadFacts {
        arch: Arch::of_amd(gfx),
        isa: None,
        toolkit: None,
        source_file: None,
        debug: false,
        relocatable: false,
        functions,
        used_bytes: 0,
    })
}

/// The window comes first, so that nothing is allocated from a size that was not checked.
fn part(bytes: Bytes<'_>, offset: u64, size: u64) -> io::Result<Cow<'_, [u8]>> {
    match bytes.window(offset, size)? {
        Bytes::Memory(part) => Ok(part.into()),
        window => Ok(window.up_to(0, usize::try_from(size).map_err(invalid)?)?.into()),
    }
}

fn kernels(bytes: Bytes, names: &Interner) -> io::Result<(Option<Gfx>, Vec<Function>)> {
    let head = bytes.up_to(0, HEADER_BYTES)?;
    if !is_code_object(&head) || head.len() < HEADER_BYTES {
        return Err(invalid("it is not a code object"));
    }
    if version(&head) < 3 {
        return Err(unsupported("it is a code object of version 2, which is not read"));
    }
    let table =
        part(bytes, head.u64_at(0x28), u64::from(head.u16_at(0x3c)) * SECTION_BYTES as u64)?;
    let sections = Vec::from_iter(table.chunks_exact(SECTION_BYTES));
    // Sections could overlap, and the same bytes would then be read again and again.
    let mut unclaimed = bytes.len();
    let mut data = |section: &[u8]| {
        unclaimed = unclaimed
            .checked_sub(section.u64_at(32))
            .ok_or_else(|| invalid("its sections overlap"))?;
        part(bytes, section.u64_at(24), section.u64_at(32))
    };
    let of_kind = |kind| sections.iter().copied().filter(move |section| section.u32_at(4) == kind);

    let (mut symbols, mut strings) = Default::default();
    if let Some(section) = of_kind(DYNAMIC_SYMBOLS).chain(of_kind(SYMBOLS)).next() {
        let linked = sections
            .get(section.u32_at(40) as usize)
            .ok_or_else(|| invalid("its symbols have no names"))?;
        symbols = data(section)?;
        strings = data(linked)?;
    }
    let (sizes, descriptors) = code_sizes(&symbols, &strings)?;

    let mut own = target(&head);
    let mut functions = Vec::new();
    let mut has_metadata = false;
    for section in of_kind(NOTES) {
        // A device link splits the kernels over several notes.
        for note in metadata_notes(&data(section)?)? {
            let metadata: Metadata = rmp_serde::from_slice(note)
                .map_err(|error| invalid(format!("its metadata is damaged: {error}")))?;
            own = own.or_else(|| Gfx::parse(metadata.target?.split_once("--")?.1));
            check_functions_of_image(functions.len() + metadata.kernels.len())?;
            for kernel in metadata.kernels {
                functions.push(function(kernel, &sizes, names)?);
            }
            has_metadata = true;
        }
    }
    if !has_metadata || functions.len() < descriptors {
        return Err(invalid("its metadata is missing, or leaves out a kernel"));
    }
    Ok((own, functions))
}

fn function(kernel: Kernel, sizes: &HashMap<&[u8], u64>, names: &Interner) -> io::Result<Function> {
    if kernel.name.len() > MAX_NAME_BYTES {
        return Err(past_limit(format!(
            "a name exceeds the name length limit of {MAX_NAME_BYTES} bytes"
        )));
    }
    let mut function = Function::new(names.intern(kernel.name.as_bytes()), true);
    function.registers = kernel.registers;
    function.scalar_registers = kernel.scalar_registers.unwrap_or(0);
    function.local_bytes = kernel.local_bytes;
    function.local_unbounded = kernel.has_dynamic_stack == Some(true);
    function.shared_bytes = kernel.shared_bytes;
    function.parameter_bytes = kernel.parameter_bytes;
    // The compiler writes the hardware's limit where no bound was declared.
    function.max_threads = kernel.max_threads.filter(|&threads| threads != MAX_BLOCK_SIZE);
    // Hand-written kernels often have symbols of size 0.
    function.code_bytes =
        sizes.get(kernel.name.as_bytes()).copied().filter(|&it| it > 0).map(saturate);
    Ok(function)
}

/// By each function's name. Also counts the descriptors, of which each kernel has one.
fn code_sizes<'a>(
    symbols: &[u8],
    strings: &'a [u8],
) -> io::Result<(HashMap<&'a [u8], u64>, usize)> {
    // Names may share their ends, but not so often.
    let mut sizes = HashMap::new();
    let mut descriptors = 0;
    let mut budget = 16 * strings.len();
    for symbol in symbols.chunks_exact(SYMBOL_BYTES) {
        let rest = strings.get(symbol.u32_at(0) as usize..).unwrap_or_default();
        let name = &rest[..memchr(0, rest).ok_or_else(|| invalid("a symbol's name is damaged"))?];
        budget =
            budget.checked_sub(name.len()).ok_or_else(|| invalid("its symbols' names overlap"))?;
        if symbol[4] & 0xf == FUNCTION {
            sizes.insert(name, symbol.u64_at(16));
        }
        descriptors += usize::from(name.ends_with(b".kd") && symbol.u16_at(6) != 0);
    }
    Ok((sizes, descriptors))
}

fn metadata_notes(mut section: &[u8]) -> io::Result<Vec<&[u8]>> {
    let mut notes = Vec::new();
    while section.len() >= 12 {
        let owner_bytes = section.u32_at(0) as usize;
        let size = section.u32_at(4) as usize;
        let start = 12 + owner_bytes.min(section.len()).next_multiple_of(4);
        let note = section
            .get(start..)
            .and_then(|rest| rest.get(..size))
            .ok_or_else(|| invalid("a note is cut short"))?;
        if section.u32_at(8) == METADATA_NOTE && section[12..].starts_with(b"AMDGPU\0") {
            notes.push(note);
        }
        section = section.get(start + size.next_multiple_of(4)..).unwrap_or_default();
    }
    Ok(notes)
}

/// They have no figures until they are compiled.
fn spirv_kernels(module: &[u8], names: &Interner) -> io::Result<Vec<Function>> {
    let mut rest = module
        .get(20..)
        .filter(|_| module.u32_at(0) == SPIRV_MAGIC)
        .ok_or_else(|| invalid("it is not SPIR-V"))?;
    let mut functions = Vec::new();
    while !rest.is_empty() {
        let parts =
            rest.split_at_checked(4 * usize::from(rest.u16_at(2))).filter(|(it, _)| !it.is_empty());
        let (instruction, after) = parts.ok_or_else(|| invalid("its SPIR-V is cut short"))?;
        if instruction.u16_at(0) == SPIRV_ENTRY_POINT {
            let text = instruction.get(12..).unwrap_or_default();
            let end = memchr(0, text)
                .filter(|&end| end <= MAX_NAME_BYTES)
                .ok_or_else(|| invalid("a kernel's name is damaged"))?;
            functions.push(Function::new(names.intern(&text[..end]), true));
            check_functions_of_image(functions.len())?;
        }
        rest = after;
    }
    Ok(functions)
}
