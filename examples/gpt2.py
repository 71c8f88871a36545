"""Continue a sentence with a pretrained DistilGPT2: `python -m examples.gpt2 ["Some words"]`.

The first run downloads 353 MB.
"""

import argparse

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import workbench as wb
import workbench.nn.functional as F
from workbench import nn

NAME = "distilbert/distilgpt2"
PROMPT = "Once upon a time, a student of mathematics"
VOCABULARY, POSITIONS, WIDTH, HEADS, DEPTH = 50257, 1024, 768, 12, 6


class Attention(nn.Module):
    """Each token reads from itself and from the tokens before it."""

    def __init__(self):
        super().__init__()
        self.c_attn = nn.Linear(WIDTH, 3 * WIDTH)
        self.c_proj = nn.Linear(WIDTH, WIDTH)

    def forward(self, x, past):
        batch, length, _ = x.shape
        heads = self.c_attn(x).view(batch, length, 3, HEADS, -1)
        query, key, value = heads.permute(2, 0, 3, 1, 4).unbind(0)
        if past is not None:
            key, value = wb.cat([past[0], key], 2), wb.cat([past[1], value], 2)
        mixed = F.scaled_dot_product_attention(query, key, value, is_causal=past is None)
        return self.c_proj(mixed.transpose(1, 2).reshape(batch, length, WIDTH)), (key, value)


class FeedForward(nn.Module):
    def __init__(self):
        super().__init__()
        self.c_fc = nn.Linear(WIDTH, 4 * WIDTH)
        self.c_proj = nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x):
        return self.c_proj(F.gelu(self.c_fc(x), approximate="tanh"))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.ln_1, self.attn = nn.LayerNorm(WIDTH), Attention()
        self.ln_2, self.mlp = nn.LayerNorm(WIDTH), FeedForward()

    def forward(self, x, past):
        change, present = self.attn(self.ln_1(x), past)
        x = x + change
        return x + self.mlp(self.ln_2(x)), present


class GPT2(nn.Module):
    """Tokens `[batch, length]` to logits `[batch, length, vocabulary]` for the token after each.

    It also returns each block's keys and values. Given those as `past`, it takes just one token.
    """

    def __init__(self):
        super().__init__()
        self.wte, self.wpe = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(POSITIONS, WIDTH)
        self.h = nn.ModuleList(Block() for _ in range(DEPTH))
        self.ln_f = nn.LayerNorm(WIDTH)

    def forward(self, tokens, past=None):
        start = past[0][0].shape[2] if past else 0
        positions = wb.arange(start, start + tokens.shape[1], device=tokens.device)
        x, present = self.wte(tokens) + self.wpe(positions), []
        for block, remembered in zip(self.h, past or [None] * DEPTH, strict=True):
            x, keys_and_values = block(x, remembered)
            present.append(keys_and_values)
        # The output layer shares the embedding's weights.
        return F.linear(self.ln_f(x), self.wte.weight), present


def pretrained():
    saved, model = wb.load(hf_hub_download(NAME, "model.safetensors")), GPT2()
    weights = {name: saved[f"transformer.{name}"] for name in model.state_dict()}
    for name, module in model.named_modules():
        if isinstance(module, nn.Linear):  # The file has these as [inputs, outputs].
            weights[f"{name}.weight"] = weights[f"{name}.weight"].t()
    model.load_state_dict(weights)
    return model.eval()


def tokenizer():
    return Tokenizer.from_file(hf_hub_download(NAME, "tokenizer.json")).compile()


@wb.no_grad()
def generate(model, tokens, count):
    """`tokens`, followed `count` times by the most likely next one."""
    pieces, past = [tokens], None
    for _ in range(count):
        logits, past = model(pieces[-1], past)
        pieces.append(logits[:, -1].argmax(-1, keepdim=True))
    return wb.cat(pieces, 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default=PROMPT)
    parser.add_argument("--tokens", type=int, default=20, help="how many to add")
    options, words = parser.parse_args(), tokenizer()
    tokens = words.encode(options.prompt).ids
    if not 0 < len(tokens) <= POSITIONS - options.tokens:
        parser.error(f"give a prompt that comes to at most {POSITIONS} tokens with those added")
    print(words.decode(generate(pretrained(), wb.tensor([tokens]), options.tokens)[0].tolist()))


if __name__ == "__main__":
    main()
