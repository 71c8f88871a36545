"""A list of commands as a CUDA graph: a row of nodes that the driver queues in one call.

A kernel is added as a node directly. What cuBLAS launches is its own affair, so a product is
*captured* from a stream on which nothing ever runs, and added as a graph within the graph.
"""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Iterable, Iterator, Sequence
from ctypes import byref, c_void_p
from typing import Any

from workbench.kernels.cuda.commands import Command
from workbench.kernels.cuda.hardware import BoundKernel, Hardware
from workbench.kernels.cuda.libraries import CudaError

# From cuda.h. A stricter mode would make other libraries' allocations fail during a capture.
CAPTURE_RELAXED = 2


class Graph:
    """Its user holds `gpu.launching`, because the driver's graphs are not safe among threads."""

    def __init__(self, gpu: Hardware, commands: Sequence[Command], words: Sequence[Any]) -> None:
        self._gpu, self._commands = gpu, commands
        # Updates name their nodes in the definition, so it must live as long as the executable.
        definition, self.executable = c_void_p(), c_void_p()
        self._nodes: list[c_void_p] = []
        driver = gpu.driver
        weakref.finalize(self, _destroy, driver, definition, self.executable).atexit = False
        driver.cuGraphCreate(byref(definition), 0)
        for command in commands:
            node = c_void_p()
            after = (byref(self._nodes[-1]), 1) if self._nodes else (None, 0)
            if isinstance(command.target, BoundKernel):
                parameters = _kernel_node(command, words)
                driver.cuGraphAddKernelNode_v2(byref(node), definition, *after, parameters)
            else:
                with _captured(gpu, command, words) as child:
                    driver.cuGraphAddChildGraphNode(byref(node), definition, *after, child)
            self._nodes.append(node)
        driver.cuGraphInstantiateWithFlags(byref(self.executable), definition, 0)

    def update(self, positions: Iterable[int], words: Sequence[Any]) -> None:
        """Give some commands new arguments. Launches that are already queued keep the old ones."""
        driver = self._gpu.driver
        for position in positions:
            command, node = self._commands[position], self._nodes[position]
            if isinstance(command.target, BoundKernel):
                parameters = _kernel_node(command, words)
                driver.cuGraphExecKernelNodeSetParams_v2(self.executable, node, parameters)
            else:
                with _captured(self._gpu, command, words) as child:
                    driver.cuGraphExecChildGraphNodeSetParams(self.executable, node, child)


def _kernel_node(command: Command, words: Sequence[Any]) -> Any:
    command.target.fill(command.values(words))
    return byref(command.target.node)


@contextlib.contextmanager
def _captured(gpu: Hardware, command: Command, words: Sequence[Any]) -> Iterator[c_void_p]:
    """A graph of one product, for the length of a block. The driver copies what it is shown."""
    stream, handle = gpu.capture_tools
    arguments = command.target.arguments(stream, handle, *command.values(words))
    driver, child = gpu.driver, c_void_p()
    try:
        with gpu.capturing:
            try:
                driver.cuStreamBeginCapture_v2(stream, CAPTURE_RELAXED)
                # No retry if memory is short: making room waits, and a capture forbids that.
                command.target.function(*arguments)
            finally:
                driver.cuStreamEndCapture(stream, byref(child))
        yield child
    finally:
        if child:
            driver.cuGraphDestroy(child)


def _destroy(driver: Any, definition: c_void_p, executable: c_void_p) -> None:
    """The driver lets queued launches finish first. This fails only if the context is lost."""
    with contextlib.suppress(CudaError):
        if executable:
            driver.cuGraphExecDestroy(executable)
        if definition:
            driver.cuGraphDestroy(definition)
