//! Drafts the policy that a build passes today, and that fails when the build loses something.

mod files;
mod floor;
mod groups;
mod requirements;
mod yaml;

use floor::DraftFloor;
use groups::FileGroup;
use requirements::DraftRequirements;

use crate::device_code::BuildCode;

/// How finely a draft tells files and kernels apart. A coarser one is shorter, and weaker.
#[derive(Clone, Copy)]
pub(crate) struct DraftDetail {
    by_file: bool,
    /// The most lines of kernel patterns for one exception to a ceiling.
    ceiling_lines: usize,
    /// The most sets of architectures in one file.
    arch_sets: usize,
    /// The most lists for `require-files`.
    file_lists: usize,
}

impl DraftDetail {
    /// The finest first.
    pub const ALL: [Self; 7] = [
        Self { by_file: true, ceiling_lines: 4, arch_sets: 32, file_lists: 32 },
        Self { by_file: true, ceiling_lines: 2, arch_sets: 32, file_lists: 32 },
        Self { by_file: true, ceiling_lines: 0, arch_sets: 32, file_lists: 32 },
        Self { by_file: true, ceiling_lines: 0, arch_sets: 8, file_lists: 32 },
        Self { by_file: false, ceiling_lines: 2, arch_sets: 16, file_lists: 16 },
        Self { by_file: false, ceiling_lines: 0, arch_sets: 1, file_lists: 2 },
        Self { by_file: false, ceiling_lines: 0, arch_sets: 0, file_lists: 2 },
    ];
}

/// What `init` was asked for.
pub(crate) struct Request<'a> {
    pub artifacts: &'a [String],
    pub has_limits: bool,
}

pub(crate) fn draft(build_code: &BuildCode, request: &Request, detail: DraftDetail) -> String {
    let groups = FileGroup::all(build_code, detail.by_file);
    let requirements: Vec<DraftRequirements> = groups
        .iter()
        .map(|group| DraftRequirements::of(group, detail, request.has_limits))
        .collect();
    let mut files = files::required(build_code.build, build_code);
    files.truncate(detail.file_lists);
    yaml::write(request.artifacts, &files, &requirements, DraftFloor::of(build_code))
}
