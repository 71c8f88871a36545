"""What a script can ask about a tensor, a device or the state of the library."""

from __future__ import annotations

from operator import attrgetter

from workbench import autograd
from workbench.core import generator, grad_mode
from workbench.jit.operators.operator_registry import define
from workbench.spec import devices, shapes

for _result, _names in {
    "bool": "is_cpu is_cuda is_meta is_sparse is_sparse_csr is_quantized requires_grad",
    "int": "itemsize nbytes",
    "Device": "device",
    "ScalarType": "dtype",
    "Layout": "layout",
    "Tensor": "data",
    "Tensor?": "grad",
}.items():
    for _name in _names.split():
        define(f"prim::{_name}", attrgetter(_name), f"(Tensor a) -> {_result}")
for _name in ("nested", "mkldnn", "mps", "xpu", "xla", "mtia", "ipu", "vulkan"):
    define(f"prim::is_{_name}", lambda tensor: False, "(Tensor a) -> bool")
define("prim::type", attrgetter("type"), "(Device self) -> str")
define("prim::index", attrgetter("index"), "(Device self) -> int?")
define("device", devices.device, "(str a) -> Device", "(str type, int index) -> Device")
define("qscheme", lambda tensor: tensor.qscheme(), "(Tensor self) -> QScheme")
define("tolist", lambda tensor: tensor.tolist(), "(Tensor self) -> Unknown")
define(
    "broadcast_shapes",
    lambda *sizes: shapes.broadcast(map(tuple, sizes)),
    *(f"({', '.join(f'int[] {name}' for name in 'abcd'[:n])}) -> int[]" for n in range(1, 5)),
)
define(
    "_infer_size",
    lambda a, b: shapes.broadcast([tuple(a), tuple(b)]),
    "(int[] a, int[] b) -> int[]",
)

define("is_grad_enabled", grad_mode.is_grad_enabled, "() -> bool")
define("is_scripting", lambda: True, "() -> bool")
define(
    "is_autocast_enabled is_autocast_cpu_enabled _get_tracing_state", lambda: False, "() -> bool"
)
define("has_torch_function", lambda *values: False, "(...) -> bool")


def _set_grad_enabled(enabled: bool) -> None:
    grad_mode.set_grad_enabled(enabled)


def _manual_seed(seed: int) -> None:
    generator.manual_seed(seed)


define("set_grad_enabled", _set_grad_enabled, "(bool val) -> ()")
define("manual_seed", _manual_seed, "(int seed) -> ()")
define(
    "grad",
    lambda outputs, inputs, seeds, retain, create, unused: autograd.grad(
        outputs, inputs, seeds, retain, create, allow_unused=unused
    ),
    "(Tensor[] outputs, Tensor[] inputs, Tensor?[]? grad_outputs=None, bool? retain_graph=None, "
    "bool create_graph=False, bool allow_unused=False) -> Tensor?[]",
)
