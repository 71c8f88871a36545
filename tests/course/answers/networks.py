import math

import workbench as wb
from workbench import nn


def counted(x, layers, bends=lambda index, last: index < last):
    for index, (W, b) in enumerate(layers):
        x = wb.addmm(b, x, W)
        if bends(index, len(layers) - 1):
            x = x.clamp(min=0)
    return x


def recursive(x, layers):
    (W, b), *rest = layers
    z = x @ W + b
    return recursive(z * (z > 0), rest) if rest else z


def batch_norm(share=0.1, correction=0, keeps=wb.Tensor.detach, uses=lambda x: x, modes=True):
    class Norm(nn.Module):
        def __init__(self, units):
            super().__init__()
            self.register_buffer("mean", wb.zeros(units))
            self.register_buffer("variance", wb.ones(units))

        def forward(self, z):
            if modes and not self.training:
                return (z - self.mean) * (self.variance + 1e-5).rsqrt()
            variance, mean = wb.var_mean(z, 0, correction=correction)
            self.mean = (1 - share) * self.mean + share * keeps(mean)
            self.variance = (1 - share) * self.variance + share * keeps(variance)
            return (z - uses(mean)) * (uses(variance) + 1e-5).rsqrt()

    return Norm


class InPlace(batch_norm()):
    def forward(self, z):
        centred = z - (z.mean(0) if self.training else self.mean)
        variance = centred.square().mean(0) if self.training else self.variance
        if self.training:
            self.mean.lerp_(z.detach().mean(0), 0.1)
            self.variance.lerp_(variance.detach(), 0.1)
        return centred / (variance + 1e-5) ** 0.5


RIGHT = {
    "mlp": [counted, recursive],
    "leaky_weights": [
        lambda m, n, a: wb.empty(m, n).normal_(0, (m * (1 + a * a) / 2) ** -0.5),
        lambda m, n, a: (2 * wb.rand(m, n) - 1) * math.sqrt(6 / m / (1 + a * a)),
    ],
    "BatchNorm": [batch_norm(), InPlace],
}
WRONG = {
    "mlp": [
        (lambda x, layers: counted(x, layers, lambda index, last: True), "last layer"),
        (lambda x, layers: counted(x, layers, lambda index, last: False), "values"),
        (lambda x, layers: counted(x, layers, lambda index, last: index == 0), "values"),
        (lambda x, layers: counted(x, layers).detach(), "missing"),
    ],
    "leaky_weights": [
        (lambda m, n, a: wb.randn(m, n) * math.sqrt(2 / m), "slope 0.5"),
        (lambda m, n, a: wb.randn(m, n) * math.sqrt(2 / m / (1 + a)), "slope 0.5"),
        (lambda m, n, a: wb.randn(m, n) * math.sqrt(2 / n / (1 + a * a)), "multiply"),
        (lambda m, n, a: wb.randn(m, n) * 2 / m / (1 + a * a), "multiply"),
        (lambda m, n, a: wb.rand(m, n) * math.sqrt(2 / m / (1 + a * a)), "mean"),
        (lambda m, n, a: wb.randn(n, m) * math.sqrt(2 / m / (1 + a * a)), "shape"),
    ],
    "BatchNorm": [
        (batch_norm(share=0.9), "`self.mean` after batch 1"),
        (batch_norm(correction=1), "output for batch 1"),
        (batch_norm(keeps=lambda x: x), "holds on to the graph"),
        (batch_norm(uses=wb.Tensor.detach), "gradient"),
        (batch_norm(modes=False), "eval mode"),
    ],
}
