import threading

import pytest

import workbench as wb
from workbench import nn
from workbench.modes import on_calls
from workbench.nn import functional as F
from workbench.utils.checkpoint import checkpoint

LOWS = pytest.mark.parametrize("low", [wb.bfloat16, wb.float16])


def network():
    wb.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 8), nn.LayerNorm(8), nn.ReLU(), nn.Linear(8, 3))


@LOWS
def test_a_product_and_its_gradient_are_those_of_explicit_casts(low):
    x, w = wb.randn(5, 4), wb.randn(4, 3, requires_grad=True)
    with wb.autocast("cpu", low):
        y = x @ w
        assert F.mse_loss(y, wb.zeros(5, 3)).dtype is wb.float32
    expected = x.to(low) @ w.to(low)
    wb.testing.assert_close(y, expected, rtol=0, atol=0)
    wb.testing.assert_close(*(wb.autograd.grad(each.sum(), w)[0] for each in (y, expected)))


def test_what_is_left_alone():
    x = wb.ones(2, 2)
    with wb.autocast("cpu"):
        assert (x.double() @ x.double()).dtype is wb.float64
        assert (x.long() @ x.long()).dtype is wb.int64
        assert (x.to("meta") @ x.to("meta")).dtype is wb.float32
        assert wb.mm(x, x, out=wb.empty(2, 2)).dtype is wb.float32
        assert x.clone().addmm_(x, x).dtype is wb.float32


def test_blocks_nest_and_belong_to_a_thread():
    x, seen = wb.ones(2, 2), []

    def look():
        seen.append((x @ x).dtype)

    with pytest.raises(ZeroDivisionError), wb.autocast("cpu", wb.float16):
        wb.autocast("cpu", enabled=False)(look)()
        wb.autocast("cpu", wb.bfloat16)(look)()
        wb.autocast("cpu")(look)()
        (thread := threading.Thread(target=look)).start()
        thread.join()
        assert wb.is_autocast_enabled("cpu") and wb.get_autocast_dtype("cpu") is wb.float16
        _ = 1 / 0
    assert seen == [wb.float32, wb.bfloat16, wb.float16, wb.float32]
    assert not on_calls and not wb.is_autocast_enabled("cpu")


def test_bad_arguments():
    with pytest.raises(RuntimeError, match="meta"):
        wb.autocast("meta")
    with pytest.raises(ValueError, match="string"):
        wb.autocast(wb.device("cpu"))
    with pytest.warns(match="not float64"), wb.autocast("cpu", wb.float64):
        assert not wb.is_autocast_enabled("cpu")


@pytest.mark.parametrize("compile", [lambda f: f, wb.compile])
def test_a_backward_pass_inside_the_block_keeps_the_forward_dtypes(compile):
    x, w = wb.randn(5, 4), wb.randn(4, 3, requires_grad=True)
    product = wb.autocast("cpu", enabled=False)(lambda x, w: (x @ w).square().sum())
    expected, function = wb.autograd.grad(product(x, w), w), compile(product)
    for _ in range(3):
        with wb.autocast("cpu"):
            wb.testing.assert_close(wb.autograd.grad(function(x, w), w), expected)


def test_a_checkpoint_runs_again_in_the_same_precision():
    model, x = network(), wb.randn(5, 4)
    with wb.autocast("cpu"):
        outputs = model(x), checkpoint(model, x, use_reentrant=False)
    grads = [wb.autograd.grad(y.square().sum(), list(model.parameters())) for y in outputs]
    wb.testing.assert_close(*grads, rtol=0, atol=0)


@pytest.mark.parametrize("cast", [None, wb.float32])
def test_custom_functions(cast):
    seen = []

    class Square(wb.autograd.Function):
        @staticmethod
        @wb.amp.custom_fwd(device_type="cpu", cast_inputs=cast)
        def forward(ctx, x):
            return x @ x

        @staticmethod
        @wb.amp.custom_bwd(device_type="cpu")
        def backward(ctx, grad):
            seen.append((grad.float() @ grad.float()).dtype)
            return grad

    with wb.autocast("cpu"):
        y = Square.apply(wb.ones(2, 2, dtype=wb.bfloat16, requires_grad=True))
    y.sum().backward()
    assert seen == [y.dtype] == [cast or wb.bfloat16]


@LOWS
def test_a_compiled_step_with_autocast_inside(low):
    def train(compile):
        model, ctx = network(), wb.autocast("cpu", low)
        optimizer = wb.optim.SGD(model.parameters(), 0.1)

        @compile
        def step(x, y, mixed):
            optimizer.zero_grad()
            with ctx, wb.autocast("cpu", enabled=mixed):
                logits = model(x)
                loss = F.cross_entropy(logits, y)
            loss.backward()
            optimizer.step()
            return logits.detach()

        flags = [True] * 3 + [False, True, False]
        return step, [step(wb.randn(5, 4), wb.randint(3, (5,)), flag) for flag in flags]

    step, results = train(wb.compile)
    assert step.explain().skips_python
    wb.testing.assert_close(results, train(lambda f: f)[1], atol=0.03, rtol=0.03)


def test_autocast_around_a_compiled_function_is_guarded():
    model, x = network(), wb.randn(5, 4)
    forward = wb.compile(lambda x: model(x))
    calls = []
    for low in [wb.bfloat16, None, wb.float16] * 2:
        with wb.autocast("cpu", low, enabled=low is not None):
            calls.append((forward(x), model(x)))
        assert forward.explain().skips_python and calls[-1][0].dtype is (low or wb.float32)
    for is_recorded in (False, True):
        for results in calls:
            found, wanted = (
                wb.autograd.grad(z.square().sum(), model[0].weight, None, True, is_recorded)
                for z in results
            )
            wb.testing.assert_close(found, wanted, atol=0.05, rtol=0.05)


def test_a_compiled_function_follows_the_block_that_it_is_given():
    product = wb.compile(lambda block, x: block(lambda: x @ x)())
    for low in [wb.bfloat16, wb.float16] * 3:
        assert product(wb.autocast("cpu", low), wb.ones(2, 2)).dtype is low


def test_a_compiled_step_follows_the_scale():
    w = wb.ones(2, requires_grad=True)
    optimizer, scaler = wb.optim.SGD([w], 0.0), wb.GradScaler("cpu", 4.0, growth_interval=1)

    @wb.compile
    def gradients(x):
        optimizer.zero_grad()
        with wb.autocast("cpu", wb.float16):
            loss = (x @ w).float().sum()
        scaler.scale(loss).backward()

    scaled = wb.compile(lambda: scaler.scale(w.sum()))
    for scale in (4, 8, 16, 32):
        gradients(wb.ones(1, 2))
        assert w.grad.tolist() == wb.autograd.grad(scaled(), w)[0].tolist() == [scale, scale]
        scaler.step(optimizer)
        scaler.update()
    assert gradients.explain().skips_python


@pytest.mark.parametrize("wrap", ["script", "trace", "vmap"])
def test_other_ways_of_running_a_layer_follow_the_block(wrap):
    layer, x = nn.Sequential(nn.Linear(4, 4), nn.Tanh()).requires_grad_(False), wb.randn(3, 4)
    wrapped = {"script": wb.jit.script, "trace": lambda f: wb.jit.trace(f, x), "vmap": wb.vmap}
    function = wrapped[wrap](layer)
    for is_on in [False] * 30 + [True] * 30 + [False]:
        with wb.autocast("cpu", enabled=is_on):
            wb.testing.assert_close(function(x), layer(x))


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_a_recurrent_layer_takes_a_float32_state(kind):
    layer, x, zeros = kind(4, 4), wb.randn(3, 2, 4), wb.zeros(1, 2, 4)
    with wb.autocast("cpu"):
        y, _ = layer(x.bfloat16(), (zeros, zeros) if kind is nn.LSTM else zeros)
    wb.testing.assert_close(y.float(), layer(x)[0], atol=0.03, rtol=0)
