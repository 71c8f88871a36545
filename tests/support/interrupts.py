"""Press Ctrl-C at a chosen moment, counted in function calls and not in seconds.

Python looks for signals when a function starts and when a built-in returns. A profiler is told of
both, so it can send a real signal at the n-th of them.
"""

import inspect
import os
import random
import signal
import sys


def interrupt(function, moment, inside=""):
    """Call `function`, and signal at a moment in a file whose path has `inside` in it.

    Gives how many such moments passed. The signal must come out as a `KeyboardInterrupt`.
    """
    passed, place, ignored, inside = 0, None, [], inside.replace("/", os.sep)

    def count(frame, event, _):
        nonlocal passed, place
        file = frame.f_code.co_filename
        # Raised as a generator resumes, a profiler's exception would skip its `finally`.
        starts = event == "call" and not frame.f_code.co_flags & inspect.CO_GENERATOR
        if (starts or event == "c_return") and inside in file and file != __file__:
            passed += 1
            if passed == moment:
                sys.setprofile(None)
                place = f"{frame.f_code.co_qualname}, {file}:{frame.f_lineno}"
                signal.raise_signal(signal.SIGINT)

    hook, sys.unraisablehook = sys.unraisablehook, ignored.append
    try:
        sys.setprofile(count)
        function()
    except KeyboardInterrupt:
        assert place, "the interrupt came from somewhere else"
    else:
        # Python itself drops an exception that is raised in a destructor.
        assert ignored or not place, f"an interrupt was lost in {place}"
    finally:
        sys.setprofile(None)
        sys.unraisablehook = hook
    errors = [each.exc_value for each in ignored if each.exc_type is not KeyboardInterrupt]
    assert not errors, f"after an interrupt in {place}, a destructor raised {errors}"
    return passed


def moments(function, count, inside=""):
    """A seeded sample of the moments in a call of `function`."""
    total = interrupt(function, None, inside)
    return random.Random(0).sample(range(1, total + 1), min(count, total))
