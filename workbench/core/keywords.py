"""The other names that PyTorch takes for a parameter, such as NumPy's `axis` for `dim`."""

from __future__ import annotations

from types import CodeType

from workbench.modes import Args, Keywords

_SYNONYMS = {
    "dim": "axis",
    "keepdim": "keepdims",
    "input": "a x x1",
    "x": "input",
    "other": "x2",
    "elements": "element",
    "test_elements": "test_element",
    "indices_or_sections": "indices sections tensor_indices_or_sections",
}


def synonyms_for(code: CodeType) -> dict[str, str | None]:
    """For each other name, the parameter that it stands for; None is the first by position."""
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    found: dict[str, str | None] = {
        other: name for name in names for other in _SYNONYMS.get(name, "").split()
    }
    if is_first_unnamed(code):
        found["input"] = None
    if "split_size_or_sections" in names:
        found["tensor"] = "input"
    return {other: name for other, name in found.items() if other not in names}


def is_first_unnamed(code: CodeType) -> bool:
    """A function that is no method takes its input by position. PyTorch calls that `input`."""
    return code.co_posonlyargcount == 1


def respelled(
    function: str, synonyms: dict[str, str | None], args: Args, kwargs: Keywords
) -> tuple[Args, Keywords]:
    kwargs = dict(kwargs)
    for other in synonyms.keys() & kwargs.keys():
        name, value = synonyms[other], kwargs.pop(other)
        if args if name is None else name in kwargs:
            raise TypeError(f"{function}() got multiple values for argument {name or other!r}")
        if name is None:
            args = (value,)
        else:
            kwargs[name] = value
    return args, kwargs
