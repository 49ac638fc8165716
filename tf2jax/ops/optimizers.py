"""The formulas of the fused optimiser ops."""

from collections.abc import Sequence

from tf2jax.ops.checks import require
from tf2jax.ops.optimizer_steps import ALL_FORMS, DENSE, SPARSE, optimizer
from tf2jax.ops.signature import Tensor
from tf2jax_kernels.arrays import namespace

type Slots = Sequence[Tensor]


def _sqrt(x: Tensor) -> Tensor:
    return namespace(x).sqrt(x)


def _sign(x: Tensor) -> Tensor:
    return namespace(x).sign(x)


def _shrink(x: Tensor, by: Tensor) -> Tensor:
    """Moves `x` towards zero, and stops there."""
    return _sign(x) * _positive_part(abs(x) - by)


def _positive_part(x: Tensor) -> Tensor:
    return namespace(x).maximum(x, 0)


def _check_regularized(
    *,
    lr: Tensor,
    l1: Tensor,
    l2: Tensor,
    l2_shrinkage: Tensor = 0,
    lr_power: Tensor = 0,
    multiply_linear_by_lr: bool = False,
) -> None:
    require(lr >= 0 if multiply_linear_by_lr else lr > 0, "the learning rate must be positive")
    require((l1 >= 0) & (l2 >= 0) & (l2_shrinkage >= 0), "regularization cannot be negative")
    require(lr_power <= 0, "lr_power cannot be positive")


@optimizer("GradientDescent", 1, DENSE)
def gradient_descent(var: Tensor, lr: Tensor, grad: Tensor) -> Slots:
    return [var - grad * lr]


@optimizer("ProximalGradientDescent", 1)
def proximal_descent(var: Tensor, lr: Tensor, l1: Tensor, l2: Tensor, grad: Tensor) -> Slots:
    return [_shrink(var - grad * lr, lr * _positive_part(l1)) / (1 + l2 * lr)]


@optimizer("Momentum", 2)
def classical_momentum(
    var: Tensor, accum: Tensor, lr: Tensor, grad: Tensor, momentum: Tensor, *, use_nesterov: bool
) -> Slots:
    accum = accum * momentum + grad
    return var - (grad + accum * momentum if use_nesterov else accum) * lr, accum


@optimizer("KerasMomentum", 2, ("ResourceApply", "ResourceSparseApply"))
def keras_momentum(
    var: Tensor, accum: Tensor, lr: Tensor, grad: Tensor, momentum: Tensor, *, use_nesterov: bool
) -> Slots:
    accum = accum * momentum - grad * lr
    return var + (accum * momentum - grad * lr if use_nesterov else accum), accum


@optimizer("Adagrad", 2)
def adagrad(var: Tensor, accum: Tensor, lr: Tensor, grad: Tensor, *, update_slots: bool) -> Slots:
    return adagrad_v2(var, accum, lr, 0, grad, update_slots=update_slots)


@optimizer("AdagradV2", 2)
def adagrad_v2(
    var: Tensor, accum: Tensor, lr: Tensor, epsilon: Tensor, grad: Tensor, *, update_slots: bool
) -> Slots:
    if update_slots:
        accum = accum + grad * grad
    return var - grad * lr / (_sqrt(accum) + epsilon), accum


@optimizer("ProximalAdagrad", 2, ALL_FORMS, _check_regularized)
def proximal_adagrad(
    var: Tensor, accum: Tensor, lr: Tensor, l1: Tensor, l2: Tensor, grad: Tensor
) -> Slots:
    accum = accum + grad * grad
    return *proximal_descent(var, lr / _sqrt(accum), l1, l2, grad), accum


@optimizer("AdagradDA", 3)
def adagrad_dual_averaging(
    var: Tensor,
    total: Tensor,
    squares: Tensor,
    grad: Tensor,
    lr: Tensor,
    l1: Tensor,
    l2: Tensor,
    global_step: Tensor,
) -> Slots:
    total, squares, steps = total + grad, squares + grad * grad, global_step.astype(grad.dtype)
    pull = _shrink(total, steps * _positive_part(l1))
    return -lr * pull / (l2 * steps * lr + _sqrt(squares)), total, squares


@optimizer("Adadelta", 3)
def adadelta(
    var: Tensor,
    accum: Tensor,
    accum_update: Tensor,
    lr: Tensor,
    rho: Tensor,
    epsilon: Tensor,
    grad: Tensor,
) -> Slots:
    accum = accum * rho + grad * grad * (1 - rho)
    update = _sqrt(accum_update + epsilon) / _sqrt(accum + epsilon) * grad
    return var - update * lr, accum, accum_update * rho + update * update * (1 - rho)


@optimizer("Ftrl", 3, DENSE)
@optimizer("Ftrl", 3, SPARSE, _check_regularized)
def ftrl(
    var: Tensor,
    accum: Tensor,
    linear: Tensor,
    grad: Tensor,
    lr: Tensor,
    l1: Tensor,
    l2: Tensor,
    lr_power: Tensor,
    *,
    multiply_linear_by_lr: bool,
) -> Slots:
    inputs = var, accum, linear, grad, lr, l1, l2, 0, lr_power
    return ftrl_v2(*inputs, multiply_linear_by_lr=multiply_linear_by_lr)


@optimizer("FtrlV2", 3, DENSE)
@optimizer("FtrlV2", 3, SPARSE, _check_regularized)
def ftrl_v2(
    var: Tensor,
    accum: Tensor,
    linear: Tensor,
    grad: Tensor,
    lr: Tensor,
    l1: Tensor,
    l2: Tensor,
    l2_shrinkage: Tensor,
    lr_power: Tensor,
    *,
    multiply_linear_by_lr: bool,
) -> Slots:
    scale, divisor = (lr, 1) if multiply_linear_by_lr else (1, lr)
    new_accum = accum + grad * grad
    old, new = accum**-lr_power, new_accum**-lr_power
    linear = linear + (grad + 2 * l2_shrinkage * var) * scale - (new - old) / divisor * var
    pull = _shrink(linear, l1 * scale)
    var = namespace(pull).where(pull != 0, -pull / (new / divisor + 2 * l2 * scale), 0)
    return var, new_accum, linear


def _moving_average(average: Tensor, value: Tensor, decay: Tensor) -> Tensor:
    return average + (value - average) * (1 - decay)


@optimizer("Adam", 3, DENSE)
def adam(
    var: Tensor,
    m: Tensor,
    v: Tensor,
    beta1_power: Tensor,
    beta2_power: Tensor,
    lr: Tensor,
    beta1: Tensor,
    beta2: Tensor,
    epsilon: Tensor,
    grad: Tensor,
    *,
    use_nesterov: bool,
) -> Slots:
    m, v = _moving_average(m, grad, beta1), _moving_average(v, grad * grad, beta2)
    direction = _moving_average(m, grad, beta1) if use_nesterov else m
    rate = lr * _sqrt(1 - beta2_power) / (1 - beta1_power)
    return var - direction * rate / (_sqrt(v) + epsilon), m, v


@optimizer("AdamWithAmsgrad", 4, ("ResourceApply",))
def amsgrad(
    var: Tensor,
    m: Tensor,
    v: Tensor,
    peak: Tensor,
    beta1_power: Tensor,
    beta2_power: Tensor,
    lr: Tensor,
    beta1: Tensor,
    beta2: Tensor,
    epsilon: Tensor,
    grad: Tensor,
) -> Slots:
    m, v = _moving_average(m, grad, beta1), _moving_average(v, grad * grad, beta2)
    peak = namespace(peak, v).maximum(peak, v)
    rate = lr * _sqrt(1 - beta2_power) / (1 - beta1_power)
    return var - m * rate / (_sqrt(peak) + epsilon), m, v, peak


@optimizer("AdaMax", 3, DENSE)
def adamax(
    var: Tensor,
    m: Tensor,
    v: Tensor,
    beta1_power: Tensor,
    lr: Tensor,
    beta1: Tensor,
    beta2: Tensor,
    epsilon: Tensor,
    grad: Tensor,
) -> Slots:
    m, v = _moving_average(m, grad, beta1), namespace(v, beta2, grad).maximum(beta2 * v, abs(grad))
    return var - lr / (1 - beta1_power) * (m / (v + epsilon)), m, v


@optimizer("RMSProp", 3)
def rms_prop(
    var: Tensor,
    ms: Tensor,
    mom: Tensor,
    lr: Tensor,
    rho: Tensor,
    momentum: Tensor,
    epsilon: Tensor,
    grad: Tensor,
) -> Slots:
    ms = _moving_average(ms, grad * grad, rho)
    mom = mom * momentum + grad * lr / _sqrt(ms + epsilon)
    return var - mom, ms, mom


@optimizer("CenteredRMSProp", 4)
def centered_rms_prop(
    var: Tensor,
    mg: Tensor,
    ms: Tensor,
    mom: Tensor,
    lr: Tensor,
    rho: Tensor,
    momentum: Tensor,
    epsilon: Tensor,
    grad: Tensor,
) -> Slots:
    mg, ms = _moving_average(mg, grad, rho), _moving_average(ms, grad * grad, rho)
    mom = mom * momentum + grad * lr / _sqrt(ms - mg * mg + epsilon)
    return var - mom, mg, ms, mom


@optimizer("AddSign", 2, DENSE)
def add_sign(
    var: Tensor, m: Tensor, lr: Tensor, alpha: Tensor, decay: Tensor, beta: Tensor, grad: Tensor
) -> Slots:
    m = m * beta + grad * (1 - beta)
    return var - lr * (alpha + decay * _sign(grad) * _sign(m)) * grad, m


@optimizer("PowerSign", 2, DENSE)
def power_sign(
    var: Tensor, m: Tensor, lr: Tensor, logbase: Tensor, decay: Tensor, beta: Tensor, grad: Tensor
) -> Slots:
    m = m * beta + grad * (1 - beta)
    exponent = logbase * decay * _sign(grad) * _sign(m)
    return var - lr * namespace(exponent).exp(exponent) * grad, m
