import numpy as np
import pytest

from workbench.display import set_printoptions, tensor_repr


def test_shape_is_added_only_when_elements_are_left_out(snapshot_of):
    assert tensor_repr(snapshot_of(np.arange(2000))) == (
        "tensor([   0,    1,    2,  ..., 1997, 1998, 1999], shape=(2000,))"
    )
    assert "shape" not in tensor_repr(snapshot_of(np.arange(1000)))
    assert "shape" not in tensor_repr(snapshot_of(np.zeros((6, 6, 6, 6))))


def test_keywords_and_their_order(snapshot_of):
    snapshot = snapshot_of([[1.5]], ("W", None), device="cuda:0", grad_fn="MulBackward0")
    assert tensor_repr(snapshot) == (
        "tensor([[1.5000]], device='cuda:0', dtype=torch.float64,\n"
        "       grad_fn=<MulBackward0>, names=('W', None))"
    )
    assert tensor_repr(snapshot_of([1], (None,))) == "tensor([1])"


def test_only_the_printed_elements_are_read(snapshot_of):
    reads = []
    tensor_repr(snapshot_of(np.broadcast_to(1.0, (10**6, 10**6)), reads=reads))
    assert sum(reads) == 36


def test_bad_options_are_reported_and_change_nothing(snapshot_of):
    with pytest.raises(ValueError, match="precision"):
        set_printoptions(precision=-1)
    with pytest.warns(UserWarning, match="unknown profile 'tiny'"):
        set_printoptions(profile="tiny")
    assert tensor_repr(snapshot_of(np.float32(0.5))) == "tensor(0.5000)"
