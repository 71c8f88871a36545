"""Functions that share a body must each look like a function of its own."""

import inspect
import io
import pickle

import pytest

import workbench as wb
import workbench.nn.functional as F

SHARED = [wb.mean, wb.ones, wb.Tensor.new_ones, wb.fft.irfft2, wb.special.ndtr, F.max_pool2d]


@pytest.mark.parametrize("function", SHARED)
def test_it_has_its_own_name_in_pickles_and_errors(function):
    assert pickle.loads(pickle.dumps(function)) is function
    with pytest.raises(TypeError, match=rf"^{function.__name__}\(\) got an unexpected keyword"):
        function(wb.ones(2), colour=1)


def test_the_fixed_argument_is_no_parameter():
    assert list(inspect.signature(F.conv2d).parameters)[:2] == ["input", "weight"]
    assert wb.mean.__doc__.startswith("The mean") and wb.sum.__doc__.startswith("The sum")


def test_a_checkpoint_may_name_it():
    wb.save({"pool": F.max_pool2d, "reduce": wb.mean}, file := io.BytesIO())
    file.seek(0)
    assert wb.load(file) == {"pool": F.max_pool2d, "reduce": wb.mean}
