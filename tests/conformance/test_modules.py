"""Layers against PyTorch's: its `module_db` samples, signatures, printing and initial weights."""

import inspect
import os
import random

import numpy as np
import pytest
import torch
from torch.testing._internal.common_modules import module_db

import workbench as wb
from support.layers import assert_close, assert_same_layer, translated
from workbench import nn

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")

IS_FULL = os.environ.get("WORKBENCH_FULL") == "1"
ABSENT = {"LinearCrossEntropyLoss"}
ENTRIES = {info.module_cls.__name__: info for info in module_db}


def our_argument(value):
    """The samples of `TransformerEncoder` and the Transformer layers pass modules."""
    if isinstance(value, torch.nn.TransformerEncoderLayer):
        attention = value.self_attn
        return nn.TransformerEncoderLayer(
            attention.embed_dim,
            attention.num_heads,
            value.linear1.out_features,
            0.0,
            our_argument(value.activation),
            value.norm1.eps,
            attention.batch_first,
            value.norm_first,
            value.linear1.bias is not None,
        )
    if isinstance(value, torch.nn.LayerNorm):
        return nn.LayerNorm(value.normalized_shape, value.eps)
    return translated(value, {})


def check_sample(name, sample, dtype, training):
    args, kwargs = sample.constructor_input.args, sample.constructor_input.kwargs
    theirs = getattr(torch.nn, name)(*args, **kwargs).to(dtype).train(training)
    ours = getattr(nn, name)(
        *map(our_argument, args), **{key: our_argument(value) for key, value in kwargs.items()}
    ).to(translated(dtype, {}))
    for layer in (*theirs.modules(), *ours.modules()):  # The two draw different random numbers.
        if type(layer).__name__ == "Dropout":
            layer.p = 0.0
        if type(layer).__name__ == "MultiheadAttention":
            layer.dropout = 0.0
    call = sample.forward_input
    if name.startswith("Lazy"):
        theirs(*call.args, **call.kwargs)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    assert_same_layer(ours, theirs, *call.args, **call.kwargs)
    assert repr(ours) == repr(theirs).replace("NonDynamicallyQuantizable", "")


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64][: 1 + IS_FULL], ids=str)
@pytest.mark.parametrize("name", sorted(set(ENTRIES) - ABSENT))
def test_module_db(name, dtype):
    info = ENTRIES[name]
    torch.manual_seed(0)
    cases = [
        (sample, training)
        for training in (True, False)[: 1 + info.train_and_eval_differ]
        for sample in info.module_inputs_func(info, "cpu", dtype, True, training)
        if sample.forward_input is not None
    ]
    assert cases
    for sample, training in (
        cases if IS_FULL else random.Random(0).sample(cases, min(len(cases), 2))
    ):
        try:
            check_sample(name, sample, dtype, training)
        except Exception as error:
            built = sample.constructor_input
            error.add_note(f"sample {sample.desc!r}: {built.args}, {built.kwargs}, {training=}")
            raise


def parameters_of(function):
    """Names and plain defaults, or None where PyTorch's signature does not spell them out."""
    try:
        found = inspect.signature(function).parameters.values()
    except ValueError:
        return None
    if any(each.kind is each.VAR_POSITIONAL for each in found):
        return None
    return [(each.name, None if callable(each.default) else each.default) for each in found]


def test_signatures():
    # Arguments that PyTorch has deprecated, and that are left out here.
    deprecated = {"min_value", "max_value"}
    pairs = [(getattr(nn, name), getattr(torch.nn, name)) for name in nn.__all__]
    pairs += [(ours.forward, theirs.forward) for ours, theirs in pairs if hasattr(ours, "forward")]
    for namespace in "functional", "init", "utils":
        ours, theirs = getattr(nn, namespace), getattr(torch.nn, namespace)
        pairs += [(getattr(ours, name), getattr(theirs, name)) for name in ours.__all__]
    differing = {}
    for ours, theirs in pairs:
        # Lazy layers pass their arguments on, and a cell knows its own number of gates.
        is_exempt = getattr(ours, "__module__", "").endswith(".lazy") or ours is nn.RNNCellBase
        if callable(ours) and not is_exempt and (expected := parameters_of(theirs)):
            expected = [each for each in expected if each[0] not in deprecated]
            if parameters_of(ours) != expected:
                differing[theirs.__qualname__] = parameters_of(ours), expected
    assert differing == {}


@pytest.mark.parametrize(
    "build",
    [
        lambda nn: nn.Linear(100, 80),
        lambda nn: nn.Bilinear(40, 10, 80),
        lambda nn: nn.Conv2d(16, 96, 3, groups=2),
        lambda nn: nn.ConvTranspose1d(16, 96, 3),
        lambda nn: nn.Embedding(4, 500, padding_idx=-1),
        lambda nn: nn.LSTM(30, 40, 2, proj_size=20),
        lambda nn: nn.GRUCell(30, 40),
        lambda nn: nn.MultiheadAttention(96, 2, add_bias_kv=True, kdim=20),
        lambda nn: nn.Transformer(96, 2, 1, 1, 128),
        lambda nn: nn.Sequential(nn.BatchNorm1d(3), nn.GroupNorm(1, 3), nn.PReLU(3), nn.RMSNorm(3)),
    ],
)
def test_initial_weights_have_the_same_spread(build):
    torch.manual_seed(0)
    wb.manual_seed(0)
    ours, theirs = build(nn).state_dict(), build(torch.nn).state_dict()
    assert list(ours) == list(theirs)
    for name, expected in theirs.items():
        spreads = [np.sqrt(np.mean(each.numpy() ** 2.0)) for each in (ours[name], expected)]
        assert spreads[0] == pytest.approx(spreads[1], rel=3 / expected.numel() ** 0.5), name


@pytest.mark.parametrize(
    "build",
    [
        lambda nn: nn.ModuleList(
            [nn.ReLU(True), nn.Tanh(), nn.Tanh(), nn.Sequential(nn.Identity())]
        ),
        lambda nn: nn.ModuleDict({"b": nn.Dropout(0.2), "a": nn.Flatten(), "c": nn.ModuleList()}),
        lambda nn: nn.ParameterList([nn.Linear(2, 3).weight, "text"]),
        lambda nn: nn.ParameterDict({"w": nn.Linear(2, 3).weight, "b": nn.Linear(2, 3).bias}),
        lambda nn: nn.Sequential(nn.Upsample(scale_factor=2), nn.UpsamplingBilinear2d(3)),
        lambda nn: nn.Sequential(
            nn.EmbeddingBag(3, 2, padding_idx=1), nn.Hardsigmoid(), nn.RReLU()
        ),
        lambda nn: nn.Sequential(
            nn.Fold(4, 2), nn.Unfold(2), nn.MaxUnpool2d(2), nn.PixelShuffle(2)
        ),
        lambda nn: nn.Sequential(nn.Unflatten(1, (2, 3)), nn.CosineSimilarity(), nn.AlphaDropout()),
    ],
)
def test_repr(build):
    assert repr(build(nn)) == repr(build(torch.nn))


@pytest.mark.parametrize("name", ["RNN", "LSTM", "GRU"])
def test_packed_sequences_through_a_deep_bidirectional_network(name):
    torch.manual_seed(0)
    ours, theirs = (getattr(each, name)(3, 4, 2, bidirectional=True) for each in (nn, torch.nn))
    padded, lengths = torch.randn(5, 4, 3), [2, 5, 1, 3]
    packed = torch.nn.utils.rnn.pack_padded_sequence(padded, lengths, enforce_sorted=False)
    packed.data.requires_grad_()
    state = torch.randn(4, 4, 4, requires_grad=True)
    assert_same_layer(
        ours, theirs, packed, (state, torch.randn(4, 4, 4)) if name == "LSTM" else state
    )


@pytest.mark.parametrize("batch_first", [False, True])
def test_packing_and_padding(batch_first):
    sequences = [torch.randn(length, 2) for length in (2, 4, 1)]
    results = []
    for tools, listed in (nn.utils.rnn, translated(sequences, {})), (torch.nn.utils.rnn, sequences):
        padded = tools.pad_sequence(listed, batch_first, 7.0)
        packed = tools.pack_padded_sequence(padded, [2, 4, 1], batch_first, enforce_sorted=False)
        again = tools.pad_packed_sequence(packed, batch_first, -1.0, total_length=6)
        left = tools.pad_sequence(listed, batch_first, padding_side="left")
        results.append([padded, *packed, *again, left, *tools.unpack_sequence(packed)])
    for index, (ours, theirs) in enumerate(zip(*results, strict=True)):
        assert_close(ours, theirs, str(index), (0, 0))


@pytest.mark.parametrize("norm_type", [1, 2, "inf"])
def test_gradient_clipping(norm_type):
    theirs = [torch.zeros(3, 2), torch.zeros(4), torch.zeros(1)]
    ours = translated(theirs, {})
    for our, their in zip(ours[:2], theirs, strict=False):
        their.grad = torch.randn_like(their) * 5
        our.grad = translated(their.grad, {})
    total = torch.nn.utils.clip_grad_norm_(theirs, 0.5, norm_type)
    assert_close(nn.utils.clip_grad_norm_(ours, 0.5, norm_type), total, "norm", (1e-5, 0))
    nn.utils.clip_grad_value_(ours, 0.1)
    torch.nn.utils.clip_grad_value_(theirs, 0.1)
    for our, their in zip(ours[:2], theirs, strict=False):
        assert_close(our.grad, their.grad, "gradient", (1e-5, 0))
