import jax
import numpy as np
import pytest

from tf2jax_kernels.options import compiler_options
from tf2jax_kernels.target import Target


@pytest.mark.parametrize("platform", ["cpu", "gpu"])
def test_this_xla_knows_every_option(platform):
    """XLA parses the options of all platforms on any of them, and refuses unknown ones."""
    lowered = jax.jit(lambda x: x + 1).lower(np.float32(1))
    assert lowered.compile(compiler_options(Target(platform)))(np.float32(1)) == 2
    with pytest.raises(jax.errors.JaxRuntimeError):
        lowered.compile({"xla_gpu_enable_command_buffer": "FUSION,NONSENSE"})
