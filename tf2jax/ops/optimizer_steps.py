"""Turns an optimiser's formula into the rules of its ref, resource, dense and sparse ops."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from tf2jax.dtypes import DType
from tf2jax.errors import InternalError, InvalidArgumentError, NotFoundError
from tf2jax.ops.checks import check_rank
from tf2jax.ops.registry import rule
from tf2jax.ops.resources import Variable
from tf2jax.ops.signature import Tensor
from tf2jax.ops.variable_slices import Reader, read_ref, update_in_turn
from tf2jax.ops.variables import as_array, check_same_shape, read_resource

type Formula = Callable[..., Sequence[Tensor]]
type Check = Callable[..., None]

DENSE = ("Apply", "ResourceApply")
SPARSE = ("SparseApply", "ResourceSparseApply")
ALL_FORMS = (*DENSE, *SPARSE)


def optimizer[F: Formula](
    name: str, variables: int, forms: Sequence[str] = ALL_FORMS, check: Check | None = None
) -> Callable[[F], F]:
    """Registers the ops `form + name`, whose first inputs are this many variables.

    The formula takes the dense op's inputs, with arrays for the variables and the gradient named
    `grad`, and returns the variables' new values. `check` gets its scalars and attrs by name.
    """

    def register(formula: F) -> F:
        for form in forms:
            read = _read_slot if "Resource" in form else read_ref
            step = _step(formula, variables, read, "Sparse" in form, check)
            rule(form + name, ignores=("use_locking",))(step)
        return formula

    return register


def _step(
    formula: Formula, count: int, read: Reader, is_sparse: bool, check: Check | None
) -> Callable[..., Variable]:
    parameters = list(inspect.signature(formula).parameters.values())
    names = [item.name for item in parameters]
    if is_sparse:
        at = names.index("grad") + 1
        names.insert(at, "indices")
        parameters.insert(at, parameters[at - 1].replace(name="indices"))

    def step(*inputs: Any, T: DType, **attrs: Any) -> Variable:
        values = [read(variable, T) for variable in inputs[:count]]
        scalars = dict(zip(names[count:], inputs[count:], strict=False))
        grad, rows = scalars.pop("grad"), scalars.pop("indices", None)
        for name, value in zip(names, values, strict=False):
            check_same_shape(values[0], value, name)
        for name, scalar in scalars.items():
            check_rank(scalar, 0, name)
        if check is not None:
            check(**scalars, **attrs)

        def combine(slots: Sequence[Tensor], change: Tensor) -> Sequence[Tensor]:
            return formula(*slots, grad=change, **scalars, **attrs)

        if rows is None:
            check_same_shape(values[0], grad, "the gradient")
            results = combine(values, grad)
        else:
            _check_sparse_gradient(values[0], rows, grad)
            results = update_in_turn(values, rows, grad, combine)
        for variable, result in zip(inputs[:count], results, strict=True):
            variable.assign(as_array(result).astype(T.numpy))
        first: Variable = inputs[0]
        return first

    dtype = inspect.Parameter("T", inspect.Parameter.KEYWORD_ONLY)
    step.__signature__ = inspect.Signature([*parameters, dtype])  # type: ignore[attr-defined]
    return step


def _read_slot(variable: Variable, dtype: DType) -> Tensor:
    try:
        return read_resource(variable, dtype)
    except NotFoundError as error:
        # These ops alone report a missing variable with this code.
        raise InternalError(str(error)) from None


def _check_sparse_gradient(value: Tensor, rows: Tensor, grad: Tensor) -> None:
    check_rank(value, 1, "the variable", at_least=True)
    check_rank(rows, 1, "indices")
    if grad.shape != (wanted := (len(rows), *value.shape[1:])):
        raise InvalidArgumentError(
            f"the gradient must have shape {list(wanted)}, but has shape {list(grad.shape)}"
        )
