"""The state of one random TensorFlow graph while steps are added to it."""

import contextlib
import math
import random

import numpy as np
import tensorflow.compat.v1 as tf

MAX_SIZE = 4000
STEPS = []


def step(weight=1):
    """Registers a function from a Grower to the float tensor that it adds."""

    def register(function):
        STEPS.extend([function] * weight)
        return function

    return register


class Grower:
    """Every tensor in `pool` is a float of known shape, which later steps may use."""

    def __init__(self, seed):
        self.random, self._arrays = random.Random(seed), np.random.default_rng(seed)
        self.graph = tf.get_default_graph()
        self.dtype = np.float64 if self.chance(0.15) else np.float32
        self.pool, self.counters, self.extras = [], [], []
        self.effects = []  # what the next stateful op must wait for
        self.draws = {}  # by placeholder name, a function that gives a value to feed
        self.reassignments = []
        self.depth = 0
        self.is_differentiable = True
        self.states = [self._variable(self.array([size])) for size in (1, 3)]

    def chance(self, probability):
        return self.random.random() < probability

    def one_of(self, *choices):
        return self.random.choice(choices)

    def between(self, low, high):
        return self.random.randint(low, high)

    def axis(self, x):
        return self.between(-len(x.shape), len(x.shape) - 1)

    def array(self, shape, low=-1.5, high=1.5):
        return np.asarray(self._arrays.uniform(low, high, shape), self.dtype)

    def whole_numbers(self, shape, low, high):
        return np.asarray(self._arrays.integers(low, high + 1, shape), np.int32)

    @contextlib.contextmanager
    def _outermost(self):
        with self.graph.as_default(), tf.control_dependencies(None):
            yield

    def _variable(self, value):
        with self._outermost():
            return tf.Variable(value)

    def fed(self, draw):
        sample = draw()
        with self._outermost():
            placeholder = tf.placeholder(sample.dtype, sample.shape)
        self.draws[placeholder.name] = draw
        return placeholder

    def given(self, draw):
        """A constant or a feed."""
        return self.fed(draw) if self.chance(0.4) else tf.constant(draw())

    def weight(self, shape, low=-1.5, high=1.5):
        """A constant, a feed, or a variable that changes only between runs."""
        if self.chance(0.45):
            return tf.constant(self.array(shape, low, high))
        if self.chance(0.25):
            return self.fed(lambda: self.array(shape, low, high))
        variable = self._variable(self.array(shape, low, high))
        with self._outermost():
            self.reassignments.append(variable.assign(self.array(shape, low, high)).op)
        return tf.convert_to_tensor(variable)

    def tensor(self, min_rank=0):
        """Recent tensors are likelier, which makes chains."""
        if self.chance(0.08):  # What follows from weights alone is computed ahead of time.
            return self.weight([self.between(1, 4) for _ in range(self.between(min_rank, 3))])
        fitting = [x for x in self.pool if len(x.shape) >= min_rank]
        if not fitting:
            shape = [self.between(1, 4) for _ in range(self.between(min_rank, 4))]
            self.pool.append(self.fed(lambda: self.array(shape)))
            return self.pool[-1]
        return fitting[-1] if self.chance(0.6) else self.random.choice(fitting)

    def shaped(self, shape):
        """Some tensor of the pool, repeated or cut to this shape."""
        x, size = self.tensor(), math.prod(shape)
        if x.shape == shape:
            return x
        flat = tf.reshape(x, [-1])
        if not flat.shape[0]:
            return self.fed(lambda: self.array(shape))
        return tf.reshape(tf.tile(flat, [-(-size // flat.shape[0])])[:size], shape)

    def partner(self, x):
        """A tensor that broadcasts against `x`."""
        shape = [1 if self.chance(0.3) else size for size in x.shape]
        shape = shape[self.between(0, len(shape)) :] if self.chance(0.5) else shape
        if self.chance(0.1) and len(x.shape) < 4:
            shape = [2, *[1] * (len(x.shape) - len(shape)), *shape]
        return self.shaped(shape) if self.chance(0.5) else self.weight(shape)

    def mask(self, x):
        """The threshold is arbitrary, so rounding is unlikely to decide the comparison."""
        return self.one_of(tf.greater, tf.less_equal)(x, self.array([], -0.6, 0.6))

    def index(self, count):
        """A scalar in [0, count): constant, fed, computed from data, or from a loop's counter."""
        if self.counters and self.chance(0.6):
            return self.one_of(*self.counters) % count
        if self.chance(0.3):
            return tf.reduce_sum(tf.cast(self.mask(self.tensor()), tf.int32)) % count
        return self.given(lambda: self.whole_numbers([], 0, count - 1))

    def keep(self, x):
        """Offers an intermediate result to later steps, now and then."""
        if self.chance(0.12):
            self.pool.insert(0, x)
        return x

    def grow(self, count):
        for _ in range(count):
            x = self.random.choice(STEPS)(self)
            assert x.shape.is_fully_defined(), x
            if not 0 < x.shape.num_elements() <= MAX_SIZE or len(x.shape) > 5:
                x = tf.reduce_sum(tf.tanh(x)) / max(1, x.shape.num_elements())
            self.pool.append(x)

    def nested(self, shapes, inputs=(), counter=None):
        """The results of a branch or a loop's body."""
        outer = self.pool, self.counters, self.effects
        self.pool = [*self.pool, *inputs]
        self.counters = [*self.counters, *([] if counter is None else [counter])]
        self.effects = [] if counter is None else [tf.identity(counter)]
        self.depth += 1
        self.grow(self.between(0, 3))
        results = [self.shaped(shape) for shape in shapes]
        effects = self.effects
        self.depth -= 1
        self.pool, self.counters, self.effects = outer
        return results, effects
