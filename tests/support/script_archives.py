"""Making TorchScript archives, whole and damaged."""

import io
import pickle
import zipfile

import workbench as wb


def saved(module, **options):
    file = io.BytesIO()
    wb.jit.save(module, file, **options)
    return file.getvalue()


def reloaded(module):
    return wb.jit.load(saved(module))


def members_of(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}


def zipped(members, compression=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        for name, contents in members.items():
            archive.writestr(f"root/{name}", contents)
    return file.getvalue()


def pickled_object(name, state):
    """`state` is plain data, or the instructions that make it."""
    body = state if isinstance(state, bytes) else pickle.dumps(state, 2)[2:-1]
    return b"c__torch__\n" + name.encode() + b"\n)\x81" + body + b"b"


def archive_of(code, state=None, version=10, **members):
    """An archive whose root is the class `M` of `code`."""
    return zipped(
        {
            "version": f"{version}\n",
            "constants.pkl": b"\x80\x02).",
            "data.pkl": b"\x80\x02" + pickled_object("M", state or {}) + b".",
            "code/__torch__.py": code,
            **members,
        }
    )


def module_with(body, signature="x: Tensor) -> Tensor", more="", **options):
    """Load a module whose `forward` has these lines."""
    lines = "".join(f"    {line}\n" for line in body.splitlines())
    code = f"class M(Module):\n  def forward(self: __torch__.M, {signature}:\n{lines}{more}"
    return wb.jit.load(archive_of(code, **options))
