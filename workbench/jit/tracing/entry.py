"""`trace`, `trace_module` and `is_tracing`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from workbench import testing
from workbench.core.generator import get_rng_state, set_rng_state
from workbench.core.grad_mode import no_grad
from workbench.core.pytree import all_leaves, map_all_leaves, tensors_in
from workbench.ir.graph import Graph, Value
from workbench.jit import types
from workbench.jit.calling import ScriptFunction
from workbench.jit.modules import ScriptModule
from workbench.jit.scripting.graph_wrappers import function_from_graph, module_from_graphs
from workbench.jit.tracing.reports import TracingCheckError, warn
from workbench.jit.tracing.sizes import TracedNumber
from workbench.jit.tracing.tracer import Tracer
from workbench.modes import listener
from workbench.nn.modules.module import Module
from workbench.nn.modules.registration import all_attributes, dict_holding
from workbench.tensor import Tensor

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


def is_tracing() -> bool:
    """Whether this code is being run by `wb.jit.trace`."""
    return bool(listener("scope", Tracer))


def trace(
    func: Callable[..., Any],
    example_inputs: Any = None,
    optimize: None = None,
    check_trace: bool = True,
    check_inputs: Sequence[Any] | None = None,
    check_tolerance: float = 1e-5,
    strict: bool = True,
    *,
    example_kwarg_inputs: dict[str, Any] | None = None,
) -> Any:
    """Run a function or module on the example, and give a script of the ops that it called.

    Sizes and weights stay variable. Python's own choices, such as branches and `training`, are
    kept as they were; a `TracerWarning` names each line whose choice came from a tensor. With
    `check_trace` the script is compared with `func`, on `check_inputs` or else on the example.
    Lists and dicts may be returned whatever `strict` says, and `optimize` has no effect.
    """
    if isinstance(func, ScriptModule | ScriptFunction):
        return func
    if example_inputs is None and example_kwarg_inputs is None:
        raise RuntimeError("trace needs example_inputs or example_kwarg_inputs")
    by_name = example_inputs is None
    example = example_kwarg_inputs if by_name else example_inputs
    owner, name = getattr(func, "__self__", None), getattr(func, "__name__", "")
    if isinstance(func, Module) or (isinstance(owner, Module) and name == "forward"):
        checks = None if check_inputs is None else [{"forward": each} for each in check_inputs]
        settings = optimize, check_trace, checks, check_tolerance, strict
        module = func if isinstance(func, Module) else owner
        assert isinstance(module, Module)
        return trace_module(
            module, {"forward": example}, *settings, example_inputs_is_kwarg=by_name
        )
    name = name if name.isidentifier() else "traced"
    graph, tracer = _record(func, name, None, _arguments(example, by_name))
    traced = function_from_graph(graph)
    for each in ([example] if check_inputs is None else check_inputs) if check_trace else ():
        _check(
            func,
            traced,
            _arguments(each, by_name),
            tracer.written(),
            None,
            check_tolerance,
            check_inputs is not None,
        )
    return traced


def trace_module(
    mod: Module,
    inputs: Mapping[str, Any],
    optimize: None = None,
    check_trace: bool = True,
    check_inputs: Sequence[Mapping[str, Any]] | None = None,
    check_tolerance: float = 1e-5,
    strict: bool = True,
    *,
    example_inputs_is_kwarg: bool = False,
) -> ScriptModule:
    """`trace` for several methods of a module: `inputs` has an example for each, by name."""
    if not isinstance(mod, Module) or not isinstance(inputs, Mapping):
        raise AttributeError("trace_module takes an nn.Module, and a dict of methods' inputs")
    graphs, written, by_name = {}, [], example_inputs_is_kwarg
    forwards: dict[int, Graph | None] = {}
    methods = {name: mod if name == "forward" else getattr(mod, name) for name in inputs}
    for name, example in inputs.items():
        graphs[name], tracer = _record(methods[name], name, mod, _arguments(example, by_name))
        written += tracer.written()
        forwards = tracer.forwards | forwards
    traced = module_from_graphs(mod, graphs, {k: v for k, v in forwards.items() if v})
    for examples in ([inputs] if check_inputs is None else check_inputs) if check_trace else ():
        for name, each in examples.items():
            pair = methods[name], getattr(traced, name)
            _check(
                *pair,
                _arguments(each, by_name),
                written,
                (mod, traced),
                check_tolerance,
                check_inputs is not None,
            )
    return traced


def _arguments(example: Any, by_name: bool) -> Arguments:
    if not all(isinstance(each, Tensor) for each in all_leaves(example)):
        kinds = ", ".join(type(each).__name__ for each in all_leaves(example))
        raise RuntimeError(
            f"the inputs of a trace are tensors, or tuples, lists and dicts of them; got {kinds}. "
            "Fix other arguments with a lambda, or use wb.jit.script"
        )
    if by_name:
        return (), dict(example)
    return ((example,) if isinstance(example, Tensor | dict) else tuple(example)), {}


def _admit(tracer: Tracer, argument: Any, value: Value) -> Any:
    """The argument as the program gets it: no tensor is there twice, or is also a weight."""
    if isinstance(argument, Tensor):
        tensor = argument.clone() if tracer.knows(argument) else argument
        tracer.admit(tensor, value)
        return tensor
    if isinstance(argument, dict):
        items = {key: tracer.builder.op("__getitem__", value, key) for key in argument}
        return {key: _admit(tracer, argument[key], item) for key, item in items.items()}
    pairs = zip(argument, tracer.builder.unpack(value, len(argument)), strict=True)
    return getattr(argument, "_make", type(argument))([_admit(tracer, *pair) for pair in pairs])


def _record(
    function: Any, name: str, module: Module | None, arguments: Arguments
) -> tuple[Graph, Tracer]:
    """The graph, and the tracer that made it."""
    tracer, (args, kwargs) = Tracer(name, module), arguments
    try:
        parameters = inspect.signature(getattr(function, "forward", function)).parameters.values()
        names = [each.name for each in parameters if each.kind < each.VAR_POSITIONAL]
    except ValueError:
        names = []
    kwargs = {key: kwargs[key] for key in sorted(kwargs, key=[*names, *kwargs].index)}
    labels = [*(names + [""] * len(args))[: len(args)], *kwargs]
    given = []
    for label, each in zip(labels, [*args, *kwargs.values()], strict=True):
        declared = types.type_of(map_all_leaves(lambda leaf: leaf, each))
        value = tracer.builder.graph.add_input(declared, "input" if label == "self" else label)
        given.append(_admit(tracer, each, value))
    with tracer:
        result = function(*given[: len(args)], **dict(zip(kwargs, given[len(args) :], strict=True)))
    for each in all_leaves(result):
        if not (isinstance(each, Tensor | None) or type(each) is TracedNumber):
            raise RuntimeError(
                f"a trace returns tensors and their sizes, but {name} returned a "
                f"{type(each).__name__}, which would be the same for every input"
            )
    return tracer.finish(result), tracer


def _check(
    function: Any,
    traced: Any,
    arguments: Arguments,
    written: list[Tensor],
    modules: tuple[Module, Module] | None,
    tolerance: float,
    is_fatal: bool,
) -> None:
    """Run both from the same state and random numbers, and put these back after each."""
    owners = [each for module in modules or () for each in module.modules()]
    members = [
        {k: v for k, v in all_attributes(each).items() if isinstance(v, Tensor)} for each in owners
    ]
    buffers = [buffer for each in owners for buffer in each.buffers(recurse=False)]
    saved = [(tensor, tensor.detach().clone()) for tensor in [*written, *buffers]]
    generator, results = get_rng_state(), []
    for run in (function, traced):
        args, kwargs = map_all_leaves(lambda tensor: tensor.detach().clone(), arguments)
        with no_grad():
            try:
                results.append([each.clone() for each in tensors_in(run(*args, **kwargs))])
            except RuntimeError as error:
                if run is function:
                    raise
                raise TracingCheckError(
                    f"the trace fails where its program works: {error}"
                ) from error
            finally:
                set_rng_state(generator)
                for tensor, old in saved:
                    if not tensor.is_meta and not tensor.equal(old):
                        tensor.copy_(old)
                for owner, before in zip(owners, members, strict=True):
                    for name, tensor in before.items():
                        dict_holding(owner, name)[name] = tensor
    try:
        testing.assert_close(*results[::-1], rtol=tolerance, atol=1e-5, equal_nan=True)
    except AssertionError as error:
        message = f"The trace gives another result than its program. {error}"
        if is_fatal:
            raise TracingCheckError(message) from None
        warn(message)
