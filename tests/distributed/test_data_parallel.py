"""Each rank trains on its share, and compares with a plain copy that it trains on everything."""

import copy
import gc
import importlib.util
import math
import pickle
import warnings

import pytest

import workbench as wb
import workbench.distributed as dist
import workbench.nn.functional as F
from support.ranks import Job
from workbench import nn
from workbench.nn.parallel import DistributedDataParallel as Parallel
from workbench.testing import assert_close

job = Job(__file__)


def mlp():
    return nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4))


def pair(module, **options):
    plain = copy.deepcopy(module)
    return Parallel(module, **options), plain


def shares():
    """One batch for each rank, the same on all of them."""
    return [wb.randn(3, 4) for _ in range(dist.get_world_size())]


def both_backward(model, plain, loss=lambda model, x, rank: model(x).square().mean()):
    batches, rank = shares(), dist.get_rank()
    loss(model, batches[rank], rank).backward()
    (sum(loss(plain, x, rank) for rank, x in enumerate(batches)) / len(batches)).backward()


def assert_same_gradients(model, plain, **tolerances):
    for ours, theirs in zip(model.parameters(), plain.parameters(), strict=True):
        assert (ours.grad is None) == (theirs.grad is None)
        if ours.grad is not None:
            assert_close(ours.grad, theirs.grad, **tolerances)


def is_same_on_all_ranks(tensors):
    found = [None] * dist.get_world_size()
    dist.all_gather_object(found, [tensor.detach().tobytes() for tensor in tensors])
    return found.count(found[0]) == len(found)


def train_both(model, plain, steps=4):
    optimizers = [wb.optim.SGD(x.parameters(), lr=0.1, momentum=0.9) for x in (model, plain)]
    for _ in range(steps):
        both_backward(model, plain)
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    assert_close(list(model.parameters()), list(plain.parameters()))
    assert is_same_on_all_ranks(model.parameters())


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(4, 4) for _ in range(4))

    def forward(self, x, branch):
        return {"result": [x if branch is None else self.layers[branch](x)]}


def branch_loss(choose):
    return lambda model, x, rank: model(x, branch=choose(rank))["result"][0].square().mean()


@job.case
def shares_of_a_batch_train_as_the_whole_does():
    for megabytes in (None, 0, 100 / 2**20):
        train_both(*pair(mlp(), bucket_cap_mb=megabytes))


@job.case
def ranks_that_are_a_step_apart_do_not_train_on():
    model, plain = pair(mlp())
    optimizer = wb.optim.SGD(model.parameters(), lr=0.1)
    both_backward(model, plain)
    if dist.get_rank() == 0:  # A write that changes nothing is no reason to stop.
        model.load_state_dict(copy.deepcopy(model.state_dict()))
    both_backward(model, plain)
    if dist.get_rank() == 0:
        optimizer.step()
    for _ in range(2 * (dist.get_world_size() > 1)):
        with pytest.raises(RuntimeError, match="parameters differ"):
            both_backward(model, plain)
    model = Parallel(model.module)
    both_backward(model, plain)
    assert is_same_on_all_ranks(model.parameters())


@job.case
def all_start_from_rank_0():
    def build(seed):
        wb.manual_seed(seed)
        module = mlp()
        module[0].bias.requires_grad_(False)
        module.register_buffer("count", wb.tensor(seed))
        module.register_buffer("table", wb.randn(2, 3).T)
        module.register_buffer("nothing", wb.empty(0))
        return module

    for options in ({}, {"forward_sync_buffers": False}, {"bucket_cap_mb": 0}):
        model = Parallel(build(dist.get_rank()), **options)
        assert_close(model.module.state_dict(), build(0).state_dict(), rtol=0, atol=0)
    assert "module.0.weight" in model.state_dict()
    model = Parallel(build(dist.get_rank()), broadcast_buffers=False)
    model(wb.ones(3, 4))
    assert model.module.count.item() == dist.get_rank()
    assert not is_same_on_all_ranks(Parallel(build(dist.get_rank()), init_sync=False).parameters())


@job.case
def buffers_follow_rank_0():
    model = Parallel(nn.BatchNorm1d(4))
    batches = shares()
    model(batches[dist.get_rank()]).sum().backward()
    assert not is_same_on_all_ranks(model.buffers())
    with wb.no_grad():
        for _ in range(1 + dist.get_rank()):
            model.eval()(batches[0])
    assert is_same_on_all_ranks(model.buffers())
    assert_close(model.module.running_mean, 0.1 * batches[0].mean(0))


@job.case
def unused_parameters():
    model, plain = pair(Branches())
    for choose in (lambda rank: rank, lambda rank: 1 if rank else 0, lambda rank: 2):
        both_backward(model, plain, branch_loss(choose))
        assert_same_gradients(model, plain)
    assert model.module.layers[3].weight.grad is None


@job.case
def a_rank_that_uses_no_parameter():
    model, plain = pair(Branches())
    loss = branch_loss(lambda rank: None if rank else 0)
    both_backward(model, plain, lambda model, x, rank: loss(model, x.requires_grad_(), rank))
    assert_same_gradients(model, plain)


@job.case
def no_sync_adds_up_locally():
    model, plain = pair(Branches())
    with model.no_sync():
        both_backward(model, plain, branch_loss(lambda rank: 0))
        both_backward(model, plain, branch_loss(lambda rank: 1 if rank else 0))
    assert not is_same_on_all_ranks([model.module.layers[0].weight.grad])
    both_backward(model, plain, branch_loss(lambda rank: 2))
    assert_same_gradients(model, plain)


@job.case
def several_forward_passes_with_a_saved_buffer():
    class Masked(nn.Linear):
        def forward(self, x):
            return super().forward(x) * self.mask

    module = Masked(4, 4)
    module.register_buffer("mask", wb.randn(4))
    model, plain = pair(module)
    both_backward(model, plain, lambda model, x, rank: (model(x) * model(model(x))).mean())
    assert_same_gradients(model, plain)

    def two_backward_passes(model, x, rank):
        first, second = model(x).mean(), model(2 * x).square().mean()
        (first if model is not plain else first / dist.get_world_size()).backward()
        return second

    both_backward(model, plain, two_backward_passes)
    assert_same_gradients(model, plain)


@job.case
def tied_frozen_and_unfrozen_parameters():
    module = mlp()
    module[2].weight = module[0].weight
    module[0].bias.requires_grad_(False)
    model, plain = pair(module)
    train_both(model, plain)
    model.requires_grad_(), plain.requires_grad_()
    train_both(model, plain)


@job.case
def a_gradient_penalty():
    def loss(model, x, rank):
        x = x.requires_grad_()
        (slope,) = wb.autograd.grad(model(x).sum(), x, create_graph=True)
        return slope.square().mean()

    model, plain = pair(mlp())
    both_backward(model, plain, loss)
    assert_same_gradients(model, plain)


@job.case
def a_backward_pass_inside_another():
    class Recompute(wb.autograd.Function):
        @staticmethod
        def forward(ctx, x, layer):
            ctx.x, ctx.layer = x.detach(), layer
            return layer(x)

        @staticmethod
        def backward(ctx, grad):
            with wb.enable_grad():
                ctx.layer(ctx.x.requires_grad_()).backward(grad)
            return ctx.x.grad, None

    class Checkpointed(nn.Sequential):
        def forward(self, x):
            return Recompute.apply(self[0](x), self[2])

    model, plain = pair(Checkpointed(*mlp()))
    both_backward(model, plain)
    assert_same_gradients(model, plain)


@job.case
def two_models_reached_in_different_orders():
    models, plains = map(nn.ModuleList, zip(pair(mlp()), pair(mlp()), strict=True))
    both_backward(models, plains, lambda m, x, rank: m[rank % 2](m[1 - rank % 2](x)).mean())
    assert_same_gradients(models, plains)


@job.case
def mixed_dtypes_and_layouts():
    class Mixed(nn.Module):
        def __init__(self):
            super().__init__()
            self.transposed = nn.Parameter(wb.randn(4, 3).T)
            self.scalar = nn.Parameter(wb.tensor(2.0, dtype=wb.float64))
            self.short = nn.Parameter(wb.ones(3, 4, dtype=wb.float16))
            self.wave = nn.Parameter(wb.tensor([1j, 2, 3, 1 + 1j]))
            self.nothing = nn.Parameter(wb.empty(0))

        def forward(self, x):
            x = x * self.transposed * self.scalar + self.nothing.sum()
            return (x * self.short.float() * self.wave).imag

    model, plain = pair(Mixed())
    both_backward(model, plain)
    assert_same_gradients(model, plain, rtol=1e-2, atol=1e-2)
    assert model.module.transposed.grad.stride() == model.module.transposed.stride()


@job.case
def named_parameters_keep_their_names():
    class Scale(nn.Module):
        def __init__(self):
            super().__init__()
            self.gain = nn.Parameter(wb.ones(4, names=("feature",)))

        def forward(self, x):
            return x.rename("batch", "feature") * self.gain

    model, plain = pair(Scale())
    train_both(model, plain)
    both_backward(model, plain)
    assert model.module.gain.grad.names == ("feature",)


@job.case
def copies_and_second_wrappers():
    model, plain = pair(mlp())
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        train_both(twin, copy.deepcopy(plain), steps=1)
    model(wb.ones(3, 4))
    model = Parallel(model.module)
    gc.collect()
    assert len(model.module[0].weight._node.after_accumulating) == 0
    train_both(model, plain, steps=1)
    if dist.get_rank() == 0:  # The inner module is this rank's own to use.
        model.module(wb.ones(3, 4)).sum().backward()
    dist.barrier()


@job.case
def wrapping_again_after_a_step_that_one_rank_had_begun():
    old, plain = pair(mlp())
    if dist.get_rank() == 1:
        old(wb.ones(3, 4))
    train_both(Parallel(old.module), plain, steps=1)


@job.case
def different_models_are_refused_on_every_rank():
    def tied():
        module = mlp()
        module[2].weight = module[0].weight
        return module

    linear = nn.Linear(4, 4)
    for other, message in [
        (nn.Sequential(nn.Linear(4, 5)), r"0.weight: float32\[4, 4\], rank 1 .*float32\[5, 4\]"),
        (mlp().double(), "float32.*float64"),
        (nn.Sequential(linear), "2.weight.*rank 1 has"),
        (nn.Sequential(linear, nn.ReLU(), nn.Linear(4, 4)), "Tanh.*ReLU"),
        (nn.Sequential(linear, nn.Tanh(), nn.Linear(4, 4).requires_grad_(False)), "frozen"),
        (tied(), "2.weight.*2.bias"),
    ]:
        with pytest.raises(RuntimeError, match=f"same model on every rank.*{message}"):
            Parallel(other if dist.get_rank() == 1 else mlp())
    wb.manual_seed(0)
    train_both(*pair(mlp()), steps=1)


@job.case
def bad_arguments():
    for build, error, message in [
        (lambda: Parallel(F.relu), TypeError, "nn.Module"),
        (lambda: Parallel(nn.ReLU()), RuntimeError, "requires a gradient"),
        (lambda: Parallel(nn.LazyLinear(2)), RuntimeError, "uninitialized"),
        (lambda: Parallel(mlp().to("meta")), RuntimeError, "no values"),
        (lambda: Parallel(mlp(), device_ids=[0]), ValueError, "module on cpu"),
        (lambda: Parallel(mlp(), bucket_cap_mb=-1), ValueError, "bucket_cap_mb"),
    ]:
        with pytest.raises(error, match=message):
            build()


@job.case
def around_a_compiled_module():
    module = mlp()
    plain = copy.deepcopy(module)
    with warnings.catch_warnings(action="error"):  # Falling back to eager warns.
        train_both(Parallel(wb.compile(module)), plain)

        module = Branches()
        model, plain = Parallel(wb.compile(module)), copy.deepcopy(module)
        for _ in range(3):
            both_backward(model, plain, branch_loss(lambda rank: rank))
            assert_same_gradients(model, plain)

        module = nn.BatchNorm1d(4)
        models = Parallel(copy.deepcopy(module)), Parallel(wb.compile(module))
        for _ in range(3):
            x = shares()[dist.get_rank()]
            for model in models:
                model(x).square().mean().backward()
        assert_same_gradients(*models)
        assert_close(*(list(model.buffers()) for model in models))


@job.case
def compiling_around_the_wrapper_skips_no_message():
    model, plain = pair(mlp())
    train_both(wb.compile(model), plain)

    model, plain = pair(mlp())
    step = wb.compile(lambda x: model(x).square().mean().backward())
    for _ in range(4):
        batches = shares()
        model.zero_grad(), plain.zero_grad()
        step(batches[dist.get_rank()])
        plain(wb.cat(batches)).square().mean().backward()
        assert_same_gradients(model, plain)


@job.case
def cuda_tensors_pass_through_the_host():
    """On the simulator, where there is no GPU."""
    if importlib.util.find_spec("numba_cuda") is None:
        pytest.skip('numba-cuda is not installed: pip install ".[cuda]"')
    from workbench.kernels.cuda import devices
    from workbench.kernels.cuda.simulator import Simulator

    if not devices.device_count():
        devices.opened[0] = Simulator(largest_loop=math.inf)
    rank, size = dist.get_rank(), dist.get_world_size()
    x = wb.tensor([[1.0, 2.0], [3.0, 4.0]], device="cuda")
    dist.all_reduce(x[:, 0])
    assert x.tolist() == [[size, 2], [3 * size, 4]]
    parts = [wb.empty(1, device="cuda") for _ in range(size)]
    dist.all_gather(parts, wb.tensor([float(rank)], device="cuda"))
    assert [part.item() for part in parts] == list(range(size))

    plain = nn.Linear(4, 4)
    module = copy.deepcopy(nn.Linear(4, 4) if rank else plain).cuda()
    wb.manual_seed(1)
    model = Parallel(module, device_ids=[0])
    both_backward(model, plain)
    assert module.weight.grad.is_cuda
    assert_same_gradients(model, plain, check_device=False)


test_on_every_rank = job.test(sizes=[2, 3])
