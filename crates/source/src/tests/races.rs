//! Each race in shared memory stands beside its correct twin.

use super::hazards::check;

#[test]
fn missing_barrier() {
    let pairs = [
        ("s[t] = 1; x = s[t + 1];", "s[t] = 1; __syncthreads(); x = s[t + 1];"),
        ("s[t] = 1; x = s[t ^ 1];", "s[t] = 1; x = s[t];"),
        ("s[t] = 1; x = s[n - 1 - t];", "s[t] = 1; x = s[n + t];"),
        ("s[t] = 1; x = s[(t + 1) % blockDim.x];", "s[t] = 1; x = s[t + blockDim.x];"),
        ("s[t] = 1; x = s[255 - t];", "s[t] = 1; x = s[512 + t];"),
        ("s[2 * t] = 1; x = s[2 * t + 2];", "s[2 * t] = 1; x = s[2 * t + 1];"),
        ("if (t == 0) s[0] = 1; x = s[0];", "if (t == 0) s[0] = 1; if (t == 0) x = s[0];"),
        (
            "s[t] = 1; if (t == 0) for (int j = 0; j < n; j++) x += s[j];",
            "if (t == 0) for (int j = 1; j < n; j++) s[j] = s[j - 1];",
        ),
        (
            "if (t % 32 == 0) s[t / 32] = 1; if (t < 8) x = s[t];",
            "if (t % 32 == 0) s[t / 32] = 1; SYNC(); if (t < 8) x = s[t];",
        ),
        ("if (n) s[t] = 1; x = s[t + 1];", "if (n) s[t] = 1; else x = s[t + 1];"),
        (
            "if (i < n) s[t] = 1; if (i < n) x = s[t + 1];",
            "if (n == 1) s[t] = 1; if (n == 2) x = s[t + 1];",
        ),
        ("s[t] = 1; x = sqrtf(x); x = s[0];", "s[t] = 1; helper(); x = s[0];"),
        ("s[t] = 0; atomicAdd(&s[0], 1);", "atomicAdd(&s[t], 1); atomicAdd(&s[0], 1);"),
        ("float* p = s + n; p[t] = 1; x = p[t + 1];", "s[t] = 1; __syncwarp(); x = s[t ^ 1];"),
        (
            "for (int d = blockDim.x / 2; d > 0; d >>= 1) { if (t < d) s[t] += s[t + d]; }",
            "for (int d = blockDim.x / 2; d > 0; d >>= 1) { if (t < d) s[t] += s[t + d]; __syncthreads(); }",
        ),
        (
            "for (int j = t; j < n; j += blockDim.x) s[j] = 1; for (int j = 0; j < n; j++) x += s[j];",
            "for (int j = t; j < n; j += blockDim.x) s[j] = 1; for (int j = t; j < n; j += blockDim.x) x += s[j];",
        ),
    ];
    check("missing-barrier", "any", &pairs);
    check("missing-barrier", "256", &pairs);
    check(
        "missing-barrier",
        "256",
        &[(
            "s[t] = 1; __syncwarp(); x = s[t + 32];",
            "volatile float* v = s; v[t] = 1; x = v[t ^ 1];",
        )],
    );
    let rows = [
        (
            "tile[threadIdx.y][t] = 1; x = tile[t][threadIdx.y];",
            "tile[threadIdx.y][t] = 1; x = padded[t][threadIdx.y];",
        ),
        (
            "tile[threadIdx.y][t] = 1; for (int j = 0; j < 16; j++) x += tile[j][t];",
            "tile[threadIdx.y][t] = 1; x = tile[threadIdx.y][t];",
        ),
    ];
    check("missing-barrier", "any", &rows);
    check("missing-barrier", "dim3(16, 16)", &rows);
}

#[test]
fn a_write_may_overtake_a_read() {
    let pairs = [
        ("x = s[t + 1]; s[t] = x;", "x = s[t + 1]; __syncthreads(); s[t] = x;"),
        ("s[t] += s[t ^ 1];", "if (t < 16) s[t] += s[t + 16];"),
        (
            "for (int j = 0; j < n; j++) { s[t] = 1; __syncthreads(); x += s[0]; }",
            "for (int j = 0; j < n; j++) { s[t] = 1; __syncthreads(); x += s[0]; __syncthreads(); }",
        ),
        (
            "for (int j = 0; j < n; j++) { tile[0][t] = 1; __syncthreads(); x += tile[0][0]; }",
            "for (int j = 0; j < n; j++) { tile[j % 2][t] = 1; __syncthreads(); x += tile[j % 2][0]; }",
        ),
        (
            "for (int j = 0; j < 2; j++) { s[t] = 1; __syncthreads(); x += s[0]; }",
            "for (int j = 0; j < 1; j++) { s[t] = 1; __syncthreads(); x += s[0]; }",
        ),
        (
            "for (int j = 0; j < n; j++) { if (n > 4) s[t] = 1; __syncthreads(); x += s[0]; }",
            "do { s[t] = 1; __syncthreads(); x += s[0]; } while (0);",
        ),
        (
            "x = s[0]; x += __shfl_xor_sync(~0u, x, 1); if (t % 32 == 0) s[t / 32] = x;",
            "x = s[t ^ 1]; x += __shfl_xor_sync(~0u, x, 1); s[t] = x;",
        ),
        (
            "for (int d = 8; d > 2; d /= 2) { __syncthreads(); x += s[t + d]; } if (t == 4) s[4] = x;",
            "for (int d = 8; d > 2; d /= 2) { __syncthreads(); if (t == 0) x += s[d]; } if (t == 8) s[8] = x;",
        ),
        ("x = s[0]; if (t == 0) s[0] = 0;", "x = s[0]; atomicAdd(&s[0], 1);"),
    ];
    check("missing-barrier", "any", &pairs);
    check("missing-barrier", "256", &pairs);
}

#[test]
fn a_race_is_found_through_sizes_data_and_other_views() {
    let pairs = [
        ("s[t] = 0; x = s[(int)a[i]];", "s[2 * t] = 0; x = s[2 * t + (int)a[i]];"),
        ("s[t] = 0; if (a[i] > 0) atomicAdd(&s[0], 1);", "s[0] = 0; if (is_leader()) x = s[0];"),
        ("if (a[i] > 0) s[0] = t; x = s[0];", "if (t == 0) s[0] = t; if (is_leader()) x = s[0];"),
        (
            "s[t] = 1; for (int d = n / 2; d > 0; d /= 2) { if (t < d) s[t] += s[t + d]; __syncthreads(); }",
            "s[t] = 1; float* b = s + n / 2; x = b[t];",
        ),
        ("s[t * n] = 1; x = s[0];", "s[(t + 2) * n / WIDTH] = 1; x = s[t];"),
        ("s[t] = 1; if (t < 128) s[t] += s[t + 128];", "s[t] = 1; x = s[t + 256];"),
        ("((float4*)s)[t] = v; x = s[t];", "((float4*)s)[t] = v; x = s[4 * t + 1];"),
        (
            "__shared__ Pair p; p.keys[t] = 1; x = p.keys[t + 1];",
            "__shared__ Pair p; p.keys[t] = 1; x = p.values[t + 1];",
        ),
        ("s[t] = 1; x = convert(x); x = s[0];", "s[t] = 1; x = blockReduce(x); x = s[0];"),
        ("s[t] = 1; asm(\"exit;\"); x = s[0];", "s[t] = 1; asm(\"bar.sync 0;\"); x = s[0];"),
        (
            "s[t] = 1; int j = 0; while (j < n) { x += s[j]; j = next(j); }",
            "s[t] = 1; int j = t; while (j < n) { x += s[j]; j = next(j); }",
        ),
    ];
    check("missing-barrier", "any", &pairs);
    check("missing-barrier", "256", &pairs);
}
