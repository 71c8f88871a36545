import gc
import threading
import traceback
import weakref

import numpy as np
import pytest

import workbench as wb
import workbench.nn.functional as F
from workbench import nn
from workbench.debug import NonFiniteError, find_nan

INF = float("inf")


def caught(program, **options):
    with pytest.raises(NonFiniteError) as raised, find_nan(**options):
        program()
    return raised.value


def leaf(*values):
    return wb.tensor(values, requires_grad=True)


def test_it_blames_the_overflow_and_not_the_nan_that_follows():
    x = wb.tensor([1.0, 100.0])

    def program():
        return wb.log(wb.exp(x) / wb.exp(x).sum())

    error = caught(program)
    assert (error.op, error.phase, error.index) == ("exp", "forward", (1,))
    assert "in program: return wb.log(wb.exp(x) / wb.exp(x).sum())" in str(error)
    assert "input: float32[2], 100 at that index, from 1 to 100" in str(error)
    assert caught(program, inf=False).op == "div"


@pytest.mark.parametrize(
    ("op", "program"),
    [
        ("div", lambda x: 1 / x),
        ("div_", lambda x: x.__itruediv__(0)),
        ("log_", lambda x: x[1:].log_()),
        ("log", lambda x: wb.log(x, out=x)),
        ("sqrt", lambda x: (x - 1).sqrt()),
        ("half", lambda x: (x * 1e6).half()),
        ("setitem", lambda x: wb.zeros(2, dtype=wb.half).__setitem__(0, x[0] * 1e6)),
        ("mul", lambda x: x * wb.full((2,), -INF)),
        ("softmax", lambda x: x.masked_fill(x < 5, -INF).softmax(0)),
        ("exp", lambda x: (100 * x).masked_fill(x == 0, -INF).exp()),
        ("mean", lambda x: x[:0].mean()),
        ("log", lambda x: x.bfloat16().log()),
        ("log", lambda x: x.to(wb.complex64).log()),
        ("tensor", lambda x: wb.tensor([1e300], dtype=wb.float32)),
    ],
)
def test_each_way_to_call_an_op(op, program):
    assert caught(lambda: program(wb.tensor([2.0, 0.0]))).op == op


def test_the_traceback_ends_at_the_op():
    error = caught(lambda: wb.zeros(1).log())
    assert {frame.filename for frame in traceback.extract_tb(error.__traceback__)} == {__file__}


def test_an_in_place_op_shows_its_input_as_it_was():
    assert "-3 at that index" in str(caught(lambda: wb.tensor([1.0, -3.0]).sqrt_()))


def test_it_names_the_layer_and_the_dimensions():
    class Log(nn.Module):
        def forward(self, x):
            return x.log()

    model = nn.Sequential(nn.Identity(), nn.Sequential(Log()))
    error = caught(lambda: model(wb.tensor([[1.0, -1.0]], names=("batch", "feat"))))
    assert "layer: 1.0 (Log)" in str(error)
    assert "NaN at index [batch=0, feat=1]" in str(error)


def test_deliberate_masks_pass():
    scores, hidden = wb.randn(3, 3, requires_grad=True), wb.ones(3, 3).triu(1).bool()
    with find_nan():
        additive, written = wb.full((3, 3), -INF).triu(1), scores.clone()
        written[hidden] = -INF
        for masked in (
            scores.masked_fill(hidden, -INF),
            scores.clone().masked_fill_(hidden, value=-INF),
            wb.where(hidden, -INF, scores),
            (scores + additive) / 2,
            scores + wb.tensor(additive.tolist()),
            scores + wb.from_numpy(np.triu(np.full((3, 3), -np.inf, np.float32), 1)),
            written,
        ):
            (masked.softmax(1) * scores).sum().backward(retain_graph=True)
            masked.log_softmax(1)[:, 0].sum().backward()
    assert scores.grad.isfinite().all()


def test_a_masked_transformer_trains():
    layer = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
    optimizer = wb.optim.Adam(layer.parameters())
    with find_nan():
        mask = nn.Transformer.generate_square_subsequent_mask(3)
        layer(wb.randn(2, 3, 4), mask).square().mean().backward()
        optimizer.step()
    assert len(optimizer.state) == len(list(layer.parameters()))


def test_infinities_inside_one_op_pass():
    class SafeLog(wb.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.log().clamp(min=-5)

        @staticmethod
        def backward(ctx, grad):
            return (grad / 0).clamp(max=1)

    x = leaf(0.0, 1.0)
    with find_nan():
        SafeLog.apply(x).sum().backward()
        F.binary_cross_entropy(x.detach(), wb.tensor([1.0, 0.0]))
        F.max_pool1d(x[None], 2, padding=1)
    assert x.grad.tolist() == [1, 1]


def test_missing_data_passes_until_it_meets_a_parameter():
    with find_nan():
        data = wb.tensor([[1.0, float("nan")]]) * 2
        nn.Linear(2, 1)(data.nan_to_num())
        buffer = wb.empty(4).fill_(float("nan"))
        buffer[0] = leaf(1.0)[0]
        wb.ones(2, device="meta").log(), wb.eye(2).to_sparse() * 2
    error = caught(lambda: nn.Linear(2, 1)(data))
    assert str(error).startswith("linear was given a NaN")


def test_the_backward_pass_names_the_forward_line():
    x = leaf(4.0, 0.0)

    def program():
        length = (x * x).sqrt()
        length.sum().backward()

    error = caught(program)
    assert (error.op, error.phase, error.index) == ("sqrt", "backward", (1,))
    assert "length = (x * x).sqrt()" in str(error)
    assert "input: float32[2], 0 at that index" in str(error)
    assert x.grad is None


def test_a_graph_from_before_the_block_is_checked_too():
    x = leaf(0.0)
    y = x.sqrt()
    assert caught(lambda: wb.autograd.grad(y, x)).op == "sqrt"


def test_gradients_that_overflow_when_added():
    x = leaf(0.0)
    error = caught(lambda: (x * 3e38 + x * 3e38).backward())
    assert (error.op, error.phase) == ("add", "backward")


@pytest.mark.parametrize(
    ("make", "gradient", "where"),
    [
        (lambda p: wb.optim.SGD(p, lr=1e30), 1e30, "0.weight: "),
        (lambda p: wb.optim.Adam(p, eps=0), 0.0, "0.weight: "),
        (lambda p: wb.optim.Adam(p), 1e30, "the exp_avg_sq of 0.weight: "),
    ],
)
def test_the_optimizer(make, gradient, where):
    model = nn.Sequential(nn.Linear(1, 1, bias=False))
    optimizer = make(model.parameters())

    def program():
        model(wb.full((1, 1), gradient)).sum().backward()
        optimizer.step()

    error = caught(program)
    assert (error.op, error.phase) == (f"{type(optimizer).__name__}.step", "optimizer")
    assert where in str(error)


def test_a_closure_is_a_forward_pass():
    x = leaf(-1.0)
    error = caught(lambda: wb.optim.LBFGS([x]).step(lambda: x.log().backward()))
    assert (error.op, error.phase) == ("log", "forward")


def test_a_compiled_function_is_seen_op_by_op():
    compiled = wb.compile(lambda x: x.exp() * 2)
    compiled(wb.ones(3))
    assert caught(lambda: compiled(wb.full((3,), 100.0))).op == "exp"


def test_an_op_of_ones_own():
    @wb.pointwise
    def inverse(x):
        return 1 / x

    assert caught(lambda: inverse(wb.zeros(1))).op == "inverse"


def test_it_leaves_nothing_behind_and_ignores_other_threads():
    code, results = wb.log.__code__, []
    with pytest.raises(KeyboardInterrupt), find_nan(), wb.debug.profile(), find_nan():
        thread = threading.Thread(target=lambda: results.append(wb.zeros(()).log().item()))
        thread.start()
        thread.join()
        raise KeyboardInterrupt
    assert results == [-INF] == wb.zeros(1).log().tolist()
    assert wb.log.__code__ is code


def test_it_goes_on_after_an_error_and_can_decorate():
    @find_nan()
    def twice():
        for _ in range(2):
            with pytest.raises(NonFiniteError):
                wb.zeros(1).log()

    twice()
    twice()


def test_a_graph_is_still_freed_at_once():
    gc.disable()
    try:
        with find_nan():
            y = (leaf(1.0) * 2).relu_()
            memory = weakref.ref(y._storage)
            y = y.exp()
            del y
            assert memory() is None
    finally:
        gc.enable()


def test_anomaly_mode_minds_only_nan_gradients():
    x = leaf(0.0)
    with wb.autograd.detect_anomaly():
        (x - 1).log()
        x.sqrt().backward()
        with pytest.raises(RuntimeError, match="'SqrtBackward0' returned nan values in its 0th"):
            (x.sqrt() * 0).backward()
        with wb.autograd.set_detect_anomaly(False):
            (x.sqrt() * 0).backward()
        with wb.autograd.detect_anomaly(check_nan=False):
            (x.sqrt() * 0).backward()
    assert x.grad.isnan().all()


def test_anomaly_mode_outlasts_the_block_that_it_was_set_in():
    x = leaf(1.0)
    try:
        with find_nan():
            wb.autograd.set_detect_anomaly(True)
        wb.zeros(1).log()
        y = x.exp()
        with pytest.raises(RuntimeError, match="inplace") as raised:
            y.add_(1).backward()
        assert "y = x.exp()" in raised.value.__notes__[0]
    finally:
        wb.autograd.set_detect_anomaly(False)
    (x.sqrt() * float("nan")).backward()


@pytest.mark.parametrize("is_frozen", [False, True])
@pytest.mark.parametrize("name", ["1.running_mean", "1.running_var", "1.weight"])
def test_a_spoilt_buffer_or_parameter_is_named(name, is_frozen):
    model = nn.Sequential(nn.Conv1d(1, 3, 1), nn.BatchNorm1d(3)).eval()
    model.requires_grad_(not is_frozen)
    model.state_dict()[name][2] = float("nan")
    with pytest.raises(wb.debug.NonFiniteError) as caught, wb.debug.find_nan():
        model(wb.ones(2, 1, 3))
    kind = "parameter" if name == "1.weight" else "buffer"
    assert f"NaN in the {kind} {name}" in str(caught.value)
    assert f"{name[2:]}: float32[3], nan at that index" in str(caught.value)


def test_statistics_are_not_blamed_for_the_batch_that_spoils_them():
    with pytest.raises(wb.debug.NonFiniteError, match="Check the data"), wb.debug.find_nan():
        nn.BatchNorm1d(1)(wb.tensor([[1.0], [float("nan")]]))
