import pytest

import workbench as wb


@pytest.fixture
def has_gpu():
    """Whether there is a GPU. Without one, the ways to ask for it must say what is missing."""
    if wb.cuda.is_available():
        return True
    for ask in (wb.ones(1).cuda, lambda: wb.ones(2, 2, device="cuda")):
        with pytest.raises(RuntimeError, match="(?i)cuda|gpu"):
            ask()
    return False
