import numpy as np
import pytest

from tests.building import Terse
from tf2jax.errors import InvalidArgumentError, UnimplementedError
from tf2jax.runtime.session import Session


def run(g, target, times=1):
    with Session(g.graph) as session:
        for _ in range(times):
            session.run([], {"x:0": np.float32([1, 2, 3, np.nan])}, [target])


def test_failed_assertion_shows_its_data(mode):
    g = Terse()
    x = g.input()
    g.Assert(g.All(g.Less(x, 9.0), [0]), b"too large:", g.Neg(x), name="check")
    with pytest.raises(InvalidArgumentError, match=r"failed: \[too large:\] \[-1 -2 -3\.\.\.\]"):
        run(g, "check")


def test_check_numerics_says_what_it_found(mode):
    g = Terse()
    g.CheckNumerics(g.input(), name="check", message="loss")
    with pytest.raises(InvalidArgumentError, match="loss : the tensor has NaN values"):
        run(g, "check")


def test_print_stops_after_first_n(capsys):
    g = Terse()
    x = g.input()
    g.Print(x, x, b"a", name="print", message="x: ", first_n=2, summarize=2)
    run(g, "print", times=3)
    assert capsys.readouterr().err == "x: [1 2...][a]\n" * 2


def test_print_v2_runs_on_every_call(capsys):
    g = Terse()
    g.input()
    g.PrintV2(b"hello", name="print", output_stream="stdout", end="!")
    run(g, "print", times=2)
    assert capsys.readouterr().out == "hello!hello!"


def test_a_graph_cannot_print_into_a_file(tmp_path):
    g = Terse()
    g.input()
    g.PrintV2(b"hello", name="print", output_stream=f"file://{tmp_path}/out")
    with pytest.raises(UnimplementedError, match="refused"):
        run(g, "print")
    assert not list(tmp_path.iterdir())
