import io
import os
import subprocess
import sys

import pytest

from workbench.display.streams import allow_symbols


def test_a_report_prints_in_the_encoding_that_windows_gives_a_file():
    program = (
        "from workbench.course.verdict import Verdict; print(Verdict('a', 'right', '2 → 3 µs'))"
    )
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment)
    assert printed.decode("cp1252").strip() == "+ a: 2 > 3 µs"


def test_other_characters_fare_as_before():
    stream = io.TextIOWrapper(io.BytesIO(), "ascii", "surrogateescape", write_through=True)
    allow_symbols(stream)
    stream.write("\udcff✕→")
    assert stream.buffer.getvalue() == b"\xffx>"
    with pytest.raises(UnicodeEncodeError):
        stream.write("→é")


def test_streams_that_cannot_fail_are_left_alone():
    for encoding, errors in (("utf-8", "strict"), ("ascii", "replace")):
        allow_symbols(stream := io.TextIOWrapper(io.BytesIO(), encoding, errors))
        assert stream.errors == errors
    allow_symbols(None)  # As under pythonw.
