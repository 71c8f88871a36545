"""Function transforms: what they refuse, and what they do beyond PyTorch."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import workbench as wb
from workbench import nn
from workbench.autograd import forward_ad
from workbench.func import (
    functional_call,
    grad,
    hessian,
    jacfwd,
    jacrev,
    jvp,
    stack_module_state,
    vmap,
)
from workbench.testing import assert_close


class Launches(wb.modes.Mode):
    def __init__(self):
        self.works = []

    def launch(self, kernel, operands):
        self.works.append(kernel.work)
        return False


def test_the_function_and_each_kernel_run_once():
    calls, w, x = [], wb.randn(4, 3), wb.randn(50, 3)
    with Launches() as launches:
        result = vmap(lambda x: calls.append(x.shape) or (w @ x).tanh().sum())(x)
    assert (calls, len(launches.works)) == ([(3,)], 3)
    assert_close(result, (x @ w.T).tanh().sum(1))


def test_a_shared_weight_gets_no_gradient_for_each_example():
    class Largest(wb.modes.Mode):
        nbytes = 0

        def allocated(self, storage):
            self.nbytes = max(self.nbytes, storage.nbytes)

    w, x = wb.randn(40, 40, requires_grad=True), wb.randn(30, 40)
    with Largest() as largest:
        vmap(lambda x: x @ w.T + nn.functional.linear(x, w))(x).square().sum().backward()
    assert largest.nbytes == w.nbytes
    assert_close(w.grad, 8 * (w @ x.T @ x), atol=1e-2, rtol=1e-4)


def test_mapping_by_name():
    x = wb.randn(3, 5, names=("feature", "batch"))
    y, w = wb.randn(5, 3, names=("batch", "feature")), wb.randn(3, names=("feature",))

    def f(x, y, w, scale):
        assert x.names == y.names == ("feature",)
        return (x * y * w).sum("feature") * scale, x + w

    total, moved = vmap(f, in_dims="batch", out_dims=(0, 1))(x, y, w, 2)
    assert (total.names, moved.names) == (("batch",), ("feature", "batch"))
    assert_close(total, (x * y * w).sum("feature") * 2)
    assert_close(moved, x + w)
    gradients = vmap(grad(lambda w, x: (w * x).sum()), (None, "batch"), chunk_size=2)(w, x)
    assert gradients.names == ("batch", "feature")
    assert_close(gradients, x.T)
    assert jvp(wb.sin, (x,), (y,))[1].names == x.names
    assert_close(jvp(lambda x: x * y, (x,), (y,))[1], (y * y).T)
    for jacobian in (jacrev, jacfwd):
        assert jacobian(lambda w: (x * w).sum("feature"))(w).names == ("batch", "feature")
    with pytest.raises(ValueError, match="no dimension named 'batch'"):
        vmap(wb.add, "batch")(x, wb.ones(5, 3))
    with pytest.raises(ValueError, match="different names"):
        vmap(wb.add)(y, y.rename("time", "feature"))


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (lambda x: x * x.sum().item(), "item"),
        (lambda x: x if x.sum() > 0 else -x, "__bool__"),
        (lambda x: wb.tensor(x.tolist()), "tolist"),
        (lambda x: wb.tensor(x.numpy()), "numpy"),
        (lambda x: wb.tensor(np.asarray(x)), "needs a tensor's values"),
        (lambda x: wb.tensor(np.from_dlpack(x)), "needs a tensor's values"),
        (lambda x: x[x > 0], "__getitem__"),
        (lambda x: x.nonzero(), "nonzero"),
        (lambda x: x.unique(), "unique"),
        (lambda x: x + wb.rand(3), "rand draws"),
        (lambda x: nn.functional.dropout(x), "dropout draws"),
        (lambda x: (x * wb.ones(3, requires_grad=True)).sum().backward(), "backward"),
    ],
)
def test_what_cannot_be_mapped_raises(function, name):
    with pytest.raises(RuntimeError, match=name):
        vmap(function)(wb.randn(4, 3))
    assert not wb.modes.on_ops and not wb.modes.on_calls


@pytest.mark.parametrize("transform", [vmap, jacfwd])
def test_other_threads_and_traces_are_refused(transform):
    with ThreadPoolExecutor(1) as pool, pytest.raises(RuntimeError, match="another thread"):
        transform(lambda x: pool.submit(wb.sin, x).result())(wb.ones(3))
    with pytest.raises(RuntimeError, match="cannot trace"):
        wb.jit.trace(transform(wb.sin), wb.ones(3))


def test_writes():
    shared, x = wb.zeros(3), wb.randn(4, 3)
    for write in (shared.add_, shared.copy_, lambda x: wb.add(x, 1, out=shared)):
        with pytest.raises(RuntimeError, match="all the examples share"):
            vmap(write)(x)
    assert not shared.any()
    with pytest.raises(RuntimeError, match="expanded along the mapped"):
        vmap(wb.Tensor.add_)(shared.expand(4, 3), x)
    with pytest.raises(RuntimeError, match="write to a mapped input"):
        vmap(wb.Tensor.sin_)(x.clone().requires_grad_() * 1)

    def f(x):
        made = wb.arange(6.0).view(2, 3)
        row = made[1]
        made[1, 1:] += x[1:]
        x.mul_(2)
        return row

    before = x.clone()
    assert_close(vmap(f)(x), wb.arange(3.0, 6) + before * wb.tensor([0, 1, 1]))
    assert_close(x, 2 * before)


def test_a_write_spoils_what_autograd_saved():
    x = wb.randn(4, 3, requires_grad=True) * 1
    for written in (0, 1):
        y = vmap(wb.exp if written else wb.sin)(x)
        (x, y)[written].mul_(2)
        with pytest.raises(RuntimeError, match="modified by an inplace"):
            y.sum().backward()
    with pytest.raises(RuntimeError, match="modified inplace"):
        vmap(lambda x: x[1:])(x).mul_(2)


def test_an_escaped_tensor_refuses_to_be_used():
    kept = []
    vmap(lambda x: kept.extend([x, x.sin(), x[0].detach(), x.data, wb.ones(2)]) or x)(wb.ones(4, 3))
    for each in kept[:-1]:
        for use in (lambda x: x + 1, lambda x: 2 * x, wb.sum, lambda x: x.tolist()):
            with pytest.raises(RuntimeError, match="escaped"):
                use(each)
    assert kept[-1].tolist() == [1, 1]


def test_faults_and_printing():
    with pytest.raises(IndexError):
        vmap(lambda x, i: x[i])(wb.ones(2, 3), wb.tensor([0, 3]))
    with pytest.raises(wb.linalg.LinAlgError):
        vmap(wb.linalg.inv)(wb.stack([wb.eye(2), wb.zeros(2, 2)]))
    shown = []
    vmap(lambda x: shown.append(repr(x)) or x)(wb.arange(3))
    assert shown == ["each of tensor([0, 1, 2])"]
    assert vmap(lambda x: x.sin().sum())(wb.ones(0, 3)).shape == (0,)
    assert vmap(wb.mv)(wb.ones(4, 2, 3, device="meta"), wb.ones(4, 3, device="meta")).shape == (
        4,
        2,
    )
    assert vmap(lambda x: x.to("meta") * 2)(wb.ones(4, 3)).is_meta


@pytest.mark.parametrize("chunk_size", [None, 2])
@pytest.mark.parametrize(
    "draw",
    [lambda x: wb.randn(40), wb.rand_like, nn.functional.dropout, lambda x: (x * 1).normal_()],
)
def test_randomness(draw, chunk_size):
    x = wb.ones(4, 40)
    same = vmap(draw, randomness="same", chunk_size=chunk_size)(x)
    different = vmap(draw, randomness="different", chunk_size=chunk_size)(x)
    assert (len(same.unique(dim=0)), len(different.unique(dim=0))) == (1, 4)
    nested = vmap(vmap(draw, randomness="same"), randomness="different")(x.expand(3, 4, 40))
    assert len(nested.unique(dim=0)) == 3 and (nested == nested[:, :1]).all()


def test_each_example_gets_a_whole_permutation():
    found = vmap(lambda x: wb.randperm(20), randomness="different")(wb.ones(4))
    assert len(found.unique(dim=0)) == 4 and (found.sort().values == wb.arange(20)).all()


def test_pointwise_and_a_function_with_only_a_backward():
    @wb.pointwise
    def swish(x, beta):
        return x * wb.sigmoid(beta * x)

    class Reversed(wb.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x

        @staticmethod
        def backward(ctx, grad):
            return -grad

    class Opaque(Reversed):
        @staticmethod
        def backward(ctx, grad):
            return wb.tensor(grad.detach().numpy())

    x, beta = wb.randn(4, 3), wb.rand(4)
    expected = vmap(hessian(lambda x, beta: (x * wb.sigmoid(beta * x)).sum()))(x, beta)
    assert_close(vmap(hessian(lambda x, beta: swish(x, beta).sum()))(x, beta), expected)
    assert_close(jvp(lambda x: Reversed.apply(x) + 3 * x, (x,), (x,))[1], 2 * x)
    assert_close(wb.func.linearize(Reversed.apply, x)[1](x), -x)
    assert_close(wb.func.linearize(wb.no_grad(wb.sin), x)[1](x), x * x.cos())
    with pytest.raises(NotImplementedError, match="Opaque"):
        jvp(Opaque.apply, (x,), (x,))
    with pytest.raises(NotImplementedError, match="unique"):
        jvp(wb.unique, (x,), (x,))
    with pytest.raises(NotImplementedError, match="class weights"):
        jvp(lambda w: nn.functional.cross_entropy(x, wb.arange(4) % 3, w), (x[0],), (x[1],))
    with pytest.raises(RuntimeError, match="dual_level"):
        forward_ad.make_dual(x, x)


def test_tangents_of_parts_of_a_storage():
    def f(x):
        x[0].mul_(3)
        return x.T.reshape(-1) * x[1, 1]

    for part in (lambda x: x[1:3], lambda x: x[::2, 1:], lambda x: x.T):
        data, direction = wb.randn(4, 4), wb.randn(4, 4)
        expected = jvp(f, (part(data).clone(),), (part(direction).clone(),))
        before = direction.clone()
        assert_close(jvp(f, (part(data),), (part(direction),)), expected)
        assert_close(direction, before)
    direction = wb.randn(3)
    assert_close(jvp(wb.sum, (wb.ones(()).expand(3),), (direction,))[1], direction.sum())


def test_a_gradient_that_treats_zero_apart():
    x = wb.rand(2, 3, names=("a", "b")) + 1
    expected = x * x.log() + x
    for function in (lambda x: wb.xlogy(x, x), lambda x: wb.xlogy(x, x.T)):
        assert_close(jvp(function, (x,), (x,))[1], expected)
        assert_close(wb.func.linearize(function, x)[1](x), expected)


def test_functional_call():
    model = nn.Sequential(nn.Linear(2, 2, bias=False), nn.Linear(2, 2, bias=False))
    model[1].weight = original = model[0].weight
    x, w = wb.ones(2), 2 * wb.eye(2)
    assert_close(functional_call(model, {"0.weight": w}, x, strict=True), 4 * x)
    assert_close(functional_call(model, {"0.weight": w}, x, tie_weights=False), 2 * original @ x)
    with pytest.raises(ValueError, match="tied"):
        functional_call(model, {"0.weight": w, "1.weight": w + 1}, x)
    with pytest.raises(AttributeError, match=r"0\.wieght"):
        functional_call(model, {"0.weight": w, "0.wieght": w}, x)
    with pytest.raises(RuntimeError, match="shapes"):
        functional_call(model, {"0.weight": w}, wb.ones(3))
    assert model[0].weight is model[1].weight is original


def test_batch_norm():
    models, x = [nn.BatchNorm1d(3) for _ in range(2)], wb.randn(2, 5, 3)
    state = stack_module_state(models)
    vmap(lambda state, x: functional_call(models[0], state, x))(state, x)
    assert_close(state[1]["running_mean"], 0.1 * x.mean(1))
    with pytest.raises(RuntimeError, match="batch_norm writes"):
        vmap(models[0])(x)
    wb.func.replace_all_batch_norm_modules_(models[0])
    assert_close(vmap(models[0])(x)[1], models[1](x[1]))


def _cases():
    model = nn.Sequential(nn.Conv1d(2, 3, 3), nn.ReLU(), nn.Flatten(0), nn.Linear(6, 2))
    weights = {name: each.detach() for name, each in model.named_parameters()}

    def loss(weights, x):
        return functional_call(model, weights, x).logsumexp(0)

    def energy(x):
        return (x.sin() * x.roll(1)).sum() ** 2

    per_sample = vmap(grad(loss), (None, 0))
    stacked = {name: wb.stack([each, 2 * each, -each]) for name, each in weights.items()}
    return {
        "vmap": (vmap(model), ()),
        "per sample": (per_sample, (weights,)),
        "inside a function": (lambda x: per_sample(weights, x * 2), ()),
        "ensemble": (vmap(loss), (stacked,)),
        "hessian": (hessian(energy), ()),
        "jvp": (lambda x: jvp(energy, (x,), (x.cos(),)), ()),
        "random": (vmap(nn.functional.dropout, randomness="different"), ()),
    }


@pytest.mark.parametrize("case", _cases())
def test_compiled(case):
    function, args = _cases()[case]
    compiled = wb.compile(function)
    for seed in range(3):
        x = wb.randn(3, 2, 4, requires_grad=case == "vmap")
        results = []
        for each in (function, compiled):
            wb.manual_seed(seed)
            result = each(*args, x)
            results.append((result, wb.autograd.grad(result.sum(), x) if x.requires_grad else ()))
        assert_close(*results, atol=1e-4, rtol=1e-4)
    assert compiled.explain().skips_python, str(compiled.explain())


def test_a_compiled_function_under_a_transform_and_changing_state():
    settings = {"scale": 2.0}
    f = wb.compile(lambda x: (x.sin() * settings["scale"]).sum())
    outer, x = wb.compile(vmap(grad(f))), wb.randn(4, 3)
    for scale in (2.0, 2.0, 3.0):
        settings["scale"] = scale
        f(x[0])
        assert_close(vmap(grad(f))(x), scale * x.cos())
        assert_close(outer(x), scale * x.cos())
        assert_close(jvp(f, (x[0],), (x[1],))[1], scale * x[0].cos() @ x[1])
