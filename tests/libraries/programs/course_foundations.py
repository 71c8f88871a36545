"""The opening weeks of courses. Each part is a program of its own."""

# ruff: noqa: E402, B007, RUF005, UP031

import collections
import copy
import io
import math
import random
import time

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn, optim

torch.manual_seed(0)


def fails(function, *args, **kwargs):
    try:
        function(*args, **kwargs)
    except Exception as error:
        return type(error).__name__


# %% Making tensors
print(
    torch.tensor(7).ndim,
    torch.tensor([[7, 8], [9, 10]]).shape,
    torch.arange(0, 10, 3),
    torch.zeros(size=(2, 2)),
)
print(torch.tensor([3.0, 6.0], dtype=None, device=None, requires_grad=False).type(torch.float16))
print(torch.arange(10.0, 40.0, 10.0).type(torch.int8), torch.zeros_like(input=torch.arange(3)))
print(torch.full((2,), 3), torch.full((2,), 3.0), torch.eye(2, 3), torch.logspace(0, 2, steps=3))
print(torch.tensor([True, False]) * 2, torch.tensor([1 + 2j]), torch.tensor([]), torch.ones(0, 3))
print(
    torch.tensor(range(3)),
    torch.tensor([np.float64(1), 2]),
    torch.tensor([torch.tensor(1.0), torch.tensor(2.0)]),
)
print(
    torch.FloatTensor(2, 2).fill_(5).uniform_(),
    torch.IntTensor([1.7]),
    torch.ByteTensor([1, 0]).bool(),
)
print(
    torch.rand(2).device,
    torch.rand(2).layout,
    torch.get_default_dtype(),
    torch.ones(3).element_size(),
    type(torch.ones(1)).__name__,
)
print(torch.rand(size=(224, 224, 3)).permute(2, 0, 1).shape, torch.arange(200.0).view(40, 5)[-1])
print(
    fails(torch.matmul, torch.ones(3, 2), torch.ones(3, 2)),
    fails(torch.tensor, [[1], [1, 2]]),
)

# %% Reducing, selecting and reshaping
x = torch.arange(12, dtype=torch.float32).reshape(3, 4)
print(
    x.sum(axis=0),
    x.mean(axis=1, keepdims=True),
    x.cumsum(axis=0),
    x.sum(axis=[0, 1]),
    x.numel(),
    len(x),
)
print(
    x.max(0),
    torch.max(x, dim=1, keepdim=True),
    x.topk(2),
    x.median(),
    torch.sort(-x[0]),
    x.std(unbiased=False),
)
print(
    torch.cat((x, x), axis=1).shape,
    x == x.T.T,
    x[-1],
    x[1:3],
    x[[0, 2], [1, 3]],
    x[x > 8],
    x[..., None].shape,
)
print(torch.norm(x), torch.abs(x).sum(), torch.mv(x, x[0]), torch.dot(x[0], x[1]), x.argmax(axis=1))
print(
    x.split(2),
    x.chunk(2, dim=1),
    torch.unbind(x[:2]),
    torch.where(x > 9),
    x.nonzero()[:2],
    torch.unique(x // 5, return_counts=True),
)
before = id(x)
x[:] = x + 1
x += 1
x[:2, :] = 12
print(
    id(x) == before,
    float(x[0, 0]),
    int(x[2, 2]),
    x.tolist(),
    x.numpy().dtype,
    x.flatten().view(-1, 6).stride(),
)
print(
    x.T.is_contiguous(),
    fails(x.T.view, -1),
    x.expand(2, 3, 4).stride(),
    x.repeat(1, 2).shape,
    3 in x,
    sum(x),
    max(x[2]),
)
print(
    x.size(),
    x.size(0),
    x.shape[1:],
    x.shape + (1,),
    tuple(x.shape),
    x.dim(),
    round(x[0, 0].item()),
    f"{x.mean():.3f} {x[0]}",
)

# %% NumPy and pandas
import pandas as pd

array = np.arange(1.0, 5.0)
shared = torch.from_numpy(array)
np.add(array, 1, out=array)
print(
    shared,
    shared.type(torch.float32).numpy(),
    np.array(shared),
    np.mean(shared.numpy()),
    shared + array,
    np.exp(shared),
)
frame = pd.get_dummies(
    pd.DataFrame({"rooms": [2, None, 4], "roof": ["slate", None, None]}), dummy_na=True
)
print(
    torch.tensor(frame.fillna(frame.mean()).to_numpy(dtype=float)),
    torch.tensor(frame["rooms"].values),
    torch.tensor(frame["rooms"]),
)
print(
    pd.DataFrame(shared.view(2, 2)),
    pd.Series(shared),
    array[torch.tensor([0, 2])],
    shared[np.array([1, 3])],
    ["a", "b"][torch.tensor(1)],
)
print(
    np.stack([shared, shared]).shape,
    np.concatenate([shared, shared]),
    np.argmax(shared),
    np.round(shared / 3, 2),
    np.linalg.norm(shared),
)
print(
    fails(torch.ones(2, requires_grad=True).numpy),
    np.unique(shared),
    np.array([shared.sum(), shared.max()]),
    np.transpose(shared.view(2, 2), (1, 0)),
)

# %% Gradients
x = torch.arange(4.0, requires_grad=True)
y = 2 * torch.dot(x, x)
print(x.grad, y)
y.backward()
print(x.grad == 4 * x, x.grad.zero_())
(x * x).backward(gradient=torch.ones(4))
print(
    x.grad,
    x + 2,
    (x + 2).mean(),
    x.exp(),
    x[1],
    x.view(2, 2),
    x.clone(),
    x / 2,
    1 - x,
    x**2,
    x.sum(),
    torch.sin(x),
    x.relu(),
    x.sigmoid(),
)
m = x.view(2, 2)
print(
    m @ m,
    m.t(),
    m[0],
    m[:, 0],
    m.max(),
    m.max(0),
    m.softmax(1),
    torch.cat([m, m]),
    torch.stack([x]),
    m.norm(),
    m.double(),
    -x,
)
print(
    x.unsqueeze(0),
    x[None].squeeze(),
    m.flatten(),
    m.permute(1, 0),
    m.transpose(0, 1),
    x.abs(),
    x.sqrt(),
    x.log(),
    x.clamp(0, 1),
    x[[0]],
)
print(
    y.is_leaf,
    x.is_leaf,
    fails(y.backward),
    fails((x * 2).backward),
    fails(x.add_, 1),
    x.detach().requires_grad,
    x.data,
)
with torch.no_grad():
    print((x * 2).requires_grad)
print(
    torch.autograd.grad((x**3).sum(), x, create_graph=True)[0].detach(),
    torch.autograd.functional.jacobian(torch.exp, x[:2]),
)

# %% Walking the graph
a = torch.linspace(0.0, 2.0 * math.pi, steps=5, requires_grad=True)
out = (2 * torch.sin(a) + 1).sum()
step = out.grad_fn
while step.next_functions:
    print(type(step).__name__, len(step.next_functions))
    step = step.next_functions[0][0]
print(step.variable is a)
y = a.pow(2)
print(a.equal(y.grad_fn._saved_self), a.exp().grad_fn._saved_result)
with torch.autograd.graph.saved_tensors_hooks(
    lambda x: (print("packing", x.shape), x)[1], lambda x: x
):
    y = a * torch.ones(5, requires_grad=True)
y.sum().backward()
hidden = a * 3
hidden.retain_grad()
hidden.register_hook(lambda grad: print("passing", grad))
hidden.sum().backward()
print(hidden.grad, a._version)

# %% Probability
from torch.distributions import multinomial

fair = torch.ones([6]) / 6
counts = multinomial.Multinomial(10, fair).sample((50,)).cumsum(dim=0)
print(
    torch.distributions.multinomial.Multinomial(1, fair).sample(),
    (counts / counts.sum(dim=1, keepdims=True))[-1],
)
print(
    torch.normal(0, 1, size=(2, 2)),
    torch.normal(0, 0.01, (2, 1), requires_grad=True),
    torch.erf(torch.tensor(0.5)),
)
print([name for name in dir(torch.distributions) if name in ("Beta", "Normal", "AbsTransform")])
print(
    torch.distributions.Poisson(5.0).sample((3,)),
    torch.distributions.Binomial(10, 0.3).sample(sample_shape=(3,)),
)
print(
    torch.distributions.Normal(0, 1),
    torch.distributions.Bernoulli(0.3),
    torch.distributions.Categorical(fair),
    torch.distributions.Uniform(0, 2).icdf(torch.tensor(0.5)),
)

# %% Regression from scratch
features = torch.randn(40, 2)
labels = features @ torch.tensor([2, -3.4]).reshape(-1, 1) + 4.2
w, b = torch.normal(0, 0.01, (2, 1), requires_grad=True), torch.zeros(1, requires_grad=True)
random.seed(0)
order = list(range(40))
random.shuffle(order)
for start in range(0, 40, 10):
    rows = torch.tensor(order[start : start + 10])
    loss = (torch.matmul(features[rows], w) + b - labels[rows]) ** 2 / 2
    loss.sum().backward()
    with torch.no_grad():
        for param in (w, b):
            param -= 0.03 * param.grad / 10
            param.grad.zero_()
print(w, b, f"{float(loss.mean()):f}", torch.linalg.lstsq(features, labels).solution)

# %% Layers and their parameters
net = nn.Sequential(nn.LazyLinear(4), nn.ReLU(), nn.Dropout(0.2), nn.LazyLinear(1))
print(net, net[0].weight)
net(torch.rand(2, 3))
print(
    net,
    net[3].state_dict(),
    type(net[3].bias).__name__,
    net[3].bias,
    net[3].bias.data,
    net[3].weight.grad,
)
net[0].weight.data.normal_(0, 0.01)
net[0].bias.data.fill_(0)
net[0].weight.data *= net[0].weight.data.abs() >= 0.005
net[0].weight.data[0, 0] = 42
print(
    [(name, p.shape) for name, p in net.named_parameters()],
    net[0].weight.data[0],
    net[:2],
    net[0].__class__.__name__,
)
net.add_module("extra block", nn.Sequential(collections.OrderedDict(inner=nn.Linear(1, 1))))
print(
    net,
    net(torch.ones(1, 3)),
    list(net._modules),
    sum(p.nelement() for p in net.parameters()),
    net.load_state_dict(net.state_dict()),
)
print(
    nn.ParameterList([nn.Parameter(torch.ones(2, 2))]),
    nn.ParameterDict({"a": nn.Parameter(torch.ones(2))}),
    nn.ModuleList([nn.Linear(1, 1) for _ in range(3)]),
)
print(
    optim.SGD(net.parameters(), lr=0.1),
    optim.Adam(net.parameters()).state_dict()["param_groups"],
    nn.CrossEntropyLoss(),
)

# %% What layers return
x, image, words = torch.randn(2, 3), torch.randn(1, 1, 3, 3), torch.tensor([[0, 1]])
print(
    nn.Linear(3, 2)(x),
    nn.Linear(3, 2, bias=False)(x),
    nn.Linear(3, 1)(x[0]).detach(),
    nn.Linear(3, 1)(x[None]).detach(),
    sep="\n",
)
print(
    nn.Conv2d(1, 1, 2)(image),
    nn.BatchNorm1d(3)(x),
    nn.LayerNorm(3)(x),
    nn.Embedding(2, 2)(words),
    sep="\n",
)
h = nn.Linear(3, 3)(x)
print(
    F.cross_entropy(h, words[0]),
    F.mse_loss(h, x),
    F.log_softmax(h, dim=1),
    F.nll_loss(h, words[0]),
    F.l1_loss(h, x),
    sep="\n",
)
print(
    F.binary_cross_entropy(h.sigmoid(), x.sigmoid()).item(),
    F.binary_cross_entropy_with_logits(h, x),
    F.gelu(h),
    F.dropout(h),
    F.leaky_relu(h),
    sep="\n",
)
print(
    F.max_pool2d(h[None], 2),
    nn.RNN(3, 2)(x[None])[0].detach(),
    nn.GRU(3, 2)(x[None])[0].detach(),
    torch.bmm(h[None], h.T[None]),
    (h[None] @ h.T).detach(),
    h.masked_fill(x > 0, -torch.inf),
    sep="\n",
)

# %% A classifier's workflow
from sklearn.datasets import make_moons
from sklearn.metrics import accuracy_score, confusion_matrix
from sklearn.model_selection import train_test_split

device = (
    "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
)
X, y = (
    torch.from_numpy(each).type(torch.float) for each in make_moons(60, noise=0.1, random_state=0)
)
X, X_test, y, y_test = train_test_split(X, y, test_size=0.2, random_state=42)
model = nn.Sequential(nn.Linear(in_features=2, out_features=8), nn.ReLU(), nn.Linear(8, 1)).to(
    device
)
optimizer, history = optim.SGD(params=model.parameters(), lr=0.5), []
torch.cuda.manual_seed(42)
for epoch in range(5):
    model.train()
    loss = nn.BCEWithLogitsLoss()(model(X).squeeze(), y)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    history.append(loss)
model.eval()
with torch.inference_mode():
    guess = torch.round(torch.sigmoid(model(X_test))).squeeze()
print(
    f"Loss: {loss} {loss:.5f}",
    torch.eq(y_test, guess).sum().item(),
    accuracy_score(y_test, guess),
    confusion_matrix(y_test, guess),
)
print(torch.tensor(history).numpy().tolist(), next(model.parameters()).device)
torch.save(obj=model.state_dict(), f="model.pth")
print(
    model.load_state_dict(
        torch.load(f="model.pth", map_location=torch.device("cpu"), weights_only=True)
    )
)

# %% Plots
import matplotlib.pyplot as plt

x = torch.linspace(-2, 2, 9)
grid = torch.meshgrid(x, x, indexing="ij")
figure, axes = plt.subplots(2, 3)
print(
    len(axes[0, 0].plot(x, torch.stack([x, x**2], 1))),
    axes[0, 1].hist(x, 3)[0],
    axes[0, 2].imshow(grid[0]).get_size(),
)
axes[1, 0].scatter(x, x, c=x > 0, s=x.abs())
axes[1, 1].contourf(*grid, grid[0] * grid[1])
axes[1, 2].bar(range(9), x)
axes[1, 2].text(x[0], x[1], x[2].item())
axes[1, 2].set_xlim(x.min(), x.max())
axes[1, 2].fill_between(x, x - 1, x + 1)
axes[1, 2].plot([each.sum() for each in grid])
figure.savefig(io.BytesIO())
print(axes[1, 2].get_xlim())

# %% Counting pairs of letters
names = ["ada", "bea", "cade", "deb"]
index = {letter: i for i, letter in enumerate(".abcde")}
N = torch.zeros((6, 6), dtype=torch.int32)
for name in names:
    for a, b in zip("." + name, name + ".", strict=True):
        N[index[a], index[b]] += 1
P = (N + 1).float()
P /= P.sum(1, keepdims=True)
g = torch.Generator().manual_seed(2147483647)
print(
    N,
    [
        torch.multinomial(P[0], num_samples=1, replacement=True, generator=g).item()
        for _ in range(9)
    ],
    f"{torch.log(P[0, 1])=}",
)
xs, ys = torch.tensor([0, 1, 4]), torch.tensor([1, 4, 1])
W = torch.randn((6, 6), generator=g, requires_grad=True)
counts = (F.one_hot(xs, num_classes=6).float() @ W).exp()
loss = -(counts / counts.sum(1, keepdims=True))[torch.arange(3), ys].log().mean()
W.grad = None
loss.backward()
W.data += -50 * W.grad
print(
    loss,
    W[0],
    torch.histogram(W.detach(), bins=3, density=True),
    (W.grad.std() / W.data.std()).log10().item(),
)
print(
    torch.arange(4).untyped_storage().nbytes(),
    torch.arange(3).storage().tolist(),
    "mean %+.2f" % W.mean(),
)

# %% Backpropagation by hand
n, C = 4, torch.randn(5, 2, requires_grad=True)
X, Y = torch.randint(0, 5, (n, 3)), torch.randint(0, 6, (n,))
flat = C[X].view(n, -1)
normal = (flat - flat.mean(0, keepdim=True)) * (
    flat.var(0, keepdim=True, unbiased=True) + 1e-5
) ** -0.5
logits = torch.tanh(normal)
peaks = logits.max(1, keepdim=True).values
loss = F.cross_entropy(logits - peaks, Y)
for each in (flat, logits, peaks):
    each.retain_grad()
loss.backward()
by_hand = F.softmax(logits, 1)
by_hand[range(n), Y] -= 1
dC = torch.zeros_like(C).index_add_(0, X.view(-1), flat.grad.view(-1, 2))
print(
    torch.allclose(by_hand / n, logits.grad, atol=1e-6),
    torch.allclose(dC, C.grad),
    F.one_hot(logits.max(1).indices, num_classes=6),
)

# %% Data sets and loaders
from torch.utils import data


class Squares(data.Dataset):
    def __len__(self):
        return 10

    def __getitem__(self, i):
        return {"x": np.float32([i, i * i]), "y": i % 2, "name": f"n{i}", "pair": (1.5, i)}


train, rest = data.random_split(Squares(), [0.8, 0.2], generator=torch.Generator().manual_seed(1))
print(
    train.indices,
    len(rest),
    next(iter(data.DataLoader(train, batch_size=3, shuffle=True, drop_last=True))),
)
pairs = data.TensorDataset(torch.arange(6), torch.arange(6.0))
for sampler in (
    data.SubsetRandomSampler([1, 3, 5]),
    data.WeightedRandomSampler([1, 5, 1, 1, 1, 1], 4),
    data.RandomSampler(pairs, True, 3),
):
    print([x for x, _ in data.DataLoader(pairs, 2, sampler=sampler, pin_memory=False)])
loader = data.DataLoader(pairs + pairs, batch_size=5, num_workers=2)
print(
    len(loader),
    len(loader.dataset),
    loader.batch_size,
    [y.sum() for _, y in loader],
    pairs[:2],
    data.Subset(pairs, torch.arange(2))[1],
    pairs.tensors[0],
)
print(
    list(data.BatchSampler(data.SequentialSampler(pairs), 4, False)),
    data.default_collate([(1, 2.0), (3, 4.0)]),
    len(iter(loader)),
)

# %% Schedules
from torch.optim import lr_scheduler as schedules

for make in [
    lambda o: schedules.StepLR(o, step_size=2, gamma=0.1),
    lambda o: schedules.CosineAnnealingWarmRestarts(o, 2),
    lambda o: schedules.OneCycleLR(o, 0.1, epochs=2, steps_per_epoch=3),
    lambda o: schedules.SequentialLR(
        o, [schedules.LinearLR(o, 0.1, total_iters=2), schedules.CosineAnnealingLR(o, 3)], [2]
    ),
    lambda o: schedules.LambdaLR(o, lr_lambda=lambda step: min(1, (step + 1) / 3)),
]:
    optimizer = optim.SGD([nn.Parameter(torch.ones(1))], lr=0.1, momentum=0.9)
    schedule = make(optimizer)
    print(
        [(optimizer.step(), schedule.step(), schedule.get_last_lr()[0])[2] for _ in range(5)],
        schedule.last_epoch,
    )
plateau = schedules.ReduceLROnPlateau(optimizer, "min", patience=0, factor=0.5)
for loss in torch.ones(3):
    plateau.step(loss)
print(optimizer.param_groups[0]["lr"], plateau._last_lr)


# %% An optimizer of one's own
class Lion(optim.Optimizer):
    def __init__(self, params, lr=0.1):
        super().__init__(params, {"lr": lr})

    def __setstate__(self, state):
        super().__setstate__(state)

    @torch.no_grad()
    def step(self, closure=None):
        for group in self.param_groups:
            for p in group["params"]:
                mean = self.state[p].setdefault(
                    "mean", torch.zeros_like(p, memory_format=torch.preserve_format)
                )
                p.add_(mean.lerp(p.grad, 0.1).sign_(), alpha=-group["lr"])
                mean.mul_(0.99).add_(0.01, p.grad).addcmul_(0.001, p.grad, p.grad)


p = nn.Parameter(torch.randn(3))
optimizer = Lion([p])
p.square().sum().backward()
optimizer.step()
print(p, copy.deepcopy(optimizer).state_dict(), optimizer.defaults, optimizer)

# %% What machine is this?
print(
    torch.cuda.device_count(),
    torch.backends.mps.is_built(),
    torch.backends.cudnn.version(),
    torch.version.cuda,
    torch.xpu.is_available(),
)
device = torch.accelerator.current_accelerator().type if torch.accelerator.is_available() else "cpu"
print(
    device,
    repr(torch.device("cuda:1")),
    torch.device("cuda", 0).index,
    [torch.device(f"cuda:{i}") for i in range(2)],
)
torch.backends.cudnn.deterministic, torch.backends.cudnn.benchmark = True, False
torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = True
torch.set_float32_matmul_precision("high")
torch.cuda.manual_seed_all(0)
torch.cuda.empty_cache()
torch.random.manual_seed(0)
print(
    isinstance(torch.__config__.show(), str),
    isinstance(torch.backends.mkl.is_available(), bool),
    torch.get_num_threads() > 0,
    time.time() > 0,
)
print(
    torch.finfo(torch.float16).tiny,
    torch.iinfo(torch.int8),
    torch.finfo(torch.bfloat16).eps,
    torch.ones(1).is_cuda,
    torch.ones(1).get_device(),
)
torch.set_float32_matmul_precision("highest")


# %% Convolutions by hand
def correlate(X, K):
    h, w = K.shape
    Y = torch.zeros((X.shape[0] - h + 1, X.shape[1] - w + 1))
    for i in range(Y.shape[0]):
        for j in range(Y.shape[1]):
            Y[i, j] = (X[i : i + h, j : j + w] * K).sum()
    return Y


X = torch.ones((4, 6))
X[:, 2:4] = 0
Y, conv = (
    correlate(X, torch.tensor([[1.0, -1.0]])),
    nn.LazyConv2d(1, kernel_size=(1, 2), bias=False),
)
for _ in range(3):
    loss = (conv(X.reshape(1, 1, 4, 6)) - Y) ** 2
    conv.zero_grad()
    loss.sum().backward()
    conv.weight.data[:] -= 3e-2 * conv.weight.grad
print(
    conv.weight.data.reshape((1, 2)),
    conv,
    nn.MaxPool2d((2, 3), stride=(2, 3), padding=(0, 1)),
    nn.AdaptiveAvgPool2d((1, 1)),
    nn.Flatten(),
)
up = nn.ConvTranspose2d(1, 1, kernel_size=2, stride=2, bias=False)
up.weight.data = torch.arange(4.0).reshape(1, 1, 2, 2)
print(
    up(torch.ones(1, 1, 1, 2)),
    F.unfold(X[None, None], 3).shape,
    nn.Conv2d(1, 1, 3, padding="same", padding_mode="circular"),
)
print(
    torch.nn.grad.conv2d_weight(X[None, None], (1, 1, 1, 2), Y[None, None]),
    torch.nn.grad.conv2d_input((1, 1, 4, 6), conv.weight.data, Y[None, None])[0, 0, 0],
)

# %% Matrices
A = torch.tensor([[2.0, 1], [1, 3]])
print(
    torch.linalg.eig(A).eigenvalues,
    torch.linalg.eigvalsh(A),
    torch.inverse(A),
    torch.det(A),
    torch.svd(A).S,
    torch.linalg.qr(A),
)
print(
    torch.linalg.matrix_rank(A),
    torch.linalg.solve(A, A[0]),
    torch.trace(A),
    torch.linalg.cholesky(A),
    torch.einsum("ij,jk->ik", [A, A]),
    torch.kron(A, A)[0],
)
print(
    torch.cdist(A, A),
    torch.cov(A),
    torch.linalg.norm(A, ord="fro"),
    A.diag(),
    torch.outer(A[0], A[1]),
    torch.fft.rfft(A),
    torch.tensordot(A, A, dims=1),
)
sparse = A.to_sparse()
print(
    sparse,
    torch.sparse.mm(sparse, A),
    torch.sparse.sum(sparse),
    torch.sparse.softmax(sparse, 1).to_dense(),
    (sparse * sparse).to_dense(),
    torch.sparse.mm(sparse, sparse).to_dense(),
)
print(
    sparse.pow(2).to_dense(),
    sparse.abs().to_dense(),
    sparse.index_select(0, torch.tensor([1])).to_dense(),
)

# %% Saving and resuming
model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2))
optimizer = optim.AdamW(model.parameters())
loss = model(torch.randn(4, 2)).square().mean()
loss.backward()
optimizer.step()
torch.save(
    {
        "epoch": 1,
        "model": model.state_dict(),
        "optimizer": optimizer.state_dict(),
        "loss": loss,
        "best": np.float64(0.5),
        "random": torch.get_rng_state(),
    },
    "all.tar",
)
saved = torch.load("all.tar", weights_only=False)
print(saved["loss"], saved["best"], list(saved["model"]), saved["optimizer"]["state"][2]["step"])
torch.save(model, "whole.pt")
print(
    torch.load("whole.pt", weights_only=False),
    nn.Sequential(nn.Linear(2, 2)).load_state_dict(saved["model"], strict=False),
)
with torch.device("meta"):
    empty = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2))
print(
    empty[0].weight,
    empty.load_state_dict(
        torch.load("all.tar", mmap=True, weights_only=False)["model"], assign=True
    ),
    empty[0].weight.device,
)
print(
    nn.utils.skip_init(nn.Linear, 2, 3).weight.shape,
    nn.Linear(2, 3, device="meta").to_empty(device="cpu").bias.device,
)
