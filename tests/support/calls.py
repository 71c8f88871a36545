"""A valid call for every public op, worked out from its signature.

Each parameter name has a usual value. The op is tried on one kind of input after another until it
accepts one. An op that no such guess suits needs a line in `SPECIAL`.
"""

import importlib
import inspect
import runpy
from pathlib import Path

import numpy as np

import workbench as wb
import workbench.ops

SHAPES = [(2, 3, 4), (3, 4), (3, 3), (4,), (2, 3, 4, 6), (1, 2, 3, 4, 6), (1,)]
INPUTS = [(shape, dtype) for dtype in (wb.float32, wb.int64, wb.complex64) for shape in SHAPES]


def sample(shape, dtype=wb.float32, seed=0):
    """Values in (0, 1), or 1 to 3. A square has a heavy diagonal, and is not symmetric."""
    values = np.random.default_rng(seed).uniform(0.05, 0.3, shape)
    if len(shape) == 2 and shape[0] == shape[1]:
        values += 0.65 * np.eye(shape[0])
    return wb.tensor(values * 10 + 1 if dtype is wb.int64 else values).to(dtype)


def other(x, seed=1):
    return sample(x.shape, x.dtype, seed)


def ones(*shape):
    return wb.ones(shape, dtype=wb.int64)


def _each(names, make):
    return dict.fromkeys(names.split(), make)


USUAL = {
    "old": lambda x: (),
    "callable": lambda x: abs,
    **_each(
        "A a abs anchor count elements input input1 logits obj points query rates real samples "
        "self tensor vector x x1 y data LU LU_data LD",
        lambda x: x,
    ),
    **_each(
        "B b angle batch1 batch2 end exponent imag input2 key mat mat1 mat2 other positive prob "
        "source src target tensor1 test_elements the_template values var vec vec1 vec2 weight x2",
        other,
    ),
    **_each("negative tensor2 input3", lambda x: other(x, 2)),
    **_each("tensors matrices", lambda x: [x, other(x)]),
    **_each("size sizes shape normalized_shape", lambda x: tuple(x.shape)),
    **_each("dims order", lambda x: tuple(reversed(range(x.ndim)))),
    **_each("dim dim0 axis0 dimension start", lambda x: 0),
    **_each("dim1 axis1 destination", lambda x: x.ndim - 1),
    **_each("fill_value indices_or_sections length maxnorm num_groups groups", lambda x: 1),
    **_each("num_samples shifts step upscale_factor downscale_factor", lambda x: 1),
    **_each(
        "chunks k n p bins kernel_size norm_type output_size split_size_or_sections", lambda x: 2
    ),
    **_each("max min q threshold value", lambda x: 0.2),
    **_each("mask condition", lambda x: other(x).real.float() > 0.15),
    **_each("index indices", lambda x: ones(*x.shape)),
    **_each("boundaries sorted_sequence", lambda x: wb.linspace(0, 0.3, 5)),
    "stride": lambda x: x.stride(),
    "split_sizes": lambda x: [1, len(x) - 1],
    "pivots": lambda x: wb.arange(1, len(x) + 1, dtype=wb.int32),
    "LU_pivots": lambda x: wb.arange(1, len(x) + 1, dtype=wb.int32),
    "reduce": lambda x: "amax",
    "stream": lambda x: None,
    "upper": lambda x: True,
    "pad": lambda x: (1, 2),
    "n_fft": lambda x: 4,
}

# The arguments, from the input, of ops that the usual values do not suit.
SPECIAL = {
    **_each("index_add index_copy", lambda x: (x, 0, ones(1), other(x)[:1])),
    "index_reduce": lambda x: (x, 0, ones(1), other(x)[:1], "amax"),
    "index_fill": lambda x: (x, 0, ones(1), 5),
    "index_select": lambda x: (x, 0, ones(1)),
    "index_put": lambda x: (x, (ones(1),), other(x)[0]),
    "scatter": lambda x: (x, 0, ones(*x.shape)[:1], other(x)),
    **_each("select select_copy", lambda x: (x, 0, 1)),
    "select_scatter": lambda x: (x, other(x)[0], 0, 1),
    "diagonal_scatter": lambda x: (x, other(x).diagonal()),
    **_each("movedim moveaxis", lambda x: (x, 0, -1)),
    **_each("Tensor.unfold unfold_copy", lambda x: (x, 0, 2, 1)),
    "unflatten": lambda x: (x, 0, (1, -1)),
    "nonzero_static": lambda x: (x, {"size": 3}),
    "unravel_index": lambda x: (x, (2, 3)),
    "where": lambda x: (x > 0.15, x, other(x)),
    **_each("clamp clip", lambda x: (x, other(x))),
    "normal": lambda x: (x, other(x)),
    "Tensor.normal_": lambda x: (x,),
    **_each("cumsum cumprod softmax log_softmax", lambda x: (x, 0)),
    "split": lambda x: (x, 1),
    "float_power": lambda x: (x.double(), other(x)),
    **_each("new randint_like", lambda x: (x, 5)),
    "geometric": lambda x: (x, 0.5),
    "random": lambda x: (x, 5),
    "to": lambda x: (x, wb.float64),
    "squeeze": lambda x: (x,),
    "einsum": lambda x: ("...i,...i->...", x, other(x)),
    "addmv": lambda x: (other(x)[:, 0], x, other(x)[0]),
    "addr": lambda x: (x, other(x)[:, 0], other(x)[0]),
    "mv": lambda x: (x, other(x)[0]),
    "bmm": lambda x: (x, other(x).mT),
    "baddbmm": lambda x: (x, other(x), other(x).mT @ x),
    "addbmm": lambda x: (other(x)[0], x, other(x).mT @ x),
    "take_along_dim": lambda x: (x, ones(*x.shape), 0),
    **_each("orgqr householder_product", lambda x: (x, other(x)[0])),
    "ormqr": lambda x: (x, other(x)[0], other(x)),
    "tensorsolve": lambda x: (x, other(x)[0]),
    "tensorinv": lambda x: (x, 1),
    "view_as_complex": lambda x: (x[..., :2],),
    "istft": lambda x: (x, 4),
    "conv1d": lambda x: (x, sample((5, 3, 2))),
    "conv2d": lambda x: (x, sample((5, 2, 2, 2))),
    "conv3d": lambda x: (x, sample((5, 2, 2, 2, 2))),
    "conv_transpose1d": lambda x: (x, sample((3, 5, 2))),
    "conv_transpose2d": lambda x: (x, sample((2, 5, 2, 2))),
    "conv_transpose3d": lambda x: (x, sample((2, 5, 2, 2, 2))),
    "linear": lambda x: (x, sample((5, 4)), sample((5,))),
    "bilinear": lambda x: (x, other(x), sample((5, 4, 4))),
    "prelu": lambda x: (x, sample((3,))),
    "batch_norm": lambda x: (x, sample((3,)), sample((3,))),
    **_each("embedding embedding_bag", lambda x: (x, sample((5, 2)))),
    **_each("nll_loss multi_margin_loss", lambda x: (x, ones(len(x)))),
    "multilabel_margin_loss": lambda x: (x, ones(*x.shape)),
    "cosine_embedding_loss": lambda x: (x, other(x), ones(len(x))),
    "linear_cross_entropy": lambda x: (x, sample((5, 4)), ones(len(x))),
    "ctc_loss": lambda x: (x, ones(3, 1), [2] * 3, [1] * 3),
    "scaled_dot_product_attention": lambda x: (x, other(x), other(x, 2)),
    "multi_head_attention_forward": lambda x: (
        *(x, x, x, 4, 2, sample((12, 4)), None, None, None, False, 0.0, sample((4, 4)), None),
    ),
    "local_response_norm": lambda x: (x, 2),
    "interpolate": lambda x: (x, 5),
    **_each("upsample upsample_nearest upsample_bilinear", lambda x: (x, 5)),
    "fold": lambda x: (x, (2, 2), 1),
    "affine_grid": lambda x: (x[:, :2, :3], (2, 1, 2, 2), False),
    "grid_sample": lambda x: (x, sample((2, 5, 7, 2)), "bilinear", "zeros", False),
    **_each("fractional_max_pool2d fractional_max_pool3d", lambda x: (x, 1, 1)),
}

# These make a tensor from nothing, or are about names themselves and have tests of their own.
WITHOUT_AN_OPERAND = """
arange bartlett_window blackman_window broadcast_shapes empty empty_permuted empty_strided eye
fftfreq from_numpy frombuffer full get_default_device hamming_window hann_window kaiser_window
linspace logspace ones pointwise rand randint randn randperm rfftfreq scalar_tensor tril_indices
triu_indices zeros
""".split()  # noqa: SIM905
ABOUT_NAMES = """
align_as align_to contract from_xarray has_names refine_names rename to_xarray
""".split()  # noqa: SIM905


BINDER = runpy.run_path(str(Path(__file__).parents[2] / "tools" / "bind_ops.py"))


def op_modules():
    paths = BINDER["op_files"]()
    return [importlib.import_module(f"workbench.ops.{x.parent.name}.{x.stem}") for x in paths]


def first_parameter(function):
    return next(iter(inspect.signature(function).parameters), "")


def exports(module):
    """The names that a module in `ops` gives to the package or to `Tensor`."""
    return list(BINDER["first_parameters"](Path(module.__file__)))


def public_ops():
    """Every public function, under a label such as `sum`, `Tensor.view` or `linalg.det`."""
    ops = {}
    for module in op_modules():
        for name in exports(module):
            if inspect.isfunction(function := getattr(module, name)):
                ops[f"Tensor.{name}" if first_parameter(function) == "self" else name] = function
    for module in (wb.linalg, wb.fft, wb.special, wb.nn.functional):
        for name in module.__all__:
            if inspect.isfunction(function := getattr(module, name)):
                ops[f"{module.__name__.rpartition('.')[2]}.{name}"] = function
    return ops


def base_name(label):
    return label.rpartition(".")[2].removesuffix("_")


def arguments(label, function, x):
    """The positional and the keyword arguments of a call on the input `x`."""
    special = SPECIAL.get(label) or SPECIAL.get(base_name(label))
    if special is not None:
        args = list(special(x))
        return (args[:-1], args[-1]) if isinstance(args[-1], dict) else (args, {})
    args, kwargs, is_first = [], {}, True
    for parameter in inspect.signature(function).parameters.values():
        if parameter.default is not parameter.empty or parameter.kind is parameter.VAR_KEYWORD:
            continue
        value = USUAL[parameter.name](x)
        if value is x:
            value, is_first = x if is_first else other(x), False
        if parameter.kind is parameter.KEYWORD_ONLY:
            kwargs[parameter.name] = value
        else:
            args += value if parameter.kind is parameter.VAR_POSITIONAL else [value]
    return args, kwargs
