"""The sort, gather and reduce of columns on each engine, against a model in NumPy."""

import numpy as np
import pytest
from model import KIND, scan
from rig import Out, count
from tables import TYPES, SortArgs, draw_column, pack_bits

from rankd._args import GatherColumnArgs, ReduceColumnArgs

TEXTS = ("binary", "large_binary")


def sort_case(rig, columns):
    """The arguments, their inputs, and each key's ranks."""
    args, described, inputs, ranks = SortArgs(length=len(columns[0].picks)), [], {}, []
    for number, column in enumerate(columns):
        buffers, options = column.buffers(), (rig.chance(), rig.chance())
        described.append((column.numbers(buffers), *options))
        inputs |= {f"key{number}_{name}": x for name, x in buffers.items()}
        ranks.append(column.ranks(*options))
    args.describe(described)
    return args, inputs, np.array(ranks)


def indexed_case(rig, kind, column, indices):
    buffers, index = column.buffers(), rig.index_kind()
    args = kind(length=len(indices), other_length=len(column.picks), index_type=index.code)
    for name, number in column.numbers(buffers).items():
        setattr(args, f"column_{name}", number)
    inputs = {f"column_{name}": x for name, x in buffers.items()}
    return args, inputs | {"indices": indices.astype(index.bits)}


def lengths(rig):
    every = rig.lengths(300_000)
    return every[:4] + every[4:][::-3]


@pytest.mark.parametrize("first", TYPES)
@pytest.mark.parametrize("more", [0, 1, 11])
def test_rows_sort_by_their_keys_and_keep_the_order_of_ties(rig, first, more):
    for rows in lengths(rig):
        others = more if rows < 20_000 else min(more, 2)
        columns = [
            draw_column(rig, rows, (first,)),
            *(draw_column(rig, rows) for _ in range(others)),
        ]
        (args, inputs, ranks), index = sort_case(rig, columns), rig.index_kind()
        order, args.index_type = np.lexsort(ranks[::-1]), index.code
        if rig.chance(0.3):
            args.limit = rig.pick([1, 2, rows // 3 + 1, rows + 1])
            outputs = {"out_indices": Out(order[: args.limit].astype(index.bits))}
        else:
            args.group_keys = rig.pick([0, 1, len(columns)])
            keys = ranks[: args.group_keys or None, order]
            heads = np.flatnonzero(np.diff(keys, prepend=keys[:, :1] - 1).any(axis=0))
            outputs = {
                "out_indices": Out(order.astype(index.bits)),
                "out_offsets": Out(np.append(heads, rows), rows + 1),
                "out_count": count(len(heads)),
            }
        note = f"{[column.type for column in columns]} limit={args.limit}"
        rig.check(note, args, inputs, rig.some(outputs))


@pytest.mark.parametrize("kind", TYPES)
def test_a_gathered_column_has_the_rows_that_were_named(rig, kind):
    for length in lengths(rig):
        rows = rig.pick([length + 1, 3 * length + 1, length // 8 + 1])
        column, indices = draw_column(rig, rows, (kind,)), rig.random.integers(0, rows, length)
        args, inputs = indexed_case(rig, GatherColumnArgs, column, indices)
        outputs = {f"out_{name}": Out(x) for name, x in column.take(indices).buffers().items()}
        if column.has_offsets:
            values = outputs["out_values"]
            args.out_values_bytes = values.room = len(values.expected) + rig.pick([0, 1, 3000])
        rig.check(kind, args, inputs, rig.some(outputs))


def reduced(column, indices, offsets):
    taken, starts = column.take(indices[offsets[0] :]), offsets[:-1] - offsets[0]
    kind, counts = column.kind, np.add.reduceat(taken.present.astype(np.int64), starts)
    found = {"out_counts": counts}
    if kind and kind.infinity:
        with np.errstate(all="ignore"):
            values = np.where(taken.present, kind.numbers(taken.pool)[taken.picks].astype("f8"), 0)
        found["out_sums"] = scan(KIND["f64"], "sum", values.view("u8"), offsets - offsets[0])[
            offsets[1:] - offsets[0] - 1
        ]
    elif kind or (column.type == "decimal" and column.pool.shape[1] == 16):
        sums = np.add.reduceat(np.where(taken.present, taken.objects()[taken.picks], 0), starts)
        if any(not -(2**127) <= total < 2**127 for total in sums):
            return None
        exact = b"".join(int(total).to_bytes(16, "little", signed=True) for total in sums)
        found["out_sums"] = np.frombuffer(exact, np.uint64).reshape(-1, 2)
    if kind:
        ranks = kind.ranks(taken.pool)[taken.picks]
        for name, pick, worst in (
            ("mins", np.minimum, ranks.max()),
            ("maxes", np.maximum, ranks.min()),
        ):
            best = kind.key_of(pick.reduceat(np.where(taken.present, ranks, worst), starts))
            found[f"out_{name}"] = np.where(counts, best, 0).astype(kind.bits)
    return {name: Out(x) for name, x in found.items()}


@pytest.mark.parametrize("kind", ["number"] * 4 + ["decimal", "binary"])
def test_each_group_gets_its_sum_extremes_and_count(rig, kind):
    for length in lengths(rig)[1:]:
        rows, margin = rig.pick([1, length, 2 * length]), rig.pick([0, 0, 21])
        column = draw_column(rig, rows, (kind,))
        indices = rig.random.integers(0, rows, margin + length)
        offsets = margin + rig.division(length, empties=False)
        args, inputs = indexed_case(rig, ReduceColumnArgs, column, indices)
        inputs["offsets"], note = offsets, f"{kind} {column.kind}"
        if outputs := reduced(column, indices, offsets):
            rig.check(note, args, inputs, rig.some(outputs))
        else:
            sums = {"out_sums": Out(np.zeros((0, 2), np.uint64), len(offsets) - 1)}
            rig.refuses(note, "the sum of group", args, inputs, sums)


@pytest.mark.parametrize("kind", TYPES)
def test_the_first_index_that_is_outside_is_named(rig, kind):
    for length in lengths(rig)[1:]:
        column, indices = draw_column(rig, 300, (kind,)), rig.random.integers(0, 300, length)
        wrong = rig.random.integers(0, length, 3)
        indices[wrong] = rig.pick([-1, 300, 2**31 - 1])
        cause = f"indices[{wrong.min()}] is outside the column's 300 rows"
        args, inputs = indexed_case(rig, GatherColumnArgs, column, indices)
        room = column.take(indices % 300).buffers()
        args.out_values_bytes = room["values"].nbytes + 1
        outputs = {f"out_{name}": Out(x[:0], len(x) + 1) for name, x in room.items()}
        rig.refuses(kind, cause, args, inputs, rig.some(outputs))
        args, inputs = indexed_case(rig, ReduceColumnArgs, column, indices)
        inputs["offsets"] = np.array([0, length])
        rig.refuses(kind, cause, args, inputs, {"out_counts": count(0)})


def test_the_first_offset_that_is_out_of_place_is_named(rig):
    for rows in lengths(rig)[1:]:
        columns = [draw_column(rig, rows), draw_column(rig, rows, TEXTS)]
        args, inputs, _ = sort_case(rig, columns)
        offsets, wrong = inputs["key1_offsets"], rig.random.integers(1, rows + 1, 2)
        offsets[wrong] = rig.pick([-1, offsets[-1] + 1, 2**31 - 1])
        cause = f"the offsets of row {wrong.min() - 1} of "
        outputs = {"out_indices": Out(np.zeros(0, np.int64), rows)}
        rig.refuses("sort", cause + "keys[1].column", args, inputs, outputs)
        args, inputs = indexed_case(rig, GatherColumnArgs, columns[1], np.arange(rows)[::-1])
        inputs["column_offsets"], args.out_values_bytes = offsets, 100
        outputs = {"out_values": Out(np.zeros(0, np.uint8), 100)}
        rig.refuses("gather", cause + "the column", args, inputs, outputs)


def test_strings_that_do_not_fit_their_output_are_refused(rig):
    for rows in lengths(rig)[1:]:
        column = draw_column(rig, rows, TEXTS)
        column.pool = [text + b"!!" for text in column.pool]
        args, inputs = indexed_case(rig, GatherColumnArgs, column, np.arange(rows))
        args.out_values_bytes = len(inputs["column_values"]) - 1
        outputs = {"out_values": Out(np.zeros(0, np.uint8), args.out_values_bytes)}
        outputs["out_validity"] = Out(pack_bits(column.present))
        rig.refuses("", "the gathered values do not fit", args, inputs, outputs)
