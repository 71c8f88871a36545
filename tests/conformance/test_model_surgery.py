"""Parametrizations, pruning, fusion, weight averaging and hooks on `grad_fn`, against PyTorch."""

import copy
import io

import numpy as np
import pytest

pytest.importorskip("torch")

import torch
import torch.nn.utils.prune

import workbench as wb


def values(library, *shape, seed=0):
    return library.tensor(np.random.default_rng(seed).normal(size=shape))


def filled(library, module):
    module.double()
    for seed, each in enumerate(module.parameters()):
        each.data = values(library, *each.shape, seed=seed + 1)
    return module


def plain(value):
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    return wb.tensor(value.detach().numpy()) if hasattr(value, "detach") else value


def agree(scenario, **tolerances):
    wb.testing.assert_close(plain(scenario(wb)), plain(scenario(torch)), **tolerances)


def trained(library, layer, steps=2):
    optimizer = library.optim.SGD(layer.parameters(), 0.05)
    for _ in range(steps):
        optimizer.zero_grad()
        layer(values(library, 5, layer.in_features)).sin().sum().backward()
        optimizer.step()
    return [layer.weight, dict(layer.state_dict())]


def test_a_chain_of_parametrizations():
    def scenario(library):
        P = library.nn.utils.parametrize

        class Skew(library.nn.Module):
            def forward(self, x):
                return x.triu(1) - x.triu(1).T

            def right_inverse(self, x):
                return x.triu(1)

        layer = filled(library, library.nn.Linear(3, 3))
        weight = layer.weight
        P.register_parametrization(layer, "weight", Skew())
        layer.weight = values(library, 3, 3)
        P.register_parametrization(layer, "weight", library.nn.Tanh())
        P.register_parametrization(layer, "bias", library.nn.Softplus())
        assert type(layer).__name__ == "ParametrizedLinear"
        with P.cached():
            assert layer.weight is layer.weight
        with pytest.raises(RuntimeError, match="right_inverse"):
            layer.weight = values(library, 3, 3)
        with pytest.raises(RuntimeError, match="state_dict"):
            library.save(layer, io.BytesIO())
        twin, results = copy.deepcopy(layer), trained(library, layer)
        results = [plain(results), twin.weight]
        P.remove_parametrizations(layer, "weight")
        P.remove_parametrizations(layer, "bias", leave_parametrized=False)
        assert type(layer) is library.nn.Linear and layer.weight is weight
        return [results, dict(layer.state_dict())]

    agree(scenario)


def test_a_parametrization_that_changes_the_shape_is_refused():
    layer = wb.nn.Linear(3, 2)
    with pytest.raises(ValueError, match="unsafe=True"):
        wb.nn.utils.parametrize.register_parametrization(layer, "weight", wb.nn.Flatten(0))
    assert list(layer.state_dict()) == ["weight", "bias"]


@pytest.mark.parametrize("shape", [(3, 3), (2, 4), (4, 2)])
@pytest.mark.parametrize("kind", ["matrix_exp", "cayley", "householder"])
@pytest.mark.parametrize("has_base", [False, True])
def test_orthogonal(shape, kind, has_base):
    def scenario(library):
        layer = filled(library, library.nn.Linear(*shape))
        library.nn.utils.parametrizations.orthogonal(
            layer, "weight", kind, use_trivialization=has_base
        )
        start = layer.weight
        if has_base:  # Its further columns are random.
            base = np.linalg.qr(values(library, max(shape), max(shape)).numpy())[0]
            layer.parametrizations.weight[0].base = library.tensor(base)
        return [start, trained(library, layer)]

    agree(scenario)


@pytest.mark.parametrize("dim", [0, 1, None])
def test_weight_norm_loads_the_older_keys(dim):
    def scenario(library):
        layer = library.nn.utils.parametrizations.weight_norm(
            library.nn.Linear(3, 2).double(), dim=dim
        )
        older = wb.nn.utils.weight_norm(filled(wb, wb.nn.Linear(3, 2)), dim=dim).state_dict()
        layer.load_state_dict({key: library.tensor(x.numpy()) for key, x in older.items()})
        return trained(library, layer)

    agree(scenario)


def test_spectral_norm():
    def scenario(library):
        layer = filled(library, library.nn.Linear(3, 2))
        library.nn.utils.parametrizations.spectral_norm(layer, n_power_iterations=30)
        return [trained(library, layer)[0], list(map(len, layer.state_dict()))]

    agree(scenario)


def test_a_compiled_call_follows_surgery():
    layer, x, utils = wb.nn.Linear(3, 3), wb.randn(2, 3), wb.nn.utils
    forward = wb.compile(lambda x: layer(x))
    for change in (
        lambda: utils.parametrizations.weight_norm(layer),
        lambda: utils.parametrize.register_parametrization(layer, "weight", wb.nn.Tanh()),
        lambda: setattr(layer.parametrizations.weight.original0, "data", wb.ones(3, 1)),
        lambda: utils.parametrize.remove_parametrizations(layer, "weight"),
        lambda: utils.prune.l1_unstructured(layer, "weight", 3),
        lambda: utils.prune.l1_unstructured(layer, "weight", 3),
    ):
        change()
        for _ in range(3):
            wb.testing.assert_close(forward(x), layer(x))
        if utils.parametrize.is_parametrized(layer):
            assert forward.explain().skips_python


def test_pruning_again_and_again():
    def scenario(library):
        prune = library.nn.utils.prune
        layer, other = (filled(library, library.nn.Linear(6, n)) for n in (5, 2))
        prune.l1_unstructured(layer, "weight", 0.2)
        prune.ln_structured(layer, "weight", 1, n=2, dim=0)
        prune.ln_structured(layer, "weight", 0.34, n=1, dim=-1)
        prune.l1_unstructured(layer, "bias", 2, importance_scores=values(library, 5))
        prune.global_unstructured(
            [(layer, "weight"), (other, "weight")], prune.L1Unstructured, amount=0.3
        )
        prune.custom_from_mask(other, "bias", library.tensor([True, False]))
        results = plain([trained(library, layer), trained(library, other)])
        prune.remove(layer, "weight")
        hooks = [
            len(each) for each in other._forward_pre_hooks.values() if hasattr(each, "__len__")
        ]
        return [results, dict(layer.state_dict()), prune.is_pruned(layer), hooks]

    agree(scenario)


def test_random_pruning_and_bad_amounts():
    prune, layer = wb.nn.utils.prune, wb.nn.Linear(4, 5)
    for amount in (21, -1, 1.5):
        with pytest.raises(ValueError, match="amount"):
            prune.random_unstructured(layer, "weight", amount)
    assert not prune.is_pruned(layer)
    prune.random_structured(layer, "weight", 2, 0)
    assert sorted(layer.weight_mask.sum(1).tolist()) == [0, 0, 4, 4, 4]
    assert prune.random_unstructured(layer, "weight", 0.5).weight.count_nonzero() == 6


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("kind", ["Linear", "Conv1d", "ConvTranspose1d"])
def test_fusion_keeps_the_result(kind, bias):
    settings = {} if kind == "Linear" else {"kernel_size": 2, "groups": 2}
    layer = filled(wb, getattr(wb.nn, kind)(4, 6, bias=bias, **settings))
    norm, x = filled(wb, wb.nn.BatchNorm1d(6)), values(wb, 8, 4, *[3] * bool(settings))
    norm(layer(x))
    fuse = wb.nn.utils.fuse_conv_bn_eval if settings else wb.nn.utils.fuse_linear_bn_eval
    with pytest.raises(AssertionError, match="eval"):
        fuse(layer, norm)
    wb.testing.assert_close(fuse(layer.eval(), norm.eval())(x), norm(layer(x)))


@pytest.mark.parametrize("use_buffers", [False, True])
@pytest.mark.parametrize(
    ("average", "strategy", "epochs"),
    [("", "cos", 3), ("ema", "linear", 2), ("ema_multi", "cos", 0)],
)
def test_weight_averaging(average, strategy, epochs, use_buffers):
    def scenario(library):
        swa, nn = library.optim.swa_utils, library.nn
        model = filled(library, nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1d(2)))
        function = average and {
            average[4:] + "_" * ("multi" in average) + "avg_fn": getattr(
                swa, f"get_{average}_avg_fn"
            )(0.7)
        }
        averaged = swa.AveragedModel(model, use_buffers=use_buffers, **(function or {}))
        optimizer = library.optim.SGD(model.parameters(), 0.1)
        schedule, rates = swa.SWALR(optimizer, 0.01, epochs, strategy), []
        batches = [values(library, 4, 3, seed=seed) for seed in range(5)]
        for x in batches:
            model(x).sin().sum().backward()
            optimizer.step()
            schedule.step()
            rates += schedule.get_last_lr()
            averaged.update_parameters(model)
        before = [plain(x) for x in averaged.state_dict().values() if x.is_floating_point()]
        swa.update_bn([(x, None) for x in batches], averaged)
        return [rates, before, dict(averaged.state_dict())]

    agree(scenario, atol=1e-6, rtol=1e-6)


def test_hooks_on_steps_of_the_backward_pass():
    def scenario(library):
        x, w = values(library, 2, 3).requires_grad_(), values(library, 3).requires_grad_()
        seen, product = [], x * w
        first, _, last = product.unbind(1)
        leaf = product.grad_fn.next_functions[1][0]
        product.grad_fn.register_prehook(lambda outputs: (outputs[0] * 2,))
        product.grad_fn.register_hook(lambda inputs, outputs: seen.append([inputs, outputs]))
        handle = product.grad_fn.register_hook(lambda inputs, outputs: (inputs[0] + 1, inputs[1]))
        leaf.register_prehook(lambda outputs: (outputs[0] - 1,))
        leaf.register_hook(lambda inputs, outputs: seen.append([inputs, outputs[0].clone()]))
        for _ in range(2):
            (first * last).sum().backward(retain_graph=True)
            handle.remove()
        product.grad_fn.register_hook(lambda inputs, outputs: inputs[:1])
        with pytest.raises(RuntimeError, match="hook"):
            library.autograd.grad(product.sum(), x)
        return [seen[:4], x.grad, w.grad]

    agree(scenario)
