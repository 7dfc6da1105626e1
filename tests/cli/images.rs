//! A container image is judged as its final file system.

use serde_json::{Value, json};

use crate::forge::fixture;
use crate::oci::Item::{File, Folder, HardLink, Symlink};
use crate::oci::{Compress, Item, Layout, WHITEOUT, blob_path, layer};
use crate::pack::{self, gzip, zip, zstd};
use crate::support::{Report, Scratch, text};

pub const T4: &str = "gpus: T4";
const PLAIN: Compress = <[u8]>::to_vec;

pub fn good() -> Vec<u8> {
    fixture("coverage/complete.so")
}

pub fn bad() -> Vec<u8> {
    fixture("coverage/dropped-sm75.so")
}

pub fn library(bytes: &[u8]) -> Vec<u8> {
    layer(&[("opt/k.so", File(bytes))])
}

/// The member of each finding, after its rule unless that is the one for a missing GPU.
pub fn said(report: &Report) -> String {
    let line = |found: &Value| {
        let line = format!("{}:{}", text(&found["rule"]), found["member"].as_str().unwrap_or(""));
        line.trim_start_matches("unsupported-gpu:").to_owned()
    };
    Vec::from_iter(report.findings().iter().map(line)).join(" ")
}

/// Checks it as a folder, an archive and a compressed archive, which must agree.
#[track_caller]
pub fn check(layout: &Layout, policy: &str) -> Report {
    let scratch = Scratch::new();
    layout.write(&scratch, "image");
    scratch.write("a.tar", layout.tar());
    scratch.write("a.tar.gz", gzip(&layout.tar()));
    let report = scratch.check("image", policy);
    for path in ["a.tar", "a.tar.gz"] {
        let other = scratch.check(path, policy);
        assert_eq!((other.status, said(&other)), (report.status, said(&report)), "{path}: {other}");
    }
    report
}

/// What is said of an image of these layers, over one that holds a sound library.
#[track_caller]
pub fn stacked(policy: &str, layers: &[&[(&str, Item)]]) -> String {
    let mut tars = vec![layer(&[("sound.so", File(&good()))])];
    tars.extend(layers.iter().map(|items| layer(items)));
    let said = [gzip, PLAIN].map(|compress| said(&check(&Layout::of(&tars, compress), policy)));
    assert_eq!(said[0], said[1]);
    said[0].clone()
}

#[test]
fn the_last_layer_decides_in_every_layout() {
    let cpu = library(&fixture("containers/host-only.so"));
    let deleting = layer(&[("opt/.wh.k.so", WHITEOUT)]);
    for (layers, status, expected) in [
        ([library(&bad()), library(&good())], 0, ""),
        ([library(&good()), library(&bad())], 1, "opt/k.so"),
        ([library(&good()), cpu], 1, "no-device-code:"),
        ([library(&good()), deleting], 1, "no-device-code:"),
    ] {
        let mut saved = Layout::of(&layers, PLAIN);
        saved.save(&saved.get("index.json")["manifests"][0]);
        for layout in
            [Layout::of(&layers, gzip), Layout::of(&layers, zstd), Layout::old(&layers), saved]
        {
            let report = check(&layout, T4);
            assert_eq!((report.status, said(&report).as_str()), (status, expected));
        }
    }
}

#[test]
fn a_layer_hides_only_what_it_names_in_the_layers_below() {
    let bad = &bad();
    let lower: &[_] = &[("a/b/k.so", File(bad)), ("a/k.so", File(bad)), ("ab/k.so", File(bad))];
    let new = ("a/b/new.so", File(bad));
    let opaque = ("a/.wh..wh..opq", WHITEOUT);
    for (upper, expected) in [
        (&[("a/.wh.b", WHITEOUT)][..], "a/k.so ab/k.so"),
        (&[("./.wh.a", WHITEOUT)], "ab/k.so"),
        (&[opaque, new], "a/b/new.so ab/k.so"),
        (&[new, opaque], "a/b/new.so ab/k.so"),
        (&[new, ("a/b/.wh.new.so", WHITEOUT)], "a/b/k.so a/b/new.so a/k.so ab/k.so"),
        (&[("a", File(b"text"))], "ab/k.so"),
        (&[("a", Symlink("ab"))], "ab/k.so"),
        (&[("a/k.so", Folder)], "a/b/k.so ab/k.so"),
        (&[("/a", Folder), ("../../ab/k.so", File(b"text"))], "a/b/k.so a/k.so"),
    ] {
        assert_eq!(stacked(T4, &[lower, upper]), expected);
    }
}

#[test]
fn links_lead_where_they_would_in_the_container() {
    let (bad, good) = (&bad(), &good());
    let lower: &[_] = &[("usr/lib/k.so", File(bad)), ("lib", Symlink("usr/lib"))];
    for (upper, expected) in [
        (&[("lib/k.so", File(good))][..], ""),
        (&[("lib/.wh.k.so", WHITEOUT)], ""),
        (&[("lib/new.so", File(bad))], "usr/lib/k.so usr/lib/new.so"),
        (
            &[("lib", Folder), ("lib/.wh..wh..opq", WHITEOUT), ("lib/k.so", File(good))],
            "usr/lib/k.so",
        ),
        (
            &[("opt/a.so", Symlink("/lib/k.so")), ("opt/b.so", Symlink("../../usr/../opt/a.so"))],
            "usr/lib/k.so",
        ),
        (&[("opt/a.so", Symlink("/gone/../lib/k.so"))], "usr/lib/k.so not-judged:opt/a.so"),
        (&[("opt/a.so", Symlink("k.so"))], "usr/lib/k.so not-judged:opt/a.so"),
        (&[("opt/a.so", Symlink("a.so"))], "usr/lib/k.so not-judged:opt/a.so"),
        (&[("opt/a.so", HardLink("lib/k.so"))], "opt/a.so usr/lib/k.so"),
        (&[("opt/tool", HardLink("lib/k.so")), ("usr/lib/k.so", File(good))], "opt/tool"),
        (&[("opt/a.so", HardLink("gone"))], "unreadable:opt/a.so usr/lib/k.so"),
        (&[("loop", Symlink("loop")), ("loop/k.so", File(good))], "unreadable:"),
    ] {
        assert_eq!(stacked(T4, &[lower, upper]), expected);
    }
    let cached: &[_] = &[("pkgs/k.so", File(bad)), ("env/k.so", HardLink("pkgs/k.so"))];
    assert_eq!(stacked(T4, &[cached, &[(".wh.pkgs", WHITEOUT)]]), "env/k.so");
}

#[test]
fn each_name_of_a_file_is_judged_by_its_own_settings() {
    let (bad, sample) = (&bad(), &fixture("sample.so"));
    let linked = |link| [("third/k.so", File(bad)), ("own", Folder), link];
    let excluding = "gpus: T4\nexclude: 'third/**'";
    assert_eq!(stacked(excluding, &[&linked(("own/k.so", HardLink("third/k.so")))]), "own/k.so");
    assert_eq!(stacked(excluding, &[&linked(("own/k.so", Symlink("/third/k.so")))]), "own/k.so");
    assert_eq!(stacked(excluding, &[&linked(("own/all", Symlink("../third")))]), "own/all/k.so");
    assert_eq!(stacked(excluding, &[&linked(("third/more", Symlink(".")))]), "");

    let twins: &[_] = &[("a/k.so", File(sample)), ("b/k.so", HardLink("a/k.so"))];
    let deeper = "archs: 80\noverrides: [{files: 'b/**', limits: {local: 0}}]";
    assert_eq!(stacked(deeper, &[twins]), "local-memory:b/k.so");
}

#[test]
fn damage_counts_only_in_a_file_that_stays() {
    let cut = &good()[..9000];
    let lower: &[_] = &[("opt/k.so", File(cut))];
    assert_eq!(stacked(T4, &[lower]), "unreadable:opt/k.so");
    assert_eq!(stacked(T4, &[lower, &[("opt/.wh.k.so", WHITEOUT)]]), "");
}

#[test]
fn a_part_that_is_missing_or_changed_never_passes() {
    let layers = [library(&bad()), layer(&[("opt/k.so", File(&good())), ("note", File(b"text"))])];
    for whole in [Layout::of(&layers, gzip), Layout::of(&layers, PLAIN), Layout::old(&layers)] {
        check(&whole, T4).passes();
        for (path, bytes) in whole.0.iter().filter(|(path, _)| *path != "oci-layout") {
            let (mut lacking, mut changed) = (whole.clone(), whole.clone());
            lacking.0.remove(path);
            let is_blob = path.starts_with("blobs") || path.ends_with(".tar");
            changed.0.get_mut(path).unwrap()[bytes.len() - if is_blob { 9 } else { 1 }] ^= 1;
            check(&lacking, T4).gives(2, "unreadable");
            check(&changed, T4).gives(2, "unreadable");
        }
        let (scratch, tar) = (Scratch::new(), whole.tar());
        scratch.write("cut.tar", &tar[..tar.len() - 2048]);
        scratch.check("cut.tar", T4).gives(2, "unreadable");
    }
    let mut short = Layout::old(&layers);
    let mut list = short.get("manifest.json");
    list[0]["Layers"].as_array_mut().unwrap().remove(0);
    short.put("manifest.json", list);
    check(&short, T4).gives(2, "unreadable");
}

#[test]
fn layers_may_be_empty_repeated_or_without_their_end() {
    let unended = layer(&[("opt/k.so", File(&good())), ("note", File(b"text"))]);
    let unended = unended[..unended.len() - 1024 - 508].to_vec();
    let past_the_end = [layer(&[]), layer(&[(".wh.opt", WHITEOUT)])].concat();
    let layers = [unended.clone(), library(&bad()), layer(&[]), unended, Vec::new(), past_the_end];
    for compress in [gzip, PLAIN] {
        check(&Layout::of(&layers, compress), T4).passes();
        check(&Layout::of(&layers[..3], compress), T4).fails("unsupported-gpu");
    }
}

#[test]
fn each_platform_is_judged_and_attestations_are_none() {
    let base = layer(&[("base.so", File(&bad()))]);
    let fix = layer(&[("base.so", File(&good()))]);
    let platforms = |arm: &[Vec<u8>], with_arm: bool| {
        let mut layout = Layout::default();
        let amd = layout.image("amd64", &[base.clone(), fix.clone()], gzip);
        let arm = layout.image("arm64", arm, gzip);
        let statement = layout.blob("in-toto+json", b"{}");
        let mut attestation = layout.manifest(json!({}), std::slice::from_ref(&statement));
        attestation["annotations"] = json!({"vnd.docker.reference.type": "attestation-manifest"});
        let signature = layout.manifest(json!({"os": ""}), &[statement]);
        let inner = layout.index(&[amd, attestation]);
        let outer = layout.index(&[inner, arm][..1 + usize::from(with_arm)]);
        layout.list(&[outer, signature]);
        layout
    };
    check(&platforms(std::slice::from_ref(&fix), true), T4).passes();
    let broken = platforms(std::slice::from_ref(&base), true);
    assert_eq!(said(&check(&broken, T4)), "linux/arm64!base.so");
    check(&broken, "gpus: T4\nexclude: linux/arm64").passes();
    check(&broken, "overrides: [{files: linux/amd64, gpus: T4}]").passes();
    assert_eq!(said(&check(&platforms(&[], true), T4)), "no-device-code:linux/arm64");
    assert_eq!(said(&check(&platforms(&[], false), "gpus: V100")), "base.so");
}

#[test]
fn a_platform_that_docker_left_out_is_named() {
    let mut layout = Layout::default();
    let images = [("amd64", good()), ("arm64", bad())];
    let images = images.map(|(name, bytes)| layout.image(name, &[library(&bytes)], gzip));
    let index = layout.index(&images);
    layout.list(&[index]);
    let arm_layer = layout.get(&blob_path(&images[1]))["layers"][0].clone();
    for gone in [&arm_layer, &images[1]] {
        let mut partial = layout.clone();
        partial.0.remove(&blob_path(gone));
        check(&partial, T4).gives(2, "unreadable");
        partial.save(&images[0]);
        assert_eq!(said(&check(&partial, T4).gives(0, "not-judged")), "not-judged:linux/arm64");
    }
}

#[test]
fn several_images_are_told_apart_by_the_least_that_does() {
    for (names, label) in [
        (["host:5000/team/web:1", "host:5000/team/job:1"], "job"),
        (["app:1", "app:2"], "app:2"),
        (["", ""], "image2"),
    ] {
        let mut layout = Layout::default();
        let mut images = [good(), bad()].map(|it| layout.image("amd64", &[library(&it)], gzip));
        for (image, name) in images.iter_mut().zip(names) {
            image["annotations"] = json!({"io.containerd.image.name": name});
        }
        layout.list(&images);
        assert_eq!(said(&check(&layout, T4)), format!("{label}!opt/k.so"));
    }
}

#[test]
fn blobs_of_earlier_builds_are_in_no_image_and_other_files_are_judged() {
    let mut layout = Layout::of(&[library(&good())], gzip);
    layout.image("amd64", &[library(&bad())], gzip);
    check(&layout, T4).passes();
    let scratch = Scratch::new();
    layout.write(&scratch, "dist/image");
    for path in ["dist", "dist/image/", "dist/*", "dist/**", "dist/image/*", "imag?"] {
        scratch.check(path, T4).passes();
    }
    let below =
        Layout(layout.0.iter().map(|it| (format!("./in/{}", it.0), it.1.clone())).collect());
    scratch.write("a.zip", zip(&[("a.tar", &below.tar())]));
    assert_eq!(said(&scratch.check("a.zip", "gpus: V100")), "a.tar!in!opt/k.so");

    layout.0.insert("extra.so".into(), bad());
    layout.write(&scratch, "dist/image");
    scratch.write("a.tar", layout.tar());
    for path in ["dist/image", "imag?", "a.tar"] {
        scratch.check(path, T4).fails("unsupported-gpu").only();
    }
    let others = pack::tar(&[("manifest.json", b"[{}]"), ("index.json", b"{}"), ("k.so", &bad())]);
    scratch.write("a.tar.gz", gzip(&others));
    assert_eq!(said(&scratch.check("a.tar.gz", T4)), "k.so");
}

#[test]
fn a_manifest_names_nothing_outside_its_layout() {
    let scratch = Scratch::new();
    scratch.write("outside.tar", library(&good()));
    let outside = scratch.path("outside.tar");
    let mut layout = Layout::default();
    layout.put("config.json", json!({}));
    layout.0.insert("inside.tar".into(), library(&good()));
    layout.put("manifest.json", json!([{"Config": "config.json", "Layers": ["inside.tar"]}]));
    check(&layout, T4).passes();
    let mut names = vec![("inside.tar", 0), ("../outside.tar", 2), (outside.to_str().unwrap(), 2)];
    layout.write(&scratch, "image");
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(&outside, scratch.path("image/link")).unwrap();
        names.push(("link", 2));
    }
    for (name, status) in names {
        layout.put("manifest.json", json!([{"Config": "config.json", "Layers": [name]}]));
        layout.write(&scratch, "image");
        assert_eq!(scratch.check("image", T4).status, status, "{name}");
    }
    layout.0.remove("manifest.json");
    layout.list(&[json!({"digest": "sha256:../../../outside.tar"})]);
    check(&layout, T4).gives(2, "unreadable");
}

#[test]
fn an_index_cannot_multiply_without_end() {
    let mut layout = Layout::default();
    let mut top = layout.image("amd64", &[library(&good())], gzip);
    for depth in 1..=12 {
        top = layout.index(&[top.clone(), top]);
        layout.list(std::slice::from_ref(&top));
        match depth {
            3 => drop(check(&layout, T4).passes()),
            12 => assert!(check(&layout, T4).to_string().contains("manifest count limit")),
            _ => {}
        }
    }
}

#[test]
fn a_policy_and_a_baseline_survive_a_rebuild() {
    let scratch = Scratch::new();
    let build = |layers: &[Vec<u8>]| scratch.write("a.tar", Layout::of(layers, gzip).tar());
    let other = layer(&[("opt/other.so", File(&fixture("sample.so")))]);
    build(&[library(&good()), other.clone()]);
    scratch.run("init a.tar").exits(0);
    scratch.run("snapshot a.tar -o a.lock").exits(0);
    let checked = || scratch.run("check --baseline a.lock --format json").report();
    build(&[other.clone(), layer(&[("etc/new", File(b"text"))]), library(&good())]);
    checked().passes();
    build(&[library(&good()), other, layer(&[("opt/.wh.k.so", WHITEOUT)])]);
    assert!(said(&checked()).contains("lost-file:opt/k.so"), "{}", checked());
}
