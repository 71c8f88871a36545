"""Seeded random programs of views, writes and arithmetic, as lists of statements."""

import random

import numpy as np

import workbench as wb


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


def choose_fusible_statement(rng, tensors):
    """Mostly arithmetic on the latest results, across reshapes, reductions and products."""
    if rng.random() < 0.35:
        return choose_statement(rng, tensors)
    names = list(tensors)
    name, other = (rng.choice(3 * names[-2:] + names) for _ in range(2))
    dim = rng.randrange(max(tensors[name].ndim, 1))
    forms = ["{0} * {1}", "{0} + {1}", "{0} - {0}.mean({2}, keepdim=True)", "{0}.sum({2})"]
    forms += ["{0}.amax({2}, keepdim=True)", "{0}.softmax({2})", "{0}.cumsum({2})", "{0}.tanh()"]
    forms += [
        "{0}.reshape(2, -1) * 2",
        "{0}.reshape(-1, 3).t() + 1",
        "{0}.mT @ {1}",
        "{0} @ {1}.mT",
    ]
    forms += ["wb.cat([{0}, {1}], {2})", "wb.where({0} > 0, {0}, {1})", "wb.ones_like({0}) * {1}"]
    forms += ["{0} * wb.rand_like({0})", "{0} * {0}.argmax({2}, keepdim=True)", "{0}.sort({2})[0]"]
    forms += ["{0}.transpose(0, -1).contiguous()", "{0}.float().half().double()", "{0}.tril()"]
    forms += ["wb.nn.functional.pad({0}, (1, 1))", "{0}.sum({2}, keepdim=True) * {1}", "{0} * {0}"]
    forms += ["wb.nn.functional.conv2d({0}.reshape(1, 2, 2, -1), t1.view(2, 2, 2, 3), padding=1)"]
    return f"t{len(names)} = " + rng.choice(forms).format(name, other, dim)


def inputs(seed):
    """Two leaves and two plain tensors."""
    rng = np.random.default_rng(seed)
    return [wb.tensor(rng.normal(size=(4, 6)), requires_grad=index < 2) for index in range(4)]


def random_function(seed, length=14):
    """A function of `inputs` that eager code can run, and its source."""
    rng, statements = random.Random(seed), []

    def run(statements):
        tensors = {f"t{index}": tensor for index, tensor in enumerate(inputs(seed))}
        for statement in statements:
            exec(statement, {"wb": wb}, tensors)
        return tensors

    tensors = run([])
    while len(statements) < length:
        statement = choose_fusible_statement(rng, tensors)
        try:
            tensors = run([*statements, statement])
        except (RuntimeError, IndexError, ValueError):
            continue
        if tensors["t2"].requires_grad or tensors["t3"].requires_grad:
            tensors = run(statements)
        else:
            statements.append(statement)
    names = list(tensors)
    returned = ", ".join(dict.fromkeys([names[-1], *rng.sample(names, 2)]))
    source = "\n    ".join(["def program(t0, t1, t2, t3):", *statements, f"return [{returned}]"])
    scope = {"wb": wb}
    exec(source, scope)
    return scope["program"], source


def observe(function, seed):
    """All that a caller can see of one call: results, arguments afterwards, and gradients."""
    wb.manual_seed(seed)
    arguments = inputs(seed)
    results = function(*arguments)
    seen = [x.detach().clone() for x in (*results, *arguments)]
    seen.append(wb.tensor([x.requires_grad for x in results]))
    seen += [wb.tensor(x.stride()) for x in results]
    # Now and then, only some of the results get a gradient.
    chosen = [x for x in results[: 1 + seed % 3] if x.requires_grad]
    try:
        if chosen:
            sum((x * wb.randn(x.shape, dtype=x.dtype)).sum() for x in chosen).backward()
    except RuntimeError as error:
        assert "modified by an inplace operation" in str(error)
        return seen
    return seen + [wb.tensor([]) if x.grad is None else x.grad for x in arguments[:2]]
