"""Each built-in layer can be scripted, and PyTorch runs the archive to the same result."""

import io
import os
import random

import pytest
import torch
from torch.testing._internal.common_modules import module_db

import workbench as wb
from support.layers import tensors_in, translated
from support.script_archives import saved
from support.script_cases import assert_same
from workbench import nn

pytestmark = pytest.mark.filterwarnings(
    "ignore::UserWarning", "ignore::FutureWarning", "ignore::DeprecationWarning"
)

SAMPLES = None if os.environ.get("WORKBENCH_FULL") == "1" else 1
ENTRIES = {info.module_cls.__name__: info for info in module_db}
LAYERS = {
    name
    for name, each in vars(nn).items()
    if isinstance(each, type) and issubclass(each, nn.Module) and each.forward != nn.Module.forward
}
# Bases, and wrappers that talk to other processes.
LAYERS -= {"RNNBase", "RNNCellBase", "DataParallel", "SyncBatchNorm"}


def randn(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def unpooling(dims):
    shape = (1, 1, *[2] * dims)
    return (2,), [randn(*shape), torch.arange(2**dims).view(shape)]


# For the layers that PyTorch has no samples of: the layer's arguments, and the call's.
OTHERS = {
    **{f"MaxUnpool{n}d": unpooling(n) for n in (1, 2, 3)},
    **{f"Dropout{n}d": ((0.0,), [randn(2, 2, *[2] * n)]) for n in (1, 2, 3)},
    **{f"LazyInstanceNorm{n}d": ((), [randn(2, 2, *[2] * n)]) for n in (1, 2, 3)},
    **{f"LazyBatchNorm{n}d": ((), [randn(2, 2, *[2] * n)]) for n in (1, 2, 3)},
    **dict.fromkeys(["Dropout", "AlphaDropout", "FeatureAlphaDropout"], ((0.0,), [randn(2, 3)])),
    **dict.fromkeys(["Flatten", "Hardsigmoid", "Identity"], ((), [randn(2, 3, 2)])),
    **dict.fromkeys(
        ["CosineSimilarity", "PairwiseDistance"], ((), [randn(2, 3), randn(2, 3) ** 2])
    ),
    **dict.fromkeys(["PixelShuffle", "PixelUnshuffle", "Unfold"], ((2,), [randn(1, 4, 2, 2)])),
    **dict.fromkeys(["UpsamplingNearest2d", "UpsamplingBilinear2d"], ((3,), [randn(1, 1, 2, 2)])),
    **dict.fromkeys(
        ["TripletMarginLoss", "TripletMarginWithDistanceLoss"], ((), [*randn(3, 2, 4)])
    ),
    "AdaptiveLogSoftmaxWithLoss": ((8, 9, [2, 4, 6], 2.0), [randn(3, 8), torch.tensor([0, 3, 8])]),
    "ChannelShuffle": ((2,), [randn(1, 4, 2)]),
    "EmbeddingBag": ((5, 2), [torch.tensor([[0, 4], [2, 2]])]),
    "Fold": ((3, 2), [randn(1, 4, 4)]),
    "LazyLinear": ((2,), [randn(3)]),
    "RReLU": ((0.2, 0.2), [randn(5)]),
    "Sequential": ((nn.Tanh(), nn.Linear(3, 2)), [randn(3)]),
    "TransformerDecoder": (
        (nn.TransformerDecoderLayer(4, 2, 8, 0.0, norm_first=True), 2),
        [randn(3, 1, 4), randn(2, 1, 4)],
    ),
    "TransformerEncoder": (
        (nn.TransformerEncoderLayer(4, 2, 8, 0.0, "gelu"), 2, nn.LayerNorm(4)),
        [randn(3, 1, 4)],
    ),
    "Unflatten": ((0, (2, 2)), [randn(4)]),
    "Upsample": ((None, 1.5, "bilinear"), [randn(1, 1, 2, 2)]),
}


def samples_of(name):
    """The arguments and keywords of the layer, and then those of the call."""
    if name in OTHERS:
        return [(OTHERS[name][0], {}, OTHERS[name][1], {})]
    info = ENTRIES[name]
    torch.manual_seed(0)
    found = [
        (made.args, made.kwargs, call.args, call.kwargs)
        for sample in info.module_inputs_func(info, "cpu", torch.float32, False, True)
        for made, call in [(sample.constructor_input, sample.forward_input)]
        # A script takes the lengths as tensors, in PyTorch too.
        if name != "CTCLoss" or all(map(torch.is_tensor, call.args))
        if not any(isinstance(each, torch.nn.utils.rnn.PackedSequence) for each in call.args)
    ]
    return random.Random(name).sample(found, SAMPLES or len(found))


@pytest.mark.parametrize("name", sorted(LAYERS))
def test_a_layer(name):
    for args, kwargs, inputs, options in samples_of(name):
        eager = getattr(nn, name)(*translated(args, {}), **translated(kwargs, {}))
        our_inputs, our_options = translated((inputs, options), {})
        if name.startswith("Lazy"):
            eager(*our_inputs, **our_options)
        for layer in eager.modules():  # The libraries draw different random numbers.
            if isinstance(layer, nn.Dropout):
                layer.p = 0.0
            if isinstance(layer, nn.MultiheadAttention | nn.RNNBase):
                layer.dropout = 0.0
        for training in (True, False):
            data = saved(wb.jit.script(eager.train(training)))
            ours, theirs = wb.jit.load(data), torch.jit.load(io.BytesIO(data))
            found = ours(*our_inputs, **our_options), theirs(*inputs, **options)
            expected = tensors_in(eager(*our_inputs, **our_options))
            for result, module in zip(found, (ours, theirs), strict=True):
                assert_same(tensors_in(result), expected)
                assert_same(list(module.buffers()), list(eager.buffers()))
