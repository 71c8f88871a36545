"""Twelve workloads taken from real models, each written once against PyTorch's API."""

from benchmarks import models
from benchmarks.context import Context, Tensor
from benchmarks.workloads import FLOAT_BYTES, Builder, Workload, training_step


def attention(context: Context) -> Workload:
    library, shape = context.library, (2, 8, context.size(1024), 64)
    inputs = [context.normal(*shape).requires_grad_() for _ in range(3)]
    grad = context.normal(*shape)

    def run() -> Tensor:
        out = library.nn.functional.scaled_dot_product_attention(*inputs, is_causal=True)
        return library.autograd.grad(out, inputs, grad)[1]

    # Two products forward and four backward, each over half of the scores.
    work = 3 * 16 * shape[2] ** 2 * 64
    return Workload(
        f"causal, both ways, {_times(*shape)}", context.compile(run), multiply_adds=work
    )


def resnet(context: Context) -> Workload:
    batch, side = context.size(32), context.size(32)
    return training_step(
        context,
        f"step, ResNet-8, {_times(batch, 3, side, side)}",
        models.resnet(context.library, (16, 32, 64), classes=10),
        lambda: (context.normal(batch, 3, side, side), context.labels(batch, classes=10)),
    )


def mobilenet(context: Context) -> Workload:
    shape = (context.size(8), 32, context.size(56), context.size(56))
    model = models.inverted_residuals(context.library, 32, blocks=3)
    return _inference(context, f"3 blocks, {_times(*shape)}", model, context.normal(*shape))


def unet(context: Context) -> Workload:
    batch, side = context.size(8), 4 * context.size(16)
    return training_step(
        context,
        f"step, {_times(batch, 3, side, side)}",
        models.unet(context.library, 32, classes=4),
        lambda: (
            context.normal(batch, 3, side, side),
            context.labels(batch, side, side, classes=4),
        ),
    )


def lstm(context: Context) -> Workload:
    batch, length, width, vocabulary = context.size(32), context.size(64), context.size(128), 65
    return training_step(
        context,
        f"step, 2 layers of {width}, {_times(batch, length)}",
        models.lstm(context.library, vocabulary, width),
        lambda: (
            context.labels(batch, length, classes=vocabulary),
            context.labels(batch * length, classes=vocabulary),
        ),
        3 * batch * length * width * (16 * width + vocabulary),
    )


def encoder(context: Context) -> Workload:
    nn, shape = context.library.nn, (context.size(8), context.size(128), 6 * context.size(64))
    layer = nn.TransformerEncoderLayer(shape[2], 6, 4 * shape[2], batch_first=True)
    model = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
    work = 2 * shape[0] * shape[1] * shape[2] * (12 * shape[2] + 2 * shape[1])
    return _inference(context, f"2 layers, {_times(*shape)}", model, context.normal(*shape), work)


def decoding(context: Context, dtype: str = "float32") -> Workload:
    library, narrow, wide = context.library, context.size(512), context.size(1536)
    type = getattr(library, dtype)
    shapes = [(wide, narrow), (narrow, wide)] * 12
    weights = [context.normal(*shape, std=shape[1] ** -0.5).to(type) for shape in shapes]
    first = context.normal(1, narrow).to(type)

    def run() -> Tensor:
        row = first
        for weight in weights:
            row = library.nn.functional.linear(row, weight)
        return row

    return Workload(
        f"one row, 24 matrices of {_times(narrow, wide)}",
        context.compile(run),
        bytes_moved=24 * narrow * wide * type.itemsize,
    )


def decoding_bf16(context: Context) -> Workload:
    return decoding(context, "bfloat16")


def matmul_bf16(context: Context) -> Workload:
    side = context.size(1024, cuda=4096)
    a, b = (context.normal(side, side).bfloat16() for _ in range(2))
    return Workload(_times(side, side), context.compile(lambda: a @ b), multiply_adds=side**3)


def solves(context: Context) -> Workload:
    library, count = context.library, context.size(4096)
    a = context.normal(count, 4, 4) + 8 * library.eye(4, device=context.device)
    b = context.normal(count, 4, 1)
    return Workload(f"{count:,} of 4 x 4", context.compile(lambda: library.linalg.solve(a, b)))


def messages(context: Context) -> Workload:
    library, nodes, edges = context.library, context.size(10_000), context.size(100_000)
    x = context.normal(nodes, 64).requires_grad_()
    sources, targets = (context.labels(edges, classes=nodes) for _ in range(2))

    def run() -> Tensor:
        gathered = library.zeros_like(x).index_add(0, targets, x.index_select(0, sources))
        return library.autograd.grad(gathered.square().sum(), x)[0]

    return Workload(
        f"both ways, {edges:,} edges of 64",
        context.compile(run),
        bytes_moved=8 * edges * 64 * FLOAT_BYTES,
    )


def sampling(context: Context) -> Workload:
    logits = context.normal(1, context.size(50_000))

    def run() -> Tensor:
        chances = logits.softmax(-1)
        return chances.sort(descending=True).values.cumsum(-1)[:, :50] + chances.topk(50).values

    return Workload(f"softmax, sort, topk, cumsum of {logits.numel():,}", context.compile(run))


def _times(*sizes: int) -> str:
    return " x ".join(map(str, sizes))


def _inference(
    context: Context, description: str, model: Tensor, x: Tensor, multiply_adds: int | None = None
) -> Workload:
    model = context.initialize(model).eval()

    def run() -> Tensor:
        with context.library.no_grad():
            return model(x)

    return Workload(description, context.compile(run), multiply_adds=multiply_adds)


_ALL: list[Builder] = [
    *(attention, resnet, mobilenet, unet, lstm, encoder),
    *(decoding, decoding_bf16, matmul_bf16, solves, messages, sampling),
]
REAL_MODELS = {build.__name__: build for build in _ALL}
