"""What each call that a traced program makes adds to the graph."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from workbench import nn
from workbench.autograd import Function
from workbench.core.engine import BackwardPass
from workbench.core.pytree import all_leaves, map_all_leaves, tensors_in
from workbench.jit import calling, operators, types
from workbench.jit.boundary import checked_arguments
from workbench.jit.operators import aten
from workbench.jit.tracing import indexing
from workbench.jit.tracing.recorder import Recorder
from workbench.jit.tracing.reports import refusal, report_frozen, warn
from workbench.jit.tracing.sizes import TracedNumber, plain
from workbench.modes import Args, Keywords, Proceed, hiding
from workbench.ops.tensors import from_data
from workbench.ops.tensors.attributes import result_type
from workbench.overrides import is_tensor_method_or_property
from workbench.spec import dtypes
from workbench.spec.dtypes import as_dtype
from workbench.spec.shapes import Size
from workbench.tensor import Tensor

# These give Python a tensor's elements.
_READERS = {
    *("__bool__", "__int__", "__float__", "__complex__", "__index__", "__array__", "__dlpack__"),
    *("__contains__", "item", "tolist", "numpy", "tobytes", "equal", "allclose", "is_nonzero"),
    "to_xarray",
}
# These make a tensor from Python's data.
_CREATORS = {"tensor", "as_tensor", "asarray", "from_numpy", "frombuffer", "new_tensor", "__new__"}
# These have no result that the graph needs.
_PASSIVE = {
    *("ndim", "dtype", "device", "names", "has_names", "layout", "grad_fn", "requires_grad"),
    *(
        "requires_grad_",
        "retain_grad",
        "register_hook",
        "show",
        "_repr_html_",
        "__repr__",
        "__format__",
    ),
    *("is_tensor", "get_default_device", "data_ptr", "itemsize", "nbytes"),
}


def _number_beside(self: Tensor, other: Any) -> Any:
    """A number as a tensor, for the operators that take no number on their left."""
    return aten.new_full(self, [], other, dtype=result_type(self, plain(other)))


_GRADIENTS = "a backward pass or a gradient; wb.compile can"
_FORMS: dict[str, Any] = {
    "__getitem__": indexing.get_item,
    "__setitem__": indexing.set_item,
    "__rtruediv__": lambda self, other: aten.div(_number_beside(self, other), self),
    "__rfloordiv__": lambda self, other: aten.floor_divide(_number_beside(self, other), self),
    "__rmod__": lambda self, other: aten.remainder(other, self),
    "__rpow__": lambda self, other: aten.pow(other, self),
    "__reversed__": lambda self: aten.flip(self, [0]),
    "__pos__": lambda self: self,
    "__deepcopy__": lambda self, memo: self.detach().clone(),
    "__copy__": "aten::alias",
    "data": "aten::detach",
}


@cache
def _form(function: Any) -> Any:
    """How a script spells a public function: an operator's name, Python code, or None."""
    name, form = function.__name__, operators.script_form(function)
    if is_tensor_method_or_property(function) or function.__qualname__.startswith("Tensor."):
        return _FORMS.get(name) or form or operators.attribute_form(types.TENSOR, name)
    return form


class Tracer(Recorder):
    """The mode that a traced program runs under."""

    def call(self, function: Any, args: Args, kwargs: Keywords) -> Any:
        with self:  # The calls that a form or a decomposition makes are recorded in its place.
            return self._call(function, args, kwargs)

    def op(self, op: Any, args: Args) -> Any:
        """Only a function without an operator gets this far."""
        is_marker = op.name == "every_example"  # Outside `vmap` it returns its argument.
        if not is_marker and (any(map(self.knows, tensors_in(args))) or _has_size(args)):
            raise refusal("this call, for which TorchScript has no operator")
        return op(*args)

    def scope(self, function: Any, proceed: Proceed, args: Args, kwargs: Keywords) -> Any:
        if function is operators.invoke:
            return self._operator(args[0], args[1:], kwargs)
        if function is nn.Module.__call__:
            return self._module(proceed, *args, **kwargs)
        if function is calling.call_method:
            return self._script_method(proceed, *args, **kwargs)
        if function is calling.ScriptFunction.__call__:
            return self._script(
                partial(proceed, args[0]), args[0]._function, None, args[1:], kwargs
            )
        if form := operators.script_form(function):  # A recurrent layer.
            return form(*args, **kwargs)
        if function is BackwardPass.run:
            raise refusal(_GRADIENTS)
        if function is vars(Tensor)["data"].fset:
            raise refusal("an assignment to .data; use .data.copy_()")
        if function is Function.apply.__func__:  # type: ignore[attr-defined]
            name = args[0].__name__
            raise refusal(f"{name}.apply: a script has no place for a Python backward()")
        return proceed(*args, **kwargs)

    def _call(self, function: Any, args: Args, kwargs: Keywords) -> Any:
        name, form = function.__name__, _form(function)

        def run() -> Any:
            with hiding(self):
                numbers, named = (
                    map_all_leaves(plain, (args, kwargs))
                    if _has_size((args, kwargs))
                    else (args, kwargs)
                )
                return function(*numbers, **named)

        if name in _PASSIVE or (name.startswith("is_") and name not in _READERS):
            return run()
        if name in ("shape", "size", "numel", "nelement", "__len__", "__iter__"):
            return self._size(name, run(), *args, *kwargs.values())
        if name in _READERS:
            if any(map(self.knows, tensors_in((args, kwargs)))):
                report_frozen(
                    f"This line gives a tensor's values to Python, by {name.strip('_')}()"
                )
            return run()
        if name in ("backward", "grad"):
            raise refusal(_GRADIENTS)
        if name in _CREATORS:
            return self._created(name, run, args, kwargs)
        if (out := kwargs.pop("out", None)) is not None:
            return self._into(out, self._call(function, args, kwargs))
        args, kwargs = _normalized(name, args, kwargs)
        if isinstance(form, str):
            named = {
                operators.keyword_name(form, key): each
                for key, each in kwargs.items()
                if key not in ("requires_grad", "names")
            }
            given = {key: each for key, each in named.items() if each is not None}
            for keywords in (given, named):
                if self._fits(form, args, keywords):
                    return self._operator(form, args, keywords, run)
        elif form and _accepts(form, args, kwargs):
            return form(*args, **kwargs)
        # It has no operator, so follow the ops that it is made of.
        result = function.__wrapped__(*args, **kwargs)
        if tensors_in(result):
            warn(
                f"{name}() has no TorchScript operator for these arguments, "
                "so the trace may hold only for these shapes"
            )
        return result

    def _fits(self, name: str, args: Any, kwargs: dict[str, Any]) -> bool:
        try:
            self.builder.resolve(name, *map_all_leaves(plain, (args, kwargs)))
        except TypeError:
            return False
        return True

    def _operator(self, name: str, args: Any, kwargs: dict[str, Any], run: Any = None) -> Any:
        numbers, named = map_all_leaves(plain, (args, kwargs))
        if not self.builder.resolve(name, numbers, named).result.holds_tensor:
            with hiding(self):
                return run() if run else operators.invoke(name, *numbers, **named)
        return self.record(name, args, kwargs, run)

    def _size(self, name: str, result: Any, tensor: Tensor, dim: Any = None) -> Any:
        if not self.knows(tensor):
            return result
        if name in ("__len__", "__iter__"):
            if name == "__iter__":
                report_frozen("This line loops over a tensor")
                return iter(aten.unbind(tensor))
            report_frozen("len() gives a plain int, where size(0) would stay variable")
            return result
        if name in ("numel", "nelement"):
            return self.number("numel", result, tensor)
        if dim is not None:
            return self.number(
                "size", result, tensor, tensor._spec.dim(dim) if isinstance(dim, str) else dim
            )
        return Size(self.number("size", size, tensor, dim) for dim, size in enumerate(result))

    def _created(self, name: str, run: Callable[[], Any], args: Any, kwargs: dict[str, Any]) -> Any:
        given = args[name in ("new_tensor", "__new__") :] or tuple(kwargs.values())
        data, result = given[0] if given else None, run()
        with hiding(self):
            options = {"dtype": result.dtype, "device": result.device}
        if isinstance(data, Tensor):
            is_copy = name in ("tensor", "new_tensor")
            source = data.detach() if is_copy else data
            return self.record("aten::to", [source], options | {"copy": is_copy}, lambda: result)
        if _has_size(data) and name != "__new__" and not tensors_in(data):
            return self.record("aten::tensor", [data], options, lambda: result)
        if _has_size(given) or any(map(self.knows, tensors_in(data))):
            report_frozen(
                "This line makes a tensor from a list of traced values (wb.stack would not)"
            )
        # Each call gets a tensor of its own, which the program may write to.
        with hiding(self):
            constant = self.builder.value(result.detach().clone())
            self.bind(result, self.builder.op("clone", constant), [])
        return result

    def _into(self, out: Any, result: Any) -> Any:
        for target, source in zip(tensors_in(out), tensors_in(result), strict=True):
            if target._spec.shape != source._spec.shape:
                raise refusal(f"out={target._spec}, which would be resized to {source._spec}")
            target.copy_(source)
        return out

    def _module(self, proceed: Proceed, module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        outer = self.builder.scope
        self.builder.scope = self.paths.get(id(module), outer)
        try:
            if self.paths.get(id(module)) and id(module) not in self.forwards and not kwargs:
                return self.first_call(module, args, partial(proceed, module, *args))
            return proceed(module, *args, **kwargs)
        finally:
            self.builder.scope = outer

    def _script_method(
        self, proceed: Proceed, owner: Any, name: str, args: Any, kwargs: Any
    ) -> Any:
        if id(owner) not in self.paths:
            raise refusal("a script module that is not a part of the module being traced")
        function = next(iter(owner._script_class.overloads(name)))
        value = self.attribute(self.paths[id(owner)], types.type_of(owner))
        return self._script(
            lambda *a, **k: proceed(owner, name, a, k), function, value, args, kwargs
        )

    def _script(self, run: Proceed, function: Any, owner: Any, args: Any, kwargs: Any) -> Any:
        """A call of compiled code stays a call, and so keeps its branches and loops."""
        declared = function.arguments[owner is not None :]
        operands = tensors_in((args, kwargs))
        with hiding(self):
            numbers, named = map_all_leaves(plain, (args, kwargs))
            checked = checked_arguments(function.name, declared, numbers, named)
            given = dict(zip([each.name for each in declared], args, strict=False)) | kwargs
            inputs = [
                self.builder.value(self.symbols(given.get(each.name, default)), each.type)
                for each, default in zip(declared, checked, strict=True)
            ]
            versions = [each._version for each in operands]
            result = run(*numbers, **named)
            if versions != [each._version for each in operands]:
                raise refusal(f"{function.name}, a script that writes to its arguments")
            if any(not isinstance(each, Tensor | None) for each in all_leaves(result)):
                report_frozen(f"The script {function.name} returns something other than tensors")
            kind, inputs = ("Function", inputs) if owner is None else ("Method", [owner, *inputs])
            node = self.builder.add(
                f"prim::Call{kind}",
                inputs,
                [function.result],
                attributes={"name": function.name},
                function=function,
            )
            self.builder.keep(node)
            # What it returns may be an argument, which must not take on the result's value.
            result = map_all_leaves(
                lambda each: each.clone() if isinstance(each, Tensor) else each, result
            )
            self.bind(result, node.outputs[0], [])
        return result


def _has_size(tree: Any) -> bool:
    return any(type(each) is TracedNumber for each in all_leaves(tree))


def _accepts(form: Any, args: Any, kwargs: dict[str, Any]) -> bool:
    try:
        inspect.signature(form).bind(*args, **kwargs)
    except TypeError:
        return False
    return True


def _normalized(name: str, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Without the spellings that only this library has: named dimensions, and NumPy's values."""
    if name in ("view", "view_copy") and any(
        isinstance(each, dtypes.dtype) for each in all_leaves((args, kwargs))
    ):
        raise refusal("view(dtype), which TorchScript lacks")
    names = next((each._spec.names for each in tensors_in(args)), ()) or ()

    def normal(item: Any) -> Any:
        if isinstance(item, str) and item in names:
            return names.index(item)
        return from_data.tensor(item) if isinstance(item, np.ndarray) else item

    if kwargs.get("dtype") is not None:
        kwargs = kwargs | {"dtype": as_dtype(kwargs["dtype"])}
    if name.endswith("item__") or not (names or any(isinstance(each, np.ndarray) for each in args)):
        return args, kwargs
    return map_all_leaves(normal, args), map_all_leaves(normal, kwargs)
