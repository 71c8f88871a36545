"""The private parts of `Module` that libraries written for PyTorch lean on."""

import copy
import importlib
import pickle
from collections import OrderedDict
from pathlib import Path

import pytest

import workbench as wb
from workbench import nn
from workbench.nn.modules.utils import _pair, consume_prefix_in_state_dict_if_present


def test_members_live_in_plain_dicts():
    model = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3))
    layer = model[0]
    assert {type(vars(layer)[name]) for name in ("_parameters", "_buffers", "_modules")} == {dict}
    assert "weight" not in vars(layer) and "weight" in dir(layer)
    assert not hasattr(nn.Linear, "weight")
    layer._parameters["weight"] = weight = nn.Parameter(wb.ones(3, 2))
    assert layer.weight is weight is nn.Module.__getattr__(layer, "weight")
    model._modules = OrderedDict(only=layer)
    assert model.only is layer and len(model) == 1
    del layer.bias
    assert not hasattr(layer, "bias")


def test_a_child_does_not_hide_a_method():
    module = nn.Module()
    module.train = nn.ReLU()
    assert module.train(False) is module and not module._modules["train"].training


def test_a_later_base_class_can_supply_a_missing_weight():
    class Borrowing:
        weight = property(lambda self: self.other)

    class Layer(nn.Linear, Borrowing):
        pass

    layer = Layer(1, 1)
    del layer.weight
    layer.other = 5
    assert layer.weight == 5


def test_a_hook_entered_in_its_table_runs():
    layer = nn.Identity()
    layer._forward_hooks = OrderedDict({-1: lambda module, args, kwargs, output: output + 1})
    layer._forward_hooks_with_kwargs[-1] = True
    assert layer(1) == 2


def test_an_empty_dict_does_not_call_update():
    class Metrics(nn.ModuleDict):
        def update(self, predictions, targets):
            raise AssertionError

    assert len(Metrics()) == 0


@pytest.mark.parametrize("layer", [nn.Linear(1, 1), nn.LazyLinear(1)])
def test_one_module_loads_without_metadata(layer):
    missing = []
    layer._load_from_state_dict({"a.weight": wb.full((1, 1), 3.0)}, "a.", {}, True, missing, [], [])
    assert (layer.weight.item(), missing) == (3, ["a.bias"])


def test_an_override_sees_what_it_loaded_and_is_undone_on_failure():
    class Caching(nn.Linear):
        def _load_from_state_dict(self, *args):
            super()._load_from_state_dict(*args)
            self.cached = self.weight.item()

    layer = Caching(1, 1, bias=False)
    layer.load_state_dict({"weight": wb.full((1, 1), 3.0)})
    assert layer.cached == 3
    with pytest.raises(RuntimeError, match="Nothing was loaded"):
        layer.load_state_dict({"weight": wb.full((1, 1), 4.0), "other": wb.ones(1)})
    assert layer.weight.item() == 3


def test_private_state_dict_hooks():
    layer = nn.Linear(1, 1, bias=False)
    layer._register_state_dict_hook(lambda module, state, *_: {"w": state["weight"] * 0 + 2})
    layer._register_load_state_dict_pre_hook(lambda state, *_: state.update(weight=state.pop("w")))
    twin = copy.deepcopy(layer)
    twin.load_state_dict(layer.state_dict())
    assert twin.weight.item() == 2


def test_recurrent_weights_by_name():
    rnn = nn.GRU(1, 1, bias=False)
    assert rnn._flat_weights_names == ["weight_ih_l0", "weight_hh_l0"]
    assert rnn._flat_weights[1] is rnn.weight_hh_l0


def test_pytorch_paths():
    assert nn.modules.Module is nn.Module and nn.modules.rnn.LSTMCell is nn.LSTMCell
    assert importlib.import_module("workbench.nn.modules.sparse").Embedding is nn.Embedding
    assert _pair(3) == _pair([3, 3]) == (3, 3)
    state = nn.ModuleDict({"module": nn.BatchNorm1d(1)}).state_dict()
    consume_prefix_in_state_dict_if_present(state, "module.")
    assert list(state) == list(nn.BatchNorm1d(1).state_dict())
    assert state._metadata == {"": {"version": 2}}


class Restoring(nn.Linear):
    def __setstate__(self, state):
        self.__dict__.update(state)


def doubled(module, args, kwargs, output):
    return output * 2


def sample_model():
    model = nn.Sequential(
        nn.Embedding(3, 2), nn.BatchNorm1d(2), Restoring(2, 2), nn.GRU(2, 1, bias=False)
    )
    model[2].register_forward_hook(doubled, with_kwargs=True)
    for parameter in model.parameters():
        parameter.data = wb.linspace(-1, 2, parameter.numel()).reshape(parameter.shape)
    return model


def test_a_module_pickled_by_version_0_1_loads():
    """The file holds `sample_model()`."""

    class Unpickler(pickle.Unpickler):
        def find_class(self, module, name):
            return globals()[name] if module == "__main__" else super().find_class(module, name)

    with Path(__file__).with_name("model-0.1.pickle").open("rb") as file:
        old, new = Unpickler(file).load(), sample_model()
    tokens = wb.tensor([0, 2, 1])
    wb.testing.assert_close(old(tokens), new(tokens))
    wb.testing.assert_close(old.state_dict(), new.state_dict())
    assert [set(vars(each)) for each in old.modules()] == [
        set(vars(each)) for each in new.modules()
    ]
