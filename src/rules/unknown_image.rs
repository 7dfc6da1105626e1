use super::shared::prelude::*;
use std::collections::BTreeMap;

use super::shared::opaque;
use crate::inventory::ImageKind;

pub(crate) static RULE: Rule = Rule {
    id: "unknown-image",
    default: DefaultLevel::Error,
    page: Page {
        summary: "A file holds device code in a form that cudagate cannot read.",
        why: "Its kernels are unknown, so no requirement was checked on them. This covers \
            fatbin entries of an unknown kind, the fatbin format of very old toolkits, clang \
            offload images that are not a cubin, PTX or a fatbin, and objects whose fatbin \
            is hidden by the host compiler's `-flto`.",
        cure: "upgrade cudagate or check the linked library instead; if the code does not \
            matter, lower this rule for the file",
        example: Example {
            policy: "gpus: T4",
            fails: "nvcc -Xcompiler -flto -c ops.cu && cudagate check ops.o",
            passes: "g++ -flto -shared ops.o -o ops.so && cudagate check ops.so",
        },
    },
    keys: &[],
    selectors: Selectors::FILES,
    reads: Reads::Headers,
    check: Check::File(check),
};

fn check<'a>(file: &'a FileContext<'a>, output: &mut RuleOutput<'a>) {
    let mut counts: BTreeMap<String, (usize, ImageKind)> = BTreeMap::new();
    for (index, module) in file.code.file.inventory.modules.iter().enumerate() {
        for image in &module.images {
            if let Some(form) = image.unknown_form() {
                counts.entry(form).or_insert((0, image.kind)).0 += 1;
                // Such a module may have no image set, so it is numbered after those that there are.
                let set = (file.code.sets.len() + index) as u32;
                opaque::record(
                    file,
                    output,
                    Judged::Module { file: file.index as u32, set },
                    &[],
                    false,
                );
            }
        }
    }
    for (form, (count, kind)) in counts {
        let Some(level) = output.level(file.settings()) else { return };
        let message = format!("{} of {form} could not be checked", prose::count(count, "image"));
        let cure = (kind == ImageKind::HostLto)
            .then(|| "check the linked library instead, or compile `.cu` files with `-Xcompiler -fno-lto`".into());
        output.findings.push(Finding {
            subject: form,
            cure,
            ..output.finding(file.place(), level, message)
        });
    }
}
