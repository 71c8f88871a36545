"""Compiled functions as CUDA graphs. Tests that take `driver` use a real GPU if there is one."""

import gc
import math
import threading

import pytest

import workbench as wb
import workbench.nn.functional as F
from workbench.kernels.backend import Argument, Call
from workbench.kernels.chain import chain
from workbench.kernels.cuda import chains, devices, products
from workbench.kernels.cuda.graphs import Graph
from workbench.kernels.expression import cast, operand
from workbench.kernels.prepare import prepare_loop
from workbench.kernels.program import Output, Program


def layers(x, w):
    return ((x @ w).relu() @ w).relu()


def operands(seed, device="cuda"):
    generator = wb.Generator().manual_seed(seed)
    return [wb.randint(-3, 4, (n, 4), generator=generator).float().to(device) for n in (2, 4)]


def expected(seed):
    return layers(*operands(seed, "cpu")).tolist()


def warmed_up(*arguments):
    compiled = wb.compile(layers)
    for _ in range(4):
        compiled(*arguments)
    return compiled


@pytest.fixture
def built(monkeypatch):
    """The number of commands in each graph that has been built."""
    sizes, build = [], Graph.__init__

    def counted(self, gpu, commands, words):
        build(self, gpu, commands, words)
        sizes.append(len(commands))

    monkeypatch.setattr(Graph, "__init__", counted)
    return sizes


def test_a_repeated_call_costs_only_a_launch(roomy_mock):
    x, w = operands(0)
    compiled = warmed_up(x, w)
    roomy_mock.calls.clear()
    result = compiled(x, w)
    assert roomy_mock.calls == ["cuCtxGetCurrent", "cuGraphLaunch"]
    assert roomy_mock.finished == 0 and result.tolist() == expected(0)


def test_a_training_step_settles_into_one_launch(roomy_mock):
    model = wb.nn.Sequential(*(wb.nn.Linear(4, 4) for _ in range(2))).cuda()
    optimizer, (x, _) = wb.optim.Adam(model.parameters()), operands(0)

    @wb.compile
    def step(x):
        optimizer.zero_grad()
        loss = model(x).square().sum()
        loss.backward()
        optimizer.step()
        return loss

    losses = [None]
    for _ in range(12):
        roomy_mock.calls.clear()
        losses[0] = step(x)
    calls = [name for name in roomy_mock.calls if name != "cuCtxGetCurrent"]
    # Only the optimizer's kernels get new numbers.
    assert set(calls[:-1]) == {"cuGraphExecKernelNodeSetParams_v2"} and len(calls) <= 5
    assert calls[-1] == "cuGraphLaunch"


def test_queued_calls_keep_their_own_addresses(driver, built):
    compiled, given = wb.compile(layers), [operands(seed) for seed in range(12)]
    results = [compiled(*each) for each in given]
    assert [x.tolist() for x in results] == [expected(seed) for seed in range(12)]
    assert built == [4] * chains.MOST_GRAPHS


@pytest.mark.parametrize(
    ("type", "numbers"),
    [
        (wb.float32, (1.5, 2.5, 0.0, -0.0, 0.0, math.nan, 1e300, 3.0)),
        (wb.complex64, (1 + 2j, 1 + 3j, 1 - 3j, 2 - 3j)),
    ],
    ids=str,
)
def test_numbers_change_however_little(driver, built, type, numbers):
    out = wb.empty(3, dtype=type, device="cuda")
    source = wb.complex128 if type.is_complex else wb.float64
    program = Program("fill", (source,), (Output(cast(operand(0, source), type), type),))
    fill = prepare_loop(out.device, program, (1,), [None, (1,)])
    arguments = [(Argument(1), Argument(0, n * type.itemsize)) for n in range(3)]
    run = chain([Call(0, out.device, fill, each) for each in arguments])
    for number in numbers:
        run(out.data_ptr(), number)
        assert repr(out.tolist()) == repr(wb.tensor([number] * 3, dtype=source).to(type).tolist())
    assert built == [3]


def test_memory_that_is_aligned_otherwise(driver):
    data, (_, w) = wb.arange(60.0, device="cuda"), operands(0)
    compiled = wb.compile(layers)
    given = [data[start : start + 8].view(2, 4) for start in range(40)]
    results = [compiled(x, w) for x in given]
    assert [y.tolist() for y in results] == [layers(x.cpu(), w.cpu()).tolist() for x in given]


def test_building_is_rationed(roomy_mock, built, monkeypatch):
    monkeypatch.setattr(chains, "FREE_BUILDS", 2)
    compiled = wb.compile(layers)
    for seed in range(6):
        assert compiled(*operands(seed)).tolist() == expected(seed)
        wb.cuda.empty_cache()
        assert not roomy_mock.executables
    assert len(built) == 2


def test_launches_that_need_scratch_memory(driver, built, monkeypatch):
    monkeypatch.setattr(products, "_LARGEST_COPY", 200)

    def function(images, kernel, long):
        return F.conv2d(images, kernel), long.sort().values, long.expand(8, -1).sum()

    compiled, calls = wb.compile(function), []
    for _ in range(3):
        given = [wb.randint(5, shape).float() for shape in [(3, 2, 3, 3), (2, 2, 2, 2), (70,)]]
        calls.append((compiled(*(x.cuda() for x in given)), function(*given)))
        wb.full((150,), math.nan, device="cuda")
    for found, wanted in calls:
        wb.testing.assert_close(found, wanted, check_device=False)
    assert min(built) > 10 and len(set(built)) == 1


def test_scratch_memory_within_scratch_memory(driver, built, monkeypatch):
    monkeypatch.setattr(products, "_LARGEST_COPY", 16)
    compiled = wb.compile(lambda a, b: a[:, :, 0].T @ b)
    for _ in range(3):
        a, b = wb.randint(5, (12, 2, 2)).half(), wb.randint(5, (12, 3)).half()
        assert compiled(a.cuda(), b.cuda()).tolist() == (a[:, :, 0].T @ b).tolist()
    assert built


def test_graphs_and_memory_are_freed_with_their_function(roomy_mock):
    x, w = operands(0)
    before, compiled = wb.cuda.memory_allocated(), warmed_up(x, w)
    assert roomy_mock.executables and wb.cuda.memory_allocated() == before
    result = compiled(x, w)
    del compiled
    gc.collect()
    assert not roomy_mock.executables and not roomy_mock.graphs
    assert result.tolist() == expected(0)


@pytest.mark.parametrize(
    "name",
    [
        *("cuGraphCreate", "cuGraphAddKernelNode_v2", "cuGraphAddChildGraphNode"),
        *("cuGraphInstantiateWithFlags", "cuStreamCreate", "cublasSetWorkspace_v2"),
    ],
)
def test_a_graph_that_cannot_be_built_loses_no_call(roomy_mock, monkeypatch, name):
    monkeypatch.setattr(roomy_mock, name, lambda *arguments: 2)
    (x, w), total = operands(0), wb.zeros(2, 4, device="cuda")
    step = wb.compile(lambda: total.add_(layers(x, w)))
    with pytest.warns(RuntimeWarning, match=f"run one by one: CUDA error in {name}") as caught:
        for _ in range(4):
            step()
    assert len(caught) == 1 and (total / 4).tolist() == expected(0)
    gc.collect()
    assert not roomy_mock.executables and not roomy_mock.graphs


def test_no_room_for_a_workspace(mock):
    with pytest.warns(RuntimeWarning, match="no room for a cuBLAS workspace"):
        assert warmed_up(*operands(0))(*operands(1)).tolist() == expected(1)


def during_captures(mock, monkeypatch, action):
    begin = mock.cuStreamBeginCapture_v2

    def interrupted(*arguments):
        begin(*arguments)
        action()

    monkeypatch.setattr(mock, "cuStreamBeginCapture_v2", interrupted)


def test_another_library_spoils_a_capture(roomy_mock, monkeypatch):
    with monkeypatch.context() as patch, pytest.warns(RuntimeWarning, match="one by one"):
        during_captures(roomy_mock, patch, lambda: roomy_mock._call("cuCtxSynchronize"))
        assert warmed_up(*operands(0))(*operands(1)).tolist() == expected(1)
    assert warmed_up(*operands(0))(*operands(2)).tolist() == expected(2)
    assert "cuGraphLaunch" in roomy_mock.calls


def test_another_thread_works_and_waits_during_a_capture(roomy_mock, monkeypatch):
    threads, finished = [], []

    def work():
        wb.tensor([1.0] * 1000 * len(threads), device="cuda").tolist()
        arrived.set()
        wb.cuda.synchronize()
        finished.append(True)

    def start():
        arrived.clear()
        threads.append(threading.Thread(target=work))
        threads[-1].start()
        threads[-1].join(0.05 if arrived.wait(10) else 0)

    arrived = threading.Event()
    during_captures(roomy_mock, monkeypatch, start)
    x, w = operands(0)
    result = warmed_up(x, w)(x, w)
    for thread in threads:
        thread.join()
    assert len(finished) == len(threads) > 0 and result.tolist() == expected(0)


def test_an_interrupted_update_leaves_no_stale_graph(driver, monkeypatch):
    monkeypatch.setattr(chains, "MOST_GRAPHS", 1)
    first, second, update = operands(0), operands(1), Graph.update
    compiled = warmed_up(*first)

    def interrupted(self, positions, words):
        update(self, positions[:1], words)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Graph, "update", interrupted)
        compiled(*second)
    assert [compiled(*x).tolist() for x in (first, second)] == [expected(0), expected(1)]


def test_threads_share_a_compiled_function(driver):
    compiled, given, results = warmed_up(*operands(0)), [operands(n) for n in range(3)], {}

    def work(seed):
        results[seed] = [compiled(*given[seed]) for _ in range(10)]

    threads = [threading.Thread(target=work, args=(seed,)) for seed in range(3)]
    for action in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            action(thread)
    for seed in range(3):
        assert [x.tolist() for x in results[seed]] == [expected(seed)] * 10


def test_each_device_has_its_own_graphs(install_mock):
    mock = install_mock(devices=2, total_memory=80 << 20)
    for index in (0, 1):
        devices.open_gpu(index).limits = devices.open_gpu(index).limits._replace(threads=16)

    def both(x, w, other):
        return layers(layers(x, w).to("cuda:1"), other)

    compiled = wb.compile(both)
    for seed in range(3):
        x, w = operands(seed)
        wanted = layers(layers(x.cpu(), w.cpu()), w.cpu())
        assert compiled(x, w, w.to("cuda:1")).tolist() == wanted.tolist()
    assert {each.device for each in mock.executables.values()} == {0, 1}


def test_graphs_can_be_switched_off(driver, built, monkeypatch):
    monkeypatch.setenv("WORKBENCH_CUDA_GRAPHS", "0")
    assert warmed_up(*operands(0))(*operands(1)).tolist() == expected(1)
    assert not built


@pytest.mark.parametrize("type", [wb.float32, wb.bfloat16], ids=str)
def test_biases_at_any_address(driver, type):
    def two_layers(x, w, bias):
        return F.linear(F.linear(x, w, bias).relu(), w.T, bias)

    compiled, (x, w), biases = wb.compile(two_layers), operands(0), wb.arange(12.0).to("cuda", type)
    for start in (0, 0, 1, 4, 8, 1):
        given = x.to(type), w.to(type), biases[start : start + 4]
        wanted = two_layers(*(each.cpu() for each in given)).tolist()
        assert compiled(*given).tolist() == two_layers(*given).tolist() == wanted
