//! Tells from a few words whether text is worth parsing.

use crate::files::SourceFile;
use crate::program::has_launch;

/// Code with none of these words, and no launch, has nothing to list.
const HOST_MARKS: &[&str] =
    &["cudaM", "cudaFree", "cudaHostAlloc", "Synchronize", "cudaStreamWait", "__device__"];
const DEVICE_MARKS: &[&str] = &["global__", "DEVICE", "threadIdx"];

pub(crate) fn has_cuda(file: &SourceFile) -> bool {
    [".cu", ".cuh"].iter().any(|extension| file.path.ends_with(extension))
        || has_launch(&file.text)
        || has_host_marks(&file.text)
        || has_any(&file.text, DEVICE_MARKS)
}

pub(crate) fn has_host_marks(text: &str) -> bool {
    has_any(text, HOST_MARKS)
}

fn has_any(text: &str, marks: &[&str]) -> bool {
    marks.iter().any(|mark| text.contains(mark))
}
