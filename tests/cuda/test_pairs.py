"""Ops that gather or sum over pairs in kernels of their own give what they give on the CPU."""

import pytest

import workbench as wb
import workbench.nn.functional as F

INDICES = [[3, 0, -1, 1, 1], [1, 1, 2, 4, -1], [-1, 2, 2, 2, 0], [0, 1, 2, 3, 4]]
FUNCTIONS = {
    "cdist": lambda x, index: wb.cdist(x, x[:2] * 2, 1),
    "pdist": lambda x, index: F.pdist(x),
    "weighted bags": lambda x, index: F.embedding_bag(
        index % 4, x, mode="sum", per_sample_weights=x, padding_idx=1
    ),
    "mean of bags": lambda x, index: F.embedding_bag(index % 4, x),
    "maximum of bags": lambda x, index: F.embedding_bag(index % 4, x, mode="max"),
    "multilabel_margin_loss": lambda x, index: F.multilabel_margin_loss(x, index),
    "glu": lambda x, index: F.glu(x, 0),
    "overlapping windows": lambda x, index: F.avg_pool1d(x.repeat(1, 60), 3, 1),
    "flip": lambda x, index: x.flip(0, 1) + x.t().flip(1).t(),
    "median": lambda x, index: x.median(1).values + x.kthvalue(2).values,
    "nonzero": lambda x, index: x[index > 1] * (index > 1).nonzero()[:, 1],
    "expanded index": lambda x, index: x.gather(0, (index[:, :1] % 4).expand(4, 5)),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_values_and_gradients(cuda, name):
    def results(device):
        x = wb.arange(20.0).sin().view(4, 5).to(device).requires_grad_()
        found = FUNCTIONS[name](x, wb.tensor(INDICES, device=device))
        return found.cpu(), wb.autograd.grad(found.square().sum(), x)[0].cpu()

    wb.testing.assert_close(results("cuda"), results("cpu"))
