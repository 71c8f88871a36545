"""The arguments that aten spells differently from the Python API.

Each function has the name of a schema's parameter, and works its value out. Its own parameters
have the names that the Python API uses.
"""

from typing import Any

from workbench.jit.operators.codes import GRID_MODES, GRID_PADDING_MODES
from workbench.jit.operators.namespace import aten
from workbench.nn.arguments import check_choice
from workbench.nn.functional.reducing import REDUCTIONS, chosen_reduction
from workbench.tensor import Tensor

TRANSLATED = {
    *("reduction", "interpolation_mode", "padding_mode", "align_corners", "stride", "output_size"),
    *("train", "cudnn_enabled", "input_lengths", "target_lengths", "tensors", "indexing"),
    "compute_mode",
}
# Parameters of the Python API that change no result.
WITHOUT_EFFECT = {"compute_mode", "non_blocking"}


def code(word: str, choices: Any, argument: str) -> int:
    check_choice(word, choices, argument)
    found = 0
    for index, choice in enumerate(choices):
        found = index if word == choice else found
    return found


def reduction(reduction: str, size_average: bool | None = None, reduce: bool | None = None) -> int:
    return code(chosen_reduction(size_average, reduce, reduction), REDUCTIONS, "reduction")


def interpolation_mode(mode: str) -> int:
    return code(mode, GRID_MODES, "mode")


def padding_mode(padding_mode: str) -> int:
    return code(padding_mode, GRID_PADDING_MODES, "padding_mode")


def align_corners(align_corners: bool | None) -> bool:
    return bool(align_corners)


def stride(stride: Any, kernel_size: Any) -> Any:
    return kernel_size if stride is None else stride


def output_size(input: Tensor, output_size: Any) -> Any:
    """In a tuple of sizes, None keeps the input's."""
    if not isinstance(output_size, tuple):
        return output_size
    dims = len(output_size)
    return [input.size(d - dims) if size is None else size for d, size in enumerate(output_size)]


def train(training: bool) -> bool:
    return training


def cudnn_enabled() -> bool:
    return True


def input_lengths(input_lengths: Any) -> Any:
    return input_lengths if isinstance(input_lengths, Tensor) else aten.tensor(list(input_lengths))


def target_lengths(target_lengths: Any) -> Any:
    return input_lengths(target_lengths)


def tensors(tensors: Any) -> Any:
    """For functions that take several tensors, or one list of them."""
    return tensors[0] if isinstance(tensors[0], (list, tuple)) else tensors


def indexing(indexing: str | None) -> str:
    return "ij" if indexing is None else indexing


def compute_mode() -> int:
    """Distances are always computed exactly."""
    return 2
