"""The networks that the training workloads train, built from whichever library is given."""

from typing import Any

from benchmarks.context import Module, Tensor


def mlp(library: Any, widths: list[int], activation: type) -> Module:
    """Linear layers of the given widths, with an activation between each pair."""
    nn = library.nn
    layers = [nn.Linear(widths[0], widths[1])]
    for index in range(1, len(widths) - 1):
        layers += [activation(), nn.Linear(widths[index], widths[index + 1])]
    return nn.Sequential(*layers)


def cnn(library: Any, side: int, channels: tuple[int, int], classes: int) -> Module:
    """Images `[batch, 1, side, side]` to logits `[batch, classes]`."""
    nn = library.nn
    first, second = channels
    return nn.Sequential(
        nn.Conv2d(1, first, 3, padding=1),
        nn.BatchNorm2d(first),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(first, second, 3, padding=1),
        nn.BatchNorm2d(second),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(second * (side // 4) ** 2, classes),
    )


def gpt(
    library: Any, *, vocabulary: int, length: int, width: int, heads: int, depth: int
) -> Module:
    """Tokens `[batch, length]` to next-token logits `[batch * length, vocabulary]`."""
    nn = library.nn
    F = nn.functional

    class Block(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.attention_norm = nn.LayerNorm(width)
            self.query_key_value = nn.Linear(width, 3 * width)
            self.projection = nn.Linear(width, width)
            self.feedforward_norm = nn.LayerNorm(width)
            self.expand = nn.Linear(width, 4 * width)
            self.contract = nn.Linear(4 * width, width)

        def forward(self, x: Tensor) -> Tensor:
            batch, length, _ = x.shape
            query, key, value = (
                part.view(batch, length, heads, width // heads).transpose(1, 2)
                for part in self.query_key_value(self.attention_norm(x)).split(width, dim=2)
            )
            attended = F.scaled_dot_product_attention(query, key, value, is_causal=True)
            x = x + self.projection(attended.transpose(1, 2).reshape(batch, length, width))
            return x + self.contract(F.gelu(self.expand(self.feedforward_norm(x))))

    class GPT(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.tokens = nn.Embedding(vocabulary, width)
            self.positions = nn.Embedding(length, width)
            self.blocks = nn.Sequential(*(Block() for _ in range(depth)))
            self.norm = nn.LayerNorm(width)
            self.head = nn.Linear(width, vocabulary)

        def forward(self, tokens: Tensor) -> Tensor:
            positions = library.arange(tokens.shape[1], device=tokens.device)
            x = self.blocks(self.tokens(tokens) + self.positions(positions))
            return self.head(self.norm(x)).view(-1, vocabulary)

    return GPT()


def _residual(library: Any, body: Module, shortcut: Module) -> Module:
    class Residual(library.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.body, self.shortcut = body, shortcut

        def forward(self, x: Tensor) -> Tensor:
            return self.body(x) + self.shortcut(x)

    return Residual()


def _normed(nn: Any, inputs: int, outputs: int, size: int, **options: int) -> list[Module]:
    conv = nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False, **options)
    return [conv, nn.BatchNorm2d(outputs)]


def resnet(library: Any, widths: tuple[int, ...], classes: int) -> Module:
    """Colour images to logits, by one residual block of each width."""
    nn, width = library.nn, widths[0]
    layers = [*_normed(nn, 3, width, 3), nn.ReLU()]
    for wider in widths:
        stride = wider // width
        first, second = _normed(nn, width, wider, 3, stride=stride), _normed(nn, wider, wider, 3)
        shortcut = _normed(nn, width, wider, 1, stride=stride) if stride > 1 else []
        body = nn.Sequential(*first, nn.ReLU(), *second)
        layers += [_residual(library, body, nn.Sequential(*shortcut)), nn.ReLU()]
        width = wider
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, classes))


def inverted_residuals(library: Any, width: int, blocks: int) -> Module:
    """MobileNet's blocks: widen, filter each channel on its own, and narrow again."""
    nn, wide = library.nn, 6 * width

    def block() -> Module:
        widen, each = _normed(nn, width, wide, 1), _normed(nn, wide, wide, 3, groups=wide)
        body = nn.Sequential(*widen, nn.ReLU6(), *each, nn.ReLU6(), *_normed(nn, wide, width, 1))
        return _residual(library, body, nn.Identity())

    return nn.Sequential(*(block() for _ in range(blocks)))


def unet(library: Any, width: int, classes: int) -> Module:
    """Colour images to logits for each pixel, by way of a half and a quarter of their size."""
    nn = library.nn

    def stage(inputs: int, outputs: int) -> Module:
        conv = nn.Conv2d(inputs, outputs, 3, padding=1)
        return nn.Sequential(conv, nn.GroupNorm(8, outputs), nn.SiLU())

    class UNet(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.down = nn.ModuleList([stage(3, width), stage(width, 2 * width)])
            self.bottom = stage(2 * width, 2 * width)
            self.transposed = nn.ConvTranspose2d(2 * width, 2 * width, 2, stride=2)
            self.up = nn.ModuleList([stage(4 * width, width), stage(2 * width, width)])
            self.head = nn.Conv2d(width, classes, 1)

        def forward(self, x: Tensor) -> Tensor:
            F = nn.functional
            whole = self.down[0](x)
            half = self.down[1](F.max_pool2d(whole, 2))
            x = self.transposed(self.bottom(F.max_pool2d(half, 2)))
            x = F.interpolate(
                self.up[0](library.cat([x, half], 1)), scale_factor=2, mode="bilinear"
            )
            return self.head(self.up[1](library.cat([x, whole], 1)))

    return UNet()


def lstm(library: Any, vocabulary: int, width: int) -> Module:
    """Tokens `[batch, length]` to next-token logits `[batch * length, vocabulary]`."""
    nn = library.nn

    class Model(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.tokens = nn.Embedding(vocabulary, width)
            self.layers = nn.LSTM(width, width, 2, batch_first=True)
            self.head = nn.Linear(width, vocabulary)

        def forward(self, tokens: Tensor) -> Tensor:
            return self.head(self.layers(self.tokens(tokens))[0]).reshape(-1, vocabulary)

    return Model()
