"""Every function takes the keywords that PyTorch's signatures and schemas give it."""

import inspect

import pytest

pytest.importorskip("torch")

import torch

import workbench as wb
from workbench.core.keywords import synonyms_for

# Options that are not implemented, or that only PyTorch's own C++ passes.
LACKING = {
    "out_dtype", "sparse_grad", "dense_dim", "implicit", "cudnn_enable", "cudnn_enabled", "from",
}  # fmt: skip
LACKING_IN = {
    "compile": "isolate_recompiles name recompile_limit shapes_spec",
    "dequantize": "input tensors",
    "elu_": "input_scale scale",
    "is_pinned": "device",
    "pin_memory": "device",
    "quantize_per_tensor": "scales tensors zero_points",
    "record_stream": "s",
    "result_type": "scalar scalar1 scalar2",
    "rrelu_": "generator",
    "save": "_disable_byteorder_record",
    "sparse_coo_tensor": "layout",
    "to": "layout pin_memory",
    "tril_indices": "layout pin_memory",
    "triu_indices": "layout pin_memory",
    "view_copy": "dtype",
}


def keywords(function):
    parameters = inspect.signature(function).parameters.values()
    return {x.name for x in parameters if x.kind in (x.POSITIONAL_OR_KEYWORD, x.KEYWORD_ONLY)}


def pytorch_keywords(path, name, function):
    if inspect.isfunction(function):
        return keywords(function) - {"self"}
    prefix = f"{path}_" if path in ("fft", "linalg", "special") else ""
    forms, found = getattr(torch.ops.aten, prefix + name, None), set()
    for overload in forms.overloads() if forms else ():
        schema = getattr(forms, overload)._schema
        is_script_only = not torch._C._dispatch_has_kernel(
            f"{schema.name}.{overload}".removesuffix(".default")
        )
        if not is_script_only and not any(each.is_out for each in schema.arguments):
            names = ["input" if each.name == "self" else each.name for each in schema.arguments]
            found.update(set(names[1:]) - {"input"} if path == "Tensor" else names)
    return found


@pytest.mark.parametrize(
    "path", ["", "Tensor", "fft", "linalg", "special", "nn.functional", "nn.init", "nn.utils"]
)
def test_signatures(path):
    ours, theirs = (eval(f"{library}.{path}".rstrip(".")) for library in ("wb", "torch"))
    refused = {}
    for name in dir(ours):
        function = getattr(ours, name, None)
        if name[0] == "_" or not inspect.isfunction(function) or not hasattr(theirs, name):
            continue
        code = inspect.unwrap(function).__code__
        if code.co_flags & inspect.CO_VARKEYWORDS:
            continue
        taken = keywords(function) | LACKING | set(LACKING_IN.get(name, "").split())
        taken |= set(synonyms_for(code)) if hasattr(function, "__wrapped__") else set()
        if code.co_flags & inspect.CO_VARARGS:
            taken.add("tensors")
        if missing := pytorch_keywords(path, name, getattr(theirs, name)) - taken:
            refused[name] = missing
    assert not refused


@pytest.mark.parametrize(
    "call",
    [
        "zeros_like(input=x, pin_memory=False)",
        "full_like(input=x, fill_value=2)",
        "real(input=x)",
        "bucketize(input=x, boundaries=x[0])",
        "gradient(input=x, axis=1)",
        "fill(input=x, value=3)",
        "logsumexp(x, axis=0, keepdims=True)",
        "argmax(a=x, axis=1)",
        "cat([x, x], axis=1)",
        "add(x1=x, x2=x)",
        "hsplit(x, sections=2)",
        "tensor_split(x, indices=[1], axis=1)",
        "split(tensor=x, split_size_or_sections=1)",
        "isin(element=1, test_elements=x)",
        "linalg.vector_norm(input=x)",
        "Tensor.sum_to_size(x, size=(1, 2))",
    ],
)
def test_calls(call):
    ours, theirs = (
        eval(f"library.{call}", {"library": each, "x": each.tensor([[1.0, 2], [4, 8]])})
        for each in (wb, torch)
    )
    pairs = zip(ours, theirs, strict=True) if isinstance(theirs, tuple) else [(ours, theirs)]
    for mine, other in pairs:
        wb.testing.assert_close(mine, wb.tensor(other.numpy()))


def test_an_argument_under_two_names_is_refused():
    x = wb.ones(2, 2)
    for call in (
        lambda: x.logsumexp(dim=0, axis=1),
        lambda: x.logsumexp(0, axis=1),
        lambda: wb.ones_like(x, input=x),
    ):
        with pytest.raises(TypeError, match="multiple values"):
            call()
