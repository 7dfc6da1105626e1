//! Turns the lines of format versions 1 and 2 into those of version 3. Nothing else knows of them.
//!
//! Version 1 is version 2 without `facts`, `host`, `host-only`, `package` and named fields.
//! Whatever a version did not record stays out of the `facts` line, and so is unknown.

use super::{is_identity, words};
use crate::gpu::Target;
use crate::gpu::library::Library;
use crate::input::{NESTING, Place};

/// In the order in which `sm_80=32/0/4096/0/2048` has them.
const FIGURES: [&str; 5] = ["registers", "local", "shared", "spill-instructions", "code"];

/// Whether version 2 kept a file's need of this library.
pub(in crate::baseline) fn was_always_recorded(library: &Library) -> bool {
    const KEPT: &str = "cuda nvcuda cudart cublas cublaslt cufft cufftw cufile cupti curand cusolver \
        cusolvermg cusparse cusparselt cutensor nccl nvidia-ml nvml nvjitlink nvjpeg nvrtc";
    let stem = library.stem();
    library.is_nvidias()
        && (KEPT.split(' ').any(|it| it == stem)
            || stem.starts_with("cudnn")
            || stem.starts_with("npp"))
}

/// One line or, set apart by a line feed, two. `None` if it is damaged.
pub(super) fn line(old: &str) -> Option<String> {
    let (word, rest) = old.split_once(' ').unwrap_or((old, ""));
    Some(match word {
        "file" => format!("{old}\nhost{}", by_name(rest)),
        "package" => format!("package bytes={rest}"),
        "host" => format!("host{}", host_words(rest)),
        "host-only" => {
            let (words, name) = rest.split_once('|')?;
            format!("host-only{} |{name}", host_words(words))
        }
        "image" => {
            let (target, rest) = rest.split_once(' ')?;
            let (bytes, rest) = rest.split_once(' ').unwrap_or((rest, ""));
            format!("image {target} bytes={bytes}{}", need_word(rest))
        }
        _ if is_identity(word) => {
            let (words, label) = rest.split_once('|')?;
            let words: Option<Vec<String>> = words.split_whitespace().map(kernel_word).collect();
            format!("{word} {} |{label}", words?.join(" "))
        }
        _ => old.into(),
    })
}

/// What a file's name shows.
fn by_name(name: &str) -> String {
    let mut flags = String::new();
    let archive = name.rsplit_once(NESTING).map(|(archive, _)| Place::on_disk(archive));
    if archive.is_some_and(|archive| archive.ends_in(&["a", "lib"])) {
        flags += &format!(" is={}", words::ARCHIVED);
    }
    if name.split(NESTING).any(|path| Place::on_disk(path).is_nvidias()) {
        flags += &format!(" is={}", words::NVIDIAS);
    }
    flags
}

fn host_words(old: &str) -> String {
    let mut new = format!(" is={}{}", words::BINARY, need_word(old));
    for word in old.split(' ') {
        if let Some(library) = word.strip_prefix("needs=") {
            new += &format!(" library={library}");
        } else if word.starts_with("machine=") {
            new += &format!(" {word}");
        }
    }
    new
}

/// A need was a word of its own: `zstd`, `toolkit=12.9`.
fn need_word(old: &str) -> String {
    let mut needs = old.split(' ').map(|word| word.replacen('=', ":", 1));
    let need = needs.find(|word| words::need(word).is_some());
    need.map(|need| format!(" need={need}")).unwrap_or_default()
}

fn kernel_word(old: &str) -> Option<String> {
    let (head, fields) = old.split_at(old.find(',').unwrap_or(old.len()));
    let Some((target, figures)) = head.split_once('=').filter(|it| Target::parse(it.0).is_some())
    else {
        return Some(old.into());
    };
    let figures: [&str; FIGURES.len()] = Vec::from_iter(figures.split('/')).try_into().ok()?;
    let mut new = target.to_owned();
    for (name, figure) in FIGURES.into_iter().zip(figures) {
        new += &format!(",{name}={figure}");
    }
    Some(new + fields)
}
