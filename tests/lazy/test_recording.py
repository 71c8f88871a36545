"""Recorded work gives eager code's results, whatever happens between recording and running."""

import copy
import gc
import io
import pickle
import signal
import threading
import tracemalloc

import numpy as np
import pytest

import workbench as wb
from workbench import lazy, nn
from workbench.compiler import deferral, stretches
from workbench.kernels import recording
from workbench.lazy import pending
from workbench.testing import assert_close

F = nn.functional


def later(compute):
    with lazy.mode():
        result = compute()
    assert lazy.is_pending(result)
    return result


def test_shapes_are_known_and_checked_without_running(on_numpy):
    x = wb.ones(2, 3)
    with lazy.mode():
        y = (x @ x.T).sum(0, keepdim=True).double()
        assert (y.shape, y.dtype) == ((1, 2), wb.float64)
        with pytest.raises(RuntimeError, match=r"float64\[1, 2\] and float32\[2, 3\]"):
            y + x
        assert lazy.stats().runs == 0
        with pytest.raises(IndexError, match="index 7 is out of bounds"):
            y[wb.tensor([7])]
    assert y.tolist() == [[6, 6]]


WRITES = {
    "in place": lambda x: x.mul_(10),
    "a view": lambda x: x[1:].fill_(7),
    "indices": lambda x: x.__setitem__(wb.tensor([0]), 9.0),
    "out": lambda x: wb.neg(wb.ones(3), out=x),
    "data": lambda x: x.data.zero_(),
    "numpy": lambda x: x.numpy().fill(5),
    "asarray": lambda x: np.asarray(x).fill(5),
    "dlpack": lambda x: wb.from_dlpack(x).fill_(5),
    "random": lambda x: x.uniform_(10, 11),
    "thread": lambda x: in_threads(x.zero_),
}


def in_threads(*functions):
    threads = [threading.Thread(target=function) for function in functions]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


@pytest.mark.parametrize("is_inside", [True, False])
@pytest.mark.parametrize("write", WRITES)
def test_a_write_does_not_reach_earlier_work(write, is_inside):
    x, expected = wb.tensor([1.0, 2, 3]), wb.tensor([1.0, 2, 3])
    wb.manual_seed(1)
    WRITES[write](expected)
    wb.manual_seed(1)
    y = later(lambda: x + 1)
    with lazy.mode() if is_inside else recording.recording_with(None):
        WRITES[write](x)
    z = later(lambda: x + 1)
    assert (y.tolist(), x.tolist()) == ([2, 3, 4], expected.tolist())
    assert_close(z, expected + 1)


@pytest.mark.parametrize("share", ["from_numpy", "numpy"])
def test_numpy_writes_to_memory_that_it_already_has(share):
    array = np.array([1, 2, 3], "float32") if share == "from_numpy" else wb.arange(1.0, 4).numpy()
    x = wb.from_numpy(array)
    with lazy.mode():
        first, picked = x + 1, x[wb.tensor([2, 0])]
        array *= 10
        second = x + 1
        x.neg_()
        assert array.tolist() == [-10, -20, -30]
    assert (first.tolist(), second.tolist()) == ([2, 3, 4], [11, 21, 31])
    assert picked.tolist() == [3, 1]


def test_memory_from_the_mode_that_is_filled_outside_it():
    with lazy.mode():
        x = wb.empty(3)
    x.fill_(4)
    assert later(lambda: x + 1).tolist() == [5, 5, 5]


def test_views_share_pending_memory():
    def program():
        x = wb.arange(12.0).view(3, 4) * 2
        row, turned = x[1], x.T
        before = turned + 0
        row += 100
        turned[0] = -1
        return wb.cat([x, before.T, row.expand(2, 4)])

    assert_close(later(program), program())


def test_random_numbers_are_drawn_in_program_order():
    def program():
        wb.rand(5)  # Never run, but it takes its turn.
        return F.dropout(wb.randn(8)) + wb.randperm(8) + wb.randint(5, (8,))

    wb.manual_seed(3)
    expected, following = program(), wb.rand(2)
    wb.manual_seed(3)
    actual = later(program)
    assert_close(wb.rand(2), following)
    assert_close(actual, expected)


def convolutional():
    layers = nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()
    return nn.Sequential(*layers, nn.Dropout(0.2), nn.Linear(8, 3)), wb.randn(24, 1, 6, 6)


def embedded():
    layers = nn.Embedding(7, 4), nn.LayerNorm(4), nn.Flatten(), nn.Linear(8, 3)
    return nn.Sequential(*layers), wb.randint(7, (24, 2))


@pytest.mark.parametrize(
    ("build", "optimizer_for"),
    [
        (convolutional, lambda parameters: wb.optim.SGD(parameters, 0.05, momentum=0.9)),
        (embedded, lambda parameters: wb.optim.Adam(parameters, 0.01)),
    ],
)
def test_training_compiles_for_its_first_steps_only(build, optimizer_for):
    def train():
        wb.manual_seed(0)
        model, data = build()
        labels, losses = wb.randint(3, (24,)), []
        optimizer = optimizer_for(model.parameters())
        schedule = wb.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
        for start in range(0, 24, 4):
            optimizer.zero_grad()
            loss = F.cross_entropy(model(data[start : start + 4]), labels[start : start + 4])
            loss.backward()
            optimizer.step()
            schedule.step()
            losses.append(loss.item())
        return losses, model.state_dict()

    with lazy.mode():
        actual = train()
    assert_close(actual, train(), rtol=1e-4, atol=1e-5)
    assert lazy.stats().runs == 6 and lazy.stats().compiles <= 2


def test_an_optimizer_that_is_copied_in_the_mode_keeps_its_step_count(on_numpy):
    def train():
        weight = nn.Parameter(wb.ones(2))
        optimizer = wb.optim.Adam([weight], 0.1)
        for _ in range(3):
            weight.square().sum().backward()
            optimizer.step()
            optimizer.load_state_dict(copy.deepcopy(optimizer.state_dict()))
        return weight.detach(), optimizer.state[weight]["step"]

    with lazy.mode():
        actual = train()
    assert_close(actual, train())


@pytest.mark.parametrize("make", [wb.tensor, wb.from_numpy])
def test_numbers_and_slices_do_not_recompile(make):
    data = make(np.arange(300, dtype="float32").reshape(100, 3))
    for row in range(100):
        assert_close(later(lambda row=row: data[row] * (row + 0.5)), data[row] * (row + 0.5))
    stats = lazy.stats()
    assert (stats.runs, stats.cache_hits, stats.compiles) == (100, 99, 1)


def test_each_compile_has_a_reason_and_the_cache_is_bounded(monkeypatch, on_numpy):
    monkeypatch.setattr(stretches, "MOST_STRETCHES", 2)
    for size in (3, 4, 5, 5, 3):
        x = wb.ones(size)
        later(lambda x=x: x + 1).tolist()
    stats = lazy.stats(reset=True)
    assert (stats.runs, stats.compiles, stats.cached_traces) == (5, 4, 2)
    assert stats.reasons[0] == "a value was read: it is the first trace"
    assert "add of float32[4] at line" in stats.reasons[1] and "x + 1" in stats.reasons[1]
    assert "where another had add of float32[3]" in repr(stats)
    assert lazy.stats().runs == 0


def test_work_that_nobody_wants_does_not_run(monkeypatch):
    x = wb.ones(3)
    with lazy.mode():
        (x.exp() + 1).sum()
    lazy.barrier()
    assert lazy.stats().runs == 0
    with lazy.mode():
        x.exp().sum()
        y = x + 1
    assert y.tolist() == [2, 2, 2]
    (executable,) = pending.pending.runner.cache.values()
    assert [kernel.name for kernel in executable.program.kernels] == ["add"]


def test_eager_code_gets_its_quick_path_back():
    x = wb.ones(3)
    later(lambda: x + 1).tolist()
    assert not recording.recorders
    later(lambda: x + 1)
    for _ in range(100):
        x + 1
    assert not recording.recorders and lazy.stats().runs == 1


@pytest.mark.parametrize("period", [1, 4, 7])
def test_a_long_loop_is_cut_into_equal_traces(period, monkeypatch, on_numpy):
    monkeypatch.setattr(pending, "LONGEST_STRETCH", 40)
    x = wb.zeros(2)
    with lazy.mode():
        x = x.abs()
        for _ in range(700 // period):
            x = x + period
            for _ in range(period - 1):
                x = x * 1
            assert lazy.stats().pending_kernels <= 40
    assert x.tolist() == [700, 700]
    assert lazy.stats().runs > 20 and lazy.stats().compiles <= 3
    assert lazy.stats().reasons[0].startswith("the trace grew long")


def test_100_000_ops_take_bounded_memory():
    def count_up(x, steps):
        with lazy.mode():
            for _ in range(steps):
                x = x + 1
        return x

    x = count_up(wb.zeros(256), 97_000)
    gc.collect()
    blocks = len(gc.get_objects())
    tracemalloc.start()
    x = count_up(x, 3000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    gc.collect()
    assert len(gc.get_objects()) < blocks + 5000 and peak < 2 << 20
    assert x.tolist() == [100_000] * 256 and lazy.stats().compiles <= 3


def test_a_trace_is_cut_when_it_holds_much_memory(monkeypatch, on_numpy):
    monkeypatch.setattr(deferral, "MOST_BYTES_HELD", 10_000)
    data, total = wb.ones(100, 1000), wb.zeros(1000)
    with lazy.mode():
        for row in data[:20]:
            total = total + row
        assert lazy.stats().runs == 0
        for _ in range(20):
            total = total + wb.tensor(np.ones(1000, "float32"))
    assert lazy.stats().runs >= 5 and total.tolist() == [40] * 1000


def test_a_fault_names_its_line_and_spoils_only_what_follows_from_it():
    x, zero = wb.tensor([4, 6]), wb.tensor([1, 0])
    with lazy.mode():
        bad = x // zero
        worse, good = bad + 1, x * 2
        x += 1
    with pytest.raises(RuntimeError, match="division by zero.*bad = x // zero"):
        good.tolist()
    assert (good.tolist(), x.tolist()) == ([8, 12], [5, 7])
    for use in (worse.tolist, bad.sum, lambda: later(bad.sum), lambda: lazy.function(bad)):
        with pytest.raises(RuntimeError, match="has no values, because of an earlier error"):
            use()


@pytest.mark.parametrize("most_saved", [0, 1 << 20])
def test_a_write_before_a_fault_happens_once(most_saved, monkeypatch):
    monkeypatch.setattr(stretches, "_MOST_BYTES_SAVED", most_saved)
    x, after = wb.tensor([4, 6]), wb.tensor([1, 1])
    with lazy.mode():
        x -= 4
        after += after // x
    with pytest.raises(RuntimeError, match="division by zero"):
        lazy.barrier()
    assert (x.tolist(), after.tolist()) == ([0, 2], [1, 1])


def test_a_bad_pending_index_is_caught_before_it_is_used():
    x, index = wb.zeros(3), wb.tensor([1, 2])
    with lazy.mode():
        x[index * 10**9] = 1
    with pytest.raises(IndexError, match=r"x\[index \* 10\*\*9\] = 1"):
        lazy.barrier()
    assert x.tolist() == [0, 0, 0]


@pytest.mark.parametrize("moment", ["__init__", "run_on"])
@pytest.mark.parametrize("overwrites", [False, True])
def test_an_interrupt_loses_nothing_and_repeats_nothing(moment, overwrites, monkeypatch):
    method = getattr(stretches.Executable, moment)

    def interrupted(*arguments):
        signal.raise_signal(signal.SIGINT)
        return method(*arguments)

    x = wb.ones(3)
    y = later(lambda: (x.add_(1) if overwrites else x + 1) + 1)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(stretches.Executable, moment, interrupted)
        lazy.barrier()
    signal.signal(signal.SIGINT, previous)
    assert (y.tolist(), x.tolist()) == ([3] * 3, [1 + overwrites] * 3)


def test_an_exception_leaves_the_mode():
    x = wb.ones(3)
    with pytest.raises(KeyError), lazy.mode(), lazy.mode():
        y = x + 1
        raise KeyError
    assert not lazy.is_pending(x + 1) and y.tolist() == [2, 2, 2]


def test_threads_record_and_read_side_by_side(on_numpy):
    results, shared = {}, later(lambda: wb.ones(4) + 1)

    def work(number):
        with lazy.mode() if number % 2 else recording.recording_with(None):
            x = shared * number
            for step in range(300):
                x = wb.cat([x[2:], x[:2]]) + 1
                if step % 37 == number:
                    x.tolist()
            results[number] = lazy.is_pending(x), x.tolist()

    in_threads(*[lambda number=number: work(number) for number in range(4)])
    assert {n: values for n, (_, values) in results.items()} == {
        n: [2 * n + 300] * 4 for n in range(4)
    }
    assert not results[0][0] and not results[2][0]


def saved(x):
    wb.save(x, file := io.BytesIO())
    return wb.load(io.BytesIO(file.getvalue())).tolist()


READERS = {
    "repr": repr,
    "card": lambda x: x._repr_html_(),
    "format": lambda x: f"{x[0]:.2f}",
    "bool": lambda x: bool(x[1] == 2),
    "iterate": lambda x: [float(each) for each in x],
    "numpy": lambda x: x.numpy().tolist(),
    "dlpack": lambda x: np.from_dlpack(x).tolist(),
    "bytes": lambda x: x.tobytes(),
    "tensor": lambda x: wb.tensor([x[0], x[1]]).tolist(),
    "pickle": lambda x: pickle.loads(pickle.dumps(x)).tolist(),
    "deepcopy": lambda x: copy.deepcopy(x).tolist(),
    "save": saved,
    "shared memory": lambda x: x.share_memory_().tolist(),
    "resize": lambda x: x.resize_(9)[:3].tolist(),
    "mask": lambda x: x[x > 1].tolist(),
    "sparse": lambda x: x.to_sparse().to_dense().tolist(),
    "quantized": lambda x: wb.quantize_per_tensor(x, 0.5, 0, wb.qint8).dequantize().tolist(),
    "meta": lambda x: repr(x.to("meta") + 1),
    "storage": lambda x: repr(wb.debug.storage(x[1:])),
    "compare": lambda x: repr(wb.debug.compare(x, wb.ones(3))),
    "compile": lambda x: wb.compile(lambda y: y + 1)(x).tolist(),
}


@pytest.mark.parametrize("reader", READERS)
def test_every_way_to_look_sees_the_values(reader, on_numpy):
    x, read = wb.arange(3.0), READERS[reader]
    expected = read(x + 1)
    assert read(later(lambda: x + 1)) == expected
    with lazy.mode():
        assert read(x + 1) == expected


def test_debugging_tools_work_in_the_mode(on_numpy):
    model, x = nn.Linear(3, 2), wb.ones(4, 3)
    expected = repr(wb.debug.summary(model, x))
    with lazy.mode():
        assert repr(wb.debug.summary(model, x)) == expected
        with pytest.raises(Exception, match="(?i)log.*nan|nan.*log"), wb.debug.find_nan():
            (-x).log()
