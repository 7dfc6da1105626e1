//! Cubins: ELF files whose sections and symbols give each function's resources.

mod build;
mod code;
mod frames;
mod info;
mod lines;
mod sections;

use std::collections::HashMap;
use std::io;

use object::read::elf::{SectionHeader, Sym};
use object::{LittleEndian as Le, SymbolIndex, elf};

pub(super) use build::{
    arch_in_header, end_of_tables, has_cuda_abi, is_cubin, is_specific, length_at,
};
use code::{Body, Subroutine};
use frames::Frames;
use info::{Attributes, Measured};
use sections::{Sections, TextSection};

use super::Depth;
use super::census::check_functions_of_image;
use super::decode::{PayloadDetail, PayloadFacts};
use crate::bytes::invalid;
use crate::gpu::{Generation, Version};
use crate::inventory::{Function, saturate};
use crate::names::Interner;

const KERNEL_FLAG: u8 = 0x10;

/// What a final cubin from sm_90 adds to any non-zero shared size.
const RESERVED_SHARED_BYTES: u32 = 1024;

/// The first toolkit that lists spill instructions.
const SPILLS_LISTED_SINCE: Version = Version::new(12, 6);

pub(super) fn read(
    data: &[u8],
    names: &Interner,
    detail: PayloadDetail,
) -> io::Result<PayloadFacts> {
    let header_arch =
        arch_in_header(data).ok_or_else(|| invalid("it is not a cubin of a known ABI"))?;
    let mut sections = Sections::read(data)?;
    let (arch, toolkit) = build::arch_and_toolkit(data, header_arch, &sections);
    let mut contents = PayloadFacts {
        arch,
        isa: None,
        toolkit,
        source_file: crate::names::source_file(sections.symbol_names),
        debug: sections.module.debug_info,
        relocatable: sections.relocatable,
        functions: Vec::with_capacity(sections.texts.len()),
        used_bytes: sections.used_bytes,
    };
    let symbols = sections.symbols;
    let measured = info::by_symbol(sections.module.info, symbols.len())?;
    let frames = Frames::read(&sections);
    let mut bodies = Vec::new();
    let mut inner: HashMap<usize, Vec<Subroutine>> = HashMap::new();
    // Sections could overlap, and the same bytes would then be read again and again.
    let mut unclaimed_bytes = data.len();
    // For each text section, whether it has a function, and whether that is a kernel.
    let mut defined: HashMap<usize, bool> = HashMap::with_capacity(sections.texts.len());

    for (SymbolIndex(index), symbol) in symbols.enumerate() {
        let section = symbols.symbol_section(Le, symbol, SymbolIndex(index)).map_err(invalid)?;
        let Some(object::SectionIndex(section)) = section else { continue };
        if section >= sections.count {
            return Err(invalid("a symbol refers to a section that is missing"));
        }
        if symbol.st_type() != elf::STT_FUNC {
            continue;
        }
        let name = sections.symbol_name(symbol.st_name(Le))?;
        let kernel = symbol.st_other().0 & KERNEL_FLAG != 0;
        // `$kernel$callee` lies inside its kernel's code, and counts in that kernel's figures.
        if name.starts_with(b"$") && !kernel {
            inner
                .entry(section)
                .or_default()
                .push(Subroutine::new(saturate(symbol.st_value(Le)), name));
            continue;
        }
        let Some(text) = sections.texts.get(&section) else {
            return Err(invalid("a function lies outside the code sections"));
        };
        let earlier = defined.insert(section, kernel);
        if earlier.is_some_and(|earlier| earlier || kernel) {
            return Err(invalid("a kernel shares its code section with another function"));
        }
        let mut function = Function::new(names.intern(name), kernel);
        let attributes = Attributes::read(if earlier.is_none() { text.info } else { &[] })?;
        measure(&mut function, text, &measured[index], &attributes, &contents);
        if let Some(recorded) = function.local_bytes.filter(|_| kernel) {
            function.local_unbounded = frames.exceed(section, recorded);
        }
        let doubts_stack = detail.checks_stacks && kernel && function.local_bytes == Some(0);
        let has_lines = !sections.module.debug_line.is_empty();
        if earlier.is_none()
            && (detail.depth >= Depth::Classes
                || detail.wants_stack_of(&function)
                || has_lines
                || doubts_stack)
        {
            let code = text.header.data(Le, data).unwrap_or_default();
            let left = unclaimed_bytes.checked_sub(code.len() + text.relocations.bytes());
            unclaimed_bytes = left.unwrap_or(0);
            let code = if left.is_some() { code } else { &[] };
            function.local_unbounded |=
                doubts_stack && frames::takes_stack(code, arch.generation());
            bodies.push(Body {
                function: contents.functions.len(),
                section,
                text: *text,
                code,
                attributes,
                inner: Vec::new(),
                callees_have_frames: measured[index].stack > measured[index].frame,
            });
        }
        contents.functions.push(function);
        check_functions_of_image(contents.functions.len())?;
    }
    // Code or parameters without a symbol mean that a damaged table lost a kernel.
    for (section, text) in &sections.texts {
        if text.constant_bytes.is_some() && defined.get(section) != Some(&true) {
            return Err(invalid("a kernel's sections have no kernel symbol"));
        }
    }
    for body in &mut bodies {
        body.inner = inner.remove(&body.section).unwrap_or_default();
        body.inner.sort_unstable_by_key(|it| it.offset);
    }
    let wanted = code::read(&bodies, &sections, &mut contents, detail);
    let lines = lines::LineTable::read(&sections, &wanted, detail.watched);
    for body in &bodies {
        lines.complete(body.section, &mut contents.functions[body.function]);
    }
    Ok(contents)
}

fn measure(
    function: &mut Function,
    text: &TextSection,
    measured: &Measured,
    attributes: &Attributes,
    image: &PayloadFacts,
) {
    let code_bytes = saturate(text.header.sh_size(Le));
    function.code_bytes = Some(code_bytes);
    function.instructions = Some(instruction_estimate(code_bytes, image.arch.generation()));
    // `sh_info` is 0 from sm_90 and stale after a device link, but some libraries have nothing else.
    let in_section = Some(text.header.sh_info(Le) >> 24).filter(|&registers| registers > 0);
    function.registers = measured.registers.or(in_section);

    let stack = if function.kernel { measured.stack } else { measured.stack.or(measured.frame) };
    function.local_unbounded = stack == Some(u32::MAX);
    let bounded = stack.filter(|_| !function.local_unbounded);
    function.local_bytes = bounded.map(|stack| stack.saturating_add(text.local_bytes));

    let has_reserve = image.arch.generation() >= Generation::Hopper && !image.relocatable;
    if has_reserve && text.shared_bytes >= RESERVED_SHARED_BYTES {
        function.shared_reserved_bytes = RESERVED_SHARED_BYTES;
    }
    function.shared_bytes = Some(text.shared_bytes - function.shared_reserved_bytes);
    function.constant_bytes = text.constant_bytes;
    if !function.kernel {
        return;
    }

    function.parameter_bytes = Some(attributes.parameter_bytes);
    function.max_threads = attributes.max_threads;
    function.required_threads = attributes.required_threads;
    // Before CUDA 13, the count stands in the flags of the code section.
    let in_flags = saturate(text.header.sh_flags(Le).0 >> 20 & 0x7F);
    function.barriers = attributes.barriers.or((in_flags > 0).then_some(in_flags));
    let lists_spills = image.toolkit.is_some_and(|toolkit| toolkit >= SPILLS_LISTED_SINCE);
    let is_known = lists_spills || !attributes.spills.is_empty() || function.local_bytes == Some(0);
    function.spill_instructions = is_known.then(|| saturate(attributes.spills.len()));
}

/// Before Volta, instructions are 8 bytes, with a scheduling word for every 3 (7 on Kepler).
fn instruction_estimate(code_bytes: u32, generation: Generation) -> u32 {
    match generation {
        Generation::Kepler => code_bytes / 64 * 7,
        Generation::Maxwell => code_bytes / 32 * 3,
        _ => code_bytes / 16,
    }
}
