"""Workloads for `func`, which are timed on request and are not among the eleven."""

from typing import Any

from benchmarks import models
from benchmarks.context import Context, Tensor
from benchmarks.workloads import Workload


def per_sample(context: Context) -> Workload:
    func, nn = context.library.func, context.library.nn
    batch = context.size(64)
    layers = [nn.Conv2d(1, 8, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(8, 16, 3), nn.ReLU()]
    model = nn.Sequential(*layers, nn.MaxPool2d(2), nn.Flatten(), nn.Linear(400, 10))
    weights = {name: x.detach() for name, x in context.initialize(model).named_parameters()}
    images, labels = context.normal(batch, 1, 28, 28), context.labels(batch, classes=10)

    def loss(weights: Any, image: Tensor, label: Tensor) -> Tensor:
        scores = func.functional_call(model, weights, (image.unsqueeze(0),))
        return nn.functional.cross_entropy(scores, label.unsqueeze(0))

    run = context.compile(func.vmap(func.grad(loss), in_dims=(None, 0, 0)))
    return Workload(
        f"gradients of a CNN, {batch} x 28 x 28", lambda: run(weights, images, labels)["0.weight"]
    )


def ensemble(context: Context) -> Workload:
    library, batch, width = context.library, context.size(64), context.size(128)
    members = [
        context.initialize(models.mlp(library, [784, width, width, 10], library.nn.ReLU))
        for _ in range(10)
    ]
    weights = {name: x.detach() for name, x in library.func.stack_module_state(members)[0].items()}
    inputs = context.normal(batch, 784)

    def predict(weights: Any, inputs: Tensor) -> Tensor:
        return library.func.functional_call(members[0], weights, (inputs,))

    run = context.compile(library.vmap(predict, in_dims=(0, None)))
    return Workload(
        f"10 MLPs of width {width}, batch {batch}",
        lambda: run(weights, inputs),
        multiply_adds=10 * batch * width * (784 + width + 10),
    )


def hessian(context: Context) -> Workload:
    count = context.size(100)
    point, mixing = context.normal(count), context.normal(count, count, std=count**-0.5)

    def energy(x: Tensor) -> Tensor:
        return (mixing @ x).tanh().square().sum() + x.logsumexp(0)

    run = context.compile(context.library.func.hessian(energy))
    return Workload(f"{count} x {count}", lambda: run(point))


TRANSFORMS = {build.__name__: build for build in (per_sample, ensemble, hessian)}
