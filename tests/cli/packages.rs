//! Packages of every kind, folders and links.

use std::collections::BTreeSet;

use zip::CompressionMethod::{Bzip2, Deflated, Stored, Zstd};

use crate::forge::fixture;
use crate::pack::{self, Members, ar, bzip2, gzip, tar, thin_ar, xz, zip, zip_with, zstd};
use crate::support::{Scratch, text};

const POLICY: &str = "limits: {local: 0}";

/// The member in which `sample.so`'s one kernel with a stack is found.
fn member_at_fault(package: &[u8]) -> String {
    let scratch = Scratch::new();
    // The name says nothing, so only the bytes can.
    scratch.write("artifact", package);
    scratch.check("artifact", "limits: {local: 1KB}").passes();
    let report = scratch.check("artifact", POLICY).fails("local-memory");
    report.only()["member"].as_str().unwrap_or("no member").into()
}

#[test]
fn every_kind_of_package_is_read() {
    let (sample, host) = (fixture("sample.so"), fixture("containers/host-only.so"));
    let members: &Members =
        &[("a.py", b"pass"), ("host.so", &host), ("pkg/data", &sample), ("empty", b"")];
    let plain = tar(members);
    let zips = [Stored, Deflated, Bzip2, Zstd].map(|method| zip_with(members, method, false));
    let tars = [gzip, zstd, xz, bzip2].map(|compress| compress(&plain));
    let (front, back) = plain.split_at(20_000);
    let in_two_streams =
        [gzip, zstd, xz, bzip2].map(|compress| [compress(front), compress(back)].concat());
    let others = [zip_with(members, Deflated, true), plain];
    for package in zips.iter().chain(&tars).chain(&in_two_streams).chain(&others) {
        assert_eq!(member_at_fault(package), "pkg/data");
    }
    assert_eq!(member_at_fault(&ar(&[("odd", b"x"), ("b.o", &sample)]).bytes), "b.o");
    assert_eq!(member_at_fault(&gzip(&sample)), "no member");
}

#[test]
fn packages_that_their_own_tools_made_are_read() {
    for name in [
        "gzip.rpm",
        "xz.rpm",
        "zstd.rpm",
        "lzma.rpm",
        "large.rpm.xz",
        "ops.cpio.lz4",
        "ops.7z",
        "libarchive.7z",
        "labelled.tar.lzma",
    ] {
        let scratch = Scratch::new();
        scratch.write("artifact", pack::made(name));
        let policy = "gpus: T4\nexclude: zeros";
        let report = scratch.check("artifact", policy).fails("unsupported-gpu");
        let members = Vec::from_iter(report.findings().iter().map(|found| text(&found["member"])));
        assert_eq!(members, ["opt/hard.so", "opt/libops.so.1"], "{name}");
    }
    let scratch = Scratch::new();
    ["zstd.rpm", "ops.7z"].iter().for_each(|name| scratch.write(name, pack::made(name)));
    scratch.check("zstd.rpm ops.7z", "gpus: A100").passes();
}

#[test]
fn a_sound_package_that_is_not_read_is_neither_skipped_nor_called_damaged() {
    for name in ["old.cpio.gz", "legacy.tar.lz4", "encrypted.7z"] {
        let scratch = Scratch::with(&["coverage/complete.so"]);
        scratch.write("coverage/artifact", pack::made(name));
        scratch.check("coverage", "gpus: T4").gives(0, "not-judged");
    }
}

#[test]
fn a_damaged_rpm_or_7z_never_passes() {
    for name in ["zstd.rpm", "ops.7z"] {
        let (scratch, whole) = (Scratch::new(), pack::made(name));
        for at in (8..whole.len()).step_by(37) {
            let mut changed = whole.clone();
            changed[at] ^= 0xFF;
            scratch.write(&format!("changed/{at}-{name}"), changed);
            scratch.write(&format!("cut/{at}-{name}"), &whole[..at]);
        }
        for (folder, rules) in [("changed", "unreadable unsupported-gpu"), ("cut", "unreadable")] {
            let report = scratch.check(folder, "gpus: T4");
            let failing = report.findings().iter().filter(|it| rules.contains(text(&it["rule"])));
            let files = BTreeSet::from_iter(failing.map(|found| text(&found["file"])));
            assert_eq!(files.len(), (whole.len() - 8).div_ceil(37), "{folder} {name}");
        }
    }
}

#[test]
fn nested_packages_name_each_level() {
    let sample = fixture("sample.so");
    let inner = tar(&[("lib/k.so", &sample)]);
    let conda =
        zip_with(&[("metadata.json", b"{}"), ("pkg-k.tar.zst", &zstd(&inner))], Stored, false);
    assert_eq!(member_at_fault(&conda), "pkg-k.tar.zst!lib/k.so");
    let deb = ar(&[("debian-binary", b"2.0\n"), ("data.tar.xz", &xz(&inner))]);
    assert_eq!(member_at_fault(&deb.bytes), "data.tar.xz!lib/k.so");
    assert_eq!(
        member_at_fault(&zip(&[("lib/a.a", &ar(&[("b.o", &sample)]).bytes)])),
        "lib/a.a!b.o"
    );
}

#[test]
fn a_member_too_large_for_memory_leaves_no_temporary_file() {
    let mut large = fixture("sample.so");
    large.resize(5 << 20, 0);
    let wheel = zip(&[("k.so", &large)]);
    assert_eq!(member_at_fault(&wheel), "k.so");
    #[cfg(unix)]
    {
        let scratch = Scratch::new();
        scratch.write("a.whl", wheel);
        scratch.shell("mkdir t; TMPDIR=t \"$0\" check a.whl --archs 80 && rmdir t").exits(0);
        scratch.shell("TMPDIR=absent \"$0\" check a.whl --archs 80").exits(2).says("TMPDIR");
    }
}

#[test]
fn each_package_must_hold_device_code() {
    let scratch = Scratch::new();
    scratch.write("dist/gpu.whl", zip(&[("k.so", &fixture("sample.so"))]));
    scratch.check("dist/*.whl", "archs: 80").passes();
    scratch.write("dist/cpu.whl", zip(&[("k.so", &fixture("containers/host-only.so"))]));
    for path in ["dist/*.whl", "dist"] {
        assert_eq!(
            scratch.check(path, "archs: 80").fails("no-device-code").only()["file"],
            "dist/cpu.whl"
        );
    }
}

#[test]
fn globs_match_a_members_path() {
    let scratch = Scratch::new();
    let (ours, vendored) = (fixture("containers/library.so"), fixture("sample.so"));
    scratch.write("a.whl", zip(&[("pkg/_C.so", &ours), ("pkg.libs/sub/v.so", &vendored)]));
    for (glob, status) in [("*.libs/**", 0), ("v.so", 0), ("*.libs/*.so", 1), ("sub/v.so", 1)] {
        let report = scratch.check("a.whl", &format!("{POLICY}\nexclude: '{glob}'"));
        assert_eq!(report.status, status, "{glob}");
    }
}

#[test]
fn a_truncated_tarball_names_its_member() {
    let (scratch, sample) = (Scratch::new(), fixture("sample.so"));
    let members: &Members = &[("a.py", b"pass"), ("pkg/_C.so", &sample)];
    for package in [tar(members), gzip(&tar(members))] {
        scratch.write("cut", &package[..package.len() / 2]);
        assert_eq!(
            scratch.check("cut", "archs: 80").gives(2, "unreadable").only()["member"],
            "pkg/_C.so"
        );
    }
}

#[test]
fn a_member_that_is_named_twice_hides_the_first_only_where_unpacking_would() {
    let (scratch, bad, good) =
        (Scratch::new(), fixture("sample.so"), fixture("containers/library.so"));
    let mut wheel = zip(&[("one.so", &bad), ("two.so", &good)]);
    for at in memchr::memmem::find_iter(&wheel.clone(), b"two.so") {
        wheel[at..at + 3].copy_from_slice(b"one");
    }
    let members: &Members = &[("one.so", &bad), ("one.so", &good)];
    for package in [wheel, ar(members).bytes] {
        scratch.write("twice", package);
        assert_ne!(scratch.check("twice", POLICY).status, 0);
    }
    scratch.write("twice", tar(members));
    scratch.check("twice", POLICY).passes();
    scratch.write("twice", tar(&[members[1], members[0]]));
    scratch.check("twice", POLICY).fails("local-memory");
}

#[test]
fn a_thin_archive_on_disk_reads_the_files_beside_it() {
    let scratch = Scratch::new();
    scratch.copy("sample.so", "build/obj/k.o");
    scratch.write("build/lib.a", thin_ar("obj/k.o", fixture("sample.so").len()));
    for path in ["build/lib.a", "build"] {
        scratch.check(path, POLICY).fails("local-memory").only();
    }
    scratch.write("build/lib.a", thin_ar("obj/gone.o", 100));
    scratch.check("build/lib.a", POLICY).gives(2, "unreadable");
    scratch.write("build/lib.a", thin_ar("lib.a", 100));
    scratch.check("build/lib.a", POLICY).gives(2, "unreadable");
}

#[test]
fn a_package_reads_and_writes_nothing_outside_itself() {
    let (scratch, good) = (Scratch::with(&["sample.so"]), fixture("containers/library.so"));
    let outside = scratch.path("sample.so");
    for path in ["sample.so", "../sample.so", outside.to_str().unwrap()] {
        let thin = thin_ar(path, fixture("sample.so").len());
        for package in [zip(&[("lib.a", &thin), ("k.so", &good)]), gzip(&thin)] {
            scratch.write("a.whl", package);
            scratch.check("a.whl", POLICY).gives(2, "unreadable");
        }
    }
    scratch.write("dist/a.whl", zip(&[("../escaped.so", &good), ("escaped.so", &good)]));
    scratch.check("dist/a.whl", POLICY).passes();
    assert!(!scratch.path("escaped.so").exists() && !scratch.path("dist/escaped.so").exists());

    let mut links = tar::Builder::new(Vec::new());
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(tar::EntryType::Symlink);
    header.set_size(0);
    links.append_link(&mut header, "link.so", &outside).unwrap();
    scratch.write("a.tar", [links.into_inner().unwrap(), pack::tar(&[("k.so", &good)])].concat());
    scratch.check("a.tar", POLICY).gives(0, "not-judged");
}

#[cfg(unix)]
#[test]
fn a_library_behind_several_links_is_judged_once_and_loops_end() {
    let scratch = Scratch::new();
    scratch.copy("sample.so", "lib/libk.so.1.0");
    for (link, target) in [
        ("libk.so", "libk.so.1"),
        ("libk.so.1", "libk.so.1.0"),
        ("here", "."),
        ("up", "../lib"),
        ("self", "self"),
        ("dangling", "gone"),
    ] {
        std::os::unix::fs::symlink(target, scratch.path("lib").join(link)).unwrap();
    }
    for path in ["lib", "lib/*.so*", "lib/**/*.so*"] {
        assert_eq!(
            scratch.check(path, POLICY).fails("local-memory").only()["file"],
            "lib/libk.so.1.0"
        );
    }
}
