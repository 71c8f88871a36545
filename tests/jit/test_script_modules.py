"""Scripting live functions, classes and modules."""

import copy
import enum
import functools
import linecache
from typing import NamedTuple

import pytest

import workbench as wb
from support.script_archives import reloaded, saved
from workbench import Tensor, nn
from workbench.nn import functional as F
from workbench.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence


class Mode(enum.Enum):
    SUM = "sum"
    MEAN = "mean"


class Summary(NamedTuple):
    total: Tensor
    calls: int = -1


class Clip:
    def __init__(self, limit: float):
        self.limit = limit

    def __call__(self, x):
        return x.clamp(-self.limit, self.limit)


class Model(nn.Module):
    depth: wb.jit.Final[int]
    last: Tensor | None

    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(4, 4), nn.Linear(4, 4, bias=False)])
        self.heads = nn.ModuleDict({"a": nn.Tanh(), "b": nn.Sequential(nn.ReLU(), nn.Dropout(0))})
        self.scales = nn.ParameterList([wb.ones(4), wb.rand(4)])
        self.register_buffer("seen", wb.zeros(()))
        self.depth, self.last, self.calls, self.mode = 2, None, 0, Mode.MEAN
        self.sizes: list[int] = []
        self.activation, self.clip, self.unusable = F.gelu, Clip(0.7), {1, 2}

    @property
    def width(self) -> int:
        return self.layers[-1].weight.size(0)

    def forward(self, x, head: str = "a"):
        self.calls += 1
        self.seen += len(x)
        self.sizes.append(self.width)
        for layer, scale in zip(self.layers, self.scales):  # noqa: B905
            x = self.activation(layer(x)) * scale
        if self.depth != 2:
            x = x.this_is_never_compiled()
        if self.training and self.last is not None:
            x = x + 1
        self.last = x.detach()
        for name, module in self.heads.items():
            if name == head:
                return self.clip(module(x))
        raise KeyError("no head " + head)

    @wb.jit.export
    def summary(self, x) -> Summary:
        return Summary(x.sum() if self.mode == Mode.SUM else x.mean(), self.calls)


@pytest.mark.parametrize("way", [lambda m: m, reloaded, copy.deepcopy])
def test_a_module_behaves_as_it_did_in_python(way):
    eager, x = Model(), wb.randn(3, 4)
    m = way(wb.jit.script(copy.deepcopy(eager)))
    for head, training in [("a", True), ("b", True), ("b", False)]:
        found, expected = m.train(training)(x, head=head), eager.train(training)(x, head=head)
        assert found.allclose(expected)
        (found.sum() + expected.sum()).backward()
    assert (m.calls, m.sizes, m.seen.item(), m.depth) == (3, [4, 4, 4], 9, 2)
    assert list(m.state_dict()) == list(eager.state_dict())
    for ours, theirs in zip(m.parameters(), eager.parameters(), strict=True):
        assert ours.grad.allclose(theirs.grad)
    assert m.summary(x).calls == 3 and m.summary(x).total.equal(x.mean())
    assert (len(m.layers), list(m.heads), m.layers[1].bias) == (2, ["a", "b"], None)
    with pytest.raises(KeyError, match="no head c"):
        m(x, "c")


def test_parameters_are_shared_and_can_be_replaced():
    eager = nn.Sequential(nn.Linear(2, 2), nn.ReLU())
    m, x = wb.jit.script(eager), wb.ones(2)
    assert m[0].weight is eager[0].weight and m(x).equal(eager(x))
    m[0].weight, m[0].bias = nn.Parameter(wb.ones(3, 2)), nn.Parameter(wb.ones(3))
    assert m(x).tolist() == [3, 3, 3]
    with pytest.raises(RuntimeError, match="cannot replace"):
        setattr(m, "1", nn.Tanh())
    with pytest.raises(RuntimeError, match="cannot add extra"):
        m.extra = nn.Tanh()
    with pytest.raises(RuntimeError, match="type Tensor"):
        m[0].bias = 3
    with pytest.raises(AttributeError, match="constant"):
        m[1].inplace = True


def test_python_hooks_on_submodules_run_until_they_are_removed():
    m, x = wb.jit.script(nn.Sequential(nn.Sequential(nn.Tanh()), nn.Identity())), wb.ones(2)
    assert m(x).equal(x.tanh())
    with m[0][0].register_forward_hook(lambda module, args, output: output * 2):
        assert m(x).equal(x.tanh() * 2)
    assert m(x).equal(x.tanh())


def doubled(module, input: tuple[Tensor]):
    return input[0] * 2


def shifted(module, input: tuple[Tensor], output):
    return output + input[0]


def test_hooks_from_before_scripting_are_compiled_and_saved():
    layer, x = nn.Tanh(), wb.randn(3)
    layer.register_forward_pre_hook(doubled)
    layer.register_forward_hook(shifted)
    for eager in (layer, nn.Sequential(layer)):
        m = wb.jit.script(eager)
        assert m(x).equal(eager(x)) and reloaded(m)(x).equal(eager(x))


def test_ignored_and_unused_code():
    class Chatty(nn.Module):
        @wb.jit.ignore
        def largest(self, x) -> float:
            return max(x.numpy().flat).item()

        @wb.jit.unused
        def plot(self, x) -> int:
            import matplotlib  # noqa: F401

        def forward(self, x, plots: bool = False):
            if not wb.jit.is_scripting():
                x = {x}
            return self.plot(x) if plots else int(self.largest(x))

    m = wb.jit.script(Chatty())
    assert m(wb.arange(4.0)) == m.largest(wb.arange(4.0)) == 3
    with pytest.raises(RuntimeError, match="plot is marked as unused"):
        m(wb.ones(1), True)
    with pytest.raises(RuntimeError, match="calls the Python function largest"):
        saved(m)


def test_objects_enums_and_named_tuples_as_arguments():
    @wb.jit.script
    def f(clips: list[Clip], mode: Mode, summary: Summary):
        results = wb.jit.annotate(list[Summary], [])
        for clip in clips:
            results.append(Summary(wb.jit.wait(wb.jit.fork(clip, summary.total))))
        return results, mode.value, wb.jit.isinstance(results, list[Summary])

    (result,), mode, is_list = f([Clip(2.0)], Mode.SUM, Summary(wb.tensor(5.0)))
    assert (result.total.item(), result.calls, mode, is_list) == (2, -1, "sum", True)
    assert wb.jit.script(Clip) is Clip


def test_type_comments_decorators_and_outside_names():
    limit, weights = 3, wb.ones(2)

    @wb.no_grad()
    def capped(x, times):
        # type: (Tensor, int) -> Tensor
        return x * min(times, limit)

    result = wb.jit.script(capped)(wb.ones(1, requires_grad=True), 5)
    assert result.tolist() == [3] and not result.requires_grad

    def weighted(x):
        return x * weights

    with pytest.raises(RuntimeError, match="(?s)Tensor from outside.*test_script_modules.py"):
        wb.jit.script(weighted)
    with pytest.raises(RuntimeError, match="a decorator changes"):
        wb.jit.script(functools.wraps(weighted)(lambda x: -weighted(x)))
    with pytest.raises(RuntimeError, match="made from a `def`"):
        wb.jit.script(lambda x: x)


def test_cells_that_are_run_again(monkeypatch):
    names = {"__name__": "__main__", "wb": wb, "nn": nn}

    def run_cell(number, text):  # IPython keeps each cell in linecache, and in no file.
        file = f"<ipython-input-{number}-script>"
        monkeypatch.setitem(linecache.cache, file, (len(text), None, text.splitlines(True), file))
        exec(compile(text, file, "exec"), names)

    net = "class Net(nn.Module):\n    def forward(self, x):\n        return helper(x) + {}\n"
    run_cell(1, "def helper(x):\n    return x * 2\n" + net.format(1))
    first = wb.jit.script(names["Net"]())
    run_cell(2, "def helper(x):\n    return x * 3\n")
    second = wb.jit.script(names["Net"]())
    run_cell(3, net.format(100))
    third = wb.jit.script(names["Net"]())
    assert [m(wb.ones(1)).item() for m in (first, second, third)] == [3, 4, 103]
    assert reloaded(wb.jit.script(nn.Sequential(first, second, third)))(wb.ones(1)).item() == 130
    # Other text in a function's place must not be taken for it.
    helper = names["helper"]
    run_cell(2, "def other(x):\n    return x\n")
    with pytest.raises(RuntimeError, match="has changed since helper was defined"):
        wb.jit.script(helper)


def test_packed_sequences():
    class Tagger(nn.Module):
        def __init__(self):
            super().__init__()
            self.rnn = nn.LSTM(2, 3, batch_first=True)

        def forward(self, x, lengths):
            self.rnn.flatten_parameters()
            packed, (h, _) = self.rnn(pack_padded_sequence(x, lengths, True, False))
            return pad_packed_sequence(packed, batch_first=True)[0], h

    eager, inputs = Tagger(), (wb.randn(3, 4, 2), wb.tensor([2, 4, 1]))
    wb.testing.assert_close(reloaded(wb.jit.script(eager))(*inputs), eager(*inputs))


def test_a_class_restores_its_own_state():
    class Packed(nn.Module):
        def __init__(self):
            super().__init__()
            self.table = wb.ones(2)

        @wb.jit.export
        def __getstate__(self):
            return self.table * 2, self.training

        @wb.jit.export
        def __setstate__(self, state: tuple[Tensor, bool]):
            self.table, self.training = state[0] + 1, state[1]

    assert reloaded(wb.jit.script(Packed())).table.tolist() == [3, 3]


def test_subclasses_of_built_in_layers():
    class Centered(nn.Conv1d):
        def __init__(self):
            super().__init__(1, 1, 3, padding=1, padding_mode="reflect")
            self.calls = 0

        def forward(self, x):
            self.calls += 1
            return self._conv_forward(x, self.weight - self.weight.mean(), self.bias)

    class Skipping(nn.Sequential):
        def forward(self, x):
            for name, layer in self.named_children():
                x = layer(x) + len(name)
            return x

    eager, x = Skipping(Centered(), nn.ReLU()), wb.randn(1, 5)
    m = reloaded(wb.jit.script(eager))
    assert m(x).allclose(eager(x)) and m[0].calls == 1


def test_only_compiled_methods_can_be_called():
    class Plain(nn.Module):
        def predict(self, x):
            return x

    with pytest.raises(AttributeError, match="wb.jit.export"):
        wb.jit.script(Plain()).predict(wb.ones(1))


def test_a_lazy_layer_must_have_run():
    with pytest.raises(RuntimeError, match="first call it on an input"):
        wb.jit.script(nn.LazyLinear(2))
