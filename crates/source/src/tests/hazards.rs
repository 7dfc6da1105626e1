//! Each hazard stands beside its correct twin.

use super::{inventory, sources};
use crate::AnalysisMode;
use crate::hazards::{HazardKind, Padding};

fn kernel(body: &str, block: &str) -> String {
    format!(
        "__global__ void k(float* a, int n) {{
            __shared__ float s[1024], tile[32][32], padded[32][33];
            int t = threadIdx.x, i = blockIdx.x * blockDim.x + t; float x;
            {body}
        }}
        void host(dim3 any) {{ k<<<8, {block}>>>(0, 0); }}"
    )
}

pub(super) fn hazards(text: &str, name: &str) -> Vec<HazardKind> {
    let found = inventory(text);
    assert_eq!(found.summary.partly_parsed_functions, 0, "{text}");
    found.hazards.into_iter().map(|hazard| hazard.kind).filter(|kind| kind.name() == name).collect()
}

#[track_caller]
pub(super) fn check_texts(name: &str, wrap: impl Fn(&str) -> String, pairs: &[(&str, &str)]) {
    let count = |body| hazards(&wrap(body), name).len();
    let wrong = pairs
        .iter()
        .flat_map(|&(hazard, twin)| [(hazard, 1), (twin, 0)])
        .filter(|&(body, expected)| count(body) != expected);
    assert_eq!(wrong.collect::<Vec<_>>(), []);
}

#[track_caller]
pub(super) fn check(name: &str, block: &str, pairs: &[(&str, &str)]) {
    check_texts(name, |body| kernel(body, block), pairs);
}

#[test]
fn divergent_barrier() {
    let pairs = [
        ("if (t < 16) __syncthreads();", "if (blockIdx.x < 16) __syncthreads();"),
        ("if (i < n) { x = 1; __syncthreads(); }", "if (i >= n) return; __syncthreads();"),
        (
            "if (t == 0) x = 1; else __syncthreads();",
            "if (t == 0) x = 1; else x = 2; __syncthreads();",
        ),
        ("if (a[i] > 0) __syncthreads();", "if (a[blockIdx.x] > 0) __syncthreads();"),
        (
            "bool odd = t & 1; if (odd) __syncthreads();",
            "if (__syncthreads_or(t & 1)) __syncthreads();",
        ),
        (
            "int f = 0; if (t == 0) f = 1; if (f) __syncthreads();",
            "int f = t; f = n; if (f) __syncthreads();",
        ),
        (
            "for (int j = t; j < n; j += blockDim.x) __syncthreads();",
            "for (int j = t; j < t + n; j++) __syncthreads();",
        ),
        (
            "for (int j = 0; j < t; j++) __syncthreads();",
            "for (int j = 0; j < n; j++) __syncthreads();",
        ),
        (
            "for (int j = 0; j < n; j++) { if (t > j) continue; __syncthreads(); }",
            "for (int j = 0; j < n; j++) { if (t > j) return; __syncthreads(); }",
        ),
        (
            "switch (t % 2) { case 0: __syncthreads(); }",
            "switch (n % 2) { case 0: __syncthreads(); }",
        ),
        (
            "auto g = cg::this_thread_block(); if (g.thread_rank() < 8) g.sync();",
            "if (t < 32) __syncwarp();",
        ),
        ("if (t < 64) __syncthreads();", "if (t < LIMIT) __syncthreads();"),
        ("if (t < 64 && ready()) __syncthreads();", "if (ready(t)) __syncthreads();"),
        (
            "if (t < 8) { if (n) __syncthreads(); }",
            "if (t < 8) { printf(\"__syncthreads();\"); /* __syncthreads(); */ }",
        ),
    ];
    check("divergent-barrier", "any", &pairs);
    check("divergent-barrier", "256", &pairs);
    let at_this_size = [
        ("if (t < 255) __syncthreads();", "if (t < 256) __syncthreads();"),
        (
            "for (int j = t; j < 1000; j += 256) __syncthreads();",
            "for (int j = t; j < 1024; j += 256) __syncthreads();",
        ),
        (
            "if (blockIdx.x + t < n) __syncthreads();",
            "if (blockIdx.y + threadIdx.y < n) __syncthreads();",
        ),
        ("if (i < 1000) __syncthreads();", "if (i < 1024) __syncthreads();"),
    ];
    check("divergent-barrier", "256", &at_this_size);
}

#[test]
fn a_row_that_whole_blocks_share_parts_no_threads() {
    let pairs = [
        ("if (i / 32 < n) __syncthreads();", "if (i / 256 < n) __syncthreads();"),
        ("if (i % 256 < n) __syncthreads();", "if ((i >> 9) < n) __syncthreads();"),
    ];
    check("divergent-barrier", "any", &pairs);
    check("divergent-barrier", "256", &pairs);
    check(
        "divergent-barrier",
        "512",
        &[("if (i / 256 < n) __syncthreads();", "if (i / 512 < n) __syncthreads();")],
    );
}

#[test]
fn a_kernel_may_keep_the_pointer_that_it_is_given() {
    let wrap = |body: &str| {
        format!(
            "__global__ void k(Node* slot, float* p) {{ {body} }}
            void f(Node* slot) {{ float* p; cudaMalloc(&p, 4); k<<<1, 1>>>(slot, p); }}"
        )
    };
    let pairs = [
        ("slot->value = *p;", "slot->data = p;"),
        ("float* q = p + 1; *q = 0;", "float* q = p + 1; table[0] = q;"),
        ("atomicAdd(p, 1);", "remember(p);"),
        ("saved = slot;", "saved = (size_t)p;"),
    ];
    check_texts("leaked-allocation", wrap, &pairs);
}

#[test]
fn bank_conflict() {
    let pairs = [
        ("x = tile[t][threadIdx.y];", "x = padded[t][threadIdx.y];"),
        ("x = tile[t][0];", "x = tile[0][t];"),
        ("x = s[t * 2];", "x = s[t * 3];"),
        ("int j = t << 3; s[j] = 1;", "int j = t * n; s[j] = 1;"),
        ("if (t < 8) x = s[t * 32];", "if (t == 8) x = s[t * 32];"),
        ("if (t < 16) x = s[t * 4];", "if (t < 16) x = s[t * 2];"),
        ("if (i < n) x = s[t * 32];", "if (t == n) x = s[t * 32];"),
        ("x = s[t * 4];", "x = s[t * 4] + s[t * 4 + 1];"),
        (
            "for (int j = 0; j < 32; j++) x += tile[t][j];",
            "for (int j = 0; j < 32; j++) x += tile[t][j ^ t];",
        ),
        ("__shared__ double d[64]; d[2 * t] = 1;", "__shared__ double d[64]; d[t] = 1;"),
        ("__shared__ char c[512]; c[8 * t] = 1;", "__shared__ char c[512]; c[4 * t] = 1;"),
        ("typedef int T; __shared__ T u[512]; u[8 * t] = 1;", "__shared__ T u[512]; u[8 * t] = 1;"),
    ];
    check("bank-conflict", "any", &pairs);
    check("bank-conflict", "dim3(32, 8)", &pairs);
}

#[test]
fn a_bank_conflict_has_its_degree_and_cure() {
    let conflict = |body, block| match &hazards(&kernel(body, block), "bank-conflict")[..] {
        [HazardKind::BankConflict(conflict)] => {
            (conflict.stride, conflict.degree, conflict.padding)
        }
        other => panic!("{other:?}"),
    };
    assert_eq!(
        conflict("x = tile[t][threadIdx.y];", "dim3(32, 8)"),
        (32, 32, Padding::Row { from: 32, to: 33 })
    );
    assert_eq!(
        conflict("x = tile[t][threadIdx.y];", "dim3(16, 16)"),
        (32, 16, Padding::Row { from: 32, to: 33 })
    );
    assert_eq!(conflict("x = s[12 * t];", "32"), (12, 4, Padding::Gap(1)));
}

#[test]
fn uncoalesced_access() {
    let pairs = [
        ("x = a[i * 32];", "x = a[i];"),
        ("a[i * 4] = 1;", "a[i * 2] = 1;"),
        ("a[i * 1024 + blockIdx.y] = 1;", "a[i * n + blockIdx.y] = 1;"),
        ("a[3 * i] += 1;", "x = a[3 * i] + a[3 * i + 1] + a[3 * i + 2];"),
        (
            "for (int j = 0; j < n; j += 4096) x += a[8 * i + j];",
            "for (int j = 0; j < 8; j++) x += a[8 * i + j];",
        ),
        (
            "float* p = a + 8 * i; x = *p;",
            "float* p = a + 8 * i; for (int j = 0; j < 8; j++) x += *p++;",
        ),
        ("x = a[8 * i + 1];", "x = a[8 * i]; consume(a + 8 * i + 1);"),
        ("if (i < n) x = a[8 * i];", "if (t == 0) x = a[8 * i];"),
        ("x = __ldg(&a[4 * i]);", "float4 v = *reinterpret_cast<float4*>(&a[4 * i]);"),
    ];
    check("uncoalesced-access", "any", &pairs);
    check("uncoalesced-access", "256", &pairs);
}

#[test]
fn device_heap() {
    let pairs = [
        (
            "__global__ void k() { void* p = malloc(4); }",
            "void host() { void* p = malloc(4); cudaFree(0); }",
        ),
        (
            "__device__ int* f() { return new int[4]; }",
            "__device__ int* f(void* p) { return new (p) int; }",
        ),
        (
            "__device__ void* f() { return std::malloc(4); }",
            "__device__ void* f(Pool pool) { return pool.malloc(4); }",
        ),
        (
            "void f() { each([] __device__ () { new int; }); }",
            "void f() { new int; each([] __device__ () {}); }",
        ),
        (
            "__host__ __device__ void f() { malloc(4); }",
            "__host__ __device__ void f() {\n#ifndef __CUDA_ARCH__\nmalloc(4);\n#endif\n}",
        ),
    ];
    check_texts("device-heap", str::to_owned, &pairs);
}

#[test]
fn leaked_allocation() {
    let wrap = |rest: &str| {
        format!(
            "#define DONE() cudaFree(p)\nfloat* f(float* h, float** out) {{ float *q, *p = 0; CHECK(cudaMalloc((void**)&p, 4)); {rest}\n}}"
        )
    };
    let pairs = [
        ("", "cudaFree(p);"),
        ("k<<<1, 1>>>(p, p + 1);", "if (h) CHECK(cudaFreeAsync(p, 0));"),
        ("cudaMemcpy(p, h, 4, kind);", "cudaMemcpy(out, &p, 8, kind);"),
        ("if (!p || p == h) return 0;", "return p;"),
        ("cudaFree(q); // cudaFree(p);", "q = p; cudaFree(q);"),
        ("*h = p[0];", "*out = &p[0];"),
        (
            "void* args[] = {&p}; cudaLaunchKernel(k, 1, 1, args);",
            "void* all[] = {p}; release(all);",
        ),
        ("OTHER();", "DONE();"),
        ("keep(h);", "keep(p);"),
        ("Owner owner(q);", "Owner owner(p);"),
        (
            "cudaMalloc(out, 4); static float* kept; cudaMalloc(&kept, 4); cudaMalloc(&global, 4);",
            "cudaDeviceReset();",
        ),
    ];
    check_texts("leaked-allocation", wrap, &pairs);
}

#[test]
fn a_comment_allows_its_own_line_or_the_next() {
    let pairs = [
        (
            "x = s[2 * t]; // cudagate: allow(device-heap)",
            "x = s[2 * t]; // cudagate: allow(bank-conflict)",
        ),
        (
            "// cudagate: allow(bank-conflict)\n\nx = s[2 * t];",
            "// cudagate: allow(device-heap, bank-conflict) as measured\nx = s[2 * t];",
        ),
        (
            "x = 0; // cudagate: allow(bank-conflict)\nx = s[2 * t];",
            "/* cudagate: allow(bank-conflict) */ x = s[2 * t];",
        ),
        ("x = s[2 * t]; puts(\"// cudagate: allow(bank-conflict)\");", "puts(\"x = s[2 * t];\");"),
    ];
    check("bank-conflict", "any", &pairs);
}

#[test]
fn a_launch_in_another_file_gives_the_block_size_unless_it_has_its_own_kernel() {
    let count = |launcher| {
        let kernel = "__global__ void k() { if (threadIdx.x < 64) __syncthreads(); }";
        let found =
            sources(&[("a.cu", kernel), ("b.cu", launcher)]).analyse(AnalysisMode::Full).remove(0);
        found.unwrap().hazards.len()
    };
    assert_eq!(count("void f() { k<<<1, 64>>>(); }"), 0);
    assert_eq!(count("void f() { k<<<1, 64>>>(); k<<<1, 128>>>(); }"), 1);
    assert_eq!(count("void f(Kernel k) { k<<<1, 64>>>(); }"), 1);
    assert_eq!(count("static __global__ void k() {} void f() { k<<<1, 64>>>(); }"), 1);
}
