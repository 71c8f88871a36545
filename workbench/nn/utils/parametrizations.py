"""Ready-made parametrizations: orthogonal weights, and weights of a controlled norm."""

from __future__ import annotations

import functools
from typing import Any

from workbench import linalg
from workbench.core.grad_mode import no_grad
from workbench.nn.arguments import check_choice, narrowed, widened
from workbench.nn.functional import normalize, pad
from workbench.nn.modules.conv import _ConvTranspose
from workbench.nn.modules.module import Module
from workbench.nn.utils.parametrize import Layer, register_parametrization
from workbench.nn.utils.reparametrizing import WeightNorm
from workbench.ops.linear.factorizations import geqrf
from workbench.ops.shapes.concatenation import cat
from workbench.ops.tensors.factories import eye
from workbench.spec.limits import finfo
from workbench.tensor import Tensor

__all__ = ["orthogonal", "spectral_norm", "weight_norm"]


def _tensor_of(module: Module, name: str) -> Tensor:
    tensor = getattr(module, name, None)
    if not isinstance(tensor, Tensor):
        raise ValueError(f"{type(module).__name__} has no parameter or buffer {name!r}")
    return tensor


def _identity(size: int, like: Tensor) -> Tensor:
    return eye(size, dtype=like.dtype, device=like.device)


class _Orthogonal(Module):
    """Maps the lower triangle of a tall matrix to orthonormal columns, which `base` then turns."""

    def __init__(self, weight: Tensor, orthogonal_map: str, use_trivialization: bool) -> None:
        super().__init__()
        self.shape, self.orthogonal_map = weight.shape, orthogonal_map
        self.use_trivialization = use_trivialization
        self.register_buffer("base", None)

    def _tall(self, matrix: Tensor) -> Tensor:
        return matrix.mT if self.shape[-2] < self.shape[-1] else matrix

    def forward(self, X: Tensor) -> Tensor:
        tall = self._tall(X)
        rows, columns = tall.shape[-2:]
        if self.orthogonal_map == "householder":
            normals = tall.tril(-1)
            result = linalg.householder_product(normals, 2 / (1 + normals.square().sum(-2)))
            result = result * tall.diagonal(0, -2, -1).int().unsqueeze(-2)  # The columns' signs.
        else:
            lower = pad(tall.tril(), (0, rows - columns))
            skew = lower - lower.mH
            if self.orthogonal_map == "cayley":
                result = linalg.solve(_identity(rows, X) - skew / 2, _identity(rows, X) + skew / 2)
            else:
                result = linalg.matrix_exp(skew)
            result = result[..., :columns]
        return self._tall(result if self.base is None else self.base @ result)

    def right_inverse(self, Q: Tensor) -> Tensor:
        if Q.shape != self.shape:
            raise ValueError(f"Expected a matrix of shape {list(self.shape)}, got {Q._spec}")
        tall = self._tall(Q)
        rows, columns = tall.shape[-2:]
        if not self.use_trivialization:
            if self.orthogonal_map != "householder":
                raise NotImplementedError(f"assigning with {self.orthogonal_map} needs a base")
            normals, factors = geqrf(tall)
            signs = normals.diagonal(0, -2, -1)
            signs.copy_(signs.sign().where(factors != 0, -signs.sign()))
            return self._tall(normals)
        if rows > columns:  # Any other columns will do to complete the basis.
            tall = cat([tall, tall.new_empty((*tall.shape[:-1], rows - columns)).normal_()], -1)
        error = (tall.mH @ tall - _identity(rows, Q)).abs().max()
        if error.is_meta or error > 10 * rows * finfo(Q.dtype).eps:
            tall, upper = linalg.qr(tall)
            signs = upper.diagonal(0, -2, -1).sgn()
            tall = tall * signs.where(signs != 0, 1).unsqueeze(-2)
        self.base: Tensor | None = tall.clone()
        start = Q.new_zeros(Q.shape)  # Which every map sends to the identity.
        start.diagonal(0, -2, -1).fill_(-1)
        return start


def orthogonal(
    module: Layer,
    name: str = "weight",
    orthogonal_map: str | None = None,
    *,
    use_trivialization: bool = True,
) -> Layer:
    """Keep a matrix's columns orthonormal, or its rows if it is wide.

    `orthogonal_map` is "matrix_exp", "cayley" or "householder".
    """
    weight = _tensor_of(module, name)
    if weight.ndim < 2:
        raise ValueError(f"Expected a matrix or batch of matrices, got {weight._spec}")
    if orthogonal_map is None:
        is_square = weight.shape[-2] == weight.shape[-1]
        orthogonal_map = "matrix_exp" if is_square or weight.is_complex() else "householder"
    check_choice(orthogonal_map, ("matrix_exp", "cayley", "householder"), "orthogonal_map")
    if orthogonal_map == "householder" and weight.is_complex():
        raise ValueError("The householder parametrization does not support complex tensors.")
    mapping = _Orthogonal(weight, orthogonal_map, use_trivialization)
    return register_parametrization(module, name, mapping, unsafe=True)


class _WeightNorm(Module):
    def __init__(self, dim: int | None = 0) -> None:
        super().__init__()
        self.dim = -1 if dim is None else dim

    def _length(self, weight: Tensor) -> Tensor:
        return WeightNorm("weight", self.dim).length(weight)

    def forward(self, weight_g: Tensor, weight_v: Tensor) -> Tensor:
        wide = widened(weight_v)
        return narrowed(wide * (weight_g / self._length(wide)), weight_v, weight_g)

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return self._length(weight), weight


def _rename_older_keys(name: str, module: Module, state: Any, prefix: str, *rest: Any) -> None:
    """Checkpoints of `nn.utils.weight_norm` load too."""
    for old, new in (("g", "original0"), ("v", "original1")):
        if f"{prefix}{name}_{old}" in state:
            state[f"{prefix}parametrizations.{name}.{new}"] = state.pop(f"{prefix}{name}_{old}")


def weight_norm(module: Layer, name: str = "weight", dim: int | None = 0) -> Layer:
    """Learn a weight as a length, `original0`, for each index along `dim`, and a direction."""
    register_parametrization(module, name, _WeightNorm(dim), unsafe=True)
    module.register_load_state_dict_pre_hook(functools.partial(_rename_older_keys, name))
    return module


class _SpectralNorm(Module):
    _u: Tensor
    _v: Tensor

    def __init__(self, weight: Tensor, n_power_iterations: int, dim: int, eps: float) -> None:
        super().__init__()
        if n_power_iterations <= 0:
            raise ValueError(f"n_power_iterations must be positive, got {n_power_iterations}")
        self.dim, self.n_power_iterations, self.eps = weight._spec.dim(dim), n_power_iterations, eps
        if weight.ndim > 1:
            matrix = self._matrix(weight)
            for name, size in zip(("_u", "_v"), matrix.shape, strict=True):
                self.register_buffer(name, self._unit(matrix.new_empty(size).normal_()))
            self._iterate(matrix, 15)

    def _unit(self, vector: Tensor) -> Tensor:
        return normalize(vector, dim=0, eps=self.eps)

    def _matrix(self, weight: Tensor) -> Tensor:
        return weight.movedim(self.dim, 0).flatten(1)

    def _iterate(self, matrix: Tensor, count: int) -> None:
        with no_grad():
            for _ in range(count):
                self._u.copy_(self._unit(matrix @ self._v))
                self._v.copy_(self._unit(matrix.mH @ self._u))

    def forward(self, weight: Tensor) -> Tensor:
        if weight.ndim == 1:
            return self._unit(weight)
        matrix = self._matrix(weight)
        self._iterate(matrix, self.n_power_iterations if self.training else 0)
        # Copies, since another call may move the vectors on before this one's backward pass.
        return weight / self._u.clone().vdot(matrix @ self._v.clone())

    def right_inverse(self, value: Tensor) -> Tensor:
        return value


def spectral_norm(
    module: Layer,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> Layer:
    """Divide a weight by its largest singular value. Each read in training refines the estimate."""
    dim = int(isinstance(module, _ConvTranspose)) if dim is None else dim
    scaling = _SpectralNorm(_tensor_of(module, name), n_power_iterations, dim, eps)
    return register_parametrization(module, name, scaling)
