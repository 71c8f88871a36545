"""Recurrent layers that run a whole sequence in one kernel agree with PyTorch."""

import numpy as np
import pytest
import torch

import workbench as wb


def run(library, kind, options, lengths=None, uses=slice(None), order=1, width=19):
    library.manual_seed(0)
    layer = getattr(library.nn, kind)(5, width, 2, **options)
    x = library.randn(9, 27 if lengths is None else len(lengths), 5, requires_grad=True)
    utils = library.nn.utils.rnn
    given = x if lengths is None else utils.pack_padded_sequence(x, lengths, enforce_sorted=False)
    with library.no_grad():
        unrecorded, state = layer(given)
    state = [each.requires_grad_() for each in (state if kind == "LSTM" else [state])]
    output, final = layer(given, state if kind == "LSTM" else state[0])
    if lengths is not None:
        output, unrecorded = output.data, unrecorded.data
    results = [output, *(final if kind == "LSTM" else [final])]
    leaves = [x, *state, *layer.parameters()]
    loss = sum((each * library.randn(each.shape)).sum() for each in results[uses])
    grads = library.autograd.grad(loss, leaves, create_graph=order > 1)
    if order > 1:
        grads = library.autograd.grad(grads[0].square().sum(), leaves)
    return [each.detach().numpy() for each in (unrecorded, *results, *grads)]


def check(*args, **kwargs):
    for ours, theirs in zip(run(wb, *args, **kwargs), run(torch, *args, **kwargs), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-5 * max(np.abs(theirs).max(), 1))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("LSTM", {"bidirectional": True}),
        ("GRU", {"bidirectional": True, "batch_first": True}),
        ("GRU", {"bias": False}),
        ("RNN", {}),
        ("RNN", {"nonlinearity": "relu"}),
    ],
)
def test_values_and_gradients(kind, options):
    check(kind, options)


def test_packed_sequences():
    check("LSTM", {"bidirectional": True}, lengths=[4, 9, 5])


def test_only_the_last_state_has_a_gradient():
    check("LSTM", {}, uses=slice(2, None))


def test_second_derivatives():
    check("GRU", {}, order=2)


def test_weights_that_split_into_panels():
    check("GRU", {}, width=64)
