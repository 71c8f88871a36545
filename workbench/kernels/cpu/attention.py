"""Attention in tiles, so that the scores of all queries for all keys never exist at once.

A block of queries meets one block of keys at a time. A running softmax keeps each query's highest
logit and its total odds so far, and fades the earlier results when a higher logit turns up. The
backward pass works each tile's weights out again from those two numbers. The method is known as
FlashAttention.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from workbench.kernels import rows, scalar
from workbench.kernels.backend import Launch
from workbench.kernels.cpu.elementary import exp_of_negative
from workbench.kernels.cpu.pipeline import Block, Pipeline, counter
from workbench.kernels.expression import Expr, cast, where
from workbench.spec import dtypes
from workbench.spec.caching import plan_cache
from workbench.spec.spec import Spec

# A tile of scores and its gradient fit the second-level cache, beside a block of keys and values.
QUERIES, KEYS = 96, 384


class Settings(NamedTuple):
    scale: float
    boost: float  # What dropout multiplies the weights that it keeps by.
    first: int | None  # If it is causal, the position of the first query.


class _Parts(NamedTuple):
    """Which of its optional operands a formula is given."""

    mask: bool
    keep: bool
    lead: bool


def _logits(
    parts: _Parts, scores: Expr, scale: Expr, others: tuple[Expr, ...]
) -> tuple[Expr, Expr | None]:
    """The masked logits, and whether dropout keeps each one."""
    logits, given = scores * scale, iter(others)
    if parts.mask:
        mask = next(given)
        is_bool = mask.dtype is dtypes.bool
        logits = where(mask, logits, -math.inf) if is_bool else logits + cast(mask, logits.dtype)
    keep = next(given) if parts.keep else None
    return where(
        cast(next(given), dtypes.int32) > 0, -math.inf, logits
    ) if parts.lead else logits, keep


def _odds(logits: Expr, peak: Expr) -> Expr:
    gap = logits - where(peak == -math.inf, 0, peak)  # A query may see no key at all.
    # Beside the largest odds, which are 1, subnormal ones add nothing but time.
    return exp_of_negative(gap, gap < math.log(np.finfo(gap.dtype.numpy).tiny))


def _kept(values: Expr, keep: Expr | None) -> Expr:
    return values if keep is None else values * cast(keep, values.dtype)


def _share(total: Expr) -> Expr:
    return where(total == 0, 0, 1 / total)


def _start(parts: _Parts, scores: Expr, scale: Expr, *others: Expr) -> list[Expr]:
    logits, keep = _logits(parts, scores, scale, others)
    peak = rows.max(logits)
    return [_kept(_odds(logits, peak), keep), peak, rows.sum(_odds(logits, peak))]


def _go_on(
    parts: _Parts, old_peak: Expr, total: Expr, scores: Expr, scale: Expr, *others: Expr
) -> list[Expr]:
    logits, keep = _logits(parts, scores, scale, others)
    peak = scalar.maximum(old_peak, rows.max(logits))
    odds, fade = _odds(logits, peak), _odds(old_peak, peak)
    return [_kept(odds, keep), peak, total * fade + rows.sum(odds), fade]


def _faded(mixed: Expr, fade: Expr) -> list[Expr]:
    return [mixed * fade]


def _finish(mixed: Expr, total: Expr, boost: Expr) -> list[Expr]:
    return [mixed * (_share(total) * boost)] * 2


def _prepare(grad: Expr, out: Expr) -> list[Expr]:
    return [grad, rows.sum(grad * out)]


def _gradient(parts: _Parts, *operands: Expr) -> list[Expr]:
    """The weights that met the values, and the gradient of the scores."""
    peak, total, average, boost, pull, scores, scale = operands[:7]
    logits, keep = _logits(parts, scores, scale, operands[7:])
    weights = _odds(logits, peak) * _share(total)
    return [_kept(weights * boost, keep), weights * (_kept(pull * boost, keep) - average) * scale]


class _Keys(NamedTuple):
    """A block of keys, or a run of them."""

    start: int
    length: int
    step: int = 0
    turns: int = 1


class _Attention:
    """What both directions share. Blocks are `[head, position, ...]` for one head of keys."""

    def __init__(self, name: str, specs: tuple[Spec | None, ...], settings: Settings) -> None:
        query, key, value, mask, keep = specs
        assert query and key and value
        self.settings, self.wide = settings, dtypes.in_registers(query.dtype)
        self.batch, self.heads = query.shape[:-3], query.shape[-3]
        self.group = self.heads // key.shape[-3]
        self.pipeline = Pipeline(name, key.shape[:-2])
        self.query = self.per_query(query)
        self.key, self.value = self.per_key(key), self.per_key(value)
        self.queries, self.keys = self.query.shape[1], self.key.shape[0]
        whole = (self.queries, self.keys)
        self.given = [self.per_query(x, whole) for x in (mask, keep) if x is not None]
        self.has = mask is not None, keep is not None
        self.height, self.width = min(self.queries, QUERIES), min(self.keys, KEYS + QUERIES)

    def per_query(self, spec: Spec, shape: tuple[int, ...] = (), is_written: bool = False) -> Block:
        shape = shape or spec.shape[len(self.batch) + 1 :]
        strides = spec.strides_over((*self.batch, self.heads, *shape))
        at = len(self.batch)
        grouped = (*strides[:at], strides[at] * self.group, *strides[at:])
        return self.pipeline.operand(spec.dtype, (self.group, *shape), grouped, is_written)

    def per_key(self, spec: Spec, is_written: bool = False) -> Block:
        return self.pipeline.operand(spec.dtype, spec.shape[-2:], spec.strides, is_written)

    def room(self, *shape: int) -> Block:
        return self.pipeline.scratch(self.wide, *shape)

    def widened(self, block: Block, room: Block) -> Block:
        if block.dtype is self.wide:
            return block
        room = room.part(0, 0, block.shape[0])
        self.pipeline.copy(block, room)
        return room

    def seen(self, stop: int) -> int:
        """How many keys the queries before `stop` may see."""
        first = self.settings.first
        return self.keys if first is None else min(self.keys, first + stop)

    def key_blocks(self, top: int, height: int) -> Iterator[_Keys]:
        """The last block, which alone may reach into the future, and then all those before it."""
        whole = (self.seen(top + 1) - 1) // KEYS
        yield _Keys(whole * KEYS, self.seen(top + height) - whole * KEYS)
        if whole:
            yield _Keys(0, KEYS, KEYS, whole)

    def masks(self, head: int, top: int, height: int, keys: _Keys) -> tuple[_Parts, list[Block]]:
        first = self.settings.first
        blocks = [x.at(0, head).part(0, top, height).part(1, *keys[:3]) for x in self.given]
        has_lead = first is not None and not keys.step
        if first is not None and has_lead:  # How far each key is ahead of each query.
            blocks.append(counter((height, keys.length), (-1, 1), keys.start - first - top))
        return _Parts(*self.has, has_lead), blocks


@plan_cache
def forward(
    inputs: tuple[Spec | None, ...], outputs: tuple[Spec, ...], settings: Settings
) -> Launch:
    """From query, key, value, mask and dropout's choice: the result.

    For a backward pass, further outputs are an unrounded copy of it, the peaks and the totals.
    """
    own = _Attention("attention", inputs, settings)
    pipeline, depth, features = own.pipeline, own.key.shape[1], own.value.shape[1]
    results = [own.per_query(spec, is_written=True) for spec in outputs]
    # A few queries from each head of a group are one block, so that its keys are read only once.
    # Not before a backward pass, whose scores must round as these do.
    if own.queries == 1 < own.group <= QUERIES and settings.first is None and len(results) == 1:
        own.query, *blocks = (_heads_as_queries(x) for x in (own.query, *results, *own.given))
        results, own.given = blocks[: len(results)], blocks[len(results) :]
        own.group, own.queries, own.height = 1, own.group, own.group
    all_scores, all_mixed = own.room(own.height, own.width), own.room(own.height, features)
    per_row = [own.room(own.height) for _ in range(3)]
    rooms = own.room(own.height, depth), own.room(own.width, depth), own.room(own.width, features)
    for head in range(own.group):
        for top in range(0, own.queries, QUERIES):
            height = min(QUERIES, own.queries - top)
            mixed, *statistics, fade = (x.part(0, 0, height) for x in (all_mixed, *per_row))
            found = [each.at(0, head).part(0, top, height) for each in results]
            peak, total = found[2:] or statistics
            pipeline.task()
            query = own.widened(own.query.at(0, head).part(0, top, height), rooms[0])
            for keys in own.key_blocks(top, height):
                scores = all_scores.part(0, 0, height).part(1, 0, keys.length)
                parts, masks = own.masks(head, top, height, keys)
                operands: list[Block | float] = [scores, settings.scale, *masks]
                with pipeline.repeat(keys.turns):
                    key = own.widened(own.key.part(0, *keys[:3]), rooms[1])
                    pipeline.product(query, key.T, scores)
                    if keys.step:
                        updated = [scores, peak, total, fade]
                        pipeline.loop(_go_on, [peak, total, *operands], updated, parts)
                        pipeline.loop(_faded, [mixed, fade], [mixed])
                    else:
                        pipeline.loop(_start, operands, [scores, peak, total], parts)
                    value = own.widened(own.value.part(0, *keys[:3]), rooms[2])
                    pipeline.product(scores, value, mixed, accumulates=bool(keys.step))
            pipeline.loop(_finish, [mixed, total, settings.boost], found[:2])
    return pipeline.launch()


def _heads_as_queries(block: Block) -> Block:
    return block.permute(1, 0, *range(2, len(block.shape)))


@plan_cache
def backward(
    inputs: tuple[Spec | None, ...],
    known: tuple[Spec, ...],
    outputs: tuple[Spec, ...],
    settings: Settings,
) -> Launch:
    """From the inputs, the result's gradient and what `forward` kept: three unrounded gradients."""
    own = _Attention("attention_backward", inputs, settings)
    pipeline, depth, features = own.pipeline, own.key.shape[1], own.value.shape[1]
    given = [own.per_query(spec) for spec in known]
    to_queries = own.per_query(outputs[0], is_written=True)
    to_keys, to_values = own.per_key(outputs[1], True), own.per_key(outputs[2], True)
    tiles = own.room(own.height, own.width), own.room(own.height, own.width)
    all_grads, averages = own.room(own.height, features), own.room(own.height)
    rooms = own.room(own.height, depth), own.room(own.width, depth), own.room(own.width, features)
    pipeline.task()  # Only one, since all the queries add to the same keys and values.
    if unseen := own.keys - own.seen(own.queries):
        for each in (to_keys, to_values):
            pipeline.copy(0.0, each.part(0, own.keys - unseen, unseen))
    is_begun = False  # The last queries see the most keys, so they start all the sums.
    for head in range(own.group):
        for top in reversed(range(0, own.queries, QUERIES)):
            height = min(QUERIES, own.queries - top)
            query, to_query, arrived, out, peak, total = (
                each.at(0, head).part(0, top, height) for each in (own.query, to_queries, *given)
            )
            query = own.widened(query, rooms[0])
            grad, average = all_grads.part(0, 0, height), averages.part(0, 0, height)
            pipeline.loop(_prepare, [arrived, out], [grad, average])
            for keys in own.key_blocks(top, height):
                scores, pull = (x.part(0, 0, height).part(1, 0, keys.length) for x in tiles)
                parts, masks = own.masks(head, top, height, keys)
                operands = peak, total, average, settings.boost, pull, scores, settings.scale
                with pipeline.repeat(keys.turns):
                    key = own.widened(own.key.part(0, *keys[:3]), rooms[1])
                    value = own.widened(own.value.part(0, *keys[:3]), rooms[2])
                    pipeline.product(query, key.T, scores)
                    pipeline.product(grad, value.T, pull)
                    pipeline.loop(_gradient, [*operands, *masks], [scores, pull], parts)
                    pipeline.product(scores.T, grad, to_values.part(0, *keys[:3]), is_begun)
                    pipeline.product(pull.T, query, to_keys.part(0, *keys[:3]), is_begun)
                    pipeline.product(pull, key, to_query, accumulates=bool(keys.step))
            is_begun = True
    return pipeline.launch()
