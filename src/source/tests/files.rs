use std::fs;

use crate::source::files::MAX_FILE_BYTES;
use crate::source::{Selection, Sources};

fn folder(files: &[(&str, &str)]) -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    for (path, text) in files {
        let path = root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    root
}

fn paths(sources: &Sources) -> Vec<&str> {
    sources.files.iter().map(|file| file.path.as_str()).collect()
}

#[test]
fn ignored_files_are_read_only_when_asked_for() {
    let root = folder(&[
        (".gitignore", "build/\n"),
        ("z.cu", ""),
        ("csrc/a.cuh", ""),
        ("csrc/a.py", ""),
        ("build/b.cu", ""),
        (".git/c.cu", ""),
    ]);
    assert_eq!(
        paths(&Sources::discover(root.path(), Selection::NotIgnored)),
        ["csrc/a.cuh", "z.cu"]
    );
    let in_folders = Selection::Matching(&|path| path.contains('/'));
    assert_eq!(paths(&Sources::discover(root.path(), in_folders)), ["build/b.cu", "csrc/a.cuh"]);
}

#[test]
fn a_file_past_the_limit_is_reported() {
    let largest = " ".repeat(MAX_FILE_BYTES as usize);
    let root = folder(&[("fits.cu", &largest), ("large.cu", &format!("{largest} "))]);
    let sources = Sources::discover(root.path(), Selection::NotIgnored);
    assert_eq!(paths(&sources), ["fits.cu"]);
    assert_eq!(sources.unreadable[0].path, "large.cu");
    assert!(sources.unreadable[0].reason.contains("larger than 8 MB"));
}
