"""rankctl on structured arrays, against numpy.lexsort."""

import csv
import shlex
import unittest
from pathlib import Path

import numpy as np
from test_rankctl import CODES, Case, npy_bytes, setUpModule  # noqa: F401

POINT = [("x", "<i2"), ("y", ">f4")]
EVERYTHING = [
    *((code, code) for code in CODES),
    ("flag", "?"),
    ("tag", "S3"),
    (("a title", "name"), "U2"),
    ("big", ">i4"),
    ("wide", ">U2"),
    ("when", "M8[s]"),
    ("lag", ">m8[ms]"),
    ("grid", "u1", (2, 2)),
    ("at", POINT),
    ("path", POINT, (2,)),
    ("wave", "c8"),
    ("blob", "V3"),
    ("nothing", "f4", (0,)),
]
SHOP = np.array(
    [(b"pear", 2.5, 7), (b"fig", 9, 1), (b"kiwi", 2.5, 3), (b"date", 9, 1)],
    [("name", "S4"), ("price", "f4"), ("left", "u1")],
)


def columns(x, dimensions):
    """The plain arrays that a field is compared by, in order."""
    if x.ndim > dimensions:
        parts = np.moveaxis(x, dimensions, 0)
    elif x.dtype.names:
        parts = [x[name] for name in x.dtype.names]
    else:
        return [x]
    return [column for part in parts for column in columns(part, dimensions)]


def lexsort(x, by):
    """`by` is such as "-a,b.c". Ranks stand for the keys, so that any type can be negated."""
    keys = []
    for term in by.split(","):
        field = x
        for name in term.lstrip("-").split("."):
            field = field[name]
        for column in columns(field, x.ndim):
            native = column.astype(column.dtype.newbyteorder("="))
            ranks = np.searchsorted(np.sort(native, None), native)
            keys.append(-ranks if term[0] == "-" else ranks)
    return np.lexsort(keys[::-1])


class Records(Case):
    def records(self, dtype, shape, values=5):
        """Random bytes, padding included, with few values in each field."""
        dtype = np.dtype(dtype)
        x = np.frombuffer(bytearray(self.random.bytes(np.prod(shape) * dtype.itemsize)), dtype)
        for name in dtype.names:
            pool, kind = x[name][:values].copy(), dtype[name].kind
            if kind in "UbMm":
                special = {"U": ["", "é", "b", "ab", "字"], "b": [0, 1]}.get(kind, ["NaT", -1, 0])
                pool = np.array(special, dtype[name])
            elif kind == "f" and pool.ndim == 1:
                pool[:3] = np.nan, 0.0, -0.0
            x[name] = pool[self.random.integers(len(pool), size=len(x))]
        return x.reshape(shape)

    def assert_ranked(self, line, x, order):
        """NumPy's own indexing does not keep the padding."""
        self.rankctl(f"{line} -o out.npy --indices order.npy")
        self.assert_holds("order.npy", order)
        found, opaque = np.load("out.npy", max_header_size=1 << 20), f"V{x.itemsize}"
        self.assertEqual((found.dtype, found.shape), (x.dtype, order.shape))
        expected = np.take_along_axis(x.view(opaque), order, -1)
        self.assertEqual(found.view(opaque).tobytes(), expected.tobytes())


class Answers(Records):
    def test_every_kind_of_field_is_a_key_and_every_byte_is_kept(self):
        for align in (False, True):
            x = self.records(np.dtype(EVERYTHING, align=align), (2, 300))
            np.save("x.npy", x)
            for by in [
                "-u1,i1,-u2,i2,f2",
                "-f4,f8,u4,-i4,u8,-i8",
                "flag,-tag,name",
                "-wide,big",
                "when,-lag",
                "-grid,at.y",
                "at,-path",
            ]:
                with self.subTest(align=align, by=by):
                    self.assert_ranked(f"sort x.npy --by={by}", x, lexsort(x, by))

    def test_directions_have_several_spellings(self):
        np.save("x.npy", SHOP)
        for by in ["price DESC, name", " price  desc ,name asc", "price:desc,name", "-price,+name"]:
            done = self.rankctl(f"sort x.npy --by '{by}'")
            self.assertEqual(done.stdout.split()[3::3], [b"date", b"fig", b"kiwi", b"pear"], by)

    def test_without_directions_the_command_chooses(self):
        x = self.records([("a", "i4"), ("b", "f8")], (3, 100))
        np.save("x.npy", x)
        up, down = lexsort(x, "a,b"), lexsort(x, "-a,-b")
        self.assert_ranked("sort x.npy --by a,b --descending", x, down)
        self.assert_ranked("topk x.npy -k 30 --by a,b", x, down[:, :30])
        self.assert_ranked("topk x.npy -k 30 --by a,b --smallest", x, up[:, :30])
        self.assert_ranked("topk x.npy -k 999 --by a:desc,b", x, lexsort(x, "-a,b"))
        self.assert_ranked("topk x.npy -k 30 --by a:asc", x, lexsort(x, "a")[:, :30])
        self.assert_ranked("topk x.npy -k 0 --by a", x, up[:, :0])

    def test_odd_names_are_found_and_kept(self):
        for name in ["größe", "价格", "a.b", "-a", "a:desc", "it's"]:
            x = self.records([("a", "u1"), (name, "i2"), ("'\"\\", "u1")], 50)
            Path("x.npy").write_bytes(npy_bytes(x, (3, 0) if name == "价格" else (1, 0)))
            self.assert_ranked(
                f"sort x.npy --by {shlex.quote(name)}", x, np.argsort(x[name], kind="stable")
            )

    def test_a_long_header_is_kept(self):
        x = self.records([(f"column_{i}", "u1") for i in range(4000)], 9)
        Path("x.npy").write_bytes(npy_bytes(x, (2, 0)))
        self.assert_ranked("sort x.npy --by column_3999", x, lexsort(x, "column_3999"))

    def test_pipes_fortran_order_and_empty_arrays_are_read(self):
        x = self.records(POINT, (40, 30))
        stored = npy_bytes(np.asfortranarray(x))
        self.rankctl("sort - --by y,x --indices order.npy -o out.npy", stored)
        self.assert_holds("order.npy", lexsort(x, "y,x"))
        for shape in [(), (0,), (5, 0)]:
            np.save("x.npy", np.ones(shape, POINT))
            for command in ("sort", "topk -k 3"):
                self.rankctl(f"{command} x.npy --by x -o out.npy")
                self.assert_holds("out.npy", np.ones(shape, POINT))

    def test_records_that_do_not_fit_in_memory_are_merged_stably(self):
        for load, count, values in [(1, 60_001, 5), (30, 30_001, 9000), (65_000, 40, 5)]:
            fields = [("when", "M8[s]"), ("a", ">f4"), ("tag", "S9"), ("load", f"V{load}")]
            x = self.records(fields, count, values)
            np.save("x.npy", x)
            order, by = lexsort(x, "-when,a,-tag"), "--by=-when,a,-tag --memory 1M"
            self.assert_ranked(f"sort x.npy {by}", x, order)
            self.rankctl(f"sort x.npy {by} -o alone.npy")
            self.assertEqual(Path("alone.npy").read_bytes(), Path("out.npy").read_bytes())
            k = 1 if load > 1000 else 500
            self.assert_ranked(f"topk x.npy -k {k} {by}", x, order[:k])


class Text(Records):
    def test_a_table_is_printed(self):
        np.save("x.npy", SHOP)
        table = self.rankctl("topk x.npy -k 2 --by price").stdout
        self.assertEqual(table, b"index  name price left\n    1  fig 9.0 1\n    3  date 9.0 1\n")
        np.save("x.npy", np.tile(SHOP, (2, 100)))
        shown = self.on_screen("sort x.npy --by name")
        self.assertRegex(shown, rb"^name price left\r\n(date 9.0 1\r\n){10}\.\.\. 780 more")

    def test_csv_has_a_column_for_each_value(self):
        fields = [("a,b", ">U9"), ("at", POINT, 2), ("ok", "?"), ("when", "M8[s]"), ("raw", "V2")]
        rows = [
            ('é,"字\n😀', [(1, 0.5), (-2, np.nan)], True, "NaT", b"\x01\xff"),
            ("", [(0, 0), (0, 0)], False, 60, b""),
        ]
        np.save("x.npy", np.array(rows, fields))
        self.rankctl("sort x.npy --by when -o out.csv")
        with open("out.csv", newline="", encoding="utf-8") as file:
            self.assertEqual(
                list(csv.reader(file)),
                [
                    ["a,b", "at[0].x", "at[0].y", "at[1].x", "at[1].y", "ok", "when", "raw"],
                    ["", "0", "0.0", "0", "0.0", "False", "60", "0x0000"],
                    [rows[0][0], "1", "0.5", "-2", "nan", "True", "NaT", "0x01ff"],
                ],
            )


class Refusals(Records):
    def test_an_order_that_cannot_be_met_is_named(self):
        many = ("many", [("a", "u1")], (33,))
        np.save("x.npy", np.zeros(2, [*EVERYTHING, ("essay", "U65"), many]))
        for flags, cause in [
            ("", "give its order with --by; its fields are u1, i1"),
            ("--by u1,colour:desc", "'colour', which it lacks"),
            ("--by u1,", "'', which it lacks"),
            ("--by u1:down", "'u1:down', which it lacks"),
            ("--by wave", "'wave', which holds complex numbers"),
            ("--by blob", "'blob', which holds an unsupported type ('|V3')"),
            ("--by at,at.y", "'y' twice"),
            ("--by essay", "260 bytes, past the limit of 256"),
            ("--by many", "more than 32 fields"),
            ("--by u1:asc --descending", "leave out --descending"),
            ("--by u1 --dtype u8", "it holds records"),
        ]:
            self.refused(f"sort x.npy -o out.npy {flags}", cause)
        self.refused("topk x.npy -k 1 --by u1,i1:asc", "give the first one too")
        self.refused("topk x.npy -k 1 --by u1:desc --smallest", "leave out --smallest")
        self.refused("topk x.npy -k 1 --by u1 --ordering sorted", "leave out", status=2)
        self.refused("sample x.npy", "structured array; save one field")

    def test_a_file_without_fixed_records_is_named(self):
        for x, cause in [
            (np.zeros(2, [("a", "i4"), ("b", [("note", "O")])]), "'note' holds Python objects"),
            (np.zeros(2, [("a", "u1", 65537)]), "65537 bytes each"),
            (np.zeros(2, "i4"), "it has no fields"),
        ]:
            np.save("x.npy", x)
            self.refused("sort x.npy --by a -o out.npy", "x.npy", cause)
        self.refused("sort - --by name", "truncated", stdin=npy_bytes(SHOP)[:-1])


if __name__ == "__main__":
    unittest.main()
