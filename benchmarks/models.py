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
            batch = x.shape[0]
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
            positions = library.arange(length, device=tokens.device)
            x = self.blocks(self.tokens(tokens) + self.positions(positions))
            return self.head(self.norm(x)).view(-1, vocabulary)

    return GPT()
