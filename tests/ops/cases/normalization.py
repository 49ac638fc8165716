from tests.ops.dsl import Case, Op, const, f16, f32, normal, uniform

X, GRAD = normal(2, 3, 3, 3), normal(2, 3, 3, 3, seed=1)
SCALE, OFFSET, MEAN = (normal(3, seed=n) for n in range(3))
VARIANCE = uniform(3, low=0.5)
STATISTICS = [SCALE, OFFSET, MEAN, VARIANCE]
INFERENCE = {"is_training": False, "epsilon": 0.01}
FIRST = {"data_format": "NCHW"}
OWN = [const(X.mean((0, 1, 2))), const(X.var((0, 1, 2)))]
RESPONSE = {"depth_radius": 1, "bias": 1.5, "alpha": 0.7, "beta": 0.75}


def batch_norm(op, name, inputs, attrs=None, **options):
    # The other outputs are scratch space.
    return Case(op, name, inputs, attrs or {}, outputs=[0, 1, 2], **options)


def global_norm(op, inputs, scales):
    attrs = {"variance_epsilon": 0.01, "scale_after_normalization": scales}
    return Case(op, "scaled" if scales else "unscaled", inputs, attrs)


CASES = [
    batch_norm("FusedBatchNorm", "inference", [X, *STATISTICS], INFERENCE | FIRST),
    batch_norm("FusedBatchNormV2", "half", [f16(X), SCALE, OFFSET, f32([]), f32([])]),
    batch_norm("FusedBatchNormV3", "running", [X, *STATISTICS], {"exponential_avg_factor": 0.25}),
    batch_norm("FusedBatchNormV3", "volume", [X[None], *STATISTICS], {"data_format": "NDHWC"}),
    batch_norm("FusedBatchNormV3", "empty", [X[:0], *STATISTICS], INFERENCE),
    batch_norm("FusedBatchNormV3", "wrong_size", [X[..., :1], *STATISTICS], INFERENCE),
    batch_norm("FusedBatchNormGrad", "inference", [GRAD, X, SCALE, MEAN, VARIANCE], INFERENCE),
    # TensorFlow's second derivative of an empty batch is 0 / 0.
    batch_norm("FusedBatchNormGradV2", "empty", [X[:0], X[:0], *STATISTICS[1:]], gradient=False),
    batch_norm("FusedBatchNormGradV3", "training", [GRAD, X, SCALE, *OWN, f32([])]),
    *[
        global_norm(op, [X, MEAN, VARIANCE, *rest], scales)
        for op, rest in [
            ("BatchNormWithGlobalNormalization", [OFFSET, SCALE]),
            ("BatchNormWithGlobalNormalizationGrad", [SCALE, GRAD]),
        ]
        for scales in (True, False)
    ],
    Case("LRN", "narrow", [normal(2, 2, 2, 6)], RESPONSE),
    Case("LRN", "wider_than_the_channels", [X]),
    Case("LRNGrad", "narrow", [GRAD, X, Op("LRN", [const(X)], RESPONSE)], RESPONSE),
]
