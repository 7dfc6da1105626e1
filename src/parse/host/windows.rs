use std::io;

use object::read::coff::{CoffBigFile, CoffFile};
use object::read::pe::{ImageNtHeaders, PeFile};
use object::{
    Architecture, FileKind, Object, ObjectKind, ObjectSection, ObjectSymbol, ReadCache, pe,
};

use super::pe::PeImage;
use super::tables::Tables;
use crate::bytes::{Bytes, Cursor, invalid};
use crate::inventory::{Host, HostFormat, HostKind};

pub(super) fn read(data: &ReadCache<Cursor>, bytes: Bytes, kind: FileKind) -> io::Result<Host> {
    match kind {
        FileKind::Pe32 => linked::<pe::ImageNtHeaders32>(data, bytes),
        FileKind::Pe64 => linked::<pe::ImageNtHeaders64>(data, bytes),
        FileKind::CoffBig => object(&CoffBigFile::parse(data).map_err(invalid)?, bytes),
        _ => object(&<CoffFile<_>>::parse(data).map_err(invalid)?, bytes),
    }
}

fn linked<Headers: ImageNtHeaders>(data: &ReadCache<Cursor>, bytes: Bytes) -> io::Result<Host> {
    let file = PeFile::<Headers, _>::parse(data).map_err(invalid)?;
    let image = PeImage {
        bytes,
        sections: file.section_table(),
        directories: file.data_directories(),
        pointer_bytes: if file.is_64() { 8 } else { 4 },
    };
    Ok(describe(&file).map_err(invalid)?.with(image.tables()?))
}

fn object<'data>(file: &impl Object<'data>, bytes: Bytes) -> io::Result<Host> {
    let mut tables = Tables::new(bytes.len());
    for symbol in file.symbols().filter(ObjectSymbol::is_global) {
        tables.add_of_object(
            symbol.name_bytes().map_err(invalid)?,
            !symbol.is_undefined(),
            false,
        )?;
    }
    Ok(describe(file).map_err(invalid)?.with(tables))
}

fn describe<'data>(file: &impl Object<'data>) -> object::Result<Host> {
    let (format, kind) = match file.kind() {
        ObjectKind::Relocatable => (HostFormat::Coff, HostKind::Object),
        ObjectKind::Dynamic => (HostFormat::Pe, HostKind::Library),
        _ => (HostFormat::Pe, HostKind::Executable),
    };
    let machine = match file.architecture() {
        Architecture::X86_64 => "x86_64",
        Architecture::Aarch64 => "aarch64",
        _ => "other",
    };
    let mut host = Host::new(format, kind, machine);
    for section in file.sections() {
        let range = section.file_range();
        let bytes = range.map_or(section.size(), |(_, bytes)| bytes);
        host.note_section(section.name_bytes()?, range.map(|(offset, _)| offset), bytes);
    }
    Ok(host)
}
