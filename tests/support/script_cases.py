"""Programs that cover the script language. Python, workbench and PyTorch must agree on each."""

import numpy as np

SOURCE = """
class Point(NamedTuple):
    x: Tensor
    label: str

class Tally:
    def __init__(self, start: int):
        self.count = start
        self.seen: List[int] = []

    def add(self, amount: int) -> int:
        self.count += amount
        self.seen.append(amount)
        return self.count

def sign(n: int) -> str:
    if n < 0:
        return "negative"
    elif n == 0:
        return "zero"
    return "positive"

def collatz(n: int) -> Tuple[int, int]:
    steps, peak = 0, n
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        peak = max(peak, n)
        steps += 1
    return steps, peak

def skipping(limit: int) -> List[int]:
    found: List[int] = []
    for i in range(100):
        if i % 3 == 0:
            continue
        if i > limit:
            break
        found.append(i)
    return found

def first_pair(items: List[int], total: int) -> Optional[Tuple[int, int]]:
    for i, a in enumerate(items):
        for j in range(i + 1, len(items)):
            if items[j] < 0:
                break
            if a + items[j] == total:
                return i, j
    return None

def endless(n: int) -> int:
    while True:
        n += 3
        if n % 7 == 0:
            break
    return n

def fibonacci(n: int) -> int:
    a, b = 0, 1
    for _ in range(n):
        a, b = b, a + b
    return a

def countdown(n: int) -> List[int]:
    return [i * i for i in range(n, 0, -2)]

def partly_leaves(n: int) -> int:
    total = 0
    for i in range(n):
        if i > 1:
            if i % 2 == 0:
                continue
            total += 100
            if i == 7:
                return -total
        total += i
    return total

def scaled(x, scale: float = 2.0, shift: Optional[float] = None):
    if shift is None:
        shift = -1.0
    return x * scale + shift

def calling(x):
    return scaled(x) + scaled(x, shift=0.5) + scaled(shift=1.0, x=x, scale=3.0)

def refining(a: Optional[int], b: Optional[int]) -> int:
    if a is not None and b is not None:
        return a + b
    if a is None or a > 5:
        return -1
    return a

def asserting(x: Optional[Tensor]):
    assert x is not None, "x is missing"
    return x + 1

def best_of(rows) -> float:
    best: Optional[float] = None
    for row in rows:
        total = float(row.sum())
        if best is None or total > best:
            best = total
    return 0.0 if best is None else best

def describing(item: Any) -> str:
    if isinstance(item, int):
        return "int " + str(item + 1)
    if isinstance(item, Tensor):
        return "tensor of {}".format(item.dim())
    return "other"

def either(item: Union[int, str]) -> int:
    if isinstance(item, str):
        return len(item)
    return item * 2

def counting(text: str) -> Dict[str, int]:
    counts: Dict[str, int] = {}
    for word in text.lower().split():
        counts[word] = counts.get(word, 0) + 1
    if "the" in counts:
        del counts["the"]
    return {key + "!": count for key, count in counts.items()}

def quoting(name: str, n: int) -> str:
    return f"{name} has {n}" + ' "quotes", a \\\\, a\\nnewline and café' + name[1:3].upper()

def listing(items: List[int]) -> Tuple[List[int], int, bool]:
    copy = items[1:] + [7]
    copy[0] = -copy[-1]
    copy[1] += 10
    copy += [1, 2]
    last = copy.pop()
    return sorted(copy), last, 7 in copy and 99 not in copy

def zipping(a: List[int], b: List[float]) -> List[float]:
    return [x * y for x, y in zip(a, b)]

def tuples(x) -> Tuple[int, Tensor, Tuple[float, str]]:
    whole = (1, x, 2.5, "s")
    first, (second, third) = whole[0], whole[1:3]
    for part in (x, x + 1):
        second = second + part
    return first + len(whole), second, (third, whole[-1])

def naming(x) -> Tuple[Tensor, str]:
    point = Point(label="p", x=x * 2)
    values, label = point
    return point.x + values + x.max(0).values, point.label + label

def tallying(n: int) -> Tuple[int, List[int]]:
    tally = Tally(10)
    for i in range(n):
        tally.add(i)
    return tally.count, tally.seen

def arithmetic(a: int, b: float) -> Tuple[int, int, float, float, bool, int]:
    return -a // 2, -a % 3, a / 2, b ** 2 - a, not a < b or a == 7, (a << 2) & 13 | 1

def indexing(x):
    rows = torch.tensor([2, 0])
    return x[0], x[-1, 1:], x[:, ::2], x[None, ..., 1], x[rows], x[:, rows], x[x > 0], x[..., None]

def writing(x):
    y = x.clone()
    y[0] = 1.0
    y[1, 1:] = x[2, 1:]
    y[:, 0] += 2
    y[y > 2] = -1.0
    y[torch.tensor([2])] *= 3
    y -= 0.5
    return y

def shaping(x):
    rows, columns = x.shape
    z = torch.zeros(rows, columns, dtype=torch.float64, device=x.device)
    width = torch.cat([x, x], dim=1).size(1)
    return (1 - x.view(columns, -1).t()) / 2 + z, width, x.sum(dim=(0, 1))

def halving(x) -> Tuple[Tensor, int]:
    steps = 0
    while x.abs().max() > 0.1:
        x = x / 2
        steps += 1
    return x, steps

def to_numbers(x) -> List[List[float]]:
    rows: List[List[float]] = x.tolist()
    return rows

def checking(n: int) -> int:
    if n < 0:
        raise ValueError("n is {}".format(n))
    return n
"""

MODULES = """
class Mode(enum.Enum):
    UP = 1
    DOWN = 2

class Pair(NamedTuple):
    low: float
    high: Tensor

@torch.jit.script
class Scale:
    def __init__(self, factor: float):
        self.factor = factor

    def apply(self, x):
        return x * self.factor

class Stateful(nn.Module):
    last: Optional[Tensor]
    history: List[float]
    pair: Pair
    steps: torch.jit.Final[int]

    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(3) * 2)
        self.register_buffer("total", torch.zeros(3))
        self.parts = nn.ModuleDict({"first one": nn.Tanh(), "second": nn.Softplus()})
        self.last, self.history, self.steps, self.mode = None, [], 2, Mode.DOWN
        self.table, self.big, self.place = {"é": [1, 2]}, 1 << 40, torch.device("cpu")
        self.scale, self.pair, self.root = Scale(1.5), Pair(0.5, torch.ones(3)), 2j

    def forward(self, x):
        last = self.last
        if last is not None:
            x = x - last
        self.last = x
        self.total += x
        self.history.append(float(x.sum()))
        for part in self.parts.values():
            x = x + part(x * self.weight)
        if self.mode == Mode.DOWN:
            x = -self.scale.apply(x).to(self.place) + self.pair.high * self.pair.low
        extras = len(self.history) * self.steps + self.table["é"][1] + self.big % 7
        return x + self.total + extras + self.mode.value + float("inf") ** -1

def doubled(module, input: Tuple[Tensor]) -> Tensor:
    return input[0] * 2

def shifted(module, input: Tuple[Tensor], output: Tensor) -> Tensor:
    return output + input[0]

class Hooked(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = nn.Tanh()
        for module in (self, self.inner):
            module.register_forward_pre_hook(doubled)
            module.register_forward_hook(shifted)

    def forward(self, x):
        return self.inner(x) + 1

class Restored(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = torch.ones(3)

    @torch.jit.export
    def __getstate__(self):
        return self.table * 2, self.training

    @torch.jit.export
    def __setstate__(self, state: Tuple[Tensor, bool]):
        self.table = state[0] / 2
        self.training = state[1]

    def forward(self, x):
        return x + self.table

def negated(x):
    return -x

class Quiet(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(3))

    def forward(self, x):
        with torch.no_grad():
            y = x * self.weight
        future = torch.jit.fork(negated, y)
        return torch.jit.wait(future) + int(y.requires_grad) + int((x + self.weight).requires_grad)
"""

X = np.linspace(-2, 3.5, 12, dtype="float32").reshape(3, 4)

CALLS = {
    "sign": [(-3,), (0,), (4,)],
    "collatz": [(1,), (27,)],
    "skipping": [(0,), (10,), (1000,)],
    "first_pair": [([1, 5, 3, 4], 7), ([1, -1, 6], 7), ([], 0)],
    "endless": [(1,), (4,)],
    "fibonacci": [(0,), (30,)],
    "countdown": [(7,), (0,)],
    "partly_leaves": [(2,), (6,), (20,)],
    "scaled": [(X, 0.5, None), (X, 0.5, 4.0)],
    "calling": [(X,)],
    "refining": [(1, 2), (None, 2), (7, None), (3, None)],
    "asserting": [(X,)],
    "best_of": [(X,), (X[:0],)],
    "describing": [(1,), (X,), ("s",)],
    "either": [(4,), ("four!",)],
    "counting": [("The cat saw the other cat",), ("",)],
    "quoting": [("Ada", 3)],
    "listing": [([4, 3, 2, 1],)],
    "zipping": [([1, 2, 3], [0.5, 1.5])],
    "tuples": [(X,)],
    "naming": [(X,)],
    "tallying": [(4,)],
    "arithmetic": [(7, 1.5), (-5, 9.0)],
    "indexing": [(X,)],
    "writing": [(X,)],
    "shaping": [(X,)],
    "halving": [(X,)],
    "to_numbers": [(X,)],
    "checking": [(1,)],
}


def call(function, arguments, library):
    return function(*(library.tensor(a) if isinstance(a, np.ndarray) else a for a in arguments))


def assert_same(found, expected):
    """Equal in value and in type, whichever library's tensors they hold."""
    if hasattr(expected, "requires_grad"):
        arrays = found.detach().numpy(), expected.detach().numpy()
        np.testing.assert_allclose(*arrays, rtol=1e-4, atol=1e-5, strict=True)
    elif isinstance(expected, tuple | list | dict):
        assert isinstance(found, tuple if isinstance(expected, tuple) else type(expected))
        if isinstance(expected, dict):
            found, expected = found.items(), expected.items()
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    else:
        assert (type(found), found) == (type(expected), expected)
