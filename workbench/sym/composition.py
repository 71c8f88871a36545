"""Apply an operator to entries: the one way in which a graph grows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from workbench.sym.naming import choose_name
from workbench.sym.nodes import Entry, Node, listed
from workbench.sym.registry import OPERATORS
from workbench.sym.settings import as_text


def build(
    alias: str,
    inputs: Sequence[Entry | None],
    named_inputs: Mapping[str, Entry],
    settings: Mapping[str, object],
    name: str | None = None,
    notes: Mapping[str, str] | None = None,
) -> list[Entry]:
    """The outputs of a new node. Each input that is not given becomes a variable."""
    operator = OPERATORS[alias]
    texts = {
        key: as_text(value)
        for key, value in settings.items()
        # None is a value where the setting is required, and otherwise asks for the default.
        if value is not None or not operator.has_default(key)
    }
    if operator.is_variadic:
        texts.setdefault("num_args", str(len(inputs) + len(named_inputs)))
    node = Node(choose_name(name, alias.removeprefix("_contrib_")), operator, texts, notes)
    roles = node.input_names
    given = {role: entry for role, entry in zip(roles, inputs, strict=False) if entry}
    if operator.is_variadic and "data" in named_inputs and "data" not in roles:
        named_inputs = {roles[0] if k == "data" else k: v for k, v in named_inputs.items()}
    if any(inputs[len(roles) :]) or not named_inputs.keys() <= set(roles):
        raise TypeError(f"{node}: with these settings, its only inputs are {listed(roles)}")
    if twice := given.keys() & named_inputs.keys():
        raise TypeError(f"{node}: the input {listed(twice)} was given twice")
    given |= named_inputs
    node.inputs = [given.get(role) or node.new_variable(role) for role in roles]
    return node.outputs
