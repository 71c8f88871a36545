"""A wrapper that keeps the ranks' copies of a model equal while each trains on its own data."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

from workbench.core.grad_mode import is_grad_enabled
from workbench.distributed.buckets import copy_from_first_rank
from workbench.distributed.collectives import check_has_values, describe
from workbench.distributed.process_group import ProcessGroup, world
from workbench.nn.modules.module import Module
from workbench.nn.parallel.reducer import Reducer, disarm_reducers_of
from workbench.nn.parameter import UninitializedParameter
from workbench.spec import devices
from workbench.spec.devices import DeviceLike
from workbench.tensor import Tensor

__all__ = ["DistributedDataParallel"]

DEFAULT_BUCKET_MB = 25


class DistributedDataParallel(Module):
    """Runs `module`, and averages its gradients over all ranks before `backward()` returns.

    Every rank starts from rank 0's parameters and buffers, so equal optimizer steps keep them
    equal. Buffers are sent again before a forward pass, unless `forward_sync_buffers` is False;
    `broadcast_buffers=False` also leaves them out at the start. Gradients travel in buckets of
    `bucket_cap_mb` MiB. With `device_ids=[device]`, inputs are moved to that device.

    Unused parameters are always handled. So `find_unused_parameters` changes nothing, and nor do
    PyTorch's hints `output_device`, `dim`, `check_reduction`, `gradient_as_bucket_view` and
    `static_graph`.
    """

    _count = 0  # Wrappers are numbered, so that ranks can tell that they mean the same one.

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[DeviceLike] | None = None,
        output_device: DeviceLike | None = None,
        dim: int = 0,
        broadcast_buffers: bool | None = None,
        init_sync: bool = True,
        process_group: ProcessGroup | None = None,
        bucket_cap_mb: float | None = None,
        find_unused_parameters: bool = False,
        check_reduction: bool = False,
        gradient_as_bucket_view: bool = False,
        static_graph: bool = False,
        *,
        forward_sync_buffers: bool | None = None,
    ) -> None:
        super().__init__()
        ranks = world(process_group)
        if not isinstance(module, Module):
            raise TypeError(f"module must be an nn.Module, not {type(module).__name__}")
        bucket_cap_mb = DEFAULT_BUCKET_MB if bucket_cap_mb is None else bucket_cap_mb
        if not 0 <= bucket_cap_mb < math.inf:
            raise ValueError(f"bucket_cap_mb must be finite and not negative, got {bucket_cap_mb}")
        self.module = module
        self.device_ids = device_ids
        self.find_unused_parameters = find_unused_parameters
        self.bucket_bytes_cap = int(bucket_cap_mb * 2**20)
        starts_with_buffers = forward_sync_buffers is not None or broadcast_buffers is not False
        self.forward_sync_buffers = (
            starts_with_buffers if forward_sync_buffers is None else forward_sync_buffers
        )
        self.require_backward_grad_sync = self.require_forward_param_sync = True
        _check_trainable(module)
        self._input_device = _input_device(module, device_ids)

        call = "DistributedDataParallel()"
        settings = f"{self.bucket_bytes_cap} bytes a bucket, {init_sync=}"
        with ranks.rendezvous(f"{call} with {settings}", DistributedDataParallel._count) as counts:
            self._number = DistributedDataParallel._count = max(counts) + 1
        if init_sync:
            _check_same(ranks.share_objects(call, _contents(module, starts_with_buffers)))
            tensors = [*module.parameters(), *(module.buffers() if starts_with_buffers else ())]
            copy_from_first_rank(tensors, ranks, call, self.bucket_bytes_cap)
        disarm_reducers_of(list(module.parameters()))
        self._reducer = Reducer(self._number, self.bucket_bytes_cap)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Call the wrapped module."""
        # Sending only after a training pass lets ranks evaluate different numbers of batches.
        if self.forward_sync_buffers and self.require_forward_param_sync:
            self._send_buffers()
        if self._input_device is not None:
            args, kwargs = _moved((args, kwargs), self._input_device)
        is_training = is_grad_enabled()
        if is_training:
            world().prevent_replay()
            self._reducer.is_armed = False
            self._reducer.watch(list(self.module.parameters()))
        outputs = self.module(*args, **kwargs)
        self.require_forward_param_sync = is_training and self.require_backward_grad_sync
        if self.require_forward_param_sync:
            self._reducer.expect_backward(outputs)
        return outputs

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """Let the gradients of forward passes made in this block add up on their own rank.

        The next ordinary forward and backward pass averages the total.
        """
        before, self.require_backward_grad_sync = self.require_backward_grad_sync, False
        try:
            yield
        finally:
            self.require_backward_grad_sync = before

    def _send_buffers(self) -> None:
        buffers = list(self.module.buffers())
        if buffers and world().size() > 1:
            call = f"forward() of DistributedDataParallel number {self._number}"
            copy_from_first_rank(buffers, world(), call, self.bucket_bytes_cap)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_reducer"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._reducer = Reducer(state["_number"], state["bucket_bytes_cap"])


def _check_trainable(module: Module) -> None:
    for name, tensor in [*module.named_parameters(), *module.named_buffers()]:
        if isinstance(tensor, UninitializedParameter):
            raise RuntimeError(
                f"{name} is uninitialized: call the model on an input before wrapping it in "
                "DistributedDataParallel"
            )
        check_has_values(tensor, f"DistributedDataParallel ({name})")
    if not any(parameter.requires_grad for parameter in module.parameters()):
        raise RuntimeError(
            "DistributedDataParallel is not needed when a module doesn't have any parameter that "
            "requires a gradient"
        )


def _input_device(module: Module, device_ids: Sequence[DeviceLike] | None) -> devices.device | None:
    if not device_ids:
        return None
    places = {parameter.device for parameter in module.parameters()}
    if len(device_ids) > 1 or len(places) > 1 or not _is_meant(device_ids[0], *places):
        raise ValueError(
            f"device_ids must be None or hold the module's one device, but got {device_ids} for "
            f"a module on {', '.join(sorted(map(str, places)))}"
        )
    return places.pop()


def _is_meant(given: DeviceLike, place: devices.device) -> bool:
    named = devices.device("cuda", given) if isinstance(given, int) else devices.device(given)
    return named.type == place.type and named.index in (None, place.index)


def _contents(module: Module, with_buffers: bool) -> list[str]:
    """One line for each thing that must be the same on every rank."""
    lines = [
        f"{'' if parameter.requires_grad else 'frozen '}parameter {name}: {describe(parameter)}"
        for name, parameter in module.named_parameters()
    ]
    if with_buffers:
        lines += [f"buffer {name}: {describe(buffer)}" for name, buffer in module.named_buffers()]
    layers = list(module.named_modules())[1:]
    return lines + [f"layer {name}: {type(layer).__name__}" for name, layer in layers]


def _check_same(contents: list[list[str]]) -> None:
    for rank, lines in enumerate(contents):
        for first, other in itertools.zip_longest(contents[0], lines, fillvalue="nothing more"):
            if first != other:
                raise RuntimeError(
                    "DistributedDataParallel needs the same model on every rank, but where rank 0 "
                    f"has {first}, rank {rank} has {other}"
                )


def _moved(value: Any, place: devices.device) -> Any:
    if isinstance(value, Tensor):
        return value.to(place)
    if type(value) is dict:
        return {key: _moved(item, place) for key, item in value.items()}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return type(value)(*(_moved(item, place) for item in value))
    if type(value) in (list, tuple):
        return type(value)(_moved(item, place) for item in value)
    return value
