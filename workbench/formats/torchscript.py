"""TorchScript archives: a checkpoint's layout, with source code and objects of its classes."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import IO, Any

from workbench.formats.allowed import Build, find_allowed
from workbench.formats.archive import ZIP_MAGIC, Archive, write_archive
from workbench.formats.checkpoint import read_pickle
from workbench.formats.errors import FormatError, foreign_format, head_of
from workbench.formats.objects import Global, expect
from workbench.formats.pickling import Pickler
from workbench.formats.reader import Reader
from workbench.formats.records import Bytes, Record

# Of the archive format. New code is written in it.
NEWEST_VERSION = 10
MAX_CODE_BYTES, MAX_PICKLE_BYTES = 32 << 20, 64 << 20


@dataclass(frozen=True, eq=False)
class ObjectRecord:
    """An object of the class `name`. Its state is asked for only when it is written."""

    name: str
    state: Callable[[], Any]


@dataclass(frozen=True, eq=False)
class EnumRecord:
    name: str
    value: Any


@dataclass(frozen=True, eq=False)
class Tagged:
    """A list or dict with the text of its type, without which PyTorch cannot use it."""

    container: Any
    type: str


class ScriptArchive:
    """An open archive. `code` maps dotted names such as "__torch__.a" to the bytes of a file."""

    def __init__(self, file: IO[bytes]) -> None:
        head = head_of(file)
        if not head:
            raise FormatError("the file is empty, or has been read to its end: try seek(0)")
        if not ZIP_MAGIC.startswith(head[:4]):
            raise foreign_format(head, "TorchScript archive")
        self._archive = archive = Archive(file)
        if "constants.pkl" not in archive:
            raise FormatError("this is a checkpoint and holds no code: read it with wb.load")
        names = [name for name in archive if name.startswith("code/") and name.endswith(".py")]
        self.pickle_bytes = archive.size_of("data.pkl") + archive.size_of("constants.pkl")
        for what, size, limit in (
            ("code", sum(map(archive.size_of, names)), MAX_CODE_BYTES),
            ("pickles", self.pickle_bytes, MAX_PICKLE_BYTES),
        ):
            if size > limit:
                raise FormatError(f"the archive has {size} bytes of {what}; the limit is {limit}")
        self.code = {name[5:-3].replace("/", "."): archive.read(name).tobytes() for name in names}
        text = archive.read(".data/version" if ".data/version" in archive else "version").tobytes()
        if text.strip() not in {b"%d" % (each + 1) for each in range(NEWEST_VERSION)}:
            raise FormatError(
                f"the archive's version is {text[:20].strip()!r}, and only 1 to {NEWEST_VERSION} "
                "are known"
            )
        self.version = int(text)

    def extra(self, name: str) -> bytes | None:
        name = f"extra/{name}"
        return self._archive.read(name).tobytes() if name in self._archive else None

    def unpickle(self, name: str, build: Build, find_class: Callable[[str], Global]) -> Any:
        def find(dotted: str) -> Any:
            if dotted.startswith("__torch__."):
                return find_class(dotted)
            return _TAGGED.get(dotted) or find_allowed(dotted, build)

        return read_pickle(self._archive, name, Reader(build, find))


# These only say what type a container has, which the class's declaration says too.
_TAGGED = {
    name: Global(name, lambda container, *tag: expect(container, list, dict))
    for name in (
        "torch.jit._pickle.restore_type_tag",
        *(f"torch.jit._pickle.build_{kind}list" for kind in ("int", "double", "bool", "tensor")),
    )
}


class ScriptPickler(Pickler):
    """`describe_object` gives the record of a script's object, and None for anything else."""

    def __init__(
        self,
        describe: Callable[[Any], Record | None],
        describe_object: Callable[[Any], ObjectRecord | EnumRecord | None],
    ) -> None:
        super().__init__(describe)
        self.describe_object = describe_object

    def _write_object(self, value: Any) -> None:
        record = self.describe_object(value)
        if isinstance(record, ObjectRecord):
            self._write(Global(record.name))
            self._out += pickle.EMPTY_TUPLE + pickle.NEWOBJ
            self._write(record.state())
            self._out += pickle.BUILD
            self._remember(value)
        elif isinstance(record, EnumRecord) or type(value) is complex:
            self._write(Global(record.name if record else "builtins.complex"))
            self._write(record.value if record else (value.real, value.imag))
            self._out += pickle.REDUCE
        elif isinstance(value, Tagged):
            self._write(Global("torch.jit._pickle.restore_type_tag"))
            self._write((value.container, value.type))
            self._out += pickle.REDUCE
        else:
            super()._write_object(value)


def write_script_archive(
    file: IO[bytes],
    pickles: Mapping[str, tuple[bytes, Pickler]],
    code: Mapping[str, bytes],
    version: int,
    extra: Mapping[str, bytes],
) -> None:
    """`pickles` has "data" and "constants", each with the pickler that knows its storages."""

    def members() -> Iterator[tuple[str, bytes | Bytes]]:
        for name, (pickled, pickler) in pickles.items():
            yield f"{name}.pkl", pickled
            for storage, key in pickler.storages.items():
                yield f"{name}/{key}", storage.read()
        yield from ((f"code/{name.replace('.', '/')}.py", text) for name, text in code.items())
        yield from ((f"extra/{name}", data) for name, data in extra.items())
        yield "byteorder", b"little"
        yield "version", b"%d\n" % version

    write_archive(file, members())
