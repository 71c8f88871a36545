import pytest

import workbench as wb
from workbench import nn


def network(**options):
    return nn.Sequential(
        nn.Linear(2, 2, **options), nn.BatchNorm1d(2, **options), nn.Linear(2, 2, **options)
    )


def values(module):
    return {key: value.tolist() for key, value in module.state_dict().items()}


def test_loading_copies_into_the_same_parameters():
    source, target = network().double(), network()
    weight = target[0].weight
    assert repr(target.load_state_dict(source.state_dict())) == "<All keys matched successfully>"
    assert target[0].weight is weight and values(target) == values(source)
    assert weight.dtype is wb.float32


def test_a_failed_load_lists_every_mismatch_and_changes_nothing():
    target, state = network(), network().state_dict()
    before = values(target)
    del state["1.num_batches_tracked"]
    state |= {"2.weight": wb.ones(3, 2), "2.bias": [0, 0], "3.bias": wb.ones(1), "0.bias.x": 1}
    state["1.weight"] = wb.empty(2, device="meta")
    with pytest.raises(RuntimeError) as caught:
        target.load_state_dict(state)
    for key in "1.num_batches_tracked", "2.weight", "2.bias", "3.bias", "0.bias.x", "1.weight":
        assert key in str(caught.value)
    assert values(target) == before


def test_a_loose_load_reports_keys_but_still_checks_shapes():
    layer = nn.Linear(2, 1)
    assert layer.load_state_dict({"bias": wb.ones(1), "x": 0}, strict=False) == (["weight"], ["x"])
    assert layer.bias.item() == 1
    with pytest.raises(RuntimeError, match="size mismatch for bias"):
        layer.load_state_dict({"bias": wb.ones(2)}, strict=False)


def test_layers_can_trade_weights():
    model = network()
    before, state = values(model), model.state_dict()
    state["0.weight"], state["2.weight"] = state["2.weight"], state["0.weight"].t()
    model.load_state_dict(state)
    assert model[0].weight.tolist() == before["2.weight"]
    assert model[2].weight.t().tolist() == before["0.weight"]


def test_assign_takes_over_the_tensors():
    source, target = network(), network(device="meta")
    target.load_state_dict(source.state_dict(), assign=True)
    assert target[0].weight.data_ptr() == source[0].weight.data_ptr()
    assert isinstance(target[0].weight, nn.Parameter) and target[0].weight.requires_grad


def test_a_checkpoint_from_before_the_batch_counter_loads():
    state = {key: value for key, value in network().state_dict().items() if "tracked" not in key}
    assert network().load_state_dict(state) == ([], [])


def test_hooks_can_rename_entries_and_excuse_keys():
    layer = nn.Linear(1, 1)
    layer.register_load_state_dict_pre_hook(
        lambda _, state, *rest: state.update(bias=state.pop("b"))
    )
    before = values(layer)
    with (
        layer.register_load_state_dict_post_hook(lambda module, keys: None),
        pytest.raises(RuntimeError),
    ):
        layer.load_state_dict({"b": wb.ones(1)})
    assert values(layer) == before
    layer.register_load_state_dict_post_hook(lambda module, keys: keys.missing_keys.clear())
    layer.load_state_dict({"b": wb.ones(1)})
    assert layer.bias.item() == 1


def test_extra_state():
    class Counting(nn.Module):
        count = 0

        def get_extra_state(self):
            return self.count

        def set_extra_state(self, state):
            self.count = state

    source, target = nn.Sequential(Counting()), nn.Sequential(Counting())
    source[0].count = 7
    target.load_state_dict(source.state_dict())
    assert target[0].count == 7


def test_a_sparse_buffer():
    source, target = nn.Module(), nn.Module()
    source.register_buffer("graph", wb.eye(2).to_sparse())
    target.register_buffer("graph", wb.ones(2, 2).to_sparse())
    target.load_state_dict(source.state_dict())
    assert target.graph.to_dense().tolist() == [[1, 0], [0, 1]]
    with pytest.raises(RuntimeError, match="sparse"):
        target.load_state_dict({"graph": wb.eye(2)})
