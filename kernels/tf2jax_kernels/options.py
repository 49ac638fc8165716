"""The XLA options that every compile should be given."""

from tf2jax_kernels.target import Target

_CPU: dict[str, str | int | bool] = {
    # A preference only: processors without AVX-512 keep their own width.
    "xla_cpu_prefer_vector_width": 512,
    # YNNPACK has the best products and reductions, but Eigen convolves large filters faster.
    "xla_cpu_experimental_ynn_fusion_type": (
        "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT,LIBRARY_FUSION_TYPE_REDUCE"
    ),
}


def compiler_options(target: Target) -> dict[str, str | int | bool]:
    """The `compiler_options` for `jax.jit` or `Lowered.compile`."""
    return dict(_CPU) if target.platform == "cpu" else {}
