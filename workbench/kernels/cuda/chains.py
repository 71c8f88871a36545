"""Many launches as one CUDA graph.

A graph has its addresses and numbers built in, and each run may bring others. The pool hands out
the same few blocks in turn, so a chain keeps a graph for each of the last few sets of addresses.
Before a launch it rewrites just the nodes whose arguments differ. A graph owns no tensor's memory.
"""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from workbench.kernels.backend import Call, Launch
from workbench.kernels.chain import run_call
from workbench.kernels.cuda.commands import Commands
from workbench.kernels.cuda.gpu import STREAM, Gpu
from workbench.kernels.cuda.graphs import Graph
from workbench.kernels.cuda.hardware import BoundKernel, Hardware
from workbench.kernels.cuda.libraries import CudaError
from workbench.kernels.work import OpaqueWork

MOST_GRAPHS = 4
_FEWEST_COMMANDS = 3
# Building a graph costs as much as many runs. A chain may do it this often without earning it,
# and after that once for every so many runs.
FREE_BUILDS = 16
RUNS_PER_BUILD = 50


def can_chain(launch: Launch) -> bool:
    """Transfers, host routines and checks for faults are Python code that needs values."""
    work = launch.work
    return not isinstance(work, OpaqueWork) or not work.can_fail


def chain(gpu: Gpu, calls: Sequence[Call]) -> Callable[..., int]:
    def one_by_one(*words: Any) -> int:
        for call in calls:
            run_call(call, *words)
        return 0  # A GPU reports its faults later.

    if not isinstance(gpu, Hardware) or os.environ.get("WORKBENCH_CUDA_GRAPHS") == "0":
        return one_by_one
    commands = Commands(calls)
    return one_by_one if len(commands) < _FEWEST_COMMANDS else Chain(gpu, commands, one_by_one)


class Chain:
    def __init__(self, gpu: Hardware, commands: Commands, one_by_one: Callable[..., int]) -> None:
        self._gpu, self._commands, self._one_by_one = gpu, commands, one_by_one
        self._allocate = gpu.pool.allocator(commands.scratch_bytes)
        self._addresses = sorted(commands.addresses)
        self._numbers = sorted(commands.users.keys() - commands.addresses)
        self._users = [commands.users[index] for index in self._addresses + self._numbers]
        self._can_fail = any(
            isinstance(target, BoundKernel) and target.can_fail for target, _ in commands
        )
        # By their addresses: graphs, with the numbers that they hold. The one last used is last.
        self.graphs: dict[tuple[int, ...], tuple[Graph, tuple[str, ...]]] = {}
        self._runs = self._builds = 0
        self._has_failed = False
        with gpu.launching:
            gpu.chains.add(self)

    def __call__(self, *words: Any) -> int:
        self._runs += 1
        # The first run lets the driver and cuBLAS load their code, and it may be the only one.
        if self._runs == 1 or self._has_failed or not self._launch(words):
            self._one_by_one(*words)
        return 0

    def _launch(self, words: Sequence[Any]) -> bool:
        """Queue all the work and return True, or none of it."""
        gpu, scratch = self._gpu, self._allocate()
        with gpu.launching:
            try:
                graph = self._graph_for((*words, scratch.address))
            except CudaError as error:
                self._has_failed = True
                self.graphs.clear()
                message = f"a CUDA graph could not be built, so its kernels run one by one: {error}"
                warnings.warn(message, RuntimeWarning, stacklevel=1)
                return False
            if graph is None:
                return False
            # No falling back from here on: after an error, some of the work might run twice.
            gpu.queue("launch a graph", gpu.driver.cuGraphLaunch, graph.executable, STREAM)
            if self._can_fail:
                gpu.may_have_faulted = True
        return True

    def _graph_for(self, words: Sequence[Any]) -> Graph | None:
        addresses = tuple([words[index] for index in self._addresses])
        # As text, because 0.0 equals -0.0 and NaN equals nothing.
        numbers = tuple([repr(words[index]) for index in self._numbers])
        graph = None
        if addresses in self.graphs or len(self.graphs) >= MOST_GRAPHS:
            old = addresses if addresses in self.graphs else next(iter(self.graphs))
            # It is off the list while it changes, so that no half-changed graph is ever used.
            graph, old_numbers = self.graphs.pop(old)
            pairs = zip(self._users, old + old_numbers, addresses + numbers, strict=True)
            stale = {position for users, was, now in pairs if was != now for position in users}
            try:
                if stale:
                    graph.update(sorted(stale), words)
            except CudaError:  # For memory that is aligned otherwise, cuBLAS may use more kernels.
                graph = None
        if graph is None:
            if self._builds >= FREE_BUILDS + self._runs // RUNS_PER_BUILD:
                return None
            self._builds = max(self._builds, self._runs // RUNS_PER_BUILD) + 1
            graph = Graph(self._gpu, self._commands, words)
        self.graphs[addresses] = graph, numbers
        return graph
