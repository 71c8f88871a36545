"""What people put in checkpoints beside tensors moves between workbench and PyTorch."""

import argparse
import collections
import contextlib
import datetime
import decimal
import fractions
import functools
import pathlib
import random
import re
import types
import uuid
import zoneinfo

import numpy as np
import pandas as pd
import pytest
import torch

import workbench as wb
from support.checkpoints import loaded, saved
from workbench.formats.objects import Call

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
BOTH_WAYS = pytest.mark.parametrize(
    ("first", "second"), [(wb, torch), (torch, wb)], ids=["out", "in"]
)

ZONE = datetime.timezone(datetime.timedelta(hours=2), "here")
EXTRAS = [
    *(argparse.Namespace(lr=0.1), argparse.Namespace(), types.SimpleNamespace(a=[1])),
    *(pathlib.Path("runs/a"), pathlib.PureWindowsPath("C:/a")),
    collections.defaultdict(list, a=[1]),
    collections.defaultdict(functools.partial(collections.defaultdict, int)),
    *(collections.deque([1]), collections.deque([1, 2], maxlen=2), range(3), slice(1, None), ...),
    *(datetime.datetime(2020, 1, 2), datetime.datetime(2020, 1, 2, tzinfo=ZONE), datetime.UTC),
    *(datetime.date(2020, 1, 2), datetime.time(3), datetime.timedelta(1.5)),
    *(decimal.Decimal("0.10"), fractions.Fraction(1, 3), uuid.UUID(int=7), float, np.float32),
    *(np.array(["cat", "é"]), np.array([b"a", b"bc"]), np.array([""]), np.array([], str)),
    np.array([[None, [1, 2]], ["a", {}]], object).T,
    np.array(["2020-01-02"], "datetime64[D]"),
    *(np.timedelta64(5, "ns"), np.datetime64("2020"), np.dtype("<u2"), np.bytes_(b"")),
    np.array([("a", (1, 2))], [("name", "U2"), ("pair", ">f4", (2,))]),
    np.arange(24).reshape(2, 3, 4).transpose(1, 0, 2),
]


@pytest.mark.parametrize("extra", EXTRAS, ids=lambda extra: type(extra).__name__)
def test_ordinary_extras(extra):
    for protocol in range(6):
        there = saved({"weight": torch.ones(1), "extra": extra}, torch, pickle_protocol=protocol)
        here = loaded(there, weights_only=True)
        assert (here["weight"].tolist(), repr(here["extra"])) == ([1], repr(extra))
    assert repr(loaded(saved(here), torch, weights_only=False)["extra"]) == repr(extra)


@pytest.mark.parametrize("protocol", [1, 2, 5])
def test_anything_else_passes_through(protocol):
    extras = [
        pd.DataFrame({"loss": [0.5], "name": ["a"], "at": pd.to_datetime(["2020-01-02"])}),
        *(np.ma.array([1, 2], mask=[0, 1]), np.random.default_rng(0), random.Random(0)),
        *(re.compile("a+"), ValueError("why"), collections.ChainMap({"a": 1})),
        datetime.datetime(2020, 1, 2, tzinfo=zoneinfo.ZoneInfo("UTC")),
        *(torch.ones(2).max(0), torch.Generator(), torch.device("xla")),
    ]
    here = loaded(saved([torch.ones(1), *extras], torch, pickle_protocol=protocol))
    assert here[0].tolist() == [1]
    for before, after in zip(
        extras, loaded(saved(here[1:]), torch, weights_only=False), strict=True
    ):
        assert re.sub("0x\\w+", "", repr(after)) == re.sub("0x\\w+", "", repr(before))


@BOTH_WAYS
def test_a_generator_goes_on_where_it_was(first, second):
    before = first.Generator().manual_seed(5)
    first.rand(3, generator=before)
    after = loaded(saved({"rng": before}, first), second, weights_only=second is wb)["rng"]
    assert (type(after), after.initial_seed()) == (second.Generator, 5)
    assert second.rand(3, generator=after).tolist() == first.rand(3, generator=before).tolist()


@pytest.mark.parametrize(
    "state", [wb.ones(7), wb.ones(1, dtype=wb.uint8).expand(2**50)], ids=["7", "huge"]
)
def test_a_generator_with_another_state_leaves_the_weights_readable(state):
    odd = Call("torch._C.Generator", (wb.device("cpu"),), (0, None, state))
    weight, generator = loaded(saved([wb.ones(1), odd]))
    assert (weight.item(), type(generator)) == (1, wb.serialization.Inert)


def test_pytorchs_version_is_text():
    assert loaded(saved(torch.__version__, torch)) == str(torch.__version__)


def test_pytorchs_objects_are_not_saved_as_ours():
    with pytest.raises(TypeError, match=r"obj\['x'\].*made by PyTorch"):
        saved({"x": torch.ones(1)})


ARGUMENTS = {
    "AdaptiveLogSoftmaxWithLoss": lambda nn: (4, 4, [2]),
    "Transformer": lambda nn: (4, 2, 1, 1, 8),
    "TransformerEncoder": lambda nn: (nn.TransformerEncoderLayer(4, 2, 8, activation="gelu"), 1),
    "TransformerDecoder": lambda nn: (nn.TransformerDecoderLayer(4, 2, 8), 1),
    "TransformerEncoderLayer": lambda nn: (4, 2, 8, 0.0, "relu", 1e-5, True),
    "TransformerDecoderLayer": lambda nn: (4, 2, 8),
    "MultiheadAttention": lambda nn: (4, 2),
    "Sequential": lambda nn: (nn.utils.weight_norm(nn.Linear(4, 4), dim=None), nn.ReLU()),
    "Conv1d": lambda nn: (4, 4, 2, 1, "same", 1, 1, True, "circular"),
    "Conv2d": lambda nn: (4, 4, 3, 1, (1, 2), 1, 1, True, "reflect"),
    "LSTM": lambda nn: (4, 4, 2, True, False, 0.0, True, 2),
    "RNNCell": lambda nn: (4, 4, True, "relu"),
    "Linear": lambda nn: (4, 4),
    "Unflatten": lambda nn: (1, (2, 2)),
    "Upsample": lambda nn: (8,),
    "Fold": lambda nn: (3, 2),
    "GLU": lambda nn: (),
    "PixelShuffle": lambda nn: (2,),
    "PixelUnshuffle": lambda nn: (2,),
    **{f"AdaptiveMaxPool{n}d": lambda nn: (2,) for n in (1, 2, 3)},
}
LAYERS = [
    name
    for name, value in vars(wb.nn).items()
    if isinstance(value, type) and issubclass(value, wb.nn.Module) and hasattr(torch.nn, name)
    # These have nothing to compute, or nothing that can be computed twice alike.
    if not re.match("Lazy|Module|Parameter|Fractional|.*Base$|DataParallel", name)
]


def layer(library, name):
    kind = getattr(library.nn, name)
    if name in ARGUMENTS:
        return kind(*ARGUMENTS[name](library.nn)).eval()
    for count in range(3):
        with contextlib.suppress(TypeError):
            return kind(*[3 if "Pad" in name else 4] * count).eval()
    return kind(4, 4, 2).eval()


def suitable_inputs(module, name):
    """The first of a few guesses that the PyTorch module takes."""
    for rank in (2, 3, 4, 5):
        x = torch.linspace(0.1, 0.9, 4**rank).view([4] * rank)
        labels, signs = torch.arange(4), torch.ones(4)
        guesses = [(x,), (labels[None],), (x, x), (x, labels), (x, x, x), (x, x, signs)]
        guesses += [(x, x.long()), (x, labels[:, None], 4 * signs.long(), signs.long())]
        for inputs in guesses:
            with contextlib.suppress(Exception):
                module(*inputs)
                return inputs
    raise AssertionError(f"no input suits {name}")


def converted(library, inputs):
    return [library.tensor(x.numpy()) for x in inputs]


@pytest.mark.parametrize("name", LAYERS)
def test_every_layer_has_the_attributes_that_the_other_library_needs(name):
    ours, theirs = layer(wb, name), layer(torch, name)
    here = loaded(saved(theirs, torch), weights_only=False)
    there = loaded(saved(ours), torch, weights_only=False)
    for fresh, moved in ((ours, here), (theirs, there)):
        assert type(moved) is type(fresh)
        assert repr(moved) == repr(fresh).replace("NonDynamicallyQuantizable", "")
        for a, b in zip(fresh.modules(), moved.modules(), strict=True):
            for key, value in vars(a).items():
                if isinstance(value, str | int | float | tuple) and not re.search(
                    "nest|mask_|_or_", key
                ):
                    assert getattr(b, key) == value, key
                assert hasattr(b, key), key


@BOTH_WAYS
@pytest.mark.parametrize("name", [*ARGUMENTS, "BatchNorm1d", "ReLU6", "ZeroPad1d", "AvgPool1d"])
def test_a_layer_computes_the_same_in_the_other_library(first, second, name):
    inputs = suitable_inputs(layer(torch, name), name)
    before = layer(first, name)
    after = loaded(saved(before, first), second, weights_only=False)
    results = []
    for library, module in ((first, before), (second, after)):
        with library.no_grad():
            result = module(*converted(library, inputs))
        results.append((result[0] if isinstance(result, tuple) else result).numpy())
    np.testing.assert_allclose(*results, atol=1e-5)


@BOTH_WAYS
def test_containers_functions_and_hooks(first, second):
    def model(library):
        nn, whole = library.nn, library.nn.Module()
        whole.layers = nn.ModuleDict({"a": nn.utils.spectral_norm(nn.Linear(2, 2))})
        whole.list = nn.ParameterList([library.ones(1)])
        whole.dict = nn.ParameterDict({"b": library.ones(2)})
        whole.functions = [library.tanh, nn.functional.gelu, nn.functional.silu, nn.LayerNorm]
        return whole.eval()

    before = model(first)
    after = loaded(saved(before, first), second, weights_only=False)
    assert after.functions == model(second).functions
    assert list(after.state_dict()) == list(before.state_dict())
    assert (len(after.list), list(after.dict)) == (1, ["b"])
    expected = before.layers["a"](first.ones(2)).tolist()
    assert after.layers["a"](second.ones(2)).tolist() == pytest.approx(expected, rel=1e-3, abs=1e-4)


def test_pytorchs_allow_list_knows_our_layers():
    with torch.serialization.safe_globals([torch.nn.Embedding, set]):
        assert type(loaded(saved(wb.nn.Embedding(2, 2)), torch)) is torch.nn.Embedding


@pytest.mark.parametrize("is_zip", [True, False], ids=["zip", "legacy"])
def test_weights_of_layers_that_we_lack(is_zip):
    model = torch.nn.DataParallel(torch.nn.Sequential(torch.nn.CrossMapLRN2d(1), torch.nn.PReLU()))
    data = saved({"model": model}, torch, _use_new_zipfile_serialization=is_zip)
    for options in ({}, {"weights_only": False}):
        here = loaded(data, **options)["model"]
        assert here.double().state_dict()["module.1.weight"].tolist() == [0.25]
        assert repr(loaded(saved(here), torch, weights_only=False)) == repr(model)


SCHEDULES = {
    "SGD": lambda s, o: s.StepLR(o, 2),
    "Adam": lambda s, o: s.CosineAnnealingWarmRestarts(o, 3),
    "AdamW": lambda s, o: s.CosineAnnealingLR(o, 5),
    "RMSprop": lambda s, o: s.SequentialLR(o, [s.LinearLR(o), s.ExponentialLR(o, 0.5)], [3]),
    "Adagrad": lambda s, o: s.ChainedScheduler([s.ConstantLR(o), s.MultiStepLR(o, [3])]),
    "Adadelta": lambda s, o: s.PolynomialLR(o),
}


@BOTH_WAYS
@pytest.mark.parametrize("name", SCHEDULES)
def test_training_resumes_from_whole_objects(first, second, name):
    def train(model, optimizer, scheduler):
        for _ in range(2):
            optimizer.zero_grad()
            model.weight.square().sum().backward()
            optimizer.step()
            scheduler.step()
        return [*model.weight[0].tolist(), *scheduler.get_last_lr()]

    model = first.nn.Linear(2, 1)
    optimizer = getattr(first.optim, name)(model.parameters(), lr=0.1)
    before = model, optimizer, SCHEDULES[name](first.optim.lr_scheduler, optimizer)
    train(*before)
    after = loaded(saved(before, first), second, weights_only=False)
    assert train(*after) == pytest.approx(train(*before), abs=1e-6)


@BOTH_WAYS
def test_a_plateau_is_still_noticed(first, second):
    optimizer = first.optim.SGD(first.nn.Linear(1, 1).parameters(), lr=1.0)
    before = first.optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=0)
    before.step(1.0)
    after = loaded(saved(before, first), second, weights_only=False)
    after.step(2.0)
    assert after.get_last_lr() == [0.1]
