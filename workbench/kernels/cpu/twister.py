"""Native draws from Matsumoto and Nishimura's Mersenne Twister, in the order that PyTorch makes.

Each `_fill_*` takes a state, a kernel's operands and a count, and writes to the second operand.
"""

import math
from typing import Any

from numba import types

from workbench.kernels.cpu.compiler import routine
from workbench.kernels.cpu.intrinsics import (
    FUNCTIONS,
    address_of,
    advance,
    external,
    hint,
    pointer,
    reinterpret,
    stack,
)

uint32, int64, uint64, float64 = types.uint32, types.int64, types.uint64, types.float64
sqrt, floor, ceil = (FUNCTIONS[name] for name in ("sqrt", "floor", "ceil"))
sin, cos, lgamma = (FUNCTIONS[name] for name in ("sin", "cos", "lgamma"))
exp, log, log1p = (external(name, float64) for name in ("exp", "log", "log1p"))

WORDS, LAG = 624, 397
# A `TwisterState`, counted in int64s.
POSITION, HAS_NORMAL, NORMAL, STATE_SIZE = range(WORDS // 2, WORDS // 2 + 4)
JUST_SEEDED = WORDS + 2
BATCH = 512
LOW_24, LOW_53 = 2**24 - 1, 2**53 - 1


@routine
def _mixed(word: int, following: int, far: int) -> Any:
    joined = (int64(word) & 0x80000000) | (int64(following) & 0x7FFFFFFF)
    return uint32(int64(far) ^ (joined >> 1) ^ (-(joined & 1) & 0x9908B0DF))


@routine
def _twist(state: Any) -> None:
    words = pointer(address_of(state), uint32)
    if state[POSITION] == JUST_SEEDED:
        for i in range(1, WORDS):
            last = int64(words[i - 1])
            words[i] = uint32(1812433253 * (last ^ (last >> 30)) + i)
    for i in range(WORDS - LAG):
        words[i] = _mixed(words[i], words[i + 1], words[i + LAG])
        hint("narrow")
    for i in range(WORDS - LAG, WORDS - 1):
        words[i] = _mixed(words[i], words[i + 1], words[i + LAG - WORDS])
        hint("narrow")
    words[WORDS - 1] = _mixed(words[WORDS - 1], words[0], words[LAG - 1])
    state[POSITION] = 0


@routine
def _tempered(word: int) -> Any:
    y = int64(word)
    y ^= y >> 11
    y ^= (y << 7) & 0x9D2C5680
    y ^= (y << 15) & 0xEFC60000
    return uint32(y ^ (y >> 18))


@routine
def _available(state: Any) -> int:
    if state[POSITION] >= WORDS:
        _twist(state)
    return int(WORDS - state[POSITION])


@routine
def _words(state: Any, out: Any, count: int) -> None:
    while count > 0:
        run = min(count, _available(state))
        words = advance(pointer(address_of(state), uint32), state[POSITION])
        for i in range(run):
            out[i] = _tempered(words[i])
            hint("independent narrow rolled")
        state[POSITION] += run
        out, count = advance(out, run), count - run


@routine
def _pairs(state: Any, out: Any, count: int) -> None:
    """Two words make one int64, and the first is its high half."""
    for first in range(0, count, BATCH):
        batch, size = advance(out, first), min(BATCH, count - first)
        _words(state, pointer(address_of(batch), uint32), 2 * size)
        for i in range(size):
            batch[i] = (batch[i] << 32) | ((batch[i] >> 32) & 0xFFFFFFFF)
            hint("narrow rolled")


@routine
def _word(state: Any) -> int:
    _available(state)
    state[POSITION] += 1
    return int(_tempered(pointer(address_of(state), uint32)[state[POSITION] - 1]))


@routine
def _pair(state: Any) -> int:
    high = _word(state)
    return int((high << 32) | _word(state))


@routine
def _fraction(pair: int) -> Any:
    return float64(pair & LOW_53) * 2.0**-53


@routine
def _uniform(state: Any) -> Any:
    return _fraction(_pair(state))


@routine
def _normal(state: Any) -> Any:
    if state[HAS_NORMAL]:
        state[HAS_NORMAL] = 0
        return reinterpret(state[NORMAL], float64)
    angle = 2 * math.pi * _uniform(state)
    radius = sqrt(-2 * log1p(-_uniform(state)))
    state[HAS_NORMAL], state[NORMAL] = 1, reinterpret(radius * sin(angle), int64)
    return radius * cos(angle)


def _fill_words(state: Any, operands: Any, count: int) -> None:
    _words(state, pointer(operands[1], uint32), count)


def _fill_pairs(state: Any, operands: Any, count: int) -> None:
    _pairs(state, pointer(operands[1], int64), count)


def _fill_words_below(state: Any, operands: Any, count: int) -> None:
    out, words, limit = pointer(operands[1], int64), stack(uint32, BATCH), float64(operands[2])
    for first in range(0, count, BATCH):
        size = min(BATCH, count - first)
        _words(state, words, size)
        for i in range(size):  # This remainder is exact, and unlike that of integers has vectors.
            word = float64(words[i])
            out[first + i] = types.int32(word - floor(word / limit) * limit)
            hint("independent narrow rolled")


def _fill_pairs_below(state: Any, operands: Any, count: int) -> None:
    """The limit is unsigned, and 0 stands for 2**64."""
    out, limit = pointer(operands[1], int64), uint64(operands[2])
    _pairs(state, out, count)
    for i in range(count if limit else 0):
        out[i] = int64(uint64(out[i]) % limit)


def _fill_permutation(state: Any, operands: Any, count: int) -> None:
    """Fisher and Yates's shuffle."""
    out, words = pointer(operands[1], int64), stack(uint32, BATCH)
    for i in range(count):
        out[i] = i
    for first in range(0, count - 1, BATCH):
        size = min(BATCH, count - 1 - first)
        _words(state, words, size)
        for i in range(first, first + size):
            other = i + int64(uint64(words[i - first]) % uint64(count - i))
            out[i], out[other] = out[other], out[i]


def _fill_long_permutation(state: Any, operands: Any, count: int) -> None:
    """The inside-out shuffle, for a count beside which one word's remainder would be uneven."""
    out = pointer(operands[1], int64)
    for i in range(count):
        other = int64(uint64(_pair(state)) % uint64(i + 1))
        out[i] = out[other]
        out[other] = i


def _fill_normals(state: Any, operands: Any, count: int) -> None:
    out = pointer(operands[1], float64)
    for i in range(count):
        out[i] = _normal(state)


# Normal numbers in blocks of 16: eight radii, then eight angles, give eight cosines and eight
# sines. If the count is no multiple of 16, the last 16 are one more block.


@routine
def _polar_blocks(state: Any, out: Any, count: int) -> None:
    """Each int64 is 24 bits of radius, 24 of angle from bit 32 on, and a sign for a sine."""
    words = stack(uint32, BATCH)
    for first in range(0, count, BATCH):
        size = min(BATCH, count - first)
        _words(state, words, size)
        for block in range(0, size, 16):
            source, target = advance(words, block), advance(out, first + block)
            for i in range(8):
                both = (int64(source[i]) & LOW_24) | ((int64(source[i + 8]) & LOW_24) << 32)
                target[i], target[i + 8] = both, both | (1 << 63)
                hint("independent narrow rolled")


@routine
def _skip(state: Any, count: int) -> None:
    while count > 0:
        run = min(count, _available(state))
        state[POSITION] += run
        count -= run


def _fill_polar(state: Any, operands: Any, count: int) -> None:
    out, rest = pointer(operands[1], int64), count % 16
    _polar_blocks(state, out, count - rest)
    if rest:
        _skip(state, rest)
        _polar_blocks(state, advance(out, count - 16), 16)


def _fill_half_polar(state: Any, operands: Any, count: int) -> None:
    out, rest = pointer(operands[1], int64), count % 16
    _polar_blocks(state, out, count - rest)
    if rest:
        _polar_blocks(state, advance(out, count - 16), 16)


@routine
def _normal_block(state: Any, out: Any) -> None:
    pairs = stack(int64, 16)
    _pairs(state, pairs, 16)
    for i in range(8):
        radius = sqrt(-2 * log(1 - _fraction(pairs[i])))
        angle = 2 * math.pi * _fraction(pairs[i + 8])
        out[i], out[i + 8] = radius * cos(angle), radius * sin(angle)


def _fill_normal_blocks(state: Any, operands: Any, count: int) -> None:
    out, rest = pointer(operands[1], float64), count % 16
    for first in range(0, count - rest, 16):
        _normal_block(state, advance(out, first))
    if rest:
        _skip(state, 2 * rest)
        _normal_block(state, advance(out, count - 16))


# The rest reject some draws, so how many words they take depends on their parameters. These are
# float64 arrays. An element whose parameters are impossible gets NaN.


@routine
def _poisson(state: Any, rate: float) -> Any:
    if not 0 < rate < math.inf:
        return 0.0 if rate == 0 else math.nan
    if rate < 10:  # Knuth: count the uniform factors that keep a product above exp(-rate).
        events, product, least = 0.0, _uniform(state), exp(-rate)
        while product > least:
            events, product = events + 1, product * _uniform(state)
        return events
    # Hörmann's transformed rejection with a squeeze, PTRS.
    b = 0.931 + 2.53 * sqrt(rate)
    a, log_scale = 0.02483 * b - 0.059, log(1.1239 + 1.1328 / (b - 3.4))
    events, is_accepted = 0.0, False
    while not is_accepted:
        u = _uniform(state) - 0.5
        v, margin = _uniform(state), 0.5 - abs(u)
        events = floor((2 * a / margin + b) * u + rate + 0.43)
        is_accepted = margin >= 0.07 and v <= 0.9277 - 3.6224 / (b - 2)
        if not is_accepted and events >= 0 and (margin >= 0.013 or v <= margin):
            log_hat = log(v) + log_scale - log(a / (margin * margin) + b)
            is_accepted = log_hat <= events * log(rate) - rate - lgamma(events + 1)
    return events


def _fill_poisson(state: Any, operands: Any, count: int) -> None:
    out, rates = pointer(operands[1], float64), pointer(operands[2], float64)
    for i in range(count):
        out[i] = _poisson(state, rates[i])


@routine
def _rare_binomial(state: Any, n: float, p: float) -> Any:
    """For a chance of at most one half."""
    if n * p < 10:  # Count the geometric waiting times that fit into the trials.
        successes, trials = -1.0, 0.0
        while trials <= n:
            successes, trials = successes + 1, trials + ceil(log(_uniform(state)) / log1p(-p))
        return successes
    # Hörmann's BTRS.
    spread, mode = sqrt(n * p * (1 - p)), floor((n + 1) * p)
    b = 1.15 + 2.53 * spread
    a, scale = 0.0248 * b + 0.01 * p - 0.0873, (2.83 + 5.1 / b) * spread
    k, is_accepted = 0.0, False
    while not is_accepted:
        u = _uniform(state) - 0.5
        v, margin = _uniform(state), 0.5 - abs(u)
        k = floor((2 * a / margin + b) * u + n * p + 0.5)
        is_accepted = 0 <= k <= n and margin >= 0.07 and v <= 0.92 - 4.2 / b
        if not is_accepted and 0 <= k <= n:
            ways = lgamma(mode + 1) - lgamma(k + 1) + lgamma(n - mode + 1) - lgamma(n - k + 1)
            log_hat = log(v * scale / (a / (margin * margin) + b))
            is_accepted = log_hat <= ways + (k - mode) * log(p / (1 - p))
    return k


def _fill_binomial(state: Any, operands: Any, count: int) -> None:
    out = pointer(operands[1], float64)
    trials, chances = pointer(operands[2], float64), pointer(operands[3], float64)
    for i in range(count):
        n, p = floor(trials[i]), chances[i]
        if not (0 <= n < math.inf and 0 <= p <= 1):
            out[i] = math.nan
        elif n == 0 or p == 0 or p == 1:
            out[i] = n * p
        else:
            rare = _rare_binomial(state, n, min(p, 1 - p))
            out[i] = rare if p <= 0.5 else n - rare


@routine
def _log_gamma(state: Any, concentration: float) -> Any:
    """Marsaglia and Tsang's method. It needs a concentration of at least 1, so for a smaller one it
    draws for one more and shrinks the result, to a number that only its logarithm may hold.
    """
    if not 0 < concentration < math.inf:
        return math.nan
    log_shrink = 0.0
    if concentration < 1:
        log_shrink, concentration = log1p(-_uniform(state)) / concentration, concentration + 1
    d = concentration - 1 / 3
    cube, is_accepted = 0.0, False
    while not is_accepted:
        z = _normal(state)
        root = 1 + z / sqrt(9 * d)
        if root > 0:
            cube, u, square = root * root * root, 1 - _uniform(state), z * z
            is_squeezed = u < 1 - 0.0331 * square * square
            is_accepted = is_squeezed or log(u) < square / 2 + d * (1 - cube + log(cube))
    return log(d * cube) + log_shrink


def _fill_log_gamma(state: Any, operands: Any, count: int) -> None:
    out, concentrations = pointer(operands[1], float64), pointer(operands[2], float64)
    for i in range(count):
        out[i] = _log_gamma(state, concentrations[i])


@routine
def _copy(target: Any, source: Any) -> None:
    for i in range(STATE_SIZE):
        target[i] = source[i]
        hint("independent narrow rolled")


def make_draw(name: str) -> Any:
    fill = routine(globals()[f"_fill_{name}"])

    def draw(layout: Any, operands: Any, start: int, stop: int) -> int:
        count, keeps_state = layout[0], layout[1]
        state, copy = pointer(operands[0], int64), stack(int64, STATE_SIZE)
        if keeps_state:
            _copy(copy, state)
        fill(copy if keeps_state else state, operands, count)
        return 0

    return draw


def make_reserve() -> Any:
    def reserve(layout: Any, operands: Any, start: int, stop: int) -> int:
        """Copy the state, and then move it past some words, or past some single normal numbers."""
        state, words, normals = pointer(operands[0], int64), layout[0], layout[1]
        _copy(pointer(operands[1], int64), state)
        if normals and state[HAS_NORMAL]:
            state[HAS_NORMAL], normals = 0, normals - 1
        _skip(state, words + 4 * (normals // 2))
        if normals % 2:
            _normal(state)
        return 0

    return reserve
