import numpy as np
import pytest

from workbench.display import Snapshot, set_printoptions


@pytest.fixture
def snapshot_of():
    """Builds a Snapshot over an array. `reads` collects the size of every block read."""

    def build(values, names=None, reads=None, **fields):
        array = np.asarray(values).view()
        array.flags.writeable = False

        def read(block):
            assert len(block) == array.ndim
            part = array[(*block, ...)]
            if reads is not None:
                reads.append(part.size)
            return part

        defaults = {
            "shape": array.shape,
            "dtype": array.dtype.name,
            "device": "cpu",
            "names": names,
            "requires_grad": False,
            "grad_fn": None,
            "default_dtype": "float32",
            "read": read,
        }
        return Snapshot(**defaults | fields)

    return build


@pytest.fixture(autouse=True)
def default_print_options():
    yield
    set_printoptions(profile="default")
