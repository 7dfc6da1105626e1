use serde_json::json;

use super::{inventory, sources};
use crate::AnalysisMode;
use crate::facts::{Pattern, SyncScope};

#[test]
fn a_function_is_described() {
    let found = inventory(
        "#define TILE 16
        #define HD __host__ __device__
        namespace n {
        HD inline float twice(float x) { return x > 0 ? 2 * x : 0; }
        template <typename T, int N>
        __global__ void __launch_bounds__(TILE * TILE, N) k(const T* __restrict__ in, float* const out, int) {
            __shared__ float tile[TILE][TILE + 1], other[N];
            extern __shared__ __align__(16) char rest[];
            for (int i = 0; i < N; ++i) if (i) while (out[i]) twice(1);
        }
        void host() { k<float, 2><<<1, 1>>>(0, 0, 0); }
        }",
    );
    let [twice, kernel] =
        serde_json::from_value::<[serde_json::Value; 2]>(json!(found.functions)).unwrap();
    assert_eq!(
        json!([twice["name"], twice["kernel"], twice["inline"], twice["return_type"]]),
        json!(["n::twice", false, true, "float"])
    );
    assert_eq!(
        json!([twice["called_by"], kernel["calls"], kernel["called_by"]]),
        json!([["n::k"], ["twice"], ["n::host"]])
    );
    assert_eq!(
        json!([kernel["line"], kernel["column"], kernel["loops"], kernel["branches"]]),
        json!([6, 59, 2, 1])
    );
    assert_eq!(kernel["template_parameters"], json!(["typename T", "int N"]));
    assert_eq!(
        kernel["parameters"],
        json!([
            {"name": "in", "type": "const T* __restrict__", "pointer": true, "const": true, "restrict": true},
            {"name": "out", "type": "float* const", "pointer": true, "const": false, "restrict": false},
            {"name": null, "type": "int", "pointer": false, "const": false, "restrict": false},
        ])
    );
    assert_eq!(
        kernel["launch_bounds"],
        json!({"max_threads": {"text": "TILE * TILE", "value": 256}, "min_blocks": {"text": "N", "value": null}})
    );
    let arrays: Vec<_> = found.functions[1]
        .shared_arrays
        .iter()
        .map(|array| (&*array.name, array.bytes, array.dynamic))
        .collect();
    assert_eq!(
        arrays,
        [("tile", Some(16 * 17 * 4), false), ("other", None, false), ("rest", None, true)]
    );
}

fn block(before: &str, body: &str) -> Option<[i64; 3]> {
    inventory(&format!("{before}\nvoid host(int n) {{\n{body}\n}}")).launches[0].block.value
}

#[test]
fn a_constant_block_size_folds() {
    assert_eq!(block("", "k<<<n, 0x100>>>();"), Some([256, 1, 1]));
    assert_eq!(block("", "dim3 b(64), g(divUp(n, b.x)); k<<<g, b>>>();"), Some([64, 1, 1]));
    assert_eq!(block("", "k<<<n, dim3(16, 8, 2)>>>();"), Some([16, 8, 2]));
    assert_eq!(block("", "dim3 b{4, 2}; b.z = 3; k<<<n, b>>>();"), Some([4, 2, 3]));
    assert_eq!(
        block("#define W (1 << 4)\nconstexpr int H = W / 2;", "dim3 b(W, H); k<<<n, b>>>();"),
        Some([16, 8, 1])
    );
    assert_eq!(block("enum { T = 64 }; const dim3 B(T, 2);", "k<<<n, B>>>();"), Some([64, 2, 1]));
    assert_eq!(
        block("struct C { static constexpr int T = 96; };", "k<<<n, C::T>>>();"),
        Some([96, 1, 1])
    );
    assert_eq!(
        block("const int T = 1;", "int T = 64; T *= 2; DISPATCH(n, [&] { k<<<n, T>>>(); });"),
        Some([128, 1, 1])
    );
    assert_eq!(
        block("", "cudaLaunchKernel((void*)k, dim3(n), dim3(32, 4), args, 0, 0);"),
        Some([32, 4, 1])
    );
}

#[test]
fn a_block_size_that_may_change_does_not_fold() {
    for (before, body) in [
        ("", "int t = 64; if (n) t = 128; k<<<1, t>>>();"),
        ("", "int t = 64; tune(&t); k<<<1, t>>>();"),
        ("", "int t = 64; tune(t); k<<<1, t>>>();"),
        ("", "int t = 64; int& r = t; r = 32; k<<<1, t>>>();"),
        ("", "int t = 64; std::cin >> t; k<<<1, t>>>();"),
        ("", "for (int t = 64; t < n; t *= 2) k<<<1, t>>>();"),
        ("", "int t = 64; auto go = [&] { k<<<1, t>>>(); }; t = 32; go();"),
        ("", "int t = 64; switch (n) { case 1: t = 32; } k<<<1, t>>>();"),
        ("", "int t = 64; again: k<<<1, t>>>(); t /= 2; goto again;"),
        ("", "#if BIG\nconst int t = 64;\n#else\nconst int t = 32;\n#endif\nk<<<1, t>>>();"),
        ("", "k<<<1,\n#if BIG\n64\n#else\n32\n#endif\n>>>();"),
        ("int t = 64;", "k<<<1, t>>>();"),
        ("#ifndef T\n#define T 64\n#endif", "k<<<1, T>>>();"),
        ("#if BIG\n#define T 64\n#else\n#define T 32\n#endif", "k<<<1, T>>>();"),
        ("#define T 32 + 32", "k<<<1, T * 2>>>();"),
        ("const int T = 64;\ntemplate <int T>", "k<<<1, T>>>();"),
    ] {
        assert_eq!(block(before, body), None, "{before} {body}");
    }
}

#[test]
fn constants_come_from_included_headers_only() {
    let files = [
        ("src/a.cu", "#include \"lib/sizes.h\"\nvoid f() { k<<<OTHER, THREADS>>>(); }"),
        ("include/lib/sizes.h", "#define THREADS 128"),
        ("include/other.h", "#define OTHER 2"),
    ];
    let found = sources(&files).analyse(AnalysisMode::Full).remove(0).unwrap();
    assert_eq!(
        (found.launches[0].grid.value, found.launches[0].block.value),
        (None, Some([128, 1, 1]))
    );
}

#[test]
fn host_calls_are_listed() {
    let found = inventory(
        "void run(float* h, int n, cudaStream_t s) {
            float* d; constexpr int N = 8;
            CHECK(cudaMalloc((void**)&d, 256 * sizeof(float)));
            cudaMemcpyAsync(d, h, n, cudaMemcpyHostToDevice, s);
            ns::k<float, N, true><<<(n + 1) / 2, 2, 4 * N, s>>>(d);
            cudaStreamSynchronize(s);
            // cudaFree(d);
        }",
    );
    assert_eq!(
        json!(found.memory_operations),
        json!([
            {"call": "cudaMalloc", "line": 3, "column": 19, "function": "run", "pointer": "d",
             "size": {"text": "256 * sizeof(float)", "value": 1024}, "direction": null, "stream": null},
            {"call": "cudaMemcpyAsync", "line": 4, "column": 13, "function": "run", "pointer": "d",
             "size": {"text": "n", "value": null}, "direction": "host-to-device", "stream": "s"},
        ])
    );
    assert_eq!(
        json!(found.launches),
        json!([{"kernel": "ns::k", "line": 5, "column": 13, "function": "run",
            "template_arguments": [{"text": "float", "value": null}, {"text": "N", "value": 8}, {"text": "true", "value": 1}],
            "grid": {"text": "(n + 1) / 2", "value": null}, "block": {"text": "2", "value": [2, 1, 1]},
            "dynamic_shared": {"text": "4 * N", "value": 32}, "stream": "s",
            "unchecked": null}])
    );
    assert_eq!(found.synchronisations[0].scope, SyncScope::Stream);
}

#[test]
fn each_wait_has_its_scope() {
    let found = inventory(
        "__global__ void k(Barrier b) {
            auto block = cg::this_thread_block();
            __syncthreads(); __syncwarp(); block.sync(); cg::this_grid().sync();
            cg::sync(cg::tiled_partition<32>(block)); cg::sync(b);
        }",
    );
    let scopes: Vec<_> = found.synchronisations.iter().map(|point| point.scope).collect();
    use SyncScope::{Block, Grid, Unknown, Warp};
    assert_eq!(scopes, [Block, Warp, Block, Grid, Warp, Unknown]);
}

#[test]
fn accesses_are_classed_by_how_a_warp_spreads() {
    let strided = |stride| Pattern::Strided { stride };
    for (statement, expected) in [
        ("a[i] = 0;", Pattern::Coalesced),
        ("a[n - 1 - i] = 0;", Pattern::Coalesced),
        ("a[threadIdx.y * n + i] = 0;", Pattern::Coalesced),
        ("a[threadIdx.x ^ 1] = 0;", Pattern::Coalesced),
        ("for (; i < n; i += blockDim.x * gridDim.x) a[i] = 0;", Pattern::Coalesced),
        ("((float4*)(a + 4 * i))[0] = v;", Pattern::Coalesced),
        ("float* p = a + 3 * i; *p = 0;", strided(3)),
        ("a[(threadIdx.x & 31) << 2] = 0;", strided(4)),
        ("a[blockIdx.x] = 0;", Pattern::Broadcast),
        ("a[threadIdx.x / 32] = 0;", Pattern::Broadcast),
        ("a[i * n] = 0;", Pattern::Unknown),
        ("a[map[i]] = 0;", Pattern::Unknown),
        ("a[index(i)] = 0;", Pattern::Unknown),
        ("if (n) i *= 2; a[i] = 0;", Pattern::Unknown),
        ("FOR_EACH(j, n, int) { a[j] = 0; }", Pattern::Unknown),
    ] {
        let text = format!(
            "__global__ void k(float* a, int* map, int n) {{ int i = blockIdx.x * blockDim.x + threadIdx.x; {statement} }}"
        );
        let function = inventory(&text).functions.remove(0);
        let access = function.accesses.iter().find(|access| access.array == "a");
        assert_eq!(access.map(|access| access.pattern), Some(expected), "{statement}");
        assert!(function.fully_parsed, "{statement}");
    }
}

#[test]
fn an_error_spoils_only_its_own_function() {
    let found = inventory(
        "__global__ void bad(float* a) { a[0] = = @; }\n__global__ void good(float* a) { SETUP\n CASE(1) CASE(2)\n a[0] = 1; }",
    );
    assert_eq!(
        found.functions.iter().map(|function| function.fully_parsed).collect::<Vec<_>>(),
        [false, true]
    );
    assert_eq!(found.summary.partly_parsed_functions, 1);
}
