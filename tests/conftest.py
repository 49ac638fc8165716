import os

import pytest

from tests.building import Terse
from tf2jax.runtime.executable import Executable
from tf2jax.runtime.region import Region
from tf2jax.runtime.warmth import Warmth
from tf2jax_kernels import onednn

# Tests count compiles and patch rules; those of the disk cache turn it on in their own folder.
os.environ["TF2JAX_CACHE"] = "off"


@pytest.fixture(params=["numpy", "compiled"])
def mode(request, monkeypatch):
    """Runs a test twice: with every region on NumPy, and with every region compiled."""
    if request.param == "numpy":
        monkeypatch.setattr(Region, "_runner_for", lambda *args: None)
    else:
        monkeypatch.setattr(Warmth, "should_compile", lambda *args: True)
    return request.param


@pytest.fixture
def compiles(monkeypatch):
    """A list that gains an item for each region that is traced for exact shapes."""
    seen = []
    original = Executable.__init__

    def counting(self, *args):
        original(self, *args)
        if type(self) is Executable:  # Whether a bucket pays depends on timings.
            seen.append(self)

    monkeypatch.setattr(Executable, "__init__", counting)
    return seen


@pytest.fixture
def without_onednn(monkeypatch):
    """The forms of other processors, and of JAX releases before 0.12.2."""
    monkeypatch.setattr(onednn, "is_permitted", lambda: False)


@pytest.fixture
def g():
    return Terse()
