"""The dtypes that files and images bring: wide unsigned integers, float8 and complex32."""

import io
import pickle

import numpy as np
import pytest
import torch
from PIL import Image

import workbench as wb
from workbench.spec import dtypes

pytestmark = pytest.mark.filterwarnings("ignore:ComplexHalf")
RARE = [each.name for each in dtypes.RARE]
FLOAT8 = [each.name for each in dtypes.FLOAT8]


def pair(values, name):
    return (each.tensor(values).to(getattr(each, name)) for each in (wb, torch))


@pytest.mark.parametrize("name", FLOAT8)
def test_every_float8_decodes_as_in_pytorch(name):
    ours, theirs = (
        each.arange(256).to(each.uint8).view(getattr(each, name)).float() for each in (wb, torch)
    )
    np.testing.assert_array_equal(ours.numpy(), theirs.numpy())


@pytest.mark.parametrize("name", FLOAT8)
def test_float8_rounds_as_in_pytorch(name):
    # Every bfloat16 takes in all the ties, and its neighbours lie just to either side of them.
    bits = np.arange(2**16, dtype=np.uint32)[:, None] << 16
    values = (bits + np.array([0, 1, 0xFFFF], np.uint32)).view(np.float32)
    ours, theirs = pair(values, name)
    np.testing.assert_array_equal(ours.float().numpy(), theirs.float().numpy())


@pytest.mark.parametrize("name", RARE)
def test_storing_moving_and_printing(name):
    ours, theirs = pair([[1.0, 2.0], [4.0, 64.0]], name)
    assert (repr(ours), ours.type()) == (repr(theirs), theirs.type())
    assert wb.cat([ours.t()[[1]], ours[:1]]).tolist() == [[2, 64], [1, 2]]
    assert (ours == ours.t()).tolist() == [[True, False], [False, True]]
    assert torch.from_dlpack(ours).tolist() == wb.from_dlpack(theirs).tolist() == theirs.tolist()
    assert wb.as_tensor(ours.numpy()).data_ptr() == ours.data_ptr()
    assert name in ours._repr_html_()
    wb.testing.assert_close(pickle.loads(pickle.dumps(ours)), ours)
    with pytest.raises(AssertionError, match="2 / 4"):
        wb.testing.assert_close(ours, ours.t())


@pytest.mark.parametrize("name", [name for name in RARE if name != "complex32"])
def test_limits(name):
    facts = "iinfo" if "uint" in name else "finfo"
    ours, theirs = (getattr(each, facts)(getattr(each, name)) for each in (wb, torch))
    assert (ours.min, ours.max, ours.bits) == (theirs.min, theirs.max, theirs.bits)


def test_the_largest_unsigned_integers():
    x = wb.tensor([2**64 - 1, 2**63], dtype=wb.uint64)
    assert (x.tolist(), x.double().tolist()) == ([2**64 - 1, 2**63], [2.0**64, 2.0**63])
    assert wb.tensor([2.0**63]).to(wb.uint64).item() == 2**63
    assert wb.tensor([2**32 - 1, 1], dtype=wb.uint32).sum().item() == 2**32


def test_a_16_bit_image():
    file = io.BytesIO()
    Image.fromarray(np.array([[0, 300], [40_000, 65_535]], np.uint16)).save(file, "png")
    image = wb.from_numpy(np.array(Image.open(file)))
    assert (image.dtype, image.max().item(), image.argmax().item()) == (wb.uint16, 65_535, 3)
    assert (image >> 8).tolist() == [[0, 1], [156, 255]]
    assert image[image > 300].tolist() == [40_000, 65_535]
    assert image.flatten().sort(descending=True).indices.tolist() == [3, 2, 1, 0]
    wb.testing.assert_close(image / 65_535, image.float() / 65_535)


@pytest.mark.parametrize("name", [each.name for each in dtypes.STORAGE_ONLY])
def test_arithmetic_asks_for_a_conversion(name):
    x, _ = pair([1.0, 2.0], name)
    for use in (lambda: x + x, x.sum, lambda: x @ x):
        with pytest.raises(NotImplementedError, match=name):
            use()


def test_gradients_pass_through_float8():
    x = wb.tensor([1.1, 3.0], requires_grad=True)
    x.to(wb.float8_e4m3fn).float().square().sum().backward()
    assert x.grad.tolist() == [2.25, 6]


@pytest.mark.parametrize("name", ["uint16", "uint64", "float8_e5m2", "complex32"])
def test_converting_inside_a_compiled_function(name):
    def step(x):
        return (x.cfloat().real * 1.3).to(x.dtype).cfloat().real + 1

    x = (wb.arange(2000) % 50).to(getattr(wb, name))
    compiled = wb.compile(step, fullgraph=True)
    for _ in range(2):
        wb.testing.assert_close(compiled(x), step(x))
