"""One sample, run in one library."""

import numpy as np
import torch

from support.opinfo import determined, entries
from support.opinfo.comparison import Mismatch, compare_forms, compare_values, is_tensor, leaves
from support.opinfo.conversion import Converter, short_name, to_numpy


class NoOracle(Exception):
    """PyTorch itself cannot do this, so there is nothing to compare."""


class Call:
    """A fresh copy of a sample's arguments, which an op is free to write into."""

    def __init__(self, entry, sample, library, **options):
        self.entry, self.sample, self.library = entry, sample, library
        self.convert = Converter(library, **options)
        self.args = self.convert((sample.input, *sample.args))
        self.kwargs = self.convert(sample.kwargs)
        self.result, self.is_random = None, False

    def replace(self, tensors):
        """Take these in the place of `convert.tensors`."""
        self.convert._tensors = dict(zip(self.convert._tensors, tensors, strict=True))
        self.args = self.convert((self.sample.input, *self.sample.args))
        self.kwargs = self.convert(self.sample.kwargs)
        return self

    def run(self, function=None, **more):
        function = function or entries.function(self.entry, self.library)
        before = torch.get_rng_state()
        self.result = function(*self.args, **self.kwargs, **more)
        self.is_random = not torch.equal(before, torch.get_rng_state())
        return self

    def determined(self):
        restate = determined.RESTATEMENTS.get(self.entry.name)
        return restate(self, self.result) if restate else self.result

    def gradients(self, differentiable):
        """The gradient of each input, for fixed random weights on the chosen results."""
        outputs = [leaves(self.determined())[index] for index in differentiable]
        outputs = [each.to_dense() if getattr(each, "is_sparse", 0) else each for each in outputs]
        if not all(each.requires_grad for each in outputs):
            raise Mismatch("a result does not require grad, and PyTorch's does")
        inputs = [each for each in self.convert.tensors if each.requires_grad]
        if not inputs or not outputs:
            return []
        random = np.random.default_rng(0)
        weights = [self._weights(output, random) for output in outputs]
        found = self.library.autograd.grad(outputs, inputs, weights, allow_unused=True)
        return [
            self.library.zeros(tuple(input.shape), dtype=input.dtype) if grad is None else grad
            for input, grad in zip(inputs, found, strict=True)
        ]

    def _weights(self, output, random):
        # Sixteenths are exact in every dtype.
        real, imaginary = random.integers(-24, 25, (2, *output.shape)) / 16
        values = real + 1j * imaginary if output.dtype.is_complex else real
        dtype = getattr(self.library, short_name(output.dtype))
        return self.library.tensor(np.asarray(values), dtype=dtype)


def ask_pytorch(question):
    try:
        return question()
    except Exception as error:
        raise NoOracle(str(error)) from error


def precisely(theirs, question):
    """A function that puts `question` to PyTorch in float64, giving None if it has no answer."""

    def answer():
        try:
            return question(Call(theirs.entry, theirs.sample, torch, widen=True))
        except (RuntimeError, TypeError):
            return None

    return answer


def is_elementwise(entry):
    return type(entry).__name__ in ("UnaryUfuncInfo", "BinaryUfuncInfo")


def compare_results(ours, theirs, function=None):
    compare_forms(ours.result, theirs.result)
    name = theirs.entry.name
    if name in determined.UNINITIALISED:
        return
    if name in determined.NAN_FOR_ZERO:
        is_vanishing = theirs.result.isnan() & torch.tensor(to_numpy(ours.result) == 0)
        theirs.result = theirs.result.masked_fill(is_vanishing, 0)
    if not theirs.is_random:
        precise = precisely(theirs, lambda call: call.run(function).determined())
        elementwise = is_elementwise(theirs.entry)
        compare_values(ours.determined(), theirs.determined(), precise, elementwise=elementwise)
        return
    untouched = Call(theirs.entry, theirs.sample, torch)
    for mine, other in zip(leaves(ours.result), leaves(theirs.result), strict=True):
        if is_tensor(other):
            values = to_numpy(mine)
            possible = np.isfinite(values) | ~np.isfinite(to_numpy(other))
            if name in determined.RANGES:
                possible &= determined.RANGES[name](untouched, values)
            if not possible.all():
                raise Mismatch(f"{values[~possible].flat[0]} is outside the possible range")
