"""MXNet's operators. Each is a short function of tensors, whose signature declares it.

    @operator("FullyConnected", weights=...)
    def dense(data: Tensor, weight: Tensor, *, num_hidden: int, flatten: bool = True): ...

Positional parameters are the inputs. Keyword-only ones are the settings, in MXNet's order, and
their annotations say how their text is parsed. Two are no settings, and are filled in when the
graph runs: `training` and `device`.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

from workbench.spec.shapes import Shape
from workbench.sym.settings import parse

Settings: TypeAlias = dict[str, Any]
Function = TypeVar("Function", bound=Callable[..., Any])

CONTEXT = ("training", "device")
# So that a few bytes in a file cannot ask for a billion names.
MAX_PORTS = 65536


@dataclass(eq=False)
class Operator:
    """A function, and what must be known of it before there are tensors.

    The rules `inputs`, `outputs` and `weights` get the settings as keyword arguments.
    """

    name: str
    function: Callable[..., Any]
    aliases: Sequence[str] = ()
    # Their names, where the signature does not tell.
    inputs: Callable[..., Sequence[str]] | None = None
    outputs: Callable[..., Sequence[str]] | None = None
    # From the shape of the first input, those of the others.
    weights: Callable[..., Sequence[Shape]] | None = None
    # Inputs that may also have another shape than `weights` gives. The function checks them.
    any_shape: Sequence[str] = ()
    # Inputs such as indices. All the others share a dtype, which is also the result's.
    any_dtype: Sequence[str] = ()
    # The setting that gives the result another dtype, or a rule that gives one for each output.
    result_dtype: str | Callable[..., Sequence[Any]] = "dtype"
    # The setting that gives the weights a dtype, if nothing else does.
    weight_dtype: str = ""
    # Whether all inputs and the result have one shape, so that any of them tells the others.
    is_elementwise: bool = False
    # Whether its last input is a label that only the gradient needs.
    is_loss: bool = False
    # Inputs that the function updates in training.
    auxiliary: Sequence[str] = ()
    # How MXNet should initialise an input's variable, where its name does not tell.
    initial: Mapping[str, str] = field(default_factory=dict)
    # Settings that do not change the result, such as hints for cuDNN.
    ignored: Sequence[str] = ()
    # How many outputs MXNet has, if it keeps some to itself. Its files count them.
    stored_outputs: int = 1

    @cached_property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self.function, eval_str=True).parameters

    @cached_property
    def positional(self) -> list[str]:
        return [k for k, each in self.parameters.items() if each.kind is not each.KEYWORD_ONLY]

    @cached_property
    def settings(self) -> dict[str, inspect.Parameter]:
        return {k: v for k, v in self.parameters.items() if k not in (*self.positional, *CONTEXT)}

    @cached_property
    def is_variadic(self) -> bool:
        return any(each.kind is each.VAR_POSITIONAL for each in self.parameters.values())

    def accepts(self, key: str) -> bool:
        return key in self.settings or key in self.ignored

    def has_default(self, key: str) -> bool:
        parameter = self.settings.get(key)
        return (
            key in self.ignored if parameter is None else parameter.default is not parameter.empty
        )

    def parse(self, texts: Mapping[str, str]) -> Settings:
        """Every setting's value, defaults included."""
        if unknown := [key for key in texts if not self.accepts(key)]:
            known = ", ".join(self.settings) or "none"
            raise ValueError(f"unknown setting {unknown[0]!r}; the settings are: {known}")
        values = {}
        for key, parameter in self.settings.items():
            if key not in texts and parameter.default is parameter.empty:
                raise ValueError(f"the setting {key!r} is required")
            try:
                is_given = key in texts
                values[key] = (
                    parse(texts[key], parameter.annotation) if is_given else parameter.default
                )
            except ValueError as error:
                raise ValueError(f"cannot read {key}={texts[key]!r:.80}: {error!s:.200}") from None
        return values

    def input_names(self, settings: Settings) -> Sequence[str]:
        if self.inputs is not None:
            return self.inputs(**settings)
        return numbered("arg", settings["num_args"]) if self.is_variadic else self.positional

    def output_names(self, settings: Settings) -> Sequence[str]:
        return ("output",) if self.outputs is None else self.outputs(**settings)

    def output_dtypes(self, settings: Settings, count: int) -> Sequence[Any]:
        """For each output its dtype, or None if that is the one which the inputs share."""
        if isinstance(self.result_dtype, str):
            return [settings.get(self.result_dtype)] * count
        return self.result_dtype(**settings)


# Under their names and their aliases.
OPERATORS: dict[str, Operator] = {}


def operator(name: str, *aliases: str, **facts: Any) -> Callable[[Function], Function]:
    """Declare a function as an operator. Files are written with `name`, and read with any alias."""

    def declare(function: Function) -> Function:
        made = Operator(name, function, aliases, **facts)
        OPERATORS.update(dict.fromkeys((name, *aliases), made))
        return function

    return declare


def numbered(stem: str, count: int) -> list[str]:
    if not 1 <= count <= MAX_PORTS:
        raise ValueError(f"the number of {stem}s must be from 1 to {MAX_PORTS}, not {count}")
    return [f"{stem}{index}" for index in range(count)]
