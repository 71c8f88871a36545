"""Data from Python, NumPy, pandas and other libraries, and tensors handed to them."""

import copy
import pickle

import numpy as np
import pytest

import workbench as wb

GRID = np.arange(24.0).reshape(2, 3, 4)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def field():
    records = np.zeros(3, [("flag", "u1"), ("value", "f4")])
    records["value"] = [1, 2, 3]
    return records["value"]


SHAREABLE = {
    "plain": GRID,
    "Fortran order": np.asfortranarray(GRID),
    "permuted": GRID.transpose(1, 2, 0),
    "with gaps": GRID[:, ::2, 1::2],
    "read-only": read_only(GRID),
    "broadcast": np.broadcast_to(np.arange(3), (2, 3)),
    "0-d": np.array(3, np.int16),
    "empty": np.zeros((2, 0), np.float16),
    "bool": GRID > 5,
    "complex": GRID * 1j,
    "unmasked": np.ma.array([1.0, 2.0]),
}
UNSHAREABLE = {
    "reversed": GRID[:, ::-1],
    "big-endian": GRID.astype(">f4"),
    "big-endian, reversed and transposed": GRID.astype(">i2")[::-1].T,
    "field of records": field(),
    "unaligned": np.frombuffer(bytes(range(17)), np.int64, offset=1),
}


@pytest.mark.parametrize("name", [*SHAREABLE, *UNSHAREABLE])
def test_arrays_of_every_layout(name):
    array = {**SHAREABLE, **UNSHAREABLE}[name]
    for made in (wb.tensor(array), wb.as_tensor(array), wb.asarray(array), wb.tensor([array])[0]):
        assert (made.dtype.name, made.shape) == (array.dtype.name, array.shape)
        assert made.clone().tolist() == array.tolist()
    assert not np.shares_memory(wb.tensor(array).numpy(), array)
    assert wb.as_tensor(array, wb.complex128).tolist() == array.astype(complex).tolist()
    if name in UNSHAREABLE:
        with pytest.raises(ValueError, match="cannot share"):
            wb.from_numpy(array)
    elif array.size:
        assert np.shares_memory(wb.from_numpy(array).numpy(), array)


def test_a_copy_keeps_the_order_in_memory():
    assert wb.tensor(GRID.transpose(1, 2, 0)).stride() == (4, 1, 12)


@pytest.mark.skipif(np.longdouble().itemsize == 8, reason="long double is double here")
def test_other_numbers_need_a_dtype():
    array = np.array([1, 2], np.longdouble)
    for make in (wb.tensor, wb.as_tensor, wb.asarray):
        assert make(array, dtype=wb.int64).tolist() == [1, 2]
        with pytest.raises(TypeError, match="not a supported dtype"):
            make(array)


@pytest.mark.parametrize("dtype", [object, "U1", "M8[s]", "m8[s]", [("a", "f4")]])
def test_arrays_of_other_things_raise(dtype):
    for make in (wb.tensor, wb.as_tensor, wb.asarray):
        with pytest.raises(TypeError, match="can't convert"):
            make(np.zeros(2, dtype), dtype=wb.float32)


def test_masked_values_are_not_taken_for_data():
    for make in (wb.tensor, wb.as_tensor, wb.from_numpy, lambda array: wb.tensor([array])):
        with pytest.raises(ValueError, match="filled"):
            make(np.ma.array([1.0, -999.0], mask=[False, True]))


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        ([[1, 2], [3]], ValueError, "length 2 at dim 1"),
        ([[], [3]], ValueError, "length 0 at dim 1"),
        ([np.ones(2), np.ones(3)], ValueError, "length 2 at dim 1"),
        ([[1], 2], TypeError, "ragged"),
        ([1, [2]], TypeError, "ragged"),
        (["1"], TypeError, "string"),
        ([1, None], RuntimeError, "NoneType"),
        ({0: 1}, RuntimeError, "dict"),
        ([2**63], RuntimeError, "overflow"),
    ],
)
def test_bad_lists(data, error, message):
    with pytest.raises(error, match=message):
        wb.tensor(data)


def test_a_tensor_in_a_list_is_a_number():
    one = wb.ones(1, dtype=wb.float64)
    assert (wb.tensor([one, one]).shape, wb.tensor([[one], [2]]).shape) == ((2,), (2, 1))
    assert wb.tensor([one]).dtype is wb.float64
    with pytest.raises(ValueError, match="wb.stack"):
        wb.tensor([wb.ones(2)])


def test_a_list_that_holds_itself():
    data = []
    data.append(data)
    with pytest.raises(ValueError, match="too many dimensions"):
        wb.tensor(data)


@pytest.mark.parametrize(
    "call",
    [
        lambda: wb.zeros(2**50),
        lambda: wb.empty(2**40, 2**40),
        lambda: wb.ones(1).expand(2**50).contiguous(),
        lambda: wb.tensor(np.broadcast_to(1.0, (2**50,))),
        lambda: wb.tensor(np.broadcast_to(1.0, (2**50,)), dtype=wb.int32),
    ],
)
def test_impossible_allocations(call):
    with pytest.raises(RuntimeError, match="allocate|overflowed"):
        call()


def test_pandas():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame([[1, 2.5], [3, 4.5]], index=[7, 5])
    assert wb.tensor(frame).tolist() == wb.tensor([frame])[0].tolist() == [[1, 2.5], [3, 4.5]]
    assert wb.as_tensor(frame[0]).tolist() == wb.LongTensor(frame[0]).tolist() == [1, 3]
    assert wb.tensor(pd.Series([1, None])).isnan().tolist() == [False, True]
    with pytest.raises(TypeError, match="DataFrame of object"):
        wb.tensor(frame.assign(word=["a", "b"]))
    assert pd.DataFrame(wb.eye(2)).to_numpy().tolist() == [[1, 0], [0, 1]]
    assert pd.Series(wb.arange(3)).dtype == np.int64


def test_numpy_takes_a_tensor():
    x = wb.tensor(GRID)
    assert np.shares_memory(np.asarray(x), x.numpy())
    assert not np.shares_memory(np.array(x), x.numpy())
    assert np.asarray(x, np.float32).dtype == np.float32
    assert np.stack([x, x]).shape == (2, 2, 3, 4)
    for result in (np.float64(2) * x, np.add(x, x), GRID + x, x + GRID):
        assert result.equal(2 * x)
    with pytest.raises(RuntimeError, match="detach"):
        np.asarray(x.requires_grad_())


def test_a_jitted_function_writes_into_a_tensor():
    import numba

    @numba.njit
    def count_up(array):
        for index in range(len(array)):
            array[index] = index

    x = wb.zeros(3, 2)
    count_up(x[:, 1].numpy())
    assert x.tolist() == [[0, 0], [0, 1], [0, 2]]


def test_matplotlib_takes_a_tensor():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    axes, x, grid = figure.subplots(), wb.arange(4.0), wb.arange(12.0).view(4, 3)
    assert axes.plot(x, x * 2)[0].get_xydata()[:, 1].tolist() == [0, 2, 4, 6]
    assert len(axes.plot(grid)) == 3
    assert len(axes.plot([x[0], x[1]])[0].get_xydata()) == 2
    assert axes.imshow(grid).get_array().tolist() == grid.tolist()
    assert axes.scatter(x, x, c=x, s=x).get_offsets()[3].tolist() == [3, 3]
    assert axes.hist(x, bins=2)[0].tolist() == [2, 2]
    assert [bar.get_height() for bar in axes.bar(x, x)] == [0, 1, 2, 3]
    axes.contourf(grid)
    axes.fill_between(x, x, x + 1)
    axes.errorbar(x, x, x)
    figure.draw_without_rendering()


def test_scikit_learn_takes_a_tensor():
    pytest.importorskip("sklearn")
    from sklearn import linear_model, metrics, model_selection, preprocessing

    x = wb.linspace(-1, 1, 20).unsqueeze(1)
    y = (x[:, 0] > 0).long()
    train_x, test_x, train_y, test_y = model_selection.train_test_split(x, y, random_state=0)
    assert (train_x.shape, test_y.shape) == ((15, 1), (5,))
    model = linear_model.LogisticRegression(C=1e4).fit(train_x, train_y)
    assert metrics.accuracy_score(test_y, model.predict(test_x)) == 1
    assert metrics.confusion_matrix(y, y).tolist() == [[10, 0], [0, 10]]
    assert preprocessing.StandardScaler().fit_transform(x).std() == pytest.approx(1)


@pytest.mark.parametrize("again", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize("dtype", [wb.bool, wb.int64, wb.bfloat16, wb.complex64])
def test_copies(again, dtype):
    x = wb.tensor(GRID, dtype=dtype, names=("a", None, "c"))[1, ::2].T
    x.note = ["kept"]
    twin = again(x)
    assert (twin.tolist(), twin.dtype, twin.names) == (x.tolist(), dtype, x.names)
    assert twin.note == x.note
    assert twin.note is not x.note
    assert not np.shares_memory(twin.numpy(), x.numpy())
    assert again(x.to("meta")).is_meta
    assert again(x[:0]).shape == (0, 2)


def test_deep_copies_share_as_their_originals_did():
    x = wb.zeros(4, requires_grad=True)
    x.grad = wb.ones(4)
    twin, part, data = copy.deepcopy([x, x.detach()[2:], x.data])
    part.fill_(5)
    assert twin.tolist() == data.tolist() == [0, 0, 5, 5]
    assert (twin.requires_grad, twin.grad.tolist(), x.sum().item()) == (True, [1] * 4, 0)
    with pytest.raises(RuntimeError, match="leaves"):
        copy.deepcopy(x * 2)


def test_a_shallow_copy_shares_memory():
    x = wb.zeros(2)
    copy.copy(x).add_(1)
    assert x.tolist() == [1, 1]


def test_a_pickled_view_holds_only_its_own_elements():
    assert len(pickle.dumps(wb.zeros(10_000)[:2])) < 300


@pytest.mark.parametrize("dtype", ["Int64", "Float64", "boolean", "category"])
def test_missing_values_of_pandas_raise(dtype):
    pd = pytest.importorskip("pandas")
    column = pd.Series([1, None], dtype=dtype)
    for data in (column, column.array, [column], pd.DataFrame({"a": [1, 2], "b": column})):
        with pytest.raises(ValueError, match="fillna"):
            wb.tensor(data)
    assert wb.tensor(column.dropna()).tolist() == [1]


def test_a_gap_in_a_float_column_does_not_become_an_integer():
    pd = pytest.importorskip("pandas")
    with pytest.raises(ValueError, match="fillna"):
        wb.LongTensor(pd.Series([1, None]))


@pytest.mark.parametrize(
    "use",
    [
        lambda x, gaps: x + gaps,
        lambda x, gaps: gaps * x,
        lambda x, gaps: x.maximum(gaps),
        lambda x, gaps: x[gaps],
        lambda x, gaps: x.__setitem__(..., gaps),
        lambda x, gaps: x.fill_(gaps[1]),
    ],
)
def test_a_masked_operand_raises(use):
    with pytest.raises(ValueError, match="filled"):
        use(wb.ones(2), np.ma.array([0, 1], mask=[False, True]))


def test_a_series_is_an_index():
    pd = pytest.importorskip("pandas")
    x, rows = wb.arange(3), pd.Series([2, 0, 2], index=[7, 5, 6])
    assert [x[rows].tolist(), x[rows > 0].tolist(), x[pd.Index([1])].tolist()] == [
        [2, 0, 2],
        [0, 2],
        [1],
    ]
    x[rows.astype("Int64")] = 9
    assert x.tolist() == [9, 1, 9]


def test_indexing_with_a_pytorch_tensor_raises():
    torch = pytest.importorskip("torch")
    x, theirs = wb.ones(3, 2), torch.tensor([1])
    for use in (lambda: x[theirs], lambda: x[:, theirs], lambda: x.__setitem__(0, theirs)):
        with pytest.raises(TypeError, match="PyTorch"):
            use()


@pytest.mark.usefixtures("both_paths")
def test_an_int_beyond_int64_joins_floats():
    x, large = wb.tensor([3.0], requires_grad=True), 2**63
    assert (x / large).item() == (x.long() / large).item() == 3 / large
    assert wb.autograd.grad(large * x, x)[0].item() == wb.full_like(x, large).item() == large
    assert wb.compile(lambda x: x.double() * large + 1)(x).item() == 3 * large
    with pytest.raises(OverflowError):
        x.long() + large
