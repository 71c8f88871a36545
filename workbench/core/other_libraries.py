"""Objects that another tensor library made, which easily stray into one notebook with ours."""

from __future__ import annotations

_LIBRARIES = {"torch": "PyTorch", "jax": "JAX", "jaxlib": "JAX", "tensorflow": "TensorFlow"}


def library_of(value: object) -> str | None:
    """The other library that defines the class of `value`, or a class that it inherits from."""
    for kind in type(value).__mro__:
        if library := _LIBRARIES.get(str(kind.__module__).partition(".")[0]):
            return library
    return None


def refuse_foreign_function(function: object) -> None:
    """PyTorch's own functions hand our tensors to their `__torch_function__`."""
    module = getattr(getattr(function, "__objclass__", function), "__module__", None)
    if library := _LIBRARIES.get(str(module).partition(".")[0]):
        raise TypeError(
            f"{library}'s {getattr(function, '__name__', 'function')}() got a tensor that was made "
            "by workbench. Check which library the notebook imported each from, or convert it "
            "with from_dlpack(x.detach())."
        )


def refuse_foreign(value: object, where: str) -> None:
    """Raise if another library made `value`. `where` is the function or attribute that got it."""
    library = library_of(value)
    if library is None or isinstance(value, tuple):  # A `torch.Size` is just numbers.
        return
    if hasattr(value, "__dlpack__"):
        advice = "convert it with wb.from_dlpack(x.detach())"
    else:
        advice = "make it again with workbench"
    raise TypeError(
        f"{where}: this {type(value).__name__} was made by {library}, not by workbench. "
        f"Check which library the notebook imported it from, or {advice}."
    )
