import pytest

import workbench as wb
from workbench.utils.benchmark import Compare, Measurement, TaskSpec, Timer


def test_a_timer_counts_only_its_own_runs():
    ticks, threads = [], wb.get_num_threads()
    timer = Timer(
        "ticks.append(torch.get_num_threads())",
        globals={"ticks": ticks},
        timer=lambda: len(ticks) / 1024,
        label="tick",
    )
    for result in (timer.timeit(5), timer.blocked_autorange(), timer.adaptive_autorange()):
        assert (result.median, result.mean, result.iqr) == (1 / 1024, 1 / 1024, 0)
        assert result.label == "tick" and "976.56 us" in repr(result)
    assert set(ticks) == {1} and wb.get_num_threads() == threads
    with pytest.raises(ValueError, match="string"):
        Timer(print)


def test_compare():
    def result(row, column, *times):
        return Measurement(
            2, list(times), TaskSpec("", label="dot", sub_label=row, description=column)
        )

    table = Compare([result("small", "mm", 0.002), result("small", "sum", 0.008)])
    table.extend_results([result("small", "mm", 0.004, 0.006), result("large", "sum", 0.2468)])
    table.trim_significant_figures()
    table.colorize(rowwise=True)
    rows = [line.split() for line in str(table).splitlines() if line[0].isalpha()]
    assert rows == [
        ["dot", "threads", "mm", "sum"],
        ["small", "1", "*", "2", "4"],
        ["large", "1", "*", "120"],
        ["Times", "are", "in", "ms."],
    ]
