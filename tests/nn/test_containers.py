from collections import OrderedDict

import pytest

import workbench as wb
from workbench import nn


def names(module):
    return list(module._modules)


def test_sequential_acts_as_a_list():
    a, b, c = nn.ReLU(), nn.Tanh(), nn.Sigmoid()
    chain = nn.Sequential(a, c).insert(1, b)
    assert list(chain) == [a, b, c] and chain[-1] is c
    assert names(chain[1:]) == ["1", "2"]
    assert list(chain[1:].append(a)) == [b, c, a]
    assert chain.pop(0) is a and names(chain) == ["0", "1"]
    chain[0] = a
    assert list(chain + chain) == list(2 * chain) == [a, c, a, c]
    with pytest.raises(IndexError):
        chain[2]
    with pytest.raises(TypeError, match="list"):
        nn.Sequential([a, b])


def test_sequential_with_names_and_a_repeated_layer():
    shared = nn.Softshrink(1.0)
    chain = nn.Sequential(OrderedDict(first=shared, second=shared))
    assert chain.first is shared and len(chain) == 2
    assert chain(wb.tensor([5.0])).item() == 3


def test_lists_and_dicts_register_what_they_hold():
    model = nn.ModuleDict({"layers": nn.ModuleList([nn.Linear(1, 1, bias=False)])})
    model["layers"] += [nn.PReLU()]
    model["list"] = nn.ParameterList([wb.ones(1), "not a tensor", wb.ones(2)])
    model["dict"] = nn.ParameterDict({"b": wb.ones(1), "a": wb.ones(1)})
    expected = ["layers.0.weight", "layers.1.weight", "list.0", "list.2", "dict.a", "dict.b"]
    assert list(model.state_dict()) == expected
    del model["layers"][0], model["dict"]["a"]
    model.pop("list")
    assert list(model.state_dict()) == ["layers.0.weight", "dict.b"]
    assert "dict" in model and "list" not in model and not hasattr(model, "list")
    with pytest.raises(KeyError):
        model["keys"] = nn.ReLU()
