"""Every layer of PyTorch's `module_db`, with NumPy's numbers as settings and with empty batches."""

import contextlib
import os

import numpy as np
import pytest
import torch
from torch.testing._internal.common_modules import module_db

import workbench as wb
from support.layers import translated
from workbench import nn

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")

IS_FULL = os.environ.get("WORKBENCH_FULL") == "1"
ENTRIES = {
    info.module_cls.__name__: info
    for info in module_db
    if hasattr(nn, info.module_cls.__name__) and info.module_cls is not torch.nn.TransformerEncoder
}


def samples_of(name):
    torch.manual_seed(0)
    info = ENTRIES[name]
    found = info.module_inputs_func(info, "cpu", torch.float32, False, True)
    usable = [each for each in found if each.forward_input is not None]
    return usable if IS_FULL else usable[:1]


def mapped(change, value):
    if isinstance(value, dict):
        return {key: mapped(change, each) for key, each in value.items()}
    if type(value) in (tuple, list):
        return type(value)(mapped(change, each) for each in value)
    return change(value)


def ours(call, change=lambda value: value):
    return mapped(lambda value: change(translated(value, {})), (call.args, call.kwargs))


def as_numpy(value):
    kinds = {bool: np.bool_, int: np.int64, float: np.float64}
    return kinds[type(value)](value) if type(value) in kinds else value


@pytest.mark.parametrize("name", sorted(ENTRIES))
def test_numpy_scalars_as_settings(name):
    for sample in samples_of(name):
        layers, results = [], []
        for change in (lambda value: value, as_numpy):
            wb.manual_seed(0)
            args, kwargs = ours(sample.constructor_input, change)
            layers.append(getattr(nn, name)(*args, **kwargs))
            args, kwargs = ours(sample.forward_input)
            results.append(
                mapped(
                    lambda each: wb.zeros(0) if each is None else each, layers[-1](*args, **kwargs)
                )
            )
        assert repr(layers[1]) == repr(layers[0])
        wb.testing.assert_close(*results, rtol=0, atol=0, equal_nan=True)


def shapes_in(result):
    return mapped(lambda each: None if each is None else tuple(each.shape), result)


@pytest.mark.parametrize("name", [name for name in sorted(ENTRIES) if "LazyConv" not in name])
def test_an_empty_batch(name):
    for sample in samples_of(name):
        call, built = sample.forward_input, sample.constructor_input
        first = (*call.args, *call.kwargs.values())[0]
        for dim in range(min(getattr(first, "ndim", 0), 2)):

            def emptied(x, dim=dim, size=first.shape[dim]):
                has_batch = isinstance(x, torch.Tensor) and x.shape[dim : dim + 1] == (size,)
                return x.narrow(dim, 0, 0).clone() if has_batch else x

            # Only sequence layers have their batch second.
            if dim and not any(
                part in name for part in ("RNN", "GRU", "LSTM", "Trans", "Attention")
            ):
                continue
            operands, expected = mapped(emptied, (call.args, call.kwargs)), None
            with contextlib.suppress(RuntimeError, ValueError, IndexError, AssertionError):
                theirs = getattr(torch.nn, name)(*built.args, **built.kwargs)
                expected = theirs(*operands[0], **operands[1])
            if expected is None:
                continue
            args, kwargs = ours(built)
            layer = getattr(nn, name)(*args, **kwargs)
            args, kwargs = mapped(lambda value: translated(value, {}), operands)
            x = (*args, *kwargs.values())[0]
            x.requires_grad_(x.is_floating_point() and not getattr(layer, "inplace", False))
            result = layer(*args, **kwargs)
            assert shapes_in(result) == shapes_in(expected)
            output = result[0] if isinstance(result, tuple) else result
            if output.ndim == 0 and not name.startswith("Multi"):  # Those are arbitrary there.
                assert output.item() == pytest.approx(expected.item(), nan_ok=True)
            if output.requires_grad:
                output.sum().backward()
            assert not any(each.grad.any() for each in layer.parameters() if each.grad is not None)
            assert all(each.isfinite().all() for each in layer.buffers())


@pytest.mark.parametrize("batch", [(), (9,)])
def test_adaptive_softmax(batch):
    def results(library):
        library.manual_seed(0)
        layer = library.nn.AdaptiveLogSoftmaxWithLoss(16, 12, [2, 7], 2.0, head_bias=True)
        x, rows = library.randn(*batch, 16, requires_grad=True), library.randn(30, 16) * 9
        output, loss = layer(x, library.randint(12, batch))
        loss.backward()
        found = output, loss, x.grad, layer.log_prob(rows), layer.predict(rows)
        return repr(layer), [wb.tensor(each.detach().numpy()) for each in found]

    (text, ours), (expected_text, theirs) = results(wb), results(torch)
    assert text == expected_text
    wb.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("function", ["cdist", "pdist"])
@pytest.mark.parametrize("p", [1, float("inf")])
def test_gradients_of_distances_at_ties(function, p):
    """On a small grid, many pairs tie for their largest difference, and some points coincide."""

    def results(library):
        library.manual_seed(0)
        x, y = (library.randint(3, (count, 3)).float().requires_grad_() for count in (20, 4))
        inputs = (x, y) if function == "cdist" else (x,)
        distances = getattr(library, function)(*inputs, p)
        grads = library.autograd.grad(distances, inputs, library.rand(distances.shape))
        return [wb.tensor(each.detach().numpy()) for each in (distances, *grads)]

    wb.testing.assert_close(results(wb), results(torch))
