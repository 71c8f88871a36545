"""Calls of symbol operators, for both `wb.sym` and MXNet. This imports neither.

`tools/record_mxnet.py` runs them in MXNet, and `tests/sym/test_operators.py` compares.
"""

import functools
import json
import zlib

import numpy as np

CASES = {}
IMAGE, CUBE, MATRIX = (2, 2, 5, 4), (2, 3, 4), (3, 4)


class Values:
    """An input: uniform in a range, or whole numbers in it."""

    def __init__(self, shape, low=-2.0, high=2.0, whole=False, dtype="float32"):
        self.shape, self.low, self.high, self.whole, self.dtype = shape, low, high, whole, dtype

    def draw(self, seed):
        # Plain arithmetic, so that every version of NumPy gives the same numbers.
        steps = np.arange(1, np.prod(self.shape) + 1) + zlib.crc32(seed.encode()) % 1000
        values = self.low + (self.high - self.low) * (steps * steps * 7919 % 10007 + 0.5) / 10007
        return (np.floor(values) if self.whole else values).astype(self.dtype).reshape(self.shape)


def whole(shape, low, high, dtype="float32"):
    return Values(shape, low, high + 1, True, dtype)


def case(op, *inputs, backward=True, **settings):
    """`op` is an operator's name, or a name and a function of the namespace and the inputs.

    `backward` may list the only arguments that get a gradient.
    """
    name, build = op if isinstance(op, tuple) else (op, None)
    inputs = [x if isinstance(x, Values) else Values(x) for x in inputs]

    def make(sym):
        data = [sym.Variable(f"x{i}") for i in range(len(inputs))]
        if build:
            return build(sym, *data)
        space = sym.contrib if name.startswith("contrib.") else sym
        return getattr(space, name.removeprefix("contrib."))(*data, **settings)

    number = sum(key.rpartition("-")[0] == name for key in CASES)
    CASES[f"{name}-{number}"] = make, {f"x{i}": x for i, x in enumerate(inputs)}, backward


def run_case(key, sym, bind, to_numpy):
    """A description of the graph, and all outputs, gradients and states in one flat array."""
    make, inputs, backward = CASES[key]
    net = make(sym)
    shapes = net.infer_shape(**{name: x.shape for name, x in inputs.items()})
    names = net.list_arguments(), net.list_outputs(), net.list_auxiliary_states()
    args = {
        name: inputs.get(name, Values(shape)).draw(key + name)
        for name, shape in zip(names[0], shapes[0], strict=True)
    }
    states = {n: Values(s, 0.5).draw(n) for n, s in zip(names[2], shapes[2], strict=True)}
    learning = names[0] if backward is True else backward or []
    run, convert = bind(net, args, states, learning)
    arrays = [to_numpy(x) for x in run.forward(is_train=False)]
    types = [array.dtype.name for array in arrays]
    if backward:
        outputs = [to_numpy(x) for x in run.forward(is_train=True)]
        run.backward([convert(Values(x.shape, dtype=x.dtype).draw(key)) for x in outputs])
        changed = outputs if states else []
        grads = [x for x in run.grad_arrays if x is not None]
        arrays += changed + [to_numpy(x) for x in (*grads, *run.aux_arrays)]
    description = repr([names, [[tuple(s) for s in group] for group in shapes], types])
    return description, np.concatenate([x.ravel() for x in arrays]).astype(np.float32)


def _raw(sym, op, count, **attrs):
    nodes = [{"op": "null", "name": f"in{i}", "inputs": []} for i in range(count)]
    inputs = [[i, 0, 0] for i in range(count)]
    nodes.append({"op": op, "name": op, "attrs": attrs, "inputs": inputs})
    graph = {"nodes": nodes, "arg_nodes": list(range(count)), "heads": [[count, 0, 0]]}
    return sym.load_json(json.dumps(graph))


SIX, POSITIVE, UNIT = (2, 3), Values((2, 3), 0.3, 3), Values((2, 3), -0.9, 0.9)
TIES = whole((3, 4), -1, 1)

NAMES = (
    "abs arcsinh arctan cbrt cos cosh degrees erf exp expm1 negative radians rcbrt reciprocal relu "
    "sigmoid sign sin sinh softsign square tan tanh identity BlockGrad make_loss gammaln"
)
for op in NAMES.split():
    case(op, POSITIVE if op == "gammaln" else SIX)
for op in ["log", "log10", "log1p", "log2", "rsqrt", "sqrt", "gamma"]:
    case(op, POSITIVE)
for op in ["arccos", "arcsin", "arctanh", "erfinv"]:
    case(op, UNIT)
case("arccosh", Values(SIX, 1.1, 3))
case("gamma", Values(SIX, -3, 0), backward=False)
NAMES = "ceil fix floor rint round trunc logical_not ones_like zeros_like"
for op in NAMES.split():
    case((op, lambda S, x, op=op: getattr(S, op)(x / 4)), whole((24,), -11, 11), backward=False)
for op in ["add", "sub", "mul", "div", "mod", "hypot"]:
    case(f"broadcast_{op}", (2, 1, 3), (2, 1))
for op in ["add", "sub", "mul", "div"]:
    case(f"elemwise_{op}", SIX, SIX)
case("broadcast_power", POSITIVE, (1, 3))
case("broadcast_mod", TIES, whole((1, 4), -1, 1), backward=False)
case("broadcast_div", whole(SIX, -9, 9, "int32"), whole(SIX, 2, 4, "int32"), backward=False)
NAMES = (
    "maximum minimum equal not_equal greater greater_equal lesser lesser_equal logical_and "
    "logical_or logical_xor"
)
for op in NAMES.split():
    case(f"broadcast_{op}", TIES, whole((1, 4), -1, 1), backward=op.endswith("mum"))
case(("scalars", lambda S, x: S.Group([x + 1, 1 - x, x * 3, 2 / x, x % 0.7, 5 % x])), POSITIVE)
case(("scalars", lambda S, x: S.Group([x - 1, x / 4, x**2.5, 3**x, -x, abs(x)])), POSITIVE)
case(("scalars", lambda S, x: S.Group([S.maximum(x, 0), S.minimum(0, x)])), TIES)
case(("scalars", lambda S, x: S.Group([x > 0, x <= 0, x == 1, x != 1])), TIES, backward=False)
case(("scalars", lambda S, x: S.Group([x / 2, x * 3])), whole(SIX, -9, 9, "int32"), backward=False)
case(("pairs", lambda S, x, y: S.Group([x**y, x % y, S.maximum(x, y)])), POSITIVE, POSITIVE)
case(("pairs", lambda S, x, y: S.Group([x < y, x >= y])), TIES, TIES, backward=False)
NAMES = "hypot minimum logical_and logical_or logical_xor equal not_equal"
NAMES += " greater greater_equal lesser lesser_equal"
for op in NAMES.split():
    # Only files use most of these, so the graph is written as one.
    case(
        (
            f"_{op}",
            lambda S, x, y, op=op: S.Group(
                [_raw(S, f"_{op}", 2)(in0=x, in1=y), _raw(S, f"_{op}_scalar", 1, scalar="1")(in0=x)]
            ),
        ),
        TIES,
        TIES,
        backward=False,
    )
case("add_n", SIX, SIX, SIX)
case("clip", whole(MATRIX, -2, 2), a_min=-1, a_max=1)
case("smooth_l1", MATRIX, scalar=1.2)
case("where", TIES, MATRIX, MATRIX)
case("where", whole((3,), 0, 1), MATRIX, MATRIX)
case("Cast", SIX, dtype="int32", backward=False)
case("Cast", SIX, dtype="float64")
case("amp_cast", SIX, dtype="float16", backward=False)

for kind in ["relu", "sigmoid", "softrelu", "softsign", "tanh"]:
    case("Activation", SIX, act_type=kind)
for kind in ["leaky", "prelu", "elu", "selu", "gelu"]:
    # MXNet's gradient for selu is not its derivative.
    case("LeakyReLU", CUBE, act_type=kind, slope=0.3, backward=kind != "selu")
case("LeakyReLU", CUBE, (1,), act_type="prelu")
case("LeakyReLU", CUBE, (2, 3), act_type="prelu")
case(("rrelu", lambda S, x: S.LeakyReLU(x, act_type="rrelu")[0]), SIX, backward=False)
case("hard_sigmoid", MATRIX, alpha=0.5, beta=0.4)
for op in ["softmax", "log_softmax", "softmin"]:
    case(op, CUBE, axis=1, temperature=2.0)
case("softmax", CUBE, whole((2, 4), 0, 3, "int32"), axis=1, use_length=True, backward=False)
case("SoftmaxActivation", CUBE, backward=False)
case("SoftmaxActivation", MATRIX)
case("SoftmaxActivation", CUBE, mode="channel")
case("Dropout", SIX, p=0.3, backward=False)

case("FullyConnected", CUBE, num_hidden=2)
case("FullyConnected", CUBE, num_hidden=2, flatten=False, no_bias=True)
case("FullyConnected", (3,), num_hidden=2)
case("Convolution", IMAGE, kernel=(3, 2), stride=(2, 1), pad=(1, 2), num_filter=2)
case("Convolution", IMAGE, kernel=(2, 2), dilate=(2, 1), num_filter=4, num_group=2, no_bias=True)
case("Convolution", CUBE, kernel=(3,), num_filter=2)
case("Convolution", (1, 1, 3, 3, 3), kernel=(2, 2, 2), num_filter=2)
case("Deconvolution", IMAGE, kernel=(3, 3), stride=(2, 2), pad=(1, 1), adj=(1, 0), num_filter=1)
case("Deconvolution", IMAGE, kernel=(2, 2), num_filter=2, num_group=2, no_bias=False)
case("Deconvolution", IMAGE, kernel=(3, 3), stride=(2, 2), target_shape=(8, 7), num_filter=1)
case("Deconvolution", CUBE, kernel=(2,), dilate=(2,), num_filter=2)
case("Embedding", whole(SIX, -1, 5), input_dim=4, output_dim=2, backward=False)
case("Embedding", whole(SIX, 0, 3), input_dim=4, output_dim=2, backward=["embedding0_weight"])
case("dot", CUBE, (4, 2, 2))
case("dot", (4,), (4,))
case("dot", MATRIX, (4,))
case("dot", CUBE, (3, 1, 2), transpose_a=True, transpose_b=True)
case("batch_dot", CUBE, (2, 2, 3), transpose_a=True, transpose_b=True)

for kind in ["max", "avg", "sum"]:
    window = {"pool_type": kind, "kernel": (3, 2), "stride": (2, 3)}
    case("Pooling", IMAGE, pad=(1, 1), **window)
    case("Pooling", (1, 2, 6, 6), pooling_convention="full", **window)
    case("Pooling", (1, 2, 6, 6), pad=(2, 1), pooling_convention="full", **window)
    case("Pooling", IMAGE, pool_type=kind, global_pool=True, kernel=(7, 7), pad=(1, 1))
for pad in [(1, 1), (2, 1)]:
    edges = {"pad": pad, "pooling_convention": "full", "count_include_pad": False}
    case("Pooling", IMAGE, pool_type="avg", kernel=(3, 3), stride=(2, 2), **edges)
for p in [1, 2, 3]:
    case("Pooling", IMAGE, pool_type="lp", kernel=(2, 2), p_value=p)
case("Pooling", whole(IMAGE, 0, 1), kernel=(2, 2))
case("Pooling", (1, 1, 3, 3, 3), kernel=(2, 2, 2), pool_type="avg")
case("Pooling", IMAGE, kernel=(2, 2), layout="NHWC")
case("contrib.AdaptiveAvgPooling2D", IMAGE, output_size=(3, 2))
case("contrib.AdaptiveAvgPooling2D", IMAGE, output_size=3)
case("contrib.AdaptiveAvgPooling2D", IMAGE)

case("BatchNorm", CUBE)
case("BatchNorm", CUBE, fix_gamma=False, axis=-1, momentum=0.7, eps=0.1)
case("BatchNorm", CUBE, fix_gamma=False, use_global_stats=True)
case("BatchNorm", (1, 3), fix_gamma=False)
case("BatchNorm", MATRIX, output_mean_var=True, backward=False)
case("contrib.SyncBatchNorm", IMAGE, key="k", fix_gamma=False, backward=False)
case("LayerNorm", CUBE, axis=1)
case("LayerNorm", CUBE, output_mean_var=True, backward=False)
case("InstanceNorm", CUBE)
case("GroupNorm", (2, 4, 3), num_groups=2)
for mode in ["instance", "channel", "spatial"]:
    case("L2Normalization", CUBE, mode=mode)
case("LRN", (1, 5, 2, 2), nsize=3, alpha=0.5)

for normalization in ["null", "batch", "valid"]:
    loss = {"normalization": normalization, "grad_scale": 2}
    case("SoftmaxOutput", MATRIX, whole((3,), 0, 3), **loss)
    case("SoftmaxOutput", CUBE, whole((2, 4), -1, 2), multi_output=True, use_ignore=True, **loss)
    case("SoftmaxOutput", CUBE, whole(SIX, 0, 2), preserve_shape=True, ignore_label=1, **loss)
    case("MakeLoss", MATRIX, valid_thresh=0.5, **loss)
case("SoftmaxOutput", MATRIX, Values(MATRIX, 0, 1), grad_scale=2, normalization="batch")
case("SoftmaxOutput", MATRIX, whole((3,), 0, 3), smooth_alpha=0.2)
case("SoftmaxOutput", (6, 3), whole((6,), 0, 2), smooth_alpha=0.2, use_ignore=True, ignore_label=1)
case("SoftmaxOutput", CUBE, whole((2, 4), 0, 2), multi_output=True, smooth_alpha=0.2)
case("SoftmaxOutput", (2, 3, 2, 2), whole((2, 2, 2), 0, 2), multi_output=True)
case("SoftmaxOutput", IMAGE, multi_output=True, backward=False)
case("SoftmaxOutput", CUBE, backward=False)
for op in ["LinearRegressionOutput", "MAERegressionOutput", "LogisticRegressionOutput"]:
    case(op, CUBE, grad_scale=3)
    case(op, (3, 1))
for use_linear in [False, True]:
    hinge = {"use_linear": use_linear, "margin": 0.5, "regularization_coefficient": 2}
    case("SVMOutput", MATRIX, whole((3,), 0, 3), **hinge)
case("softmax_cross_entropy", MATRIX, whole((3,), 0, 3), backward=["x0"])

for op in ["sum", "mean", "prod", "nansum", "nanprod", "max", "min"]:
    case(op, SIX)
    case(op, CUBE, axis=1, exclude=True, keepdims=True)
case("sum", CUBE, axis=(0, -1))
case("sum", SIX, axis=(0, 1), exclude=True)
case("max", TIES, axis=1)
case("norm", SIX)
case("norm", CUBE, ord=1, axis=1, keepdims=True)
case("norm", CUBE, axis=(1, 2))
for op in ["argmax", "argmin"]:
    case(op, TIES, axis=1, backward=False)
    case(op, MATRIX, backward=False)
    case(op, MATRIX, keepdims=True, backward=False)
case("argmax_channel", MATRIX, backward=False)
case("cumsum", SIX, axis=1)
case("cumsum", SIX)
case("sort", MATRIX, axis=0, is_ascend=False, backward=False)
case("argsort", MATRIX, dtype="int32", backward=False)
for kind in ["indices", "value", "both", "mask"]:
    case("topk", MATRIX, k=2, ret_typ=kind, backward=kind == "value")

for codes in [(0, -1), (-3, 0), (-2,), (0, 0, -4, -1, 2), (-4, 1, 2, -2), (2, -3), (-1, 0)]:
    case("Reshape", CUBE, shape=codes)
case("Reshape", CUBE, shape=(-1, 0), reverse=True)
case("Reshape", CUBE, target_shape=(6, 0))
case("Reshape", CUBE, target_shape=(9, 6, 2), keep_highest=True)
case("reshape_like", CUBE, (4, 6))
case("reshape_like", (6, 2), CUBE, lhs_end=1, rhs_end=-1)
case("Flatten", CUBE)
case("transpose", CUBE)
case("transpose", CUBE, axes=(1, 2, 0))
case("SwapAxis", CUBE, dim1=0, dim2=2)
case("expand_dims", SIX, axis=-1)
case("squeeze", (1, 3, 1))
case("squeeze", (1, 1), axis=(0, 1))
case("Concat", SIX, (2, 1))
case("stack", SIX, SIX, axis=-1)
case("SliceChannel", CUBE, num_outputs=2, axis=-1)
case("split", CUBE, num_outputs=3, squeeze_axis=True)
case("reverse", CUBE, axis=(0, 2))
case("tile", SIX, reps=(2, 1, 2))
case("repeat", SIX, repeats=2, axis=1)
case("repeat", SIX, repeats=2)
case("broadcast_to", (2, 1), shape=(0, 3))
case("broadcast_axis", (1, 2, 1), axis=(0, 2), size=(2, 3))
case("broadcast_like", (1, 3), SIX)
case("broadcast_like", (1, 3), CUBE, lhs_axes=(0,), rhs_axes=(-1,))
case("depth_to_space", (1, 8, 1, 2), block_size=2)
case("space_to_depth", (1, 2, 2, 4), block_size=2)

case("slice", CUBE, begin=(None, 1), end=(1, 9))
case("slice", CUBE, begin=(0, None, -1), end=(2, None, 0), step=(1, -1, -2))
case("slice_axis", CUBE, axis=-1, begin=-3, end=None)
case("slice_axis", CUBE, axis=1, begin=0, end=-1)
case("slice_like", CUBE, (1, 2, 3))
case("slice_like", CUBE, (1, 2, 3), axes=(-1,))
for mode in ["clip", "wrap"]:
    case("take", CUBE, whole((2, 2), -2, 4), axis=1, mode=mode)
    case("pick", CUBE, whole((2, 4), -2, 4), axis=1, mode=mode, keepdims=mode == "wrap")
case("gather_nd", CUBE, whole((2, 3), 0, 1))
case("one_hot", whole(SIX, -1, 3), depth=3, on_value=5, off_value=-1, backward=False)

for mode in ["constant", "edge", "reflect"]:
    case("Pad", (1, 2, 3, 3), mode=mode, pad_width=(0, 0, 0, 0, 1, 2, 0, 1), constant_value=3)
case("Crop", IMAGE, h_w=(2, 3), offset=(2, 1))
case("Crop", IMAGE, (2, 1, 2, 1), center_crop=True)
case("UpSampling", (1, 2, 2, 2), scale=3, sample_type="nearest")
for mode in ["concat", "sum"]:
    several = {"scale": 2, "sample_type": "nearest", "multi_input_mode": mode}
    case("UpSampling", (1, 2, 2, 2), (1, 2, 1, 1), **several)
for scale in [2, 3]:
    case("UpSampling", (1, 2, 2, 2), scale=scale, sample_type="bilinear", num_filter=2)
for how in [
    {"height": 3, "width": 6},
    {"height": 3, "width": 6, "align_corners": False},
    {"scale_height": 1.4, "scale_width": 0.6},
    {"scale_height": 2, "scale_width": 2, "mode": "odd_scale"},
    {"mode": "to_even_up"},
    {"mode": "to_odd_down"},
]:
    case("contrib.BilinearResize2D", (1, 1, 5, 4), **how)
case("contrib.BilinearResize2D", (1, 1, 5, 4), (1, 1, 3, 3), mode="like")
case("GridGenerator", (2, 6), transform_type="affine", target_shape=(2, 3))
case("GridGenerator", (1, 2, 3, 4), transform_type="warp")
case("BilinearSampler", IMAGE, Values((2, 2, 2, 3), -1.2, 1.2))
affine = {"transform_type": "affine", "sampler_type": "bilinear", "target_shape": (2, 3)}
case("SpatialTransformer", IMAGE, Values((2, 6), -0.3, 0.3), **affine)

case(("constants", lambda S, x: x + S.ones(SIX) + S.zeros(SIX) * S.full(SIX, 4)), SIX)
case(("constants", lambda S, x: x + S.arange(1, 4, repeat=2) * S.arange(6)), (6,))
case("shape_array", CUBE, backward=False)
case("size_array", CUBE, backward=False)

prior = {"sizes": (0.3, 0.6), "ratios": (2, 0.5, 1)}
case("contrib.MultiBoxPrior", (1, 1, 2, 3), clip=True, backward=False, **prior)
case("contrib.MultiBoxPrior", (1, 1, 2, 1), steps=(0.1, 0.2), offsets=(0, 1), backward=False)
case("contrib.box_decode", (2, 3, 4), (1, 3, 4), std0=0.1, std3=2, clip=1, backward=False)
case("contrib.box_decode", (2, 3, 4), (1, 3, 4), format="corner", backward=False)


def _suppressed(sym, classes, rest, **settings):
    return sym.contrib.box_nms(sym.Concat(classes, rest, dim=2), overlap_thresh=0.2, **settings)


for how in [
    {"in_format": "center", "id_index": 0, "background_id": 2, "valid_thresh": 0.4},
    {"in_format": "center", "out_format": "center", "topk": 7},
    {"in_format": "center", "id_index": 0, "force_suppress": True},
    {"id_index": 0, "out_format": "center"},
]:
    rows = whole((2, 12, 1), 0, 2), Values((2, 12, 5), 0.3, 1)
    is_same = how.get("in_format") == how.get("out_format")
    case(("box_nms", functools.partial(_suppressed, **how)), *rows, backward=is_same)


def _detected(sym, scores, shifts, image, **settings):
    """MXNet leaves other numbers in the rows of class -1."""
    anchors = sym.contrib.MultiBoxPrior(image, sizes=(0.9,), ratios=(1, 2))
    rows = sym.contrib.MultiBoxDetection(scores, shifts, anchors, **settings)
    return sym.broadcast_mul(rows, sym.slice_axis(rows, axis=2, begin=0, end=1) >= 0)


for how in [{"threshold": 0.5}, {"nms_topk": 5, "force_suppress": True, "clip": False}]:
    detector = ("MultiBoxDetection", functools.partial(_detected, nms_threshold=0.3, **how))
    case(detector, Values((2, 3, 12), 0, 1), (2, 48), (1, 1, 2, 3), backward=False)
