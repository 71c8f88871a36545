"""The stop button may be pressed at any moment, and the notebook carries on."""

import os

import pytest

MORE = 10 if os.environ.get("WORKBENCH_FULL") else 1


def test_the_stop_button_ends_a_training_loop(notebook):
    notebook.send("""
        print("training", flush=True)
        while True:
            step()
    """)
    notebook.wait_for_output("training")
    # As a user would, press it again if Python has dropped the signal in a destructor.
    notebook.manager.interrupt_kernel()
    while not notebook.client.shell_channel.socket.poll(5000):
        notebook.manager.interrupt_kernel()
    notebook.finish("KeyboardInterrupt")
    notebook.run("assert_healthy()")


@pytest.mark.parametrize("kind", ["step", "wb.compile(step)", "lazy_step"])
def test_a_step_is_interrupted(notebook, kind):
    notebook.run(f"""
        def lazy_step():
            with wb.lazy.mode():
                step().item()

        chosen = {kind}
        assert_healthy(chosen)
        before, after = trained(step, 0), trained(step, 1)
        for moment in moments(chosen, {100 * MORE}):
            model.load_state_dict(start)
            interrupt(chosen, moment)
            found = weights()
            assert np.minimum(abs(found - before), abs(found - after)).max() < 1e-6
            assert_healthy(chosen)
    """)


@pytest.mark.parametrize("inside", ["", "modes.py", "recording.py"])
def test_a_compile_is_interrupted(notebook, inside):
    notebook.run(f"""
        assert_healthy(wb.compile(step))
        before, after = trained(step, 0), trained(step, 1)
        for moment in moments(wb.compile(step), {30 * MORE}, {inside!r}):
            model.load_state_dict(start)
            compiled = wb.compile(step)
            interrupt(compiled, moment, {inside!r})
            found = weights()
            assert np.minimum(abs(found - before), abs(found - after)).max() < 1e-6, moment
            assert_healthy(compiled)
            assert compiled.explain().kernels
    """)


def test_first_uses_are_interrupted(start_kernel, tmp_path):
    """The packages behind an op load at its first use, and a half-loaded one stays broken."""
    kernel = start_kernel(WORKBENCH_CACHE_DIR=str(tmp_path))
    kernel.run("""
        import numpy as np
        import workbench as wb
        from support.interrupts import interrupt

        values = np.arange(4096.0)
        x = wb.tensor(values)
        cases = [
            (lambda: x + 1, values + 1, "numba/core", 3000),
            (lambda: x * x, values**2, "numba", 50),
            (lambda: x - x, 0 * values, "llvmlite/binding", 20),
            (lambda: -x, -values, "llvmlite/ir", 500),
            (lambda: wb.fft.fft(x), np.fft.fft(values), "scipy", 300),
            (lambda: wb.compile(lambda a: a + 1)(x), values + 1, "workbench/compiler", 100),
        ]
        for function, expected, inside, moment in cases:
            assert interrupt(function, moment, inside) == moment, inside
            np.testing.assert_allclose(function().numpy(), expected, atol=1e-6)
    """)
    kernel.run("""
        import random

        rng, small = random.Random(0), wb.tensor(values / 8192)
        for name in "abs ceil floor trunc sqrt exp sin cos tanh log1p".split():
            interrupt(getattr(small, name), rng.randrange(1, 100_000))
            np.testing.assert_allclose(getattr(small, name)(), getattr(np, name)(values / 8192))
    """)
