//! What `inspect --kernel` says would make a kernel faster.

use crate::support::Scratch;

fn advice(fixture: &str, kernel: &str) -> String {
    let output = Scratch::with(&[fixture])
        .run(&format!("inspect {fixture} --kernel {kernel} --sm 80,75"))
        .exits(0)
        .stdout;
    output.split_once("What could make").unwrap().1.into()
}

#[test]
fn each_cost_is_named_where_it_is_and_nowhere_else() {
    for (folder, kernel, cost) in [
        ("signals", "gains_atomic_in_loop", "atomic in a loop"),
        ("signals", "gains_division_64", "1 × 64-bit division"),
        ("signals", "gains_ieee_division", "exact division"),
        ("changes", "gains_fp64", "FP64 instruction"),
        ("changes", "gains_malloc", "call of malloc"),
        (
            "changes",
            "loses_wide_loads",
            "4 global loads of 4 B each, and no wide one. If a thread's are next to each other, 1 of 16 B",
        ),
    ] {
        let has_it = [1, 0]
            .map(|build| advice(&format!("code/{folder}-{build}/k.fatbin"), kernel).contains(cost));
        assert_eq!(has_it, [true, false], "{kernel}");
    }
    assert!(advice("code/causes-13.5.fatbin", "spill_in_callee").contains("1. "));
}

#[test]
fn the_next_step_of_occupancy_is_the_calculators() {
    // 80 registers are 2,560 for a warp, so 24 of an A100's 64 warps fit. With 64, 32 do.
    let text = advice("releases/v2/libops.so", "gains_many_registers");
    assert!(
        text.contains(
            "37.5% at an assumed 256 threads, limited by registers. With 64 registers in place of"
        ),
        "{text}"
    );
    assert!(text.contains("it would be 50%"), "{text}");
}

#[test]
fn a_copy_is_bound_by_memory_and_integer_work_is_not() {
    assert!(
        advice("code/changes-0/k.fatbin", "loses_wide_loads")
            .contains("memory is likely to bound it")
    );
    assert!(!advice("code/signals-1/k.fatbin", "gains_division_64").contains("memory is likely"));
}
