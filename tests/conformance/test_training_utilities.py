"""Checkpointing, normalised weights and `once_differentiable`, beside PyTorch."""

import numpy as np
import pytest
import torch
import torch.utils.checkpoint

import workbench as wb

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


def values(lib, *shape, seed=0):
    return lib.tensor(np.random.default_rng(seed).standard_normal(shape).astype("float32"))


def seeded(lib, module):
    state = module.state_dict()
    module.load_state_dict(
        {key: values(lib, *each.shape, seed=at) for at, (key, each) in enumerate(state.items())}
    )
    return module


def assert_agree(program):
    ours, theirs = program(wb), program(torch)
    assert len(ours) == len(theirs)
    for one, other in zip(ours, theirs, strict=True):
        if isinstance(other, torch.Tensor):
            assert one.shape == other.shape
            np.testing.assert_allclose(one.detach(), other.detach().numpy(), rtol=1e-4, atol=1e-4)
        else:
            assert one == other


@pytest.mark.parametrize("use_reentrant", [False, True])
@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize("segments", [None, 2])
def test_checkpoint(use_reentrant, requires_grad, segments):
    def program(lib):
        nn, tools, calls = lib.nn, lib.utils.checkpoint, []
        model = seeded(lib, nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 2), nn.Tanh()))
        model[0].register_forward_pre_hook(lambda *_: calls.append(1))
        x = values(lib, 2, 3).requires_grad_(requires_grad)
        if segments:
            y = tools.checkpoint_sequential(model, segments, x, use_reentrant=use_reentrant)
        else:
            y = tools.checkpoint(model, x, use_reentrant=use_reentrant)
        if y.requires_grad:
            y.sum().backward()
        return [y, y.requires_grad, len(calls), x.grad, *[p.grad for p in model.parameters()]]

    assert_agree(program)


def test_nested_checkpoints_and_second_derivatives():
    def program(lib):
        def kept(function, *args, **kwargs):
            return lib.utils.checkpoint.checkpoint(function, *args, use_reentrant=False, **kwargs)

        x = values(lib, 3).requires_grad_()
        y = kept(lambda x, scale: {"y": kept(lib.tanh, x * x) * x * scale}, x, scale=2)["y"]
        (slope,) = lib.autograd.grad(y.sum(), x, create_graph=True)
        return [slope, *lib.autograd.grad(slope.sum(), x)]

    assert_agree(program)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("weight_norm", {}),
        ("weight_norm", {"dim": 1}),
        ("weight_norm", {"dim": None}),
        ("weight_norm", {"name": "bias"}),
        ("spectral_norm", {}),
        ("spectral_norm", {"n_power_iterations": 3, "dim": 2}),
    ],
)
@pytest.mark.parametrize("layer", ["Conv1d", "ConvTranspose1d"])
def test_normalised_weights(kind, options, layer):
    def program(lib):
        model = getattr(lib.nn.utils, kind)(getattr(lib.nn, layer)(2, 3, 2), **options)
        x = values(lib, 1, 2, 4)
        (seeded(lib, model)(x) * model(x)).sum().backward()
        seen = [list(model.state_dict()), *[p.grad for p in model.parameters()], model.eval()(x)]
        getattr(lib.nn.utils, f"remove_{kind}")(model, options.get("name", "weight"))
        return [*seen, list(model.state_dict()), model(x)]

    assert_agree(program)


def test_once_differentiable():
    def program(lib):
        class Square(lib.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                ctx.save_for_backward(x)
                return x * x

            @staticmethod
            @lib.autograd.function.once_differentiable
            def backward(ctx, grad):
                return lib.tensor(2 * ctx.saved_tensors[0].detach().numpy()) * grad

        x = values(lib, 3).requires_grad_()
        (slope,) = lib.autograd.grad(Square.apply(x).tanh().sum(), x, create_graph=True)
        with pytest.raises(RuntimeError, match="once_differentiable"):
            slope.sum().backward()
        return [slope]

    assert_agree(program)
