"""Runs an operation with librankd's own arguments, and compares every byte in and near its arrays.

The package cannot ask for every mix of outputs, or say where an array lies, so this goes below it.
Each case draws its arrays' places and alignments, and whether its lengths come from `length_from`.
"""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from daemons import Daemon
from model import KIND, STYLES, Array, Kind, offsets_of

import rankd
from rankd import Status
from rankd._args import LAYOUT_ROWS, LAYOUT_SEGMENTS
from rankd._daemon_call import DaemonCall
from rankd._library import ENGINES, Options

T = TypeVar("T")

BOUNDARIES = [1 << power for power in range(4, 17)]
VALUE_WIDTHS = (1, 2, 4, 8, 16)
_PLACES = ("inline", "shared", "resident")
_POISON, _GUARD_BYTES = 0xA5, 256
_TIMEOUT_US = 20_000_000
_FAILURES_SHOWN = 12


@dataclass
class Out:
    """What an output must begin with, and how many items it has room for if that is more."""

    expected: Array
    room: int = 0
    first: int = 0  # how many items are left unwritten before it


@dataclass
class _Placed:
    field: str
    content: Array  # an item for each index of its first axis
    first: int
    is_output: bool
    place: str
    start: int  # the rest are in bytes, in that place's arena
    end: int

    @property
    def item_bytes(self) -> int:
        return int(self.content.itemsize * math.prod(self.content.shape[1:]))

    @property
    def span(self) -> slice:
        start = self.start + self.first * self.item_bytes
        return slice(start, start + self.content.nbytes)


def _bytes(x: Array) -> Array:
    return np.ascontiguousarray(x).reshape(-1).view(np.uint8)


def count(number: int) -> Out:
    return Out(np.array([number], np.int64))


class Rig:
    """Runs a test's cases, and goes on after one fails. Its fixture then calls `verdict`."""

    def __init__(
        self, daemon: Daemon, client: rankd.Client, engine: Any, random: np.random.Generator
    ) -> None:
        self.engine, self.random = engine, random
        self.is_large = engine == "cuda" or os.environ.get("RANKD_TEST_SCALE") == "large"
        self._daemon, self._client = daemon, client
        self._images: dict[str, Array] = {}
        self._cases = 0
        self._failures: list[str] = []

    # Drawing cases

    def pick(self, choices: Sequence[T]) -> T:
        return choices[int(self.random.integers(len(choices)))]

    def chance(self, probability: float = 0.5) -> bool:
        return self.random.random() < probability

    def some(self, outputs: dict[str, Out]) -> dict[str, Out]:
        """All of them, or any mix."""
        if self.chance(0.4):
            return outputs
        sure = self.pick(list(outputs))
        return {field: out for field, out in outputs.items() if field == sure or self.chance()}

    def index_kind(self) -> Kind:
        return KIND[self.pick(["i32", "i64"])]

    def keys(self, kind: Kind, length: int, styles: Sequence[str] = STYLES) -> Array:
        return kind.draw(self.random, length, self.pick(styles))

    def items(self, length: int, width: int) -> Array:
        words = self.random.integers(0, 2**64, -(-length * width // 8), np.uint64)
        return words.view(np.uint8)[: length * width].reshape(length, width)

    def lengths(self, longest: int = 2_000_000) -> list[int]:
        """Lengths near each likely tile size. The CPU's kernels have few tiles, so need few."""
        near = [boundary + step for boundary in BOUNDARIES for step in (-1, 0, 1)]
        if not self.is_large:
            return [0, 1, 2, *(self.pick(near[:21]) for _ in range(4)), self.pick(near[21:36])]
        odd = self.random.integers(2, [30, 300, 3000, 10_000, 20_000, 50_000, 150_000]).tolist()
        longer = [int(self.random.integers(longest // 2, longest))] if longest else []
        return [0, 1, 2, 3, *near, *odd, *longer]

    def division(self, length: int, empties: bool = True) -> Array:
        """The offsets of rows that are all short, all near a boundary, or of every size."""
        random = self.random
        shape = self.pick(["ones", "short", "medium", "boundaries", "mixed", "mixed", "lopsided"])
        if shape == "ones":
            lengths = np.ones(length, np.int64)
        elif shape in ("short", "medium"):
            most = self.pick([3, 8, 40] if shape == "short" else [200, 1500, 10_000])
            lengths = random.integers(0, most, 3 * length // most + 1)
        elif shape == "boundaries":
            fitting = [size for size in BOUNDARIES if size <= max(16, length // 3)]
            rows = len(fitting) * length // fitting[-1] + 1
            lengths = random.choice(fitting, rows) + random.integers(-1, 2, rows) * self.chance()
        elif shape == "mixed":
            lengths = (min(length + 2, 600_000) ** random.random(4000) ** 3).astype(np.int64)
            lengths -= random.integers(0, 2, len(lengths))
        else:
            lengths = random.integers(0, 4, min(length // 4, 5000) + 1)
            lengths[random.integers(len(lengths))] = length - length // 4
        edges = offsets_of(lengths)
        edges = np.append(edges[edges < length], length)
        if not empties:
            return edges[np.append(True, np.diff(edges) > 0)]
        if self.chance(0.3):  # stretches of empty rows, at the ends too
            at = [0, len(edges) - 1, int(random.integers(len(edges)))]
            repeats = np.ones(len(edges), np.int64)
            repeats[at] = random.choice([1, 2, 40, 5000], 3)
            edges = np.repeat(edges, repeats)
        return edges

    def runs(self, kind: Kind, length: int) -> Array:
        """Keys in runs, within which zeros and NaNs differ in their bits."""
        lengths = np.diff(self.division(length, empties=False))
        keys = np.repeat(self.keys(kind, len(lengths), ["any", "any", "few", "finite"]), lengths)
        if kind.infinity:
            size, noise = keys & (kind.sign - 1), self.keys(kind, length, ["any"])
            keys[size == 0] = noise[size == 0] & kind.sign
            keys[size > kind.infinity] |= noise[size > kind.infinity]
        return keys

    def row_shapes(self, total: int = 300_000) -> list[tuple[int, int]]:
        """Rows and their length."""
        if not self.is_large:
            return [(0, 5), (3, 0), (self.pick([2, 70]), self.pick([1, 7, 33])), (3, 1025)]
        lengths = [1, 2, 3, 5, 8, 100, 1000, 5000, 50_000]
        lengths += [boundary + self.pick([-1, 0, 0, 1]) for boundary in BOUNDARIES]
        totals = [total // 30, total // 30, total // 5, total]
        return [(0, 5), (3, 0), *((self.pick(totals) // n + 2, n) for n in lengths)]

    # Running them

    def check(
        self, note: str, args: Any, inputs: dict[str, Array], outputs: dict[str, Out]
    ) -> None:
        placed, note = self._place(note, args, inputs, outputs)
        error = self._run(note, args, placed)
        problems = [str(error)] if error else filter(None, map(self._compare, placed))
        self._note(note, problems)

    def refuses(
        self, note: str, cause: str, args: Any, inputs: dict[str, Array], outputs: dict[str, Out]
    ) -> None:
        """The outputs are then unspecified, but nothing around them may change."""
        placed, note = self._place(note, args, inputs, outputs)
        error = self._run(note, args, placed)
        if (
            not error
            or error.status != Status.INVALID_ARGUMENT
            or not error.cause.startswith(cause)
        ):
            return self._note(note, [f"{error or 'success'}, in place of {cause!r}"])
        for array in placed:
            if array.is_output:
                array.first = 0
                array.content = self._images[array.place][array.start : array.end]
        self._note(note, filter(None, map(self._compare, placed)))

    def verdict(self) -> None:
        """Raises if any case failed, or if there was none."""
        __tracebackhide__ = True
        assert self._cases, "there was no case"
        if failures := self._failures:
            hidden = [re.split(r" \[", line)[0] for line in failures[_FAILURES_SHOWN:]]
            lines = [f"{len(failures)} of {self._cases} cases failed on {self.engine}:"]
            raise AssertionError("\n".join(lines + failures[:_FAILURES_SHOWN] + hidden[:30]))

    def _note(self, note: str, problems: Iterable[str]) -> None:
        self._cases += 1
        if text := "".join(f"\n    {problem}" for problem in problems):
            self._failures.append(note + text)

    def _place(
        self, note: str, args: Any, inputs: dict[str, Array], outputs: dict[str, Out]
    ) -> tuple[list[_Placed], str]:
        shape = f"length={args.length}"
        if "offsets" in inputs:
            args.layout, args.rows = LAYOUT_SEGMENTS, len(inputs["offsets"]) - 1
        if args.layout:
            shape += f" {'rows' if args.layout == LAYOUT_ROWS else 'segments'}={args.rows}"
        if hasattr(args, "other_length"):
            shape += f" other_length={args.other_length}"
        arrays = {field: Out(x) for field, x in inputs.items()}
        slack, widest = 0, max(x[:1].nbytes for x in inputs.values())
        for name in ("length", "other_length"):
            if not args.layout and hasattr(args, f"{name}_from") and self.chance(0.2):
                more = self.pick([0, 1, 5000 if 0 < widest < 200 else 2])
                arrays[f"{name}_from"] = count(getattr(args, name))
                setattr(args, name, getattr(args, name) + more)
                slack += more
                shape += f" {name}_from(limit +{more})"

        where = self.pick([*_PLACES, "resident", "resident", "mixed"])
        is_skewed = self.chance()
        ends, placed = dict.fromkeys(_PLACES, 0), []
        for field, out in (arrays | outputs).items():
            # The client has to read the offsets to deliver an inline output.
            mix = _PLACES[:2] if field == "offsets" else _PLACES
            place = self.pick(mix) if where == "mixed" else where
            array = _Placed(field, out.expected, out.first, field in outputs, place, 0, 0)
            unit = min(array.item_bytes, 8) if "values" in field else out.expected.itemsize
            skew = unit * int(self.random.integers(16)) * is_skewed
            room = max(out.room, out.first + len(out.expected)) + slack
            array.start = -(-ends[place] // 256) * 256 + _GUARD_BYTES + skew
            array.end = array.start + room * array.item_bytes
            ends[place] = array.end + _GUARD_BYTES
            placed.append(array)
        self._ends = {place: end for place, end in ends.items() if end}
        places = (f"{a.field}:{a.place[0]}+{a.start % 256}" for a in placed)
        name = type(args).__name__.removesuffix("Args")
        return placed, f"{name} {note} {shape} [{where} {' '.join(places)}]"

    def _prepare(self, place: str, size: int) -> int:
        """Poisons the host's image of an arena, and returns the arena's address."""
        if place not in self._images or len(self._images[place]) < size:
            room = max(2 * size, 1 << 20)
            make = self._client.empty if place == "shared" else np.empty
            self._images[place] = make(room, np.uint8)
            if place == "resident":
                self._resident = self._client.resident_zeros(room, np.uint8, engine=self.engine)
        self._images[place][:size] = _POISON
        if place == "resident":
            return int(self._resident._region().address)
        return int(self._images[place].ctypes.data)

    def _run(self, note: str, args: Any, placed: list[_Placed]) -> rankd.Error | None:
        addresses = {place: self._prepare(place, end) for place, end in self._ends.items()}
        for array in placed:
            setattr(args, array.field.replace(".", "_"), addresses[array.place] + array.start)
            if not array.is_output:
                self._images[array.place][array.span] = _bytes(array.content)
        far = self._ends.get("resident", 0)
        options = Options(ENGINES.index(self.engine), _TIMEOUT_US)
        try:
            if far:
                self._resident[:far] = self._images["resident"][:far]
            try:
                with DaemonCall(self._client._connection, None, options) as call:
                    call.run(args)
            except rankd.Error as error:
                if error.retryable:
                    raise
                refusal: rankd.Error | None = error
            else:
                refusal = None
            if far:
                self._resident[:far].download(self._images["resident"][:far])
            return refusal
        except rankd.Error as error:  # the daemon has died or hung, so restart it for later tests
            self._failures.insert(0, f"{note}\n    {error}\n{self._daemon.log.read_text()[-600:]}")
            self._cases += 1
            self._daemon.kill()
            self._daemon.start()
            raise

    def _compare(self, array: _Placed) -> str:
        image, span, item = self._images[array.place], array.span, array.item_bytes
        found, expected = image[span], _bytes(array.content)
        if not np.array_equal(found, expected):
            found, expected = found.reshape(-1, item), expected.reshape(-1, item)
            wrong = np.flatnonzero((found != expected).any(axis=1))
            order = -1 if array.content.ndim == 1 else 1  # a number, or bytes

            def show(items: Array) -> str:
                return " ".join(x[:24][::order].tobytes().hex() for x in items[wrong[:3]])

            return (
                f"{array.field}{'' if array.is_output else ', an input,'} differs at {len(wrong)} "
                f"of {len(found)} positions, first {wrong[:6].tolist()}, last {wrong[-1]}: "
                f"found {show(found)}, expected {show(expected)} (a5 is unwritten)"
            )
        for start, end in (
            (array.start - _GUARD_BYTES, span.start),
            (span.stop, array.end + _GUARD_BYTES),
        ):
            if (touched := image[start:end] != _POISON).any():
                position = (start + int(touched.argmax()) - array.start) // item
                return f"{array.field} is written at {position}, outside its {len(array.content)}"
        return ""
