use super::shared::keys::{BLOCK_SIZE, GPUS, SOURCES};
use super::shared::launch::{self, LaunchCase, LaunchRule, Obstacle};
use super::shared::prelude::*;
use super::shared::templates::{self, Breach, TemplateGroup};
use crate::device_code::Row;
use crate::diagnostic::Level;
use crate::gpu::occupancy::{DEFAULT_SHARED_BYTES, MAX_LOCAL_BYTES};

pub(crate) static RULE: Rule = Rule {
    id: "unlaunchable",
    default: DefaultLevel::Error,
    page: Page {
        summary: "A kernel cannot be launched with its block size, or at all.",
        why: "The launch would fail with \"too many resources requested for launch\", often on \
            one architecture alone, where the compiler gave the kernel more registers. The \
            block size is the smaller of `block-size` and the bound that the kernel \
            declares. With `sources`, each launch whose block size is a constant is judged \
            too, and may not exceed the kernel's `__launch_bounds__`. Its dynamic shared \
            memory, if that is a constant, must fit the GPU together with the static. More \
            than 48 KiB is a warning unless `cudaFuncSetAttribute` allows that kernel as much. \
            A stack above the 512 KiB that a thread can have fails every launch, and is \
            reported under `gpus` alone.",
        cure: "declare the block size with `__launch_bounds__`, so that the compiler keeps \
            within it",
        example: Example {
            policy: "block-size: 512",
            fails: "__global__ void reduce(…)  // 158 registers on sm_90",
            passes: "__global__ void __launch_bounds__(512) reduce(…)",
        },
    },
    keys: &[&BLOCK_SIZE, &SOURCES, &GPUS],
    selectors: Selectors::ALL,
    reads: Reads::Everything(Depth::Figures),
    check: Check::File(check),
};

const SMALLER_STACK: &str = "make its local arrays smaller, or pass a buffer in global memory";

/// Any register count fits a block of this size.
const ALWAYS_LAUNCHABLE: u32 = 256;

/// The driver's compiler honours a declared bound, so only an unbounded kernel can fail to launch.
fn could_break(row: &Row, settings: Settings) -> bool {
    let is_bounded = row.function.max_threads.or(row.function.required_threads).is_some();
    !is_bounded && settings.value(&BLOCK_SIZE) > Some(ALWAYS_LAUNCHABLE)
}

fn check<'a>(file: &'a FileContext<'a>, output: &mut RuleOutput<'a>) {
    let rule =
        LaunchRule { key: &BLOCK_SIZE, judges_every_launch: true, could_break, test: breach };
    launch::check(file, output, &rule, |group| finding(file, group));

    // Such a stack needs no block size to be judged on.
    let mut breaches = Vec::new();
    for row in file.code.rows().filter(|row| row.function.has_huge_stack()) {
        let settings = file.settings_of(&row);
        if settings.get(&BLOCK_SIZE).is_some() {
            continue;
        }
        let Some(gpus) = settings.requirement(&GPUS) else { continue };
        let Some(level) = output.level(settings) else { continue };
        for gpu in launch::gpus_of(file, &row, settings) {
            let machine = settings.machine(gpu);
            if file.serve(&file.code.host, row.set, Some(row.kernel), machine).is_passed_over {
                continue;
            }
            output.record(gpus, Judged::row(gpus, file, &row), Mark::Broken);
            let launch = launch::launch_of(&row, gpu, 1);
            let origin = Some(&gpus.origin);
            breaches.extend(breach(
                LaunchCase { row, settings, gpu, launch, origin, site: None },
                level,
            ));
        }
    }
    output.findings.extend(templates::group(breaches).iter().map(|group| finding(file, group)));
}

fn finding(file: &FileContext, group: &TemplateGroup<LaunchCase>) -> Finding {
    let (problem, cure) = problem(&group.worst().more);
    let message = format!("{} {problem}", group.title());
    Finding { cure, ..group.finding(file, &RULE, message, |breach| evidence(&breach.more)) }
}

fn fitting_registers(case: &LaunchCase) -> Option<u32> {
    case.launch.registers_for(|occupancy| occupancy.active_blocks > 0)
}

fn breach(case: LaunchCase, mut level: Level) -> Option<Breach<LaunchCase>> {
    let origin = case.origin?;
    let launch = case.launch;
    let (actual, limit) = match case.obstacle()? {
        Obstacle::Bound(bound) => (launch.block_size, bound.threads),
        Obstacle::Stack(local) => (local, MAX_LOCAL_BYTES),
        Obstacle::Shared => (launch.shared_bytes, launch.max_shared_bytes()),
        Obstacle::Registers => (launch.registers, fitting_registers(&case).unwrap_or(0)),
        Obstacle::NoOptIn => {
            // Code that is not among the sources may opt in.
            level = Level::Warning;
            (launch.shared_bytes, DEFAULT_SHARED_BYTES)
        }
    };
    Some(Breach {
        row: case.row,
        level,
        origin,
        actual: actual.into(),
        limit: limit.into(),
        gravity: actual.into(),
        more: case,
    })
}

/// What to say after the kernel's name, and the cure.
fn problem(case: &LaunchCase) -> (String, Option<String>) {
    let launch = case.launch;
    let on = case.gpu.described();
    let with_threads =
        format!("cannot launch with {} threads on {on}", prose::number(launch.block_size));
    let shared = prose::number(launch.shared_bytes);
    match case.obstacle() {
        Some(Obstacle::Bound(bound)) => (
            with_threads,
            Some(format!("launch it with {} threads{}", bound.threads, bound.leeway)),
        ),
        Some(Obstacle::Stack(_)) => (
            format!("cannot launch on {on}, since its stack is too large"),
            Some(SMALLER_STACK.into()),
        ),
        Some(Obstacle::Shared) => {
            let most = prose::number(launch.max_shared_bytes());
            let cure = format!(
                "use at most {most} B of shared memory on this GPU, or choose the size by its `sharedMemPerBlockOptin`"
            );
            (format!("cannot launch with {shared} B of shared memory on {on}"), Some(cure))
        }
        Some(Obstacle::NoOptIn) => {
            let cure = format!(
                "before the launch, call `cudaFuncSetAttribute` with `cudaFuncAttributeMaxDynamicSharedMemorySize` and {}",
                case.dynamic_shared()
            );
            let allowed = match case.site.and_then(|site| site.instance.opted_in.bytes) {
                Some(bytes) => format!("opts in to only {} B", prose::number(bytes)),
                None => "no source opts in to more than 48 KiB for it".into(),
            };
            (format!("is launched with {shared} B of shared memory, and {allowed}"), Some(cure))
        }
        Some(Obstacle::Registers) | None => {
            let cure = fitting_registers(case).map(|registers| {
                format!(
                    "add `__launch_bounds__({})`, which holds it to {registers} registers, or launch \
                    at most {} threads",
                    launch.block_size,
                    launch.max_block_size()
                )
            });
            (with_threads, cure)
        }
    }
}

fn evidence(case: &LaunchCase) -> String {
    let launch = case.launch;
    let dynamic = case.dynamic_shared();
    let fixed = prose::number(case.row.function.shared_bytes.unwrap_or(0));
    match case.obstacle() {
        Some(Obstacle::Bound(bound)) => format!("{} {} threads", bound.source, bound.threads),
        Some(Obstacle::Stack(local)) => {
            format!(
                "{} B of local memory, above the 512 KiB that a thread can have",
                prose::number(local)
            )
        }
        Some(Obstacle::Shared) if dynamic == 0 => format!("{fixed} B of static shared memory"),
        Some(Obstacle::Shared | Obstacle::NoOptIn) => {
            format!("{} B of dynamic and {fixed} B of static shared memory", prose::number(dynamic))
        }
        Some(Obstacle::Registers) | None => {
            format!("{} registers allow {} threads", launch.registers, launch.max_block_size())
        }
    }
}
