"""What `pickle` made of tensors in the first release must stay readable."""

import pickle
from pathlib import Path

import workbench as wb


def test_the_first_releases_pickle():
    saved = pickle.loads((Path(__file__).parent / "sample.pickle").read_bytes())
    tensor, parameter = saved["tensor"], saved["parameter"]
    assert (tensor.tolist(), tensor.dtype, tensor.names) == ([[1, 2]], wb.bfloat16, ("a", "b"))
    assert (type(parameter), parameter.item(), parameter.requires_grad) == (
        wb.nn.Parameter,
        0.5,
        True,
    )
    assert saved["sparse"].to_dense().tolist() == [0, 3]
    assert saved["quantized"].int_repr().tolist() == [5]
    assert saved["words"] == (wb.float64, wb.device("cuda:1"), (2,))

    wb.set_rng_state(saved["random"])
    resumed = wb.rand(3)
    wb.manual_seed(7)
    wb.rand(1)
    assert wb.equal(resumed, wb.rand(3))
