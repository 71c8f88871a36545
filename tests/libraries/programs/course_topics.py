"""The later weeks of courses, in miniature. Each part is a program of its own."""

# ruff: noqa: E402

import collections
import copy
import itertools
import math
import random

import numpy as np
import torch
import torch.nn.functional as F
from showing import show
from torch import distributions as D, nn, optim

torch.manual_seed(0)


def train(name, parameters, loss_of, kind=optim.Adam, lr=0.01):
    optimizer, losses = kind(parameters, lr=lr), []
    for _ in range(3):
        optimizer.zero_grad()
        loss = loss_of()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    print(name, losses)


def mlp(*sizes):
    layers = [(nn.Linear(a, b), nn.Tanh()) for a, b in itertools.pairwise(sizes)]
    return nn.Sequential(*itertools.chain(*layers))[:-1]


# %% Deep Q-learning
Step = collections.namedtuple("Step", "state action following reward")
random.seed(0)
policy, target = mlp(4, 8, 2), mlp(4, 8, 2)
target.load_state_dict(policy.state_dict())
memory = collections.deque(maxlen=20)
for t in range(12):
    state = torch.tensor(np.full(4, t / 9), dtype=torch.float32).unsqueeze(0)
    with torch.no_grad():
        memory.append(
            Step(
                state,
                policy(state).max(1).indices.view(1, 1),
                None if t % 4 == 3 else state + 1,
                torch.tensor([1.0]),
            )
        )


def error():
    batch = Step(*zip(*random.sample(memory, 6), strict=True))
    goes_on = torch.tensor(tuple(each is not None for each in batch.following), dtype=torch.bool)
    future = torch.zeros(6)
    future[goes_on] = (
        target(torch.cat([s for s in batch.following if s is not None])).max(1)[0].detach()
    )
    values = policy(torch.cat(batch.state)).gather(1, torch.cat(batch.action))
    return nn.SmoothL1Loss()(values, (future * 0.99 + torch.cat(batch.reward)).unsqueeze(1))


train("q", policy.parameters(), error, optim.RMSprop)
for old, new in zip(target.parameters(), policy.parameters(), strict=True):
    new.grad.data.clamp_(-1, 1)
    old.data.copy_(0.1 * new.data + 0.9 * old.data)
show("target", old)

# %% Proximal and soft policies
actor, log_std = mlp(3, 8, 2), nn.Parameter(torch.zeros(1, 2))
nn.init.orthogonal_(actor[0].weight, np.sqrt(2))
states, advantages = torch.Tensor(np.linspace(0, 1, 18).reshape(6, 3)), torch.randn(6)
first = D.Normal(actor(states), log_std.expand(6, 2).exp())
actions = first.sample()
before = first.log_prob(actions).sum(1).detach()


def clipped():
    now = D.Independent(D.Normal(actor(states), log_std.exp()), 1)
    ratio = (now.log_prob(actions) - before).exp()
    squashed = D.TransformedDistribution(now, [D.transforms.TanhTransform(cache_size=1)])
    return (
        -torch.min(ratio * advantages, ratio.clamp(0.8, 1.2) * advantages).mean()
        + 0.1 * squashed.log_prob(squashed.rsample()).mean()
        - now.entropy().mean()
    )


train("ppo", [*actor.parameters(), log_std], clipped)
print(
    D.Categorical(logits=actor(states)).sample().numpy(),
    D.MultivariateNormal(torch.zeros(2), torch.diag(torch.full((2,), 0.5))).sample(),
)

# %% A convolutional GAN
maker = nn.Sequential(
    nn.ConvTranspose2d(4, 8, 4, 1, 0, bias=False),
    nn.BatchNorm2d(8),
    nn.ReLU(True),
    nn.ConvTranspose2d(8, 1, 4, 2, 1),
    nn.Tanh(),
)
judge = nn.Sequential(
    nn.utils.spectral_norm(nn.Conv2d(1, 4, 4, 2, 1)),
    nn.InstanceNorm2d(4, affine=True),
    nn.LeakyReLU(0.2, inplace=True),
    nn.Conv2d(4, 1, 4),
    nn.Sigmoid(),
)


def start(m):
    if m.__class__.__name__.find("Conv") != -1:
        nn.init.normal_(m.weight.data, 0.0, 0.02)


print(maker.apply(start), judge)
label = torch.full((3,), 1.0, dtype=torch.float)
train(
    "maker",
    maker.parameters(),
    lambda: nn.BCELoss()(judge(maker(torch.randn(3, 4, 1, 1))).view(-1), label),
)
train(
    "judge",
    judge.parameters(),
    lambda: nn.BCELoss()(judge(maker(torch.randn(3, 4, 1, 1)).detach()).view(-1), label.fill_(0)),
)

# %% Variational and quantized autoencoders
encoder, decoder, codes, x = mlp(6, 4), mlp(2, 6), nn.Embedding(5, 2), torch.rand(4, 6)


def bound():
    mean, log_variance = encoder(x).chunk(2, dim=-1)
    q = D.Normal(mean, (0.5 * log_variance).exp())
    return (
        F.binary_cross_entropy(decoder(q.rsample()).sigmoid(), x, reduction="sum")
        + D.kl.kl_divergence(q, D.Normal(0.0, 1.0)).sum()
    )


def quantized():
    z = encoder(x).view(-1, 2)
    nearest = codes(torch.cdist(z, codes.weight).argmin(1))
    soft = F.gumbel_softmax(z, tau=0.5, hard=True)
    return F.mse_loss(z + (nearest - z).detach(), soft) + F.mse_loss(nearest, z.detach())


train("vae", [*encoder.parameters(), *decoder.parameters()], bound)
train("vq", [*encoder.parameters(), codes.weight], quantized)

# %% Style transfer and attacks
features = (
    nn.Sequential(
        nn.ReflectionPad2d(1), nn.Conv2d(3, 4, 3), nn.ReLU(inplace=False), nn.AvgPool2d(2)
    )
    .eval()
    .requires_grad_(False)
)
image, style = torch.rand(1, 3, 8, 8).requires_grad_(True), torch.rand(1, 3, 8, 8)


def gram(x):
    flat = features(x).view(4, -1)
    return torch.mm(flat, flat.t()).div(flat.numel())


def closure():
    with torch.no_grad():
        image.clamp_(0, 1)
    optimizer.zero_grad()
    loss = (
        1e3 * F.mse_loss(gram(image), gram(style)) + (image[..., 1:] - image[..., :-1]).abs().mean()
    )
    loss.backward()
    return loss


optimizer = optim.LBFGS([image], max_iter=3)
show(
    "style", optimizer.step(closure), image, torch.clamp(image + 0.1 * image.grad.data.sign(), 0, 1)
)

# %% Where a network looks
net = nn.Sequential(
    nn.Conv2d(1, 3, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 2)
)
seen = {}
net[1].register_forward_hook(lambda module, inputs, output: seen.update(maps=output))
net[1].register_full_backward_hook(lambda module, given, taken: seen.update(grads=taken[0]))
net(torch.randn(1, 1, 6, 6))[:, 1].backward()
heat = (seen["grads"].mean(dim=[2, 3], keepdim=True) * seen["maps"]).sum(1, keepdim=True)
show(
    "heat",
    F.interpolate(heat, size=(6, 6), mode="bicubic", align_corners=False),
    F.upsample(heat, scale_factor=2),
    heat.quantile(0.9),
)

# %% Segmentation
down, up = nn.Conv2d(1, 4, 3, padding=1), nn.Conv2d(8, 3, 1)
image, mask = (
    torch.randn(2, 1, 7, 7).to(memory_format=torch.channels_last),
    torch.randint(3, (2, 7, 7)),
)


def dice():
    skip = down(image)
    low, where = F.max_pool2d(skip[..., :6, :6], 2, return_indices=True)
    high = F.pad(
        F.max_unpool2d(low, where, 2)
        + nn.Upsample(scale_factor=2, mode="bilinear", align_corners=True)(low),
        [0, 1, 0, 1],
    )
    scores, wanted = (
        up(torch.cat([skip, high], dim=1)),
        F.one_hot(mask, 3).permute(0, 3, 1, 2).float(),
    )
    return (
        F.cross_entropy(scores, mask, weight=torch.tensor([1.0, 2, 3]), label_smoothing=0.1)
        - (scores.softmax(1) * wanted).sum(dim=(-1, -2)).mean() / 49
    )


train("unet", [*down.parameters(), *up.parameters()], dice)
print(torch.bincount(3 * mask.flatten() + mask.flip(0).flatten(), minlength=9).reshape(3, 3))

# %% Word vectors
centre, context = nn.Embedding(12, 4, sparse=True), nn.Embedding(12, 4, sparse=True)
words, noise = torch.randint(12, (2, 8)), torch.arange(1.0, 13) ** 0.75


def contrast():
    others = context(torch.multinomial(noise, 24, replacement=True)).view(8, 3, 4).neg()
    near = F.logsigmoid((centre(words[0]) * context(words[1])).sum(1))
    return -(
        near + torch.bmm(others, centre(words[0]).unsqueeze(2)).sigmoid().log().squeeze().sum(1)
    ).mean()


for kind in (optim.SparseAdam, optim.SGD, optim.Adagrad):
    train("vectors", [centre.weight, context.weight], contrast, kind)
print(F.cosine_similarity(centre.weight[:1], centre.weight).topk(3).indices)
bag = nn.EmbeddingBag(12, 4, sparse=True)
bag(words[0], torch.tensor([0, 3])).sum().backward()
show("clipped", nn.utils.clip_grad_norm_(mlp(1, 1).parameters(), 0.1), bag.weight.grad.to_dense())

# %% A recurrent language model
embed, lstm, head = (
    nn.Embedding(20, 8),
    nn.LSTM(8, 8, 2, dropout=0.3),
    nn.AdaptiveLogSoftmaxWithLoss(8, 20, [5, 10], 2.0),
)
text = torch.randint(20, (24,)).narrow(0, 0, 21).view(3, -1).t().contiguous()
hidden = tuple(next(lstm.parameters()).new_zeros(2, 3, 8) for _ in "hc")
lstm.flatten_parameters()


def surprise():
    global hidden
    output, hidden = lstm(embed(text[:-1]), tuple(each.detach() for each in hidden))
    return head(output.view(-1, 8), text[1:].view(-1)).loss


train(
    "words", [*embed.parameters(), *lstm.parameters(), *head.parameters()], surprise, optim.ASGD, 1
)
print(
    lstm,
    [name for name, _ in lstm.named_parameters()],
    len(lstm.all_weights),
    lstm.weight_hh_l0.shape,
)

# %% Tagging with a conditional random field
emit, moves = nn.GRU(4, 2, bidirectional=True, batch_first=True), nn.Parameter(torch.randn(4, 4))
moves.data[0, :] = -10000
packed = nn.utils.rnn.pack_padded_sequence(
    torch.randn(2, 3, 4), torch.tensor([2, 3]), batch_first=True, enforce_sorted=False
)
print(packed)


def partition():
    scores, lengths = nn.utils.rnn.pad_packed_sequence(emit(packed)[0], batch_first=True)
    alpha = torch.full((2, 4), 0.0)
    for t, step in enumerate(scores.unbind(1)):
        alpha = torch.where(
            (t < lengths)[:, None], torch.logsumexp(alpha[:, None] + moves, 2) + step, alpha
        )
    return alpha.logsumexp(1).mean()


train("crf", [moves, *emit.parameters()], partition, optim.Adadelta, 1)
show(
    "ctc",
    nn.CTCLoss(zero_infinity=True)(
        torch.randn(6, 2, 4).log_softmax(2), torch.tensor([[1, 2], [3, 3]]), (6, 5), (2, 2)
    ),
)

# %% A modern language model's parts
x = torch.randn(1, 5, 8)
turns = torch.polar(
    torch.ones(5, 2), torch.outer(torch.arange(5), 1.0 / 100 ** (torch.arange(0, 4, 2).float() / 4))
)
q = (
    torch.view_as_real(
        torch.view_as_complex(nn.RMSNorm(8)(x).reshape(1, 5, 2, 2, 2)) * turns[:, None]
    )
    .flatten(3)
    .transpose(1, 2)
)
attended = F.scaled_dot_product_attention(q, q[:, :1], q[:, :1], is_causal=True, enable_gqa=True)
gate, experts = nn.Linear(8, 3), nn.ModuleList(mlp(8, 8) for _ in range(3))
weights, chosen = torch.topk(gate(x[0]).softmax(-1), 2)
mixed = torch.zeros_like(x[0])
for number in torch.unique(chosen).tolist():
    rows, slot = torch.where(chosen == number)
    mixed.index_add_(0, rows, F.silu(experts[number](x[0, rows])) * weights[rows, slot, None])
ordered, order = torch.sort(mixed, descending=True)
dropped = (ordered.softmax(-1).cumsum(-1) > 0.8).roll(1, -1).index_fill(1, torch.tensor([0]), False)
mixed[dropped.scatter(1, order, dropped)] = -float("Inf")
show(
    "parts",
    attended,
    torch.multinomial(mixed.softmax(-1), 1),
    torch.triu(torch.ones(3, 3, dtype=torch.bool), diagonal=1),
    x.bfloat16().float().pow(2).mean(-1).rsqrt(),
)


# %% Low-rank adapters
class Adapted(nn.Module):
    def __init__(self, linear):
        super().__init__()
        self.linear, self.A, self.B = (
            linear,
            nn.Parameter(torch.empty(linear.in_features, 2)),
            nn.Parameter(torch.zeros(2, linear.out_features)),
        )
        nn.init.kaiming_uniform_(self.A, a=math.sqrt(5))

    def forward(self, x):
        return self.linear(x) + x @ self.A @ self.B


model, x = mlp(3, 4, 2).requires_grad_(False), torch.randn(5, 3)
for name, child in model.named_children():
    if isinstance(child, nn.Linear):
        setattr(model, name, Adapted(child))
print(model)
scaler, optimizer = (
    torch.amp.GradScaler("cpu"),
    optim.AdamW(filter(lambda p: p.requires_grad, model.parameters()), fused=True),
)
with torch.autocast(device_type="cpu", dtype=torch.bfloat16):
    loss = model(x).float().square().mean()
scaler.scale(loss).backward()
scaler.unscale_(optimizer)
scaler.step(optimizer)
scaler.update()
show("adapted", model[0].B, scaler.get_scale())

# %% Graph networks
edges, x = torch.tensor([[0, 1, 1, 2, 3], [1, 0, 2, 1, 2]]), torch.randn(4, 3)
A = torch.sparse_coo_tensor(edges, torch.ones(5), (4, 4)) + torch.eye(4).to_sparse()
degree = torch.sparse.sum(A, dim=1).to_dense().pow(-0.5)
layer, attention = nn.Linear(3, 2), nn.Parameter(torch.randn(4))


def passed():
    h = layer(torch.spmm(A, x * degree[:, None]))
    score = F.leaky_relu(
        torch.cat([h[edges[0]], h.index_select(0, edges[1])], -1) @ attention
    ).exp()
    share = score / torch.zeros(4).scatter_add_(0, edges[1], score)[edges[1]]
    return (
        torch.zeros(4, 2)
        .scatter_reduce(
            0,
            edges[1, :, None].expand(-1, 2),
            h[edges[0]] * share[:, None],
            "amax",
            include_self=False,
        )
        .norm()
    )


train("graph", [attention, *layer.parameters()], passed)

# %% Flows and mixtures
net, x = mlp(1, 6, 9), torch.randn(8, 2)


def likelihood():
    logits, mean, scale = net(x[:, :1]).split(3, 1)
    mixture = D.MixtureSameFamily(D.Categorical(logits=logits), D.Normal(mean, F.softplus(scale)))
    return -mixture.log_prob(x[:, 1]).mean()


class Shift(D.Transform):
    bijective, domain, codomain = True, D.constraints.real, D.constraints.real

    def _call(self, x):
        return 2 * x + 1

    def _inverse(self, y):
        return (y - 1) / 2

    def log_abs_det_jacobian(self, x, y):
        return torch.full_like(x, math.log(2))


class Logistic(D.Distribution):
    arg_constraints = {"loc": D.constraints.real}  # noqa: RUF012

    def __init__(self, loc):
        (self.loc,) = D.utils.broadcast_all(loc)
        super().__init__(self.loc.shape)

    @D.utils.lazy_property
    def odds(self):
        return D.utils.logits_to_probs(self.loc, is_binary=True)


train("mixture", net.parameters(), likelihood)
P, L, U = torch.lu_unpack(*torch.linalg.lu_factor(torch.linalg.qr(torch.randn(3, 3))[0]))
show(
    "flow",
    D.TransformedDistribution(D.Normal(0.0, 1.0), Shift()).log_prob(x),
    torch.slogdet(P @ L @ U)[1].abs() < 1e-5,
    Logistic(0.5).odds,
)

# %% Learning to learn
from torch.func import functional_call, grad, vmap

net, tasks = mlp(1, 4, 1), torch.randn(3, 5, 1)


def loss_on(params, x):
    return F.mse_loss(functional_call(net, params, (x,)), x.sin())


def adapted(x):
    params = dict(net.named_parameters())
    steps = grad(loss_on)(params, x)
    return loss_on({name: params[name] - 0.1 * steps[name] for name in params}, x)


train("maml", net.parameters(), lambda: vmap(adapted)(tasks).mean())
show(
    "stateless",
    nn.utils.stateless.functional_call(net, dict(net.named_parameters()), tasks[0]),
    torch.func.hessian(lambda x: net(x).sum())(tasks[0, 0]),
)

# %% Physics in the loss
net, t = (
    mlp(1, 8, 1).double(),
    torch.linspace(0, 1, 6, dtype=torch.double).view(-1, 1).requires_grad_(True),
)


def residual():
    u = net(t)
    speed = torch.autograd.grad(u, t, torch.ones_like(u), create_graph=True)[0]
    return (
        (torch.autograd.grad(speed, t, grad_outputs=torch.ones_like(u), create_graph=True)[0] + u)
        .pow(2)
        .mean()
    )


train("spring", net.parameters(), residual, optim.Rprop)
show(
    "batched",
    torch.autograd.grad(
        net(t), t, torch.eye(6, dtype=torch.double)[..., None], is_grads_batched=True
    )[0],
)

# %% Contrast, distillation and averaging
student, x = mlp(4, 6, 3), torch.randn(6, 4)
teacher = optim.swa_utils.AveragedModel(
    student, multi_avg_fn=optim.swa_utils.get_ema_multi_avg_fn(0.9)
)


def alike():
    z = F.normalize(student(x + 0.1 * torch.randn_like(x)), dim=1)
    similar = (z @ z.T / 0.5).masked_fill_(torch.eye(6, dtype=bool), -9e15)
    share, order = np.float32(0.3), torch.randperm(6)
    soft = nn.KLDivLoss(reduction="batchmean")(
        F.log_softmax(student(share * x + (1 - share) * x[order]) / 2, dim=1),
        teacher(x).detach().softmax(1),
    )
    teacher.update_parameters(student)
    return (
        F.cross_entropy(similar, torch.arange(6).roll(3))
        + soft
        + nn.TripletMarginLoss()(z[:2], z[2:4], z[4:])
    )


train("alike", student.parameters(), alike, optim.NAdam)

# %% Pruning
from torch.nn.utils import prune

model = mlp(4, 4, 2)
prune.ln_structured(model[0], name="weight", amount=0.5, n=2, dim=0)
prune.global_unstructured(
    [(model[0], "weight"), (model[2], "weight")], pruning_method=prune.L1Unstructured, amount=0.2
)
print(
    list(model[2].named_buffers()),
    model[2].weight,
    list(model.state_dict()),
    prune.is_pruned(model),
)

# %% Quantizing tensors
w = torch.randn(2, 3, requires_grad=True)
q = torch.quantize_per_tensor(w.detach(), 0.05, 3, torch.qint8)
print(q, q.int_repr(), q.dequantize(), torch.int_repr(q).dtype)
rounded = torch.fake_quantize_per_tensor_affine(w, 0.1, 0, -8, 7)
rounded.sum().backward()
show(
    "fake",
    rounded,
    w.grad,
    torch.fake_quantize_per_channel_affine(
        w, torch.tensor([0.1, 0.2]), torch.zeros(2, dtype=torch.int32), 0, -8, 7
    ),
)

# %% Quantizing a model's weights
model, x = mlp(4, 8, 2).eval(), torch.randn(3, 4)
small = torch.quantization.quantize_dynamic(model, {nn.Linear}, dtype=torch.qint8)
print(small, small[0].weight().int_repr(), (small(x) - model(x)).abs().max() < 0.05)

# %% A transformer from the library
layer = nn.TransformerEncoderLayer(
    d_model=8,
    nhead=2,
    dim_feedforward=16,
    dropout=0.1,
    activation="gelu",
    batch_first=True,
    norm_first=True,
)
encoder, x = (
    nn.TransformerEncoder(layer, num_layers=2, enable_nested_tensor=False),
    torch.randn(2, 4, 8),
)
print(encoder.layers[1].activation.__name__, nn.Transformer.generate_square_subsequent_mask(3))
train(
    "encoder",
    encoder.parameters(),
    lambda: encoder(x, src_key_padding_mask=torch.arange(4) >= torch.tensor([[4], [2]])).std(),
)
show("maps", *copy.deepcopy(layer).eval().self_attn(x, x, x, average_attn_weights=False))

# %% Sampling by Langevin dynamics, and a Boltzmann machine
energy, x = mlp(2, 6, 1), torch.rand(4, 2) * 2 - 1
x.requires_grad = True
noise = torch.randn(x.shape)
for _ in range(3):
    x.data.add_(noise.normal_(0, 0.005).data).clamp_(min=-1.0, max=1.0)
    (-energy(x)).sum().backward()
    x.data.add_(-10 * x.grad.data.clamp_(-0.03, 0.03))
    x.grad.detach_()
    x.grad.zero_()
show(
    "langevin",
    x,
    torch.sigmoid(F.linear(x, torch.randn(3, 2))).bernoulli(),
)

# %% Rays and volumes
depth = torch.linspace(2.0, 6.0, 5).expand(3, 5)
opacity = 1.0 - torch.exp(
    -F.relu(torch.randn(3, 5)) * torch.diff(depth, append=torch.Tensor([1e10]).expand(3, 1))
)
weights = (
    opacity * torch.cumprod(torch.cat([torch.ones((3, 1)), 1.0 - opacity + 1e-10], -1), -1)[:, :-1]
    + 1e-5
)
cdf = torch.cumsum(weights / weights.sum(-1, keepdim=True), -1)
show(
    "rays",
    torch.searchsorted(cdf, torch.rand(3, 4), right=True),
    torch.cross(depth[:, :3], weights[:, :3], dim=1),
    torch.trapz(weights, depth),
)

# %% Spectra
wave = torch.sin(2 * torch.pi * 5 * torch.arange(64) / 64) + 0.1 * torch.randn(64)
spectrum = torch.stft(wave, n_fft=16, window=torch.hann_window(16), return_complex=True)
weights = nn.Parameter(0.1 * torch.rand(2, 2, 3, dtype=torch.cfloat))


def filtered():
    modes = torch.zeros(1, 2, 17, dtype=torch.cfloat)
    modes[:, :, :3] = torch.einsum(
        "bix,iox->box", torch.fft.rfft(wave.view(1, 2, 32))[:, :, :3], weights
    )
    return torch.fft.irfft(modes, n=32).square().mean()


show("spectrum", spectrum.abs().pow(2).log1p())
train("operator", [weights], filtered)

# %% Timing and profiling
from torch.profiler import ProfilerActivity, profile, record_function
from torch.utils import benchmark

model, x = mlp(4, 4), torch.randn(2, 4)
with (
    profile(activities=[ProfilerActivity.CPU], record_shapes=True, profile_memory=True) as found,
    record_function("whole"),
):
    model(x)
print(
    "whole"
    in found.key_averages(group_by_input_shape=True).table(
        sort_by="self_cpu_time_total", row_limit=10
    )
)
print(benchmark.Timer(stmt="f(x)", globals={"f": model, "x": x}).timeit(3).mean > 0)
show(
    "compiled",
    torch.compile(model, backend="eager")(x),
    torch.jit.freeze(torch.jit.script(model.eval()))(x),
)
