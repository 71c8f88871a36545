"""A transformer as learners write one: heads in a list, and attention from plain ops."""

import workbench as wb
import workbench.nn.functional as F
from workbench import nn


class Head(nn.Module):
    def __init__(self, width, size):
        super().__init__()
        self.key, self.query, self.value = (nn.Linear(width, size, bias=False) for _ in range(3))

    def forward(self, x):
        scores = self.query(x) @ self.key(x).transpose(-2, -1) / 4
        future = wb.ones(x.shape[1], x.shape[1]).triu(1).bool()
        return scores.masked_fill(future, float("-inf")).softmax(-1) @ self.value(x)


class Attention(nn.Module):
    def __init__(self, width, count):
        super().__init__()
        self.heads = nn.ModuleList(Head(width, width // count) for _ in range(count))
        self.proj = nn.Linear(width, width)

    def forward(self, x):
        return self.proj(wb.cat([head(x) for head in self.heads], -1))


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.ln1, self.attn = nn.LayerNorm(width), Attention(width, 4)
        self.ln2, self.up = nn.LayerNorm(width), nn.Linear(width, 2 * width)
        self.down = nn.Linear(2 * width, width)

    def forward(self, x):
        x = x + self.attn(self.ln1(x))
        return x + self.down(F.gelu(self.up(self.ln2(x))))


class Transformer(nn.Module):
    def __init__(self, depth=2, width=16):
        super().__init__()
        self.embed = nn.Embedding(20, width)
        self.position = nn.Parameter(wb.randn(32, width))
        self.blocks = nn.ModuleList(Block(width) for _ in range(depth))
        self.out = nn.Linear(width, 20)

    def forward(self, tokens):
        x = self.embed(tokens) + self.position[: tokens.shape[1]]
        for block in self.blocks:
            x = block(x)
        return self.out(x)
