"""One of PyTorch's samples of an op, as a small function that both libraries script and trace."""

import io
import linecache
import math
import warnings

import numpy as np
import torch

import workbench as wb
from support.opinfo import entries
from support.opinfo.conversion import Converter, to_numpy


def flat(result):
    if isinstance(result, list | tuple | dict):
        items = result.values() if isinstance(result, dict) else result
        return [leaf for each in items for leaf in flat(each)]
    return [to_numpy(result) if isinstance(result, torch.Tensor | wb.Tensor) else result]


def assert_same(got, wanted, tolerance=1e-4):
    for a, b in zip(flat(got), flat(wanted), strict=True):
        if a is not None or b is not None:
            np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance, strict=True)


def to_workbench(script):
    file = io.BytesIO()
    torch.jit.save(script, file)
    return wb.jit.load(file.getvalue())


def to_pytorch(script):
    file = io.BytesIO()
    wb.jit.save(script, file)
    return torch.jit.load(io.BytesIO(file.getvalue()))


class Call:
    """`source` defines `f`, which takes the sample's tensors and has the rest written in."""

    def __init__(self, entry, sample):
        self.tensors = []
        args = [self._spell(each) for each in (sample.input, *sample.args)]
        args += [f"{key}={self._spell(each)}" for key, each in sample.kwargs.items()]
        is_method = "." not in entry.name and not callable(getattr(torch, entry.name, None))
        callee = f"{args.pop(0)}.{entry.name}" if is_method else f"torch.{entry.name}"
        names = ", ".join(f"t{index}" for index in range(len(self.tensors)))
        self.source = f"def f({names}):\n    return {callee}({', '.join(args)})\n"

    def _spell(self, item):
        if isinstance(item, torch.Tensor):
            self.tensors.append(item.detach())
            return f"t{len(self.tensors) - 1}"
        if isinstance(item, list | tuple):
            inside = "".join(f"{self._spell(each)}, " for each in item)
            return f"[{inside}]" if isinstance(item, list) else f"({inside})"
        if isinstance(item, float) and not math.isfinite(item):
            return f"float('{item}')"
        return repr(str(item) if isinstance(item, torch.device) else item)

    def inputs(self, library):
        library.manual_seed(0)
        return tuple(Converter(library)(self.tensors))

    def function(self, library):
        file = f"<sample {hash(self.source)}>"
        linecache.cache[file] = len(self.source), None, self.source.splitlines(True), file
        namespace = {"torch": library, "__name__": "sample"}
        exec(compile(self.source, file, "exec"), namespace)
        return namespace["f"]

    def run(self, function, library):
        return function(*self.inputs(library))

    def faults(self):
        """For each way through a script that does not give the eager result, the reason."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                eager = {each: self.run(self.function(each), each) for each in (wb, torch)}
            except Exception:
                return {}
            return {way: str(fault) for way, fault in self._faults(eager)}

    def _faults(self, eager):
        makers = {
            "trace": lambda library: library.jit.trace(
                self.function(library), self.inputs(library), check_trace=False
            ),
            "script": lambda library: library.jit.script(self.function(library)),
        }
        for way, make in makers.items():
            try:
                theirs = make(torch)
                assert_same(self.run(theirs, torch), eager[torch])
            except Exception:
                continue  # PyTorch cannot do it either.
            checks = {
                "their": lambda theirs=theirs: (to_workbench(theirs), wb),
                "our": lambda make=make: (make(wb), wb),
                "our saved": lambda make=make: (to_pytorch(make(wb)), torch),
            }
            for whose, check in checks.items():
                try:
                    script, library = check()
                    assert_same(self.run(script, library), eager[library])
                except Exception as fault:
                    yield f"{whose} {way}", fault
                    if whose == "our":
                        break


def calls(name, count):
    """Up to `count` of an entry's samples, spread over all of them."""
    entry = entries.ENTRIES[name]
    dtype = entries.main_dtype(entry)
    if dtype is None or not entries.exists(entry) or "empty" in name or name.startswith("_"):
        return []
    if name == "broadcast_shapes":  # It gives no tensor, so there is nothing to trace.
        return []
    torch.manual_seed(0)
    samples = list(entry.sample_inputs("cpu", dtype))
    return [Call(entry, each) for each in samples[:: -max(1, len(samples) // count)][:count]]
