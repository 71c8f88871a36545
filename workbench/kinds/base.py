"""What sparse and quantized tensors share: they have a spec, but no memory of their own."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, ClassVar, NoReturn, Self

from workbench.core.other_libraries import refuse_foreign_function
from workbench.tensor import Tensor

# A kind's own version of one of these takes that kind in any position.
_MIXED = {"add", "add_", "sub", "sub_", "mul", "div", "matmul", "mm", "mv", "bmm", "addmm"}
_MIXED |= {"sparse_mask"}


class CompoundTensor(Tensor):
    """A tensor whose elements are kept in dense tensors. An op that it does not define refuses."""

    _is_compound = True
    _kind: str  # For messages, as are the next words: how to get a dense tensor.
    _way_out: str
    # Its own versions of functions that are no methods, by name.
    _functions: ClassVar[dict[str, Callable[..., Any]]] = {}

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        made = object.__new__(cls)
        made._grad = made._leaf = None
        return made

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """The function `wb.t`, for example, becomes this class's method `t` if it has one."""
        refuse_foreign_function(func)
        name, kwargs = func.__name__, dict(kwargs or {})
        own, is_first = getattr(cls, name, func), args and isinstance(args[0], cls)
        is_replaced = own is not func and getattr(Tensor, name, None) is func
        if not (is_replaced and (is_first or name in _MIXED)):
            own = cls._functions.get(name)
        if own is None or kwargs.get("out") is not None:
            return func.__wrapped__(*args, **kwargs)
        kwargs.pop("out", None)
        return own(*args, **kwargs)

    def _refuse(self, *args: object) -> NoReturn:
        raise NotImplementedError(
            f"this operation is not implemented for the {self._kind} tensor {self._spec}; "
            f"call {self._way_out} first"
        )

    # Every dense op reads one of these before it writes.
    _storage = _address = _node = property(_refuse, _refuse)
    _base = None

    @property
    def data(self) -> Tensor:
        """The same as `detach()`."""
        return self.detach()

    @data.setter
    def data(self, value: Tensor) -> None:
        self._refuse()

    def __copy__(self) -> Self:
        rebuild, parts = self.__reduce_ex__(4)
        return rebuild(*parts)  # type: ignore[no-any-return]

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        rebuild, parts = self.__reduce_ex__(4)
        result: Self = rebuild(*copy.deepcopy(parts, memo))
        if self._grad is not None:
            result._grad = copy.deepcopy(self._grad, memo)
        return result

    def __format__(self, format_spec: str) -> str:
        return object.__format__(self, format_spec)
