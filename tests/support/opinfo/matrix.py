"""Every entry against every check, and the verdicts."""

import contextlib
import random
import warnings
from typing import NamedTuple

import numpy as np
import torch

import workbench as wb
from support.opinfo import checks, entries
from support.opinfo.calls import NoOracle, is_elementwise
from support.opinfo.comparison import Mismatch, describe
from support.opinfo.record import CHECKS, DTYPES, MAIN, PATHS


class Failure(NamedTuple):
    verdict: str
    index: int
    sample: object
    error: Exception

    def __str__(self):
        sample = getattr(self.sample, "sample_input", self.sample)
        arguments = f"{describe((sample.input, *sample.args))} {describe(sample.kwargs)}"
        cause = f"{type(self.error).__name__}: {self.error}"
        return f"sample {self.index} {arguments[:300]}\n      {cause[:400]}"


class Outcome(NamedTuple):
    compared: int
    failures: list

    @property
    def verdict(self):
        """None if PyTorch has nothing to compare with."""
        found = {failure.verdict for failure in self.failures}
        worst = next((each for each in ("wrong", "refused", "differs") if each in found), None)
        return worst or ("right" if self.compared else None)


def checks_for(name):
    return CHECKS if entries.ENTRIES[name].name in entries.CORE else (*MAIN, *PATHS)


def _is_small(input):
    return not isinstance(input, torch.Tensor) or input.numel() <= 10_000


def cases(entry, check):
    """Pairs of a function from `checks` and a sample. The same ones come every time."""
    dtype = getattr(torch, check) if check in DTYPES else entries.main_dtype(entry)
    if dtype is None or not entry.supports_dtype(dtype, "cpu"):
        return []
    has_gradient = entry.supports_autograd and dtype in entry.supported_backward_dtypes("cpu")

    def samples(requires_grad):
        for seed in (torch.manual_seed, random.seed, np.random.seed, wb.manual_seed):
            seed(0)
        if check == "error":
            return list(entry.error_inputs("cpu")) if entry.error_inputs_func else []
        if check == "extremes":
            return list(entry.reference_inputs("cpu", dtype)) if is_elementwise(entry) else []
        return list(entry.sample_inputs("cpu", dtype, requires_grad=requires_grad))

    if check == "extremes":
        return [(checks.value, each) for each in samples(False) if _is_small(each.input)]
    if check == "gradient":
        return [(checks.gradient, each) for each in samples(True)] if has_gradient else []
    if check == "named":
        return [(checks.named, each) for each in samples(has_gradient)]
    if check == "kernel" or check in DTYPES:
        function = checks.gradient if has_gradient else checks.value
        return [(function, each) for each in samples(has_gradient)]
    return [(getattr(checks, check), each) for each in samples(False)]


def run_check(name, check, only=None):
    """Put all of an entry's samples, or the one numbered `only`, through one check."""
    entry = entries.ENTRIES[name]
    compared, failures = 0, []
    setting = checks.forced_kernels() if check == "kernel" else contextlib.nullcontext()
    with setting, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.filterwarnings("error", category=RuntimeWarning, module="workbench")
        for index, (function, sample) in enumerate(cases(entry, check)):
            if only not in (None, index):
                continue
            try:
                function(entry, sample)
                compared += 1
            except NoOracle as error:
                if check == "value":  # An entry is right only if every sample was compared.
                    failures.append(Failure("refused", index, sample, error))
            except Exception as error:
                verdicts = {Mismatch: "wrong", checks.Difference: "differs"}
                failures.append(Failure(verdicts.get(type(error), "refused"), index, sample, error))
    return Outcome(compared, failures)
