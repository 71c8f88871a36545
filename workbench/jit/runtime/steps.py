"""Turn a simplified graph into steps over a list of registers, and run them.

A step is `registers[out] = function(*fetch(registers))`. A register is used again once its value is
dead, which frees a tensor's memory about when eager code would.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from operator import itemgetter
from typing import Any, TypeAlias

from workbench.ir.graph import Block, Graph, Node, Value
from workbench.jit.errors import Error, located
from workbench.jit.runtime.simplifying import UNKNOWN_VALUE, constant_of
from workbench.jit.runtime.structure import function_of

Registers: TypeAlias = list[Any]
Fetch: TypeAlias = Callable[[Registers], Sequence[Any]]
Step: TypeAlias = tuple[Callable[..., Any], Fetch, int, Node]
Program: TypeAlias = Callable[[Sequence[Any]], Sequence[Any]]

# A model that is only tried out should not wait for the compiler, or even for its import.
CALLS_BEFORE_IMPROVING = 30


def assemble(graph: Graph, improve: Callable[[Graph], Graph] | None = None) -> Program:
    """A function from a graph's inputs to its outputs.

    Once it has run often, `improve(graph)` takes the graph's place.
    """
    plan, calls_left = _plan(graph), CALLS_BEFORE_IMPROVING if improve else 0

    def run(inputs: Sequence[Any]) -> Sequence[Any]:
        nonlocal plan, calls_left
        if calls_left > 0 and (calls_left := calls_left - 1) == 0 and improve:
            plan = _plan(improve(graph))
        steps, fetch, rest = plan
        registers = [*inputs, *rest]
        _execute(steps, registers)
        return fetch(registers)

    return run


def _plan(graph: Graph) -> tuple[list[Step], Fetch, Registers]:
    assembler = _Assembler(graph.inputs)
    steps = assembler.steps_of(graph)
    return steps, assembler.fetching(graph.outputs), assembler.start[len(graph.inputs) :]


def _execute(steps: list[Step], registers: Registers) -> None:
    try:
        for function, fetch, out, node in steps:  # noqa: B007
            registers[out] = function(*fetch(registers))
    except Exception as error:
        if node.location is None or (node.blocks and isinstance(error, Error)):
            raise
        raise located(error, (node.location, *node.attributes.get("callers", ()))) from None


def _everything(registers: Registers) -> tuple[Registers]:
    return (registers,)


def _same(value: Any) -> Any:
    return value


def reads(node: Node) -> Iterator[Value]:
    """Each use of a value by a node, or within its blocks."""
    yield from node.inputs
    for block in node.blocks:
        yield from block.outputs
        for inner in block.nodes:
            yield from reads(inner)


class _Assembler:
    def __init__(self, inputs: list[Value]) -> None:
        self.places = {value: place for place, value in enumerate(inputs)}
        # What the registers hold before the first step: constants, and otherwise nothing.
        self.start: Registers = [None] * (len(inputs) + 1)
        self.nowhere = len(inputs)
        self.free: list[int] = []

    def steps_of(self, block: Block) -> list[Step]:
        """The one place where a block's nodes become steps."""
        last_use = {each: node for node in block.nodes for each in (*node.outputs, *reads(node))}
        own = {each for node in block.nodes for each in node.outputs} - set(block.outputs)

        def release(node: Node, values: Iterable[Value]) -> None:
            for each in values:
                if each in own and last_use[each] is node:
                    own.remove(each)
                    self.free.append(self.places[each])

        steps: list[Step] = []
        for node in block.nodes:
            if node.kind == "prim::Constant":
                own.discard(node.outputs[0])
                self.places[node.outputs[0]] = len(self.start)
                self.start.append(node.attributes.get("value"))
                continue
            if node.kind in ("prim::If", "prim::Loop"):
                make = self._branch if node.kind == "prim::If" else self._loop
                steps.append((make(node), _everything, self.nowhere, node))
                release(node, reads(node))
            else:
                function, fetch = self._call(node)
                release(node, reversed(node.inputs))
                steps.append(self._storing(function, fetch, node))
            release(node, node.outputs)
        return steps

    def _allocate(self, value: Value) -> int:
        if not self.free:
            self.free.append(len(self.start))
            self.start.append(None)
        self.places[value] = self.free.pop()
        return self.places[value]

    def fetching(self, values: Sequence[Value]) -> Fetch:
        places = [self.places[each] for each in values]
        if len(places) > 1:
            return itemgetter(*places)
        return itemgetter(slice(places[0], places[0] + 1) if places else slice(0))

    def _call(self, node: Node) -> tuple[Callable[..., Any], Fetch]:
        function, count = function_of(node), len(node.inputs) - len(node.keywords)
        named = dict(zip(node.keywords, node.inputs[count:], strict=True))
        constants = {name: constant_of(each) for name, each in named.items()}
        fixed = {name: item for name, item in constants.items() if item is not UNKNOWN_VALUE}
        names = [name for name in named if name not in fixed]
        bound = partial(function, **fixed) if fixed else function
        fetch = self.fetching([*node.inputs[:count], *(named[name] for name in names)])

        def with_keywords(*items: Any) -> Any:
            return bound(*items[:count], **dict(zip(names, items[count:], strict=True)))

        return with_keywords if names else bound, fetch

    def _storing(self, function: Callable[..., Any], fetch: Fetch, node: Node) -> Step:
        places = [self._allocate(each) for each in node.outputs]
        if len(places) <= 1:
            return function, fetch, places[0] if places else self.nowhere, node

        def store_all(registers: Registers) -> None:
            for place, item in zip(places, function(*fetch(registers)), strict=True):
                registers[place] = item

        return store_all, _everything, self.nowhere, node

    def _branch(self, node: Node) -> Callable[[Registers], None]:
        condition = self.places[node.inputs[0]]
        places = [self._allocate(each) for each in node.outputs]
        yes, no = (
            self.steps_of(block)
            + [
                (_same, self.fetching([each]), place, node)
                for each, place in zip(block.outputs, places, strict=True)
            ]
            for block in node.blocks
        )

        def branch(registers: Registers) -> None:
            if steps := yes if registers[condition] else no:
                _execute(steps, registers)

        return branch

    def _loop(self, node: Node) -> Callable[[Registers], None]:
        """The inputs are the most trips, whether to start, and the values that the loop carries.

        The block takes the trip's number and those values. It gives whether to go on, and the same.
        """
        (body,) = node.blocks
        counter, *places = (self._allocate(each) for each in body.inputs)
        self.places.update(zip(node.outputs, places, strict=True))
        steps = self.steps_of(body)
        fetch_first, fetch_next = self.fetching(node.inputs), self.fetching(body.outputs)

        def loop(registers: Registers) -> None:
            trips, goes_on, *carried = fetch_first(registers)
            trip = 0
            while True:
                for place, item in zip(places, carried):  # noqa: B905
                    registers[place] = item
                if not goes_on or trip >= trips:
                    return
                registers[counter] = trip
                _execute(steps, registers)
                goes_on, *carried = fetch_next(registers)
                trip += 1

        return loop
