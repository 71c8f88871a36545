"""Seeded random programs of views, writes and `backward`, run by both libraries."""

import os
import random

import numpy as np
import pytest
import torch

import workbench as wb

SEEDS = range(4000 if os.environ.get("WORKBENCH_FULL") == "1" else 400)


def choose_view(rng, shape):
    """The source of a method call or subscript that gives a view of a tensor of this shape."""
    options = [f".unsqueeze({rng.randint(0, len(shape))})", ".view(-1)", ".squeeze()", "[...]"]
    options += [".reshape(-1)", ".contiguous()", f".expand(2, *{shape})"]
    if shape and all(shape):
        dim = rng.randrange(len(shape))
        start, before = rng.randrange(shape[dim]), ":, " * dim
        options += 2 * [
            f"[{before}{start}]",
            f"[{before}{start}:]",
            f"[{before}:{start + 1}]",
            f"[{before}::2]",
            f".transpose({dim}, {rng.randrange(len(shape))})",
        ]
        options += [f".unfold({dim}, 1, 2)", f".flip({dim})", f".chunk(2, {dim})[0]"]
    if len(shape) > 1:
        options += [".diagonal()", f".permute({rng.sample(range(len(shape)), len(shape))})"]
    return rng.choice(options)


def choose_statement(rng, tensors):
    names = list(tensors)
    name, new = rng.choice(names[-4:] + names), f"t{len(names)}"
    shape = tuple(tensors[name].shape)
    fitting = [n for n in names if tensors[n].shape in (shape, shape[1:], ())]
    other, kind = rng.choice(fitting), rng.random()
    if kind < 0.35:
        return f"{new} = {name}{choose_view(rng, shape)}"
    if kind < 0.55:
        pure = ["{} * {}", "{} + {}", "{} - 2 * {}", "{}.sin()", "{}.tanh()", "{}.clone()"]
        pure += ["{}.sum()", "{}.detach() * 1", "{}.relu()", "{}.softmax(-1)"]
        return f"{new} = " + rng.choice(pure).format(name, other)
    writes = ["{}.add_({})", "{}.mul_({})", "{}.copy_({})", "{}.mul_(1.5)", "{}.tanh_()"]
    writes += ["{}.zero_()", "{}.relu_()", "{}.sin_()", "{}.fill_({}.sum())", "{}.clamp_(-1, 1)"]
    writes += ["{0}[{0} > 0] = 0.25", "{}.sub_({}.clone(), alpha=2)"]
    if shape and shape[0]:
        writes += ["{}[[0]] = {}.sum()", "{0}[[0, -1]] *= 0.5", "{0}[0] = {0}[-1] * 2"]
    return rng.choice(writes).format(name, other)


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
