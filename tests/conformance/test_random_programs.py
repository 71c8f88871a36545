"""Seeded random programs of views, writes and `backward`, run by both libraries."""

import os
import random

import numpy as np
import pytest
import torch

import workbench as wb
from support.programs import choose_statement

SEEDS = range(4000 if os.environ.get("WORKBENCH_FULL") == "1" else 400)


def attempt(statement, tensors):
    try:
        exec(statement, {}, tensors)
    except RuntimeError as error:
        return error
    return None


def start(library, seed):
    rng = np.random.default_rng(seed)
    leaves = [library.tensor(rng.normal(size=(3, 4)), requires_grad=True) for _ in range(2)]
    plain = library.tensor(rng.normal(size=(3, 4)))
    return {"t0": leaves[0], "t1": leaves[1], "t2": leaves[0] * 1, "t3": plain}


def is_unspecified(statement, tensors):
    """PyTorch leaves a write undefined where it misses that the target overlaps a source."""
    if "(t" not in statement or "clone" in statement or "sum" in statement:
        return False
    target, source = tensors[statement.split(".")[0]], tensors[statement.split("(")[1][:-1]]
    return target.untyped_storage().data_ptr() == source.untyped_storage().data_ptr()


@pytest.mark.filterwarnings("ignore:Use of .* on expanded tensors")
@pytest.mark.parametrize("seed", SEEDS)
def test_program(seed):
    rng, ours, theirs, program = random.Random(seed), start(wb, seed), start(torch, seed), []
    for _ in range(14):
        statement = choose_statement(rng, theirs)
        if is_unspecified(statement, theirs):
            continue
        saved = {name: tensor.detach().clone() for name, tensor in theirs.items()}
        refusal = attempt(statement, theirs)
        if refusal is not None:
            # Some of PyTorch's refusals come after the write, or only guard its own design.
            is_clean = all(torch.equal(theirs[name].data, saved[name]) for name in saved)
            is_stale_view = "a leaf" in str(refusal) and "view of" not in str(refusal)
            is_stale_view &= statement.split(".")[0].split("[")[0] not in ("t0", "t1")
            if not is_clean or is_stale_view or "multiple views" in str(refusal):
                break
            if "fill_" in statement and "single memory location" in str(refusal):
                break
            assert attempt(statement, ours) is not None, (program, statement, refusal)
            continue
        program.append(statement)
        error = attempt(statement, ours)
        if error is not None and "single memory location" in str(error):
            return  # PyTorch allows some indexed writes to expanded tensors, with a warning.
        assert error is None, (program, error)
    else:
        compare(ours, theirs, program, seed)


def compare(ours, theirs, program, seed):
    try:
        flags = {name: tensor.grad_fn is not None for name, tensor in theirs.items()}
    except RuntimeError:  # PyTorch cannot follow a write under the outputs of `chunk`.
        return
    for name, expected in theirs.items():
        np.testing.assert_allclose(
            ours[name].detach(), expected.detach(), 1e-9, 1e-12, err_msg=str(program)
        )
        assert (ours[name].grad_fn is not None) == flags[name], (name, program)

    def gradients(library, tensors):
        rng = np.random.default_rng(seed)
        loss = sum((x * library.tensor(rng.normal(size=x.shape))).sum() for x in tensors.values())
        leaves = [tensors["t0"], tensors["t1"]]
        first = library.autograd.grad(loss, leaves, create_graph=seed % 2 == 1)
        if not any(each.requires_grad for each in first):
            return first
        (sum((each * each).sum() for each in first) + sum(x.sum() for x in leaves)).backward()
        return [*first, *(leaf.grad for leaf in leaves)]

    try:
        expected = gradients(torch, theirs)
    except RuntimeError:
        return  # We save fewer values than PyTorch, so we may still be able to answer.
    for actual, wanted in zip(gradients(wb, ours), expected, strict=False):
        np.testing.assert_allclose(
            actual.detach(), wanted.detach(), 1e-8, 1e-10, err_msg=str(program)
        )
