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
    where,
)

int32, uint32, int64, uint64 = types.int32, types.uint32, types.int64, types.uint64
float32, float64 = types.float32, types.float64
fma, rint = FUNCTIONS["fma"], FUNCTIONS["rint"]
sqrt, floor, ceil = (FUNCTIONS[name] for name in ("sqrt", "floor", "ceil"))
sin, cos, lgamma = (FUNCTIONS[name] for name in ("sin", "cos", "lgamma"))
exp, log, log1p = (external(name, float64) for name in ("exp", "log", "log1p"))

WORDS, LAG = 624, 397
# A `TwisterState`, counted in int64s.
POSITION, HAS_NORMAL, NORMAL, STATE_SIZE = range(WORDS // 2, WORDS // 2 + 4)
JUST_SEEDED = WORDS + 2
BATCH = 512
LOW_24, LOW_53 = 2**24 - 1, 2**53 - 1
ROOT_HALF_BITS = 0x3F3504F3
# In float32, a head has so few bits that its products with small whole numbers are exact.
LN2_HEAD, QUARTER_HEAD = 355 / 512, 201 / 128
LN2_REST, QUARTER_REST = math.log(2) - LN2_HEAD, math.pi / 2 - QUARTER_HEAD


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
            out[first + i] = int32(word - floor(word / limit) * limit)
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
def _radius(word: int) -> Any:
    """`sqrt(-2 log(1 - u))` in float32. Unlike the C library, arithmetic runs on whole vectors."""
    bits = reinterpret(float32(int32(2**24 - (int64(word) & LOW_24))), int32)
    # That is 2**exponent * (1 + f), with 1 + f between the square roots of 1/2 and 2.
    exponent = int32(int32(bits - ROOT_HALF_BITS) >> 23)
    f = reinterpret(int32(bits - (exponent << 23)), float32) - float32(1)
    s, n = f / (float32(2) + f), float32(int32(exponent - 24))
    tail = fma(fma(s * s, float32(2 / 9), float32(2 / 7)), s * s, float32(2 / 5))
    tail = s * s * fma(tail, s * s, float32(2 / 3))  # log(1 + f) = 2 atanh(s)
    logarithm = fma(n, float32(LN2_HEAD), fma(n, float32(LN2_REST), fma(s, tail - f, f)))
    return sqrt(float32(-2) * logarithm)


@routine
def _sine_and_cosine(word: int) -> Any:
    angle = float32(int32(int64(word) & LOW_24)) * float32(2 * math.pi / 2**24)
    quarters = rint(angle * float32(2 / math.pi))
    x = fma(quarters, float32(-QUARTER_REST), angle - quarters * float32(QUARTER_HEAD))
    square, turned = x * x, int32(quarters)
    odd = fma(fma(square, float32(1 / 362880), float32(-1 / 5040)), square, float32(1 / 120))
    even = fma(fma(square, float32(1 / 40320), float32(-1 / 720)), square, float32(1 / 24))
    odd = fma(fma(odd, square, float32(-1 / 6)) * square, x, x)
    even = fma(fma(even, square, float32(-1 / 2)), square, float32(1))
    is_swapped, sign = turned & 1 == 1, where(turned & 2 == 2, float32(-1), float32(1))
    return sign * where(is_swapped, even, odd), sign * where(is_swapped, -odd, even)


@routine
def _float32_blocks(state: Any, out: Any, count: int) -> None:
    words = stack(uint32, BATCH)
    for first in range(0, count, BATCH):
        size, batch = min(BATCH, count - first), advance(out, first)
        _words(state, words, size)
        # Two short loops, so that the processor can work on several blocks at once.
        for block in range(0, size, 16):
            for i in range(8):
                batch[block + i] = _radius(words[block + i])
                hint("independent narrow rolled")
        for block in range(0, size, 16):
            for i in range(8):
                radius, (sine, cosine) = batch[block + i], _sine_and_cosine(words[block + i + 8])
                batch[block + i], batch[block + i + 8] = radius * cosine, radius * sine
                hint("independent narrow rolled")


@routine
def _skip(state: Any, count: int) -> None:
    while count > 0:
        run = min(count, _available(state))
        state[POSITION] += run
        count -= run


def _fill_float32_normals(state: Any, operands: Any, count: int) -> None:
    out, rest = pointer(operands[1], float32), count % 16
    _float32_blocks(state, out, count - rest)
    if rest:
        _skip(state, rest)
        _float32_blocks(state, advance(out, count - 16), 16)


def _fill_half_normals(state: Any, operands: Any, count: int) -> None:
    out, rest = pointer(operands[1], float32), count % 16
    _float32_blocks(state, out, count - rest)
    if rest:
        _float32_blocks(state, advance(out, count - 16), 16)


@routine
def _float64_block(state: Any, out: Any) -> None:
    pairs = stack(int64, 16)
    _pairs(state, pairs, 16)
    for i in range(8):
        radius = sqrt(-2 * log(1 - _fraction(pairs[i])))
        angle = 2 * math.pi * _fraction(pairs[i + 8])
        out[i], out[i + 8] = radius * cos(angle), radius * sin(angle)


def _fill_float64_normals(state: Any, operands: Any, count: int) -> None:
    out, rest = pointer(operands[1], float64), count % 16
    for first in range(0, count - rest, 16):
        _float64_block(state, advance(out, first))
    if rest:
        _skip(state, 2 * rest)
        _float64_block(state, advance(out, count - 16))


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


@routine
def _first_to_arrive(state: Any, weights: Any, length: int) -> int:
    winner, best = 0, -1.0
    for i in range(length):
        speed = float64(weights[i]) / float64(float32(-log1p(-max(_uniform(state), 2.0**-54))))
        if speed > best:
            winner, best = i, speed
    return winner


def make_choices(most: int) -> Any:
    def choices(layout: Any, operands: Any, start: int, stop: int) -> int:
        rows, length, count = layout[0], layout[1], layout[2]
        state, out = pointer(operands[0], int64), pointer(operands[1], int64)
        weights, shares = pointer(operands[2], float32), stack(float32, most)
        for row in range(rows):
            first, total = row * length, float32(0)
            for i in range(first, first + length):
                total += where(weights[i] >= 0, weights[i], float32(math.nan))
                shares[i] = total
            if not 0 < total < math.inf:
                return 1
            for i in range(first, first + length):
                shares[i] /= total
        for at in range(rows * count):
            first = at // count * length
            if count == 1:
                out[at] = _first_to_arrive(state, advance(weights, first), length)
                continue
            point, low, size = _uniform(state), first, length
            while size > 1:  # A binary search for the first share past the point.
                low += where(shares[low + size // 2 - 1] <= point, size // 2, 0)
                size -= size // 2
            out[at] = low - first
        return 0

    return choices
