import warnings

import pytest

import workbench as wb


@pytest.fixture(autouse=True)
def _no_silent_fallback():
    """A test of compiled code would pass for the wrong reason if the code ran eagerly."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", wb.CompileWarning)
        yield
