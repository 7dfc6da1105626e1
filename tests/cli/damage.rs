//! A failing artifact must not come to pass by being damaged.

use std::collections::HashSet;
use std::ops::Range;

use zip::CompressionMethod;

use crate::forge::{self, Entry, Forged, Form, library};
use crate::pack;
use crate::support::{Scratch, text};

const CEILING: (&str, &str) = ("limits: {registers: 128}", "registers");
const ARCHS: (&str, &str) = ("archs: 80 86", "missing-arch");
const PTX: (&str, &str) = ("require-ptx: true", "missing-ptx");

type Copies = Vec<(String, Vec<u8>)>;

/// 0x01 makes sm_87 into sm_86, and 0x10 clears the flag of an `a` suffix.
fn replacements(byte: u8) -> [u8; 3] {
    [byte ^ 0x01, byte ^ 0x10, if byte <= 0x10 { 0xFF } else { 0 }]
}

fn with_each_byte_changed(bytes: &[u8], offsets: impl IntoIterator<Item = usize>) -> Copies {
    let changed = |(at, value): (usize, u8)| {
        let mut copy = bytes.to_vec();
        copy[at] = value;
        (format!("byte{at}-is{value}"), copy)
    };
    let edits = |at: usize| replacements(bytes[at]).map(|value| (at, value));
    offsets.into_iter().flat_map(edits).map(changed).collect()
}

fn with_headers_changed(file: &Forged) -> Copies {
    with_each_byte_changed(&file.bytes, file.headers.iter().flat_map(Range::clone))
}

/// Cuts at a stride, and on both sides of each header. Eight bytes can be a whole, empty archive.
fn truncated(file: &Forged) -> Copies {
    let edges = file.headers.iter().flat_map(|header| [header.start, header.start + 1, header.end]);
    let lengths = (9..file.bytes.len()).step_by(file.bytes.len() / 100).chain(edges);
    let lengths: HashSet<_> =
        lengths.filter(|length| (9..file.bytes.len()).contains(length)).collect();
    lengths
        .into_iter()
        .map(|length| (format!("cut{length}"), file.bytes[..length].to_vec()))
        .collect()
}

/// Judges all the copies in one run, in which each must have an error of its own.
fn assert_none_passes(whole: &[u8], copies: &Copies, ending: &str, policies: &[(&str, &str)]) {
    let scratch = Scratch::new();
    scratch.write(&format!("whole.{ending}"), whole);
    let path = |name: &str| format!("copies/{name}.{ending}");
    copies.iter().for_each(|(name, bytes)| scratch.write(&path(name), bytes));
    for (policy, rule) in policies {
        scratch.check(&format!("whole.{ending}"), policy).fails(rule).only();
        let report = scratch.check("copies", policy);
        let errors = report.findings().iter().filter(|finding| finding["level"] == "error");
        let failed: HashSet<_> = errors.map(|finding| text(&finding["file"])).collect();
        let passed: Vec<_> = copies
            .iter()
            .map(|(name, _)| name)
            .filter(|name| !failed.contains(&*path(name)))
            .collect();
        assert!(passed.is_empty(), "under `{policy}` these passed: {passed:?}");
        assert_eq!(report.status, 2);
        println!("{} damaged copies fail `{policy}`", copies.len());
    }
}

fn scale(sm: usize) -> Entry {
    Entry::cubin("coverage/with-sm87.fatbin", sm)
}

/// Only the sm_90 image of the middle module is above the ceiling.
fn one_heavy_image() -> Vec<Vec<Entry>> {
    let reduce = [80, 90].map(|sm| Entry::cubin("launch/one-sm-heavy.fatbin", sm));
    vec![vec![scale(80)], reduce.into(), vec![scale(86)]]
}

/// The second module is one bit away from having sm_86, and one from having plain PTX.
fn one_lacking_module() -> Vec<Vec<Entry>> {
    vec![
        vec![scale(80), scale(86), Entry::ptx("90", &["scale"])],
        vec![scale(80), scale(87), Entry::ptx("90a", &["scale"])],
    ]
}

fn damage_library(modules: &[Vec<Entry>], form: Form, policies: &[(&str, &str)]) {
    let whole = library(modules, form);
    let mut copies = with_headers_changed(&whole);
    copies.extend(truncated(&whole));
    // The ELF header of each cubin in the module at fault, changed before it is compressed.
    for (index, entry) in
        modules[1].iter().enumerate().filter(|(_, entry)| entry.kind == forge::CUBIN)
    {
        for (name, payload) in with_each_byte_changed(&entry.payload, 0..64) {
            let mut modules = modules.to_vec();
            modules[1][index].payload = payload;
            copies.push((format!("cubin{index}-{name}"), library(&modules, form).bytes));
        }
    }
    assert_none_passes(&whole.bytes, &copies, "so", policies);
}

macro_rules! in_each_form {
    ($($module:ident: $form:expr),*) => {$(
        mod $module {
            use super::*;

            #[test]
            fn damage_never_hides_a_kernel_above_its_ceiling() {
                damage_library(&one_heavy_image(), $form, &[CEILING]);
            }

            #[test]
            fn damage_never_hides_a_gap_that_headers_show() {
                damage_library(&one_lacking_module(), $form, &[ARCHS, PTX]);
            }
        }
    )*};
}

in_each_form!(stored: Form::Stored, lz4: Form::Lz4, zstd: Form::Zstd, concat: Form::Concat);

#[test]
fn a_damaged_section_table_never_hides_a_kernel() {
    let mut modules = one_heavy_image();
    let (whole, cubin) = (library(&modules, Form::Stored), modules[1][1].payload.clone());
    // All but the alignment and entry size that end each header.
    let fields = forge::section_headers(&cubin).into_iter().flat_map(|at| at..at + 48);
    let mut copies = with_each_byte_changed(&cubin, fields);
    for (_, bytes) in &mut copies {
        modules[1][1].payload = std::mem::take(bytes);
        *bytes = library(&modules, Form::Stored).bytes;
    }
    assert_none_passes(&whole.bytes, &copies, "so", &[CEILING]);
}

#[test]
fn an_entry_that_has_grown_over_the_next_never_hides_it() {
    let [light, heavy] = [80, 90].map(|sm| Entry::cubin("launch/one-sm-heavy.fatbin", sm));
    let policies = [
        CEILING,
        ("allowed-archs: 80", "unexpected-arch"),
        ("overrides: [{sm: 90, limits: {registers: 128}}]", "registers"),
    ];
    let ptx = Entry::ptx("80", &["reduce"]);
    for form in [Form::Stored, Form::Lz4, Form::Zstd] {
        let mut copies = Copies::new();
        for mut entries in [vec![light.clone(), ptx.clone()], vec![ptx.clone(), light.clone()]] {
            entries.push(heavy.clone());
            let Forged { mut bytes, headers } = library(&[entries], form);
            // The ELF header and the container's come before the three entries'.
            let (second, end) = (&headers[3], headers[5].start);
            forge::put(&mut bytes, second.start + 8, 8, end - second.end);
            copies.push((format!("{form:?}{}", copies.len()), bytes));
        }
        let whole = library(&[vec![light.clone(), ptx.clone(), heavy.clone()]], form);
        assert_none_passes(&whole.bytes, &copies, "so", &policies);
    }
}

#[test]
fn damage_to_the_first_bytes_of_real_files_never_hides_them() {
    let unexpected = ("allowed-archs: 80", "unexpected-arch");
    for (name, ending, policy) in [
        ("rdc/one-without-ptx.so", "so", PTX),
        ("containers/concat.fatbin", "fatbin", unexpected),
        ("clang/new-driver-rdc.o", "o", unexpected),
        ("hosts/windows.dll", "dll", unexpected),
    ] {
        let bytes = forge::fixture(name);
        let find = |text: &'static str| memchr::memmem::find_iter(&bytes, text);
        let copies =
            with_each_byte_changed(&bytes, (0..64).chain(find("nvptx")).chain(find("offloading")));
        assert_none_passes(&bytes, &copies, ending, &[policy]);
    }
}

#[test]
fn an_embedded_container_with_a_damaged_size_or_entry_never_passes() {
    let bytes = forge::fixture("containers/embedded.so");
    let signature = memchr::memmem::rfind(&bytes, b"\x50\xED\x55\xBA").unwrap();
    // Without its signature a container is any other data, which nothing points out.
    let copies = with_each_byte_changed(&bytes, signature + 8..signature + 80);
    assert_none_passes(&bytes, &copies, "so", &[("allowed-archs: 80", "unexpected-arch")]);
}

fn passing_and_failing() -> [Vec<u8>; 2] {
    let modules = one_heavy_image();
    [&modules[..1], &modules[1..2]].map(|modules| library(modules, Form::Zstd).bytes)
}

#[test]
fn a_damaged_wheel_never_passes() {
    let [good, bad] = passing_and_failing();
    for method in [CompressionMethod::Stored, CompressionMethod::Deflated] {
        let bytes = pack::zip_with(&[("p/a.so", &good), ("p/b.so", &bad)], method, false);
        let find = |magic| memchr::memmem::find_iter(&bytes, magic);
        let mut headers: Vec<_> = find(b"PK\x03\x04").map(|at| at..at + 44).collect();
        headers.push(find(b"PK\x01\x02").next().unwrap()..bytes.len());
        let wheel = Forged { bytes: bytes.clone(), headers };
        let mut copies = with_headers_changed(&wheel);
        copies.extend(truncated(&wheel));
        copies.extend(with_each_byte_changed(&bytes, (50..bytes.len()).step_by(97)));
        assert_none_passes(&bytes, &copies, "whl", &[CEILING]);
    }
}

#[test]
fn a_wheel_whose_crc_is_wrong_is_unreadable() {
    let [good, _] = passing_and_failing();
    let mut wheel = pack::zip_with(&[("p/a.so", &good)], CompressionMethod::Stored, false);
    let scratch = Scratch::new();
    scratch.write("a.whl", &wheel);
    scratch.check("a.whl", CEILING.0).passes();
    // A byte of the ELF header's padding, which nothing but the CRC covers.
    let elf = memchr::memmem::find(&wheel, b"\x7fELF").unwrap();
    wheel[elf + 12] = 1;
    scratch.write("a.whl", &wheel);
    assert_eq!(scratch.check("a.whl", CEILING.0).gives(2, "unreadable").only()["member"], "p/a.so");
}

#[test]
fn a_damaged_static_library_never_passes() {
    let [good, bad] = passing_and_failing();
    for members in [[("a.o", &good[..]), ("b.o", &bad)], [("b.o", &bad), ("a.o", &good)]] {
        let archive = pack::ar(&members);
        let mut copies = with_headers_changed(&archive);
        copies.extend(truncated(&archive));
        assert_none_passes(&archive.bytes, &copies, "a", &[CEILING]);
    }
}

#[test]
fn a_static_library_whose_member_has_grown_over_the_next_never_passes() {
    let [good, bad] = passing_and_failing();
    let scratch = Scratch::new();
    let mut archive = pack::ar(&[("a.o", &good), ("b.o", &bad)]);
    let grown = pack::ar_header("a.o/", good.len() + 60 + bad.len());
    archive.bytes[archive.headers[1].clone()].copy_from_slice(grown.as_bytes());
    scratch.write("lib.a", archive.bytes);
    assert_ne!(scratch.check("lib.a", CEILING.0).status, 0);
}

#[test]
fn a_truncated_tarball_never_passes() {
    let [good, bad] = passing_and_failing();
    let tar = pack::tar(&[("a.so", &good), ("b.so", &bad)]);
    for bytes in [pack::gzip(&tar), pack::zstd(&tar), pack::xz(&tar), pack::bzip2(&tar), tar] {
        let whole = Forged { bytes, headers: Vec::new() };
        let mut copies = truncated(&whole);
        // A tar file's magic ends at byte 263.
        copies.retain(|(_, bytes)| bytes.len() > 263);
        assert_none_passes(&whole.bytes, &copies, "tar", &[CEILING]);
    }
}

#[test]
fn a_cubin_relabelled_as_ptx_is_not_lost() {
    let light = Entry::cubin("containers/stored.fatbin", 90);
    let heavy = Entry::cubin("launch/one-sm-heavy.fatbin", 90);
    for (first, policy) in [(scale(80), ("allowed-archs: 80", "unexpected-arch")), (light, CEILING)]
    {
        let with = |kind| {
            library(&[vec![scale(80), first.clone(), Entry { kind, ..heavy.clone() }]], Form::Zstd)
                .bytes
        };
        assert_none_passes(
            &with(forge::CUBIN),
            &vec![("kind".into(), with(forge::PTX))],
            "so",
            &[policy],
        );
    }
}

#[test]
fn a_lone_cubin_with_a_damaged_header_never_passes() {
    let bytes = Entry::cubin("launch/one-sm-heavy.fatbin", 90).payload;
    assert_none_passes(&bytes, &with_each_byte_changed(&bytes, 0..64), "cubin", &[CEILING]);
}
