use std::io::{Cursor, Write};

use tempfile::TempDir;

use crate::input::{Binary, Build, Discovery, Exclusions, Extras, Options, SizeLimits, Unwatched};
use crate::parse::Depth;

const LIBRARY: &[u8] = include_bytes!("../../../tests/fixtures/bin/containers/library.so");

type Files<'a> = [(&'a str, &'a [u8])];

fn folder(files: &Files) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }
    folder
}

fn tar(files: &Files) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    for (name, bytes) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        tar.append_data(&mut header, name, *bytes).unwrap();
    }
    tar.into_inner().unwrap()
}

fn zip(files: &Files) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in files {
        zip.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

fn ar(files: &Files) -> Vec<u8> {
    let mut archive = b"!<arch>\n".to_vec();
    for (name, bytes) in files {
        archive.extend(format!("{name:16}{:<32}{:<10}`\n", 0, bytes.len()).bytes());
        archive.extend(*bytes);
        archive.resize(archive.len().next_multiple_of(2), b'\n');
    }
    archive
}

fn read(folder: &TempDir, path: &str) -> Build {
    let (path, exclude) = (folder.path().join(path), &Exclusions::default());
    let options = Options {
        exclude,
        limits: SizeLimits { image: 1 << 20, member: None, total: None },
        plan: &|_, so_far| Depth::Header.throughout(so_far),
        extras: Extras::default(),
        progress: &Unwatched,
    };
    Build::read(Discovery::of(path.to_str(), exclude), &options)
}

/// Each file with device code as `name:package=version`.
fn owners(folder: &TempDir, path: &str) -> String {
    let build = read(folder, path);
    assert_eq!(build.unreadable, []);
    let describe = |file: &Binary| {
        let owner = build
            .package(file)
            .owner
            .as_ref()
            .map(|owner| format!("{}={}", owner.name, owner.version));
        format!("{}:{}", file.place.file_name(), owner.unwrap_or_default())
    };
    Vec::from_iter(build.files().iter().map(describe)).join(" ")
}

#[track_caller]
fn assert_owners(files: &Files, expected: &str) {
    assert_eq!(owners(&folder(files), ""), expected, "in a folder");
    assert_eq!(owners(&folder(&[("a.tar", &tar(files))]), "a.tar"), expected, "in a tarball");
}

const SITE: &Files = &[
    ("site/blas-1.dist-info/METADATA", b"Name: blas\r\nVersion: 1.0\r\n\r\nName: prose\r\n"),
    ("site/blas-1.dist-info/RECORD", b"\"nvidia/a,b.so\",sha256=0,1\n../bin/tool,,\n"),
    ("site/fft-2.dist-info/METADATA", b"Metadata-Version: 2.1\nName: fft\nVersion: 2\n"),
    ("site/fft-2.dist-info/RECORD", b"nvidia/fft.so,,\n"),
    ("site/old.egg-info/PKG-INFO", b"Name: old\nVersion: 3\n"),
    ("site/old.egg-info/installed-files.txt", b"../old/old.so\n"),
    ("bin/tool", LIBRARY),
    ("site/nvidia/a,b.so", LIBRARY),
    ("site/nvidia/fft.so", LIBRARY),
    ("site/nvidia/stray.so", LIBRARY),
    ("site/old/old.so", LIBRARY),
];

#[test]
fn packages_that_share_a_folder_each_own_what_they_list() {
    assert_owners(SITE, "tool:blas=1.0 a,b.so:blas=1.0 fft.so:fft=2 stray.so: old.so:old=3");
}

#[test]
fn metadata_is_found_in_the_folders_above() {
    let site = folder(SITE);
    assert_eq!(owners(&site, "site/nvidia"), "a,b.so:blas=1.0 fft.so:fft=2 stray.so:");
    assert_eq!(owners(&site, "site/old/../nvidia/fft.so"), "fft.so:fft=2");
}

#[test]
fn a_package_file_owns_all_that_it_holds() {
    let index: &[u8] = br#"{"name": "con", "version": "2"}"#;
    let python: (&str, &[u8]) = ("lib/py-9.dist-info/METADATA", b"Name: py\nVersion: 9\n");
    let payload = [python, ("lib/py-9.dist-info/RECORD", b"k.so,,\n"), ("lib/k.so", LIBRARY)];
    let wheel = zip(&[
        ("w-1.dist-info/METADATA", b"Name: w\nVersion: 1\n"),
        ("w/lib.a", &ar(&[("k.o", LIBRARY)])),
    ]);
    let conda = zip(&[
        ("info-con-2.tar.zst", &tar(&[("info/index.json", index)])),
        ("pkg-con-2.tar.zst", &tar(&payload)),
    ]);
    let old_conda = tar(&[&payload[..], &[("info/index.json", index)]].concat());
    let deb = ar(&[
        ("debian-binary", b"2.0\n"),
        ("control.tar", &tar(&[("./control", b"Package: deb\nVersion: 1:3-1\n")])),
        ("data.tar", &tar(&[&payload[..], &[("share/w.whl", &wheel)]].concat())),
    ]);
    assert_owners(
        &[("a.whl", &wheel), ("b.conda", &conda), ("c.tar.bz2", &old_conda), ("d.deb", &deb)],
        "k.o:w=1 k.so:con=2 k.so:con=2 k.so:deb=1:3-1 k.o:w=1",
    );
}

#[test]
fn an_rpm_is_named_by_its_header() {
    let rpm = include_bytes!("../../../tests/fixtures/packages/zstd.rpm");
    assert_owners(&[("a.rpm", rpm)], "hard.so:ops=1.0-2 libops.so.1:ops=1.0-2");
}

#[test]
fn a_conda_prefix_owns_what_pip_has_not_replaced() {
    let record = br#"{"name": "con", "version": "1",
        "files": ["lib/a.a", "py/a-1.dist-info/METADATA", "py/a.so", "py/b.so"]}"#;
    assert_owners(
        &[
            ("conda-meta/con-1-0.json", record),
            ("lib/a.a", &ar(&[("k.o", LIBRARY)])),
            ("py/a-1.dist-info/METADATA", b"Name: a\nVersion: 1\n"),
            ("py/a-1.dist-info/RECORD", b"a.so,,\n"),
            ("py/b-2.dist-info/METADATA", b"Name: b\nVersion: 2\n"),
            ("py/b-2.dist-info/RECORD", b"b.so,,\n"),
            ("py/a.so", LIBRARY),
            ("py/b.so", LIBRARY),
        ],
        "k.o:con=1 a.so:con=1 b.so:b=2",
    );
}

#[test]
fn dpkg_owns_the_files_that_it_lists_and_not_their_folders() {
    let status =
        b"Package: a\nDescription: x\n Version: 0\nVersion: 1\n\nPackage: b.1\nVersion: 2\n";
    assert_owners(
        &[
            ("var/lib/dpkg/status", status),
            ("var/lib/dpkg/info/a:amd64.list", b"/.\n/usr\n/usr/lib\n/usr/lib/a.so\n"),
            ("var/lib/dpkg/info/b.1.list", b"/lib/b.so\n"),
            ("var/lib/dpkg/status.d/c", b"Package: c\nVersion: 3\n"),
            ("var/lib/dpkg/status.d/c.md5sums", b"00  usr/lib/c.so\n"),
            ("usr/lib/a.so", LIBRARY),
            ("usr/lib/b.so", LIBRARY),
            ("usr/lib/c.so", LIBRARY),
            ("usr/lib/lib", LIBRARY),
        ],
        "a.so:a=1 b.so:b.1=2 c.so:c=3 lib:",
    );
}

#[test]
fn damaged_metadata_gives_no_owner() {
    assert_owners(
        &[
            ("a.dist-info/METADATA", b"Name: a\n\nVersion: 1\n"),
            ("a.dist-info/RECORD", b"k.so,,\n"),
            ("b.dist-info/RECORD", b"k.so,,\n\xff\"\n../../../..\n"),
            ("conda-meta/c.json", br#"{"name": "c", "version": "1", "files": ["k.so""#),
            ("info/index.json", b"[]"),
            ("k.so", LIBRARY),
        ],
        "k.so:",
    );
}
