"""Making, converting and describing tensors: the behaviour of R's torch tensors, in Python."""

import array
import gc

import numpy as np
import pytest

import workbench as wb

SHAPES = [(8,), (2, 4), (2, 2, 2)]


def test_one_number():
    x = wb.tensor(1.0)
    assert (type(x), x.dtype, x.device.type) == (wb.Tensor, wb.float32, "cpu")
    assert wb.tensor(1, dtype=wb.double).dtype is wb.float64


def test_no_numbers():
    assert wb.tensor([], dtype=wb.float32).shape == (0,)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("kind", "dtype"), [(float, wb.float32), (int, wb.int64), (bool, wb.bool)])
def test_values_come_back(shape, kind, dtype):
    values = np.arange(8).reshape(shape).astype(kind)
    x = wb.tensor(values.tolist())
    assert (x.dtype, x.tolist()) == (dtype, values.tolist())
    np.testing.assert_array_equal(wb.tensor(values).numpy(), values, strict=True)
    np.testing.assert_array_equal(x.to(dtype=wb.int).numpy(), values.astype("i4"), strict=True)


def test_nan_and_infinities():
    values = [wb.nan, -wb.inf, wb.inf]
    np.testing.assert_array_equal(wb.tensor(values).tolist(), values)


def test_large_integers_are_exact():
    largest = 2**31 - 1
    assert int(wb.tensor(largest)) == largest
    assert (2 * wb.tensor(largest)).item() == 2 * largest
    values = [2 * largest, 2**53 + 1, 2**63 - 1, -(2**63)]
    assert wb.tensor(values).tolist() == wb.tensor(values).numpy().tolist() == values


def test_a_tensor_from_a_tensor_is_a_copy():
    x = wb.tensor([1.0])
    y = wb.tensor(x)
    assert y.equal(x)
    y.add_(1)
    assert x.item() == 1


def test_to():
    x = wb.tensor([1.0])
    assert x.to(dtype=wb.int).dtype is wb.int32
    assert x.to(device=wb.device("cpu")) is x
    assert x.to(device=wb.device("cpu"), dtype=wb.int).tolist() == [1]
    assert x.to(other=wb.tensor(1, dtype=wb.long)).dtype is wb.int64
    assert x.to(other=wb.empty(0, device="meta")).is_meta
    y = wb.randn(10, 10).to(dtype="double", device="meta")
    assert (y.dtype, y.device, str(y.device)) == (wb.double, wb.device("meta"), "meta")


@pytest.mark.parametrize(
    ("spelling", "dtype"),
    [
        ("double", wb.float64),
        ("half", wb.float16),
        ("float", wb.float32),
        ("float64", wb.float64),
        (np.float32, wb.float32),
    ],
)
def test_a_dtype_by_another_name(spelling, dtype):
    x = wb.ones(2, dtype=wb.int8)
    results = [
        wb.tensor(1, dtype=spelling),
        wb.as_tensor([1], spelling),
        wb.ones(1, dtype=spelling),
        wb.arange(1, 2, dtype=spelling),
        wb.ones_like(x, dtype=spelling),
        x.new_ones(1, dtype=spelling),
        x.to(spelling),
        x.type(spelling),
        x[:1].sum(dtype=spelling),
        x.mean(dtype=spelling),
        x[:1].softmax(0, dtype=spelling),
        wb.nn.LayerNorm(1, dtype=spelling).weight,
    ]
    assert [(each.dtype, each.flatten()[0].item()) for each in results] == [(dtype, 1)] * 12


def test_half():
    assert wb.randn(10, 10).half().dtype is wb.half


def test_bool_with_and_without_a_memory_format():
    x = wb.tensor([1.0, 0.0, 1.0])
    for result in (x.bool(), x.bool(memory_format=wb.contiguous_format), x.to(wb.bool)):
        assert (result.dtype, result.tolist()) == (wb.bool, [True, False, True])


def test_a_gpu_tensor_must_come_back_before_numpy_sees_it(has_gpu):
    assert not wb.randn(10, 10).is_cuda
    if has_gpu:
        x = wb.tensor([1.0], device=wb.device("cuda"))
        assert x.is_cuda
        assert x.cuda() is x
        with pytest.raises(TypeError, match="cpu"):
            x.numpy()
        assert x.to(dtype=wb.float, device=wb.device("cpu")).numpy().tolist() == [1]
        assert x.cpu().cuda().device.type == "cuda"


def test_strides_and_contiguity():
    x = wb.randn(10, 10)
    assert (x.stride(), x.stride(0), x.stride(1), x.ndim) == ((10, 1), 10, 1, 2)
    assert x.is_contiguous()
    assert x.t_() is x
    assert not x.is_contiguous()


def test_size():
    x = wb.randn(1, 2, 3, 4, 5)
    assert [x.size(dim) for dim in (0, -1, -2, 3)] == [1, 5, 4, 4]
    with pytest.raises(IndexError):
        x.size(5)


def test_as_a_matrix():
    assert wb.randn(2, 2).numpy().shape == (2, 2)
    assert wb.randn(2, 2, 2).reshape(-1, 1).numpy().shape == (8, 1)


@pytest.mark.parametrize(
    ("size", "names"),
    [
        (1, "bool uint8 int8 quint8 qint8"),
        (2, "float16 half int16 short"),
        (4, "float32 float int32 int qint32"),
        (8, "float64 double int64 long cfloat"),
    ],
)
def test_element_size(size, names):
    for name in names.split():
        dtype, one = getattr(wb, name), wb.tensor(1.0)
        x = wb.quantize_per_tensor(one, 0.1, 10, dtype) if name[0] == "q" else one.to(dtype)
        assert (type(x.element_size()), x.element_size(), x.item()) == (int, size, 1)


def test_scatter():
    z, index = wb.zeros(3, 5), wb.tensor([[0], [1]])
    expected = wb.zeros(3, 5)
    expected[:2, 0] = 1
    assert z.scatter(0, index, 1).equal(expected)
    assert not z.any()
    assert z.scatter_(0, index, 1) is z
    assert z.equal(expected)


def test_names():
    assert (wb.randn(2, 2).has_names(), wb.randn(2, 2).names) == (False, (None, None))
    x = wb.randn(2, 2, names=("W", "H"))
    assert (x.has_names(), x.names) == (True, ("W", "H"))


def test_rename():
    x, plain = wb.randn(2, 2, names=("W", "H")), wb.randn(2, 2)
    assert x.rename(W="a").names == ("a", "H")
    assert x.rename(W="a", H="b").names == x.rename("a", "b").names == ("a", "b")
    x.rename_(W="a")
    assert x.names == ("a", "H")
    with pytest.raises(RuntimeError, match="'W'"):
        plain.rename(W="a")
    assert plain.rename("a", "b").names == ("a", "b")


def test_is_leaf(has_gpu):
    x = wb.rand(10, requires_grad=True)
    assert x.is_leaf
    assert not (2 * x.to(device="cuda" if has_gpu else "cpu")).is_leaf


def test_extremes_of_everything_and_along_a_dimension():
    x = wb.arange(1, 11)
    assert (x.min().item(), x.max().item()) == (1, 10)
    x = wb.tensor([[1.0, 5, 0], [2, 7, 9], [5, 1, 4]])
    assert [part.tolist() for part in x.min(dim=1)] == [[0, 2, 1], [2, 0, 1]]
    assert [part.tolist() for part in x.max(dim=1)] == [[5, 9, 5], [1, 2, 0]]
    for extreme in (x.min, x.max):
        assert extreme(dim=1, keepdim=True).indices.shape == (3, 1)


def test_extremes_against_another_operand():
    x = wb.arange(1, 11)
    assert (x.min(other=9)[9].item(), x.max(other=2)[0].item()) == (9, 2)
    pair = wb.tensor([1.0, 2.0])
    assert (pair.min(other=[2, 1]).tolist(), pair.max(other=[2, 1]).tolist()) == ([1, 1], [2, 2])
    for extreme in (x.min, x.max):
        with pytest.raises(ValueError, match="dim"):
            extreme(dim=0, other=2)


def test_copy_follows_a_source_that_requires_grad():
    assert wb.randn(1).copy_(wb.randn(1, requires_grad=True)).requires_grad
    with pytest.raises(RuntimeError, match="leaf"):
        wb.randn(1, requires_grad=True).copy_(wb.randn(1))


@pytest.mark.parametrize(("target", "source"), [(False, True), (True, False), (True, True)])
def test_copy_under_no_grad_changes_only_values(target, source):
    x, y = wb.randn(1, requires_grad=target), wb.randn(1, requires_grad=source)
    with wb.no_grad():
        x.copy_(y)
    assert (x.requires_grad, x.item()) == (target, y.item())


def test_in_place_ops_return_the_tensor_itself():
    x = wb.tensor([-0.25])
    y = x.abs_().abs_()
    assert y is x is x.abs_()
    del x
    gc.collect()
    assert y.abs_() is y
    assert y.item() == 0.25


def test_an_optimizer_takes_one_tensor():
    x = wb.tensor([100.0], requires_grad=True)
    optimizer = wb.optim.Adam(x, lr=1)
    (2 * x**2).mean().backward()
    gc.collect()
    optimizer.step()
    assert x.item() == pytest.approx(99)


def test_complex_parts_can_be_read_and_set():
    real, imag, new_real, new_imag = wb.randn(4, 10, 10)
    z = wb.complex(real, imag)
    assert (z.real.tolist(), z.imag.tolist()) == (real.tolist(), imag.tolist())
    z.real, z.imag = new_real, new_imag
    assert z.equal(wb.complex(new_real, new_imag))


def test_complex_numbers_come_back():
    z = wb.tensor([1j, 1 + 1j])
    assert (z.dtype, z.real.tolist(), z.imag.tolist()) == (wb.cfloat, [0, 1], [1, 1])
    z = wb.tensor(0.1 + 0.7j, dtype=wb.cdouble)
    assert (z.dtype, z.real.item(), z.imag.item()) == (wb.complex128, 0.1, 0.7)
    one = wb.complex(1, 1)
    assert (one.dtype, one.shape, complex(one)) == (wb.complex64, (), 1 + 1j)
    for z in (one, wb.complex(wb.randn(10, 10), wb.randn(10, 10))):
        assert wb.allclose(z, wb.tensor(z.numpy()))


def test_expand():
    x = wb.tensor([1.0])
    assert x.expand([1, 2, 3]).size() == (1, 2, 3)
    for implicit in (True, False):
        assert x.expand([2, 2, 3], implicit=implicit).size() == (2, 2, 3)


def test_narrow_copy():
    x = wb.arange(1, 11)
    y = wb.narrow_copy(x, dim=0, start=1, length=3)
    assert y.tolist() == [2, 3, 4]
    y.zero_()
    assert x.all()


def test_is_sparse():
    assert not wb.randn(5, 5).is_sparse
    x = wb.sparse_coo_tensor(wb.stack([wb.randperm(10), wb.randperm(10)]), wb.randn(10))
    assert (x.is_sparse, x.shape) == (True, (10, 10))


def test_bytes():
    x = wb.tensor(b"hello world")
    assert (x.dtype, len(x), x.tobytes()) == (wb.uint8, 11, b"hello world")


def test_a_tensor_over_a_buffer():
    source = array.array("d", range(10))
    y = wb.frombuffer(source, shape=10, dtype="float64")
    assert y.tolist() == source.tolist()
    y.add_(1)
    assert y.tolist() == source.tolist() == list(range(1, 11))


def test_a_buffer_from_a_tensor():
    for x in (wb.randn(10, 10), wb.randn(10, 10).T):
        assert wb.frombuffer(x.tobytes(), shape=(10, 10), dtype="float").equal(x)
