# vllm 0.35.0 builds many kernels for some GPUs only. This passes its wheel with no rule off, and
# fails on any other gap.
artifacts: dist/vllm-*.whl
gpus: [T4, A100, L4, H100, B200, RTX 5090]
coverage: template
overrides:
  - files: "*_fa2_*"
    required-from: sm_80
  - files: "*_fa3_*"
    gpus: H100
  - files: "_flashkda_*"
    required-from: sm_90
  - files: "_flashmla_*"
    gpus: [H100, B200]
  - files: "_deepselect_*"
    gpus: B200
  - kernels: ["gdn_decode_*", "hadacore::*"]
    required-from: sm_80
  - files: "_C_stable_*"
    kernels: ["compute_*", "fp32_router_*", "fused_a_gemm_*", "kda_decode_*", "vllm::cooperative::*",
      "vllm::hy_*"]
    required-from: sm_90
  - kernels: ["get_group_gemm_starts", "vllm::beam::*", "vllm::inkling2::*", "vllm::mnnvl::*"]
    gpus: [H100, B200]
  - kernels: ["cutlass::reorder_tensor_kernel", "vllm::cutlass_w4a8_utils::*"]
    gpus: H100
  - kernels: ["__get_group_gemm_starts", "vllm::*cvt_fp16_to_fp4*", "vllm::reshape_and_cache_nvfp4_*"]
    required-from: sm_100
  - files: "_C_stable_*"
    kernels: ["*mxfp4_*", "fused_mqa_topk::*", "hc_*", "sm100::*", "vllm::*_nvfp4_ds_mla_*",
      "vllm::*_nvfp4_kv_cache_*"]
    gpus: B200
