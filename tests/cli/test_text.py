"""Each line of text is a number, a header, a comment or an error, and no number loses its place."""

import os
import unittest
from decimal import Decimal
from pathlib import Path

import numpy as np
from test_rankctl import Case, setUpModule, stable_order  # noqa: F401


def lines(numbers):
    return "".join(f"{number}\n" for number in numbers).encode()


class Lines(Case):
    def test_a_header_that_is_a_number_is_skipped_on_request(self):
        Path("x.csv").write_text("0\n7\n5\n")
        for flag, keys, note in [
            ("--header", b"5\n7\n", rb'skipped line 1 as a header: "0"'),
            ("--no-header", b"0\n5\n7\n", rb"\A\Z"),
            ("", b"0\n5\n7\n", rb"read the 0 on line 1 as a number; give --header"),
        ]:
            done = self.rankctl(f"sort x.csv --format text {flag}")
            self.assertEqual(done.stdout, keys)
            self.assertRegex(done.stderr, note)
        self.assertEqual(self.rankctl("sort - --header", b"0\n").stdout, b"")

    def test_a_header_is_refused_on_request_and_where_there_is_no_text(self):
        self.refused("sort - --no-header", 'line 1: "score"', stdin=b"score\n1\n")
        self.refused("sort - --header --dtype u8", "not text", stdin=b"\0\1")

    def test_a_header_is_skipped_in_a_stream(self):
        done = self.rankctl("topk - -k 1 --dtype u8 --header", b"9\n" + b"1\n" * 600_000)
        self.assertEqual(done.stdout.split()[2:], [b"0", b"1"])

    def test_two_columns_are_refused_with_or_without_their_header(self):
        for flag in ("", "--header"):
            self.refused(
                f"sort - {flag}", "two or more columns", stdin=b"debit\tcredit\n5\t\n\t9\n"
            )

    def test_empty_lines_are_mentioned(self):
        done = self.rankctl("sort -", b"5\n\n3\n,,\n4\n")
        self.assertEqual(done.stdout, b"3\n4\n5\n")
        self.assertIn(b"skipped 2 empty lines, the first at line 2", done.stderr)

    def test_logits_seeds_and_masks_follow_the_same_rules(self):
        np.save("in.npy", np.zeros((2, 20)))
        Path("bad.txt").write_text("5\n#NV\n3\n")
        for line in ("bad.txt", "in.npy --seeds bad.txt", "in.npy --mask bad.txt"):
            self.refused(f"sample {line}", 'bad.txt: line 2: "#NV"')
        Path("seeds.csv").write_text("0\n7\n8\n")
        Path("mask.csv").write_text("0\n4\n")
        line = "sample in.npy --seeds seeds.csv --mask mask.csv --header --out-seeds s.npy -o t.npy"
        self.rankctl(line)
        self.assertEqual((np.load("s.npy").tolist(), np.load("t.npy").tolist()), ([7, 8], [2, 2]))

    def test_a_long_file_name_leaves_room_for_the_cause(self):
        os.mkdir("d" * 250)
        path = Path("d" * 250, "f" * 250)
        path.write_text("1\n1,5\n")
        self.refused(f"sort {path}", 'fff: line 2: "1,5"', "1234.5")


class Rounding(Case):
    def test_different_numbers_with_one_key_are_refused_unless_that_is_allowed(self):
        for first, second, flags in [
            ("1700000000.123456789", "1700000000.123456701", ""),
            ("9007199254740993.0", "9007199254740992", ""),
            ("9007199254740993", "9007199254740992", "--dtype f64"),
            ("1" + "0" * 80 + "1", "1e81", "--dtype f64"),
            ("0.10000000000000001", "0.1", ""),
            ("1e-400", "-0", ""),
            ("4e-324", "5e-324", ""),
            ("16777217", "16777216", "--dtype f32"),
            ("2049", "2048", "--dtype f16"),
            ("257", "256", "--dtype bf16"),
        ]:
            text = lines([first, -1, second])
            for command in ("sort -", "topk - -k 1", "topk - -k 2 --smallest"):
                with self.subTest(first=first, command=command):
                    line = f"{command} {flags} --indices order.npy"
                    self.refused(line, "line 1 and line 3", "--round", stdin=text)
            done = self.rankctl(f"sort - {flags} --round --indices -", text)
            self.assertEqual(done.stdout, b"1\n0\n2\n")

    def test_a_greedy_draw_is_refused_if_rounding_ties_the_best_logits(self):
        for text in (b"16777216\n16777217\n", b"1.00000001\n1.00000002\n"):
            for greedy in ("--temperature 0", "--top-k 1"):
                self.refused(f"sample - {greedy}", "line 1 and line 2", "in f32", stdin=text)
            line = "sample - --temperature 0 -o -"
            self.assertEqual(self.rankctl(f"{line} --round", text).stdout, b"0\n")
            self.assertEqual(self.rankctl(line, text + b"20000000\n").stdout, b"2\n")

    def test_one_number_may_be_spelled_in_several_ways(self):
        text = b"3.14159265358979323846\n0.0\n-0\nnan\n-nan\n0314159265358979323846.0e-20\n"
        self.assertEqual(self.rankctl("sort - --indices -", text).stdout, lines([1, 2, 0, 5, 3, 4]))

    def test_floats_from_programs_are_read_whatever_the_memory(self):
        x = self.random.choice(self.random.normal(size=80_000), 100_000)
        for spelling in ("%r", "%.18e", "%.17g", "%.40f"):
            Path("x.txt").write_bytes(lines(spelling % key for key in x.tolist()))
            for memory in ("1M", "1G"):
                self.assert_ranked(f"sort x.txt --memory {memory}", x, stable_order(x))

    def test_a_tie_is_found_far_apart_in_a_file_too_large_for_memory(self):
        numbers = [f"{i}.5" for i in range(700_000)]  # enough to partition the partitions
        for at in (3, 40_000, 699_999):
            text = lines([*numbers, f"{at}.50000000000000000001"])
            line = "sort - --memory 1M -o out.npy"
            self.refused(line, f"line {at + 1} and line 700001", f"{at}.5 in f64", stdin=text)

    def test_a_stream_is_checked_without_a_disk(self):
        text = lines(f"{i}.5" for i in range(300_000)) + b"299990.51\n"
        line = "topk - --dtype f32 --memory 1M --temp-dir absent"
        self.refused(f"{line} -k 10", "line 299991 and line 300001", stdin=text)
        self.assertEqual(
            self.rankctl(f"{line} -k 9 --indices -", text).stdout.split()[-1], b"299991"
        )

    def test_topk_refuses_exactly_the_ties_that_touch_a_winner(self):
        for _ in range(100):
            wholes = self.random.integers(1, 6, 12).tolist()
            numbers = [f"{n}.{'0' * 20}{int(self.random.random() < 0.1)}" for n in wholes]
            k, sign = self.random.integers(1, 13), int(self.random.choice([1, -1]))
            order = sorted(range(12), key=lambda i: sign * Decimal(numbers[i]))[:k]
            winners = {wholes[i] for i in order}
            tied = len({n for n in numbers if int(float(n)) in winners}) > len(winners)
            line = f"topk - -k {k} --indices - {'--smallest' * (sign > 0)}"
            done = self.rankctl(line, lines(numbers), status=int(tied))
            self.assertEqual(done.stdout, b"" if tied else lines(order))


if __name__ == "__main__":
    unittest.main()
