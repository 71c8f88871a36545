"""The odds and ends of PyTorch's API that scripts touch."""

import ast
import inspect

import numpy as np
import pytest

import workbench as wb


def test_inference_mode():
    x = wb.ones(2, requires_grad=True)
    with wb.inference_mode():
        assert wb.is_inference_mode_enabled()
        assert not (x * 2).requires_grad
        with wb.inference_mode(False):
            assert (x * 2).requires_grad
    assert not wb.is_inference_mode_enabled()
    for decorator in (wb.inference_mode, wb.inference_mode()):
        assert not decorator(lambda: x * 2)().requires_grad
    assert (x * 2).requires_grad


def test_typed_constructors():
    assert wb.LongTensor([1.9, 2]).tolist() == [1, 2]
    assert wb.FloatTensor(2, 3).shape == wb.Tensor(wb.Size([2, 3])).shape == (2, 3)
    assert wb.BoolTensor().shape == (0,)
    assert wb.Tensor(np.int64(3)).shape == (3,)
    assert wb.FloatTensor(np.ones(2)).dtype is wb.float32
    assert isinstance(wb.ones(1), wb.FloatTensor)
    assert not isinstance(wb.ones(1), wb.DoubleTensor)
    for data in (1.5, wb.ones(1, dtype=wb.int64)):
        with pytest.raises(TypeError):
            wb.FloatTensor(data)


def test_type_and_new():
    x = wb.ones(2)
    assert (x.type(), x.to_sparse().type()) == ("torch.FloatTensor", "torch.sparse.FloatTensor")
    for name in (wb.LongTensor, "torch.LongTensor", wb.long):
        assert x.type(name).dtype is wb.int64
    assert x.type(x.type()) is x.type(wb.Tensor) is x
    assert x.long().new([1.5]).tolist() == [1]
    assert (x.new(3, 4).shape, x.to("meta").new(3).is_meta) == ((3, 4), True)


def test_questions():
    x = wb.tensor([2], dtype=wb.uint8)
    assert (x.is_signed(), x.is_nonzero(), x.get_device()) == (False, True, -1)
    assert x.is_same_size(wb.ones(1))
    assert x.device is wb.get_default_device()


def test_a_missing_attribute_says_so():
    x = wb.ones(1)
    with pytest.raises(AttributeError, match="'to_mkldnn'.*not implemented"):
        x.to_mkldnn
    assert not hasattr(wb.Tensor, "to_mkldnn")
    assert "to_mkldnn" not in dir(x)
    x.name = "weights"
    assert (x.name, "name" in dir(x)) == ("weights", True)
    # With either of these, Python would not specialise attribute access.
    assert not hasattr(wb.Tensor, "__getattr__")
    assert wb.Tensor.__getattribute__ is object.__getattribute__


def test_lazy_names_load_and_type_checkers_see_them():
    assert wb.conv2d is wb.nn.functional.conv2d
    imports = [n for n in ast.walk(ast.parse(inspect.getsource(wb))) if isinstance(n, ast.alias)]
    declared = {each.name for each in imports if each.asname == each.name}
    assert declared == set(dir(wb)) - set(wb.__all__)
    assert all(hasattr(wb, name) for name in declared)


def test_fork_rng_leaves_the_stream_where_it_was():
    with wb.random.fork_rng():
        inside = wb.rand(3)
    assert wb.equal(inside, wb.rand(3))


def test_the_factor_may_come_first_in_place():
    weight, grad = wb.ones(2), wb.tensor([1.0, 2.0])
    assert weight.add_(-2, grad).tolist() == [-1, -3]
    assert weight.sub_(-2, grad).addcmul_(2, grad, grad).addcdiv_(3, grad, grad).tolist() == [6, 12]


def test_apply_writes_through_a_view_and_refuses_a_gradient():
    table = wb.arange(4).view(2, 2)
    table.T[0].apply_({0: 7, 2: 9}.get)
    assert table.tolist() == [[7, 1], [9, 3]]
    with pytest.raises(RuntimeError, match="gradient"):
        wb.ones(1, requires_grad=True).apply_(abs)


def test_the_request_for_determinism_can_be_read_back():
    try:
        wb.use_deterministic_algorithms(True, warn_only=True)
        assert wb.are_deterministic_algorithms_enabled()
        assert wb.is_deterministic_algorithms_warn_only_enabled()
    finally:
        wb.use_deterministic_algorithms(False)
    assert not wb.are_deterministic_algorithms_enabled()
