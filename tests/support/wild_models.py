"""Small models in the styles that people deploy. With other imports, this runs on workbench."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence


def images(n):
    return (torch.randn(n, 3, 8, 8),)


def sound(n):
    return (torch.randn(n, 64 + 16 * n),)


def words(n):
    return (torch.randint(1, 20, (n, n + 3)),)


class MobileBlock(nn.Module):
    example = images

    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(3, 6, 3, 2, 1, bias=False),
            nn.BatchNorm2d(6),
            nn.Hardswish(inplace=True),
            nn.Conv2d(6, 6, 3, padding=1, groups=6),
            nn.ReLU6(inplace=True),
        )
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(6, 6, 1), nn.Hardsigmoid())
        self.head = nn.Sequential(nn.Flatten(), nn.Dropout(0.0), nn.Linear(96, 4))

    def forward(self, x):
        x = self.body(x)
        x = x * self.gate(x)
        n, c, h, w = x.size()
        x = x.view(n, 2, c // 2, h, w).transpose(1, 2).contiguous().view(n, -1, h, w)
        return self.head(x)


class UNet(nn.Module):
    example = images

    def __init__(self):
        super().__init__()
        self.down = nn.Conv2d(3, 4, 3, padding="same")
        self.norm = nn.GroupNorm(2, 4)
        self.up = nn.ConvTranspose2d(4, 4, 3, 2, 1, output_padding=1)
        self.pool = nn.MaxPool2d(2)
        self.out = nn.Conv2d(16, 2, 3, padding=1, padding_mode="reflect")

    def forward(self, x):
        skip = F.leaky_relu(self.norm(self.down(x)), 0.1)
        low = self.pool(skip)
        smooth = F.interpolate(low, size=skip.shape[-2:], mode="bilinear", align_corners=False)
        parts = [
            self.up(low),
            smooth,
            F.interpolate(low, scale_factor=2.0),
            skip,
        ]
        return F.log_softmax(self.out(torch.cat(parts, dim=1)), dim=1)


class StyleNetwork(nn.Sequential):
    example = images

    def __init__(self):
        super().__init__(
            nn.ReflectionPad2d(1),
            nn.Conv2d(3, 8, 3, bias=False),
            nn.InstanceNorm2d(8, affine=True, track_running_stats=True),
            nn.PReLU(8),
            nn.PixelShuffle(2),
            nn.AvgPool2d(3, 2, 1, count_include_pad=False),
            nn.LocalResponseNorm(2),
            nn.Upsample(scale_factor=1.5, mode="bicubic"),
            nn.ZeroPad2d((1, 0, 0, 1)),
            nn.AdaptiveMaxPool2d((3, 4)),
            nn.Mish(),
        )


class Detector(nn.Module):
    example = images

    def __init__(self):
        super().__init__()
        self.heads = nn.ModuleList([nn.Conv2d(3, 5, size, size) for size in (2, 4)])
        self.register_buffer("anchor", torch.tensor([1.5, 2.5]))

    def forward(self, x) -> dict[str, Tensor]:
        found = []
        for head in self.heads:
            y = F.silu(head(x)).permute(0, 2, 3, 1).sigmoid().clone()
            rows, columns = torch.meshgrid(
                [torch.arange(y.shape[1]), torch.arange(y.shape[2])], indexing="ij"
            )
            y[..., :2] = y[..., :2] * 2 - 0.5 + torch.stack((columns, rows), 2).float()
            y[..., 2:4] *= self.anchor
            found.append(y.flatten(1, 2))
        boxes = torch.cat(found, 1)
        scores, order = boxes[..., 4].topk(3, dim=1)
        best = boxes.gather(1, order.unsqueeze(-1).expand(-1, -1, 5))
        return {"boxes": best[..., :4].clamp(min=0), "scores": scores[scores > 0.1]}


class Warp(nn.Module):
    example = images

    def __init__(self):
        super().__init__()
        self.place = nn.Linear(3, 6)

    def forward(self, x):
        theta = self.place(x.mean([2, 3])).view(-1, 2, 3)
        x = F.grid_sample(
            x, F.affine_grid(theta, x.size(), align_corners=False), align_corners=False
        )
        patches = F.normalize(F.unfold(x, 2, stride=2), dim=1)
        return F.fold(patches, (8, 8), 2, stride=2).roll((1, -1), (2, 3)).flip(-1)


class VisionTransformer(nn.Module):
    example = images

    def __init__(self):
        super().__init__()
        self.patches, self.token = nn.Conv2d(3, 8, 4, 4), nn.Parameter(torch.randn(1, 1, 8))
        self.block = nn.TransformerEncoderLayer(
            8, 2, 16, 0.0, "gelu", batch_first=True, norm_first=True
        )
        self.attention = nn.MultiheadAttention(8, 2, batch_first=True)

    def forward(self, x):
        x = self.patches(x).flatten(2).transpose(1, 2)
        x = self.block(torch.cat([self.token.expand(x.shape[0], -1, -1), x], 1))
        y, weights = self.attention(x, x, x)
        assert weights is not None
        return y[:, 0], weights


class Denoiser(nn.Module):
    example = sound

    def __init__(self):
        super().__init__()
        self.register_buffer("window", torch.hann_window(16))
        self.gru, self.mask = nn.GRU(9, 6, 2, batch_first=True), nn.Linear(6, 9)

    def forward(self, x):
        spectrum = torch.stft(x, 16, 8, window=self.window, return_complex=True)
        hidden, _ = self.gru(torch.log1p(spectrum.abs()).transpose(1, 2))
        spectrum = spectrum * self.mask(hidden).sigmoid().transpose(1, 2)
        return torch.istft(spectrum, 16, 8, window=self.window, length=x.size(-1))


class MelFeatures(nn.Module):
    example = sound

    def __init__(self):
        super().__init__()
        self.bank = nn.Parameter(torch.rand(9, 4))

    def forward(self, x):
        x = torch.cat([x[:, :1], x[:, 1:] - 0.97 * x[:, :-1]], 1)
        frames = x.unfold(-1, 16, 8) * torch.hamming_window(16, periodic=False)
        power = torch.view_as_real(torch.fft.rfft(frames)).pow(2).sum(-1)
        decibels = 10 * torch.log10(torch.clamp(power @ self.bank, min=1e-10))
        decibels = torch.max(decibels, decibels.amax(dim=(-2, -1), keepdim=True) - 80)
        return (decibels - decibels.mean(1, keepdim=True)) / (decibels.std(1, keepdim=True) + 1e-5)


class WaveNet(nn.Module):
    example = sound

    def __init__(self):
        super().__init__()
        self.first = nn.Conv1d(1, 4, 4, 2)
        self.layers = nn.ModuleList([nn.Conv1d(4, 8, 2, dilation=2**n) for n in range(2)])
        self.last = nn.Sequential(nn.BatchNorm1d(4), nn.ELU(), nn.ConvTranspose1d(4, 1, 4, 2))

    def forward(self, x):
        x = self.first(x.unsqueeze(1))
        for index, layer in enumerate(self.layers):
            x = x + F.glu(layer(F.pad(x, [1 << index, 0])), 1) * math.sqrt(0.5)
        return F.max_pool1d(self.last(x), 2).squeeze(1)


class VoiceDetector(nn.Module):
    """Keeps its state from one call to the next."""

    example = sound

    def __init__(self):
        super().__init__()
        self.filters, self.cell = nn.Conv1d(1, 6, 16, 8), nn.LSTMCell(3, 4)
        self.register_buffer("state", torch.zeros(2, 1, 4))

    def forward(self, x):
        bands = self.filters(F.pad(x[:, None], (4, 4), mode="reflect"))
        size = torch.sqrt(bands[:, :3] ** 2 + bands[:, 3:] ** 2).mean((0, 2))
        h, c = self.cell(size[None], (self.state[0].clone(), self.state[1].clone()))
        self.state.copy_(torch.stack([h, c]).detach())
        return torch.sigmoid(h)


class Tagger(nn.Module):
    example = words

    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(20, 6, padding_idx=0)
        self.lstm = nn.LSTM(6, 4, bidirectional=True, batch_first=True, proj_size=3)
        self.rnn = nn.RNN(6, 3, nonlinearity="relu", bias=False)

    def forward(self, tokens):
        lengths = (tokens > 6).sum(1).clamp(min=1)
        packed = pack_padded_sequence(self.embed(tokens), lengths, True, enforce_sorted=False)
        packed, (h, _) = self.lstm(packed)
        padded, _ = pad_packed_sequence(packed, total_length=tokens.size(1))
        return self.rnn(padded)[0], h


class Translator(nn.Module):
    example = words

    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(20, 8)
        self.model = nn.Transformer(8, 2, 1, 1, 16, 0.0)

    def forward(self, tokens):
        x, length = self.embed(tokens.t()), tokens.size(1)
        future = torch.triu(torch.full((length, length), float("-inf")), diagonal=1)
        padding = (tokens < 4) & (torch.arange(length) > 0)
        y = self.model(x, x, tgt_mask=future, src_key_padding_mask=padding, tgt_is_causal=False)
        return F.linear(y, self.embed.weight)


class LanguageModel(nn.Module):
    example = words

    def __init__(self):
        super().__init__()
        self.embed, self.norm = nn.Embedding(20, 8), nn.RMSNorm(8)
        self.qkv, self.out = nn.Linear(8, 24, bias=False), nn.Linear(8, 20)

    def rotate(self, x):
        angles = torch.outer(torch.arange(x.size(2)).float(), 1.0 / 100 ** (torch.arange(2) / 2))
        pairs = torch.view_as_complex(x.reshape(x.size(0), 2, -1, 2, 2).contiguous())
        return torch.view_as_real(pairs * torch.polar(torch.ones_like(angles), angles)).flatten(3)

    def forward(self, tokens):
        x = self.norm(self.embed(tokens))
        q, k, v = self.qkv(x).unflatten(-1, (3, 2, 4)).permute(2, 0, 3, 1, 4).unbind(0)
        y = F.scaled_dot_product_attention(self.rotate(q), self.rotate(k), v, is_causal=True)
        scores = torch.einsum("bhid,bhjd->bhij", q, k).masked_fill(tokens[:, None, None] == 3, -1e4)
        y = y + scores.softmax(-1).type_as(v) @ v
        logits = self.out(F.gelu(y.transpose(1, 2).reshape_as(x), approximate="tanh"))
        return F.cross_entropy(logits[:, :-1].transpose(1, 2), tokens[:, 1:], label_smoothing=0.1)


class Recommender(nn.Module):
    example = words

    def __init__(self):
        super().__init__()
        self.bag, self.items = nn.EmbeddingBag(20, 4), nn.Embedding(20, 4, max_norm=1.0)
        self.pair = nn.Bilinear(4, 4, 1)

    def forward(self, tokens):
        user, item = self.bag(tokens), self.items(tokens[:, 0])
        counts = F.one_hot(tokens, 20).sum(1).to(user.dtype)
        score = self.pair(user, item).squeeze(-1) + F.cosine_similarity(user, item)
        loss = F.binary_cross_entropy_with_logits(score, torch.ones_like(score))
        return loss + F.smooth_l1_loss(user, item) + torch.cdist(user, item).mean(), counts


class GreedyDecoder(nn.Module):
    """Its loop depends on the data, so it is only scripted."""

    example = words
    vocabulary: dict[int, str]

    def __init__(self):
        super().__init__()
        self.embed, self.cell, self.out = nn.Embedding(20, 5), nn.GRUCell(5, 5), nn.Linear(5, 20)
        self.vocabulary = {index: chr(97 + index) for index in range(20)}

    def forward(self, tokens):
        h, seen = self.embed(tokens).mean(1), [int(tokens[0, 0])]
        while len(seen) < 6:
            h = self.cell(self.embed(torch.tensor([seen[-1]])).expand_as(h), h)
            best = int(self.out(h)[0].argmax().item())
            if best in seen[1:]:
                break
            seen.append(best)
        text = "-".join([self.vocabulary[each] for each in sorted(seen)]).upper()
        return h, [ord(letter) for letter in text.replace("-", "")]


MODELS = {name: each for name, each in globals().items() if hasattr(each, "example")}
