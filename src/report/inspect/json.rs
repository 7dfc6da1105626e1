//! The fields are an interface: add, never rename. A figure that is not known is null.

use std::collections::{BTreeSet, HashSet};
use std::io::{self, Write};

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::labels::Label;
use super::{Inspection, Stubs};
use crate::device_code::matrix::{MatrixCell, MatrixRow};
use crate::gpu::Route;
use crate::gpu::driver::Driver;
use crate::input::{Binary, Place};
use crate::inventory::code::{Class, Counts, InstructionKind, Stack};
use crate::inventory::{Function, Image, InstructionMix, Module, SourceLine, Traffic};
use crate::names::Name;
use crate::report::escape::write_json;

#[derive(Default, Serialize)]
struct InspectReport<'a> {
    version: u32,
    files: Vec<FileView<'a>>,
    host_only: Vec<Value>,
    unreadable: Vec<Value>,
    not_judged: Vec<Value>,
    amd: Vec<Value>,
}

#[derive(Serialize)]
struct FileView<'a> {
    #[serde(flatten)]
    facts: Value,
    modules: Vec<ModuleView<'a>>,
}

#[derive(Serialize)]
struct ModuleView<'a> {
    role: &'static str,
    offset: u64,
    stored_bytes: u64,
    images: Vec<ImageView<'a>>,
}

/// Its functions become JSON one at a time, since a library can have hundreds of thousands.
struct ImageView<'a>(&'a Image, Vec<Shown<'a>>);

/// A function, and whether it is a stub.
type Shown<'a> = (&'a Function, bool);

impl Serialize for ImageView<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Whole<'a> {
            #[serde(flatten)]
            facts: Value,
            #[serde(serialize_with = "functions")]
            functions: &'a [Shown<'a>],
        }
        fn functions<S: Serializer>(functions: &[Shown], serializer: S) -> Result<S::Ok, S::Error> {
            serializer.collect_seq(functions.iter().copied().map(function))
        }
        Whole { facts: image(self.0), functions: &self.1 }.serialize(serializer)
    }
}

pub(crate) fn write(inspection: &Inspection, out: &mut dyn Write) -> io::Result<()> {
    let build = inspection.build;
    let names = inspection.shown_names(true);
    let stubs = inspection.stubs();
    let mut report = InspectReport { version: 1, ..InspectReport::default() };
    for (file, row) in build.files().iter().zip(&inspection.matrix.rows) {
        let modules =
            file.inventory.modules.iter().map(|it| module_view(inspection, it, &names, &stubs));
        report.files.push(FileView {
            facts: file_facts(inspection, file, row),
            modules: modules.collect(),
        });
    }
    for source in inspection.sources {
        let mut facts = json!({"file": source.path, "member": null, "source": "cuda"});
        if let Some(facts) = facts.as_object_mut()
            && let Value::Object(listing) = json!(source.listing)
        {
            facts.extend(listing);
        }
        report.files.push(FileView { facts, modules: Vec::new() });
    }
    for (binary, _) in build.hosts_without_code().filter(|(_, host)| host.uses_cuda()) {
        report.host_only.push(about(&binary.place, "host", host(inspection, binary)));
    }
    for (place, fault) in &build.unreadable {
        report.unreadable.push(about(place, "error", &fault.reason));
    }
    for (place, why) in &build.unopened {
        report.not_judged.push(about(place, "reason", format!("it is {}", why.description())));
    }
    for Binary { place, inventory, .. } in build.binaries() {
        let read =
            inventory.images().filter(|image| image.is_amds()).filter_map(|image| image.arch);
        let mut targets = BTreeSet::from_iter(read.map(|arch| arch.device().to_string()));
        targets.extend(inventory.amd_targets.iter().flatten().cloned());
        if !targets.is_empty() || inventory.amd_targets.is_some() {
            report.amd.push(about(place, "targets", targets));
        }
    }
    write_json(&report, out)
}

fn about(place: &Place, key: &str, value: impl Serialize) -> Value {
    json!({"file": place.file, "member": place.member, key: value})
}

fn module_view<'a>(
    inspection: &Inspection,
    module: &'a Module,
    names: &HashSet<&Name>,
    stubs: &Stubs,
) -> ModuleView<'a> {
    let images = module.images.iter().filter(|image| inspection.shows_image(image)).map(|image| {
        let functions =
            image.functions.iter().flatten().filter(|function| names.contains(&function.name));
        let shown = functions.map(|function| (function, stubs.has(function)));
        ImageView(image, inspection.sorted(shown.collect(), |shown| shown.0))
    });
    ModuleView {
        role: module.role.label(),
        offset: module.offset,
        stored_bytes: module.stored_bytes,
        images: images.collect(),
    }
}

fn file_facts(inspection: &Inspection, file: &Binary, row: &MatrixRow) -> Value {
    let gpus =
        inspection.matrix.gpus.iter().zip(&row.cells).map(|(gpu, MatrixCell { all, judged })| {
            json!({
                "gpu": gpu.to_string(),
                "sm": gpu.device.to_string(),
                "status": judged.status().name(),
                "native": all.by(Route::Native),
                "jit": all.by(Route::Jit),
                "uncertain": all.by(Route::Uncertain),
                "none": all.lacking,
                "stubs": all.stubs,
                "driver": judged.floor.map(|floor| floor.driver.short()),
            })
        });
    json!({
        "file": file.place.file,
        "member": file.place.member,
        "source": file.inventory.source.label(),
        "host": host(inspection, file),
        "damage": file.inventory.damage,
        "gpus": gpus.collect::<Value>(),
    })
}

fn host(inspection: &Inspection, binary: &Binary) -> Value {
    let Some(host) = &binary.inventory.host else { return Value::Null };
    let needs = inspection.build_code.links.needs(binary.index);
    let sections = host.sections.iter().map(
        |section| json!({"name": section.name, "offset": section.offset, "bytes": section.bytes}),
    );
    json!({
        "format": host.format.label(),
        "kind": host.kind.label(),
        "machine": host.machine,
        "sections": sections.collect::<Value>(),
        "libraries": host.libraries,
        "driver_imports": host.driver_imports,
        "runtime_imports": host.runtime_imports,
        "driver": needs.driver.iter().map(|need| need.driver()).max().map(Driver::short),
    })
}

fn image(image: &Image) -> Value {
    json!({
        "kind": super::labels::kind_of(image),
        "raw_kind": image.raw_kind,
        "arch": image.label(),
        "version": image.version.map(|version| version.to_string()),
        "debug": image.debug,
        "host_system": image.host_system.map(Label::label),
        "compression": image.compression.label(),
        "concatenated": image.concatenated,
        "relocatable": image.relocatable,
        "stored_bytes": image.stored_bytes,
        "expanded_bytes": image.expanded_bytes,
        "identifier": image.identifier,
        "toolkit": image.toolkit.map(|version| version.to_string()),
        "error": image.error,
    })
}

fn function((function, is_stub): Shown) -> Value {
    json!({
        "name": function.name.mangled(),
        "demangled": function.name.demangled(),
        "kernel": function.kernel,
        "registers": function.registers,
        "local_bytes": function.local_bytes,
        "local_unbounded": function.local_unbounded,
        "shared_bytes": function.shared_bytes,
        "shared_reserved_bytes": function.shared_reserved_bytes,
        "constant_bytes": function.constant_bytes,
        "code_bytes": function.code_bytes,
        "instructions": function.instructions,
        "spill_instructions": function.spill_instructions,
        "parameter_bytes": function.parameter_bytes,
        "max_threads": function.max_threads,
        "required_threads": function.required_threads,
        "barriers": function.barriers,
        "source": function.source.as_ref().map(source),
        "directives": function.ptx.as_ref().map(|ptx| &ptx.directives),
        "static_mix": function.ptx.as_ref().map(|ptx| mix(&ptx.mix)),
        "class": function.class.map(Class::name),
        "stub": function.class.map(|_| is_stub),
        "counts": function.counts.as_deref().map(counts),
        "stack": function.stack.as_deref().map(|found| stack(found, function)),
    })
}

fn counts(counts: &Counts) -> Value {
    InstructionKind::ALL.into_iter().map(|(kind, name)| (name, counts.known(kind))).collect()
}

fn stack(stack: &Stack, function: &Function) -> Value {
    let uses = stack.uses.iter().map(|it| {
        let chain = it.lines.first().map(|line| line.chain.iter().map(source).collect::<Value>());
        json!({"cause": it.cause.name(), "instructions": it.instructions, "busiest_line": chain})
    });
    let if_listed = |bytes: u32| function.spill_instructions.map(|_| bytes);
    json!({
        "spill_store_bytes": if_listed(stack.spill_store_bytes),
        "spill_load_bytes": if_listed(stack.spill_load_bytes),
        "uses": uses.collect::<Value>(),
    })
}

fn source(source: &SourceLine) -> Value {
    json!({"path": source.path, "line": source.line})
}

fn mix(mix: &InstructionMix) -> Value {
    json!({
        "global": traffic(mix.global),
        "shared": traffic(mix.shared),
        "local": traffic(mix.local),
        "constant": traffic(mix.constant),
        "generic": traffic(mix.generic),
        "fp16_operations": mix.fp16_operations,
        "fp32_operations": mix.fp32_operations,
        "fp64_operations": mix.fp64_operations,
        "tensor_operations": mix.tensor_operations,
        "operations_per_global_byte": mix.operations_per_global_byte(),
    })
}

fn traffic(traffic: Traffic) -> Value {
    json!({"loaded_bytes": traffic.loaded_bytes, "stored_bytes": traffic.stored_bytes})
}
