from math import inf

from tests.ops.dsl import Case, bf16, f32, i32, i64, normal, uniform

DENSE, SPARSE = "SoftmaxCrossEntropyWithLogits", "SparseSoftmaxCrossEntropyWithLogits"

CASES = [
    Case("Softmax", "large_and_masked", [f32([[1000, 1001, 999], [-inf, 0, 1]])]),
    Case("Softmax", "bfloat16", [bf16(normal(2, 1, 3))]),
    Case("Softmax", "no_classes", [normal(2, 0)]),
    Case("LogSoftmax", "large", [f32([[1000, 1001, 800]])]),
    Case(DENSE, "labels_not_normalised", [normal(2, 3), uniform(2, 3)]),
    # TensorFlow's gradient does not undo the broadcast.
    Case(DENSE, "broadcast", [normal(2, 3), f32([[0, 1, 0]])], gradient=False),
    Case(SPARSE, "masked_class", [f32([[-inf, 1, 2], [3, 1, 0]]), i64([1, 0])]),
    Case(SPARSE, "negative_label", [normal(2, 3), i32([0, -1])]),
]
