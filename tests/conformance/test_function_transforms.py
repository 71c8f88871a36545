"""The transforms against PyTorch's: one program, run in both libraries."""

import itertools
import os

import numpy as np
import pytest

import workbench as wb

torch = pytest.importorskip("torch")

IS_FULL = os.environ.get("WORKBENCH_FULL") == "1"


def values(library, *shape, seed=0):
    return library.tensor(np.random.default_rng([seed, *shape]).uniform(0.5, 1.5, shape))


def same(program):
    ours, theirs = program(wb), program(torch)
    ours, structure = wb.utils._pytree.tree_flatten(ours)
    for mine, other in zip(ours, structure.flatten_up_to(theirs), strict=True):
        assert (mine.shape, mine.requires_grad) == (other.shape, other.requires_grad)
        np.testing.assert_allclose(mine.detach().numpy(), other.detach().numpy(), 1e-8, 1e-10)


def busy(library, x):
    """From a vector of 3 to another, through views, writes, products, rows and LAPACK."""
    y = x.exp()
    y = y * 1
    y[1:].mul_(x[:2])
    matrix = library.outer(x, y) + 3 * library.eye(3, dtype=x.dtype)
    z = library.linalg.inv(matrix) @ x.sin()
    return library.cat([z[:1], z[1:].flip(0)]).cumsum(0) * x.sum()


def wrap(library, transform, f):
    """Each keeps the function one from a vector of 3 to another."""
    func, weights = library.func, values(library, 3, seed=5)
    return {
        "grad": lambda x: func.grad(lambda x: (f(x) * weights).sum())(x),
        "jvp": lambda x: func.jvp(f, (x,), (x.sin(),))[1],
        "vmap": lambda x: func.vmap(f)(library.stack([x, x * weights])).prod(0),
        "closure": lambda x: func.vmap(lambda w: f(x * w) * x)(library.stack([weights] * 2)).sum(0),
    }[transform]


TRANSFORMS = ("grad", "jvp", "vmap", "closure")
NESTS = [*itertools.product(TRANSFORMS, repeat=2), *itertools.product(TRANSFORMS[:3], repeat=3)]


@pytest.mark.parametrize("nest", NESTS, ids="-".join)
def test_transforms_nest_in_any_order(nest):
    def program(library):
        def f(x):
            return busy(library, x) if IS_FULL or len(nest) == 2 else x.exp() * x.sum()

        for transform in reversed(nest):
            f = wrap(library, transform, f)
        x = values(library, 3).requires_grad_(len(nest) == 2)
        y = f(x)
        return (y, *library.autograd.grad(y.square().sum(), x)) if x.requires_grad else y

    same(program)


@pytest.mark.parametrize("name", ["jacrev", "jacfwd", "hessian"])
@pytest.mark.parametrize("argnums", [0, 1, (1, 0)])
def test_jacobians_of_pytrees(name, argnums):
    def program(library):
        def f(p, x):
            return {"a": (p["w"] @ x).tanh() + p["b"][0], "s": (x**3).sum(), "c": x.detach()}

        p = {"w": values(library, 2, 3), "b": [values(library, 2)]}
        return getattr(library.func, name)(f, argnums)(p, values(library, 3))

    same(program)


def test_aux_and_values():
    def program(library):
        func, x = library.func, values(library, 3)

        def f(x, scale=1):
            return (x.sin() * scale).sum(), {"twice": 2 * x}

        output, pull_back, aux = func.vjp(f, x, has_aux=True)
        value, push_forward = func.linearize(lambda x: x.sin() * x.sum(), x)
        return [
            func.grad(f, has_aux=True)(x, scale=3),
            func.grad_and_value(f, has_aux=True)(x),
            func.jvp(f, (x,), (x,), has_aux=True),
            func.jacrev(f, has_aux=True)(x),
            func.jacfwd(f, has_aux=True)(x),
            func.jacrev(library.sin, chunk_size=2)(x),
            (output, pull_back(output), pull_back(2 * output), aux),
            (value, push_forward(x), push_forward(x.cos())),
        ]

    same(program)


@pytest.mark.parametrize("chunk_size", [None, 1, 3])
def test_in_dims_and_out_dims(chunk_size):
    def program(library):
        def f(p, y, number, *, shift):
            return {"a": p["w"] @ y + p["b"], "b": [y * number + shift, p["b"]]}

        p = {"w": values(library, 2, 3, 4), "b": values(library, 2)}
        in_dims, out_dims = ({"w": -1, "b": None}, 0, None), {"a": 1, "b": [-1, 0]}
        mapped = library.vmap(f, in_dims, out_dims, chunk_size=chunk_size)
        return mapped(p, values(library, 4, 3), 2, shift=values(library, 3))

    same(program)


def test_no_grad():
    def program(library):
        func, x = library.func, values(library, 3).requires_grad_()

        def f(x):
            with library.no_grad():
                c = x**2
            return (x * c + x.detach() * x).sum()

        with library.no_grad():
            outside = func.grad(f)(x), func.jvp(f, (x,), (x,))[1], library.vmap(library.sin)(x)
        return outside, func.grad(f)(x), func.jvp(f, (x,), (x,))

    same(program)


def network(library):
    nn = library.nn
    layers = nn.Conv2d(2, 4, 3, padding=1), nn.GroupNorm(2, 4), nn.Tanh(), nn.MaxPool2d(2)
    model = nn.Sequential(*layers, nn.Conv2d(4, 2, 2, 2, groups=2), nn.Flatten(), nn.Linear(2, 3))
    for seed, parameter in enumerate(model.double().parameters()):
        parameter.data = values(library, *parameter.shape, seed=seed) - 1
    return model


def test_per_sample_gradients():
    def program(library):
        func, model = library.func, network(library)

        def loss(parameters, x, y):
            scores = func.functional_call(model, parameters, (x[None],))
            return library.nn.functional.cross_entropy(scores, y[None])

        parameters = {name: each.detach() for name, each in model.named_parameters()}
        x, y = values(library, 5, 2, 4, 4), library.tensor([0, 2, 1, 1, 0])
        product = func.jvp(lambda p: func.grad(loss)(p, x[0], y[0]), (parameters,), (parameters,))
        return func.vmap(func.grad(loss), (None, 0, 0))(parameters, x, y), product

    same(program)


def test_training_an_ensemble_and_shared_weights():
    def program(library):
        func, models = library.func, [network(library) for _ in range(3)]
        models[1][0].weight.data *= 2
        state, x = func.stack_module_state(models), values(library, 5, 2, 4, 4)
        scores = func.vmap(lambda *s: func.functional_call(models[0], s, x))(*state)
        scores.square().sum().backward()
        library.vmap(models[1])(x[:, None]).square().sum().backward()
        grads = [each.grad for each in (*state[0].values(), *models[1].parameters())]
        return scores, grads

    same(program)


def test_dual_tensors():
    def program(library):
        forward_ad, x = library.autograd.forward_ad, values(library, 3).requires_grad_()
        with forward_ad.dual_level():
            dual = forward_ad.make_dual(x, values(library, 3, seed=1))
            y = library.zeros(2, 3, dtype=x.dtype)
            row = y[1]
            y[:, 1:] = dual[:2].sin()
            y += busy(library, dual)
            (gradient,) = library.autograd.grad((dual**3).sum(), dual)
            copies = x, dual.detach(), dual.data, (dual * 2).detach_(), library.tensor(dual)
            assert all(forward_ad.unpack_dual(each).tangent is None for each in copies)
            found = tuple(forward_ad.unpack_dual(row)), forward_ad.unpack_dual(gradient).tangent
        assert forward_ad.unpack_dual(y).tangent is None
        return found

    with pytest.warns(UserWarning, match="copy construct"):
        same(program)


def test_custom_functions():
    def program(library):
        class Cube(library.autograd.Function):
            """Its derivatives are wrong on purpose, each in its own way."""

            generate_vmap_rule = True

            @staticmethod
            def forward(x, scale):
                return x**3 * scale

            @staticmethod
            def setup_context(ctx, inputs, output):
                ctx.save_for_backward(inputs[0])
                ctx.save_for_forward(inputs[0])

            @staticmethod
            def backward(ctx, grad):
                return grad * ctx.saved_tensors[0].sin(), None

            @staticmethod
            def jvp(ctx, tangent, _):
                return tangent * ctx.saved_tensors[0].cos()

        class InNumPy(library.autograd.Function):
            @staticmethod
            def forward(x):
                return library.tensor(np.exp(x.detach().numpy()))

            @staticmethod
            def setup_context(ctx, inputs, output):
                ctx.save_for_backward(output)

            @staticmethod
            def backward(ctx, grad):
                return grad * ctx.saved_tensors[0]

            @staticmethod
            def vmap(info, in_dims, x):
                assert info.batch_size == x.shape[in_dims[0]]
                return InNumPy.apply(x), in_dims[0]

        func, x = library.func, values(library, 2, 3)
        transforms = func.jacrev, func.jacfwd, func.hessian
        found = [func.vmap(each(lambda x: Cube.apply(x, 2)))(x) for each in transforms]
        return found, func.vmap(func.vmap(func.grad(InNumPy.apply)))(x)

    same(program)
