"""Whatever the library has beyond PyTorch's API appears in some lesson."""

import importlib
import json
import re
from pathlib import Path

import pytest

pytest.importorskip("torch")

import torch

from support import public_api

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"
# Where PyTorch keeps a name that workbench also offers elsewhere, such as a method as a function.
OTHER_HOMES = (torch, torch.Tensor, torch.autograd.function, torch.autograd.gradcheck.__globals__)


def is_pytorchs(path):
    place, walked = torch, "torch"
    for name in path.split(".")[1:]:
        walked += f".{name}"
        if not hasattr(place, name):
            try:
                importlib.import_module(walked)
            except ImportError:
                homes = [x if isinstance(x, dict) else dir(x) for x in OTHER_HOMES]
                is_beside = walked.count(".") < 3 and not re.search(r"\.(sym|lazy|debug)\.", path)
                return is_beside and any(name in home for home in homes)
        place = getattr(place, name)
    return True


def is_feature(path):
    """Of the classes that PyTorch has too, only `Tensor` has new members that are features."""
    owner, _, name = path.rpartition(".")
    if hasattr(torch.nn.Module, name) and owner.endswith("Module"):
        return False
    if re.match(r"wb\.profiler\.(EventList|FunctionEvent|profile\.)", path):
        return False  # PyTorch has these in `autograd.profiler`, or on instances.
    return owner == "wb.Tensor" or not (owner.split(".")[-1][0].isupper() and is_pytorchs(owner))


def test_every_feature_is_taught():
    cells = [x for file in NOTEBOOKS.glob("*.ipynb") for x in json.loads(file.read_text())["cells"]]
    words = {word for cell in cells for word in re.findall(r"\w+", "".join(cell["source"]))}
    features = [
        path for path in public_api.public_objects() if is_feature(path) and not is_pytorchs(path)
    ]
    assert {"wb.lazy.mode", "wb.debug.find_nan", "wb.Tensor.align_to"} <= set(features)
    assert [path for path in features if path.rpartition(".")[2] not in words] == []
