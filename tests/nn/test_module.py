import copy
import gc
import pickle
import weakref

import pytest

import workbench as wb
from workbench import nn


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(5, 3)
        self.body = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3))
        self.head = nn.Linear(3, 5, bias=False)
        self.head.weight = self.embed.weight
        self.register_buffer("mask", wb.ones(3), persistent=False)
        self.steps = nn.Buffer(wb.zeros((), dtype=wb.int64))

    def forward(self, tokens):
        return self.head(self.body(self.embed(tokens)) * self.mask)


def test_members_are_found_once_and_in_order():
    model = Tied()
    names = [name for name, _ in model.named_parameters()]
    assert names == ["embed.weight", "body.0.weight", "body.0.bias", "body.1.weight", "body.1.bias"]
    assert len(list(model.named_parameters(remove_duplicate=False))) == 6
    assert [name for name, _ in model.named_buffers(recurse=False)] == ["mask", "steps"]
    assert [name for name, _ in model.named_modules()] == [
        "",
        "embed",
        "body",
        "body.0",
        "body.1",
        "head",
    ]
    assert model.get_parameter("body.0.bias") is model.body[0].bias
    assert {"head.weight", "embed.weight", "steps"} <= set(model.state_dict())
    assert "mask" not in model.state_dict()


def test_a_plain_tensor_becomes_that_parameter():
    layer, ones = nn.Linear(2, 3), wb.ones(3)
    layer.bias = ones
    assert isinstance(layer.bias, nn.Parameter)
    assert layer.bias.requires_grad and not ones.requires_grad
    assert layer.bias.data_ptr() == ones.data_ptr()
    assert [name for name, _ in layer.named_parameters()] == ["weight", "bias"]
    with pytest.raises(TypeError, match="no gradient would flow"):
        layer.bias = layer.bias * 2


def test_a_name_has_one_kind_at_a_time():
    module = nn.Module()
    module.part = 1
    module.part = nn.ReLU()
    module.part = nn.Parameter(wb.ones(1))
    assert list(module.children()) == [] and list(module.state_dict()) == ["part"]
    module.part = None
    assert list(module.parameters()) == []
    del module.part
    module.part = "text"
    assert module.part == "text" and not module._parameters


@pytest.mark.parametrize(
    ("action", "error"),
    [
        (lambda m: setattr(m, "body", 3), TypeError),
        (lambda m: setattr(m, "mask", [1]), TypeError),
        (lambda m: setattr(m.head, "weight", nn.ReLU()), TypeError),
        (lambda m: m.register_buffer("a.b", wb.ones(1)), KeyError),
        (lambda m: m.add_module("forward", nn.ReLU()), KeyError),
        (lambda m: m.register_parameter("p", wb.ones(1)), TypeError),
        (lambda m: m.get_submodule("body.7"), AttributeError),
        (lambda m: m.to(wb.int32), TypeError),
        (lambda m: m.train("no"), ValueError),
    ],
)
def test_a_refused_change_leaves_the_module_whole(action, error):
    model = Tied()
    before = repr(model), list(model.state_dict())
    with pytest.raises(error):
        action(model)
    assert (repr(model), list(model.state_dict())) == before


def test_forgetting_init_or_forward_is_explained():
    class Hasty(nn.Module):
        def __init__(self):
            self.layer = nn.ReLU()

    with pytest.raises(AttributeError, match=r"super\(\).__init__"):
        Hasty()
    with pytest.raises(NotImplementedError, match="forward"):
        nn.ModuleList()(1)


def test_conversion_keeps_parameters_ties_and_gradients():
    model, tokens = Tied(), wb.tensor([0, 1, 4])
    model(tokens).sum().backward()
    before = list(model.parameters())
    assert model.double() is model
    assert all(old is new for old, new in zip(before, model.parameters(), strict=True))
    assert model.head.weight is model.embed.weight
    assert (model.head.weight.grad.dtype, model.mask.dtype) == (wb.float64, wb.float64)
    assert model.steps.dtype is wb.int64
    model.zero_grad()
    assert model.head.weight.grad is None
    model(tokens).sum().backward()
    assert model.head.weight.grad.dtype is wb.float64


def test_a_meta_model_runs_on_shapes_and_can_be_given_memory():
    model = nn.Sequential(nn.Conv2d(1, 2, 3, device="meta"), nn.BatchNorm2d(2).to("meta"))
    assert model(wb.empty(4, 1, 8, 8, device="meta")).shape == (4, 2, 6, 6)
    assert {each.device.type for each in model.to_empty(device="cpu").state_dict().values()} == {
        "cpu"
    }


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))]
)
def test_copies_are_independent_and_keep_ties(duplicate):
    model, tokens = Tied().eval(), wb.tensor([0, 1, 4])
    model.body[0].bias.requires_grad_(False)
    model(tokens).sum().backward()
    twin = duplicate(model)
    assert twin.head.weight is twin.embed.weight and type(twin.head.weight) is nn.Parameter
    assert twin.head.weight.grad is None and not twin.body[0].bias.requires_grad
    assert wb.equal(twin(tokens), model(tokens))
    nn.init.zeros_(twin.head.weight)
    assert model.head.weight.any()


def test_a_dropped_model_is_freed_without_the_collector():
    gc.disable()
    try:
        model = Tied()
        model.register_forward_hook(lambda *args: None)
        model.body.register_full_backward_hook(lambda *args: None)
        model.load_state_dict(model.state_dict())
        model(wb.tensor([0, 1, 4])).sum().backward()
        watched = [weakref.ref(each) for each in (model, model.body[0].weight)]
        del model
        assert [each() for each in watched] == [None, None]
    finally:
        gc.enable()


def test_apply_and_modes_reach_every_module():
    model, visited = Tied(), []
    model.apply(lambda module: visited.append(type(module).__name__))
    assert visited == ["Embedding", "Linear", "BatchNorm1d", "Sequential", "Linear", "Tied"]
    assert not any(module.training for module in model.eval().modules())
    assert not any(each.requires_grad for each in model.requires_grad_(False).parameters())


def test_a_parameter_prints_as_one_and_its_results_do_not():
    parameter = nn.Parameter(wb.ones(2))
    assert repr(parameter) == "Parameter containing:\ntensor([1., 1.], requires_grad=True)"
    assert {type(each) for each in (parameter * 2, parameter.detach(), parameter[0])} == {wb.Tensor}
