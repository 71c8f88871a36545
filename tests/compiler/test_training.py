"""A compiled training step follows whatever a notebook changes between calls."""

import copy
import gc
import threading
import weakref

import pytest

import workbench as wb
import workbench.nn.functional as F
from support.training import training_step
from support.twins import compare, snapshot
from workbench import nn
from workbench.compiler import executable


def classifier():
    return nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3))


def batch(size=16):
    return wb.randn(size, 4), wb.randint(3, (size,))


OPTIMIZERS = {
    "adam": lambda p: wb.optim.Adam(p, lr=0.05),
    "sgd": lambda p: wb.optim.SGD(p, lr=0.1, momentum=0.9, dampening=0.5),
    "groups": lambda p: wb.optim.AdamW([{"params": [next(p)], "lr": 0.2}, {"params": p}], lr=0.01),
}


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_a_step_is_traced_once_and_earlier_results_stay(optimizer):
    def scenario(compile):
        model = classifier()
        step = compile(training_step(model, OPTIMIZERS[optimizer](model.parameters())))
        yield [(step(*batch()), model[0].weight.grad) for _ in range(4)]
        yield model

    compare(scenario, compiles=1)


def test_a_short_batch_compiles_once_more():
    def scenario(compile):
        model = classifier()
        step = compile(training_step(model, wb.optim.Adam(model.parameters())))
        yield from (step(*batch(size)) for size in (16, 16, 5, 16, 5))

    assert "x changed from float32[16, 4] to float32[5, 4]" in compare(scenario, compiles=2)[1]


@pytest.mark.parametrize("is_inside", [False, True])
def test_a_schedulers_rate_is_passed_in(is_inside):
    def scenario(compile):
        model = classifier()
        optimizer = wb.optim.Adam(model.parameters(), lr=0.1)
        scheduler = wb.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
        plain = training_step(model, optimizer)

        @compile
        def step(*batch):
            plain(*batch)
            is_inside and scheduler.step()

        for _ in range(4):
            step(*batch())
            is_inside or scheduler.step()
            yield model, scheduler.get_last_lr()

    reasons = compare(scenario)
    assert [reason.split()[0] for reason in reasons] == ["Traced"] * is_inside + ["Compiled"]


def test_modes_buffers_and_dropout():
    def scenario(compile):
        model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 3))
        step = compile(training_step(model, wb.optim.SGD(model.parameters(), lr=0.1)))
        for is_training in (True, True, False, False, True):
            model.train(is_training)
            yield step(*batch()), model

    assert "training changed from True to False" in compare(scenario, compiles=2)[1]


@pytest.mark.filterwarnings("ignore:.*is not training your model")
def test_frozen_replaced_reloaded_and_converted_parameters():
    def scenario(compile):
        model = classifier()
        optimizer = wb.optim.Adam(model.parameters(), lr=0.1)
        step = compile(training_step(model, optimizer))
        yield step(*batch())
        saved = copy.deepcopy((model.state_dict(), optimizer.state_dict()))
        for change in (
            lambda: model[0].requires_grad_(False),
            lambda: model[0].requires_grad_(True),
            lambda: model.load_state_dict(saved[0]),
            lambda: optimizer.load_state_dict(saved[1]),
            lambda: setattr(model[2].bias, "data", wb.ones(3)),
            lambda: optimizer.state[model[2].bias]["step"].fill_(50),
            lambda: model.__setitem__(1, nn.ReLU()),
            lambda: setattr(model[2], "weight", nn.Parameter(wb.ones(3, 8))),
        ):
            change()
            yield [step(*batch()), step(*batch()), model]

    compare(scenario)


def test_gradients_accumulate_and_are_clipped():
    def scenario(compile):
        model = classifier()

        @compile
        def accumulate(x, y):
            F.cross_entropy(model(x), y).backward()
            return nn.utils.clip_grad_norm_(model.parameters(), 0.1)

        for count in range(6):
            if count == 3:
                model.zero_grad()
            yield accumulate(*batch()), model

    compare(scenario, compiles=2)


@pytest.mark.parametrize("style", ["in place", "data in place", "new data"])
def test_updates_written_by_hand(style):
    def scenario(compile):
        w = wb.randn(4, requires_grad=True)

        @compile
        def step(x):
            w.grad = None
            (x @ w).square().mean().backward()
            if style == "in place":
                with wb.no_grad():
                    w.sub_(0.1 * w.grad)
            elif style == "data in place":
                w.data -= 0.1 * w.grad
            else:
                w.data = w.data - 0.1 * w.grad

        for _ in range(3):
            step(wb.randn(16, 4))
            yield w, w.grad, w._version

    compare(scenario, compiles=1)


def test_a_bad_label_raises_and_changes_no_parameter():
    model = classifier()
    optimizer = wb.optim.Adam(model.parameters())
    step = wb.compile(training_step(model, optimizer))
    x, y = batch()
    for steps in range(2):  # While tracing, and then in a replay.
        before = snapshot(list(model.parameters()))
        with pytest.raises(IndexError, match=r"Target \d is out of bounds"):
            step(x, y + 3)
        wb.testing.assert_close(snapshot(list(model.parameters())), before, rtol=0, atol=0)
        assert all(p.grad is None for p in model.parameters())
        assert [state["step"] for state in optimizer.state.values()] == [1] * 4 * steps
        step(x, y)


def test_an_interrupted_compile_leaves_a_whole_step(monkeypatch):
    def interrupt(kernel):
        raise KeyboardInterrupt

    def scenario(compile):
        model, x = classifier(), batch()
        step = compile(training_step(model, wb.optim.Adam(model.parameters(), lr=0.1)))
        if hasattr(step, "explain"):
            with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
                patch.setattr(executable, "bind", interrupt)
                step(*x)
        else:
            step(*x)
        yield from ([step(*x), model] for _ in range(2))

    compare(scenario)


def test_a_returned_loss_has_spent_its_graph():
    model = classifier()
    step = wb.compile(training_step(model, wb.optim.SGD(model.parameters(), lr=0.1)))
    for _ in range(2):
        loss = step(*batch())
        with pytest.raises(RuntimeError, match="second time"):
            loss.backward()


def test_a_batch_is_not_kept_alive():
    model = classifier()
    step = wb.compile(training_step(model, wb.optim.SGD(model.parameters(), lr=0.1)))
    gc.collect()
    for _ in range(2):
        x, y = batch()
        step(x, y)
        memory = weakref.ref(x._storage)
        del x
        gc.collect()
        assert memory() is None


def test_threads_share_a_compiled_function():
    function = wb.compile(lambda x: (x @ x).tanh().sum(0))
    inputs, results = [wb.randn(40, 40) for _ in range(3)], {}

    def work(index):
        results[index] = [function(inputs[index]) for _ in range(200)]

    threads = [threading.Thread(target=work, args=(index,)) for index in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for index, x in enumerate(inputs):
        wb.testing.assert_close(results[index], [(x @ x).tanh().sum(0)] * 200)


def test_a_convolutional_step():
    def scenario(compile):
        model = nn.Sequential(
            *(nn.Conv2d(2, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Conv2d(16, 16, 3, stride=2, padding=1), nn.ReLU(inplace=True), nn.Flatten()),
            nn.Linear(16 * 9, 3),
        )
        step = compile(training_step(model, wb.optim.SGD(model.parameters(), lr=0.1)))
        yield from ([step(wb.randn(8, 2, 12, 12), wb.randint(3, (8,))), model] for _ in range(2))

    compare(scenario, compiles=1)


def test_a_transformer_step():
    def scenario(compile):
        layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True, activation="gelu")
        model = nn.Sequential(nn.Embedding(10, 16), layer, nn.Linear(16, 10), nn.Flatten(0, 1))
        step = compile(training_step(model, wb.optim.SGD(model.parameters(), lr=0.1)))
        yield from ([step(wb.randint(10, (4, 6)), wb.randint(10, (24,))), model] for _ in range(2))

    compare(scenario, compiles=1)
