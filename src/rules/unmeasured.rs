use super::shared::prelude::*;
use std::collections::{BTreeMap, HashSet};

use super::shared::finding::KernelFact;
use super::shared::ledger::Unknown;
use super::shared::{gaps, opaque, templates};
use crate::device_code::NoFigure;
use crate::diagnostic::Level;
use crate::policy::Setting;
pub(crate) static RULE: Rule = Rule {
    id: "unmeasured",
    default: DefaultLevel::Error,
    page: Page {
        summary: "A ceiling or a limit on growth applies to a kernel whose figure is not known.",
        why: "A pass means that it was checked. PTX has no register count or final stack size, \
            `-rdc` figures are only lower bounds before the device link, and older toolkits \
            do not record spills. Under `stubs: false`, it also reports a cubin \
            whose machine code this version cannot read. A module that holds only LTO-IR or Tile IR does not even \
            show its kernels, so it is unmeasured under any requirement on kernels. LTO-IR that a library \
            embeds, to link it at run time, is only a note under the requirements on coverage.",
        cure: "check a linked build that has cubins, or lift the ceiling for these kernels with \
            `none` in an override",
        example: Example {
            policy: "limits: {registers: 128}",
            fails: "nvcc -arch=compute_80 -c ops.cu  # PTX only",
            passes: "nvcc -arch=sm_80 -c ops.cu",
        },
    },
    keys: &[],
    selectors: Selectors::ALL,
    reads: Reads::Headers,
    check: Check::Ledger(check),
};

/// What the kernels of one finding have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct GroupKey {
    file: usize,
    level: Level,
    reason: NoFigure,
}

struct Group<'a> {
    /// The first that could not be judged.
    setting: &'a Setting,
    kernels: Vec<KernelFact>,
    seen: HashSet<usize>,
}

fn check<'a>(context: &'a BuildContext<'a>, ledger: &Ledger<'a>, output: &mut RuleOutput<'a>) {
    let mut groups = BTreeMap::new();
    for &Unknown { file, row, setting, reason } in &ledger.unknown {
        let judged = Judged::row(setting, file, &row);
        let Some(level) = output.level(file.settings_of(&row)) else {
            output.count(setting, judged, Mark::Unmeasured);
            continue;
        };
        output.record(setting, judged, Mark::Unmeasured);
        let entry = groups.entry(GroupKey { file: file.index, level, reason });
        let group = entry.or_insert(Group { setting, kernels: Vec::new(), seen: HashSet::new() });
        if group.seen.insert(row.kernel.index) {
            let image = Some(row.slot.target.to_string());
            group.kernels.push(KernelFact { image, ..gaps::fact(row.kernel) });
        }
    }
    for (key, group) in groups {
        output.findings.push(finding(&context.files[key.file], output, key, group));
    }
    let mut to_link = Vec::new();
    for file in context.files {
        check_opaque(file, output, &mut to_link);
    }
    output.findings.sort_by(|a, b| a.place.cmp(&b.place));
    let modules = prose::count(to_link.len(), "module");
    to_link.dedup();
    if let Some(files) = prose::some_of(3, "file", to_link) {
        output.notes.push(format!(
            "LTO-IR is linked at run time for the GPU that is there, so coverage is not judged for \
             {modules} of it in {files}"
        ));
    }
}

fn finding(file: &FileContext, output: &RuleOutput, key: GroupKey, group: Group) -> Finding {
    let NoFigure { why, cure } = key.reason;
    let message = match &group.kernels[..] {
        [only] => {
            let name = file.code.label(&only.name, templates::NAME_WIDTH);
            format!("`{name}` cannot be measured: it {why}")
        }
        all => format!("{} cannot be measured: each {why}", prose::count(all.len(), "kernel")),
    };
    let cure = match group.setting.key.info().shape {
        Shape::Boolean => cure.into(),
        _ => format!("{cure}; or lift the ceiling with `none` in an override"),
    };
    Finding {
        details: templates::count_by_template(&group.kernels),
        cure: Some(cure),
        subject: why.into(),
        origin: Some(group.setting.origin.clone()),
        kernels: group.kernels,
        ..output.finding(file.place(), key.level, message)
    }
}

/// Adds the file's name to `to_link` for each module that only a note will speak of.
fn check_opaque<'a>(
    file: &'a FileContext<'a>,
    output: &mut RuleOutput<'a>,
    to_link: &mut Vec<&'a str>,
) {
    let mut counts: BTreeMap<Level, usize> = BTreeMap::new();
    for set in file.code.sets.iter() {
        let Some(archs) = &set.opaque else { continue };
        let module = Judged::Module { file: file.index as u32, set: set.index as u32 };
        let is_linked_at_run_time = file.code.links_at_run_time(set);
        let mut demands = file.requirements().filter_map(|setting| setting.demand.as_ref());
        if let Some(level) = opaque::record(file, output, module, archs, is_linked_at_run_time) {
            *counts.entry(level).or_default() += 1;
        } else if is_linked_at_run_time && demands.any(|demand| demand.is_of_coverage) {
            to_link.push(file.place().file_name());
        }
    }
    for (level, count) in counts {
        let message = format!(
            "{} with only LTO-IR or Tile IR cannot be measured",
            prose::count(count, "module")
        );
        output.findings.push(Finding {
            cure: Some(
                "check the build after its device link, or add a cubin with `code=sm_XY`".into(),
            ),
            subject: "opaque".into(),
            ..output.finding(file.place(), level, message)
        });
    }
}
