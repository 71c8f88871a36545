"""Objects other than tensors: what is rebuilt and what stays inert. None of their code runs."""

import collections
import copy
import dataclasses
import enum
import io
import pickle
import sys
import types
import typing
import zipfile

import pytest

import workbench as wb
from support.checkpoints import loaded, saved
from workbench import nn
from workbench.serialization import Inert, InertModule, safe_globals

CALLS = []


class Color(enum.Enum):
    RED = "red"


class Mode(enum.IntFlag):
    READ, WRITE = 1, 2


class Point(typing.NamedTuple):
    x: int
    y: int


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    size: int


@dataclasses.dataclass
class Config:
    color: Color
    rest: object = None

    @dataclasses.dataclass
    class Inner:
        depth: int

    def __post_init__(self):
        CALLS.append("post_init")


class Vocabulary:
    def __init__(self):
        self.words, self.table = ["a"], wb.ones(2)


class Settings(dict):
    def __setitem__(self, key, value):
        CALLS.append("setitem")
        super().__setitem__(key, value)


class Packed:
    def __getstate__(self):
        return {"packed": 1}

    def __setstate__(self, state):
        CALLS.append("setstate")


@dataclasses.dataclass
class Temporary:
    path: str

    def __del__(self):
        CALLS.append("del")


class Image(wb.Tensor):
    @classmethod
    def __torch_function__(cls, *arguments, **options):
        CALLS.append("torch_function")
        return super().__torch_function__(*arguments, **options)


def swish(x):
    return x * x.sigmoid()


class Net(nn.Module):
    def __new__(cls, *arguments):
        CALLS.append("new")
        return super().__new__(cls)

    def __init__(self, activation=nn.functional.relu):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2))
        self.head, self.activation = nn.Linear(2, 2), activation
        self.head.weight = self.body[0].weight
        self.head.parents = [self]
        self.register_buffer("scratch", wb.ones(1), persistent=False)

    def forward(self, x):
        return self.head(self.activation(self.body(x)))

    def __setattr__(self, name, value):
        CALLS.append("setattr")
        super().__setattr__(name, value)

    def __setstate__(self, state):
        CALLS.append("setstate")


@pytest.fixture(autouse=True)
def imported(monkeypatch):
    module = types.ModuleType(__name__)
    vars(module).update(globals())
    monkeypatch.setitem(sys.modules, __name__, sys.modules.get(__name__, module))


def loaded_quietly(data, **options):
    CALLS.clear()
    result = loaded(data, **options)
    assert not CALLS
    return result


def pickled_by_python(value, protocol):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps(value, protocol))
    return file.getvalue()


@pytest.mark.parametrize("protocol", [None, 0, 1, 2, 4])
def test_plain_classes_are_rebuilt(protocol):
    rest = [Mode.READ | Mode.WRITE, Point(1, 2), Config.Inner(3), {Frozen(4): Color}]
    before = Config(Color.RED, rest)
    data = saved(before) if protocol is None else pickled_by_python(before, protocol)
    after = loaded_quietly(data, weights_only=False)
    assert (after, repr(after)) == (before, repr(before))
    # By default they are records, and saving those loses nothing.
    record = loaded_quietly(data)
    assert (type(record), record.class_name) == (Inert, f"{__name__}.Config")
    assert record.rest[2].depth == 3
    assert loaded(saved(copy.deepcopy(record)), weights_only=False) == before


def test_a_whole_model():
    before, x = Net().eval(), wb.tensor([[1.0, -2.0]])
    after = loaded_quietly(saved(before), weights_only=False)
    assert (type(after), after.training, after(x).tolist()) == (Net, False, before(x).tolist())
    assert after.head.weight is after.body[0].weight
    assert after.head.parents[0] is after
    assert list(after.state_dict()) == list(before.state_dict())


def test_a_compiled_model_is_saved_as_the_plain_one():
    in_place = nn.Linear(2, 2)
    in_place.compile()
    for after in loaded(saved([wb.compile(nn.Linear(2, 2)), in_place]), weights_only=False):
        assert (type(after), after(wb.ones(2)).shape) == (nn.Linear, (2,))


def test_a_lazy_layer_goes_on_waiting():
    assert loaded(saved(nn.LazyLinear(3)), weights_only=False)(wb.ones(5)).shape == (3,)


def test_the_weights_of_a_model_whose_class_is_gone(monkeypatch):
    before = nn.Sequential(Net(swish))
    before[0].register_state_dict_pre_hook(swish)
    data = saved(before)
    before[0]._state_dict_pre_hooks.clear()
    with monkeypatch.context() as patch:
        patch.delitem(sys.modules, __name__)
        results = [loaded(data), loaded(data, weights_only=False)]
        assert __name__ not in sys.modules
    for after in results:
        wb.testing.assert_close(after.state_dict(), before.state_dict())
        inner = after.get_submodule("0")
        assert (type(inner), inner.class_name) == (InertModule, f"{__name__}.Net")
        assert inner.head.parents[0] is inner
        with pytest.raises(TypeError, match="not been imported.*state_dict"):
            inner(wb.ones(2, 2))
        with safe_globals([swish]):
            again = loaded(saved(after), weights_only=False)[0]
        assert (type(again), list(again._state_dict_pre_hooks.values())) == (Net, [swish])
    with pytest.raises(TypeError, match="weights_only=False"):
        results[0](wb.ones(2, 2))


def test_a_model_holds_only_functions_that_are_vouched_for():
    data, x = saved(Net(swish)), wb.ones(2, 2)
    with pytest.raises(TypeError, match="swish.*add_safe_globals"):
        loaded(data, weights_only=False)(x)
    with safe_globals([swish]):
        assert loaded(data, weights_only=False).activation is swish
    assert wb.serialization.get_safe_globals() == []


def test_other_classes_must_be_listed():
    data = saved([Vocabulary(), Settings(lr=0.1)])
    vocabulary, settings = loaded_quietly(data, weights_only=False)
    assert (type(vocabulary), vocabulary.words, vocabulary.table.tolist()) == (Inert, ["a"], [1, 1])
    assert (settings["lr"], settings.lr, dict(settings)) == (0.1, 0.1, {"lr": 0.1})
    assert "words" in repr(vocabulary)
    with pytest.raises(AttributeError, match="add_safe_globals"):
        vocabulary.lookup
    with pytest.raises(pickle.UnpicklingError, match="Vocabulary.*add_safe_globals"):
        loaded(data, weights_only=True)
    with safe_globals([Vocabulary, Settings]):
        vocabulary, settings = loaded_quietly(data, weights_only=True)
    assert (type(vocabulary), type(settings), settings) == (Vocabulary, Settings, {"lr": 0.1})


def test_a_class_that_has_moved():
    with safe_globals([(types.new_class("Words"), f"{__name__}.Vocabulary")]):
        assert type(loaded(saved(Vocabulary()))).__name__ == "Words"


def test_classes_that_need_their_own_code_stay_inert():
    data = saved([Packed(), Temporary("a")])
    with safe_globals([Packed, Temporary]):
        packed, temporary = loaded_quietly(data, weights_only=False)
    assert (packed.state, "__setstate__" in packed.reason) == ({"packed": 1}, True)
    assert (temporary.path, "__del__" in temporary.reason) == ("a", True)


def test_a_subclass_of_tensor():
    data = saved(Image(wb.ones(2)))
    results = [loaded_quietly(data), loaded_quietly(data, weights_only=False)]
    assert [(type(x), x.tolist()) for x in results] == [(wb.Tensor, [1, 1]), (Image, [1, 1])]


def test_the_librarys_own_objects():
    normal = wb.distributions.Normal(wb.ones(2), 3.0)
    rows = wb.utils.data.TensorDataset(wb.arange(3))
    normal, rows = loaded(saved([normal, rows]), weights_only=False)
    assert (normal.stddev.tolist(), rows[2][0].item()) == ([3, 3], 2)
    top, order = loaded(saved([wb.arange(3).max(0), wb.channels_last]), weights_only=False)
    assert (top.indices.item(), order) == (2, wb.channels_last)


def test_python_2s_text():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("a/data.pkl", b"\x80\x02ccollections\ndeque\n]U\x01\xe9a\x85R.")
    assert loaded(file.getvalue(), encoding="latin1") == collections.deque("é")
    assert loaded(file.getvalue(), encoding="bytes") == collections.deque([b"\xe9"])
    with pytest.raises(pickle.UnpicklingError, match="Python 2.*latin1"):
        loaded(file.getvalue())
