//! One row for each kernel in each image. The columns are an interface: add at the end.

use std::io::{self, Write};

use super::Inspection;
use super::labels::Label;
use crate::inventory::code::{Class, InstructionKind};
use crate::report::escape::cell;

/// The counts of instructions follow these.
const COLUMNS: [&str; 19] = [
    "file",
    "member",
    "role",
    "kind",
    "arch",
    "name",
    "template",
    "demangled",
    "registers",
    "local_bytes",
    "local_unbounded",
    "shared_bytes",
    "constant_bytes",
    "code_bytes",
    "spill_instructions",
    "parameter_bytes",
    "max_threads",
    "class",
    "stub",
];

pub(crate) fn write(inspection: &Inspection, out: &mut dyn Write) -> io::Result<()> {
    let names = inspection.shown_names(true);
    let stubs = inspection.stubs();
    let mut rows = Vec::new();
    for file in inspection.build.files() {
        for module in &file.inventory.modules {
            for image in module.images.iter().filter(|image| inspection.shows_image(image)) {
                for function in image.functions.iter().flatten() {
                    if function.kernel && names.contains(&function.name) {
                        rows.push((&file.place, module.role, image, function));
                    }
                }
            }
        }
    }

    let mut csv = ::csv::Writer::from_writer(out);
    csv.write_record(COLUMNS.into_iter().chain(InstructionKind::ALL.map(|(_, name)| name)))
        .map_err(io_error)?;
    for (place, role, image, kernel) in inspection.sorted(rows, |row| row.3) {
        let record: [String; COLUMNS.len()] = [
            cell(&place.file),
            cell(place.member.as_deref().unwrap_or_default()),
            role.label().into(),
            super::labels::kind_of(image).into(),
            image.label().unwrap_or_default(),
            cell(kernel.name.mangled()),
            cell(kernel.name.template()),
            cell(kernel.name.demangled()),
            figure(kernel.registers),
            figure(kernel.local_bytes),
            kernel.local_unbounded.to_string(),
            figure(kernel.shared_bytes),
            figure(kernel.constant_bytes),
            figure(kernel.code_bytes),
            figure(kernel.spill_instructions),
            figure(kernel.parameter_bytes),
            figure(kernel.max_threads),
            kernel.class.map_or("", Class::name).into(),
            kernel.class.map(|_| stubs.has(kernel).to_string()).unwrap_or_default(),
        ];
        let counts = InstructionKind::ALL
            .map(|(kind, _)| figure(kernel.counts.as_ref().and_then(|counts| counts.known(kind))));
        csv.write_record(record.into_iter().chain(counts)).map_err(io_error)?;
    }
    csv.flush()
}

/// Empty if it is not known.
fn figure(figure: Option<u32>) -> String {
    figure.map(|figure| figure.to_string()).unwrap_or_default()
}

/// The csv crate's own conversion would hide a closed pipe behind another error kind.
fn io_error(error: ::csv::Error) -> io::Error {
    match error.into_kind() {
        ::csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}
