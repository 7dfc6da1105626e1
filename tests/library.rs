//! The public API, against what NVIDIA's tools say of the fixtures.

#[allow(dead_code, reason = "shared with the command line's tests")]
#[path = "cli/forge.rs"]
mod forge;

use std::collections::BTreeMap;

use cudagate::{
    Compression, Error, Function, HostFormat, HostKind, Image, ImageKind, InstructionMix,
    Inventory, Role, Source, read_bytes, read_path,
};
use forge::{Entry, Form, expected, fatbin, fixture, fixture_path, get, put};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

fn read(name: &str) -> Inventory {
    let inventory = read_path(fixture_path(name)).unwrap();
    assert_eq!(inventory.problems().next(), None, "{name}");
    inventory
}

fn arch(image: &Image) -> String {
    let is_ptx = matches!(image.kind, ImageKind::Ptx | ImageKind::RelocatablePtx);
    format!("{}_{}", if is_ptx { "compute" } else { "sm" }, image.arch.unwrap())
}

/// cuobjdump drops the `f` of a lone cubin, and shows the `a` of a Tile cubin only with `-elf`.
fn listed_arch(fixture: &str, image: &Image) -> String {
    let arch = arch(image);
    match fixture {
        _ if fixture.ends_with(".cubin") => arch.trim_end_matches('f').into(),
        "hidden/tile-suffix.o" => arch.trim_end_matches('a').into(),
        _ => arch,
    }
}

fn kernels(inventory: &Inventory) -> impl Iterator<Item = (&Image, &Function)> {
    let cubins = inventory.images().filter(|image| image.kind == ImageKind::Cubin);
    let functions =
        cubins.flat_map(|image| image.functions.iter().flatten().map(move |f| (image, f)));
    functions.filter(|(_, function)| function.kernel)
}

fn function<'a>(inventory: &'a Inventory, name: &str) -> &'a Function {
    let mut functions = inventory.images().flat_map(|image| image.functions.iter().flatten());
    functions.find(|function| function.name.demangled().starts_with(name)).expect(name)
}

fn rows_by_fixture(table: &str) -> BTreeMap<String, Vec<String>> {
    let mut rows = BTreeMap::<_, Vec<_>>::new();
    // Archives are packages, which only the command line opens.
    for row in expected(table).into_iter().filter(|row| !row[0].ends_with(".a")) {
        rows.entry(row[0].clone()).or_default().push(row[1..].join(" "));
    }
    assert!(rows.len() > 50);
    rows
}

fn sorted(mut rows: Vec<String>) -> Vec<String> {
    rows.sort();
    rows
}

#[test]
fn images_equal_cuobjdumps() {
    for (name, rows) in rows_by_fixture("images.tsv") {
        let row = |image: &Image| {
            let kind = match image.kind {
                ImageKind::Cubin => "cubin",
                ImageKind::Ptx => "ptx",
                ImageKind::LtoIr => "lto-ir",
                ImageKind::RelocatablePtx => "relocatable-ptx",
                ImageKind::TileIr => "tile-ir",
                other => panic!("{name} has {other:?}"),
            };
            format!("{kind} {}", listed_arch(&name, image))
        };
        // cuobjdump does not look for PTX in strings.
        let is_listed = |image: &&Image| image.kind != ImageKind::Ptx || image.raw_kind.is_some();
        let ours = read(&name).images().filter(is_listed).map(row).collect();
        assert_eq!(sorted(ours), sorted(rows), "{name}");
    }
}

#[test]
fn kernel_rows_equal_cuobjdumps() {
    for (name, rows) in rows_by_fixture("kernels.tsv") {
        let row = |(image, kernel): (&Image, &Function)| {
            let stack = match kernel.local_bytes {
                None if kernel.local_unbounded => "UNKNOWN".into(),
                // cuobjdump prints 0 for a stack that only the device link will settle.
                None if image.relocatable => "0".into(),
                bytes => bytes.unwrap().to_string(),
            };
            format!(
                "{} {} {} {stack} 0 {} {}",
                listed_arch(&name, image),
                kernel.name.mangled(),
                kernel.registers.unwrap(),
                kernel.shared_bytes.unwrap() + kernel.shared_reserved_bytes,
                kernel.constant_bytes.unwrap(),
            )
        };
        assert_eq!(sorted(kernels(&read(&name)).map(row).collect()), sorted(rows), "{name}");
    }
}

#[test]
fn figures_equal_ptxass() {
    let mut counted_spills = 0;
    for row in expected("ptxas.tsv") {
        let inventory = read(&row[0]);
        let number = |column: usize| row[column].parse::<u32>().ok();
        let is_row = |(image, kernel): &(&Image, &Function)| {
            arch(image) == row[1]
                && kernel.name.mangled() == row[2]
                && (kernel.local_unbounded || kernel.local_bytes == number(4))
        };
        let (_, kernel) = kernels(&inventory).find(is_row).unwrap_or_else(|| panic!("{row:?}"));
        assert_eq!((kernel.registers, kernel.shared_bytes), (number(3), number(5)), "{row:?}");
        match (number(6), number(8)) {
            // ptxas gives these under the callee's name.
            _ if row[2] == "spill_in_callee" => {}
            (Some(0), _) => assert_eq!(kernel.spill_instructions.unwrap_or(0), 0, "{row:?}"),
            // 12.1 does not list its spills, which must not read as none.
            _ if row[0].contains("12.1") => assert_eq!(kernel.spill_instructions, None),
            (_, None) => assert!(kernel.spill_instructions > Some(0), "{row:?}"),
            (_, instructions) => {
                assert_eq!(kernel.spill_instructions, instructions, "{row:?}");
                counted_spills += 1;
            }
        }
    }
    assert_eq!(counted_spills, 8);
}

#[test]
fn what_cuobjdump_cannot_read_holds_what_was_built() {
    for (name, role, archs) in [
        ("containers/no-section-table.so", Role::Embedded, "compute_90 sm_80 sm_90"),
        ("containers/embedded.so", Role::Embedded, "sm_80 sm_90"),
        ("clang/new-driver-rdc.o", Role::Prelink, "sm_80 sm_90"),
        ("rdc/kernel.o", Role::Prelink, "compute_90 sm_80 sm_90"),
        ("cubin/12.9-sm_100f.cubin", Role::Bare, "sm_100f"),
        ("cubin/13.5-sm_100f.cubin", Role::Bare, "sm_100f"),
        ("ptx/directives.ptx", Role::Bare, "compute_90a"),
        ("containers/debug-only.so", Role::Linked, ""),
        ("containers/host-only.so", Role::Linked, ""),
    ] {
        let inventory = read(name);
        assert_eq!(sorted(inventory.images().map(arch).collect()).join(" "), archs, "{name}");
        assert!(inventory.modules.iter().all(|module| module.role == role), "{name}");
    }
}

#[test]
fn hosts_are_described() {
    use HostFormat::*;
    use HostKind::*;
    for (name, format, kind, machine, section, modules) in [
        ("containers/library.so", Elf, Library, "x86_64", ".nv_fatbin", 1),
        ("containers/executable", Elf, Executable, "x86_64", ".nv_fatbin", 1),
        ("containers/object.o", Elf, Object, "x86_64", ".nv_fatbin", 1),
        ("hosts/aarch64.so", Elf, Library, "aarch64", ".nv_fatbin", 2),
        ("hosts/windows.obj", Coff, Object, "x86_64", ".nv_fatbin", 2),
        ("hosts/windows.dll", Pe, Library, "x86_64", ".nv_fatb", 2),
    ] {
        let inventory = read(name);
        let host = inventory.host.as_ref().unwrap();
        assert_eq!((inventory.source, inventory.modules.len()), (Source::Host, modules), "{name}");
        assert_eq!((host.format, host.kind, host.machine), (format, kind, machine), "{name}");
        let offset = host.sections.iter().find(|found| found.name == section).unwrap().offset;
        assert_eq!(get(&fixture(name), offset.unwrap() as usize, 4), 0xBA55_ED50, "{name}");
    }
    let host = read("containers/host-imports.so").host.unwrap();
    assert_eq!(host.libraries, ["libcudart.so.13"]);
    assert_eq!(host.runtime_imports, ["cudaMalloc"]);
    assert_eq!(host.driver_imports, ["cuLaunchKernel"]);
    let host = read("containers/host-only.so").host.unwrap();
    assert!(
        host.sections.is_empty() && host.libraries.is_empty() && host.runtime_imports.is_empty()
    );
}

#[test]
fn compression_toolkit_and_debug_flags_are_as_built() {
    for (name, compression, toolkit) in [
        ("stored", Compression::None, "13.5"),
        ("lz4", Compression::Lz4, "13.5"),
        ("zstd", Compression::Zstd, "13.5"),
        ("concat", Compression::Zstd, "13.5"),
        ("lz4-12.9", Compression::Lz4, "12.9"),
        ("zstd-12.9", Compression::Zstd, "12.9"),
    ] {
        for (image, _) in kernels(&read(&format!("containers/{name}.fatbin"))) {
            assert_eq!((image.compression, image.concatenated), (compression, name == "concat"));
            assert_eq!(image.toolkit.unwrap().to_string(), toolkit, "{name}");
        }
    }
    for name in
        ["lines/debug.fatbin", "ptx/debug.ptx", "lines/lineinfo-13.5.fatbin", "ptx/lineinfo.ptx"]
    {
        assert!(read(name).images().all(|image| image.debug == name.contains("debug")), "{name}");
    }
}

#[test]
fn launch_attributes_are_the_sources() {
    for name in ["cubin/directives.cubin", "ptx/directives.ptx"] {
        let inventory = read(name);
        assert_eq!(function(&inventory, "bounded").max_threads, Some(256), "{name}");
        assert_eq!(function(&inventory, "fixed_block").required_threads, Some(32 * 4), "{name}");
        assert_eq!(function(&inventory, "capped").max_threads, None, "{name}");
        assert_eq!(function(&inventory, "stack_array").parameter_bytes, Some(8 + 4), "{name}");
    }
    for toolkit in ["12.1", "12.9", "13.5"] {
        let inventory = read(&format!("resources/{toolkit}.fatbin"));
        let bytes = |name| {
            kernels(&inventory).find(|(_, k)| k.name.mangled() == name).unwrap().1.parameter_bytes
        };
        assert_eq!((bytes("many_parameters"), bytes("no_parameters")), (Some(2008), Some(0)));
    }
}

#[test]
fn ptx_has_directives_but_no_final_figures() {
    let inventory = read("ptx/directives.ptx");
    assert_eq!(inventory.images().next().unwrap().version.unwrap().to_string(), "9.5");
    for (name, directives) in [
        ("bounded", &[".maxntid 256, 1, 1", ".minnctapersm 4"][..]),
        ("capped", &[".maxnreg 40"]),
        ("clustered", &[".explicitcluster", ".reqnctapercluster 2, 1, 1"]),
        ("stack_array", &[]),
    ] {
        let kernel = function(&inventory, name);
        assert_eq!(kernel.ptx.as_ref().unwrap().directives, directives);
        assert_eq!((kernel.kernel, kernel.registers, kernel.local_bytes), (true, None, None));
    }
    assert!(!function(&inventory, "twice(float)").kernel);
}

#[test]
fn the_instruction_mix_equals_a_count_by_hand() {
    let ptx = ".version 8.0\n.target sm_80\n/* .entry hidden() {} */\n.entry k(.param .u64 p) {
        .reg .f32 %f<9>;
        ld.param.u64 %rd1, [p];
        ld.global.nc.v4.f32 {%f1, %f2, %f3, %f4}, [%rd1];
    $L: @!%p1 st.global.f64 [%rd1], %fd1;
        atom.shared.add.u32 %r1, [%r2], 1;
        // ld.global.f32 %f1, [%rd1];
        { st.local.u8 [%rd2], %rs1; }
        ld.u16 %rs1, [%rd1];
        cp.async.ca.shared.global [%r2], [%rd1], 16;
        fma.rn.f32 %f1, %f2, %f3, %f4;
        add.f16x2 %r1, %r2, %r3;
        mul.f64 %fd1, %fd1, %fd1;
        add.s32 %r1, %r1, 1;
        mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%f1}, {%r1}, {%r2}, {%f1};
        ret;
    }";
    let mut mix = InstructionMix::default();
    (mix.global.loaded_bytes, mix.global.stored_bytes) = (16 + 16, 8);
    (mix.shared.loaded_bytes, mix.shared.stored_bytes) = (4, 4 + 16);
    (mix.local.stored_bytes, mix.generic.loaded_bytes) = (1, 2);
    (mix.fp16_operations, mix.fp32_operations, mix.fp64_operations) = (2, 2, 1);
    mix.tensor_operations = 1;
    for text in [ptx.to_owned(), format!("\u{feff}{}", ptx.replace('\n', "\r\n"))] {
        let inventory = read_bytes(text.as_bytes()).unwrap();
        let kernel = function(&inventory, "");
        assert_eq!((kernel.name.mangled(), kernel.instructions), ("k", Some(13)));
        assert_eq!(kernel.ptx.as_ref().unwrap().mix, mix);
    }
}

#[test]
fn comments_and_strings_inside_a_ptx_statement_end_nothing() {
    for statement in
        ["ret /* ; { */ ;", "ret // ; {\n;", ".pragma \"; {\";", "cp.ca //;\n a, b, 4;"]
    {
        let ptx =
            format!(".version 8.0\n.target sm_80\n.entry a() {{ {statement} }} .entry b() {{ }}");
        let inventory = read_bytes(ptx.as_bytes()).unwrap();
        assert_eq!(inventory.problems().next(), None, "{statement}");
        assert!(function(&inventory, "b").kernel);
    }
}

#[test]
fn line_tables_give_the_line_of_each_kernels_name() {
    for name in [
        "lines/lineinfo-12.1.fatbin",
        "lines/lineinfo-13.5.fatbin",
        "lines/debug.fatbin",
        "ptx/lineinfo.ptx",
    ] {
        let inventory = read(name);
        for (kernel, file, line) in [
            ("first", "lines.cu", 4),
            ("lines::with_stack", "lines.cu", 11),
            ("in_header<float>", "lines.cuh", 8),
            ("in_header<int>", "lines.cuh", 8),
        ] {
            let source = function(&inventory, kernel).source.as_ref().unwrap();
            let path = format!("/build/cudagate/tests/fixtures/src/{file}");
            assert_eq!((&*source.path, source.line), (path.as_str(), line), "{name} {kernel}");
        }
    }
    assert!(kernels(&read("lines/plain.fatbin")).all(|(_, kernel)| kernel.source.is_none()));
}

#[test]
fn what_cannot_be_read_is_named() {
    let kinds = |bytes: &[u8]| -> Vec<_> {
        read_bytes(bytes).unwrap().images().map(|image| (image.kind, image.raw_kind)).collect()
    };
    let known = fixture("coverage/sm120.fatbin");
    let old = [&0x1EE5_5A01_u32.to_le_bytes()[..], &[7; 60], &known].concat();
    assert_eq!(kinds(&old), [(ImageKind::OldFatbin, None), (ImageKind::Cubin, Some(2))]);
    let unknown = Entry { kind: 0x10, ..Entry::ptx("80", &[]) };
    assert_eq!(kinds(&fatbin(&[vec![unknown]], Form::Stored)), [(ImageKind::Unknown, Some(0x10))]);
    assert!(matches!(read_bytes(b"plain text"), Err(Error::Unrecognised)));
    assert!(matches!(read_bytes(b""), Err(Error::Unrecognised)));
    assert!(matches!(read_path(fixture_path("absent")), Err(Error::Io(_))));
}

#[test]
fn zeros_between_containers_are_padding_and_other_bytes_are_damage() {
    let one = fixture("containers/stored.fatbin");
    let padded = read_bytes(&[&one[..], &[0; 999], &one].concat()).unwrap();
    assert_eq!((padded.modules.len(), padded.problems().count()), (2, 0));
    for stray in [[&one[..], &[0, 1, 0], &one].concat(), [&one[..], &[1]].concat()] {
        assert_eq!(read_bytes(&stray).unwrap().damage.len(), 1);
    }
}

#[test]
fn extended_section_numbering_reads_like_the_plain_kind() {
    const SYMTAB_SHNDX: usize = 18;
    let mut cubin = fixture("cubin/13.5-sm_80.cubin");
    let headers = forge::section_headers(&cubin);
    let symtab = headers.iter().position(|&at| get(&cubin, at + 4, 4) == 2).unwrap();
    let [start, size] = [24, 32].map(|field| get(&cubin, headers[symtab] + field, 8));
    let mut table = cubin[headers[0]..][..64 * headers.len()].to_vec();
    let mut indexes = Vec::new();
    for symbol in (start..start + size).step_by(24) {
        let section = get(&cubin, symbol + 6, 2);
        indexes.extend((section as u32).to_le_bytes());
        put(&mut cubin, symbol + 6, 2, if section == 0 { 0 } else { 0xFFFF });
    }
    let mut added = [0; 64];
    for (at, value) in [(4, SYMTAB_SHNDX), (24, cubin.len()), (32, indexes.len()), (40, symtab)] {
        put(&mut added, at, 4, value);
    }
    table.extend(added);
    put(&mut table, 32, 8, headers.len() + 1);
    put(&mut table, 40, 4, get(&cubin, 0x3E, 2));
    cubin.extend(indexes);
    let table_at = cubin.len();
    put(&mut cubin, 0x28, 8, table_at);
    put(&mut cubin, 0x3C, 4, 0xFFFF_0000);
    let inventory = read_bytes(&[cubin, table].concat()).unwrap();
    assert_eq!(inventory.problems().next(), None);
    assert_eq!(function(&inventory, "scale").registers, Some(8));
}

const SMALL: [&str; 8] = [
    "containers/concat.fatbin",
    "containers/lz4.fatbin",
    "containers/object.o",
    "clang/new-driver-rdc.o",
    "cubin/directives.cubin",
    "hosts/windows-rdc.dll",
    "lines/lineinfo-12.1.fatbin",
    "ptx/lineinfo.ptx",
];

proptest! {
    #![proptest_config(Config { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_image_of_a_damaged_file_is_read_or_has_an_error(
        name in prop::sample::select(&SMALL[..]),
        edits in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..20),
    ) {
        let mut bytes = fixture(name);
        edits.iter().for_each(|(at, value)| *at.get_mut(&mut bytes) = *value);
        for image in read_bytes(&bytes).iter().flat_map(Inventory::images) {
            if matches!(image.kind, ImageKind::Cubin | ImageKind::Ptx) {
                prop_assert!(image.functions.is_some() != image.error.is_some());
            }
        }
    }

    #[test]
    fn any_layout_gives_back_its_modules(
        modules in prop::collection::vec(prop::collection::vec((50..130_u32, "k[a-z]{0,40}"), 1..5), 1..4),
        form in prop::sample::select(&[Form::Stored, Form::Lz4, Form::Zstd, Form::Concat][..]),
    ) {
        let entry = |(sm, name): &(u32, String)| Entry::ptx(&sm.to_string(), &[name]);
        let entries: Vec<Vec<_>> = modules.iter().map(|module| module.iter().map(entry).collect()).collect();
        let found = |image: &Image| {
            (image.arch.unwrap().number, image.functions.as_ref().unwrap()[0].name.mangled().to_owned())
        };
        let inventory = read_bytes(&fatbin(&entries, form)).unwrap();
        let read: Vec<Vec<_>> = inventory.modules.iter().map(|module| module.images.iter().map(found).collect()).collect();
        prop_assert_eq!(read, modules);
    }
}
