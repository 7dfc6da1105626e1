use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::{inventory, sources};
use crate::tokens::{MAX_NESTING, tokenize};
use crate::{AnalysisMode, KernelName};

const SAMPLE: &str = "#define N \\\n 32\nnamespace n { struct S : B<1> { __device__ S() : a{1}, b(2) {} };
template <class T, int M = 2> __global__ void __launch_bounds__(N) k(T* p, float* a, int n) {
    __shared__ float s[N][N]; // é
#if FAST
    int t = threadIdx.x;
#else
    int t = threadIdx.x * 2;
#endif
    for (int d = N / 2; d > 0; d >>= 1) { if (t < d) s[threadIdx.x][0] += s[threadIdx.x + d][0]; else continue; __syncthreads(); }
    EACH(i, n) { a[i] = n ? *(float*)&p[i] : sizeof(T); }
} }
void host() { float* d; cudaMalloc(&d, 4); dim3 b(N, 2); RUN([&] { n::k<int><<<1, b>>>(0, d, R\"(})\"); }); }
";

#[test]
fn crlf_changes_nothing() {
    let plain = inventory(SAMPLE);
    let windows = inventory(&SAMPLE.replace('\n', "\r\n"));
    let names: Vec<_> = plain.hazards.iter().map(|hazard| hazard.kind.name()).collect();
    assert_eq!(names, ["bank-conflict", "divergent-barrier", "leaked-allocation"]);
    assert_eq!(format!("{plain:?}"), format!("{windows:?}"));
}

#[test]
fn nesting_past_the_limit_is_refused() {
    for (open, close) in [("(", ")"), ("{", "}"), ("\n#if A\n", "\n#endif\n")] {
        let nested = |depth| {
            format!("__global__ void k() {{ {} 1 {}; }}", open.repeat(depth), close.repeat(depth))
        };
        assert_eq!(inventory(&nested(MAX_NESTING - 1)).summary.kernels, 1);
        let refusal = sources(&[("a.cu", &nested(MAX_NESTING + 1))])
            .analyse(AnalysisMode::Full)
            .remove(0)
            .unwrap_err();
        assert!(refusal.contains("deeper than 256"), "{refusal}");
    }
}

#[test]
fn long_chains_are_passed_over_without_exhausting_the_stack() {
    for link in ["n + ", "- ", "n ? 1 : ", "if (n) ; else ", "for (;;) ", "n = "] {
        let found = inventory(&format!("__global__ void k(int n) {{ {} n; }}", link.repeat(3000)));
        assert!(!found.functions[0].fully_parsed, "{link}");
    }
}

#[test]
fn definitions_that_explode_or_circle_stay_unknown() {
    let doubling: String =
        (0..60).map(|level| format!("#define M{level} (M{0} * M{0} + 1)\n", level + 1)).collect();
    let found = inventory(&format!(
        "{doubling}#define A (A + A)\nconst int b = c, c = b;\nvoid f() {{ k<<<M0, A, b>>>(); }}"
    ));
    let launch = &found.launches[0];
    assert_eq!(
        (launch.grid.value, launch.block.value, launch.dynamic_shared.as_ref().unwrap().value),
        (None, None, None)
    );
}

#[test]
fn templates_that_explode_or_circle_are_cut_short() {
    for text in [
        "template <int N> void f() { f<N + 1>(); f<2 * N>(); f<3 * N>(); k<<<1, N>>>(); } void g() { f<2>(); }",
        "template <int N> struct S { static const int v = S<N + 1>::v + S<N + 2>::v; }; void g() { k<<<1, S<1>::v>>>(); }",
        "template <class T> struct S : S<S<T>> {}; struct O { static const int v = 1; }; void g() { k<<<1, S<int>::v>>>(); }",
        "template <class A, class B> struct P {}; template <class T> void f() { f<P<T, T>>(); k<<<1, T::v>>>(); } void g() { f<int>(); }",
        "#define A(x) B(x x) B(x x)\n#define B(x) A(x x); k<<<1, n>>>();\nvoid g() { A(;); }",
        "constexpr int f(int n) { return f(n + 1) + f(n + 2); } void g() { k<<<1, f(1)>>>(); }",
    ] {
        let launches = inventory(text).launches;
        assert!(launches.iter().any(|launch| launch.unchecked.is_some()), "{text}");
    }
}

proptest! {
    #![proptest_config(Config { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn damaged_text_gives_positions_inside_it(edits in prop::collection::vec(any::<(prop::sample::Index, prop::sample::Index, bool)>(), 1..12)) {
        let tokens: Vec<String> = tokenize(SAMPLE).map(|token| format!("{}\n", token.text)).collect();
        let mut damaged = tokens.clone();
        for (at, from, deletes) in edits {
            damaged[at.index(tokens.len())] = if deletes { String::new() } else { from.get(&tokens).clone() };
        }
        let text = damaged.concat();
        let sources = sources(&[("a.cu", &text)]);
        let found = sources.analyse(AnalysisMode::Full).remove(0).unwrap();
        prop_assert!(found.hazards.iter().all(|hazard| hazard.position.line <= text.lines().count()));
        let name = KernelName { qualified: "n::k".into(), template_arguments: vec!["int".into(), "2".into()], parameters: Some(vec!["int*".into(), "float*".into(), "int".into()]), file_hint: None };
        if let Some(place) = sources.place(&[name])[0] {
            prop_assert_eq!(text.lines().nth(place.position.line - 1), Some("k"));
        }
    }
}
