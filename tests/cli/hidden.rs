//! Nothing is skipped as "without device code" unless it was seen to have none.

use serde_json::json;

use crate::forge::{fixture, get, put};
use crate::pack::{self, ar, bzip2, gzip, zip, zstd};
use crate::support::{Scratch, check, list, table, text};

const GOOD: &str = "coverage/complete.so";
const BAD: &str = "coverage/dropped-sm75.so";
const T4: &str = "gpus: T4";

/// Checks a tar of the good library and whatever `add` appends.
fn in_tar(policy: &str, add: impl FnOnce(&mut tar::Builder<Vec<u8>>)) -> crate::support::Report {
    let (scratch, mut tar) = (Scratch::new(), tar::Builder::new(Vec::new()));
    append(&mut tar, "good.so", &fixture(GOOD));
    add(&mut tar);
    scratch.write("a.tar.gz", gzip(&tar.into_inner().unwrap()));
    scratch.check("a.tar.gz", policy)
}

fn append(tar: &mut tar::Builder<Vec<u8>>, name: &str, bytes: &[u8]) {
    let mut header = tar::Header::new_ustar();
    header.set_size(bytes.len() as u64);
    tar.append_data(&mut header, name, bytes).unwrap();
}

fn link(tar: &mut tar::Builder<Vec<u8>>, kind: tar::EntryType, name: &str, target: &str) {
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(kind);
    header.set_size(0);
    tar.append_link(&mut header, name, target).unwrap();
}

#[test]
fn a_sparse_member_is_read_in_each_pax_format() {
    let file = fixture(BAD);
    let hole = file.windows(512).position(|bytes| bytes == [0; 512]).unwrap();
    let numbers = [0, hole, hole + 512, file.len() - hole - 512].map(|number| number.to_string());
    let (data, size) = ([&file[..hole], &file[hole + 512..]].concat(), file.len().to_string());
    let mut map = format!("2\n{}\n", numbers.join("\n")).into_bytes();
    map.resize(512, 0);
    let pairs = Vec::from_iter(
        ["offset", "numbytes"].into_iter().cycle().zip(numbers.iter().map(String::as_str)),
    );
    let joined = numbers.join(",");
    for (records, stored) in [
        (vec![("major", "1"), ("minor", "0"), ("realsize", &size)], [map, data.clone()].concat()),
        (vec![("size", &size), ("map", &joined)], data.clone()),
        ([&[("size", size.as_str())][..], &pairs].concat(), data.clone()),
    ] {
        let report = in_tar(T4, |tar| {
            let records = records.iter().chain(&[("name", "tool")]);
            let records =
                Vec::from_iter(records.map(|(key, value)| (format!("GNU.sparse.{key}"), value)));
            tar.append_pax_extensions(
                records.iter().map(|(key, value)| (key.as_str(), value.as_bytes())),
            )
            .unwrap();
            append(tar, "GNUSparseFile.0/tool", &stored);
        });
        assert_eq!(report.fails("unsupported-gpu").only()["member"], "tool");
    }
}

#[test]
fn a_link_is_judged_as_it_would_be_once_unpacked() {
    let linked = |policy: &str, kind, target| {
        in_tar(policy, |tar| {
            append(tar, "third/x.so", &fixture(BAD));
            link(tar, kind, "lib/y.so", target);
        })
    };
    let members = |report: crate::support::Report| {
        Vec::from_iter(report.findings().iter().map(|found| text(&found["member"]).to_owned()))
    };
    let (hard, soft, excluding) =
        (tar::EntryType::Link, tar::EntryType::Symlink, "gpus: T4\nexclude: 'third/**'");
    assert_eq!(members(linked(excluding, hard, "third/x.so")), ["lib/y.so"]);
    assert_eq!(members(linked(excluding, soft, "../third/x.so")), ["lib/y.so"]);
    assert_eq!(members(linked(T4, hard, "third/x.so")), ["lib/y.so", "third/x.so"]);
    assert_eq!(members(linked(T4, soft, "../third/x.so")), ["third/x.so"]);
    linked("gpus: T4\nexclude: ['third/**', y.so]", hard, "third/x.so").passes();
}

#[test]
fn a_tar_with_no_magic_is_read() {
    let (scratch, mut header, bytes) =
        (Scratch::with(&[GOOD]), tar::Header::new_old(), fixture(BAD));
    let mut tar = tar::Builder::new(Vec::new());
    header.set_size(bytes.len() as u64);
    tar.append_data(&mut header, "bad.so", bytes.as_slice()).unwrap();
    scratch.write("coverage/old", gzip(&tar.into_inner().unwrap()));
    scratch.check("coverage", T4).fails("unsupported-gpu");
}

#[test]
fn zeros_may_follow_a_compressed_stream_and_nothing_else_may() {
    let (scratch, tar) = (Scratch::new(), pack::tar(&[("k.so", &fixture(GOOD))]));
    for compress in [gzip, zstd, bzip2] {
        let (first, second) = tar.split_at(5000);
        let padded = [compress(first), compress(second), vec![0; 9000]].concat();
        scratch.write("a.tar", &padded);
        scratch.check("a.tar", T4).passes();
        scratch.write("a.tar", [&padded[..], b"more than zeros"].concat());
        scratch.check("a.tar", T4).gives(2, "unreadable");
    }
}

/// As LLVM's OffloadBinary.h lays it out. Each entry is a triple and an image.
fn offload_version_2(entries: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut record = vec![0; 32 + 64 * entries.len()];
    record[..8].copy_from_slice(b"\x10\xFF\x10\xAD\x02\0\0\0");
    for (index, (triple, image)) in entries.iter().enumerate() {
        let (entry, string, text) =
            (32 + 40 * index, 32 + 40 * entries.len() + 24 * index, record.len());
        record.extend(format!("triple\0{triple}\0").bytes());
        let fields = [
            (entry + 8, string),
            (entry + 16, 1),
            (entry + 24, record.len()),
            (entry + 32, image.len()),
        ];
        for (at, value) in fields.into_iter().chain([
            (string, text),
            (string + 8, text + 7),
            (string + 16, triple.len()),
        ]) {
            put(&mut record, at, 8, value);
        }
        record.extend(image);
    }
    for (at, value) in [(8, record.len()), (16, 32), (24, entries.len())] {
        put(&mut record, at, 8, value);
    }
    record
}

#[test]
fn an_offload_record_of_version_2_has_several_entries() {
    let (scratch, nvidia) = (Scratch::new(), "nvptx64-nvidia-cuda");
    let mut entries = vec![
        (nvidia, fixture("cubin/13.5-sm_80.cubin")),
        ("amdgcn-amd-amdhsa--gfx942", b"bitcode".to_vec()),
        (nvidia, fixture("cubin/12.9-sm_90.cubin")),
    ];
    scratch.write("k.bin", offload_version_2(&entries));
    scratch.check("k.bin", "archs: 80 90").passes();
    scratch.check("k.bin", "archs: 75").fails("missing-arch");
    scratch.run("inspect k.bin").says("gfx942");
    entries.push((nvidia, b"bitcode".to_vec()));
    scratch.write("k.bin", offload_version_2(&entries));
    scratch.check("k.bin", "archs: 80 90").fails("unknown-image");
}

#[test]
fn ptx_is_read_by_its_grammar_and_not_by_nvccs_layout() {
    let scratch = Scratch::new();
    // ptxas accepts this.
    scratch.write(
        "k.ptx",
        "#line 1 \"x\"\n.version 8.0\n.target sm_80\n.address_size 64\n.file 1 \"a.cu\"\n\
        .visible.entry glued(.param.u64 p,.param.align 8 .b8 q[0x10]).maxntid 0x80 { .loc 1 2 3 ret; }\n\
        .visible .entry second() .maxntid 64U { top:ret; } .entry third() .reqntid 010, 0b10 { ret; }",
    );
    let report = scratch.run("inspect k.ptx --format json").exits(0).json();
    let functions = list(&report["files"][0]["modules"][0]["images"][0]["functions"]).iter();
    let fields = ["name", "parameter_bytes", "max_threads", "required_threads", "instructions"];
    let found =
        Vec::from_iter(functions.map(|function| json!(fields.map(|field| &function[field]))));
    assert_eq!(
        json!(found),
        json!([["glued", 24, 128, null, 1], ["second", 0, 64, null, 1], ["third", 0, null, 16, 1]])
    );
}

#[test]
fn forms_that_headers_and_section_names_do_not_show() {
    table(&[
        ("hidden/tile-suffix.o", "gpus: GB10", "unsupported-gpu"),
        ("hidden/tile-suffix.o", "archs: 120", "missing-arch"),
        ("hidden/tile-suffix.o", "gpus: [B200, RTX 5090]", ""),
        ("hidden/host-lto.o", "gpus: A100", "unknown-image"),
        ("hidden/host-fat-lto.o", "gpus: A100", ""),
        ("hidden/raw-cubins.so", "allowed-archs: 80", "unexpected-arch"),
        ("hidden/raw-cubins.so", "allowed-archs: 80 90", ""),
        ("hidden/raw-cubins.so", "limits: {registers: 7}", "registers"),
        ("hidden/raw-cubins.so", "limits: {registers: 16}", ""),
    ]);
}

#[test]
fn a_coverage_gap_among_raw_cubins_is_a_note_unless_it_leaves_a_gpu_nothing() {
    check("hidden/raw-cubins.so", "gpus: [T4, A100]").gives(0, "unsupported-gpu");
    for policy in ["archs: 75", "require-ptx: true", "driver: 535"] {
        let report = check("hidden/raw-cubins.so", policy).passes();
        assert!(report.json["notes"].to_string().contains("raw cubins"), "{policy}");
    }
    assert_eq!(check("hidden/raw-cubins.so", "gpus: A100").passes().json["notes"], json!([]));
}

#[test]
fn a_cubins_header_alone_is_no_cubin() {
    let (scratch, cubin) = (Scratch::with(&[GOOD]), fixture("cubin/13.5-sm_90a.cubin"));
    scratch.write(
        "coverage/writer.so",
        [&fixture("containers/host-only.so"), &cubin[..64], &[0xCC; 8000][..]].concat(),
    );
    scratch.check("coverage", "allowed-archs: 75 80 90").passes();
}

#[test]
fn an_ordinary_object_does_not_stand_in_for_an_unlinked_one() {
    let scratch = Scratch::new();
    let (plain, twin) = (fixture("containers/object.o"), fixture("hidden/rdc-twin.o"));
    scratch.write("lib.a", ar(&[("plain.o", &plain), ("rdc.o", &twin)]).bytes);
    assert_eq!(
        scratch.check("lib.a", "gpus: A100").fails("unsupported-gpu").only()["member"],
        "rdc.o"
    );
}

#[test]
fn zeros_where_a_wrapper_points_are_damage() {
    for name in ["coverage/one-unit-fewer.so", "containers/object.o"] {
        let (scratch, mut bytes) = (Scratch::new(), fixture(name));
        let start = bytes.windows(4).rposition(|window| window == b"\x50\xED\x55\xBA").unwrap();
        let end = start + 16 + get(&bytes, start + 8, 8);
        bytes[start..end].fill(0);
        scratch.write("k.so", bytes);
        let report = scratch.check("k.so", T4).gives(2, "unreadable");
        assert!(text(&report.only()["message"]).contains("zeros"));
    }
}

#[test]
fn what_is_recognised_and_cannot_be_opened_is_named() {
    let installer =
        [b"#!/bin/sh\n".as_slice(), &b"echo unpacking\n".repeat(500), &gzip(b"payload")].concat();
    let pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 26984\n";
    for (name, bytes, said) in [
        ("ops.rar", &b"Rar!\x1a\x07\x01\x00"[..], "rar"),
        ("ops.cab", b"MSCF\0\0\0\0", "cab"),
        ("ops.snap", b"hsqs\x04\0\0\0", "squashfs"),
        ("ops.7z", &pack::made("encrypted.7z"), "encrypted"),
        ("ops.run", &installer, "self-extracting"),
        ("libops.so.1", b"", "empty"),
        ("ops.dll", pointer, "LFS"),
    ] {
        let scratch = Scratch::with(&[GOOD]);
        scratch.write(&format!("coverage/{name}"), bytes);
        scratch.write("a.whl", zip(&[("k.so", &fixture(GOOD)), (name, bytes)]));
        scratch.write("a.tar", pack::tar(&[("k.so", &fixture(GOOD)), (name, bytes)]));
        for path in ["coverage", "a.whl", "a.tar"] {
            let report = scratch.check(path, T4).gives(0, "not-judged");
            assert!(text(&report.only()["message"]).contains(said), "{report}");
            assert_eq!(report.json["checked"]["skipped"], 0);
        }
        let alone =
            scratch.check(&format!("coverage/{name}"), T4).fails("no-device-code not-judged");
        assert!(!text(&alone.findings()[0]["help"]).contains("toolkit"));
        scratch.run("inspect coverage").exits(0).says(said);
    }
    let scratch = Scratch::with(&[GOOD]);
    for (name, bytes) in
        [("__init__.py", &b""[..]), ("weights.bin", pointer), ("run.sh", b"#!/bin/sh\nexit\n")]
    {
        scratch.write(&format!("coverage/{name}"), bytes);
    }
    assert_eq!(scratch.check("coverage", T4).passes().json["checked"]["skipped"], 3);
}

#[cfg(unix)]
#[test]
fn a_dangling_link_with_a_librarys_name_is_named() {
    let scratch = Scratch::with(&[GOOD]);
    std::os::unix::fs::symlink("libops.so.1", scratch.path("coverage/libops.so")).unwrap();
    for path in ["coverage", "coverage/*.so"] {
        scratch.check(path, T4).gives(0, "not-judged");
    }
    scratch.check("coverage/c*.so", T4).passes();
    // A folder can be the root of a file system, but nothing shows that `..` stays inside this one.
    for (target, rules) in [("/complete.so", ""), ("../complete.so", "not-judged")] {
        std::fs::remove_file(scratch.path("coverage/libops.so")).unwrap();
        std::os::unix::fs::symlink(target, scratch.path("coverage/libops.so")).unwrap();
        scratch.check("coverage", T4).gives(0, rules);
    }
    in_tar(T4, |tar| link(tar, tar::EntryType::Symlink, "libops.so", "libops.so.1"))
        .gives(0, "not-judged");
    in_tar(T4, |tar| link(tar, tar::EntryType::Symlink, "libops.so", "good.so")).passes();
}

#[test]
fn amd_code_that_no_policy_asks_about_is_named_and_cannot_fail() {
    let mut bundle = [b"__CLANG_OFFLOAD_BUNDLE__".as_slice(), &2u64.to_le_bytes()].concat();
    for id in ["hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-", "hipv4-amdgcn-amd-amdhsa--gfx1100"] {
        bundle.extend(
            [0, 0, id.len() as u64].into_iter().flat_map(u64::to_le_bytes).chain(id.bytes()),
        );
    }
    let compressed = [b"CCOB\x01\0\x01\0".as_slice(), &[0; 12], &zstd(&bundle)].concat();
    for bytes in [bundle, compressed] {
        let scratch = Scratch::with(&[GOOD]);
        scratch.write("coverage/k.co", bytes);
        let report = scratch.check("coverage", T4).passes();
        assert!(
            text(&report.json["notes"][0]).contains("AMD")
                && report.json["checked"]["skipped"] == 0
        );
    }
}
