import gzip
import json

import pytest

import workbench as wb
from workbench import profiler
from workbench.modes import on_calls


def test_events_nest_and_add_up():
    layer = wb.nn.Linear(4, 2)
    optimizer = wb.optim.SGD(layer.parameters(), 0.1)
    with profiler.profile(record_shapes=True, profile_memory=True, with_stack=True) as recorded:
        with profiler.record_function("forward"):
            loss = layer(wb.ones(3, 4)).sum() + layer(wb.ones(5, 4)).sum()
        loss.backward()
        optimizer.step()
    totals = {each.key: each for each in recorded.key_averages()}
    assert [
        totals[x].count for x in ("forward", "linear", "SumBackward0", "Optimizer.step#SGD.step")
    ] == [1, 2, 2, 1]
    inside = sum(each.cpu_time_total for each in recorded.events()[1:8])
    assert totals["forward"].self_cpu_time_total == pytest.approx(
        totals["forward"].cpu_time_total - inside
    )
    assert (totals["ones"].cpu_memory_usage, totals["forward"].self_cpu_memory_usage) == (128, 0)
    products = [x for x in recorded.key_averages(True, 1) if x.key == "linear"]
    assert [x.input_shapes[0] for x in products] == [[3, 4], [5, 4]]
    assert "test_profiler_api.py" in products[0].stack[0]
    table = recorded.key_averages().table(sort_by="cuda_memory_usage", row_limit=2)
    assert "forward" in table and "add" not in table
    with pytest.raises(ValueError, match="sort_by"):
        recorded.key_averages().table(sort_by="speed")


def test_a_schedule(tmp_path):
    steps, write = [], profiler.tensorboard_trace_handler(tmp_path / "logs", use_gzip=True)

    def ready(recorded):
        steps.append([x.input_shapes[0][0] for x in recorded.events() if x.name == "neg"])
        write(recorded)

    plan = profiler.schedule(skip_first=1, wait=1, warmup=1, active=2, repeat=2)
    with profiler.profile(schedule=plan, on_trace_ready=ready, record_shapes=True) as recorded:
        for step in range(14):
            wb.ones(step).neg()
            recorded.step()
    assert steps == [[3, 4], [7, 8]] and not on_calls
    first, _ = sorted((tmp_path / "logs").iterdir())
    names = [
        each["name"] for each in json.loads(gzip.decompress(first.read_bytes()))["traceEvents"]
    ]
    assert names == ["ProfilerStep*", "ones", "neg"] * 2


@pytest.mark.parametrize("enabled", [True, False])
def test_the_older_spelling(enabled):
    with wb.autograd.profiler.profile(enabled, use_cuda=False, profile_memory=True) as recorded:
        wb.autograd.profiler.record_function("mine")(wb.ones)(2)
    assert [each.name for each in recorded.function_events] == ["mine", "ones"] * enabled
    assert ("mine" in str(recorded)) == enabled
