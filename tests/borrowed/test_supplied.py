"""Private and deprecated names of PyTorch's, as libraries and old tutorials use them."""

from functools import partial
from types import SimpleNamespace

import pytest

import workbench as wb
from workbench import distributions, nn
from workbench.borrowed.finder import look_up
from workbench.borrowed.supplied import functorch
from workbench.borrowed.supplied.flops import FlopCounterMode
from workbench.testing import assert_close


def test_a_module_as_a_function_has_gradients_for_each_example():
    model, x = nn.Linear(3, 1), wb.randn(4, 3)
    function, params = functorch.make_functional(model)
    assert_close(function(params, x), model(x))
    assert params[0] is not model.weight
    loss = functorch.grad(lambda params, x: function(params, x).sum())
    assert_close(functorch.vmap(loss, (None, 0))(params, x)[0], x[:, None])
    with pytest.raises(RuntimeError, match="with_buffers"):
        functorch.make_functional(nn.BatchNorm1d(3))


def test_an_ensemble():
    models, x = [nn.Linear(3, 2) for _ in range(2)], wb.randn(4, 3)
    function, params, buffers = functorch.combine_state_for_ensemble(models)
    got = functorch.vmap(function, (0, 0, None))(params, buffers, x)
    assert_close(got, wb.stack([each(x) for each in models]))
    assert not got.requires_grad


def test_a_distribution_in_pytorchs_private_idiom():
    class Shifted(distributions.Distribution):
        def __init__(self, loc):
            self.loc = loc
            super().__init__(loc.shape)

        @property
        def event_shape(self):
            return self._event_shape

        def expand(self, batch_shape, _instance=None):
            new = self._get_checked_instance(Shifted, _instance)
            Shifted.__init__(new, self.loc.expand(batch_shape))
            return new

        def rsample(self, sample_shape=()):
            noise = look_up("torch.distributions.utils", "_standard_normal")
            shape = sample_shape + self._batch_shape + self._event_shape
            return self.loc + noise(shape, self.loc.dtype, self.loc.device)

    wb.manual_seed(0)
    got = Shifted(wb.ones(2)).expand((3, 2)).rsample((4,))
    wb.manual_seed(0)
    assert_close(got, 1 + wb.randn(4, 3, 2))
    real = look_up("torch.distributions.constraints", "_Real")
    assert isinstance(distributions.Normal.support, real)
    assert not isinstance(distributions.Gamma.support, real)


def test_a_distribution_that_was_saved_with_public_shapes():
    old = object.__new__(distributions.normal.LogNormal)
    vars(old).update(loc=wb.ones(2), scale=wb.ones(2), batch_shape=(2,), event_shape=())
    assert old.expand((3, 2)).sample().shape == (3, 2)
    assert_close(old.log_prob(wb.ones(2)), distributions.LogNormal(1, 1).log_prob(wb.ones(2)))


def test_a_subclass_with_a_dependent_support_is_expanded():
    constraints = distributions.constraints

    class Marked(distributions.Uniform):
        arg_constraints = dict.fromkeys(("low", "high"), constraints.dependent(event_dim=0))

        def __init__(self):
            super().__init__(0.0, 2.0)

        def expand(self, batch_shape):
            return super().expand(batch_shape, self._get_checked_instance(Marked))

        @constraints.dependent_property(is_discrete=False)
        def support(self):
            return constraints.interval(self.low, self.high)

    assert constraints.is_dependent(Marked.support)
    assert Marked().expand((2,)).support.check(wb.tensor([1.0, 3.0])).tolist() == [True, False]
    counts = wb.tensor([[1, 2], [2, 2], [-1, 0]])
    assert constraints.multinomial(3).check(counts).tolist() == [True, False, False]
    assert [bool(constraints.square.check(x)) for x in (counts, counts[:2])] == [False, True]


def test_a_prior_may_be_a_module_too():
    class Prior(distributions.Normal, nn.Module):
        def __init__(self):
            nn.Module.__init__(self)
            distributions.Normal.__init__(self, 1.0, 2.0)

    assert Prior().expand((2,)).mean.tolist() == [1, 1]


def test_a_look_alike_of_a_loader_is_iterated():
    epoch = look_up("torch.utils.data.dataloader", "_SingleProcessDataLoaderIter")
    loader = SimpleNamespace(dataset=range(3), collate_fn=str, num_workers=0, timeout=0)
    vars(loader).update(pin_memory=False, worker_init_fn=None, generator=None)
    vars(loader).update(_dataset_kind=1, _auto_collation=False)
    assert list(epoch(loader)) == ["0", "1", "2"]
    loader._auto_collation = True
    with pytest.raises(NotImplementedError, match="derive from DataLoader"):
        epoch(loader)


def test_pooling_with_indices():
    pool = look_up("torch.nn.functional", "max_pool1d_with_indices")
    assert [x.tolist() for x in pool(wb.tensor([[1.0, 3, 4, 2]]), 2)] == [[[3, 4]], [[1, 2]]]


def test_the_old_sparse_types():
    doubles, floats = (look_up("torch.sparse", f"{name}Tensor") for name in ("Double", "Float"))
    x = doubles(wb.tensor([[0], [1]]), wb.tensor([2.0]), (2, 2))
    assert x.to_dense().tolist() == [[0, 2], [0, 0]]
    assert isinstance(x, doubles | floats)
    assert not isinstance(x, floats)


def flops_forward_and_backward(function):
    with FlopCounterMode() as counter:
        result = function()
        forward = counter.get_total_flops()
        result.sum().backward()
    return forward, counter.get_total_flops() - forward


def test_the_flops_of_attention_are_those_of_its_products():
    query, key, value = (wb.randn(2, 3, *x, requires_grad=True) for x in [(5, 4), (7, 4), (7, 6)])
    fused = partial(nn.functional.scaled_dot_product_attention, query, key, value)
    expected = flops_forward_and_backward(lambda: (query @ key.mT).softmax(-1) @ value)
    assert flops_forward_and_backward(fused) == expected == (4200, 8400)


@pytest.mark.parametrize("steps", [2, 9])
@pytest.mark.parametrize(("kind", "gates"), [(nn.RNN, 1), (nn.GRU, 3)])
def test_the_flops_of_a_recurrent_layer_include_its_hidden_products(kind, gates, steps):
    x, hidden = (wb.randn(shape, requires_grad=True) for shape in [(steps, 2, 4), (1, 2, 6)])
    layer, forward = kind(4, 6), 2 * steps * 2 * (4 + 6) * 6 * gates
    assert flops_forward_and_backward(lambda: layer(x, hidden)[0]) == (forward, 2 * forward)
