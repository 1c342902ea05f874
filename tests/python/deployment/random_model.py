import numpy as np

from deployment.support import f32, model


class RandomModel:
    """Layers on [4, width], some of which keep a split and some of which cannot."""

    def __init__(self, seed):
        self.random, self.nodes, self.weights = np.random.default_rng(seed), [], {}
        self.widths = {"x": 16}
        for _ in range(self.random.integers(3, 9)):
            self.add_layer()
        self.result = self.product(list(self.widths)[-1], 16)
        self.product(self.op("Tanh", self.product(self.result, 16)), 8)

    def proto(self):
        names = [self.result, list(self.widths)[-1]]
        outputs = ", ".join(f"float[4,{self.widths[name]}] {name}" for name in names)
        return model(f"(float[4,16] x) => ({outputs}) {{ {' '.join(self.nodes)} }}", **self.weights)

    def held(self, value):
        self.weights[name := f"w{len(self.weights)}"] = value
        return name

    def weight(self, *shape):
        return self.held(self.random.standard_normal(shape, f32) / f32(np.sqrt(shape[0])))

    def op(self, kind, *operands, width=None):
        name = f"v{len(self.nodes)}"
        self.nodes.append(f"{name} = {kind}({', '.join(operands)})")
        if width != 0:
            self.widths[name] = width or self.widths[operands[0]]
        return name

    def product(self, x, width):
        if self.random.random() < 0.5:
            return self.op("MatMul", x, self.weight(self.widths[x], width), width=width)
        return self.op(
            "Gemm<transB = 1, alpha = 0.5>", x, self.weight(width, self.widths[x]), self.weight(width), width=width
        )

    def shaped(self, x, *shape, width=0):
        return self.op("Reshape", x, self.held(np.array(shape)), width=width)

    def add_layer(self):
        x, other = list(self.widths)[-1], self.random.choice(list(self.widths))
        width, kind = self.widths[x], self.random.integers(10)
        if kind < 3:
            self.op("Tanh", self.product(x, int(self.random.choice([8, 12, 24, 32, 1024]))))
        elif kind == 3:
            self.op(
                self.random.choice(["Add", "Mul"]),
                x,
                other if self.widths[other] == width else self.product(other, width),
            )
        elif kind == 4:
            self.op(self.random.choice(["Softmax", "Softmax<axis = 0>", "LpNormalization"]), x)
        elif kind == 5:
            self.op("Concat<axis = 1>", x, other, width=width + self.widths[other])
        elif kind == 6 and width % 8 == 0:
            halves = (
                self.op(
                    "Slice", x, *(self.held(np.array([n])) for n in (start, start + width // 2, 1)), width=width // 2
                )
                for start in (0, width // 2)
            )
            self.op("Mul", *halves)
        elif kind == 7:
            heads = self.op("Softmax", self.shaped(x, 4, -1, 2), width=0)
            self.shaped(
                self.op("Transpose<perm = [0,2,1]>", heads, width=0) if self.random.random() < 0.5 else heads,
                4,
                -1,
                width=width,
            )
        else:
            image = self.op(
                "Conv<pads = [1,1]>", self.shaped(x, 4, -1, 4), self.weight(24, width // 4, 3), self.weight(24), width=0
            )
            image = self.op("Conv<group = 24>", self.op("Relu", image, width=0), self.weight(24, 1, 2), width=0)
            self.shaped(
                self.op("Conv", self.op("MaxPool<kernel_shape = [2]>", image, width=0), self.weight(8, 24, 1), width=0),
                4,
                -1,
                width=16,
            )
