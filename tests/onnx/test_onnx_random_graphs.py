"""Random small graphs mean the same after conversion. The oracle is the runtime on the original."""

import random
import re
from collections import Counter

import numpy as np
import onnx
import onnxruntime
from graphs import DIALECTS, SPELLINGS, build, normal, options

import ogive.onnx

WIDTHS = (32, 32, 64, 8)
ACTIVATIONS = [body for _, body in SPELLINGS if "b32" not in body] + [
    "y = Relu(x)",
    "y = Max(#0, x, #-1)",
    "a = Mul(x, #0.125); y = Max(x, a)",
    "y = Clip(x, #0)",
    "y = Elu<alpha=0.5>(x)",
    "y = LeakyRelu(x)",
    "y = Tanh(x)",
    "y = Sigmoid(x)",
]
OTHERS = [
    "y = Max(x)",
    "y = Sum(x, x, #1)",
    "y = Min(x, #6, #7)",
    "y = Mean(x, #0)",
    'y = Clip(x, "", #1)',
    "y = Softmax(x)",
    "y = Mul(x, #0.25)",
    "y = HardSwish(x)",
    "y = Identity(x)",
    "a = Cast<to=11>(x); b = Neg(a); y = Cast<to=1>(b)",
    "s = Shape(x); y = Reshape(x, s)",
    "a = Transpose(x); y = Transpose(a)",
    "a = Gelu(x); y = Mul(a, #1.001)",
    "a = Mul(x, #1.5); b = Erf(a); y = Mul(b, x)",
]
#: After an activation, each keeps the result away from zero.
GUARDS = ["y = Add(x, #1e-12)", "y = Sub(x, #1e-30)", "y = Sum(#1e-20, x)", "y = Max(x, #1e-10)"]


class Graph:
    """It grows by random steps. Each takes a tensor and its width, and gives another."""

    def __init__(self, seed):
        self.random, self.seed = random.Random(seed), seed
        self.lines, self.arrays, self.flags = [], {}, []
        self.tensors = [("x", 32), ("z", 32)]
        steps = [self.layer, self.activation, self.block, self.product, self.guard, self.other]
        for step in self.random.choices([*steps, self.branch, self.split], k=self.pick(2, 4, 7)):
            self.tensors.append(step(*self.pick(*self.tensors, *self.tensors[-1:] * 6)))

    def pick(self, *choices):
        return self.random.choice(choices)

    def constant(self, *shape):
        name = f"c{len(self.arrays)}"
        self.arrays[name] = normal(*shape, seed=len(self.arrays)) / np.float32(shape[0] ** 0.5)
        return name

    def add(self, body, x, width, hidden=""):
        """Gives the names in `body` a number. Now and then something else reads one of them."""
        number, names = len(self.lines), set(re.findall(r"\b(\w+)(?:, \w+)? = ", body))
        renamed = {name: f"{name}_{number}" for name in names} | {"x": x}
        self.lines.append(re.sub(r"\b\w+\b", lambda word: renamed.get(word[0], word[0]), body))
        if self.random.random() < 0.05:
            self.flags.append(renamed[self.pick(*sorted(names - set(hidden)))])
        return renamed["y"], width

    def layer(self, x, width, outputs=None):
        outputs = outputs or self.pick(*WIDTHS)
        weight, turned = self.constant(width, outputs), self.constant(outputs, width)
        products = f"y = MatMul(x, {weight})", f"w = Transpose({turned}); y = MatMul(x, w)"
        y, _ = self.add(self.pick(*products), x, outputs)
        for _ in range(self.pick(0, 0, 1, 1, 2)):
            bias = self.constant(*self.pick((outputs,), (outputs,), (1, 1, outputs), (1,)))
            y, _ = self.add(self.pick(f"y = Add(x, {bias})", f"y = Add({bias}, x)"), y, outputs)
        return y, outputs

    def activation(self, x, width):
        biased = f"y = com.microsoft.{self.pick('Bias', 'Fast')}Gelu(x, {self.constant(width)})"
        return self.add(self.pick(*ACTIVATIONS, biased, biased), x, width)

    def block(self, x, width):
        hidden = self.activation(*self.layer(x, width, 64))
        if self.pick(True, False):
            hidden = self.add(f"y = Mul({self.layer(x, width, 64)[0]}, x)", *hidden)
        return self.layer(*hidden)

    def product(self, x, width):
        other = self.pick(*(name for name, features in self.tensors if features == width))
        body = f"y = {self.pick('Mul', 'Mul', 'Add')}(x, {other})"
        return self.add(body, *self.activation(x, width))

    def guard(self, x, width):
        hidden = self.activation(*self.pick((x, width), self.layer(x, width)))
        y, width = self.add(self.pick(*GUARDS), *hidden)
        self.flags.append(self.add("a = Reciprocal(x); y = IsInf(a)", y, width, hidden="a")[0])
        return y, width

    def other(self, x, width):
        return self.add(self.pick(*OTHERS), x, width)

    def split(self, x, width):
        body = "a, half = Split<axis=-1, num_outputs=2>(x); g = Gelu(a); y = Mul(g, half)"
        return self.add(body.replace("half", f"half{len(self.lines)}"), x, width // 2)

    def branch(self, x, width):
        first, second = (self.constant(width, width) for _ in range(2))
        body = (
            f"y = If(c) <then_branch=one () => (t) {{ h = MatMul(x, {first}) t = Gelu(h) }}, "
            f"else_branch=two () => (e) {{ h = Mish(x) e = MatMul(h, {second}) }}>"
        )
        return self.add(body, x, width, hidden="hte")

    def model(self):
        axes = self.pick("B, T, 32", "B, T, 32", "?, ?, 32", "-1, -1, 32", "")
        outputs = ", ".join(dict.fromkeys([self.tensors[-1][0], *self.flags]))
        inputs = f"float[{axes}] x, float[{axes}] z, bool c"
        model = build(";".join(self.lines), inputs, outputs, **self.arrays)
        for name in self.random.sample(sorted(DIALECTS), self.pick(0, 0, 1, 2)):
            DIALECTS[name](model)
        return model


def results(path, feeds):
    settings = options()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    settings.enable_mem_reuse = False  # it takes axes of one name to be equal
    session = ogive.onnx.session(path, settings)
    return [session.run(None, feed) for feed in feeds]


def check(seed, folder):
    """Returns how many of each operator were put in."""
    onnx.save(Graph(seed).model(), original := folder / "in.onnx")
    if seed % 4 == 3:  # as the runtime's optimizer leaves it
        settings = options()
        settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        settings.optimized_model_filepath = str(folder / "optimized.onnx")
        onnxruntime.InferenceSession(original, settings)
        original = settings.optimized_model_filepath
    x, z, c = normal(2, 5, 32, seed=seed), normal(2, 5, 32), np.array(seed % 2 == 0)
    pairs = (x, z), (x[:, :1], z), (0 * x, 0 * z), (x[:0], z[:0]), (12 * x, z)
    feeds = [{"x": x, "z": z, "c": c} for x, z in pairs]
    dues, found = results(original, feeds), Counter()
    for settings, bound in (
        ({"layers": "all"}, 2e-5),
        ({"layers": ("none", "blocks")[seed % 2]}, 2e-5),
        ({"int8": True}, 0.1),
    ):
        try:
            report = ogive.onnx.convert(original, folder / "out.onnx", **settings)
        except ValueError as error:
            if "no linear layer" in str(error) and "int8" in settings:
                continue
            raise
        found.update(operator for operator, *_ in report.put_in)
        for run, (gots, due) in enumerate(zip(results(report.target, feeds), dues, strict=True)):
            for got, want in zip(gots, due, strict=True):
                assert (got.shape, got.dtype) == (want.shape, want.dtype)
                if want.dtype == bool:
                    assert np.array_equal(got, want), (seed, settings, run)
                elif run < 4 or "int8" not in settings:
                    size = np.linalg.norm(want) + 0.1 * want.size**0.5
                    assert np.linalg.norm(got - want) <= bound * size, (seed, settings, run)
    return found


def test_a_converted_graph_gives_the_originals_results(tmp_path):
    found = sum((check(seed, tmp_path) for seed in range(100)), Counter())
    assert set(found) == {"Activation", "Gated", "Linear", "FeedForward", "FeedForward, gated"}
