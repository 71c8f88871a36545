"""Run PTX in Python, so that compiled kernels can be checked where there is no GPU.

It knows the instructions that our kernels compile to, apart from calls. It is stricter than a GPU:
an access outside allocated memory, a misaligned one, a race on shared memory, or a barrier that
only some threads reach is an error. Approximate instructions are computed exactly.

Each thread is a generator that yields at a barrier or a shuffle. A register holds its bits, as an
integer.
"""

import ctypes
import itertools
import math
import re
import struct

import ml_dtypes
import numpy as np

_F32, _F64 = struct.Struct("f"), struct.Struct("d")


def from_f32(bits):
    return _F32.unpack(bits.to_bytes(4, "little"))[0]


def from_f64(bits):
    return _F64.unpack(bits.to_bytes(8, "little"))[0]


def from_f16(bits):
    return float(np.uint16(bits).view(np.float16))


def to_f32(value, rounding="rn"):
    near = ctypes.c_float(value).value
    toward = {"rz": 0.0, "rm": -math.inf, "rp": math.inf}.get(rounding)
    if toward is not None and min(value, toward) != near and (near - value) * (toward - value) < 0:
        near = float(np.nextafter(np.float32(near), np.float32(toward)))
    return int.from_bytes(_F32.pack(near), "little")


def to_f64(value, rounding="rn"):
    return int.from_bytes(_F64.pack(value), "little")


def to_f16(value, rounding="rn"):
    return int(np.float16(value).view(np.uint16))


def to_bf16(value, rounding="rn"):
    return int(np.float32(value).astype(ml_dtypes.bfloat16).view(np.uint16))


def saturate(value, low, high):
    return 0 if math.isnan(value) else min(max(value, low), high)


def quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_ROUNDINGS = {"rni": "np.rint", "rzi": "np.trunc", "rmi": "np.floor", "rpi": "np.ceil"}
_FORMULAS = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "mad": "{0} * {1} + {2}",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "xor": "{0} ^ {1}",
    "not": "~{0}",
    "neg": "-{0}",
    "abs": "abs({0})",
    "min": "min({0}, {1})",
    "max": "max({0}, {1})",
    "div": "quotient({0}, {1})",
    "rem": "{0} - quotient({0}, {1}) * {1}",
    "shl": "{0} << min({1} & 0xFFFFFFFF, 64)",
    "shr": "{0} >> min({1} & 0xFFFFFFFF, 64)",
    "bfe": "{0} >> {1} & (1 << {2}) - 1",
    "bfi": "{1} & ~((1 << {3}) - 1 << {2}) | ({0} & (1 << {3}) - 1) << {2}",
}
_FLOAT_FORMULAS = {
    **_FORMULAS,
    "div": "np.divide({0}, {1})",
    "rcp": "np.divide(1.0, {0})",
    "sqrt": "np.sqrt({0})",
    "rsqrt": "1 / np.sqrt({0})",
    "ex2": "np.exp2({0})",
    "lg2": "np.log2({0})",
    "min": "np.fmin({0}, {1})",
    "max": "np.fmax({0}, {1})",
    "copysign": "np.copysign({1}, {0})",
    "fma": "float(np.longdouble({0}) * {1} + {2})",
}


def _width(type):
    return 1 if type == "pred" else int(type[1:])


class Program:
    """One kernel. `parameters` lists the size of each in bytes."""

    def __init__(self, ptx):
        ptx = re.sub(r"//.*", "", ptx)
        name, header, body = re.search(r"\.entry (\w+)\((.*?)\)[^{]*\{(.*)\n\}", ptx, re.S).groups()
        declared = re.findall(r"\.param \.\w(\d+)[^,]*? (\w+)\s*(?:,|$)", header)
        self.name, self.parameters = name, [int(bits) // 8 for bits, _ in declared]
        self.symbols = {name: f"arguments[{number}]" for number, (_, name) in enumerate(declared)}
        self.shared_bytes = 0
        for name, size in re.findall(r"\.shared .*? \.b8 (\w+)\[(\d+)\]", ptx):
            self.symbols[name] = str(self.shared_bytes)
            self.shared_bytes += int(size)
        labels = {label: n + 1 for n, label in enumerate(re.findall(r"(\$\w+):", body))}
        self.symbols.update({label: str(number) for label, number in labels.items()})
        registers = {self.bits(each) for each in re.findall(r"%[a-z]+\d+", body)}
        lines = ["def thread(arguments, memory, tid, ntid, ctaid, nctaid):"]
        lines += [f" {' = '.join(registers)} = pc = 0", " yield", " while True:", "  if pc == 0:"]
        for label, statement in re.findall(r"(\$\w+):|([^\s;{}][^;]*);", body):
            if label:
                lines += [f"   pc = {labels[label]}", f"  if pc == {labels[label]}:"]
            elif not statement.startswith("."):
                lines.append("   " + self.statement(statement))
        namespace = dict(globals())
        exec("\n".join(lines), namespace)
        self.thread = namespace["thread"]

    def bits(self, operand):
        if operand in self.symbols:
            return self.symbols[operand]
        if re.fullmatch(r"%\w+\.[xyz]", operand):
            return f"{operand[1:-2]}[{'xyz'.index(operand[-1])}]"
        if operand[0] == "[":
            return " + ".join(map(self.bits, operand[1:-1].split("+")))
        if operand[:2] in ("0f", "0d"):
            return "0x" + operand[2:]
        return operand.rstrip("U") if re.match(r"-?\d", operand) else "r_" + operand.lstrip("%")

    def read(self, operand, type):
        bits, mask = self.bits(operand), (1 << _width(type)) - 1
        if type[0] == "f":
            return f"from_{type}({bits})"
        if type[0] == "s":
            return f"(({bits} & {mask} ^ {mask // 2 + 1}) - {mask // 2 + 1})"
        return f"({bits} & {mask})"

    def statement(self, text):
        negated, guard, name, rest = re.match(
            r"(?:@(!?)(\S+)\s+)?(\S+)\s*(.*)", text, re.S
        ).groups()
        operands = re.findall(r"\{.*?\}|[^,\s]+", rest)
        try:
            code = self.instruction(*name.split("."), operands=operands)
        except LookupError as error:
            raise NotImplementedError(f"the interpreter does not know {text}") from error
        return f"if {'not ' * len(negated)}{self.bits(guard)} & 1: {code}" if guard else code

    def instruction(self, op, *options, operands):
        if op in ("ret", "bar", "bra"):
            jump = f"pc = {self.bits(operands[0])}; continue" if op == "bra" else ""
            return {"ret": "return", "bar": "yield", "bra": jump}[op]
        type, (target, *sources) = options[-1], operands
        size, is_shared = _width(type) // 8, "shared" in options
        if op == "shfl":
            assert options[:2] == ("sync", "idx")
            value, lane, clamp, mask = (self.read(each, "b32") for each in sources)
            return (
                f"{self.bits(target.split('|')[0])} = yield from memory.shuffle("
                f"tid[0] + tid[1] * ntid[0], {value}, {lane}, {clamp}, {mask})"
            )
        if op in ("ld", "st") and {"v2", "v4"} & set(options):
            registers, place = (target, sources[0]) if op == "ld" else (sources[0], target)
            registers = re.findall(r"[^{},\s]+", registers)
            lines = [f"assert ({self.bits(place)}) % {size * len(registers)} == 0, 'misaligned'"]
            for number, register in enumerate(registers):
                pair = register, f"{place[:-1]}+{number * size}]"
                scalar = *options[:-2], type
                lines.append(
                    self.instruction(op, *scalar, operands=pair[:: 1 if op == "ld" else -1])
                )
            return "; ".join(lines)
        if op == "st":
            return (
                f"memory.store({self.bits(target)}, {size}, {is_shared}, {self.bits(sources[0])})"
            )
        if op == "red":
            place = f"{self.bits(target)}, {size}, False"
            old = f"memory.load({place})"
            if type[0] != "f":
                return f"memory.store({place}, {old} + {self.bits(sources[0])})"
            total = f"from_{type}({old}) + {self.read(sources[0], type)}"
            return f"memory.store({place}, to_{type}({total}))"
        if op == "mov" and "{" in target:
            low, high = map(self.bits, re.findall(r"[^{},\s]+", target))
            return f"{high}, {low} = divmod({self.read(sources[0], type)}, {1 << 4 * size})"
        return f"{self.bits(target)} = {self.value(op, options, sources)}"

    def value(self, op, options, sources):
        """Integers may be left negative or too wide: `read` cuts them down to size."""
        type = options[-1]
        size, raw = _width(type) // 8, [self.bits(each) for each in sources]
        if op == "ld":
            bits = f"memory.load({raw[0]}, {size}, {'shared' in options})"
            self.symbols["loaded"] = raw[0] if "param" in options else bits
            return self.read("loaded", type.replace("f", "b"))
        if op == "mov" and "{" in sources[0]:
            low, high = (
                self.read(each, f"b{4 * size}") for each in re.findall(r"[^{},\s]+", sources[0])
            )
            return f"{low} | {high} << {4 * size}"
        if op == "mov" or (op == "cvta" and "global" in options):
            return self.read(sources[0], "pred" if type == "pred" else f"b{8 * size}")
        if op == "selp":
            return f"({raw[0]} if {raw[2]} & 1 else {raw[1]}) & {(1 << 8 * size) - 1}"
        if op == "atom":
            expected = self.read(sources[1], type)
            return f"memory.compare_and_swap({raw[0]}, {size}, {expected}, {raw[2]})"
        values = [self.read(each, type) for each in sources]
        rounding = next((each for each in options if each in ("rz", "rm", "rp")), "rn")
        if op == "setp":
            return self.comparison(options[0], type, *values)
        if op == "cvt":
            return self.conversion(options, values[0], rounding)
        if type[0] == "f":
            return f"to_{type}({_FLOAT_FORMULAS[op].format(*values)}, {rounding!r})"
        if "wide" in options:
            size, values[2:] = 2 * size, raw[2:]
        text = f"({_FORMULAS[op].format(*values)})" + f" >> {8 * size}" * ("hi" in options)
        return f"({text}) & {(1 << max(8 * size, 1)) - 1}"

    def comparison(self, relation, type, a, b):
        unordered = f"({a} != {a} or {b} != {b})" if type[0] == "f" else "False"
        if relation in ("nan", "num"):
            return "not " * (relation == "num") + unordered
        holds = f"{a} {_COMPARISONS[relation[:2]]} {b}"
        return f"{unordered} or {holds}" if relation[2:] else f"not {unordered} and {holds}"

    def conversion(self, options, value, rounding):
        target, source = options[-2:]
        if options[0] in _ROUNDINGS:
            value = f"float({_ROUNDINGS[options[0]]}({value}))"
        if target[0] == "f" or target == "bf16":
            value = f"saturate({value}, 0, 1)" if "sat" in options else value
            return f"to_{target}(float({value}), {rounding!r})"
        if source[0] == "f":
            low = -(1 << _width(target) - 1) if target[0] == "s" else 0
            value = f"int(saturate({value}, {low}, {low + (1 << _width(target)) - 1}))"
        return f"{value} & {(1 << _width(target)) - 1}"

    def launch(self, grid, block, arguments, check_access):
        """Blocks and threads run last to first, in case a kernel counts on the natural order."""
        with np.errstate(all="ignore"):
            for ctaid in reversed(list(itertools.product(*map(range, grid)))):
                memory = _Memory(self.shared_bytes, check_access)
                threads = [
                    self.thread(arguments, memory, tid, block, ctaid, grid)
                    for tid in reversed(list(itertools.product(*map(range, block))))
                ]
                while memory.run_to_barrier(threads):
                    pass


class _Memory:
    """What one block sees."""

    def __init__(self, shared_bytes, check_access):
        self.offers = {}
        self.shared, self.check_access = bytearray(b"\xff" * shared_bytes), check_access

    def run_to_barrier(self, threads):
        self.readers, self.writers, reason = {}, {}, "shuffle"
        while reason == "shuffle":  # Which orders no access to shared memory.
            lines, self.offers, self.offered = set(), {}, self.offers
            for self.running in threads:
                reason = next(self.running, "finished")
                lines.add(None if reason == "finished" else self.running.gi_frame.f_lineno)
            assert len(lines) == 1, "the threads of a block did not reach the same barrier"
        return reason != "finished"

    def shuffle(self, thread, value, lane, clamp, mask):
        assert (clamp, mask) == (31, 0xFFFFFFFF)
        self.offers[thread] = value
        yield "shuffle"
        return self.offered[thread & -32 | lane & 31]

    def _check(self, address, size, is_shared):
        assert address % size == 0, "misaligned access"
        if not is_shared:
            return self.check_access(address, size)
        assert 0 <= address <= len(self.shared) - size, "outside shared memory"
        assert self.writers.get(address, self.running) is self.running, "race on shared memory"
        return None

    def load(self, address, size, is_shared):
        address &= (1 << (32 if is_shared else 64)) - 1
        self._check(address, size, is_shared)
        if not is_shared:
            return int.from_bytes(ctypes.string_at(address, size), "little")
        self.readers.setdefault(address, set()).add(self.running)
        return int.from_bytes(self.shared[address : address + size], "little")

    def store(self, address, size, is_shared, bits):
        address &= (1 << (32 if is_shared else 64)) - 1
        self._check(address, size, is_shared)
        data = (bits & (1 << 8 * size) - 1).to_bytes(size, "little")
        if is_shared:
            assert self.readers.get(address, set()) <= {self.running}, "race on shared memory"
            self.shared[address : address + size], self.writers[address] = data, self.running
        else:
            ctypes.memmove(address, data, size)

    def compare_and_swap(self, address, size, expected, new):
        found = self.load(address, size, False)
        if found == expected:
            self.store(address, size, False, new)
        return found
