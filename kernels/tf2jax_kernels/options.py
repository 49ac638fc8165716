"""Choices about how XLA compiles, by platform."""

from tf2jax_kernels.target import Target

_CPU: dict[str, str | int | bool] = {
    # A preference only: processors without AVX-512 keep their own width.
    "xla_cpu_prefer_vector_width": 512,
    # YNNPACK has the best products and reductions, but Eigen convolves large filters faster.
    "xla_cpu_experimental_ynn_fusion_type": (
        "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT,LIBRARY_FUSION_TYPE_REDUCE"
    ),
}

_GPU: dict[str, str | int | bool] = {
    # Small batches are bound by launches, so convolutions join the CUDA graph too. Loops stay out:
    # they run slower inside it.
    "xla_gpu_enable_command_buffer": (
        "FUSION,CUBLAS,CUBLASLT,CUSTOM_CALL,CUDNN,CONDITIONAL,DYNAMIC_SLICE_FUSION,CONVOLUTION"
    ),
    "xla_gpu_graph_min_graph_size": 1,
}


def compiler_options(target: Target) -> dict[str, str | int | bool]:
    """The `compiler_options` for `jax.jit` or `Lowered.compile`."""
    return dict({"cpu": _CPU, "gpu": _GPU}.get(target.platform, {}))
