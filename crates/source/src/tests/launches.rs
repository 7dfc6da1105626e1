//! What a launch comes to for its visible callers.

use super::{inventory, sources};
use crate::AnalysisMode;
use crate::launches::Instance;

const KERNELS: &str =
    "__global__ void a(); __global__ void b(); template <int N> __global__ void k();\n";

/// The threads of each instance that would be a finding if it failed, or why it would not.
fn outcomes(text: &str) -> String {
    let launches = inventory(&format!("{KERNELS}{text}")).launches;
    let outcome = |instance: &Instance| match (instance.why_uncertain(), instance.block()) {
        (None, Some(block)) => block.iter().product::<u32>().to_string(),
        (why, _) => why.unwrap().id().into(),
    };
    let all: Vec<String> =
        launches.iter().flat_map(|launch| &launch.instances).map(outcome).collect();
    all.join(" ")
}

#[track_caller]
fn check(cases: &[(&str, &str)]) {
    let wrong = cases.iter().map(|&(text, expected)| (text, expected, outcomes(text)));
    let wrong: Vec<_> = wrong.filter(|(_, expected, found)| expected != found).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_launcher_takes_its_arguments_from_its_callers() {
    let launcher = "template <int T = 96> void go() { k<T><<<1, T>>>(); }";
    let after = |rest: &str| format!("{launcher}\n{rest}");
    check(&[
        (launcher, "hidden-block"),
        (&after("void f() { go<64>(); go<128>(); go<64>(); }"), "64 128"),
        (&after("void f() { go<>(); }"), "96"),
        (&after("void f() { go<64>(); go<WIDTH>(); }"), "hidden-block 64"),
        (&after("template <int W> void mid() { go<32 * W>(); } void f() { mid<4>(); }"), "128"),
        (&after("template void go<256>();"), "256"),
        (&after("#define MAKE(n) template void go<n>();\nMAKE(32) MAKE(64)"), "32 64"),
        (
            &after(
                "#define CASE(n) case n: go<n>(); break;\nvoid f(int n) { switch (n) { CASE(32) CASE(64) } }",
            ),
            "32 64",
        ),
        ("void go(int threads = 32) { a<<<1, threads>>>(); } void f() { go(64); go(); }", "32 64"),
        (
            "void go(int threads) { a<<<1, threads>>>(); } void f(int n) { go(64); go(n); }",
            "run-time-block 64",
        ),
        (
            "template <int T> struct R { static void go() { a<<<1, T>>>(); } }; void f() { R<64>::go(); }",
            "64",
        ),
        (
            "template <class T> void go(T* p) { a<<<1, 512 / sizeof(T)>>>(); } void f(double* p) { go(p); }",
            "64",
        ),
        (
            "template <int T> void go() { if constexpr (T <= 64) a<<<1, T>>>(); } void f() { go<64>(); go<128>(); }",
            "64",
        ),
        (
            "template <int T> void go() { a<<<1, T>>>(); } template <> void go<128>() {} void f() { go<64>(); go<128>(); }",
            "64",
        ),
    ]);
}

#[test]
fn a_size_may_come_from_a_class_or_a_function() {
    let traits = "template <int W, class T = float> struct Traits { static constexpr int warps = W, threads = 32 * warps; };
        template <int W> struct Traits<W, double> { enum { threads = 16 * W }; };
        struct Derived : Traits<8> {};";
    let after = |rest: &str| format!("{traits}\n{rest}");
    check(&[
        (&after("void f() { a<<<1, Traits<4>::threads>>>(); }"), "128"),
        (&after("void f() { a<<<1, Traits<4, double>::threads>>>(); }"), "64"),
        (&after("template <class T> void f() { a<<<1, Traits<4, T>::threads>>>(); }"), "hidden-block"),
        (&after("void f() { using K = Traits<2>; dim3 block(K::threads, 2); a<<<1, block>>>(); }"), "128"),
        (&after("template <class K> void go() { a<<<1, K::threads>>>(); } void f() { go<Traits<3>>(); }"), "96"),
        (&after("void f() { a<<<1, Derived::threads>>>(); }"), "256"),
        ("template <int W> constexpr int threads = 32 * W; void f() { a<<<1, threads<2>>>>(); }", "64"),
        ("enum class M { A, B }; constexpr int n(M m) { switch (m) { case M::A: return 32; default: return 64; } }
          void f() { a<<<1, n(M::A)>>>(); a<<<1, n(M::B)>>>(); }", "32 64"),
        ("template <class T> void go() { a<<<1, (std::is_same_v<T, half> ? 64 : 32)>>>(); } void f() { go<__half>(); }", "64"),
        ("namespace x { const int n = 32; } namespace y { const int n = 64; void f() { a<<<1, n>>>(); } }", "64"),
        ("#define UP(n, by) (((n) + (by) - 1) / (by) * (by))\nvoid f() { a<<<1, UP(100, 32)>>>(); }", "128"),
        ("namespace x::y { const int n = 32; } namespace P = x::y; void f() { a<<<1, P::n>>>(); }", "32"),
        ("namespace x::y { const int n = 32; } void f() { namespace P = x::y; a<<<1, P::n>>>(); }", "32"),
        ("void f(Info prop) { a<<<1, 2 * prop.warpSize>>>(); a<<<1, prop.maxThreadsPerBlock>>>(); }", "64 run-time-block"),
        ("#define SUM(x, y) x + y\nvoid f() { a<<<1, SUM(32, 32) * 2>>>(); }", "run-time-block"),
    ]);
}

#[test]
fn a_kernel_is_followed_through_variables_and_wrappers() {
    let kernels = |text: &str| -> Vec<String> {
        let launches = inventory(&format!("{KERNELS}{text}")).launches;
        let checked =
            launches.into_iter().filter(|launch| launch.instances[0].why_uncertain().is_none());
        checked.map(|launch| launch.kernel).collect()
    };
    assert_eq!(kernels("void f() { void (*p)(int*) = a; p = &b; (*p)<<<1, 32>>>(); }"), ["b"]);
    assert_eq!(kernels("void f(bool x) { auto p = x ? a : b; p<<<1, 32>>>(); }"), ["a", "b"]);
    assert_eq!(
        kernels("void f(int sm) { auto p = a; if (sm < 80) p = b; p<<<1, 32>>>(); }"),
        [""; 0]
    );
    assert_eq!(kernels("void f() { auto p = a; tune(&p); p<<<1, 32>>>(); }"), [""; 0]);
    let wrapper = "struct Shape { dim3 grid, block; Shape(dim3 g, dim3 b) : grid(g), block(b) {} };
        template <class K> void go(K kernel, const Shape& shape) { kernel<<<shape.grid, shape.block>>>(); }";
    assert_eq!(
        kernels(&format!("{wrapper} void f(int n) {{ go(b, Shape(n, 64)); go(a, Shape(1, n)); }}")),
        ["b"]
    );
}

#[test]
fn a_launch_configuration_is_followed() {
    let body = |body: &str| format!("void f(int n) {{ {body} cudaLaunchKernelEx(&c, a); }}");
    check(&[
        (&body("cudaLaunchConfig_t c; c.blockDim = dim3(8, 4); c.blockDim.y = 8;"), "64"),
        (&body("cudaLaunchConfig_t c = {dim3(n), 128, 0};"), "128"),
        (&body("cudaLaunchConfig_t c{.gridDim = n, .blockDim = {32, 2}};"), "64"),
        (&body("cudaLaunchConfig_t c; memset(&c, 0, sizeof c); c.blockDim = 32;"), "32"),
        (&body("cudaLaunchConfig_t c = {}; c.blockDim = 32; tune(&c);"), "run-time-block"),
        (
            &body("cudaLaunchConfig_t c = {}; c.blockDim = 32; if (n) c.blockDim = 64;"),
            "run-time-block",
        ),
        (
            "void f(int n) { cudaLaunchConfig_t c = {}; c.blockDim = 32; while (n--) EACH([&] { cudaLaunchKernelEx(&c, a); }); }",
            "32",
        ),
    ]);
}

#[test]
fn a_launch_in_a_macro_is_one_at_each_use() {
    let define = "#define GO(T, n) k<sizeof(T)><<<1, n>>>()\n";
    check(&[
        (&format!("{define}void f() {{ GO(float, 32); GO(unsigned char, 64); }}"), "32 64"),
        (&format!("{define}#define ALL(FN) FN(int, 96);\nvoid f() {{ ALL(GO) }}"), "96"),
        ("#define GO a<<<1, 32>>>(); b<<<1, 64>>>();\nvoid f() { GO; }", "32 64"),
        (define, "in-macro"),
    ]);
}

#[test]
fn a_test_of_the_gpu_is_told_from_other_conditions() {
    let under = |test: &str| {
        format!(
            "bool has_tma() {{ return get().major > 8; }} void f() {{ {test} a<<<1, 32>>>(); }}"
        )
    };
    for test in [
        "if (row_major)",
        "if (l == kColMajor)",
        "if (isRowMajor(x))",
        "if (capturing)",
        "CHECK(cudaSetDevice(sm));",
    ] {
        assert_eq!(outcomes(&under(test)), "32", "{test}");
    }
    for test in [
        "if (p->major > 8)",
        "if (device_major > 8)",
        "if (getSMVersion() > 80)",
        "if (has_tma())",
        "bool big = prop.major > 8; if (big)",
        "int v; cudaDeviceGetAttribute(&v, cudaDevAttrComputeCapabilityMajor, 0); if (v > 8)",
        "if (x) { if (cc < 80) return; }",
        "TORCH_CHECK(major >= 9);",
    ] {
        assert_eq!(outcomes(&under(test)), "gpu-test", "{test}");
    }
    let go = "void go() { a<<<1, 32>>>(); } void mid() { go(); }";
    check(&[
        (&format!("{go} void f() {{ if (cc > 80) mid(); }}"), "gpu-test"),
        (&format!("{go} void f() {{ if (cc > 80) mid(); }} void g() {{ go(); }}"), "32"),
        (
            "template <int T> void go() { a<<<1, T>>>(); } void f() { if (cc > 80) go<64>(); else go<32>(); }",
            "gpu-test gpu-test",
        ),
    ]);
}

#[test]
fn a_caller_that_cannot_be_followed_leaves_a_launch_checked_in_part() {
    let launcher = "void go(int threads) { a<<<1, threads>>>(); } void f() { go(64); }";
    let is_in_part = |other| {
        let found = sources(&[("a.cu", launcher), ("b.cu", other)]).analyse(AnalysisMode::Launches);
        let launch = &found[0].as_ref().unwrap().launches[0];
        launch.unchecked.as_ref().map(|unchecked| unchecked.in_part)
    };
    assert_eq!(is_in_part("void go(int); void g() { go(128); }"), Some(true));
    assert_eq!(is_in_part("void g() { stop(128); }"), None);
}

#[test]
fn a_launcher_in_a_header_is_listed_there_with_its_caller() {
    let files = [
        ("go.cuh", "template <class K> void go() { a<<<1, K::threads>>>(); }"),
        (
            "a.cu",
            "#include \"go.cuh\"\nstruct K { enum { threads = 64 }; };\nvoid f() { go<K>(); }",
        ),
    ];
    let found = sources(&files).analyse(AnalysisMode::Launches).remove(0).unwrap();
    let [instance] = &found.launches[0].instances[..] else { panic!("{found:?}") };
    assert_eq!((instance.block(), &instance.caller), (Some([64, 1, 1]), &Some(("a.cu".into(), 3))));
}
