"""What the first chapters of books and tutorials do, old spellings included."""

# ruff: noqa: E402

import copy
import math
import pickle

import numpy as np
import torch
import torch.nn.functional as F
from showing import show
from torch import nn

torch.manual_seed(1)

# %% Tensors and their storage
points = torch.tensor([[4.0, 1.0], [5.0, 3.0], [2.0, 1.0]])
print(points.storage().tolist(), points[1].storage_offset(), points.t().stride())
points.storage()[0] = 2.0
print(points, points.type(), torch.typename(points), points.data_ptr() == points[0].data_ptr())

# %% Old constructors
print(torch.Tensor([1, 2]), torch.Tensor(2, 3).shape, torch.LongTensor([[1]]), torch.range(1, 4))
print(
    points.type(torch.LongTensor),
    points.new(2).shape,
    points.new([1, 2]),
    torch.Size([2, 3]).numel(),
)
print(torch.ones(2).apply_(lambda value: value * 3), torch.empty(0).set_(points).shape)
print(
    torch.is_storage(points), torch.as_tensor(np.arange(3)), np.sin(points), f"{points[0, 0]:.2f}"
)

# %% Results with names
print(points.max(0).values, points.sort(0).indices)

# %% Printing
torch.set_printoptions(precision=2, sci_mode=False, edgeitems=2, linewidth=75)
print(torch.randn(2, 3) * 1e-5, torch.linspace(-math.pi, math.pi, 5))
torch.set_printoptions(profile="default")

# %% Variables
from torch.autograd import Variable

dtype = torch.cuda.FloatTensor if torch.cuda.is_available() else torch.FloatTensor
x = Variable(torch.randn(3).type(dtype), requires_grad=True)
y = (x * 2).pow(2).sum()
print(type(y.grad_fn).__name__, y.grad_fn.name(), type(y.grad_fn.next_functions[0][0]).__name__)
y.backward()
x.data -= 0.1 * x.grad.data
x.grad.data.zero_()
show("variable", x.data, x.is_leaf)

# %% Old ways to update
weight, grad = torch.ones(3), torch.arange(3.0)
weight.add_(-0.1, grad)
weight.addcmul_(0.5, grad, grad)
show("old updates", weight)


# %% A custom function
class Legendre(torch.autograd.Function):
    @staticmethod
    def forward(ctx, input):
        ctx.save_for_backward(input)
        return 0.5 * (5 * input**3 - 3 * input)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, grad):
        return grad * 1.5 * (5 * ctx.saved_tensors[0] ** 2 - 1)


print(torch.autograd.gradcheck(Legendre.apply, x.detach().double().requires_grad_()))

# %% Devices
device = (
    "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
)
torch.cuda.manual_seed_all(0)
torch.cuda.empty_cache()
torch.backends.cudnn.deterministic = True
torch.backends.cuda.matmul.allow_tf32 = True
torch.use_deterministic_algorithms(True)
print(
    device,
    torch.version.cuda,
    torch.cuda.device_count(),
    torch.are_deterministic_algorithms_enabled(),
)
print(
    int(torch.__version__.split(".")[0]),
    torch.__version__ >= "1.12",
    torch.get_device_module().__name__,
)
torch.set_default_tensor_type(torch.DoubleTensor)
print(torch.ones(1).dtype)
torch.set_default_tensor_type("torch.FloatTensor")

# %% Random numbers
with torch.random.fork_rng():
    inside = torch.rand(2)
print(
    inside, torch.rand(2), torch.distributions.multinomial.Multinomial(10, torch.ones(6)).sample()
)
print(torch.randint(5, (3,), generator=torch.Generator().manual_seed(2147483647)))


# %% Modules
def initialise(module):
    if module.__class__.__name__.find("Conv") != -1:
        nn.init.xavier_uniform(module.weight.data)


model = nn.Sequential(
    nn.Conv2d(1, 2, 3), nn.LazyBatchNorm2d(), nn.ReLU(True), nn.Flatten(), nn.LazyLinear(3)
)
model(torch.randn(2, 1, 5, 5))
model.apply(initialise)
print(model, list(model._modules), [name for name, _ in model.named_buffers()])
show("copies", copy.deepcopy(model)[0].weight, pickle.loads(pickle.dumps(model))[4].bias)
torch.save(model, "model.pt")
print(torch.load("model.pt", weights_only=False, map_location=torch.device("cpu"))[0])

# %% Old hooks
model[0].register_backward_hook(lambda module, inputs, outputs: print(outputs[0].shape))
model(torch.randn(2, 1, 5, 5, requires_grad=True)).sum().backward()
nn.utils.clip_grad_norm(model.parameters(), 1.0)

# %% Old arguments of losses
logits, labels = torch.randn(4, 3), torch.tensor([0, 1, 2, 0])
show(
    "losses",
    nn.MSELoss(size_average=False)(logits, logits * 2),
    F.nll_loss(F.log_softmax(logits), labels, reduce=False),
)
show("activations", F.sigmoid(logits), F.tanh(logits), torch.dropout(logits, 0.5, True))

# %% Optimizers
for name in ("SGD", "Adagrad", "Adadelta", "RMSprop", "Adam", "AdamW", "Adamax", "NAdam", "RAdam"):
    weight = nn.Parameter(torch.tensor([1.0, -2.0]))
    optimizer = getattr(torch.optim, name)([weight], lr=0.1)
    for _ in range(8):
        optimizer.zero_grad()
        weight.pow(4).sum().backward()
        optimizer.step()
    show(name, weight, sorted(optimizer.state_dict()["state"].get(0, ())))

# %% A schedule of one's own
from torch.optim.lr_scheduler import _LRScheduler
from torch.optim.optimizer import Optimizer, required


class Warmup(_LRScheduler):
    def get_lr(self):
        return [rate * min(1, self.last_epoch / 4) for rate in self.base_lrs]


class Plain(Optimizer):
    def __init__(self, params, lr=required):
        super().__init__(params, {"lr": lr})


print(Warmup(Plain([x], 0.1)).get_last_lr())

# %% Sparse matrices
adjacency = torch.sparse.FloatTensor(
    torch.tensor([[0, 1], [1, 2]]), torch.ones(2), torch.Size([3, 3])
)
show("graph", torch.spmm(adjacency, points), adjacency._indices(), adjacency._nnz())

# %% Linear algebra
show(
    "algebra",
    torch.linalg.lstsq(points, points.sum(1, keepdim=True)).solution,
    points.norm(),
    torch.mv(points, points[0]),
)

# %% Quasi-random points and odds and ends
print(
    torch.nn.modules.utils._pair(3),
    torch.nn.functional.one_hot(labels).shape,
    torch.iinfo(torch.int8).max,
)
print(torch.is_anomaly_enabled(), torch.cuda.is_initialized())
