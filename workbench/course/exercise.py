"""An exercise runs the learner's answer and a solution on the same inputs, and compares them."""

from __future__ import annotations

import contextlib
import copy
import inspect
import os
import re
import secrets
import traceback
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import workbench as wb
from workbench.course.differences import (
    ATOL,
    PAIR_ADVICE,
    RTOL,
    WrongAnswer,
    require,
    require_close,
    spelled_out,
    tensors_in,
)
from workbench.course.rules import require_rules
from workbench.course.source import plain_source
from workbench.course.verdict import Help, Verdict


def call(answer: Any, *inputs: Any) -> Any:
    return answer(*inputs)


@dataclass(frozen=True, repr=False)
class Exercise:
    """A task, with the solution `reference`.

    `inputs(trial)` draws a tuple of arguments. `observe(answer, *arguments)` uses the answer and
    returns what is to be compared with the solution's; it may also `require` things itself.
    Gradients are compared for each argument that requires them. Arguments must stay as they were,
    unless `in_place` is set, and then they are compared too. `forbid` lists the names and
    operators that an answer may not use. `mistakes` maps advice to the wrong answer that earns it.
    """

    reference: Any
    inputs: Callable[[int], tuple[Any, ...]]
    hints: Sequence[str]
    observe: Callable[..., Any] = call
    trials: int = 5
    rtol: float = RTOL
    atol: float = ATOL
    in_place: bool = False
    loops: bool = True
    forbid: Sequence[str] = ()
    mistakes: Mapping[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return str(self.reference.__name__)

    def __repr__(self) -> str:
        return f"The exercise {self.name}: call its check(answer), hint(1) or solution()."

    def check(self, answer: Any) -> Verdict:
        """Say whether `answer` is right, and if not, why. In a lesson this never raises."""
        # The same inputs each time let a learner hunt a bug, and keep a saved notebook's outputs.
        verdict = self.judge(answer, zlib.crc32(self.name.encode()))
        if os.environ.get("NBGRADER_EXECUTION"):
            # Marking adds inputs that nobody has seen. To nbgrader an error is a failure.
            verdict = verdict and self.judge(answer, secrets.randbits(32))
            require(verdict, verdict.message)
        return verdict

    def hint(self, number: int = 1) -> Help:
        """The hints up to this one."""
        shown = [f"**Hint {n}.** {hint}" for n, hint in enumerate(self.hints[: max(number, 1)], 1)]
        further = f"hint({len(shown) + 1})" if len(shown) < len(self.hints) else "solution()"
        return Help("\n\n".join([*shown, f"For more, run `exercises.{self.name}.{further}`."]))

    def solution(self) -> Help:
        """Show one way to do it."""
        return Help(f"```python\n{plain_source(self.reference)}\n```")

    def or_solution(self, answer: Any) -> Any:
        """`answer` if it is right, and else the solution, for a later cell that needs one."""
        return answer if self.judge(answer, zlib.crc32(self.name.encode())) else self.reference

    def judge(self, answer: Any, seed: int) -> Verdict:
        """The verdict on the inputs that `seed` gives."""
        hints = tuple(self.hints)
        if not callable(answer):
            message = f"Give `check` the function itself, `{self.name}`, and not what it returns."
            return Verdict(self.name, "wrong", message)
        for trial in range(self.trials):
            with _seeded(seed + trial):
                inputs = self.inputs(trial)
            # Not the inputs' seed, or noise that the answer draws would repeat the inputs.
            run_seed = seed + trial + 2**32
            expected = self._outcome(self.reference, inputs, run_seed)
            try:
                actual = self._outcome(answer, inputs, run_seed)
                require_rules(answer, self.forbid, self.loops)
                self._compare(actual, expected)
            except NotImplementedError as error:
                if not error.args:
                    return Verdict(self.name, "unanswered", _unanswered(error), hints)
                message, comparison = _report(error), None
            except WrongAnswer as error:
                message, comparison = str(error), error.comparison
                message += self._advice(answer, inputs, run_seed)
            except Exception as error:
                message, comparison = _report(error), None
            else:
                continue
            if self.observe is call and inputs:
                named = zip(self._parameters(inputs), map(spelled_out, inputs), strict=True)
                message += "\nIt was given: " + "; ".join(f"`{a}`, {b}" for a, b in named) + "."
            return Verdict(self.name, "wrong", message, hints, comparison)
        return Verdict(self.name, "right", f"Right, in {self.trials} of {self.trials} trials.")

    def _parameters(self, inputs: tuple[Any, ...]) -> list[str]:
        function, skipped = (self.reference, 0) if self.observe is call else (self.observe, 1)
        names = list(inspect.signature(function).parameters)[skipped:]
        return [names[min(index, len(names) - 1)] for index in range(len(inputs))]

    def _outcome(self, answer: Any, inputs: tuple[Any, ...], seed: int) -> Outcome:
        arguments = copy.deepcopy(inputs)
        with _seeded(seed):
            result = self.observe(answer, *arguments)
        names = self._parameters(inputs)
        return Outcome(result, list(zip(names, arguments, strict=True)), seed)

    def _compare(self, actual: Outcome, expected: Outcome) -> None:
        require_close(actual.result, expected.result, "the result", self.rtol, self.atol)
        for (name, left), (_, right) in zip(actual.arguments, expected.arguments, strict=True):
            for a, b in zip(tensors_in(left), tensors_in(right), strict=False):
                if self.in_place:
                    require_close(a, b, f"`{name}` after the call", self.rtol, self.atol)
                else:
                    is_kept = wb.debug.compare(a, b, equal_nan=True)
                    require(is_kept, f"It changed its argument `{name}`. Make a new tensor.")
        if wanted := expected.gradients(expected):
            found = actual.gradients(expected)
            for what, gradient in wanted.items():
                require(
                    what in found or not gradient.any(),
                    f"The values are right, but {what} is missing. `detach`, `item`, `no_grad`, "
                    "`wb.tensor` and NumPy all cut the graph.",
                )
                require_close(found.get(what, gradient), gradient, what, self.rtol, self.atol)

    def _advice(self, answer: Any, inputs: tuple[Any, ...], seed: int) -> str:
        for advice, mistake in self.mistakes.items():
            with contextlib.suppress(Exception):
                self._compare(*(self._outcome(each, inputs, seed) for each in (answer, mistake)))
                return f" {advice}"
        return ""


@dataclass(frozen=True)
class Outcome:
    """What one call returned, and its arguments afterwards."""

    result: Any
    arguments: list[tuple[str, Any]]
    seed: int

    def gradients(self, like: Outcome) -> dict[str, wb.Tensor]:
        """Of a randomly weighted sum of the results: a plain sum would miss errors that cancel."""
        leaves = {
            f"the gradient of `{name}`" + f"[{index}]" * (tensor is not value): tensor
            for name, value in self.arguments
            for index, tensor in enumerate(tensors_in(value))
            if tensor.requires_grad
        }
        outputs, weights = [], []
        with _seeded(self.seed):
            for output, model in zip(
                tensors_in(self.result), tensors_in(like.result), strict=False
            ):
                if model.requires_grad:
                    weight = wb.randn(model.shape).to(output.dtype)
                    if output.requires_grad:
                        outputs.append(output)
                        weights.append(weight)
        if not (leaves and outputs):
            return {}
        found = wb.autograd.grad(outputs, list(leaves.values()), weights, allow_unused=True)
        return {what: each for what, each in zip(leaves, found, strict=True) if each is not None}


def exercise(**options: Any) -> Callable[[Any], Exercise]:
    """Turn the function or class below into an `Exercise`, of which it is the solution."""
    return lambda solution: Exercise(solution, **options)


def size(low: int = 2, high: int = 6) -> int:
    """A random size for an input, with both ends included."""
    return int(wb.randint(low, high + 1, ()).item())


@contextlib.contextmanager
def _seeded(seed: int) -> Iterator[None]:
    with wb.random.fork_rng(), wb.enable_grad():
        wb.manual_seed(seed)
        yield


def _unanswered(error: NotImplementedError) -> str:
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    if len(frame.f_code.co_varnames) > frame.f_code.co_argcount:
        return "Not finished: it still reaches the `raise` line. Put a `return` in its place."
    return "Not answered yet. Put your code in place of the `raise` line."


def _report(error: Exception) -> str:
    """The error, and the last line of the learner's own code that it came through."""
    message = f"It raised {type(error).__name__}: {error}"
    if re.search(r"\b(min|max)['\"]|not (min|max)$|return_types", message):
        message += f"\n{PAIR_ADVICE}"
    library = Path(wb.__file__).parent
    frames = traceback.extract_tb(error.__traceback__)
    own = [x.line for x in frames if x.line and not Path(x.filename).is_relative_to(library)]
    return f"{message}\nThe line: `{own[-1]}`" if own else message
