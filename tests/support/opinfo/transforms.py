"""OpInfo's samples under `vmap` and in forward mode. As a script it prints the counts.

PYTHONPATH=tests python -m support.opinfo.transforms ['linalg.*' ...]
"""

import collections
import contextlib
import copy
import fnmatch
import random
import sys
import warnings

import numpy as np
import torch

import workbench as wb
from support.opinfo import determined, entries, matrix, record
from support.opinfo.calls import Call, NoOracle, ask_pytorch, compare_results, precisely
from support.opinfo.comparison import Mismatch, compare_values, is_tensor, leaves
from support.opinfo.conversion import short_name

# These have a derivative only along the symmetric matrices.
_SYMMETRIC = {"cholesky", "linalg.cholesky", "linalg.cholesky_ex", "linalg.eigh"}
_SYMMETRIC |= {"linalg.eigvalsh", "linalg.pinv.hermitian"}
# PyTorch's tangents of these disagree with its own gradients: the first lets the unused triangle
# count, and the others give zeros.
_FORWARD_IS_WRONG = {"triangular_solve", "scatter_reduce.prod"}
_FORWARD_IS_WRONG |= {f"nn.functional.linear_cross_entropy.chunked{x}" for x in ("", "_none")}
# `vmap` raises for some samples of these: a value is needed in Python, or a shared one is written.
REFUSED = """
__getitem__ allclose argwhere bincount cov equal histc histogram histogramdd index_put item
linspace.tensor_overload logspace.tensor_overload masked_select narrow nn.functional.batch_norm
nn.functional.ctc_loss nn.functional.embedding_bag nn.functional.instance_norm nn.functional.one_hot
nonzero repeat_interleave tensor_split to_sparse unique unique_consecutive
"""


def _other_example(sample, call, mapped):
    """The sample with other values in the mapped tensors, which are mostly still valid."""
    chosen = {
        key for key, is_mapped in zip(call.convert._tensors, mapped, strict=True) if is_mapped
    }
    changed = {}

    def change(value):
        if type(value) in (list, tuple):
            return type(value)(map(change, value))
        if id(value) not in chosen:
            return value
        if id(value) not in changed:
            data = value.detach()
            is_float = data.is_floating_point() or data.is_complex()
            data = data * 0.75 if is_float else data.flip(list(range(data.ndim))[-1:])
            changed[id(value)] = data.requires_grad_(value.requires_grad)
        return changed[id(value)]

    other = copy.copy(sample)
    other.input, other.args = change(sample.input), change(sample.args)
    other.kwargs = {key: change(value) for key, value in sample.kwargs.items()}
    return other


def _map(entry, sample, mapped, dim):
    """Each example's result must be PyTorch's for that example alone, and so must a gradient."""
    first = ask_pytorch(lambda: Call(entry, sample, torch).run())
    if first.result is NotImplemented:
        raise NoOracle
    try:
        second = Call(entry, _other_example(sample, first, mapped), torch).run()
    except (RuntimeError, ValueError, IndexError):
        second = Call(entry, sample, torch).run()
    ours = [Call(entry, each.sample, wb) for each in (second, first)]
    columns = zip(*(each.convert.tensors for each in ours), mapped, strict=True)
    inputs = [wb.stack([a, b], dim) if is_mapped else b for a, b, is_mapped in columns]

    def function(*tensors):
        return Call(entry, sample, wb).replace(tensors).run().result

    in_dims = tuple(dim if each else None for each in mapped)
    result = wb.vmap(function, in_dims, randomness="different")(*inputs)
    for index, (mine, theirs) in enumerate(zip(ours, (second, first), strict=True)):
        mine.result = wb.utils._pytree.tree_map(lambda x, index=index: x[index], result)
        compare_results(mine, theirs)
    results = enumerate(leaves(first.determined()))
    chosen = [index for index, each in results if is_tensor(each) and each.requires_grad]
    if chosen and not first.is_random:
        expected = ask_pytorch(lambda: first.gradients(chosen))
        precise = precisely(first, lambda call: call.run().gradients(chosen))
        compare_values(ours[1].gradients(chosen), expected, precise, elementwise=False)


def vmap(entry, sample):
    tensors = Call(entry, sample, torch).convert.tensors
    if not tensors or any(each.layout is not torch.strided for each in tensors):
        raise NoOracle
    # A slice of a stack has neither the strides nor the offset that these entries rely on.
    if entry.name.startswith("as_strided") and not all(
        x.is_contiguous() and x.untyped_storage().nbytes() == x.nbytes for x in tensors
    ):
        raise NoOracle
    rest = len(tensors) - 1
    _map(
        entry,
        sample,
        [True] * (1 + rest),
        0 if entry.name.startswith(("as_strided", "view")) else -1,
    )
    if rest:
        _map(entry, sample, [True] + [False] * rest, 0)
        _map(entry, sample, [False] + [True] * rest, 0)


def _directions(call):
    source = np.random.default_rng(0)
    found = [call._weights(x, source) if x.requires_grad else None for x in call.convert.tensors]
    if call.entry.full_name in _SYMMETRIC:
        found[0] = found[0] + found[0].mT
    return found


def _tangents(call):
    library, directions = call.library, _directions(call)
    forward_ad = library.autograd.forward_ad
    with forward_ad.dual_level():
        pairs = zip(call.convert.tensors, directions, strict=True)
        call.replace([x if t is None else forward_ad.make_dual(x.detach(), t) for x, t in pairs])
        found = [forward_ad.unpack_dual(x) for x in _floats(call.run().determined())]
        return [library.zeros_like(x) if t is None else t.clone() for x, t in found]


def _floats(result):
    return [x for x in leaves(result) if is_tensor(x) and short_name(x.dtype)[0] in "fc"]


def _tangents_by_backward(call):
    """For the ops that have no forward formula in PyTorch: one backward pass for each element."""
    pairs = [
        (x, t)
        for x, t in zip(call.convert.tensors, _directions(call), strict=True)
        if t is not None
    ]
    found = []
    for output in _floats(call.run().determined()):
        if output.numel() > 500 or output.is_complex():
            raise NoOracle
        values = torch.zeros(output.numel(), dtype=output.dtype)
        for index, each in enumerate(output.reshape(-1) if output.requires_grad else ()):
            grads = torch.autograd.grad(
                each, [x for x, _ in pairs], None, True, materialize_grads=True
            )
            values[index] = sum((g * t).sum() for g, (_, t) in zip(grads, pairs, strict=True))
        found.append(values.view(output.shape))
    return found


def jvp(entry, sample):
    theirs = Call(entry, sample, torch)
    tensors = theirs.convert.tensors
    if not any(x.requires_grad for x in tensors) or any(
        x.layout is not torch.strided for x in tensors
    ):
        raise NoOracle
    method = _tangents_by_backward if entry.full_name in _FORWARD_IS_WRONG else _tangents
    try:
        expected = method(theirs)
    except RuntimeError:
        method, theirs = _tangents_by_backward, Call(entry, sample, torch)
        expected = ask_pytorch(lambda: method(theirs))
    found = _tangents(Call(entry, sample, wb))
    if not theirs.is_random and entry.name not in determined.UNINITIALISED:
        compare_values(found, expected, precisely(theirs, method), elementwise=False)


@contextlib.contextmanager
def _one_thread():
    """Where indices repeat, as in `max_unpool2d`, PyTorch's threads race to write last."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def run(name, check, most=None):
    """The outcome of `vmap` or `jvp` for an entry's samples, or for `most` of them."""
    entry = entries.ENTRIES[name]
    compared, failures = 0, []
    with warnings.catch_warnings(), _one_thread():
        warnings.simplefilter("ignore")
        cases = matrix.cases(entry, "gradient") or matrix.cases(entry, "value") * (check is vmap)
        numbered = list(enumerate(sample for _, sample in cases))
        for index, sample in random.Random(0).sample(numbered, min(len(numbered), most or 10**6)):
            try:
                check(entry, sample)
                compared += 1
            except NoOracle:
                pass
            except Exception as error:
                verdict = "wrong" if isinstance(error, Mismatch) else "refused"
                failures.append(matrix.Failure(verdict, index, sample, error))
    return matrix.Outcome(compared, failures)


def is_differentiable(name):
    return bool(matrix.cases(entries.ENTRIES[name], "gradient"))


def main(patterns, most=None):
    counts = collections.Counter()
    for name in sorted(record.read_right_entries()):
        if not any(fnmatch.fnmatch(name, pattern) for pattern in patterns):
            continue
        print(name, end="\r", file=sys.stderr)
        kind = "differentiable" if is_differentiable(name) else "other"
        for check in (vmap, jvp):
            outcome = run(name, check, most)
            counts[check.__name__, kind, str(outcome.verdict)] += 1
            counts[check.__name__, "samples", "compared"] += outcome.compared
            for failure in sorted(outcome.failures, key=lambda x: x.verdict != "wrong")[:1]:
                share = f"{len(outcome.failures)} of {len(outcome.failures) + outcome.compared}"
                print(name, check.__name__, failure.verdict.upper(), share, failure, flush=True)
    for key, count in sorted(counts.items()):
        print(*key, count)


if __name__ == "__main__":
    main(sys.argv[1:] or ["*"])
