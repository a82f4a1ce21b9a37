"""The real rankctl against a real daemon, compared with NumPy's files and answers.

RANKD_BIN names the folder that holds the programs.
"""

import contextlib
import io
import os
import pty
import shlex
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

import numpy as np

BIN = Path(os.environ["RANKD_BIN"]).resolve()
SEED = int(os.environ.get("RANKD_TEST_SEED", "1"), 0)
CODES = ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]


@contextlib.contextmanager
def own_daemon(*flags):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        address, log = f"unix:{folder}/rankd.sock", Path(folder, "log")
        with log.open("w") as stderr:
            daemon = subprocess.Popen([BIN / "rankd", "--listen", address, *flags], stderr=stderr)
        try:
            while "rankd: ready" not in log.read_text():
                assert daemon.poll() is None, log.read_text()
                time.sleep(0.01)
            yield daemon, address
        finally:
            if daemon.returncode is None:
                daemon.terminate()
                assert daemon.wait() == 0, log.read_text()


def setUpModule():
    print(f"RANKD_TEST_SEED={SEED}")
    os.environ["RANKD_ADDRESS"] = unittest.enterModuleContext(own_daemon())[1]


def on_terminal(line, stream):
    """Starts rankctl with that stream on a terminal, and returns it and that terminal."""
    ours, theirs = pty.openpty()
    pipes = {"stdin": subprocess.PIPE, stream: theirs}
    env = {**os.environ, "TERM": "xterm"}
    rankctl = subprocess.Popen([BIN / "rankctl", *line.split()], env=env, **pipes)
    os.close(theirs)
    return rankctl, open(ours, "rb", buffering=0)


def shown_on(terminal):
    shown = b""
    with terminal, contextlib.suppress(OSError):
        while chunk := terminal.read(4096):
            shown += chunk
    return shown


def stable_order(x, descending=False):
    if not descending:
        return np.argsort(x, kind="stable")
    return x.shape[-1] - 1 - np.argsort(x[..., ::-1], kind="stable")[..., ::-1]


def npy_bytes(x, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, x, version)
    return file.getvalue()


class Case(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(folder.name)
        self.random = np.random.default_rng(SEED)

    def keys(self, code, shape):
        """Random bits, so with NaNs among the floats, and few enough of them to tie."""
        pool = np.frombuffer(self.random.bytes(200 * np.dtype(code).itemsize), code)
        return self.random.choice(pool, shape)

    def rankctl(self, line, stdin=b"", status=0, **popen):
        command = [BIN / "rankctl", *shlex.split(line)]
        done = subprocess.run(command, input=stdin, capture_output=True, timeout=120, **popen)
        self.assertEqual(done.returncode, status, done.stderr)
        self.assertNotRegex(done.stderr, rb"Sanitizer|runtime error")
        return done

    def on_screen(self, line):
        rankctl, terminal = on_terminal(line, "stdout")
        with rankctl:
            shown = shown_on(terminal)
        self.assertEqual(rankctl.returncode, 0)
        return shown

    def refused(self, line, *parts, status=1, **options):
        before = sorted(os.listdir())
        done = self.rankctl(line, status=status, **options)
        for part in parts:
            self.assertIn(part, done.stderr.decode())
        self.assertEqual(sorted(os.listdir()), before)

    def assert_holds(self, path, expected):
        found = np.load(path)
        self.assertEqual((found.dtype, found.shape), (expected.dtype, expected.shape))
        self.assertEqual(found.tobytes(), expected.tobytes())

    def assert_ranked(self, line, x, order):
        self.rankctl(f"{line} -o out.npy --indices order.npy")
        self.assert_holds("order.npy", order)
        self.assert_holds("out.npy", np.take_along_axis(x, order, -1))


class Answers(Case):
    def test_every_type_sorts_and_selects_like_numpy(self):
        for code in CODES:
            with self.subTest(code):
                x = self.keys(code, (2, 3, 501))
                np.save("x.npy", x)
                up, down = stable_order(x), stable_order(x, descending=True)
                self.assert_ranked("sort x.npy", x, up)
                self.assert_ranked("sort x.npy --descending", x, down)
                self.assert_ranked("topk x.npy -k 20", x, down[..., :20])
                self.assert_ranked("topk x.npy -k 20 --smallest", x, up[..., :20])

    def test_the_width_is_the_smaller_of_k_and_the_length(self):
        x = self.keys("f4", (4, 7))
        np.save("x.npy", x)
        for k in (0, 7, 10**15):
            self.assert_ranked(f"topk x.npy -k {k}", x, stable_order(x, descending=True)[:, :k])

    def test_requirements_reach_the_daemon(self):
        for flags, expected in [
            ("", b"1\n0\n2\n"),
            ("--determinism gpu_to_gpu --tie-break prefer_larger_index", b"1\n2\n3\n"),
        ]:
            done = self.rankctl(f"topk - -k 3 --indices - {flags}", b"4\n9\n4\n4\n1\n")
            self.assertEqual(done.stdout, expected)

    def test_without_an_output_the_result_is_printed(self):
        np.save("x.npy", np.array([[1.5, -2, 7], [3, 3, 0]]))
        self.assertEqual(self.rankctl("sort x.npy").stdout, b"-2.0 1.5 7.0\n0.0 3.0 3.0\n")
        table = self.rankctl("topk x.npy -k 1").stdout
        self.assertEqual(table, b"row  index  value\n  0      2  7.0\n  1      0  3.0\n")

    def test_only_a_terminal_gets_an_abridged_result(self):
        np.save("x.npy", np.arange(1000))
        self.assertEqual(len(self.rankctl("sort x.npy").stdout.splitlines()), 1000)
        shown = self.on_screen("sort x.npy")
        self.assertRegex(shown, rb"^0\r\n(\d\r\n){9}\.\.\. 980 more lines.*\n(99\d\r\n){10}$")


class Formats(Case):
    def test_every_npy_version_byte_order_and_axis_order_is_read(self):
        x = self.keys("f8", (3, 4, 5))
        for version in [(1, 0), (2, 0), (3, 0)]:
            for stored in [x, x.astype(">f8"), np.asfortranarray(x), x.astype(">f8", order="F")]:
                Path("x.npy").write_bytes(npy_bytes(stored, version))
                self.assert_ranked("sort x.npy", x, stable_order(x))

    def test_empty_arrays_and_scalars_keep_their_shape(self):
        for shape in [(), (0,), (0, 5), (5, 0), (2**40, 0)]:
            with self.subTest(shape):
                x = np.full(shape, 7, "i4")
                np.save("x.npy", x)
                for command in ("sort", "topk -k 9"):
                    self.rankctl(f"{command} x.npy -o out.npy --indices order.npy")
                    self.assert_holds("out.npy", x)
                    self.assert_holds("order.npy", np.zeros(shape, "i8"))

    def test_files_without_plain_numbers_are_refused_by_name(self):
        for x, cause in [
            (np.array([1, "a"], object), "Python objects"),
            (np.zeros(2, [("a", "f4"), ("b", "i4")]), "structured"),
            (np.zeros(2, complex), "complex"),
            (np.array(["a"]), "strings"),
        ]:
            np.save("x.npy", x)
            self.refused("sort x.npy -o out.npy", "x.npy", cause)
        np.savez("x.npz", np.arange(3))
        self.refused("sort x.npz", "zip archive")
        self.refused("sort -", "stdin", "truncated", stdin=npy_bytes(np.arange(9))[:-1])
        self.refused("sort - --dtype f32", "holds i64", stdin=npy_bytes(np.arange(9)))
        self.refused("sort absent.npy", "absent.npy: No such file")
        self.refused("sort .", "Is a directory")

    def test_raw_keys_need_a_type_that_divides_the_size(self):
        x = self.keys("u4", 100_001)
        x.tofile("x.bin")
        self.rankctl("sort x.bin --dtype u32 -o out.bin")
        self.assertEqual(Path("out.bin").read_bytes(), np.sort(x).tobytes())
        self.refused("sort x.bin", "--dtype")
        self.refused("sort x.bin --dtype u64", "400004 bytes")

    def test_bf16_goes_between_text_and_npy(self):
        self.rankctl("sort - --dtype bf16 -o x.npy", b"3.14\n-1\n")
        self.assertEqual(np.load("x.npy").view("u2").tolist(), [0xBF80, 0x4049])
        self.assertEqual(self.rankctl("sort x.npy --dtype bf16").stdout, b"-1.0\n3.14\n")

    def test_a_pipe_keeps_its_format_unless_told_otherwise(self):
        x = self.keys("i2", 100_000)
        self.assertEqual(self.rankctl("sort - -o -", npy_bytes(x)).stdout, npy_bytes(np.sort(x)))
        done = self.rankctl("sort - -o - --dtype u8 --format raw --output-format text", b"21")
        self.assertEqual(done.stdout, b"49\n50\n")

    def test_floats_are_written_with_the_digits_that_numpy_picks(self):
        for code in ("f2", "f4", "f8"):
            kind = np.finfo(code)
            powers = np.ldexp(1.0, np.arange(kind.minexp - kind.nmant, kind.maxexp)).astype(code)
            x = np.concatenate([np.frombuffer(self.random.bytes(40_000), code), powers])
            x = np.unique(x[np.isfinite(x)])
            lines = self.rankctl("sort -", npy_bytes(x)).stdout.split()
            expected = [repr(float(np.format_float_scientific(key))).encode() for key in x]
            self.assertEqual(lines, expected)

    def test_text_from_numpy_and_spreadsheets_is_read_exactly(self):
        x = self.random.normal(size=1000)
        np.savetxt("x.txt", x, header="scores")
        self.assert_ranked("sort x.txt", x, stable_order(x))
        done = self.rankctl("sort -", b'\xef\xbb\xbfid\r\n"9007199254740993",\r\n\r\n-1')
        self.assertEqual(done.stdout, b"-1\n9007199254740993\n")
        self.assertIn(b"skipped line 1 as a header", done.stderr)
        self.refused("sort - -o out.txt", 'line 2: "1,5"', stdin=b"1\n1,5\n")

    def test_rows_are_written_as_csv(self):
        self.rankctl("sort - -o out.csv", npy_bytes(np.array([[2, 1], [4, 3]])))
        self.assertEqual(Path("out.csv").read_text(), "1,2\n3,4\n")


class Commands(Case):
    def test_mistakes_of_usage_exit_with_2_and_are_named(self):
        for line, cause in [
            ("", "no command"),
            ("shuffle", '"shuffle"'),
            ("sort", "needs an input"),
            ("sort a b", "-o"),
            ("sort a --smallest", "sort does not take --smallest"),
            ("sort a --fast", "no option --fast"),
            ("sort a --dtype float", "u8, i8"),
            ("sort a --timeout soon", '"soon"'),
            ("sort a --header --no-header", "give one"),
            ("topk a", "-k 10"),
            ("topk a -k", "-k needs a value"),
            ("topk a -k -1", '"-1"'),
            ("topk a -k 1 --tie_break unspecified", "determinism is not given"),
        ]:
            self.refused(line, cause, status=2)

    def test_help_and_version_need_no_daemon(self):
        self.assertIn(b"bench", self.rankctl("--address unix:absent --help").stdout)
        self.assertIn(b"prefer_larger_index", self.rankctl("topk --help").stdout)
        self.assertRegex(self.rankctl("--version").stdout, rb"^rankctl \d+\.\d+\.\d+\n$")

    def test_without_a_daemon_it_says_how_to_start_one(self):
        self.refused("--address unix:absent sort - -o out.txt", "absent", "rankd --listen")

    def test_info_shows_a_gpu_or_says_why_there_is_none(self):
        shown = self.rankctl("info --timeout 60s").stdout.decode()
        self.assertRegex(shown, r"\d  cpu ")
        self.assertRegex(shown, r"\d  cuda |Only the CPU, since \w")
        self.assertRegex(shown, r"max-frame +256 MiB\n(.*\n)* +max-regions +\d+\n")
        self.assertEqual(shown.count("MPS: "), shown.count("  cuda  "))
        if "Only the CPU" in shown:
            self.refused("sort - --engine cuda", "cuda engine", stdin=b"1\n")

    def test_bench_measures_every_operation(self):
        shown = self.rankctl("bench --engine cpu --keys 1e5").stdout.decode()
        self.assertRegex(shown, r"cpu +top 50 of 128256 f32: median \d")
        self.assertRegex(shown, r"cpu +sample 128256 f32 at top-p 0.9: median \d")
        self.assertRegex(shown, r"cpu +sort 100000 u32: median \d")

    def test_the_c_example_of_a_chain_counts_its_keys(self):
        shown = subprocess.check_output([BIN / "example_chain"], timeout=120)
        self.assertEqual(shown, b"1: 1\n3: 2\n7: 3\n9: 2\n")

    def test_the_c_example_prints_the_three_best(self):
        shown = subprocess.check_output([BIN / "example_topk"], timeout=120)
        self.assertEqual(shown, b"scores[3] = 9\nscores[1] = 2.25\nscores[4] = 2.25\n")


class Sampling(Case):
    GOLDEN = np.arange(1000) * 37 % 101

    def table(self, line, **options):
        header, *rows = self.rankctl(f"sample {line}", **options).stdout.decode().splitlines()
        return header.split(), [row.split() for row in rows]

    def chances(self, logits, line):
        np.save("in.npy", logits)
        self.rankctl(
            f"sample in.npy {line} --final-logprobs --logprobs 1000000 -o token.npy "
            "--out-top-tokens top.npy --out-top-logprobs logprobs.npy"
        )
        top, logprobs = np.load("top.npy"), np.load("logprobs.npy")
        chances = np.zeros((*top.shape[:-1], top.shape[-1] + 1))  # the padding lands in the last
        np.put_along_axis(chances, top, np.exp(logprobs), -1)
        return chances[..., :-1]

    def assert_chances(self, logits, line, odds):
        expected = odds / np.sum(odds, -1, keepdims=True)
        np.testing.assert_allclose(self.chances(logits, line), expected, rtol=1e-5, err_msg=line)

    def test_the_example_of_the_manual(self):
        done = self.rankctl("sample - --seed 42 --logprobs 2", stdin=b"1\n3\n2\n")
        self.assertEqual(
            done.stdout.decode(),
            "token   logprob   rank  seed  top token:logprob\n"
            "    1   -0.4076      1    42  1:-0.4076  2:-1.4076\n",
        )

    def test_every_type_draws_the_golden_token(self):
        for code in CODES:
            np.save("in.npy", self.GOLDEN.astype(code))
            line = "in.npy --temperature 8 --seed 42 --position 3"
            self.assertEqual(self.table(line)[1][0][0], "668", code)
        np.savetxt("in.txt", self.GOLDEN / 8)
        ((self.GOLDEN / 8).astype("f4").view("u4") >> 16).astype("u2").tofile("in.bin")
        for source in ["in.txt", "in.bin --dtype bf16"]:
            line = f"sample {source} --top-k 50 --seed 42 --position 6 -o - --output-format text"
            self.assertEqual(self.rankctl(line).stdout, b"756\n")

    def test_results_have_the_shape_of_the_rows(self):
        x = self.random.normal(size=(2, 3, 50)).astype("f4")
        np.save("in.npy", x)
        done = self.rankctl("sample in.npy --temperature 0 -o out.npy --out-logprobs logprobs.npy")
        self.assertEqual(done.stdout, b"")
        self.assert_holds("out.npy", x.argmax(-1))
        expected = x.max(-1) - np.log(np.exp(x).sum(-1))
        np.testing.assert_allclose(np.load("logprobs.npy"), expected, rtol=1e-5)

    def test_fresh_seeds_are_shown_and_repeat_the_draw(self):
        np.save("in.npy", np.zeros((20, 1000), "f2"))
        header, rows = self.table("in.npy --out-seeds seeds.txt")
        self.assertEqual(header, ["row", "token", "logprob", "rank", "seed"])
        self.assertEqual(len({row[4] for row in rows}), 20)
        self.assertEqual(self.table("in.npy --seeds seeds.txt")[1], rows)
        self.assertEqual(self.table(f"in.npy --seed {rows[7][4]}")[1][7], rows[7])
        self.assertNotEqual(self.table("in.npy")[1], rows)

    def test_each_switch_changes_the_distribution(self):
        for odds, line, default, switch, switched in [
            ([4, 3, 2, 1], "--top-k 2 --top-p .5", [1, 0, 0, 0], "--top-p-whole", [4, 3, 0, 0]),
            ([5, 3, 1, 1], "--min-p .5 --top-p .6", [1, 0, 0, 0], "--min-p-last", [5, 3, 0, 0]),
            ([6, 3, 1], "--temperature .5 --top-p .7", [1, 0, 0], "--temperature-last", [4, 1, 0]),
            ([3, 2, 2, 1], "--top-k 2", [3, 2, 0, 0], "--keep-ties", [3, 2, 2, 0]),
        ]:
            self.assert_chances(np.log(odds), line, default)
            self.assert_chances(np.log(odds), f"{line} {switch}", switched)
        self.assert_chances(np.log([1, 3]), "--top-k -1", [1, 3])

    def test_the_gumbel_draw_gives_its_golden_tokens(self):
        np.save("in.npy", np.arange(1000) * 37 % 101 / 8)
        tokens = [
            self.table(f"in.npy --draw gumbel --seed 42 --position {i}")[1][0][0] for i in range(3)
        ]
        self.assertEqual(tokens, ["625", "417", "297"])

    def test_a_distribution_is_described_before_and_after_the_filters(self):
        np.save("in.npy", np.float32([[2, 0, 2, -np.inf]] * 2))
        _, rows = self.table(
            "in.npy --temperature 2 --top-k 1 --tempered-logprobs --rank-ties "
            "--out-filtered-logits filtered.npy --out-probabilities chances.npy"
        )
        self.assertEqual(rows[1][1:4], ["0", f"{1 - np.log(2 * np.e + 1):.4f}", "2"])
        self.assertEqual(np.load("filtered.npy").tolist(), [[1, -np.inf, -np.inf, -np.inf]] * 2)
        self.assertEqual(np.load("chances.npy").tolist(), [[1, 0, 0, 0]] * 2)

    def test_bias_and_penalties_apply_to_every_row(self):
        self.assert_chances(
            [[4, -1, 4, 0, 9], [2, 2, -2, 1, 9]],
            "--bias 4=-inf,3=1.5 --prompt 1,0 --history 2,0,2 --repetition-penalty 2 "
            "--frequency-penalty .5 --presence-penalty .25",
            np.exp([[1.25, -2, 0.75, 1.5, -np.inf], [0.25, 1, -5.25, 2.5, -np.inf]]),
        )

    def test_a_mask_is_shared_or_has_a_row_for_each_row(self):
        allowed = self.random.random((3, 64)) < 0.5
        words = np.packbits(allowed, axis=-1, bitorder="little").view("i4")
        np.save("each.npy", words)
        np.savetxt("shared.txt", words[0], "%d")
        listed = ",".join(map(str, np.flatnonzero(allowed[0, :40])))
        x = np.zeros((3, 40))
        self.assert_chances(x, "--mask each.npy", allowed[:, :40])
        self.assert_chances(x, "--mask shared.txt", allowed[[0, 0, 0], :40])
        self.assert_chances(x, f"--allowed-tokens {listed}", allowed[[0, 0, 0], :40])

    def test_failed_rows_are_named_and_the_others_are_drawn(self):
        np.save("in.npy", [[0, 9], [np.nan, 0], [-np.inf, -1e300], [9, 0]])
        done = self.rankctl("sample in.npy --top-k 1 -o out.npy", status=1)
        self.assertRegex(done.stderr, rb"row 1: .*NaN\n.*row 2: .*-inf\n.*2 of 4 rows failed")
        self.assert_holds("out.npy", np.array([1, -1, -1, 0]))
        rows = self.table("in.npy --top-k 1 --logprobs 2", status=1)[1]
        self.assertEqual([row[1] for row in rows], ["1", "-1", "-1", "0"])

    def test_bad_inputs_are_named_and_leave_no_file(self):
        np.save("in.npy", np.zeros((3, 40)))
        np.save("huge.npy", [0, 1e300])
        np.save("narrow.npy", np.ones(1, "i4"))
        np.save("two.npy", np.ones((2, 2), "i4"))
        Path("one.txt").write_text("7\n")
        for line, cause in [
            ("-", "stdin has no logits"),
            ("huge.npy", "1e+300 does not fit"),
            ("in.npy --top-p 90", "top_p must be from 0 to 1; it is 90"),
            ("in.npy --temperature -1", "temperature must be"),
            ("in.npy --mask narrow.npy", "40 tokens need 2"),
            ("in.npy --mask two.npy", "two.npy has 2 rows"),
            ("in.npy --mask huge.npy", "holds f64"),
            ("in.npy --mask absent.npy", "absent.npy: No such file"),
            ("in.npy --seeds one.txt", "has 1 seeds; give 3"),
            ("in.npy --allowed-tokens 40", "tokens are 0 to 39"),
            ("in.npy --prompt -1", "token -1"),
            ("in.npy --history 1,,2", "empty entry"),
            ("in.npy --history 1#2", '"1#2"'),
            ("in.npy --bias 3", "5=2.5"),
            ("in.npy --bias 3=nan", '"3=nan"'),
            ("in.npy --out-seeds out.npy", "two outputs"),
        ]:
            self.refused(f"sample {line} -o out.npy", cause)

    def test_mistakes_of_usage_exit_with_2(self):
        for line, cause in [
            ("--top-p high", '"high"'),
            ("--top-k 1.5", "whole number"),
            ("--seed -1", '"-1"'),
            ("--seed 1 --seeds s", "give one"),
            ("--mask m --allowed-tokens 1", "give one"),
            ("--presence-penalty 1", "--history"),
            ("--out-top-tokens t", "--logprobs 5"),
            ("--logprobs 5 -o t", "--out-top-tokens"),
            ("--indices i", "does not take --indices"),
        ]:
            self.refused(f"sample a {line}", cause, status=2)


if __name__ == "__main__":
    unittest.main()
