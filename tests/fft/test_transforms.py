"""The Fourier transforms against their definition, and the short-time transform."""

import numpy as np
import pytest

import workbench as wb
from workbench import fft
from workbench.autograd import gradcheck, gradgradcheck

FAMILIES = ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]
each_family = pytest.mark.parametrize("family", FAMILIES)


def signal(family, *shape):
    real, imag = np.random.default_rng(shape).normal(size=(2, *shape))
    return wb.tensor(real if family in ("rfft", "ihfft") else real + 1j * imag)


def assert_near(actual, expected):
    assert actual.shape == np.shape(expected)
    np.testing.assert_allclose(actual.numpy(), expected, atol=1e-12)


def test_the_definition():
    x, at = signal("fft", 7), np.arange(7)
    assert_near(fft.fft(x), np.exp(-2j * np.pi * np.outer(at, at) / 7) @ x.numpy())


@each_family
@pytest.mark.parametrize("norm", [None, "forward", "ortho"])
def test_lengths_and_norms_agree_with_numpy(family, norm):
    x = signal(family, 5, 2)
    for n in (None, 1, 4, 11):
        expected = getattr(np.fft, family)(x.numpy(), n, 0, norm)
        assert_near(getattr(fft, family)(x, n, 0, norm), expected)


@pytest.mark.parametrize(("there", "back"), [("fft", "ifft"), ("rfft", "irfft"), ("ihfft", "hfft")])
def test_round_trips_in_several_dimensions(there, back):
    x = signal(there, 3, 4, 5)
    spectrum = getattr(fft, there + "n")(x, dim=(2, 0))
    assert_near(getattr(fft, back + "n")(spectrum, s=(5, 3), dim=(2, 0)), x.numpy())
    assert_near(getattr(fft, back + "2")(getattr(fft, there + "2")(x), s=(4, 5)), x.numpy())


@each_family
@pytest.mark.parametrize(("length", "norm"), [(4, "backward"), (5, "ortho"), (1, "forward")])
def test_gradients(family, length, norm):
    def transform(x):
        return getattr(fft, family + "n")(x, s=(2, length), dim=(1, 0), norm=norm)

    x = signal(family, 3, 2).requires_grad_()
    assert gradcheck(transform, x)
    assert length != 4 or gradgradcheck(transform, x)


@each_family
def test_names_and_meta(family):
    x = signal(family, 6, 2).rename("time", "channel")
    result, shaped = (getattr(fft, family)(each, 8, "time") for each in (x, x.to("meta")))
    assert result.names == shaped.names == x.names
    assert (shaped.shape, shaped.dtype, shaped.is_meta) == (result.shape, result.dtype, True)


def test_dtypes_empty_batches_and_the_input_is_left_alone():
    assert fft.fft(wb.arange(4)).dtype is wb.complex64
    assert fft.irfft(wb.ones(3, dtype=wb.complex64)).dtype is wb.float32
    assert fft.rfft(wb.ones(0, 4)).shape == (0, 3)
    x = signal("fft", 1)
    for result in (fft.fft(x), fft.fftn(x, dim=()), fft.fftshift(x)):
        assert not np.shares_memory(result.numpy(), x.numpy())


@pytest.mark.parametrize("n", [1, 4, 5])
def test_frequencies(n):
    frequencies = fft.fftfreq(n, 0.5, dtype=wb.float64)
    assert_near(frequencies, np.fft.fftfreq(n, 0.5))
    assert_near(fft.rfftfreq(n, 0.5, dtype=wb.float64), np.fft.rfftfreq(n, 0.5))
    assert fft.fftshift(frequencies).tolist() == sorted(frequencies.tolist())
    assert_near(fft.ifftshift(fft.fftshift(frequencies)), frequencies.numpy())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fft.fft(wb.ones(4), n=0), "number of data points"),
        (lambda: fft.fft(wb.ones(0)), "number of data points"),
        (lambda: fft.irfft(wb.ones(1)), "number of data points"),
        (lambda: fft.fft(wb.ones(4), norm="unit"), "norm must be"),
        (lambda: fft.rfft(signal("fft", 4)), "expects a real input"),
        (lambda: fft.fft(wb.ones(4, dtype=wb.half)), "Unsupported dtype"),
        (lambda: fft.fftn(wb.ones(4), s=(2, 2)), "more entries"),
        (lambda: fft.fftn(wb.ones(4, 4), dim=(0, 0)), "multiple times"),
        (lambda: fft.fftfreq(4, dtype=wb.int64), "floating point"),
        (lambda: wb.stft(wb.ones(16), 4, window=wb.ones(4)), "return_complex"),
        (lambda: wb.stft(wb.ones(16), 4, window=wb.ones(3)), "expected a window"),
        (lambda: wb.stft(wb.ones(2), 4, window=wb.ones(4), return_complex=True), "too short"),
        (lambda: wb.istft(signal("fft", 3, 4), 4, window=wb.zeros(4)), "cannot be restored"),
        (lambda: wb.istft(signal("fft", 7, 4), 4, window=wb.ones(4)), "frequencies of n_fft=4"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(RuntimeError, match=message):
        call()


@pytest.mark.parametrize(
    ("mode", "numpy_mode"),
    [("reflect", "reflect"), ("constant", "constant"), ("replicate", "edge"), ("circular", "wrap")],
)
def test_stft_is_the_spectrum_of_each_frame(mode, numpy_mode):
    x, window = signal("rfft", 20), np.hamming(8)
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(x.numpy(), 4, numpy_mode), 8)[::3]
    result = wb.stft(x, 8, 3, window=wb.tensor(window), pad_mode=mode, return_complex=True)
    assert_near(result, np.fft.rfft(frames * window).T)


@pytest.mark.parametrize("family", ["rfft", "fft"])
def test_istft_undoes_stft(family):
    x = signal(family, 2, 21).rename("channel", "time")
    options = {"n_fft": 8, "win_length": 6, "window": wb.tensor(np.hamming(6)), "normalized": True}
    spectra = wb.stft(x, return_complex=True, **options)
    assert spectra.names == ("channel", None, "time")
    restored = wb.istft(spectra, length=21, return_complex=x.is_complex(), **options)
    assert restored.names == x.names
    assert_near(restored, x.numpy())


def test_short_time_gradients():
    window = wb.tensor(np.hamming(4), requires_grad=True)
    x, spectra = signal("rfft", 7).requires_grad_(), signal("fft", 3, 3).requires_grad_()
    assert gradcheck(lambda x, w: wb.stft(x, 4, 2, window=w, return_complex=True), (x, window))
    assert gradcheck(lambda z, w: wb.istft(z, 4, 2, window=w), (spectra, window))
