"""The mock driver's streams, captures and graphs, by the rules in cuda.h and NVIDIA's guides.

Where they leave a choice, it takes the awkward one: nodes that are not ordered run last to first,
and a product of misaligned matrices takes one node more than an aligned one.
"""

import itertools
import threading
from ctypes import c_uint, c_void_p
from types import SimpleNamespace

LEGACY, NON_BLOCKING, RELAXED = 1, 1, 2
INVALID_VALUE, CAPTURE_UNSUPPORTED, CAPTURE_INVALIDATED, CAPTURE_IMPLICIT = 1, 900, 901, 906


def _in_order(graph):
    """A graph's work, in an order that its edges allow."""
    done, work = set(), []
    while len(done) < len(graph):
        handle = max(x for x, node in graph.items() if x not in done and node.after <= done)
        done.add(handle)
        work += graph[handle].work
    return work


class MockGraphs:
    """A graph maps handles to nodes, which have a `kind`, `work`, and nodes they come `after`."""

    def __init__(self):
        self.streams, self.graphs, self.executables = {}, {}, {}
        self.handles = itertools.count(1 << 42)

    def _new(self, place, table, value):
        handle = c_void_p.from_address(place).value = next(self.handles)
        table[handle] = value

    def _captures(self):
        return [x for x in self.streams.values() if x.capture and x.device == self.thread.device]

    def _forbidden(self, streams, status=CAPTURE_UNSUPPORTED):
        """An invalid call also spoils the captures that forbid it."""
        for stream in streams:
            stream.capture.is_valid = False
        return status if streams else 0

    def _refusal(self, name):
        """The status of a call that a capture in progress forbids, or 0."""
        if name == "cuCtxSynchronize":
            return self._forbidden(self._captures())
        if name in ("cuMemAlloc_v2", "cuMemFree_v2", "cublasCreate_v2"):
            return self._forbidden([x for x in self._captures() if x.capture.mode != RELAXED])
        if name.startswith(("cuMemcpy", "cuLaunch", "cuGraphLaunch", "cuEventRecord")):
            blocking = [x for x in self._captures() if x.flags != NON_BLOCKING]
            return self._forbidden(blocking, CAPTURE_IMPLICIT)
        return 0

    def _capture(self, stream, *nodes):
        capture = self.streams[stream].capture
        assert capture, "work was queued on a stream that nothing is ordered with"
        for kind, work in nodes:
            after = set(list(capture.graph)[-1:])
            capture.graph[next(self.handles)] = SimpleNamespace(kind=kind, work=work, after=after)
        return capture.is_valid

    def cuStreamCreate(self, stream, flags):
        assert flags in (0, NON_BLOCKING)
        made = SimpleNamespace(flags=flags, device=self.thread.device, capture=None)
        self._new(stream, self.streams, made)

    def cuStreamBeginCapture_v2(self, stream, mode):
        assert stream not in (None, LEGACY), "the default stream cannot be captured"
        assert mode in (0, 1, RELAXED) and not self.streams[stream].capture
        assert self.streams[stream].device == self.thread.device
        self.streams[stream].capture = SimpleNamespace(
            mode=mode, graph={}, is_valid=True, thread=threading.get_ident()
        )

    def cuStreamEndCapture(self, stream, graph):
        capture, self.streams[stream].capture = self.streams[stream].capture, None
        assert capture.mode == RELAXED or capture.thread == threading.get_ident()
        if not capture.is_valid:
            c_void_p.from_address(graph).value = None
            return CAPTURE_INVALIDATED
        return self._new(graph, self.graphs, capture.graph)

    def cuGraphCreate(self, graph, flags):
        assert flags == 0
        self._new(graph, self.graphs, {})

    def _kernel_node(self, parameters):
        """Reads `CUDA_KERNEL_NODE_PARAMS_v2` by its offsets. Arguments are copied at once."""
        function, places, extra = (c_void_p.from_address(parameters + n).value for n in (0, 40, 48))
        *sizes, shared_bytes = (c_uint * 7).from_address(parameters + 8)
        launch = self._kernel(function, tuple(sizes), shared_bytes, places, extra)
        return SimpleNamespace(kind=("kernel", self.thread.device), work=[launch])

    def _child_node(self, child):
        """A copy, whose `kind` is the topology that an update must keep."""
        kinds = tuple(node.kind for node in self.graphs[child].values())
        return SimpleNamespace(kind=kinds, work=_in_order(self.graphs[child]))

    def _add(self, place, graph, dependencies, count, node):
        node.after = set((c_void_p * count).from_address(dependencies)) if count else set()
        assert len(node.after) == count and node.after <= self.graphs[graph].keys()
        self._new(place, self.graphs[graph], node)

    def cuGraphAddKernelNode_v2(self, place, graph, dependencies, count, parameters):
        self._add(place, graph, dependencies, count, self._kernel_node(parameters))

    def cuGraphAddChildGraphNode(self, place, graph, dependencies, count, child):
        node = self._child_node(child)
        assert "allocation" not in node.kind, "a child graph may not have memory nodes"
        self._add(place, graph, dependencies, count, node)

    def cuGraphInstantiateWithFlags(self, place, graph, flags):
        assert flags == 0
        nodes, device = dict(self.graphs[graph]), self.thread.device
        self._new(place, self.executables, SimpleNamespace(graph=graph, nodes=nodes, device=device))

    def _replace(self, executable, handle, node):
        executable = self.executables[executable]
        assert handle in self.graphs[executable.graph], "the node must still be in its graph"
        if node.kind != executable.nodes[handle].kind:
            return INVALID_VALUE
        node.after = executable.nodes[handle].after
        executable.nodes[handle] = node
        return 0

    def cuGraphExecKernelNodeSetParams_v2(self, executable, handle, parameters):
        assert not self._replace(executable, handle, self._kernel_node(parameters))

    def cuGraphExecChildGraphNodeSetParams(self, executable, handle, child):
        return self._replace(executable, handle, self._child_node(child))

    def cuGraphLaunch(self, executable, stream):
        """What is queued is beyond the reach of later updates, and of destruction."""
        assert (stream, self.executables[executable].device) == (LEGACY, self.thread.device)
        self.queue += _in_order(self.executables[executable].nodes)

    def cuGraphExecDestroy(self, executable):
        del self.executables[executable]

    def cuGraphDestroy(self, graph):
        del self.graphs[graph]
