"""The models that books and tutorials train, for a few steps each."""

# ruff: noqa: E402

import math

import torch
import torch.nn.functional as F
import torch.utils.data as data
from showing import show
from torch import nn, optim

torch.manual_seed(2)
tokens, images = torch.randint(1, 20, (4, 6)), torch.rand(4, 1, 8, 8)


def fit(name, model, loss_of):
    optimizer = optim.SGD(model.parameters(), 0.05, momentum=0.9)
    for _ in range(2):
        optimizer.zero_grad(set_to_none=True)
        (loss := loss_of(model)).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
    show(name, loss)


# %% Text of different lengths
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(20, 8, padding_idx=0)
        self.rnn = nn.LSTM(8, 6, 2, batch_first=True, dropout=0.2, bidirectional=True)
        for name in self.rnn._flat_weights_names:
            if "weight" in name:
                nn.init.orthogonal_(self.rnn._parameters[name])

    def forward(self, rows):
        self.rnn.flatten_parameters()
        embedded = self.embed(pad_sequence(rows, batch_first=True))
        packed = pack_padded_sequence(embedded, list(map(len, rows)), True, enforce_sorted=False)
        return pad_packed_sequence(self.rnn(packed)[0], batch_first=True)[0]


fit("tagger", Tagger(), lambda model: model([tokens[0, :3], tokens[1]]).square().sum())

# %% Bags of words
bag = nn.EmbeddingBag(20, 4)
optimizer = optim.SGD(bag.parameters(), 0.1)
bag(tokens.flatten(), torch.tensor([0, 5])).square().sum().backward()
optimizer.step()
show("bags", bag.weight)

# %% Translation
model = nn.Transformer(8, 2, 1, 1, 16, dropout=0.0, batch_first=True)
source, mask = torch.randn(4, 6, 8), nn.Transformer.generate_square_subsequent_mask(6)
fit(
    "translator",
    model,
    lambda model: model(source, source, tgt_mask=mask, src_key_padding_mask=tokens > 17)[
        ..., 0
    ].mean(),
)

# %% A small GPT
from torch.nn.attention import SDPBackend, sdpa_kernel


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.qkv, self.head = (
            nn.Embedding(20, 8),
            nn.Linear(8, 24),
            nn.Linear(8, 20, bias=False),
        )
        self.head.weight, self.norm = self.embed.weight, nn.RMSNorm(8)
        self.register_buffer(
            "turns",
            torch.polar(torch.ones(6, 2), torch.outer(torch.arange(6.0), torch.tensor([1, 0.1]))),
            persistent=False,
        )

    def forward(self, ids):
        q, k, v = self.qkv(self.norm(self.embed(ids))).view(4, 6, 3, 2, 4).permute(2, 0, 3, 1, 4)
        q = torch.view_as_real(
            torch.view_as_complex(q.reshape(4, 2, 6, 2, 2)) * self.turns
        ).flatten(3)
        with sdpa_kernel(SDPBackend.MATH):
            mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        return self.head(mixed.transpose(1, 2).contiguous().view(4, 6, 8))


gpt = Attention()
fit(
    "gpt",
    gpt,
    lambda model: F.cross_entropy(
        model(tokens).flatten(0, 1), tokens.roll(-1, 1).view(-1), ignore_index=-1
    ),
)
logits = gpt(tokens)[:, -1].detach()
logits[logits < torch.topk(logits, 5)[0][:, [-1]]] = -float("Inf")
print(torch.multinomial(F.softmax(logits, dim=-1), num_samples=1).tolist())
torch.optim.AdamW(gpt.parameters(), betas=(0.9, 0.95), fused=True).step()


# %% A critic with a gradient penalty
def penalised(critic):
    mixed = torch.lerp(
        images, images.flip(0), torch.FloatTensor(4, 1, 1, 1).uniform_()
    ).requires_grad_()
    (slope,) = torch.autograd.grad(critic(mixed).sum(), mixed, create_graph=True, only_inputs=True)
    return (slope.view(4, -1).norm(2, dim=1) - 1).pow(2).mean()


fit(
    "critic",
    nn.Sequential(
        nn.utils.spectral_norm(nn.Conv2d(1, 3, 4, 2, 1)),
        nn.InstanceNorm2d(3, affine=True),
        nn.LeakyReLU(0.2, inplace=True),
        nn.Conv2d(3, 1, 4),
    ),
    penalised,
)


# %% Denoising
def denoised(model):
    kept = torch.cumprod(1 - torch.linspace(1e-4, 0.2, 10), axis=0).gather(
        -1, torch.randint(10, (4,))
    )[:, None, None, None]
    noise = torch.randn_like(images)
    return F.smooth_l1_loss(model(kept.sqrt() * images + (1 - kept).sqrt() * noise), noise)


fit(
    "diffusion",
    nn.Sequential(
        nn.Conv2d(1, 4, 3, 2, 1),
        nn.GroupNorm(2, 4),
        nn.SiLU(),
        nn.Dropout2d(0.1),
        nn.Upsample(scale_factor=2),
        nn.ConvTranspose2d(4, 1, 3, padding=1),
    ),
    denoised,
)


# %% A spatial transformer
def warped(model):
    return F.grid_sample(
        images,
        F.affine_grid(model(images.flatten(1)).view(-1, 2, 3), images.size(), False),
        align_corners=False,
    ).mean()


fit("warp", nn.Linear(64, 6), warped)

# %% Policies
from torch.distributions.categorical import Categorical
from torch.distributions.normal import Normal


def surprise(model):
    out = model(images.flatten(1))
    choice, push = Categorical(logits=out), Normal(out, out.exp())
    return -(
        choice.log_prob(choice.sample())
        + push.log_prob(push.rsample()).sum(axis=-1)
        + choice.entropy()
    ).mean()


fit("policy", nn.Linear(64, 3), surprise)
rewards = torch.zeros(4)
rewards[torch.tensor(tuple(map(bool, [1, 0, 1, 0])), dtype=torch.bool)] = (
    images[:2].flatten(1).max(1).values
)


# %% Loading data
class Stream(data.IterableDataset[tuple]):
    def __iter__(self):
        worker = data.get_worker_info()
        return iter(
            {"x": torch.tensor([n, math.pi]), "name": str(n)}
            for n in range(worker.id, 6, worker.num_workers)
        )


print([batch["name"] for batch in data.DataLoader(Stream(), batch_size=2, num_workers=2)])
train, _ = data.random_split(
    data.TensorDataset(tokens), [0.75, 0.25], torch.Generator().manual_seed(42)
)
sampler = data.sampler.WeightedRandomSampler([1, 2, 3], 4)
print(
    [
        rows[0][:, 0].tolist()
        for rows in data.dataloader.DataLoader(train, 2, sampler=sampler, pin_memory=True)
    ]
)


# %% Scripts and traces
class Gate(nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x if x.sum() > 0 else -torch.relu(x)


torch.jit.script(nn.Sequential(nn.Flatten(), Gate())).save("gate.pt")
show(
    "scripts",
    torch.jit.load("gate.pt")(images),
    torch.jit.trace(nn.Conv2d(1, 1, 3), images)(images),
)


# %% Operators of one's own
@torch.library.custom_op("book::cube", mutates_args=())
def cube(x: torch.Tensor) -> torch.Tensor:
    return torch.from_numpy(x.detach().numpy() ** 3)


cube.register_autograd(
    lambda ctx, grad: 3 * ctx.saved_tensors[0] ** 2 * grad,
    setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
)
x = torch.randn(3, requires_grad=True)
show("cube", torch.ops.book.cube(x), *torch.autograd.grad(cube(x).sum(), x))

# %% Lists of tensors
parts = [torch.randn(3), torch.randn(2)]
torch._foreach_addcmul_(parts, parts, parts, value=0.5)
torch._foreach_maximum_(parts, torch._foreach_mul(parts, [2.0, -1.0]))
torch._foreach_lerp_(parts, torch._foreach_neg(parts), weight=0.25)
show("foreach", *parts, *torch._foreach_norm(parts, 1))


# %% Counting operations
from torch.utils.flop_counter import FlopCounterMode

model = nn.Sequential(nn.Conv2d(1, 4, 3), nn.ConvTranspose2d(4, 2, 3, 2), nn.Linear(13, 5))
with FlopCounterMode(display=False) as counter:
    model(images).sum().backward()
print(counter.get_total_flops())
