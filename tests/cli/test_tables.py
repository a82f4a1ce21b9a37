"""rankctl on CSV and TSV files as people save them, and on lines of text."""

import os
import resource
import subprocess
import unittest
from decimal import Decimal
from pathlib import Path

import numpy as np
from test_rankctl import Case, npy_bytes, own_daemon, setUpModule  # noqa: F401

ORDERS = b'id,price,name\n1,9.50,pear\n2,,fig\n3,10,"apple, red"\n4,9.5,date\n'


class TableCase(Case):
    def output(self, text, flags="", name="x.csv", command="sort", note=rb"\A\Z"):
        Path(name).write_bytes(text)
        done = self.rankctl(f"{command} {name} {flags}")
        self.assertRegex(done.stderr, note)
        return done.stdout

    def assert_order(self, text, flags, order, top=1, **options):
        lines = text.splitlines(keepends=True)
        expected = b"".join(lines[:top] + [lines[top + row] for row in order])
        self.assertEqual(self.output(text, flags, **options), expected, flags)

    def assert_refused(self, text, flags, *parts):
        Path("x.csv").write_bytes(text)
        self.refused(f"sort x.csv -o out.csv {flags}", *parts)


class Ordering(TableCase):
    def test_by_takes_names_numbers_directions_types_and_a_place_for_nulls(self):
        for by, order in {
            "price": [0, 3, 2, 1],
            "Price": [0, 3, 2, 1],
            "2": [0, 3, 2, 1],
            "price desc, name": [2, 3, 0, 1],
            "-price,#3": [2, 3, 0, 1],
            "price:desc nulls first, -id": [1, 2, 3, 0],
            "price text": [2, 3, 0, 1],
            "name": [2, 3, 1, 0],
        }.items():
            self.assert_order(ORDERS, f"--by '{by}'", order)
        self.assert_order(ORDERS, "--by price --descending", [2, 0, 3, 1])
        self.assert_order(ORDERS, "--by price --unique", [0, 2, 1])

    def test_topk_gives_the_best_rows_under_the_header(self):
        for flags, order in {
            "-k 2": [2, 0],
            "-k 1 --smallest": [0],
            "-k 9 --unique": [2, 0, 1],
            "-k 0": [],
        }.items():
            self.assert_order(ORDERS, f"--by price {flags}", order, command="topk")

    def test_awkward_names_can_be_given(self):
        text = b'"a,b",3,item desc,2019\n2,1,b,4\n1,2,a,3\n'
        for by in ('"a,b"', "#3", "item desc", '"3" desc', "2019"):
            self.assert_order(text, f"--header --by '{by}'", [1, 0])
        self.assert_order(b"n,N\n2,1\n1,2\n", "--by n", [1, 0])
        self.assert_refused(text, "--header --by 3", "#3", '"3"')

    def test_mistakes_in_by_are_named(self):
        self.assert_refused(ORDERS, "--by cost", "'cost'", "id, price, name")
        self.assert_refused(ORDERS, "--by 4", "from 1 to 3")
        self.assert_refused(ORDERS, "--by price,2", "twice")
        self.assert_refused(ORDERS, "--by price --no-header", "only a number")
        self.assert_refused(ORDERS, "--by 'id desc' --descending", "leave out --descending")
        self.assert_refused(b"a,a\n1,2\n", "--by a", "2 columns are named")
        wide = ",".join(map(str, range(1, 14)))
        self.assert_refused(wide.encode(), f"--by {wide}", "more than 12")

    def test_options_that_do_not_apply_are_refused(self):
        self.assert_refused(ORDERS, "--by id --dtype u8", "does not take --dtype")
        self.assert_refused(ORDERS, "--by id --format lines", "does not take --by")
        self.refused("sort x.csv --by id -o out.npy", "must be text")
        self.refused("sort - --unique", "not text", stdin=npy_bytes(np.arange(3)))
        self.refused("sort x.csv --separator ab", '"ab"', status=2)
        self.refused("sample x.csv --format csv", "no tables", status=2)

    def test_one_column_keeps_its_header_and_its_spelling(self):
        text = b"price\n1e1\n+2.50\n\n007\n-0\n"
        self.assert_order(text, "", [4, 1, 3, 0, 2])
        self.assert_order(text.replace(b"\n", b";\n"), "", [4, 1, 3, 0, 2])
        self.rankctl("sort - -o out.csv", text)
        self.assertEqual(Path("out.csv").read_bytes(), self.output(text))

    def test_one_column_can_still_be_read_as_an_array(self):
        text = b"price\n2.50\n1\n"
        self.assertEqual(self.output(text, "--format text", note=b"header"), b"1.0\n2.5\n")
        self.output(text, "-o out.npy", note=b"header")
        self.assert_holds("out.npy", np.array([1, 2.5]))

    def test_numbers_are_compared_exactly_at_every_width(self):
        for numbers in (
            "999999999 -999999999 0",
            "2147483648 2147483647 -2147483649",
            "9007199254740993 9007199254740992 -999999999999999999",
            "18446744073709551616 18446744073709551615 9999999999999999999 -1",
            "1700000000.123456789 1700000000.123456701 0.10000000000000001 0.1",
            "9999999999999999999e19 9999999999999999998e19 -9999999999999999999e19 1",
            f"1.{'0' * 80}1 1 1.{'0' * 80}02 -1.5 -1.55 -1.505 1e-400 0 -1e400 1e400",
        ):
            cells = [*numbers.split(), "inf", "-inf"]
            order = sorted(range(len(cells)), key=lambda row: Decimal(cells[row]))
            text = "\n".join(["x", "NaN", *cells, ""]).encode()
            self.assert_order(text, "", [*(row + 1 for row in order), 0])

    def test_tables_with_no_rows_or_no_values_come_out_as_they_are(self):
        for text in (b"", b"\n", b"a,b\n", b"a,b", b"a,b\n,2\n,1\n"):
            self.assertEqual(self.output(text, "--by a"), text)

    def test_whole_lines_are_ordered_as_by_gnu_sort(self):
        alphabet = np.frombuffer(b'ab \t,"\r\0\xff1', np.uint8)
        text = b"\n".join(
            b"shared " * 9 * (size % 2) + self.random.choice(alphabet, size).tobytes()
            for size in self.random.integers(0, 6, 20_000)
        )
        for ours, theirs in [("", "-s"), ("--descending", "-sr"), ("--unique", "-su")]:
            expected = subprocess.check_output(["sort", theirs], input=text, env={"LC_ALL": "C"})
            for memory in ("1M", "1G"):
                flags = f"--format lines --memory {memory} {ours}"
                self.assertEqual(self.output(text, flags), expected, flags)

    def test_without_by_words_and_rows_are_ordered_whole(self):
        self.assertEqual(self.rankctl("sort -", b'b\n\n"c\nB\na').stdout, b'\n"c\nB\na\nb\n')
        self.assert_order(b"word\nb\na\n", "--header", [1, 0], name="x.txt")
        self.assert_order(b"n,s\n9,b\n10,c\n9,a\n", "", [1, 2, 0], note=b"whole rows as text")


class Dialects(TableCase):
    def test_separators_line_endings_and_a_byte_order_mark_just_work(self):
        for separator in (b",", b";", b"\t", b"|"):
            for ending, mark in [(b"\n", b""), (b"\r\n", b"\xef\xbb\xbf"), (b"\r", b"")]:
                head, *rows = (
                    row.replace(b"/", separator).replace(b"\n", ending)
                    for row in (b'"n"/s\n', b'3/"a/\n""b"""\n', b'"1"/\n', b'2/5" disk\n')
                )
                text = (mark + head + b"".join(rows)).removesuffix(ending)
                expected = mark + head + rows[1] + rows[2] + rows[0]
                self.assertEqual(self.output(text, "--by n"), expected)

    def test_a_separator_can_be_named(self):
        self.assert_order(b"sep=:\na:b\n2:x,y\n1:x,y\n", "--by a", [1, 0], top=2)
        self.assert_order(b"a b\nx 2\ny 1\n", "--by b --separator ' '", [1, 0])
        self.assert_order(b"a;b\nx;2\nw;3\n", "--by 'a;b'", [1, 0], name="x.tsv")
        self.assert_order(b"a;b,c\nx;2,1\nw;3,0\n", "--by a", [1, 0], note=b"',' fits too")

    def test_a_header_that_is_only_a_guess_is_mentioned(self):
        self.assert_order(b"name\nb\na\n", "", [1, 0], note=b"line 1 as the header; give --no-h")
        self.assert_order(b"name\nb\na\n", "--no-header", [2, 1, 0], top=0)
        self.assert_order(b"0,1\n5,0\n", "--by 2", [1, 0], top=0, note=b"as a row; give --header")
        self.assert_order(b",0\n0,-1\n", "--by 2", [1, 0], top=0, note=b"as a row")
        self.assert_order(b"b,2\na,1\n", "--by 1", [1, 0], top=0, note=b"as a row")
        self.assert_order(b"7,2\n5,1\n", "--by 1", [1, 0], top=0)

    def test_a_title_is_refused_until_it_is_skipped_and_then_stays_on_top(self):
        for title in (b"Orders\n\n", b"Orders,,\n,,\n", b"Orders, May\n\n"):
            for flags in ("--by price", "--by 3", ""):
                self.assert_refused(title + ORDERS, flags, "line 1", "--skip 2")
            self.assert_order(title + ORDERS, "--by price --skip 2", [0, 3, 2, 1], top=3)
        self.assert_refused(b"Prices\n\nprice\n2\n1\n", "", "line 3", "--skip 2")

    def test_decimal_commas_and_grouped_digits_need_their_mark(self):
        for text, mark in [
            (b"a;x\nb;10,5\nc;1.009,25\nd;9\n", "comma"),
            (b"x\n10,5\n1009,25\n9,0\n", "comma"),
            (b'a,x\nb,"10,5"\nc,"1 009,25"\nd,9\n', "comma"),
            (b'a,x\nb,10.5\nc,"1,009.25"\nd,9\n', "point"),
        ]:
            self.assert_refused(text, "--by x", f"--decimal {mark}")
            self.assert_order(text, f"--by x --decimal {mark}", [2, 0, 1])
        self.assert_refused(b"10,5\n9,25\n", "", "one number or two", "--decimal comma")
        self.assert_refused(b"x\n1,5\n2.5\n", "--decimal comma", 'line 3 has "2.5"')

    def test_other_encodings_are_kept_or_refused(self):
        text = "größe,n\nä,1\nz,2\n"
        for encoding in ("utf-16", "utf-16-le", "utf-16-be"):
            self.assert_refused(text.encode(encoding), "--by n", "UTF-16", "iconv")
        self.assert_refused(text.encode("latin-1"), "--by größe", "not UTF-8", "iconv")
        self.assert_order(text.encode("latin-1"), "--by 1", [1, 0])

    def test_a_broken_row_is_refused_by_its_line(self):
        start = b'a,b\n"x\ny",1\n'
        for row, cause in [
            (b"z,2,3\n", "has 3 cells"),
            (b"Total\n", "has 1 cell,"),
            (b'"z,2\nw,3\n', "opens a quote"),
            (b'"z" said,2\n', "has text after a closing quote"),
            (b"z\r2\n", "mixes two kinds of line ending"),
        ]:
            self.assert_refused(start + b"v,0\n" + row, "--by b", f"line 5 {cause}")
        self.assert_order(b'a,b\n"z" said,2\n"y,1\n', "--by b --no-quotes", [1, 0])

    def test_blank_lines_are_rows_of_empty_cells(self):
        self.assert_order(b"\na,b\nx,2\n\ny,1\n \n", "--by b", [2, 0, 1, 3], top=2)

    def test_spaces_count_in_text_and_not_around_numbers_or_names(self):
        text = b"a, b\nx, 10\n y,9 \n"
        self.assert_order(text, "--by a", [1, 0])
        self.assert_order(text, "--by b", [1, 0])


class Types(TableCase):
    def test_one_odd_cell_among_numbers_is_refused_wherever_it_is(self):
        numbers = [b"%d,k\n" % (7 * row % 1000) for row in range(300_000)]
        for at in (0, 1, 299_999):
            text = b"".join([b"x,y\n", *numbers[:at], b"n/a,k\n", *numbers[at:]])
            for memory in ("1M", "1G"):
                flags = f"--by x --memory {memory}"
                self.assert_refused(text, flags, f'line {at + 2} has "n/a"', "--null", "'x text'")

    def test_missing_values_can_be_named(self):
        text = b"x\nNA\n10\n-999\nNA\n9\nNA\n"
        self.assert_refused(text, "", 'line 2 has "NA"')
        self.assert_order(text, "--null NA,-999", [4, 1, 0, 2, 3, 5])

    def test_numbers_among_words_are_mentioned(self):
        text = b"x\nb\n9\nnan\n10\na\nc\n"
        self.assert_order(text, "--by x", [3, 1, 4, 0, 5, 2], note=b"column x as text")
        self.assert_order(text, "--by 'x text'", [3, 1, 4, 0, 5, 2])
        self.assert_refused(text, "--by 'x number'", 'line 2 has "b"')

    def test_amounts_and_dates_are_not_taken_for_text(self):
        for cells in ("$10 $9", "10% 9%", "(10) (9)", "\u221210 \u22129", "01/02/2024 31/12/2023"):
            text = "\n".join(["x", *cells.split(), ""]).encode()
            self.assert_refused(text, "--by x", cells.split()[0], "'x text'")
            self.assert_order(text, "--by 'x text'", [0, 1])
        self.assert_order(b"x\n2024-02-01\n2023-12-31\n", "", [1, 0])

    def test_a_column_that_begins_empty_gets_the_type_of_its_later_cells(self):
        empty = b",k\n" * 500_000
        for cells in ([b"b,k\n", b"a,k\n"], [b"10,k\n", b"9,k\n"]):
            found = self.output(b"x,y\n" + empty + b"".join(cells), "--by x")
            self.assertEqual(found, b"x,y\n" + cells[1] + cells[0] + empty)


class Sizes(TableCase):
    def make_table(self, count):
        """Its quoted cells look like rows, and its last number is too long for any integer."""
        notes = ["", "plain", '"1,a,\n2,b,\n"', '"\n""\n"', '"' + "9,z,\n" * 40 + '"']
        numbers = [f"{n / 8}" if n % 50 else "" for n in self.random.integers(-999, 999, count)]
        numbers[-1] = f"0.125{'0' * 50}1"
        names = [
            "shared " * 5 + "a\0b"[: n % 4] * (n // 4) for n in self.random.integers(0, 20, count)
        ]
        picks = self.random.integers(0, len(notes), count)
        rows = [
            f"{n},{s},{notes[p]}\n".encode() for n, s, p in zip(numbers, names, picks, strict=True)
        ]
        order = sorted(range(count), key=names.__getitem__, reverse=True)
        order.sort(key=lambda row: Decimal(numbers[row] or "inf"))
        distinct = {}
        for row in order:
            distinct.setdefault((numbers[row], names[row]), row)
        Path("x.csv").write_bytes(b"n,s,note\n" + b"".join(rows))
        return rows, order, list(distinct.values())

    def test_the_result_is_the_same_whatever_the_memory(self):
        rows, order, distinct = self.make_table(30_000)
        for command, expected in [
            ("sort", order),
            ("sort --unique", distinct),
            ("topk -k 5000", order[:5000]),
            ("topk -k 70 --unique", distinct[:70]),
        ]:
            for memory in ("1M", "1G"):
                with self.subTest(command=command, memory=memory):
                    flags = f"--by 'n asc, s desc' --memory {memory} --indices order.npy"
                    self.rankctl(f"{command} x.csv {flags} -o out.csv")
                    self.assert_holds("order.npy", np.array(expected))
                    text = b"n,s,note\n" + b"".join(rows[row] for row in expected)
                    self.assertEqual(Path("out.csv").read_bytes(), text)

    def test_a_pipe_and_a_file_that_is_its_own_output_are_sorted(self):
        rows, order, _ = self.make_table(20_000)
        expected, by = b"n,s,note\n" + b"".join(rows[row] for row in order), "--by n,-s"
        self.assertEqual(self.rankctl(f"sort - {by}", Path("x.csv").read_bytes()).stdout, expected)
        found = self.rankctl(f"sort x.csv {by} --memory 1M --indices -").stdout
        self.assertEqual(list(map(int, found.split())), order)
        self.rankctl(f"sort x.csv {by} -o x.csv")
        self.assertEqual((Path("x.csv").read_bytes(), os.listdir()), (expected, ["x.csv"]))

    def test_a_row_may_be_longer_than_the_memory_up_to_a_limit(self):
        text = b"a,b\n3,x\n2," + b"y" * 3_000_000 + b"\n1,z\n"
        self.assert_order(text, "--by a --memory 1M", [2, 1, 0])
        endless = b'a,b\n3,x\n2,"' + b"y\n" * 5_000_000
        self.assert_refused(endless, "--by a --memory 1M", "line 3", "quote", "--memory")

    def test_batches_keep_to_the_daemons_memory(self):
        text = b"".join(b"%d\n" % n for n in range(400_000, 0, -1))
        with own_daemon("--memory-limit", "4M") as (_, address):
            self.assert_order(text, f"--address {address}", range(399_999, -1, -1), top=0)

    def test_a_full_disk_changes_no_file(self):
        self.make_table(20_000)
        before = Path("x.csv").read_bytes()

        def limit():
            resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) - 1,) * 2)

        for memory in ("1M", "1G"):
            line = f"topk x.csv -k 20000 --by 'note text' -o x.csv --memory {memory}"
            self.refused(line, "cannot write", preexec_fn=limit)
        self.assertEqual(Path("x.csv").read_bytes(), before)


class Terminal(TableCase):
    def test_cells_and_names_stay_text(self):
        Path("x.csv").write_bytes(b'n,\x1b[2J\n2,"a\nb"\n1,\x1b]0;x\x07\xff\n')
        expected = b'n,\\x1b[2J\r\n1,\\x1b]0;x\\x07\\xff\r\n2,"a\\x0ab"\r\n'
        for flags in ("", "-o -"):
            self.assertEqual(self.on_screen(f"sort x.csv --by n {flags}"), expected)
        self.assertNotIn(b"\x1b", self.rankctl("sort x.csv --by m", status=1).stderr)

    def test_a_long_result_is_shown_by_its_ends(self):
        for count, memory in [(100, "1G"), (101, "1G"), (30_000, "1M")]:
            Path("x.csv").write_text("".join(f"{n}\n" for n in ["x", *reversed(range(count))]))
            lines = ["x", *map(str, range(count))]
            if count > 100:
                lines[11:-10] = [
                    f"... {count - 20} more lines; -o FILE or a pipe gets them all ..."
                ]
            shown = self.on_screen(f"sort x.csv --memory {memory}")
            self.assertEqual(shown.decode().splitlines(), lines)


if __name__ == "__main__":
    unittest.main()
