"""Random columns in Arrow's buffers, and their order by plain comparisons of Python objects."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from model import KINDS, Array, Kind, offsets_of
from rig import Rig

from rankd._args import COLUMN_TYPES, SortColumnsArgs

TYPES = ("number", "boolean", "decimal", "fixed_binary", "binary", "large_binary")


def pack_bits(flags: Array, first_bit: int = 0) -> Array:
    return np.packbits(np.append(np.ones(first_bit, bool), flags), bitorder="little")


@dataclass
class Column:
    """Row r holds pool[picks[r]], which keeps the model quick on long columns."""

    type: str
    kind: Kind | None
    pool: Any  # bits of numbers, flags, rows of bytes, or a list of strings
    picks: Array
    valid: Array | None
    first_bit: int = 0

    @property
    def has_offsets(self) -> bool:
        return self.type in ("binary", "large_binary")

    @property
    def present(self) -> Array:
        return np.ones(len(self.picks), bool) if self.valid is None else self.valid

    def take(self, rows: Array) -> Column:
        return Column(self.type, self.kind, self.pool, self.picks[rows], self.present[rows])

    def buffers(self) -> dict[str, Array]:
        found = {} if self.valid is None else {"validity": pack_bits(self.valid, self.first_bit)}
        if self.type == "boolean":
            return found | {"values": pack_bits(self.pool[self.picks], self.first_bit)}
        if not self.has_offsets:
            return found | {"values": self.pool[self.picks]}
        offsets = offsets_of(np.array(list(map(len, self.pool)))[self.picks])
        text = b"".join(map(self.pool.__getitem__, self.picks.tolist()))
        found["offsets"] = offsets.astype("i4" if self.type == "binary" else "i8")
        return found | {"values": np.frombuffer(text, np.uint8)}

    def numbers(self, buffers: dict[str, Array]) -> dict[str, int]:
        """The members of rankd_column that are no arrays."""
        return {
            "type": COLUMN_TYPES.index(self.type),
            "dtype": self.kind.code if self.kind else 0,
            "item_bytes": self.pool.shape[1] if self.type in ("decimal", "fixed_binary") else 0,
            "first_bit": self.first_bit,
            "values_bytes": buffers["values"].nbytes if self.has_offsets else 0,
        }

    def objects(self) -> Array:
        """For each entry of the pool, a Python object that compares as it does."""
        if self.type == "decimal":
            found = [int.from_bytes(item.tobytes(), "little", signed=True) for item in self.pool]
        elif self.type == "fixed_binary":
            found = [item.tobytes() for item in self.pool]
        else:
            found = self.kind.ranks(self.pool).tolist() if self.kind else list(self.pool)
        return np.array(found, object)

    def ranks(self, descending: bool, nulls_first: bool) -> Array:
        ranks = np.unique(self.objects(), return_inverse=True)[1][self.picks] + 1
        null = -(2**62) if nulls_first else 2**62
        return np.where(self.present, -ranks if descending else ranks, null)


def _strings(rig: Rig, count: int, longest: int) -> list[bytes]:
    """They share prefixes of many lengths, and some differ only by zeros at their ends."""
    letters = np.array(rig.pick([[0, 97], [0, 1, 127, 128, 255], range(256)]), np.uint8)
    stems = [rig.random.choice(letters, longest).tobytes() for _ in range(rig.pick([1, 3]))]
    fewest = rig.pick([0, 0, longest - 1, longest])
    cuts, tails = rig.random.integers([[fewest], [0]], [[longest + 1], [9]], (2, count))
    ends = rig.random.choice(letters, (count, 8))
    return [
        stems[i % len(stems)][:cut] + ends[i, :tail].tobytes()
        for i, (cut, tail) in enumerate(zip(cuts, tails, strict=True))
    ]


def draw_column(rig: Rig, rows: int, types: tuple[str, ...] = TYPES) -> Column:
    name, count = rig.pick(types), min(rig.pick([1, 2, 30, rows // 3, 2 * rows]), 20_000) + 1
    kind = rig.pick(KINDS) if name == "number" else None
    pool: Any
    if kind:
        pool = rig.keys(kind, count)
    elif name == "boolean":
        pool = rig.random.random(count) < 0.5
    elif name in ("decimal", "fixed_binary"):
        width = rig.pick([16, 16, 32] if name == "decimal" else [1, 3, 6, 7, 16, 70])
        pool = rig.items(count, width).copy()
        pool[:, rig.pick([1, 8, 12, width]) :] = rig.random.choice([0, 255], (count, 1))
    else:
        longest = min(rig.pick([1, 5, 14, 70, 300, 100_000]), 4_000_000 // (rows + count) + 1)
        pool = _strings(rig, count, longest)
    valid = rig.random.random(rows) < rig.pick([0, 0.5, 0.9, 1]) if rig.chance(0.4) else None
    picks = rig.random.integers(0, count, rows)
    return Column(name, kind, pool, picks, valid, int(rig.random.integers(8)))


class SortArgs(SortColumnsArgs):  # type: ignore[misc]
    """Lets the rig set a key's array by a name such as key0_values."""

    def describe(self, keys: list[tuple[dict[str, int], bool, bool]]) -> None:
        self.__dict__["described"] = keys

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("key") and "_" in name:
            number, member = name.removeprefix("key").split("_")
            described = self.__dict__["described"]
            described[int(number)][0][member] = value
            name = "keys"
            value = [
                (
                    *list(column.values())[:5],
                    *map(column.get, ("values", "offsets", "validity")),
                    *rest,
                )
                for column, *rest in described
            ]
        super().__setattr__(name, value)
