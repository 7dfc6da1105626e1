//! Lint at the arguments that a template is given, and through the functions that a kernel calls.

use super::hazards::{check_texts, hazards};
use super::sources;
use crate::AnalysisMode;

#[test]
fn a_kernel_is_judged_at_each_visible_argument() {
    let wrap = |uses: &str| {
        format!(
            "template <int W, class T = float> __global__ void k(T* p) {{ __shared__ T s[32 * W]; *p = s[threadIdx.x * W]; }}
            template <int W> void go(float* p) {{ k<W><<<1, 32>>>(p); }}
            template <int W> struct Padded {{ static constexpr int width = W + 1; }};
            {uses}"
        )
    };
    let pairs = [
        ("void f(float* p) { k<32><<<1, 32>>>(p); }", "void f(float* p) { k<33><<<1, 32>>>(p); }"),
        ("void f(float* p) { go<33>(p); go<8>(p); go<16>(p); }", ""),
        (
            "void f(float* p) { go<Padded<31>::width>(p); }",
            "void f(float* p) { go<Padded<32>::width>(p); }",
        ),
        (
            "template __global__ void k<4, float>(float*);",
            "template __global__ void k<4, char>(char*);",
        ),
        ("void f(int* p) { k<4><<<1, 32>>>(p); }", "void f(char* p) { k<4><<<1, 32>>>(p); }"),
    ];
    check_texts("bank-conflict", wrap, &pairs);
}

#[test]
fn code_that_an_argument_rules_out_neither_counts_nor_is_judged() {
    let wrap = |launch: &str| {
        format!(
            "template <bool Wait, int N> __global__ void k(float* p) {{
                __shared__ float s[256]; s[threadIdx.x] = 1;
                if (Wait) __syncthreads();
                if constexpr (N > 1) *p = s[0];
            }}
            void f() {{ {launch}<<<1, 64>>>(0); }}"
        )
    };
    check_texts(
        "missing-barrier",
        wrap,
        &[("k<false, 2>", "k<true, 2>"), ("k<false, 3>", "k<false, 1>")],
    );
}

#[test]
fn an_element_of_unknown_type_conflicts_only_where_any_type_would() {
    let wrap = |rest: &str| format!("template <class {rest}[threadIdx.x][0] = 0; }}");
    let pairs = [
        (
            "T> __global__ void k() { __shared__ T s[32][32]; s",
            "T> __global__ void k() { __shared__ T s[32][4]; s",
        ),
        (
            "scalar_t> __global__ void k() { __shared__ scalar_t s[32][4]; s",
            "scalar_t> __global__ void k() { __shared__ scalar_t s[32][5]; s",
        ),
    ];
    check_texts("bank-conflict", wrap, &pairs);
}

const HELPERS: &str = "
    #define AT(i) s[i]
    template <class T> struct Shared { __device__ operator T*() { extern __shared__ int all[]; return (T*)all; } };
    __device__ int lane() { return threadIdx.x % 32; }
    __device__ void wait() { __syncthreads(); }
    __device__ void count(int* n) { ++*n; }
    template <int N> __device__ void put(float* s) { s[threadIdx.x * N] = 1; }
    template <class T> __device__ T first(T x) { __shared__ T one; if (threadIdx.x == 0) one = x; __syncthreads(); return one; }";

fn calling(body: &str) -> String {
    format!("{HELPERS}\n__global__ void k(int* n) {{ __shared__ float s[1024]; float x; {body} }}")
}

#[test]
fn calls_and_macros_are_followed() {
    let races = [
        ("put<1>(s); x = s[0];", "put<1>(s); wait(); x = s[0];"),
        ("s[lane()] = 1; count(n); x = s[0];", "s[lane()] = 1; unseen(n); x = s[0];"),
        ("AT(threadIdx.x) = 1; x = AT(0);", "AT(threadIdx.x) = 1; x = AT(threadIdx.x);"),
        ("x = first(x); x = first(x);", "x = first(x); wait(); x = first(x);"),
        (
            "float* d = Shared<float>(); d[lane()] = 1; x = d[0];",
            "float* d = other(); d[lane()] = 1; x = d[0];",
        ),
    ];
    check_texts("missing-barrier", calling, &races);
    check_texts(
        "divergent-barrier",
        calling,
        &[("if (lane() == 0) wait();", "if (lane() == 0) count(n);")],
    );
    check_texts("bank-conflict", calling, &[("put<2>(s);", "put<3>(s);")]);
    assert_eq!(hazards(HELPERS, "missing-barrier"), []);
}

#[test]
fn a_hazard_stands_in_the_innermost_function_that_holds_all_of_it() {
    let header = "__device__ void swap(float* s) { s[threadIdx.x] = 1;\n s[threadIdx.x + 64] = s[0]; }\n__device__ void wait() { __syncthreads(); }";
    let kernel = "#include \"a.cuh\"\n__global__ void k() { __shared__ float s[256]; swap(s);\n if (threadIdx.x) wait(); }";
    let found = sources(&[("a.cuh", header), ("a.cu", kernel)]).analyse(AnalysisMode::Full);
    let places = found.into_iter().map(|inventory| {
        let hazards = inventory.unwrap().hazards.into_iter();
        hazards
            .map(|hazard| format!("{} {}", hazard.function, hazard.position.line))
            .collect::<Vec<_>>()
    });
    assert_eq!(places.collect::<Vec<_>>(), [["swap 2"], ["k 3"]]);
}
