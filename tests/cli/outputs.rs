//! What a command writes never destroys anything, however the command ends.

use crate::forge::fixture;
use crate::pack::zip;
use crate::support::Scratch;

#[test]
fn no_output_replaces_an_input_or_a_binary() {
    let scratch = Scratch::with(&["sample.so", "ptx/debug.ptx"]);
    scratch.copy("containers/host-only.so", "other");
    scratch.write("a.whl", zip(&[("k.so", &fixture("sample.so"))]));
    scratch.write("k.cu", "__global__ void k() {}");
    scratch.write("p.yml", "archs: 80");
    scratch.run("snapshot sample.so -o k.lock").exits(0);
    for victim in
        ["sample.so", "./sample.so", "other", "a.whl", "ptx/debug.ptx", "k.cu", "p.yml", "k.lock"]
    {
        let before = std::fs::read(scratch.path(victim)).unwrap();
        let mut lines = vec![format!("check sample.so -p p.yml --report json={victim}")];
        lines.extend((victim != "p.yml").then(|| format!("init sample.so --force -o {victim}")));
        lines.extend(
            (!["p.yml", "k.lock"].contains(&victim))
                .then(|| format!("snapshot sample.so -o {victim}")),
        );
        for line in lines {
            scratch.run(&line).exits(2).says("cannot write");
            assert!(std::fs::read(scratch.path(victim)).unwrap() == before, "{line}");
        }
    }
    scratch.run("init sample.so -o -").exits(2).says("`-` is not standard output");
    scratch.run("snapshot . -o k.lock").exits(0);
}

#[test]
fn no_output_replaces_another() {
    let scratch = Scratch::with(&["sample.so"]);
    scratch
        .run("check sample.so --archs 80 --report json=r --report sarif=./r")
        .exits(2)
        .says("another output");
    scratch.run("check sample.so --archs 80 --report json=r --report sarif=s").exits(0);
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_standard_error_changes_no_status() {
    let scratch = Scratch::with(&["sample.so"]);
    scratch.shell("\"$0\" snapshot sample.so -o k.lock 2>/dev/full").exits(0);
    scratch.shell("\"$0\" check absent.so --archs 80 2>/dev/full").exits(2);
}

#[cfg(target_os = "linux")]
#[test]
fn a_signal_while_writing_leaves_no_file() {
    let scratch = Scratch::with(&["sample.so"]);
    // Writing past the file size limit raises SIGXFSZ.
    let script = "(ulimit -c 0; ulimit -f 1; \"$0\" check sample.so --archs 80 --report sarif=r; echo $?) 2>&- | cat; ls -A";
    let run = scratch.shell(script);
    assert_eq!(run.stdout, "153\nsample.so\n");
}
