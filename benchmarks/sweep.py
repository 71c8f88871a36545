"""List the single ops that take over 3 x PyTorch's time, or over 1.25 x its memory."""

import argparse
import importlib
import itertools
import math
import multiprocessing
import os
import re
import statistics
import time
import timeit
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import cache, lru_cache
from typing import Any

import numpy as np

from benchmarks import sweep_cases
from benchmarks.options import REFERENCE, positive_float
from benchmarks.peak_memory import rise
from benchmarks.report import duration
from benchmarks.sweep_cases import DTYPES, LAYOUTS, SIZES, Case, Tensor
from workbench.kernels.cache import compile_seconds
from workbench.kernels.cpu.host_memory import release_spare_blocks

SAMPLE_SECONDS = 0.001
MOST_SAMPLES = 5
SECONDS_PER_CASE = 0.02
SLOW_SECONDS = 0.05  # A call this long needs no warming up.
MEMORY_LIMIT, SPARE_MEGABYTES = 1.25, 8
OTHER_PARTS = {
    "calls": sweep_cases.calls,
    "shapes": sweep_cases.shapes,
    "products": sweep_cases.products,
    "layers": sweep_cases.layers,
}
PARTS = [*SIZES, *OTHER_PARTS, "scaling", "memory"]


@lru_cache(maxsize=24)  # Enough for every variant of a statement, so the next one finds them.
def _make(library: Any, recipe: Tensor, seed: int) -> Any:
    def values(*shape: int) -> Any:
        drawn = np.random.default_rng(seed).random(shape, np.float32)
        tensor = library.from_numpy(drawn * 99 + 1 if recipe.dtype == "int64" else drawn + 1)
        return tensor.to(getattr(library, recipe.dtype), copy=True)

    *outer, last = recipe.shape
    match recipe.layout:
        case "transposed":
            return values(*outer[:-1], last, outer[-1]).mT
        case "sliced":
            return values(*outer, 2 * last)[..., ::2]
        case "broadcast":
            return values(last).expand(recipe.shape)
        case "channels_last":
            return values(*recipe.shape).contiguous(memory_format=library.channels_last)
    return values(*recipe.shape)


@lru_cache(maxsize=4)
def _indices(library: Any, rows: int, columns: int) -> dict[str, Any]:
    random = np.random.default_rng(0)
    arrays = {
        "mask": random.random((rows, columns)) < 0.5,
        "rows": random.integers(rows, size=rows),
        "places": random.integers(columns, size=(rows, columns)),
        "labels": random.integers(columns, size=rows),
    }
    return {name: library.from_numpy(array).clone() for name, array in arrays.items()}


@cache
def _common_names(library: Any) -> dict[str, Any]:
    nn, x = library.nn, library.ones(1, requires_grad=True)
    library.autograd.grad(x, x, x)  # PyTorch's first one spends a long time importing.
    return {"wb": library, "F": nn.functional, "lstm": nn.LSTM(64, 64), "gru": nn.GRU(64, 64)}


def _forward(library: Any, case: Case) -> tuple[Callable[[], Any], list[Any]]:
    """The statement as a function, and the tensors that it has gradients for."""
    first = case.tensors[0]
    recipes = dict(zip("xyz", case.tensors, strict=False))
    recipes["gain"] = Tensor(first.shape[-1:], dtype=first.dtype)
    used = set(re.findall(r"\w+", case.statement))
    leaves = {
        name: _make(library, recipe, seed).detach().requires_grad_(case.backward)
        for seed, (name, recipe) in enumerate(recipes.items())
        if name in used
    }
    names = _common_names(library) | leaves
    if used & {"mask", "rows", "places", "labels"}:
        names |= _indices(library, *first.shape)
    return eval(f"lambda: {case.statement}", names), list(leaves.values())


def _callable(library: Any, case: Case) -> Callable[[], object] | None:
    """What to time; None for the backward pass of a statement that has none."""
    forward, inputs = _forward(library, case)
    if not case.backward:
        return forward
    result = forward()
    if not result.requires_grad:
        return None
    gradient = library.ones_like(result)
    return lambda: library.autograd.grad(result, inputs, gradient, retain_graph=True)


def _seconds(run: Callable[[], object], clock: Callable[[], float]) -> float:
    """The least of a few short samples."""
    timer = timeit.Timer(run, timer=clock)
    compiling, first = compile_seconds(), timer.timeit(1)
    if first > SLOW_SECONDS and compile_seconds() == compiling:
        return first
    samples = [max(timer.timeit(1), 1e-7)]
    calls = math.ceil(SAMPLE_SECONDS / samples[0])
    repeats = min(MOST_SAMPLES, int(SECONDS_PER_CASE / (calls * samples[0])))
    return min(samples + [each / calls for each in timer.repeat(repeats, calls)])


def _measure(name: str, cases: list[Case], threads: int, cpu_time: bool) -> list[float | None]:
    library = importlib.import_module(name)
    if library.get_num_threads() != threads:
        library.set_num_threads(threads)
    clock = time.process_time if cpu_time else time.perf_counter
    runs = (_callable(library, case) for case in cases)
    return [run and _seconds(run, clock) for run in runs]


def _megabytes(name: str, case: Case) -> float:
    """The memory that a statement adds at its peak, with its backward pass if the case has one."""
    library = importlib.import_module(name)
    forward, inputs = _forward(library, case)

    def run() -> None:
        result = forward()
        if result.requires_grad:
            library.autograd.grad(result, inputs, library.ones_like(result), allow_unused=True)

    release_spare_blocks()
    return rise(run)


class Sweep:
    """Times cases under both libraries, each in a process of its own."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.threads = 1 if options.cpu_time else options.threads
        spawn = multiprocessing.get_context("spawn")
        self.processes = {name: ProcessPoolExecutor(1, spawn) for name in ("workbench", REFERENCE)}

    def measure(self, name: str, cases: list[Case], threads: int) -> list[Any]:
        request = (_measure, name, cases, threads, self.options.cpu_time)
        return self.processes[name].submit(*request).result()

    def compare(self, cases: list[Case]) -> dict[Case, tuple[float, float]]:
        columns = [self.measure(name, cases, self.threads) for name in self.processes]
        rows = zip(cases, *columns, strict=True)
        return {case: (ours, theirs) for case, ours, theirs in rows if ours and theirs}

    def is_chosen(self, case: Case) -> bool:
        options, first = self.options, case.tensors[0]
        return (
            re.search(options.match, str(case)) is not None
            and (not options.layouts or first.layout in options.layouts)
            and (not options.dtypes or first.dtype in options.dtypes)
            and options.direction in (None, "backward" if case.backward else "forward")
        )

    def run_part(self, part: str, cases: Iterable[Case]) -> None:
        limit, started, times = self.options.limit, time.perf_counter(), {}
        for _, group in itertools.groupby(filter(self.is_chosen, cases), lambda c: c.statement):
            first = self.compare(list(group))
            # A burst of noise seldom strikes the same case twice.
            slow = [case for case, (ours, theirs) in first.items() if ours > limit * theirs]
            times |= first
            for case, again in self.compare(slow).items():
                times[case] = tuple(map(min, first[case], again))
        ratios = {case: ours / theirs for case, (ours, theirs) in times.items()}
        if not ratios:
            return
        print(
            f"\n{part}: {len(ratios)} cases in {time.perf_counter() - started:.0f} s take "
            f"{statistics.geometric_mean(ratios.values()):.2f} x PyTorch's time (geometric mean); "
            f"{sum(ratio > limit for ratio in ratios.values())} take over {limit:g} x"
        )
        for case in sorted(ratios, key=ratios.__getitem__, reverse=True):
            if ratios[case] > limit or self.options.all:
                ours, theirs = map(duration, times[case])
                print(f"{ratios[case]:6.2f} x {ours:>9} {theirs:>9}  {case}", flush=True)

    def run_memory(self) -> None:
        def compare(case: Case) -> list[float]:
            runs = [pool.submit(_megabytes, name, case) for name, pool in self.processes.items()]
            return [run.result() for run in runs]

        def is_over(ours: float, theirs: float) -> bool:
            return ours > MEMORY_LIMIT * theirs + SPARE_MEGABYTES

        print("\nmemory: workbench's peak, PyTorch's peak, and the case")
        started, peaks = time.perf_counter(), []
        for case in filter(self.is_chosen, sweep_cases.memory()):
            ours, theirs = compare(case)
            if is_over(ours, theirs):  # The first run may have loaded the compiler.
                ours, theirs = compare(case)
            peaks.append((ours, theirs))
            if is_over(ours, theirs) or self.options.all:
                print(f"{ours:7.0f} MB {theirs:7.0f} MB  {case}", flush=True)
        print(
            f"{len(peaks)} cases in {time.perf_counter() - started:.0f} s; "
            f"{sum(itertools.starmap(is_over, peaks))} take over {MEMORY_LIMIT} x PyTorch's memory "
            f"plus {SPARE_MEGABYTES} MB"
        )

    def run_scaling(self) -> None:
        print("\nscaling: the time of 10^7 elements over that of 10^6, which the caches hold;")
        print(f"then the speed-up on {self.threads} threads at 10^2, 10^4, 10^6 and 10^7 elements")
        shapes = [(10, 10), (100, 100), (1000, 1000), (10_000, 1000)]
        for statement in sweep_cases.SCALED:
            cases = [Case(statement, (Tensor(shape),) * 2) for shape in shapes]
            if not self.is_chosen(cases[0]):
                continue
            line = ""
            for name in self.processes:
                alone, shared = (self.measure(name, cases, count) for count in (1, self.threads))
                gains = "".join(f"{a / b:5.1f}" for a, b in zip(alone, shared, strict=True))
                line += f"{name} {shared[3] / shared[2]:5.1f} x;{gains}    "
            print(line + statement, flush=True)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=PARTS, help="sizes: 10^2, 10^4, 10^7 elements")
    add("--match", default="", help="a regular expression to find in a case's description")
    add("--layouts", nargs="+", choices=[*LAYOUTS, "channels_last"])
    add("--dtypes", nargs="+", choices=[*DTYPES, "float16", "bfloat16"])
    add("--direction", choices=["forward", "backward"])
    add("--crossed", action="store_true", help="every layout in every dtype")
    add("--cpu-time", action="store_true", help="one thread and its CPU time, for a busy machine")
    add("--threads", type=int, default=os.cpu_count())
    add("--limit", type=positive_float, default=3, help="list what takes this x PyTorch's time")
    add("--all", action="store_true", help="list every case")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    # Time the kernels that a tiny op gets once it is hot, and not NumPy's stand-in for them.
    os.environ["WORKBENCH_ALWAYS_COMPILE"] = "1"
    if options.cpu_time:
        os.environ["OMP_NUM_THREADS"] = "1"
    sweep = Sweep(options)
    print("Each line: the ratio, workbench's time, PyTorch's time, and the case.")
    for part in options.parts:
        if part == "scaling":
            sweep.run_scaling()
        elif part == "memory":
            sweep.run_memory()
        elif part in SIZES:
            sweep.run_part(part, sweep_cases.single_ops(part, options.crossed))
        else:
            sweep.run_part(part, OTHER_PARTS[part]())


if __name__ == "__main__":
    main()
