import workbench as wb


def turned(x, d):
    angles = -2 * wb.pi * d * wb.fft.rfftfreq(x.shape[-1])
    return wb.fft.rfft(x) * wb.polar(wb.ones_like(angles), angles)


def two_sided(x, d):
    return wb.fft.ifft(wb.fft.fft(x) * (-2j * wb.pi * d * wb.fft.fftfreq(x.shape[-1])).exp())


RIGHT = {
    "delayed": [
        lambda x, d: wb.fft.irfft(turned(x, d), n=x.size(-1)),
        lambda x, d: two_sided(x, d).real,
    ]
}
WRONG = {
    "delayed": [
        (lambda x, d: wb.fft.irfft(turned(x, d)), "shape"),
        (lambda x, d: two_sided(x, -d).real, "Wrong values"),
        (lambda x, d: x.roll(round(d), -1), "`d`, 0.5"),
        (two_sided, "complex"),
    ]
}
