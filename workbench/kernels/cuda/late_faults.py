"""Stop before a fault that is still in a GPU's queue can change a tensor that outlives it.

A kernel that meets a bad index goes on with index 0. So the host waits for such kernels before it
queues a write that would keep their results: to gradients, to parameters, or through an index.
"""

from __future__ import annotations

from workbench.kernels import recording
from workbench.kernels.backend import Launch
from workbench.kernels.cuda import devices
from workbench.kernels.work import OpaqueWork


def take_late_fault() -> Exception | None:
    return next(filter(None, (gpu.take_fault() for gpu in list(devices.opened.values()))), None)


def raise_late_fault() -> None:
    """For kernels that are queued already. A compiled program has `CHECK` among its launches."""
    is_due = devices.opened and not (recording.current() or recording.Recorder).puts_off_faults
    if is_due and (error := take_late_fault()):
        raise error


def _status() -> int:
    return max((gpu.fault_status() for gpu in list(devices.opened.values())), default=0)


# It fails if any GPU has a fault to raise, and leaves the fault for `take_late_fault`.
CHECK = Launch(_status, OpaqueWork("check", (), can_fail=True))
