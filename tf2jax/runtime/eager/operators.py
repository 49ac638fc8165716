"""Python's operators for tensors, each of which executes one op in the tensor's context."""

from collections.abc import Callable
from typing import Any


def _unary(op: str) -> Callable[[Any], Any]:
    return lambda self: self.context.execute(op, (self,))[0]


def _binary(op: str) -> Callable[[Any, Any], Any]:
    return lambda self, other: self.context.execute(op, (self, other))[0]


def _reflected(op: str) -> Callable[[Any, Any], Any]:
    return lambda self, other: self.context.execute(op, (other, self))[0]


class Operators:
    """For classes with a `context`. `==` is left alone, so that tensors can be keys."""

    __slots__ = ()
    __array_priority__ = 100  # Makes `array + tensor` an op too.

    __neg__, __abs__, __invert__ = _unary("Neg"), _unary("Abs"), _unary("LogicalNot")
    __add__, __radd__ = _binary("AddV2"), _reflected("AddV2")
    __sub__, __rsub__ = _binary("Sub"), _reflected("Sub")
    __mul__, __rmul__ = _binary("Mul"), _reflected("Mul")
    __floordiv__, __rfloordiv__ = _binary("FloorDiv"), _reflected("FloorDiv")
    __mod__, __rmod__ = _binary("FloorMod"), _reflected("FloorMod")
    __pow__, __rpow__ = _binary("Pow"), _reflected("Pow")
    __matmul__, __rmatmul__ = _binary("BatchMatMulV2"), _reflected("BatchMatMulV2")
    __and__, __rand__ = _binary("LogicalAnd"), _reflected("LogicalAnd")
    __or__, __ror__ = _binary("LogicalOr"), _reflected("LogicalOr")
    __lt__, __le__ = _binary("Less"), _binary("LessEqual")
    __gt__, __ge__ = _binary("Greater"), _binary("GreaterEqual")

    def __truediv__(self, other: Any) -> Any:
        return _divide(self, self, other)

    def __rtruediv__(self, other: Any) -> Any:
        return _divide(self, other, self)


def _divide(tensor: Any, *operands: Any) -> Any:
    """As in TensorFlow, integers are divided as floats."""
    execute, dtype = tensor.context.execute, tensor.dtype
    if dtype.is_integer:
        attrs = {"SrcT": dtype, "DstT": "float32" if dtype.size < 4 else "float64"}
        operands = tuple(execute("Cast", [x], attrs)[0] for x in operands)
    return execute("RealDiv", operands)[0]
