"""The dtypes that `autocast` gives, against PyTorch's, on its own samples for each of its ops."""

import contextlib
import os
import random
import warnings

import pytest

pytest.importorskip("torch")

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._pytree import tree_map_only

import workbench as wb
from support.opinfo import entries, matrix, record
from support.opinfo.calls import Call
from support.opinfo.comparison import is_tensor, leaves
from workbench.amp.casting_table import TABLES

IS_FULL = os.environ.get("WORKBENCH_FULL") == "1"
# PyTorch casts only a part of these, or only for some of their arguments.
IN_PART = """
    cov corrcoef matrix_power pinv lu_solve _lowrank inner einsum interpolate.area max_pool3d
    chunked multi_head_attention_forward sum_to_size tensordot
""".split()  # noqa: SIM905
RIGHT = sorted(x for x in record.read_right_entries() if not any(word in x for word in IN_PART))
LISTED = [x for x in RIGHT if x.rpartition(".")[2] in {*TABLES["cpu"], *TABLES["cuda"]}]


def dtypes_of(result):
    return [str(x.dtype).partition(".")[2] for x in leaves(result) if is_tensor(x)]


def narrowed(call, library, dtype):
    def convert(x):
        if type(x) in (list, tuple):
            return type(x)(map(convert, x))
        is_float = is_tensor(x) and x.dtype is library.float32
        return x.to(getattr(library, dtype)) if is_float else x

    call.args = convert(call.args)
    call.kwargs = {key: convert(x) for key, x in call.kwargs.items()}
    return call


@contextlib.contextmanager
def on_a_fake_gpu(call):
    """PyTorch works out dtypes for CUDA without one."""
    with FakeTensorMode(allow_non_fake_inputs=True):
        call.args, call.kwargs = tree_map_only(
            torch.Tensor,
            lambda x: torch.empty(x.shape, dtype=x.dtype, device="cuda"),
            (call.args, call.kwargs),
        )
        torch.set_autocast_enabled("cuda", True)
        try:
            yield
        finally:
            torch.set_autocast_enabled("cuda", False)


@pytest.mark.parametrize("place", ["cpu", "cuda"])
@pytest.mark.parametrize("name", RIGHT if IS_FULL else random.Random(0).sample(LISTED, 10))
def test_entry(name, place, monkeypatch):
    monkeypatch.setitem(TABLES, "cpu", TABLES[place])
    entry, low = entries.ENTRIES[name], "bfloat16" if place == "cpu" else "float16"
    samples = [sample for _, sample in matrix.cases(entry, "value")]
    samples = [each for each in samples if not is_tensor(each.input) or each.input.numel()]
    for sample in random.Random(0).sample(samples, min(4, len(samples))):
        for dtype in ("float32", low):
            theirs = narrowed(Call(entry, sample, torch), torch, dtype)
            block = torch.autocast("cpu") if place == "cpu" else on_a_fake_gpu(theirs)
            with warnings.catch_warnings(action="ignore"):
                try:
                    with block, torch.no_grad():
                        expected = dtypes_of(
                            entries.function(entry, torch)(*theirs.args, **theirs.kwargs)
                        )
                except Exception:  # PyTorch cannot do it in this dtype, or without values.
                    continue
                ours = narrowed(Call(entry, sample, wb), wb, dtype)
                try:
                    with wb.autocast("cpu", getattr(wb, low)):
                        found = dtypes_of(ours.run().result)
                except (RuntimeError, NotImplementedError):
                    # Without values, PyTorch does not notice that an op has no half form.
                    assert dtype == low and name.rpartition(".")[2] not in TABLES[place]
                else:
                    assert found == expected, (dtype, sample.summary())


def layer_cases(nn):
    sequence, image = (3, 2, 4), (2, 4, 5, 5)
    yield from ((kind(4, 4), sequence) for kind in (nn.RNN, nn.GRU, nn.Linear))
    yield from ((kind(4, 4), (2, 4)) for kind in (nn.RNNCell, nn.GRUCell, nn.LSTMCell))
    yield from ((kind(4), sequence) for kind in (nn.LayerNorm, nn.RMSNorm))
    yield from ((each, image) for each in (nn.BatchNorm2d(4), nn.GroupNorm(2, 4), nn.PReLU()))
    yield from ((each, image) for each in (nn.Conv2d(4, 4, 3), nn.InstanceNorm2d(4, affine=True)))
    yield nn.Conv2d(4, 4, 3, padding=1, padding_mode="reflect"), image
    yield nn.TransformerEncoderLayer(4, 2, 8, 0.0), sequence


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_layers(dtype):
    for (ours, shape), (theirs, _) in zip(layer_cases(wb.nn), layer_cases(torch.nn), strict=True):
        ours.load_state_dict({key: wb.tensor(x.numpy()) for key, x in theirs.state_dict().items()})
        x = torch.randn(shape)
        with wb.autocast("cpu"), torch.autocast("cpu"), warnings.catch_warnings(action="ignore"):
            found = leaves(ours(wb.tensor(x.numpy(), dtype=dtype)))
            expected = leaves(theirs(x.to(getattr(torch, dtype))))
        assert dtypes_of(found) == dtypes_of(expected), ours
        wb.testing.assert_close(
            found[0].float(), wb.tensor(expected[0].float().tolist()), atol=0.06, rtol=0.03
        )
        found[0].sum().backward()
        assert all(each.grad.dtype is wb.float32 for each in ours.parameters())
