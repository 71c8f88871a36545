"""A scripted or traced function or layer does what the eager one does, and refuses what it refuses.

Every op that a script can call is tried on inputs of each rank, and with each flag flipped.
"""

import copy
import inspect
import linecache
import os
import random

import pytest

import workbench as wb
from support import calls
from support.script_archives import reloaded
from workbench import nn
from workbench.jit import operators
from workbench.nn import functional as F

pytestmark = pytest.mark.filterwarnings(
    "ignore::workbench.jit.TracerWarning",
    "ignore::UserWarning",
    "ignore::FutureWarning",
    "ignore::DeprecationWarning",
)

INPUTS = [
    *((shape, wb.float32) for shape in calls.SHAPES),
    ((3, 4), wb.int64),
    ((2, 3, 4), wb.float16),
    ((4,), wb.complex64),
]
FAILURES = RuntimeError, ValueError, IndexError, TypeError, AssertionError


def sampled(names, count, *always):
    if os.environ.get("WORKBENCH_FULL") == "1":
        return sorted(names)
    return sorted({*random.Random(0).sample(sorted(names), count), *always})


def outcome(function, tensors):
    """The result and the arguments afterwards, or None if the call is refused."""
    tensors = [each.clone() for each in tensors]
    wb.manual_seed(0)
    try:
        return function(*tensors), tensors
    except FAILURES:
        return None


def assert_same(found, expected, label):
    assert (found is None) == (expected is None), f"{label}: only one of the two is refused"
    wb.testing.assert_close(found, expected, equal_nan=True, msg=lambda text: f"{label}: {text}")


def caller(op, args, kwargs):
    """A function of the call's tensors, with its other arguments written into the source."""
    tensors = []

    def spell(item):
        if isinstance(item, wb.Tensor):
            tensors.append(item)
            return f"t{len(tensors) - 1}"
        if isinstance(item, list | tuple):
            inside = "".join(f"{spell(each)}, " for each in item)
            return f"[{inside}]" if isinstance(item, list) else f"({inside})"
        return f"wb.{item.name}" if isinstance(item, wb.dtype) else repr(item)

    listed = [*map(spell, args), *(f"{key}={spell(each)}" for key, each in kwargs.items())]
    names = ", ".join(f"t{index}" for index in range(len(tensors)))
    source = f"def f({names}):\n    return op({', '.join(listed)})\n"
    linecache.cache[source] = len(source), None, source.splitlines(True), source
    namespace = {"op": op, "wb": wb, "__name__": "sample"}
    exec(compile(source, source, "exec"), namespace)
    return namespace["f"], tensors, source


def variations(op, args):
    yield {}
    for parameter in list(inspect.signature(op).parameters.values())[len(args) :]:
        if isinstance(parameter.default, bool):
            yield {parameter.name: not parameter.default}
        elif parameter.name == "reduction":
            yield from ({"reduction": each} for each in ("none", "sum", "unknown"))


# An operator of the same name runs the function itself, so only the others can drift.
OPS = {label: op for label, op in calls.public_ops().items() if callable(operators.script_form(op))}
del OPS["Tensor.type"]  # Without a dtype it gives a name, which a script does not have.


@pytest.mark.parametrize("label", sampled(OPS, 8, "functional.dropout1d"))
def test_a_function(label):
    op, accepted = OPS[label], 0
    for shape, dtype in INPUTS:
        try:
            args, kwargs = calls.arguments(label, op, calls.sample(shape, dtype))
        except FAILURES:
            continue
        for options in variations(op, args):
            function, tensors, source = caller(op, args, kwargs | options)
            expected, case = outcome(function, tensors), f"{source} on {shape}"
            script = lambda *given: reloaded(wb.jit.script(function))(*given)  # noqa: B023, E731
            assert_same(outcome(script, tensors), expected, f"the script of {case}")
            if expected is not None:
                accepted += 1
                example = tuple(each.clone() for each in tensors)
                trace = wb.jit.trace(function, example, check_trace=False)
                assert_same(outcome(trace, tensors), expected, f"the trace of {case}")
    assert accepted


def test_every_function_compiles():
    """Unsampled, since an edit to a composite can take it out of the script language."""
    for label, op in OPS.items():
        function, _, _ = caller(op, *calls.arguments(label, op, calls.sample((2, 3, 4))))
        assert wb.jit.script(function).code


def _each(names, *args, **kwargs):
    return dict.fromkeys(names.split(), (args, kwargs))


def _in_all_dims(kinds, *args, **kwargs):
    return {f"{kind}{n}d": (args, kwargs) for kind in kinds.split() for n in (1, 2, 3)}


# The settings of each layer that needs some, and of those whose defaults leave code out.
SETTINGS = {
    **_in_all_dims("AdaptiveAvgPool AdaptiveMaxPool AvgPool MaxPool FractionalMaxPool", 2),
    **_in_all_dims("CircularPad ReflectionPad ReplicationPad ZeroPad MaxUnpool", 1),
    **_in_all_dims("ConstantPad LPPool", 1, 2),
    **_in_all_dims("BatchNorm", 3, momentum=None),
    **_each("BatchNorm3d", 2),
    **_in_all_dims("InstanceNorm", 2, affine=True, track_running_stats=True),
    **_in_all_dims("Conv", 2, 3, 2, padding="same", padding_mode="circular"),
    **_in_all_dims("ConvTranspose", 2, 3, 2, 2, 1, 1),
    **_each("Conv1d ConvTranspose1d", 3, 2, 2),
    **_each("InstanceNorm1d", 3, momentum=None, affine=True),
    **_each("FractionalMaxPool2d FractionalMaxPool3d", 1, 2),
    **_each("RNN GRU LSTM", 4, 2, 2, bidirectional=True, dropout=0.5),
    **_each("RNNCell GRUCell LSTMCell Linear Embedding EmbeddingBag MultiheadAttention", 4, 2),
    **_each("TransformerEncoderLayer TransformerDecoderLayer", 4, 2, 8),
    **_each("LayerNorm RMSNorm", 4),
    **_each("LocalResponseNorm PixelUnshuffle Unfold UpsamplingNearest2d", 2),
    **_each("ChannelShuffle PixelShuffle Upsample UpsamplingBilinear2d", 1),
    **_each("Bilinear", 4, 4, 2),
    **_each("Fold", 2, 1),
    **_each("GroupNorm Threshold", 1, 3),
    **_each("Sequential", nn.Tanh()),
    **_each("Transformer", 4, 2, 1, 1, 8, norm_first=True),
    **_each("TransformerEncoder", nn.TransformerEncoderLayer(4, 2, 8, activation=F.gelu), 2),
    **_each("TransformerDecoder", nn.TransformerDecoderLayer(4, 2, 8, batch_first=True), 2),
    **_each("TripletMarginWithDistanceLoss", distance_function=nn.CosineSimilarity(-1), swap=True),
    **_each("Unflatten", -1, (2, 2)),
}
LAYERS = {
    name
    for name, each in vars(nn).items()
    if isinstance(each, type) and issubclass(each, nn.Module) and each.forward != nn.Module.forward
    if not name.startswith("Lazy")
}
# Bases, and wrappers that talk to other processes.
LAYERS -= {"RNNBase", "RNNCellBase", "DataParallel", "SyncBatchNorm"}


def layer_inputs(name, layer, x):
    """Those of the layer's function, if they are special, or else tensors like `x`."""
    if name == "CTCLoss":
        return [x, calls.ones(3, 1), calls.ones(3) * 2, calls.ones(3)]
    if name in ("NLLLoss", "MultiMarginLoss"):
        return [x, calls.ones(len(x))]
    if name == "CosineEmbeddingLoss":
        return [x, calls.other(x), calls.ones(len(x))]
    if name.startswith(("MaxUnpool", "MultiLabelMargin")):
        return [x, calls.ones(*x.shape) - 1]
    parameters = inspect.signature(layer.forward).parameters.values()
    count = sum(each.default is each.empty for each in parameters)
    return [calls.other(x, seed) for seed in range(count)]


@pytest.mark.parametrize("name", sampled(LAYERS, 8, "Dropout1d", "TransformerEncoderLayer"))
def test_a_layer(name):
    args, kwargs = SETTINGS.get(name, ((), {}))
    eager, accepted = getattr(nn, name)(*args, **kwargs), 0
    script = reloaded(wb.jit.script(copy.deepcopy(eager)))
    for training in (True, False):
        for shape, dtype in INPUTS[:-2]:
            tensors = layer_inputs(name, eager, calls.sample(shape, dtype))
            expected = outcome(eager.train(training), tensors)
            assert_same(outcome(script.train(training), tensors), expected, f"{shape} {training=}")
            accepted += expected is not None
        wb.testing.assert_close(list(script.buffers()), list(eager.buffers()))
    assert accepted


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.div(2, rounding_mode="floor"),
        lambda x: F.local_response_norm(x, 2),
        lambda x: F.max_unpool1d(*F.max_pool1d(x, 2, return_indices=True), 2),
        lambda x: F.dropout1d(x[0], 1.0),
        lambda x: F.multi_head_attention_forward(
            *(x, x, x, 4, 2, calls.sample((12, 4)), None, None, None, False, 0.0, wb.eye(4), None)
        ),
    ],
)
def test_a_trace_holds_for_other_sizes(function):
    trace, x = wb.jit.trace(function, calls.sample((2, 3, 4))), calls.sample((5, 6, 4)) * 20
    wb.testing.assert_close(trace(x), function(x))


@pytest.mark.parametrize("name", sampled(["RNN", "GRU", "LSTM", "GRUCell", "LSTMCell"], 1, "LSTM"))
@pytest.mark.parametrize("batch", [(), (3,)])
def test_a_recurrent_layer_with_a_state(name, batch):
    def inputs(*batch):
        x = calls.sample((*batch, 4) if name.endswith("Cell") else (5, *batch, 4))
        return x, eager(x) if name.endswith("Cell") else eager(x)[1]

    eager = getattr(nn, name)(4, 2).requires_grad_(False)
    script, trace = reloaded(wb.jit.script(eager)), wb.jit.trace(eager, inputs(*batch))
    larger = inputs(*(size * 2 for size in batch))
    for each in (script, trace):
        wb.testing.assert_close(each(*larger), eager(*larger))
    with pytest.raises(RuntimeError, match="Expected hidden state"):
        script(inputs(7)[0], larger[1])
