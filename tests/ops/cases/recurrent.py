"""TensorFlow runs the CudnnRNN ops only on a GPU, so their answers come from cuDNN's equations."""

import numpy as np
from scipy.special import expit

from tests.ops.dsl import Case, const, f32, i8, i32, i64, normal, uniform
from tf2jax.dtypes import DType


def draw(*shapes, method=normal):
    return [method(*shape, seed=seed) for seed, shape in enumerate(shapes)]


STATE, STEPS = (2, 3), (4, 2, 3)
CELL = draw(STATE, STATE, (8, 12), (3,), (3,), (3,), (12,))
X, SEQUENCE = normal(2, 5), normal(4, 2, 5)
PEEPING = {"use_peephole": True}
CLIPPED = PEEPING | {"cell_clip": 0.5}
GRU = draw((2, 5), STATE, (8, 6), (8, 3), (6,), (3,))
SAVED_STEPS = draw(*[STEPS] * 9, method=uniform)


def block(op, name, length, attrs, **options):
    return Case(op, name, [i64(length), SEQUENCE, *CELL], attrs, **options)


def block_grad(op, name, length, attrs):
    return Case(op, name, [i64(length), SEQUENCE, *CELL, *SAVED_STEPS], attrs)


GATES = {"rnn_relu": 1, "rnn_tanh": 1, "gru": 3, "lstm": 4}


def cudnn_step(mode, x, h, c, matrices, biases):
    gates = GATES[mode]
    from_x = [matrices[n] @ x + biases[n] for n in range(gates)]
    from_h = [matrices[gates + n] @ h + biases[gates + n] for n in range(gates)]
    sums = np.add(from_x, from_h)
    if mode == "lstm":
        c = expit(sums[1]) * c + expit(sums[0]) * np.tanh(sums[2])
        h = expit(sums[3]) * np.tanh(c)
        return (matrices[8] @ h if len(matrices) == 9 else h), c
    if mode == "gru":
        candidate = np.tanh(from_x[2] + expit(sums[0]) * from_h[2])
        return (1 - expit(sums[1])) * candidate + expit(sums[1]) * h, c
    return np.maximum(sums[0], 0) if mode == "rnn_relu" else np.tanh(sums[0]), c


class Network:
    """Two inputs and three units, run one sequence and one step at a time in float64."""

    def __init__(self, mode, layers=1, directions=1, projection=0, lengths=(3, 3)):
        self.mode, self.directions, self.lengths = mode, directions, lengths
        self.attrs = {"rnn_mode": mode, "direction": ["uni", "bi"][directions - 1] + "directional"}
        self.attrs |= {"num_proj": projection} if projection else {}
        cells, gates, width = layers * directions, GATES[mode], projection or 3
        self.shapes = [
            [(3, 2 if cell < directions else width * directions)] * gates
            + [(3, width)] * gates
            + [(projection, 3)] * bool(projection)
            for cell in range(cells)
        ]
        self.matrices = draw(*[shape for shapes in self.shapes for shape in shapes])
        self.biases = draw(*[(3,)] * (2 * gates * cells))
        self.params = np.concatenate([part.ravel() for part in self.matrices + self.biases])
        self.inputs = [*draw((3, 2, 2), (cells, 2, width), (cells, 2, 3)), self.params]
        self.sizes = [const(i32(size)) for size in (layers, 3, 2)]

    def run(self, x, h, c, params):
        numbers, h, c = iter(params.astype(float)), h.astype(float), c.astype(float)

        def take(shape):
            return np.fromiter(numbers, float, np.prod(shape)).reshape(shape)

        matrices = [list(map(take, shapes)) for shapes in self.shapes]
        biases = take((len(h), 2 * GATES[self.mode], 3))
        for first in range(0, len(h), self.directions):
            y = np.zeros((*x.shape[:2], self.directions, h.shape[2]))
            for back, row in np.ndindex(self.directions, 2):
                at = first + back, row
                for time in range(self.lengths[row])[:: -1 if back else 1]:
                    weights = matrices[at[0]], biases[at[0]]
                    h[at], c[at] = cudnn_step(self.mode, x[time, row], h[at], c[at], *weights)
                    y[time, row, back] = h[at]
            x = y.reshape(*x.shape[:2], -1)
        return x, h, c if self.mode == "lstm" else np.zeros(())

    def forward(self, op, name):
        lengths = [i32(self.lengths)] * op.endswith("V3")
        want = list(map(f32, self.run(*self.inputs)))
        return Case(op, name, self.inputs + lengths, self.attrs, outputs=[0, 1, 2], want=want)

    def backward(self, op, name):
        """The wanted gradients are central differences."""
        outputs = list(map(f32, self.run(*self.inputs)))
        seeds = draw(*[y.shape for y in outputs])
        point, want = [x.astype(float) for x in self.inputs], []
        for x in point:
            want.append(np.zeros(x.shape, np.float32))
            for index in np.ndindex(x.shape):
                losses = []
                for change in (1e-6, -2e-6):
                    x[index] += change
                    losses.append(sum(map(np.vdot, self.run(*point), seeds)))
                x[index] += 1e-6
                want[-1][index] = (losses[0] - losses[1]) / 2e-6
        want[2] = want[2] if self.mode == "lstm" else f32(0)
        inputs = self.inputs + [i32(self.lengths)] * op.endswith("V3") + outputs + seeds
        inputs += [f32([])] + [i8([])] * op.endswith(("V2", "V3"))
        return Case(op, name, inputs, self.attrs, want=want)

    def conversions(self, version):
        counts = {"num_params_weights": len(self.matrices), "num_params_biases": len(self.biases)}
        attrs = self.attrs | (counts if version else {"num_params": len(self.biases)})
        parts, params = self.matrices + self.biases, [self.params]
        return [
            Case(f"CudnnRNN{op}{version}", self.mode, self.sizes + given, attrs, want=want)
            for op, given, want in [
                ("CanonicalToParams", parts, params),
                ("ParamsToCanonical", params, parts),
            ]
        ]


PROJECTED = Network("lstm", layers=2, directions=2, projection=2, lengths=(2, 3))
TYPES = {"T": DType.float32, "S": DType.int32}

CASES = [
    Case("LSTMBlockCell", "defaults", [X, *CELL]),
    Case("LSTMBlockCell", "clipped", [X, *CELL], CLIPPED),
    Case("LSTMBlockCell", "wrong_weights", [normal(2, 4), *CELL]),
    Case("LSTMBlockCellGrad", "peeping", [X, *CELL, *draw(*[STATE] * 8, method=uniform)], PEEPING),
    block("BlockLSTM", "clipped", 4, CLIPPED),
    # Past the length, TensorFlow fills in only the two states.
    block("BlockLSTM", "short", 2, {}, outputs=[1, 6]),
    block("BlockLSTM", "too_long", 5, {}),
    # TensorFlow differentiates this with the first version's order of gates, which is wrong.
    block("BlockLSTMV2", "defaults", 4, {}, gradient=False),
    block_grad("BlockLSTMGrad", "peeping", 4, PEEPING),
    block_grad("BlockLSTMGradV2", "short", 3, {"use_peephole": False}),
    Case("GRUBlockCell", "plain", GRU),
    Case("GRUBlockCellGrad", "plain", GRU + draw(*[STATE] * 4, method=uniform)),
    Network("gru", directions=2).forward("CudnnRNN", "gru"),
    Network("rnn_relu", layers=2).forward("CudnnRNNV2", "relu"),
    PROJECTED.forward("CudnnRNNV3", "projected"),
    Network("rnn_tanh").backward("CudnnRNNBackprop", "tanh"),
    Network("rnn_relu").backward("CudnnRNNBackpropV2", "relu"),
    Network("lstm", lengths=(1, 2)).backward("CudnnRNNBackpropV3", "lstm"),
    *Network("gru").conversions(""),
    *Network("lstm", projection=2).conversions("V2"),
    Case(
        "CudnnRNNParamsSize",
        "projected",
        PROJECTED.sizes,
        PROJECTED.attrs | TYPES,
        want=[i32([PROJECTED.params.size])],
    ),
]
