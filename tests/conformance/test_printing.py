"""`tensor_repr` against PyTorch's `repr`, to the character."""

import re

import ml_dtypes
import numpy as np
import pytest

from workbench.display import Snapshot, set_printoptions, tensor_repr

torch = pytest.importorskip("torch")

DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16"]
DTYPES += ["float32", "float64", "complex64", "complex128"]
SHAPES = [(), (0,), (2, 0), (1,), (7,), (45,), (3, 4), (2, 19), (2, 3, 2), (2, 1, 2, 3)]
SHAPES += [(1001,), (40, 40), (2, 600), (600, 2), (8, 3, 50)]
OPTIONS = [{}, {}, {}, {"profile": "short"}, {"profile": "full"}, {"precision": 0}]
OPTIONS += [{"precision": 9, "linewidth": 50}, {"sci_mode": True}, {"sci_mode": False}]
OPTIONS += [{"threshold": 5, "edgeitems": 1}, {"threshold": 5, "edgeitems": 0}, {"linewidth": 5}]


@pytest.fixture(autouse=True)
def restore_defaults():
    yield
    set_printoptions(profile="default")
    torch.set_printoptions(profile="default")
    torch.set_default_dtype(torch.float32)


def snapshot_of(tensor):
    def read(block):
        part = tensor.detach()[block]
        if part.dtype == torch.bfloat16:
            return part.float().numpy().astype(ml_dtypes.bfloat16)
        return part.numpy()

    return Snapshot(
        shape=tuple(tensor.shape),
        dtype=str(tensor.dtype).removeprefix("torch."),
        device=str(tensor.device),
        names=None,
        requires_grad=tensor.requires_grad,
        grad_fn=tensor.grad_fn and type(tensor.grad_fn).__name__,
        default_dtype=str(torch.get_default_dtype()).removeprefix("torch."),
        read=None if tensor.is_meta else read,
    )


def random_values(random, shape, special):
    values = random.uniform(random.choice([-1, 0.5]), 1, shape) * 10.0 ** random.integers(-6, 11)
    values = np.array(np.round(values) if random.random() < 0.3 else values)
    if special and random.random() < 0.4:
        specials = random.choice([np.nan, np.inf, -np.inf, 0.0, -0.0], shape)
        values = np.where(random.random(shape) < random.choice([0.2, 1]), specials, values)
    return torch.from_numpy(values)


def random_tensor(random, shape, dtype):
    is_inexact = dtype.is_floating_point or dtype.is_complex
    tensor = random_values(random, shape, is_inexact)
    if dtype.is_complex:
        tensor = torch.complex(tensor, random_values(random, shape, True))
    tensor = (tensor if is_inexact else tensor.long()).to(dtype)
    if random.random() < 0.05:
        tensor = tensor.to("meta")
    if is_inexact and random.random() < 0.4:
        tensor.requires_grad_()
        return tensor.clone() if random.random() < 0.5 else tensor
    return tensor


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_repr_matches(shape, dtype):
    random = np.random.default_rng([DTYPES.index(dtype), SHAPES.index(shape)])
    for options in OPTIONS:
        for configure in (set_printoptions, torch.set_printoptions):
            configure(**{"profile": "default"} | options)
        torch.set_default_dtype(torch.float64 if random.random() < 0.2 else torch.float32)
        tensor = random_tensor(random, shape, getattr(torch, dtype))
        ours, theirs = tensor_repr(snapshot_of(tensor)), repr(tensor)
        if "..." in theirs and "size=" not in theirs:
            # The added shape may move the line breaks among the keywords, and nothing else.
            ours, theirs = (re.sub(r",\n +(?=\w+=)", ", ", text) for text in (ours, theirs))
            assert f"], shape={shape}" in ours
            ours = ours.replace(f", shape={shape}", "")
        assert ours == theirs, options


@pytest.mark.parametrize("values", [[1, 1000], [1, 1001], [1e8], [1.1e8], [1e-4], [0, 100]])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_borders_of_scientific_notation(values, dtype):
    tensor = torch.tensor(values, dtype=getattr(torch, dtype))
    assert tensor_repr(snapshot_of(tensor)) == repr(tensor)


def test_keywords_wrap_at_the_same_column():
    tensor = torch.ones(3, dtype=torch.float64, requires_grad=True)
    for linewidth in range(15, 70):
        set_printoptions(linewidth=linewidth)
        torch.set_printoptions(linewidth=linewidth)
        assert tensor_repr(snapshot_of(tensor)) == repr(tensor)
