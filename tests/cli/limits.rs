//! Each stated limit on input, and the ways in which the system can refuse.

use zip::CompressionMethod::Stored;

use crate::forge::{self, Entry, Form, fatbin, fixture, put};
use crate::pack::{self, gzip, tar, zip, zip_with, zstd};
use crate::support::{Run, Scratch};

/// On Linux, within 1 GiB of address space. macOS does not let a shell set that.
fn confined(scratch: &Scratch, line: &str) -> Run {
    #[cfg(target_os = "linux")]
    return scratch.shell(&format!("ulimit -v 1048576 && exec \"$0\" --jobs 2 {line}"));
    #[cfg(not(target_os = "linux"))]
    scratch.run(line)
}

fn checked(artifact: &[u8], flags: &str) -> Run {
    let scratch = Scratch::new();
    scratch.write("artifact", artifact);
    confined(&scratch, &format!("check artifact --max-registers 8 {flags}"))
}

/// A fatbin whose one image claims to expand to `bytes`.
fn claiming(bytes: usize) -> Vec<u8> {
    let mut file = fatbin(&[vec![Entry::cubin("containers/stored.fatbin", 80)]], Form::Zstd);
    put(&mut file, 16 + 0x38, 8, bytes);
    file
}

#[test]
fn image_size() {
    checked(&claiming((512 << 20) + 1), "")
        .exits(2)
        .says("image size limit")
        .says("--max-image-size");
    checked(&claiming(usize::MAX), "").exits(2).says("image size limit");
    let small = fixture("containers/zstd.fatbin");
    checked(&small, "--max-image-size 1KB").exits(2).says("image size limit");
    checked(&small, "--max-image-size 4KB").exits(0);
}

#[test]
fn member_size() {
    let library = fixture("containers/library.so");
    for package in [zip(&[("k.so", &library)]), tar(&[("k.so", &library)]), gzip(&library)] {
        let flag = |bytes| format!("--max-member-size {bytes}");
        checked(&package, &flag(library.len() - 1)).exits(2).says("member size limit");
        checked(&package, &flag(library.len())).exits(0);
    }
    let mut header = tar::Header::new_gnu();
    header.set_size((4 << 30) + 1);
    header.set_path("k.so").unwrap();
    header.set_cksum();
    checked(&[header.as_bytes(), &library[..]].concat(), "").exits(2).says("member size limit");
}

#[test]
fn total_size() {
    checked(&claiming(512 << 20).repeat(65), "")
        .exits(2)
        .says("total size limit")
        .says("--max-total-size");
    let bomb =
        zstd(&tar(&[("k.so", &fixture("containers/library.so")), ("zeros", &vec![0; 8 << 20])]));
    checked(&bomb, "--max-total-size 4MB").exits(2).says("total size limit");
    checked(&bomb, "--max-total-size 9MB").exits(0);
}

#[cfg(target_os = "linux")]
#[test]
fn default_limits_grow_with_the_artifact_and_given_ones_do_not() {
    let scratch = Scratch::new();
    let mut header = tar::Header::new_gnu();
    header.set_size(40 << 30);
    header.set_path("weights").unwrap();
    header.set_cksum();
    scratch.write("a.tar", header.as_bytes());
    let check = |flags| confined(&scratch, &format!("check a.tar --archs 80 {flags}"));
    check("").exits(2).says("total size limit of 34359738368");
    let file = std::fs::File::options().write(true).open(scratch.path("a.tar")).unwrap();
    file.set_len((40 << 30) + 1536).unwrap();
    check("").exits(1).says("no CUDA device code");
    check("--max-total-size 32GB").exits(2).says("total size limit");
}

#[test]
fn nesting() {
    type Wrap = fn(&[u8]) -> Vec<u8>;
    let wrappers: [Wrap; 4] = [
        gzip,
        |inner| zip(&[("a", inner)]),
        |inner| tar(&[("a", inner)]),
        |inner| pack::ar(&[("a", inner)]).bytes,
    ];
    for wrap in wrappers {
        let deepest = (0..8).fold(fixture("containers/zstd.fatbin"), |inner, _| wrap(&inner));
        checked(&deepest, "").exits(0);
        checked(&wrap(&deepest), "").exits(2).says("nesting limit");
    }
}

#[test]
fn member_count() {
    let members = pack::ar_header("a/", 0).repeat(1_000_001);
    checked(format!("!<arch>\n{members}").as_bytes(), "").exits(2).says("member count limit");
}

#[test]
fn architectures_of_one_module() {
    let module = |archs: usize| {
        let entries = (0..archs).map(|at| Entry::ptx(&(200 + at).to_string(), &["k"]));
        fatbin(&[entries.collect()], Form::Stored)
    };
    checked(&module(256), "").exits(1).says("unmeasured");
    checked(&module(257), "").exits(2).says("256 architectures");
}

#[test]
fn member_name_length_and_tar_headers() {
    let code = fixture("containers/zstd.fatbin");
    let named = |length| {
        [
            zip_with(&[(&"n".repeat(length), &code)], Stored, false),
            tar(&[(&"n".repeat(length), &code)]),
        ]
    };
    for (longest, longer) in named(4096).iter().zip(named(4097)) {
        checked(longest, "").exits(0);
        checked(&longer, "").exits(2).says("name length limit");
    }
    checked(&tar(&[(&"n".repeat(17 << 20), &code)]), "")
        .exits(2)
        .says("tar header exceeds the size limit");
}

#[test]
fn kernel_name_length() {
    let named = |length| forge::renamed(&fixture("cubin/13.5-sm_80.cubin"), &vec![b'k'; length]);
    checked(&named(64 << 10), "").exits(0);
    checked(&named((64 << 10) + 1), "").exits(2).says("name length limit");
    let ptx = forge::ptx("80", &[&"k".repeat((64 << 10) + 1)]);
    checked(ptx.as_bytes(), "").exits(2).says("name length limit");
}

#[test]
fn a_name_past_a_demangling_limit_is_still_judged() {
    let doubling =
        (0..30).map(|level| format!("S_IS{0}_S{0}_E", char::from_digit(level, 36).unwrap()));
    let doubling = format!("_Z1k1aIiiE{}", doubling.collect::<String>().to_uppercase());
    for name in [format!("_Z1k{}i", "P".repeat(5000)), doubling] {
        let cubin = forge::renamed(&fixture("cubin/13.5-sm_80.cubin"), name.as_bytes());
        let scratch = Scratch::new();
        scratch.write("k.cubin", cubin);
        confined(&scratch, "check k.cubin --max-registers 7").exits(1).says("demangl");
    }
}

/// The demangler backtracks, and each repeat of these doubles its work.
#[test]
fn names_built_to_stall_the_demangler_are_refused_and_the_rest_is_judged() {
    let scratch = Scratch::new();
    for unit in ["CI1", "IS_", "Zcv", "St1aI"] {
        let name = format!("_Z1kI{}", unit.repeat(36));
        scratch.write(
            &format!("k/{unit}"),
            forge::renamed(&fixture("cubin/13.5-sm_80.cubin"), name.as_bytes()),
        );
    }
    let run = confined(&scratch, "check k --max-registers 7 --format json");
    assert_eq!(run.exits(2).says("demangling limit").report().findings().len(), 4);
    confined(&scratch, "snapshot k -o k.lock").exits(2).says("demangling limit");
}

#[test]
fn a_stalling_name_that_the_fuzzer_found_is_refused() {
    let name = "\
        _ZN5spliu4gemmIL2emIm1eIL2emIm1_emIm1_ILN5spliu4gegemmIL2emIm1_IL2emgemmIL2emIm1eIL2emIm\
        1_emIm1_ILN5spliu4gemmIL2emIm1_IL2emmIL2emIm1_IL2emgemmIL2emIm1eIL2emIm1_emIm1_ILN5spliu\
        4gemmIL2emIm1_IL2emIm1_em1_IL2emIm1_ZN5spliL2emIIm1_em1_IL2emIm1_ZN5spliL2emIm1_ZN5qelec\
        t";
    let scratch = Scratch::new();
    scratch.write("k.ptx", format!(".version 8.0\n.target sm_80\n.entry {name}() {{ ret; }}\n"));
    confined(&scratch, "snapshot k.ptx -o k.lock").exits(2).says("demangling limit");
}

#[test]
fn names_that_are_each_affordable_are_refused_together() {
    let scratch = Scratch::new();
    let names =
        Vec::from_iter((0..900).map(|number| format!("_Z4k{number:03}I{}", "CI1".repeat(12))));
    let ptx = |count| forge::ptx("80", &Vec::from_iter(names[..count].iter().map(String::as_str)));
    scratch.write("k.ptx", ptx(2));
    confined(&scratch, "snapshot k.ptx -o k.lock").exits(0);
    scratch.write("k.ptx", ptx(names.len()));
    for line in
        ["snapshot k.ptx -o k.lock", "inspect k.ptx --format csv", "check k.ptx --baseline k.lock"]
    {
        confined(&scratch, line).exits(2).says("demangling limit");
    }
}

#[test]
fn module_and_function_counts() {
    let empty_module = fatbin(&[Vec::new()], Form::Stored);
    checked(&zip(&[("k.fatbin", &empty_module.repeat(250_001))]), "")
        .exits(2)
        .says("module count limit");
    let ptx = format!(".version 8.0 .target sm_80 {}", ".func f{}".repeat(500_001));
    checked(ptx.as_bytes(), "").exits(2).says("function count limit");
}

#[test]
fn one_source_file_cannot_take_all_memory() {
    let scratch = Scratch::new();
    scratch.write("cudagate.yml", "lint: true");
    scratch.write("k.cu", format!("__global__ void k() {{ int x = {}b; }}", "a<".repeat(200_000)));
    confined(&scratch, "check").exits(0).says("parsed only in part");
    scratch.write("k.cu", format!("__global__ void k() {{ {} }}", ";".repeat(8_000_000)));
    confined(&scratch, "check").exits(2).says("tokens");
}

#[test]
fn snapshot_size() {
    let scratch = Scratch::with(&["sample.so"]);
    scratch.write("big.lock", "cudagate snapshot 1\n");
    let file = std::fs::File::options().write(true).open(scratch.path("big.lock")).unwrap();
    file.set_len((128 << 20) + 1).unwrap();
    confined(&scratch, "check sample.so --baseline big.lock").exits(2).says("snapshot size limit");
}

#[test]
fn a_missing_report_folder_changes_the_verdict_in_the_other_reports() {
    let scratch = Scratch::with(&["sample.so"]);
    let line = "check sample.so --archs 80 --report json=a.json --report sarif=absent/a.sarif";
    scratch.run(line).exits(2).says("absent");
    assert!(scratch.read("a.json").contains("\"verdict\": \"error\""));
    scratch.run("snapshot sample.so -o absent/a.lock").exits(2).says("absent");
}

#[cfg(unix)]
#[test]
fn a_fifo_is_refused_without_waiting() {
    let scratch = Scratch::with(&["containers/library.so"]);
    scratch.shell("mkfifo containers/pipe").exits(0);
    scratch.run("check containers --archs 80").exits(0);
    for line in [
        "check containers/pipe --archs 80",
        "check containers -p containers/pipe",
        "check containers --baseline containers/pipe",
        "check containers --archs 80 --report json=containers/pipe",
        "inspect containers/pipe",
    ] {
        scratch.run(line).exits(2).says("pipe");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_status_2() {
    let scratch = Scratch::with(&["sample.so"]);
    for line in [
        "check sample.so --archs 80 >",
        "check sample.so --archs 80 --report json=",
        "inspect sample.so >",
        "snapshot sample.so -o ",
    ] {
        scratch.shell(&format!("\"$0\" {line}/dev/full")).exits(2).says("No space left");
    }
}

#[cfg(unix)]
#[test]
fn a_write_that_fails_leaves_the_earlier_report_whole() {
    let scratch = Scratch::with(&["sample.so"]);
    scratch.write("out/a.sarif", "earlier");
    let script =
        "trap '' XFSZ; ulimit -f 1; \"$0\" check sample.so --archs 80 --report sarif=out/a.sarif";
    scratch.shell(script).exits(2).says("a.sarif");
    assert_eq!(scratch.read("out/a.sarif"), "earlier");
    assert_eq!(scratch.path("out").read_dir().unwrap().count(), 1);
}

#[cfg(unix)]
#[test]
fn a_reader_that_leaves_early_ends_inspect_quietly() {
    let scratch = Scratch::new();
    let names: Vec<_> = (0..3000).map(|n| format!("kernel_{n:040}")).collect();
    scratch.write("k.ptx", forge::ptx("80", &Vec::from_iter(names.iter().map(String::as_str))));
    for flags in ["--all", "--format json", "--format csv"] {
        let run =
            scratch.shell(&format!("{{ \"$0\" inspect k.ptx {flags}; echo $? >&2; }} | head -n 1"));
        assert_eq!((run.stdout.lines().count(), run.stderr.as_str()), (1, "0\n"), "{flags}");
    }
}

#[test]
fn policy_size_aliases_and_depth() {
    let scratch = Scratch::with(&["sample.so"]);
    let doubling = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1));
    for (policy, limit) in [
        (format!("archs: 80\n#{}", " ".repeat(1 << 20)), "policy size limit"),
        (format!("exclude: [&a x{}]", ", *a".repeat(1001)), "1000 aliases"),
        (format!("a0: &a0 x\n{}", doubling.collect::<String>()), "100000 values"),
        (format!("archs: {}80{}", "[".repeat(200), "]".repeat(200)), "levels"),
    ] {
        scratch.write("cudagate.yml", policy);
        confined(&scratch, "check sample.so").exits(2).says(limit);
    }
}
