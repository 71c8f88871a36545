"""The release of PyTorch whose API this is, which libraries compare with what they need."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from typing import Any

from workbench.borrowed import placeholder
from workbench.formats import pickling
from workbench.formats.objects import Call


def _release(version: object) -> tuple[int, ...]:
    text = ".".join(map(str, version)) if isinstance(version, tuple | list) else str(version)
    found = re.match(r"v?(\d+(\.\d+)*)", text)
    return tuple(map(int, [*found[1].split("."), "0", "0"][:3])) if found else ()


def _by_release(compare: Callable[[Any, Any], bool]) -> Any:
    return lambda self, other: compare(_release(self), _release(other))


class TorchVersion(str):
    """Compares by its numbers with a string, a tuple or a `packaging` version."""

    __lt__, __le__ = _by_release(operator.lt), _by_release(operator.le)
    __gt__, __ge__ = _by_release(operator.gt), _by_release(operator.ge)
    __eq__, __ne__ = _by_release(operator.eq), _by_release(operator.ne)
    __hash__ = str.__hash__

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)  # Checkpoints hold it, and must open without the alias.


pickling.FORMS[TorchVersion] = lambda text: Call("torch.torch_version.TorchVersion", (str(text),))


VERSION = TorchVersion(placeholder.VERSION)
# What PyTorch was built with.
cuda = hip = xpu = rocm = git_version = None
debug = False
