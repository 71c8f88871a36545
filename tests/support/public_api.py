"""Every name that the library promises to keep, and its signature."""

import importlib
import inspect
import types

import workbench as wb
from workbench.core.missing import _Missing

# Members by which the library's own classes work together. They are no promise.
INTERNAL = {
    *("attentions", "convolve", "public_class", "size_name", "spatial_dims", "tag"),
    "unpool",
}


def _is_ours(value):
    return (getattr(value, "__module__", None) or "").startswith("workbench")


def _exports(module):
    names = dir(module) if module is wb else module.__all__
    return {name: getattr(module, name) for name in sorted(names)}


def _members(kind):
    """A class's own public members, with those that it inherits from private bases."""
    for base in kind.__mro__:
        if _is_ours(base):
            for name, member in vars(base).items():
                is_hidden = name.startswith("_") or name in INTERNAL or isinstance(member, _Missing)
                if not is_hidden and inspect.getattr_static(kind, name) is member:
                    yield base, name, getattr(member, "__func__", member)


def public_objects():
    """By dotted name. An inherited member is listed once, under the first class that has it."""
    found, modules, seen = {}, [("wb", wb), ("wb.nn.parallel", wb.nn.parallel)], set()
    for prefix, module in modules:
        exports = _exports(module)
        for name, value in exports.items():
            if isinstance(value, types.ModuleType):
                if value.__name__.startswith("workbench") and hasattr(value, "__all__"):
                    modules.append((f"{prefix}.{name}", importlib.import_module(value.__name__)))
            else:
                found[f"{prefix}.{name}"] = value
    classes = [(path, value) for path, value in found.items() if isinstance(value, type)]
    for path, kind in sorted(classes, key=lambda each: len(each[1].__mro__)):
        for base, name, member in _members(kind):
            if (base, name) not in seen:
                seen.add((base, name))
                found[f"{path}.{name}"] = member
    return dict(sorted(found.items()))


def is_function(value):
    return isinstance(value, type) or (callable(value) and inspect.isroutine(value))


def _default(value):
    text = repr(value)
    return getattr(value, "__name__", "...") if " at 0x" in text or text.startswith("<") else text


def parameters(value):
    """A signature without its annotations, such as `(input, dim=None, *, out=None)`."""
    if not is_function(value) or (isinstance(value, type) and issubclass(value, BaseException)):
        return ""

    class Shown(str):
        __repr__ = str.__str__

    plain = [
        each.replace(
            annotation=each.empty,
            default=each.empty if each.default is each.empty else Shown(_default(each.default)),
        )
        for each in inspect.signature(value).parameters.values()
    ]
    return str(inspect.Signature(plain))


def listing():
    return [f"{path}{parameters(value)}" for path, value in public_objects().items()]


if __name__ == "__main__":
    print(*listing(), sep="\n")
