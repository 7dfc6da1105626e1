//! The same files get the same verdict in any wrapping, and a snapshot stands for its artifact.
#![cfg(unix)]

use std::collections::BTreeMap;
use std::io::{Cursor, Write};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use zip::write::SimpleFileOptions;

use crate::forge::fixture;
use crate::images::{T4, bad, good};
use crate::oci::{Item, Layout, layer};
use crate::pack::{self, ar, gzip, tar, zip};
use crate::support::{Report, Scratch, text};

#[derive(Clone, Debug)]
enum Thing {
    Good,
    Bad,
    HostOnly,
    Damaged,
    Empty,
    Wheel(Box<Thing>),
    Tarball(Box<Thing>),
    StaticLibrary,
    /// With its target from the root, and whether that is written from the link's own folder.
    Link(String, bool),
}

type Files = BTreeMap<String, Thing>;

const FOLDER: &str = "((opt|usr|lib64x|tests|vendor|ops\\.libs)/){0,2}";

fn libraries() -> impl Strategy<Value = Thing> {
    use Thing::{Bad, Damaged, Empty, Good, HostOnly};
    prop::sample::select(vec![Good, Good, Bad, Bad, Bad, HostOnly, Damaged, Empty])
}

fn named(
    name: &str,
    thing: impl Strategy<Value = Thing>,
) -> impl Strategy<Value = (String, Thing)> {
    (prop::string::string_regex(&format!("{FOLDER}{name}")).unwrap(), thing)
}

fn trees() -> impl Strategy<Value = Files> {
    let link = |targets: String| {
        let targets = prop::string::string_regex(&targets).unwrap();
        (targets, any::<bool>()).prop_map(|(target, is_relative)| Thing::Link(target, is_relative))
    };
    let entry = prop_oneof![
        6 => named("(a\\.so|b\\.so\\.1|server)", libraries()),
        2 => named("[pq]-1-py3-none-any\\.whl", libraries().prop_map(|it| Thing::Wheel(it.into()))),
        1 => named("t\\.tar\\.gz", libraries().prop_map(|it| Thing::Tarball(it.into()))),
        1 => named("s\\.a", Just(Thing::StaticLibrary)),
        4 => named("[lm]\\.so", link("((opt|usr|vendor|to)/)?(a\\.so|b\\.so\\.1|l\\.so|server)".into())),
        2 => named("to", link("(opt|usr|vendor|to)(/(opt|usr))?".into())),
    ];
    prop::collection::vec(entry, 3..14).prop_map(Files::from_iter)
}

fn exclusions() -> impl Strategy<Value = String> {
    let globs =
        ["usr/**", "vendor/", "a.so", "*.so.*", "**/tests/**", "*.whl", "!opt/**", "to/**", "k.o"];
    prop::sample::subsequence(globs.to_vec(), 0..3)
        .prop_map(|globs| format!("exclude: {:?}", [&["none"], &globs[..]].concat()))
}

fn bytes(thing: &Thing) -> Vec<u8> {
    match thing {
        Thing::Good => good(),
        Thing::Bad => bad(),
        Thing::HostOnly => fixture("containers/host-only.so"),
        Thing::Damaged => good()[..3000].into(),
        Thing::Empty | Thing::Link(..) => Vec::new(),
        Thing::Wheel(library) => pack::wheel(&[("ops/_C.so", &bytes(library))]),
        Thing::Tarball(library) => gzip(&tar(&[("lib/k.so", &bytes(library))])),
        Thing::StaticLibrary => ar(&[("k.o", &fixture("containers/object.o"))]).bytes,
    }
}

/// Only in a root file system does `/` mean the tree's own top.
fn target(path: &str, thing: &Thing, is_root: bool) -> Option<String> {
    let Thing::Link(target, is_relative) = thing else { return None };
    let up = "../".repeat(path.matches('/').count());
    Some(if *is_relative || !is_root { up + target } else { format!("/{target}") })
}

/// Writes the tree as the folder `name`, and in each wrapping beside that. Gives their paths.
fn wrap(scratch: &Scratch, name: &str, files: &Files, is_root: bool) -> Vec<String> {
    let mut entries = vec![("sound.so", good(), None)];
    entries.extend(is_root.then(|| ("etc/os-release", b"ID=x".to_vec(), None)));
    entries.extend(
        files.iter().map(|(path, it)| (path.as_str(), bytes(it), target(path, it, is_root))),
    );
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let mut items = Vec::new();
    for (path, bytes, target) in &entries {
        let on_disk = format!("{name}/{path}");
        scratch.write(&on_disk, bytes);
        if let Some(target) = target {
            std::fs::remove_file(scratch.path(&on_disk)).unwrap();
            std::os::unix::fs::symlink(target, scratch.path(&on_disk)).unwrap();
            zip.add_symlink(*path, target, SimpleFileOptions::default()).unwrap();
        } else {
            zip.start_file(*path, SimpleFileOptions::default()).unwrap();
            zip.write_all(bytes).unwrap();
        }
        items.push((*path, target.as_deref().map_or(Item::File(bytes), Item::Symlink)));
    }
    let mut forms = vec![
        ("tar", layer(&items)),
        ("tgz", gzip(&layer(&items))),
        ("zip", zip.finish().unwrap().into_inner()),
    ];
    let (lower, upper) = items.split_at(items.len() / 2);
    forms.extend(is_root.then(|| ("image", Layout::of(&[layer(lower), layer(upper)], gzip).tar())));
    let mut paths = vec![name.to_owned()];
    for (ending, bytes) in forms {
        paths.push(format!("{name}.{ending}"));
        scratch.write(&format!("{name}.{ending}"), bytes);
    }
    paths
}

/// The status, and each finding's rule with its path in `top`.
fn verdict(report: &Report, top: &str) -> (i32, Vec<String>) {
    let line = |found: &serde_json::Value| {
        let member = found["member"].as_str().map(|it| format!("!{it}")).unwrap_or_default();
        let path = format!("{}{member}", found["file"].as_str().unwrap_or(top));
        format!("{} {}", text(&found["rule"]), path.get(top.len() + 1..).unwrap_or_default())
    };
    let mut lines = Vec::from_iter(report.findings().iter().map(line));
    lines.sort();
    (report.status, lines)
}

/// A snapshot is taken only of what can be read.
fn sound(files: Files) -> Files {
    fn is_sound(thing: &Thing) -> bool {
        match thing {
            Thing::Wheel(inner) | Thing::Tarball(inner) => is_sound(inner),
            _ => !matches!(thing, Thing::Damaged),
        }
    }
    files.into_iter().filter(|(_, thing)| is_sound(thing)).collect()
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_folder_its_tar_its_zip_and_its_image_agree(files in trees(), exclude in exclusions(), is_root: bool) {
        let scratch = Scratch::new();
        let policy = format!("{T4}\n{exclude}");
        let paths = wrap(&scratch, "tree", &files, is_root);
        let expected = verdict(&scratch.check("tree", &policy), "tree");
        for path in &paths[1..] {
            prop_assert_eq!(&verdict(&scratch.check(path, &policy), path), &expected, "{}", path);
        }
    }

    #[test]
    fn a_snapshot_stands_for_its_artifact(
        old in trees().prop_map(sound),
        changes in trees().prop_map(sound),
        gone in any::<prop::sample::Index>(),
        exclude in exclusions(),
        forms in (0..4_usize, 0..4_usize),
    ) {
        let mut new = old.clone();
        new.extend(changes.into_iter().take(3));
        let gone = new.keys().nth(gone.index(new.len().max(1))).cloned();
        new.remove(&gone.unwrap_or_default());
        let scratch = Scratch::new();
        let old = &wrap(&scratch, "old", &old, false)[forms.0];
        let new = &wrap(&scratch, "new", &new, false)[forms.1];
        scratch.run(&format!("snapshot {old} -o old.lock")).exits(0);
        let against = |baseline: &str, path: &str| {
            let rules = "rules: {no-device-code: off, not-judged: off, lost-kernel: error}";
            verdict(&scratch.check(path, &format!("baseline: {baseline}\n{exclude}\n{rules}")), path)
        };
        prop_assert_eq!(against("old.lock", old), (0, Vec::new()));
        prop_assert_eq!(against("old.lock", new), against(old, new));
    }
}

#[test]
fn a_wheel_must_hold_device_code_in_any_archive() {
    let (scratch, gpu) = (Scratch::new(), pack::wheel(&[("_C.so", &good())]));
    for (other, status, rule) in [
        (gpu.clone(), 0, ""),
        (pack::wheel(&[("_C.so", &fixture("containers/host-only.so"))]), 1, "no-device-code"),
        ([b"XX", &gpu[2..]].concat(), 2, "unreadable"),
    ] {
        scratch.write(
            "dist.zip",
            zip(&[("a-1-py3-none-any.whl", &gpu), ("b-1-py3-none-any.whl", &other)]),
        );
        scratch.check("dist.zip", T4).gives(status, rule);
    }
}

#[test]
fn a_link_in_a_wheel_is_a_line_of_text() {
    let scratch = Scratch::new();
    let files = Files::from([("l.so".into(), Thing::Link("sound.so".into(), true))]);
    wrap(&scratch, "a", &files, false);
    scratch.check("a.zip", T4).passes();
    std::fs::rename(scratch.path("a.zip"), scratch.path("a.whl")).unwrap();
    scratch.check("a.whl", T4).gives(0, "not-judged");
}

#[test]
fn layers_of_unknown_order_are_not_pooled_into_a_pass() {
    let scratch = Scratch::new();
    let layers = [good(), fixture("containers/host-only.so")].map(|it| crate::images::library(&it));
    let layout = Layout::of(&layers, gzip);
    scratch
        .write("oci.zip", zip(&Vec::from_iter(layout.0.iter().map(|it| (&it.0[..], &it.1[..])))));
    scratch.check("oci.zip", T4).fails("no-device-code");
    for layer in &layers {
        scratch.write(&format!("blobs/{}", crate::oci::hex(layer)), layer);
    }
    scratch.check("blobs", T4).gives(2, "unreadable");
}

#[test]
fn test_data_is_excused_only_for_its_own_damage() {
    let scratch = Scratch::new();
    let (large, damaged) = ([bad(), vec![0; 5 << 20]].concat(), &good()[..3000]);
    let image = |path, bytes| {
        Layout::of(&[layer(&[("ok.so", Item::File(&good())), (path, Item::File(bytes))])], gzip)
            .tar()
    };
    scratch.write("sample.tar", image("opt/tests/server", damaged));
    scratch.check("sample.tar", T4).passes();
    scratch.run("support sample.tar").says("opt/tests/server");
    scratch.write("user.tar", image("home/test/server", damaged));
    scratch.check("user.tar", T4).gives(2, "unreadable");
    scratch.write("large.tar", image("opt/tests/server", &large));
    scratch.shell("TMPDIR=/absent \"$0\" check large.tar").exits(2).says("TMPDIR");
    scratch.check("large.tar --max-member-size 1MB", T4).gives(2, "unreadable");
}
