"""Checkpoints in memory, and the contents of the sample file."""

import io
from collections import Counter, OrderedDict

import workbench as wb

DTYPES = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64 complex128"


def saved(value, library=wb, **options):
    file = io.BytesIO()
    library.save(value, file, **options)
    return file.getvalue()


def loaded(data, library=wb, **options):
    return library.load(io.BytesIO(data), **options)


def sample(library):
    base = library.arange(12.0).reshape(3, 4)
    return {
        "views": [base, base[1:, ::2], base.t(), base[0].expand(2, 4), base[2, 3], base[3:]],
        "dtypes": OrderedDict(
            (name, library.tensor([0, 1, 100], dtype=getattr(library, name)))
            for name in DTYPES.split()
        ),
        "parameter": library.nn.Parameter(library.ones(2)),
        "leaf": library.zeros(1, requires_grad=True),
        "meta": library.empty(2, 3, device="meta").t(),
        "numbers": (None, True, -1, 2**31, -(2**70), 0.1, 1 - 2j),
        "text": ["é\n", b"\x00\xff", b"", bytearray(b"a")],
        "collections": [{1, 2}, Counter("aab"), {(1, "a"): []}],
        "specs": [library.Size([2, 3]), library.bfloat16, library.device("cuda:1")],
    }


def plain(value):
    """A form that is equal for equal contents, whichever library they are in."""
    kind = type(value).__name__
    if kind in ("Tensor", "Parameter"):
        values = None if value.is_meta else value.tolist()
        layout = tuple(value.shape), value.stride(), value.storage_offset()
        return kind, str(value.dtype), layout, values, value.requires_grad
    if isinstance(value, dict):
        return kind, [(key, plain(each)) for key, each in value.items()]
    if isinstance(value, list | tuple):
        return kind, [plain(each) for each in value]
    return repr(value)
