"""Cells out of order, kernels side by side, threads, and more memory than there is."""

import pytest


def test_a_compiled_step_follows_cells_that_are_run_again(notebook):
    model = "model = nn.Sequential(nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 4))"
    optimizer = "optimizer = wb.optim.SGD(model.parameters(), lr=0.1)"
    cells = [
        model,
        optimizer,
        "x, y = wb.randn(64, 32), wb.randint(4, (64,))",
        "optimizer.param_groups[0]['lr'] /= 2",
        "model[0].requires_grad_(False)",
        "model[2] = nn.Linear(32, 4)",
        optimizer,
        "x, y = x[:48], y[:48]",
        "model.load_state_dict(start)",
        optimizer,
        model,
        optimizer,
    ]
    notebook.run("compiled = wb.compile(step)")
    for cell in cells:
        notebook.run(cell)
        notebook.run("np.testing.assert_allclose(trained(compiled), trained(step), atol=1e-5)")
    notebook.run("assert compiled.explain().kernels")


def test_a_failed_cell_leaves_no_mode_on(notebook):
    for block in ("wb.no_grad()", "wb.lazy.mode()", "wb.debug.find_nan()", "wb.debug.profile()"):
        notebook.run(f"with {block}: model(x.T)", "RuntimeError")
    notebook.run("loss = step()")
    assert "second time" in notebook.run("loss.backward()", "RuntimeError")
    notebook.run("assert_healthy(wb.compile(step))")


def test_two_kernels_fill_one_empty_cache(start_kernel, tmp_path):
    kernels = [start_kernel(WORKBENCH_CACHE_DIR=str(tmp_path)) for _ in range(3)]
    cell = """
        import sys
        import numpy as np
        import workbench as wb

        values = np.arange(4096.0)
        x = wb.tensor(values)
        assert (x * x + x).sum().item() == (values * values + values).sum()
    """
    for kernel in kernels[:2]:
        kernel.send(cell)
    for kernel in kernels[:2]:
        kernel.finish()
    assert all(path.is_file() for path in tmp_path.iterdir())
    kernels[2].run(cell)
    kernels[2].run("assert 'numba' not in sys.modules")


@pytest.mark.parametrize("kind", ["step", "wb.compile(step)"])
def test_a_thread_trains_while_cells_and_a_widget_read(notebook, kind):
    pytest.importorskip("ipywidgets")
    notebook.run(f"""
        from concurrent.futures import ThreadPoolExecutor
        from ipywidgets import IntRangeSlider
        from support.widgets import parts

        def train():
            with wb.widgets.Monitor(model=model) as monitor:
                while not stop.is_set() or not monitor.steps:
                    monitor.step(chosen())
            return monitor

        chosen, stop = {kind}, threading.Event()
        model.load_state_dict(start)
        explorer = wb.widgets.explore(model[0].weight)
        training = ThreadPoolExecutor().submit(train)
    """)
    for last in range(8, 12):
        notebook.run(f"""
            parts(explorer, IntRangeSlider)[0].value = 0, {last}
            assert explorer.view.isfinite().all()
            with wb.no_grad():
                display(model, model(x), model[0].weight)
        """)
    notebook.run("""
        stop.set()
        steps = training.result().steps
        np.testing.assert_array_equal(weights(), trained(chosen, steps))
        assert_healthy(chosen)
    """)


@pytest.mark.parametrize(
    "cell",
    [
        "wb.empty(2**58)",
        "huge(x)",
        "x.resize_(2**58)",
        "wb.compile(huge)(x)",
        "wb.compile(lambda: (step(), huge(x)))()",
        "with wb.lazy.mode(): step(), huge(x)",
    ],
)
def test_an_impossible_allocation(notebook, cell):
    notebook.run("huge = lambda a: a[:1, :1].expand(2**29, 2**29) + 1")
    assert "allocate" in notebook.run(cell, "RuntimeError")
    notebook.run("assert_healthy(wb.compile(step))")
