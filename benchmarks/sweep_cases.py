"""What the sweep times: statements, and the tensors that they run on."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple


class Tensor(NamedTuple):
    """A recipe for values between 1 and 2, or for integers from 1 to 99."""

    shape: tuple[int, ...]
    layout: str = "contiguous"
    dtype: str = "float32"


class Case(NamedTuple):
    """A statement about `x`, `y` and `z`. Its backward pass is timed alone, on a kept graph."""

    statement: str
    tensors: tuple[Tensor, ...]
    backward: bool = False

    def __str__(self) -> str:
        shapes = dict.fromkeys("x".join(map(str, each.shape)) for each in self.tensors)
        layouts = [each.layout for each in self.tensors]
        words = [*shapes, *(dict.fromkeys(layouts) if len(layouts) != 2 else ["/".join(layouts)])]
        words += [each.dtype for each in self.tensors[:1]]
        operands = " ".join(words).replace("contiguous", "dense")
        return f"{'backward of ' * self.backward}{self.statement}  [{operands}]"


# Besides x and y, these see `mask` (half true), `rows` (row numbers of x), `places` (a column for
# each element), `labels` (a column for each row) and `gain` (a number for each column).
FOR_ALL_DTYPES = [
    *("x + y", "x * y", "x / y", "x * 2", "x % 7", "x ** 2", "-x", "x.abs()", "x > y", "x + gain"),
    *("x.maximum(y)", "x.clamp(0, 1)", "x.relu()", "wb.where(mask, x, y)", "x.clone().add_(y)"),
    *("x.masked_fill(mask, 0)", "x.to(wb.float16)", "x.t().contiguous()", "wb.zeros_like(x)"),
    *("x.sum()", "x.sum(0)", "x.sum(1)", "x.max()", "x.max(1).values", "x.argmax(1)", "x.amin(0)"),
    *("x.cumsum(1)", "x.cumsum(0)", "x.sort().values", "x.topk(5).values", "x.median(1).values"),
    *("x[rows]", "x[mask]", "x[1:, 1:]", "x.gather(1, places)", "x.scatter_add(1, places, y)"),
    *("x.index_add(0, rows, y)", "wb.cat([x, y], 1)", "wb.stack([x, y])", "x.flip(1)", "x.tril()"),
    *("x.roll(1, 1)", "x.repeat(2, 1)", "F.pad(x, (1, 1))", "mask.any(1)", "mask.nonzero()"),
]
FOR_FLOATS = [
    *("x.exp()", "x.log()", "x.sqrt()", "x.sin()", "x.tanh()", "x.sigmoid()", "x ** 1.7"),
    *("F.gelu(x)", "F.softplus(x)", "F.dropout(x)", "wb.randn_like(x)", "x.mean(0)", "x.var(1)"),
    *("x.std(0)", "x.norm()", "x.logsumexp(1)", "x.softmax(1)", "x.log_softmax(0)"),
    *("F.layer_norm(x, gain.shape, gain, gain)", "F.batch_norm(x, None, None, gain, gain, True)"),
    *("F.cross_entropy(x, labels)", "F.mse_loss(x, y)", "F.embedding(rows, x)"),
]
FACTORING = [
    *("wb.linalg.solve_ex(x, y)[0]", "wb.linalg.inv_ex(x)[0]", "x.det()", "x.slogdet()[1]"),
    *("wb.linalg.cholesky(x + 30 * wb.eye(x.shape[-1]))", "wb.linalg.lu_factor_ex(x)[0]"),
    "wb.linalg.solve_triangular(x, y, upper=True)",
]
SIZES = {"small": (10, 10), "medium": (100, 100), "large": (2500, 4000)}
LAYOUTS = ("contiguous", "transposed", "sliced", "broadcast")
DTYPES = ("float32", "float64", "int64")


def _both_ways(statement: str, *tensors: Tensor) -> Iterator[Case]:
    yield Case(statement, tensors)
    if tensors[0].dtype != "int64":
        yield Case(statement, tensors, backward=True)


def single_ops(size: str, crossed: bool) -> Iterator[Case]:
    """Every op in each layout, dtype and an odd shape: one change at a time, or all `crossed`."""
    shape = SIZES[size]
    variants = [
        Tensor(shape, layout, dtype)
        for layout, dtype in itertools.product(LAYOUTS, DTYPES)
        if crossed or layout == "contiguous" or dtype == "float32"
    ]
    variants.append(Tensor((shape[0] + 3, shape[1] - 3)))
    for statement, x in itertools.product(FOR_ALL_DTYPES + FOR_FLOATS, variants):
        if x.dtype != "int64" or statement in FOR_ALL_DTYPES:
            yield from _both_ways(statement, x, x._replace(layout="contiguous"))


def shapes() -> Iterator[Case]:
    """Very long and very short rows, and the half types."""
    reductions = (
        "x.sum(0)",
        "x.sum(1)",
        "x.norm(dim=0)",
        "x.argmax(1)",
        "x.softmax(1)",
        "x.cumsum(1)",
    )
    others = ("x + gain", "x.t().contiguous()", "x[rows]", "x.sort().values", "x.topk(2).values")
    for statement in reductions + others:
        for shape in [(300_000, 3), (100_000, 10), (3, 300_000), (1, 1_000_000)]:
            yield from _both_ways(statement, Tensor(shape))
    for statement in ("x.sort().values", "x.topk(50).values", "x.cumsum(1)"):  # As in sampling.
        yield from _both_ways(statement, Tensor((4, 50_000)))
    yield from _both_ways("x.index_add(0, rows, x.index_select(0, rows))", Tensor((50_000, 32)))
    yield from _both_ways("F.embedding_bag(places, x)", Tensor((5000, 64)))
    for statement in ("x + y", "x.exp()", "x.sum(1)", "x.softmax(1)", "x.float()"):
        for dtype in ("float16", "bfloat16"):
            yield from _both_ways(statement, *[Tensor((1000, 1000), dtype=dtype)] * 2)


def products() -> Iterator[Case]:
    """Small, odd, skinny, large and batched products; small factorizations, and distances."""
    sizes = [(8, 48, 48), (64, 2, 32), (64, 32, 32), (128, 256, 10), (127, 255, 129)]
    sizes += [(128, 784, 256), (768, 128, 512), (1000, 1000, 1000), (100_000, 3, 3)]
    sizes += [(3, 100_000, 3), (2000, 1, 2000), (1, 768, 3072), (3072, 768, 1), (8, 768, 3072)]
    for rows, depth, columns in sizes:
        for left, right in itertools.product(LAYOUTS[:2], repeat=2):
            x, y = Tensor((rows, depth), left), Tensor((depth, columns), right)
            yield from _both_ways("x @ y", x, y)
    for dtype, layout in [
        ("float64", "contiguous"),
        ("int64", "contiguous"),
        ("float32", "sliced"),
    ]:
        yield from _both_ways("x @ y", *[Tensor((300, 300), layout, dtype)] * 2)
    for batch, rows, depth, columns in [(2000, 3, 3, 3), (500, 8, 8, 8), (48, 64, 32, 64)]:
        for layout in LAYOUTS[:2]:
            x, y = Tensor((batch, rows, depth)), Tensor((batch, depth, columns), layout)
            yield from _both_ways("x @ y", x, y)
    yield from _both_ways("x @ y", Tensor((1_000_000,)), Tensor((1_000_000,)))
    for statement, (batch, size) in itertools.product(FACTORING, [(4096, 4), (500, 11)]):
        yield from _both_ways(statement, *[Tensor((batch, size, size))] * 2)
    for statement in ("wb.cdist(x, y, 1)", "wb.cdist(x, y)", "F.pdist(x)"):
        for shape in [(1000, 3), (500, 64)]:
            yield from _both_ways(statement, Tensor(shape), Tensor(shape))


def layers() -> Iterator[Case]:
    """Each kind of convolution, pooling and normalisation of images, then sequence layers."""
    maps = (8, 64, 28, 28)
    on_images = [
        ("F.conv2d(x, y, padding=1)", maps, (64, 64, 3, 3)),
        ("F.conv2d(x, y, padding=1)", (64, 1, 28, 28), (16, 1, 3, 3)),
        ("F.conv2d(x, y, padding=1)", (64, 16, 14, 14), (32, 16, 3, 3)),
        ("F.conv2d(x, y, padding=1)", (1, 512, 7, 7), (512, 512, 3, 3)),
        ("F.conv2d(x, y)", (5, 7, 31, 29), (13, 7, 5, 5)),
        ("F.conv2d(x, y)", maps, (128, 64, 1, 1)),
        ("F.conv2d(x, y, stride=2, padding=1)", maps, (128, 64, 3, 3)),
        ("F.conv2d(x, y, stride=2, padding=3)", (1, 3, 224, 224), (64, 3, 7, 7)),
        ("F.conv2d(x, y, padding=1, groups=64)", maps, (64, 1, 3, 3)),
        ("F.conv_transpose2d(x, y, stride=2, padding=1)", maps, (64, 32, 4, 4)),
        ("F.batch_norm(x, None, None, y, y, True)", maps, (64,)),
        ("F.batch_norm(x, None, None, y, y, True)", (64, 128, 7, 7), (128,)),
        ("F.group_norm(x, 8, y, y)", maps, (64,)),
        *((pool, maps) for pool in ("F.max_pool2d(x, 2)", "F.max_pool2d(x, 3, 2, 1)")),
        *((pool, maps) for pool in ("F.avg_pool2d(x, 2)", "F.adaptive_avg_pool2d(x, 1)")),
        ("F.interpolate(x, scale_factor=2)", maps),
        ("F.interpolate(x, scale_factor=2, mode='bilinear')", maps),
    ]
    for statement, images, *weights in on_images:
        for layout in ("contiguous", "channels_last"):
            yield from _both_ways(statement, Tensor(images, layout), *map(Tensor, weights))
    yield from _both_ways("F.conv1d(x, y)", Tensor((16, 32, 500)), Tensor((64, 32, 5)))
    heads = [Tensor((12, 4, 64, 32))] * 3
    yield from _both_ways("F.scaled_dot_product_attention(x, y, z, is_causal=True)", *heads)
    for statement in ("lstm(x)[0]", "gru(x)[0]"):
        yield from _both_ways(statement, Tensor((32, 16, 64)))


def calls() -> Iterator[Case]:
    """Calls on a few elements, whose time is all overhead."""
    statements = [
        *("wb.zeros(3)", "wb.tensor([1.0, 2.0])", "wb.arange(10)", "wb.randn(10)", "wb.eye(4)"),
        *("x[0]", "x[0, 0].item()", "x.view(-1)", "x.t()", "x.unsqueeze(0)", "x.split(2)"),
        *("x.add_(0)", "x.clone()", "x.tolist()", "x.numpy()", "x.multinomial(1)", "x.inverse()"),
        *("wb.randint(5, (10,))", "wb.randperm(10)", "x.sum().item()", "x.to('cpu')", "x.zero_()"),
        *("x[rows, labels]", "wb.stack([gain] * 32)", "gain @ gain", "x @ gain", "wb.equal(x, x)"),
    ]
    return (Case(statement, (Tensor((8, 8)),)) for statement in statements)


# Ops that are made of several others, and so may hold intermediates.
COMPOSITES = [
    *("x.median()", "x.nanmedian(0).values", "x.kthvalue(9).values", "x.mode().values"),
    *("x.argsort(0)", "x.view(-1).topk(100).values", "x.quantile(0.3, 1)", "x.histc()"),
    *("x.cumprod(1)", "x.cummax(1).values", "x.logcumsumexp(1)", "x.prod(1)", "x.diff()"),
    *("wb.trapezoid(x)", "wb.dist(x, y)", "x.renorm(2, 0, 1)", "x.norm(3, 1)", "x.triu()"),
    *("x.masked_select(mask)", "x.masked_scatter(mask, y)", "x.take(places)", "x.flip(0, 1)"),
    *("x.index_select(0, rows)", "x.scatter(1, places, y)", "x.repeat_interleave(2, 1)"),
    *("x.scatter_reduce(1, places, y, 'amax')", "x.scatter_reduce(1, places, y, 'mean')"),
    *("wb.bucketize(x, wb.linspace(1, 2, 99))", "places.view(-1).bincount()", "places.unique()"),
    *("wb.isin(places, rows)", "wb.isclose(x, y)", "x.lerp(y, 0.3)", "x.nan_to_num()"),
    *("F.normalize(x)", "F.cosine_similarity(x, y)", "F.pairwise_distance(x, y)", "F.glu(x)"),
    *("F.l1_loss(x, y)", "F.huber_loss(x, y)", "F.kl_div(x, y, reduction='sum')"),
    *("F.binary_cross_entropy_with_logits(x, y)", "F.nll_loss(x, labels)"),
    *("F.multi_margin_loss(x, labels)", "F.multilabel_soft_margin_loss(x, y)"),
    "F.multilabel_margin_loss(x, places.where(wb.arange(x.shape[1]) < 5, -1))",
    *("F.hinge_embedding_loss(x, y)", "F.triplet_margin_loss(x, y, y)"),
    *("F.cosine_embedding_loss(x, y, labels)", "F.one_hot(labels)", "F.rms_norm(x, gain.shape)"),
]


def memory() -> Iterator[Case]:
    """Every op on ten times the 10^6 elements of a usual layer; then those that work on pairs."""
    x = Tensor(SIZES["large"])
    for statement in FOR_ALL_DTYPES + FOR_FLOATS + COMPOSITES:
        yield from _both_ways(statement, x, x)
    points = Tensor((2000, 64))
    for p in ("1", "2", "float('inf')"):
        yield from _both_ways(f"wb.cdist(x, y, {p})", points, points)
        yield from _both_ways(f"F.pdist(x, {p})", points)
    for mode in ("sum", "mean", "max"):
        statement = f"F.embedding_bag(places, x, mode={mode!r})"
        yield from _both_ways(statement, Tensor((10_000, 100)))
    matrices = Tensor((200_000, 4, 4))
    for statement in FACTORING:
        yield from _both_ways(statement, matrices, matrices)


# For the check that time grows with size as it should, and shrinks with threads.
SCALED = [
    *("x + y", "x.exp()", "x.sum()", "x.sum(0)", "x.softmax(1)", "x.t().contiguous()", "x[rows]"),
    *("x.cumsum(1)", "x.sort().values", "x.scatter_add(1, places, y)", "x[mask]", "x @ x[:64].t()"),
]
