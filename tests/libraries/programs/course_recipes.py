"""Short how-to programs, as in cookbooks and answers to questions. Each part stands alone."""

# ruff: noqa: E402, UP031

import contextlib
import copy
import functools
import io
import math
import pickle

import numpy as np
import torch
import torch.nn.functional as F
from showing import show
from torch import nn, optim
from torch.utils import data

torch.manual_seed(0)


# %% Reproducible loading
def seed_worker(worker):
    assert data.get_worker_info().id == worker and torch.initial_seed() % 2**32 >= 0


class Stream(data.IterableDataset):
    def __iter__(self):
        info = data.get_worker_info()
        return iter(range(info.id, 6, info.num_workers))


torch.multiprocessing.set_sharing_strategy("file_system")
loader = data.DataLoader(
    Stream(),
    2,
    num_workers=2,
    worker_init_fn=seed_worker,
    persistent_workers=True,
    prefetch_factor=2,
)
print(
    list(loader),
    list(data.DataLoader(range(3), batch_size=None)),
    data.StackDataset(a=range(2), b="xy")[1],
)
with torch.random.fork_rng():
    show("forked", torch.rand(2))
show("again", torch.rand(2), torch.randn_like(torch.ones(2), dtype=torch.float64))

# %% Initialising
for start in (
    nn.init.xavier_normal_,
    nn.init.eye_,
    functools.partial(nn.init.sparse_, sparsity=0.5),
    functools.partial(nn.init.kaiming_normal_, mode="fan_out", nonlinearity="relu"),
):
    show("start", start(torch.empty(4, 3)))
print(
    nn.init.calculate_gain("leaky_relu", 0.2),
    nn.init._calculate_fan_in_and_fan_out(torch.empty(2, 3, 4)),
    nn.init._calculate_correct_fan(torch.empty(2, 3), "fan_in"),
)

# %% Extending built-in layers
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.conv import _ConvNd
from torch.nn.modules.loss import _WeightedLoss
from torch.nn.modules.utils import _pair


class Masked(nn.Conv2d):
    def forward(self, x):
        return self._conv_forward(x, self.weight * torch.ones_like(self.weight).tril(), self.bias)


class Plain(_ConvNd):
    def __init__(self):
        super().__init__(
            1, 2, _pair(3), _pair(1), _pair(0), _pair(1), False, _pair(0), 1, True, "zeros"
        )

    def forward(self, x):
        return F.conv2d(
            x, self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups
        )


class Focal(_WeightedLoss):
    def forward(self, x, y):
        each = F.cross_entropy(x, y, weight=self.weight, reduction="none")
        return ((1 - torch.exp(-each)) ** 2 * each).mean()


x = torch.randn(1, 1, 4, 4)
show(
    "extended",
    Masked(1, 2, 3)(x),
    Focal(torch.ones(4))(x[0, 0], torch.arange(4)),
    isinstance(nn.BatchNorm2d(1), _BatchNorm),
)
show("plain", Plain()(x), Plain())


# %% Reversing and rounding gradients
class Reverse(torch.autograd.Function):
    @staticmethod
    @torch.amp.custom_fwd(device_type="cpu")
    def forward(ctx, x, strength):
        ctx.strength = strength
        return x.view_as(x)

    @staticmethod
    @torch.amp.custom_bwd(device_type="cpu")
    def backward(ctx, grad):
        return grad.neg() * ctx.strength, None


x = torch.randn(3, dtype=torch.double, requires_grad=True)
Reverse.apply(x, 0.5).sum().backward()
print(
    x.grad,
    torch.autograd.gradcheck(torch.sin, (x,), eps=1e-6, atol=1e-4),
    Reverse.apply(x, 1).grad_fn.__class__.__name__,
)

# %% Stepping inside the backward pass
model = nn.Sequential(nn.Linear(2, 3), nn.Linear(3, 1))
optimizers = {p: optim.Adam([p], foreach=False) for p in model.parameters()}


def step(p):
    optimizers[p].step()
    optimizers[p].zero_grad()


for p in model.parameters():
    p.register_post_accumulate_grad_hook(step)
model(torch.ones(2)).backward()
show("fused", model[0].weight, model[0].weight.grad)

# %% Compiling an optimizer
model = nn.Linear(2, 2)
optimizer = optim.Adam(model.parameters(), lr=torch.tensor(0.01))
schedule = optim.lr_scheduler.LinearLR(optimizer, total_iters=5)
torch._dynamo.config.suppress_errors = True
torch._dynamo.reset()


@torch.compile(fullgraph=False, backend="eager")
def step():
    optimizer.step()
    schedule.step()


model(torch.ones(2)).sum().backward()
step()
with torch.compiler.set_stance("force_eager"):
    step()
show("compiled", model.weight, float(optimizer.param_groups[0]["lr"]))

# %% Shapes without data
with torch.device("meta"):
    net = nn.Sequential(nn.Conv2d(3, 2, 3), nn.MaxPool2d(2), nn.Flatten(), nn.LazyLinear(4))
    print(net(torch.rand(1000, 3, 32, 32)))
print(
    sum(p.numel() * p.element_size() for p in net.parameters()),
    torch.broadcast_shapes((2, 1), (3,)),
    torch.result_type(torch.ones(1), 1),
)

# %% Swapping tensors
a, b = torch.arange(2), nn.Parameter(torch.ones(3))
torch.utils.swap_tensors(a, b)
a.sum().backward()
print(a, a.grad, b)

# %% Constraints on weights
from torch.nn.utils import parametrizations, parametrize


class Symmetric(nn.Module):
    def forward(self, X):
        return X.triu() + X.triu(1).transpose(-1, -2)


layer = parametrize.register_parametrization(nn.Linear(3, 3), "weight", Symmetric())
with parametrize.cached():
    show(
        layer,
        layer.weight,
        parametrizations.weight_norm(nn.Conv1d(1, 2, 2)).weight,
        parametrizations.orthogonal(nn.Linear(3, 3)).weight,
    )
show(
    "bounded",
    layer.bias.data[None].renorm_(2, 0, 0.1),
    torch.matrix_exp(layer.weight),
    nn.utils.parameters_to_vector(layer.parameters()),
)

# %% Ensembles and forward mode
import torch.autograd.forward_ad as forward

models, x = [nn.Linear(2, 1) for _ in range(3)], torch.randn(4, 2)
stacked, base = torch.func.stack_module_state(models), copy.deepcopy(models[0]).to("meta")
show("ensemble", torch.vmap(lambda p, b: torch.func.functional_call(base, (p, b), (x,)))(*stacked))
with forward.dual_level():
    show("tangent", forward.unpack_dual(forward.make_dual(x, torch.ones_like(x)).sin()).tangent)
show(
    "products",
    *torch.autograd.functional.hvp(lambda x: x.pow(3).sum(), x, x),
    torch.func.jacfwd(torch.tanh)(x[0]),
)

# %% Logging
from torch.utils.tensorboard import SummaryWriter

model, x = nn.Linear(2, 2), torch.randn(3, 2)
with SummaryWriter("runs/first") as writer:
    writer.add_scalars("loss", {"train": x.mean(), "test": 1.0}, 0)
    writer.add_histogram("weight", model.weight, 0)
    writer.add_graph(model, x)
    writer.add_images("pictures", torch.rand(2, 3, 4, 4))
    writer.add_embedding(x, metadata=list("abc"))
    writer.add_pr_curve("curve", torch.tensor([0, 1]), torch.rand(2))
print(writer.log_dir)


# %% Scripts
class Gate(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.GRUCell(2, 2)

    def forward(self, xs, limit: int = 3):
        h, outputs = torch.zeros(1, 2), []
        for i in range(min(xs.size(0), limit)):
            h = self.cell(xs[i], h) if xs[i].sum() > 0 else -h
            outputs.append(h)
        return torch.stack(outputs)


x, file = torch.randn(4, 1, 2), io.BytesIO()
torch.jit.save(torch.jit.trace(nn.Sequential(nn.Linear(2, 2), nn.ReLU()), x), file)
file.seek(0)
loaded = torch.jit.load(file)
show(
    "scripts",
    loaded(x),
    Gate()(x),
    isinstance(loaded, torch.jit.ScriptModule),
    torch.jit.is_scripting(),
)

# %% Metrics by hand
scores, y = torch.randn(6, 4), torch.randint(4, (6,))
_, guess = scores.topk(2, 1, True, True)
right = guess.t().eq(y.view(1, -1).expand_as(guess.t()))
table = torch.zeros(4, 4, dtype=torch.int64)
for t, p in zip(y.view(-1), guess[:, 0], strict=True):
    table[t.long(), p.long()] += 1
print(
    right[:2].reshape(-1).float().sum(0, keepdim=True).mul_(100.0 / 6),
    table.diag() / table.sum(1),
    (y == guess[:, 0]).sum().double() / 6,
)
print(
    y.data.eq(guess[:, 0].data).cpu().sum(),
    torch.histc(scores, 3),
    torch.mode(y),
    y.unique(),
    torch.isin(y, torch.tensor([1])),
    torch.corrcoef(scores.T)[0],
    "%d" % y[0],
)

# %% Boxes
a, b = torch.tensor([[0.0, 0, 2, 2], [1, 1, 4, 3]]), torch.tensor([[1.0, 0, 3, 2]])
overlap = (
    (torch.min(a[:, None, 2:], b[:, 2:]) - torch.max(a[:, None, :2], b[:, :2])).clamp(min=0).prod(2)
)
keep = torch.nonzero(overlap.view(-1) >= 2).reshape(-1)
anchors = torch.stack(
    torch.meshgrid(torch.arange(2), torch.arange(2), indexing="xy"), -1
).repeat_interleave(2, dim=0)
print(
    overlap,
    keep,
    anchors.flatten(),
    a.new_full((1,), -1),
    a.new_tensor([1]),
    torch.index_select(a, 0, keep, out=torch.empty(0)),
    torch.cartesian_prod(keep, keep),
)

# %% Time series
series = torch.sin(torch.arange(0, 20, dtype=torch.float32) * 0.3)
windows = series.unfold(0, 5, 2)
conv = nn.utils.weight_norm(nn.Conv1d(1, 2, 2, padding=2, dilation=2))
mean, variance = conv(windows.unsqueeze(1))[:, :, :-2].contiguous().unbind(1)
show(
    "series",
    nn.GaussianNLLLoss()(mean, windows, variance.exp()),
    nn.HuberLoss()(mean, windows),
    F.avg_pool1d(series[None], 3, 1),
    series.cummax(0).values,
    torch.std_mean(series)[0],
)

# %% Clustering and projections
X = torch.randn(12, 3)
centres = X[torch.randperm(12)[:2]].clone()
nearest = ((X[:, None] - centres) ** 2).sum(-1).argmin(1)
centres.zero_().index_add_(0, nearest, X).div_(torch.bincount(nearest).unsqueeze(1))
show(
    "clusters",
    centres,
    torch.pca_lowrank(X, q=3)[1],
    torch.linalg.eigh(X.T @ X)[0],
    torch.linalg.pinv(X),
    torch.logdet(X.T @ X),
    torch.pdist(X),
)

# %% A Gaussian process and a chain
x = torch.linspace(0, 1, 5)[:, None]
scale = torch.tensor(0.3, requires_grad=True)
K = torch.exp(-0.5 * torch.cdist(x, x) ** 2 / scale**2) + 0.01 * torch.eye(5)
torch.distributions.MultivariateNormal(torch.zeros(5), K).log_prob(x[:, 0]).backward()
show("process", scale.grad, torch.cholesky_solve(x, torch.linalg.cholesky(K)))
beta = torch.distributions.Beta(torch.tensor([2.0]), torch.tensor([3.0]))
show(
    "chain",
    beta.sample_n(2),
    beta.mean,
    torch.distributions.Dirichlet(torch.ones(3)).rsample(),
    torch.distributions.StudentT(3.0).log_prob(x),
    torch.special.ndtr(x),
)

# %% Attention with windows
x = torch.randn(1, 4, 4, 2)
windows = (
    torch.roll(x, shifts=(-1, -1), dims=(1, 2))
    .view(1, 2, 2, 2, 2, 2)
    .permute(0, 1, 3, 2, 4, 5)
    .flatten(0, 2)
    .flatten(1, 2)
)
with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
    attended = F.scaled_dot_product_attention(
        windows, windows, windows, attn_mask=torch.ones(4, 4).bool().tril(), scale=1.0
    )
show(
    "windows",
    attended,
    nn.Unflatten(1, (2, 2))(attended),
    nn.PixelShuffle(2)(x),
    hasattr(F, "scaled_dot_product_attention"),
    torch.backends.cuda.flash_sdp_enabled() in (True, False),
)

# %% Tokens from a file
np.arange(20, dtype=np.uint16).tofile("tokens.bin")
tokens = np.memmap("tokens.bin", dtype=np.uint16, mode="r")
starts = torch.randint(len(tokens) - 4, (2,))
x = torch.stack([torch.from_numpy(tokens[i : i + 4].astype(np.int64)) for i in starts]).to(
    "cpu", non_blocking=True
)
embed, head = nn.Embedding(20, 3), nn.Linear(3, 20, bias=False)
embed.weight = head.weight
with contextlib.nullcontext():
    logits = head(embed(x))[:, [-1], :]
logits[logits < torch.topk(logits, 3)[0][..., [-1]]] = -math.inf
show(
    "tokens",
    x,
    logits.softmax(-1),
    torch.frombuffer(bytearray(b"ab"), dtype=torch.uint8),
    pickle.loads(pickle.dumps(x)),
    x.view(torch.int32).shape,
)

# %% Hooks on everything
heard = []
handle = nn.modules.module.register_module_forward_hook(
    lambda module, *_: heard.append(module._get_name())
)
model = nn.DataParallel(nn.Sequential(nn.Linear(1, 1), nn.Identity()))
model(torch.ones(1))
handle.remove()
state = model.state_dict()
nn.modules.utils.consume_prefix_in_state_dict_if_present(state, "module.")
print(heard, list(state), model.module.get_submodule("0"), nn.SyncBatchNorm is not None)

# %% Averaging weights
model, batches = (
    nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2)),
    [torch.randn(4, 2) for _ in range(2)],
)
optimizer, averaged = optim.SGD(model.parameters(), lr=0.1), optim.swa_utils.AveragedModel(model)
schedule = optim.swa_utils.SWALR(optimizer, swa_lr=0.05, anneal_epochs=2)
for x in batches:
    torch.utils.checkpoint.checkpoint(model, x, use_reentrant=False).pow(3).mean().backward()
    optimizer.step()
    averaged.update_parameters(model)
    schedule.step()
optim.swa_utils.update_bn(batches, averaged)
show("averaged", *averaged.state_dict().values())

# %% Pictures
import torchvision
from torchvision.transforms import v2

image = torch.randint(256, (3, 12, 12), dtype=torch.uint8)
change = v2.Compose(
    [
        v2.RandomResizedCrop(8, antialias=True),
        v2.TrivialAugmentWide(),
        v2.ToDtype(torch.float32, scale=True),
        v2.RandomErasing(1),
    ]
)
images, labels = v2.CutMix(num_classes=2)(
    torch.stack([change(image), change(image)]), torch.tensor([0, 1])
)
show(
    "pictures",
    labels,
    torchvision.utils.make_grid(images, normalize=True).shape,
    torch.from_numpy(np.array(v2.ToPILImage()(image))),
)
