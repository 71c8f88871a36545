"""What kernels and views are called in a function's text: TensorFlow's name, where it has one."""

from __future__ import annotations

import re
from typing import Any

from workbench.compiler.tape import Region
from workbench.kernels.geometry import Contraction
from workbench.kernels.work import LoopWork, OpaqueWork, ProductWork
from workbench.lazy.attributes import Shape
from workbench.lazy.history import Entry
from workbench.spec import strides as stride_rules
from workbench.spec.spec import Spec

Attributes = dict[str, Any]


def _table(text: str) -> dict[str, str]:
    return dict(pair.split("=") for pair in text.split())


# Any other name just loses its underscores: `log_softmax` is `LogSoftmax`.
_NAMES = _table("""
    add=AddV2 rsub=Sub div=RealDiv floor_divide=FloorDiv remainder=FloorMod fmod=TruncateMod
    eq=Equal ne=NotEqual lt=Less le=LessEqual gt=Greater ge=GreaterEqual where=SelectV2
    clamp=ClipByValue clamp_min=Maximum clamp_max=Minimum bitwise_not=Invert sgn=Sign
    bitwise_left_shift=LeftShift bitwise_right_shift=RightShift isnan=IsNan isinf=IsInf
    isfinite=IsFinite nextafter=NextAfter amax=Max amin=Min argmax=ArgMax argmin=ArgMin
    logcumsumexp=CumulativeLogsumexp uniform=RandomUniform normal=RandomNormal
    index=CheckIndex inv_ex=MatrixInverse det=MatrixDeterminant slogdet=LogMatrixDeterminant
    solve_ex=MatrixSolve solve_triangular=MatrixTriangularSolve lstsq=MatrixSolveLs
    matrix_exp=MatrixExponential cholesky_ex=Cholesky eigh=SelfAdjointEigV2 lu_factor_ex=Lu
    fft_c2c=FFT ifft=IFFT fft_r2c=RFFT fft_c2r=IRFFT avg_pool2d=AvgPool avg_pool3d=AvgPool3D
""")
_OUTPUT_NAMES = {
    **dict.fromkeys(
        """AddV2 Add Sub Mul RealDiv FloorDiv FloorMod TruncateDiv TruncateMod Pow Maximum Minimum
        Equal NotEqual Less LessEqual Greater GreaterEqual LogicalAnd LogicalOr BitwiseAnd Atan2
        BitwiseOr BitwiseXor LeftShift RightShift Igamma Igammac Polygamma ApproximateEqual Xlogy
        TanhGrad SigmoidGrad SqrtGrad RsqrtGrad ReciprocalGrad""".split(),  # noqa: SIM905
        "z",
    ),
    **dict.fromkeys(
        """Abs Neg Sign Exp Expm1 Log Log1p Sqrt Rsqrt Reciprocal Square Sin Cos Tan Asin Acos Atan
        Sinh Cosh Tanh Asinh Acosh Atanh Sigmoid Erf Erfc Erfinv Lgamma Digamma Floor Ceil Round
        IsNan IsInf IsFinite LogicalNot Invert Cast Transpose""".split(),  # noqa: SIM905
        "y",
    ),
    **dict.fromkeys(["Relu", "Elu", "Selu", "LeakyRelu", "Softplus"], "activations"),
    **dict.fromkeys(["Cumsum", "Cumprod", "CumulativeLogsumexp", "Complex"], "out"),
    **_table("AddN=sum MatMul=product Softmax=softmax LogSoftmax=logsoftmax ReluGrad=backprops"),
}


def output_name(kind: str) -> str:
    return _OUTPUT_NAMES.get(kind, "output")


def _kind(name: str) -> str:
    if name.startswith("the gradient of "):
        return _kind(name.removeprefix("the gradient of ")).removesuffix("V2") + "Grad"
    words = re.split(r"[\W_]+", name)
    return _NAMES.get(name) or "".join(word[:1].upper() + word[1:] for word in words) or "Op"


def describe_step(entry: Entry, inputs: list[Spec | None], out: Spec) -> tuple[str, Attributes]:
    """The kind and attributes of a step's node. Among `inputs`, None stands for a number."""
    work, name = entry.step.launch.work, entry.step.name
    specs = [each for each in inputs if each is not None]
    # A comparison is known by the type that it compares.
    is_row_op = isinstance(work, LoopWork) and bool(work.reduced)
    is_like_input = (
        specs and (name.startswith("arg") or out.dtype.name == "bool") and name != "where"
    )
    attributes: Attributes = {"T": specs[0].dtype if is_like_input else out.dtype}
    if isinstance(work, ProductWork) and name == "conv":
        return _convolution(work.contraction, specs, attributes)
    if name in ("matmul", "dot") and _is_matrix_product(specs, out):
        return ("MatMul" if out.ndim == 2 else "BatchMatMulV2"), attributes
    if not isinstance(work, LoopWork):
        if name == "transfer":
            return "Transfer", attributes | {"device": str(out.device)}
        if isinstance(work, OpaqueWork):
            name = "argsort" if name == "sort" else entry.caller or "host_routine"
        return _kind(name), attributes
    if not specs or name in ("uniform", "normal"):
        attributes["shape"] = Shape(out.shape)
    if name == "copy":
        if not specs:
            return "Fill", attributes
        if specs[0].dtype is not out.dtype:
            return "Cast", {"SrcT": specs[0].dtype, "DstT": out.dtype}
        return "Identity", attributes
    if is_row_op and name != "dot":
        assert isinstance(work, LoopWork)
        attributes["axis"] = list(work.reduced)
        if work.program.outputs[0].per_row:
            attributes["keep_dims"] = out.ndim == len(work.shape)
    if name == "add_n":
        attributes["N"] = len(inputs)
    elif name in ("add", "sub") and len(inputs) == 3:
        name += "_scaled"
    elif name == "sort":
        name = "sort_key"
    elif name == "div" and _truncates(work):
        name = "truncate_div"
    return _kind(name), attributes


def _truncates(work: LoopWork) -> bool:
    return work.program.outputs[0].value.op != "div"


def _is_matrix_product(specs: list[Spec], out: Spec) -> bool:
    if len(specs) != 2 or min(each.ndim for each in (*specs, out)) < 2:
        return False
    a, b = (each.shape for each in specs)
    return a[-1] == b[-2] and out.shape[-2:] == (a[-2], b[-1])


def _convolution(work: Contraction, specs: list[Spec], known: Attributes) -> tuple[str, Attributes]:
    steps = specs[0].strides[2:]
    for name, axes in (("strides", work.rows), ("dilations", work.depth)):
        if all(steps) and len(axes) == len(steps) + 1:
            known[name] = [x.strides[0] // step for x, step in zip(axes[1:], steps, strict=True)]
    return f"Conv{len(steps)}D", known | {"groups": work.batch[0].size}


def is_same_layout(a: Spec, b: Spec) -> bool:
    return a.dtype is b.dtype and a.shape == b.shape and _axes(a) == _axes(b)


def squeezed(spec: Spec) -> Spec:
    axes = _axes(spec)
    return spec.with_layout(tuple(axis[0] for axis in axes), tuple(axis[1] for axis in axes))


def _axes(spec: Spec) -> list[tuple[int, int]]:
    return [axis for axis in zip(spec.shape, spec.strides, strict=True) if axis[0] != 1]


def describe_view(base: Spec, view: Region) -> tuple[str, Attributes]:
    """The simplest op that gives `view`, which starts `view.offset` bytes into `base`."""
    spec, offset = view.spec, view.offset // view.spec.dtype.itemsize
    shaped = {"T": spec.dtype, "shape": Shape(spec.shape)}
    if spec.dtype is base.dtype:
        if not offset and (found := _rearrangement(base, spec)):
            return found, shaped if found != "Transpose" else {
                "T": spec.dtype,
                "perm": _permutation(base, spec),
            }
        if bounds := _bounds(base, spec, offset):
            return "StridedSlice", {"T": spec.dtype, **bounds}
    elif not offset and (spec.shape, spec.strides) == (base.shape, base.strides):
        return "Bitcast", {"T": base.dtype, "type": spec.dtype}
    return "AsStrided", {**shaped, "strides": list(spec.strides), "offset": offset}


def _rearrangement(base: Spec, view: Spec) -> str | None:
    if _axes(base) == _axes(view):
        return "Reshape"
    if _permutation(base, view):
        return "Transpose"
    if view.numel == base.numel and base.is_contiguous and view.is_contiguous:
        return "Reshape"
    pairs = zip(base.shape[::-1], view.shape[::-1], strict=False)
    if view.ndim >= base.ndim and all(old in (1, new) for old, new in pairs):
        stretched = view.with_layout(view.shape, base.strides_over(view.shape))
        return "BroadcastTo" if is_same_layout(stretched, view) else None
    return None


def _permutation(base: Spec, view: Spec) -> list[int] | None:
    left, order = dict(enumerate(zip(base.shape, base.strides, strict=True))), []
    for size, stride in zip(view.shape, view.strides, strict=True):
        fits = [dim for dim, axis in left.items() if axis == (size, stride) or size == axis[0] == 1]
        if not fits:
            return None
        order.append(fits[0])
        del left[fits[0]]
    return None if left else order


def _bounds(base: Spec, view: Spec, offset: int) -> Attributes | None:
    """`view` as slices of `base`. The bits of `shrink_axis_mask` mark the indexed dimensions."""
    if not view.numel or stride_rules.may_overlap(base.shape, base.strides):
        return None
    begin = [0] * base.ndim
    for dim in sorted(range(base.ndim), key=lambda dim: -base.strides[dim]):
        if base.shape[dim] > 1:
            begin[dim], offset = divmod(offset, base.strides[dim])
    wanted = list(zip(view.shape, view.strides, strict=True))
    end, steps, mask = [], [], 0
    for dim, (size, stride) in enumerate(zip(base.shape, base.strides, strict=True)):
        count, leap = wanted[0] if wanted else (0, 0)
        step = 1 if count == 1 else leap // stride if stride and leap % stride == 0 else 0
        if count and step > 0 and begin[dim] + (count - 1) * step < size:
            del wanted[0]
        else:
            count, step, mask = 1, 1, mask | 1 << dim
        end.append(begin[dim] + (count - 1) * step + 1)
        steps.append(step)
    if wanted or offset or any(stop > size for stop, size in zip(end, base.shape, strict=True)):
        return None
    found: Attributes = {"begin": begin, "end": end, "strides": steps}
    return found | {"shrink_axis_mask": mask} if mask else found
