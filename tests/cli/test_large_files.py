"""rankctl on files that do not fit in --memory.

With 1 MiB a run has about 15,000 keys, and a merge takes about four runs.
"""

import itertools
import os
import re
import resource
import signal
import subprocess
import time
import unittest
from pathlib import Path

import numpy as np
from test_rankctl import (
    BIN,
    CODES,
    Case,
    npy_bytes,
    on_terminal,
    own_daemon,
    setUpModule,  # noqa: F401
    shown_on,
    stable_order,
)

MIB = 1 << 20


class Sorting(Case):
    def test_every_type_is_merged_stably_in_both_directions(self):
        for code in CODES:
            with self.subTest(code):
                x = self.keys(code, 70_001)
                np.save("x.npy", x)
                self.assert_ranked("sort x.npy --memory 1M", x, stable_order(x))
                self.assert_ranked("sort x.npy --memory 1M --descending", x, stable_order(x, True))

    def test_hard_distributions_survive_several_passes(self):
        count = 600_000
        steps, uniform = np.arange(count), self.random.integers(0, 2**32, count)
        for name, keys in {
            "uniform": uniform,
            "equal": steps * 0,
            "the largest": steps * 0 + 2**32 - 1,
            "two values": uniform & 1,
            "sorted": steps,
            "reversed": steps[::-1],
            "sawtooth": steps % 17_000,
            "organ pipe": np.minimum(steps, steps[::-1]),
            "mostly one value": np.where(uniform % 100, 7, uniform),
        }.items():
            with self.subTest(name):
                x = keys.astype("u4")
                np.save("x.npy", x)
                self.assert_ranked("sort x.npy --memory 1M", x, stable_order(x))

    def test_the_extremes_of_64_bits_are_merged(self):
        x = self.random.choice(np.array([0, 2**63, 2**64 - 1], "u8"), 100_000)
        np.save("x.npy", x)
        self.assert_ranked("sort x.npy --memory 1M", x, stable_order(x))
        self.assert_ranked("sort x.npy --memory 1M --descending", x, stable_order(x, True))

    def test_rows_of_any_length_are_read_in_any_layout(self):
        for shape in [(3, 50_001), (5000, 31), (400, 700), (2, 3, 25_000), (30, 40, 50)]:
            x = self.keys("f4", shape)
            for stored in [x, x.astype(">f4", order="F")]:
                with self.subTest(shape=shape, stored=stored.dtype):
                    np.save("x.npy", stored)
                    self.assert_ranked("sort x.npy --memory 1M", x, stable_order(x))
                    order = stable_order(x, True)[..., :9]
                    self.assert_ranked("topk x.npy -k 9 --memory 1M", x, order)

    def test_every_format_is_sorted_from_a_pipe(self):
        x = self.keys("i8", 200_000)

        def text(keys):
            return "".join(f"{key}\n" for key in keys.tolist()).encode()

        for encode, flags in [(npy_bytes, ""), (np.ndarray.tobytes, "--dtype i64"), (text, "")]:
            done = self.rankctl(f"sort - -o - --memory 1M --temp-dir . {flags}", encode(x))
            self.assertEqual(done.stdout, encode(np.sort(x)))
        self.assertEqual(os.listdir(), [])

    def test_a_file_is_sorted_in_place(self):
        x = self.keys("u4", 300_000)
        np.save("x.npy", x)
        self.rankctl("sort x.npy -o x.npy --memory 1M")
        self.assert_holds("x.npy", np.sort(x))

    def test_a_terminal_shows_the_same_whatever_the_memory(self):
        for shape in [(100_000,), (3, 50_000), (20_000, 20)]:
            np.save("x.npy", self.keys("i4", shape))
            for line in ("sort x.npy", "topk x.npy -k 200"):
                self.assertEqual(self.on_screen(f"{line} --memory 1M"), self.on_screen(line))

    def test_the_daemons_limit_cuts_a_job_too(self):
        with own_daemon("--memory-limit", "16M", "--cpu-threads", "32") as (_, address):
            for code, engine in itertools.product(("u1", "f2", "f8"), ("auto", "cpu")):
                x = self.keys(code, 1_000_000)
                np.save("x.npy", x)
                line = f"x.npy --address {address} --engine {engine}"
                self.assert_ranked(f"sort {line}", x, stable_order(x))
                self.assert_ranked(f"topk {line} -k 9000", x, stable_order(x, True)[:9000])


class Selecting(Case):
    def test_every_type_and_tie_break_gives_what_one_request_does(self):
        larger = "--determinism gpu_to_gpu --tie-break prefer_larger_index"
        for code in CODES:
            np.save("x.npy", self.keys(code, 100_003))
            for flags in ["-k 1000", "-k 1000 --smallest", f"-k 700 {larger}", "-k 0"]:
                with self.subTest(code=code, flags=flags):
                    whole = self.rankctl(f"topk x.npy {flags}").stdout
                    self.assertEqual(self.rankctl(f"topk x.npy {flags} --memory 1M").stdout, whole)

    def test_a_stream_of_a_known_type_needs_no_disk(self):
        x = self.keys("u4", 500_000)
        line = "topk - -k 50 --dtype u32 --memory 1M --temp-dir absent --indices order.npy"
        for stream in (x.tobytes(), "\n".join(map(str, x.tolist())).encode(), npy_bytes(x)):
            self.rankctl(line, stream)
            self.assert_holds("order.npy", stable_order(x, True)[:50])

    def test_a_stream_may_be_shorter_than_k(self):
        x = self.keys("u8", 200_000)
        self.rankctl("topk - -k 200001 --dtype u64 --indices order.npy -o out.npy", x.tobytes())
        self.assert_holds("order.npy", stable_order(x, True))

    def test_a_k_that_does_not_fit_is_refused_by_name(self):
        np.save("x.npy", self.keys("u4", 500_000))
        self.refused("topk x.npy -k 100000 --memory 1M -o out.npy", "k is 100000", "--memory")


class Failures(Case):
    def setUp(self):
        super().setUp()
        self.x = self.keys("u4", 1_000_000)
        np.save("x.npy", self.x)
        Path("out.npy").write_text("before")

    def tearDown(self):
        self.assertEqual(sorted(os.listdir()), ["out.npy", "x.npy"])
        self.assertEqual(Path("out.npy").read_text(), "before")
        self.assert_holds("x.npy", self.x)

    def held_up(self, flags=""):
        """A sort in its last merge, whose indices do not fit in the pipe."""
        line = f"sort x.npy -o out.npy --indices - --memory 1M {flags}"
        rankctl = subprocess.Popen(
            [BIN / "rankctl", *line.split()],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        self.assertTrue(rankctl.stdout.read(1))
        return self.enterContext(rankctl)

    def test_a_signal_is_named(self):
        for number, word in [(signal.SIGINT, b"interrupted"), (signal.SIGTERM, b"terminated")]:
            rankctl = self.held_up()
            rankctl.send_signal(number)
            self.assertEqual(rankctl.wait(), -number)
            self.assertEqual(rankctl.stderr.read(), b"rankctl: %s; no file was changed\n" % word)

    def test_a_lost_daemon_is_named(self):
        with own_daemon("--engine", "cpu") as (daemon, address):
            rankctl = self.held_up(f"--address {address}")
            daemon.kill()
            daemon.wait()
        self.assertRegex(rankctl.communicate()[1], rb"^rankctl: .*daemon")
        self.assertEqual(rankctl.returncode, 1)

    def test_a_file_past_the_size_limit_is_named(self):
        def limit_files():
            resource.setrlimit(resource.RLIMIT_FSIZE, (2 * MIB, 2 * MIB))

        line = "sort x.npy -o out.npy --memory 1M"
        self.refused(line, "File too large", preexec_fn=limit_files)

    def test_a_full_disk_is_named(self):
        if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
            self.skipTest("mounting a small disk needs root")
        os.mkdir("small")
        for flags, cause in [
            ("-o out.npy --temp-dir small", "a temporary file in small: No space left"),
            ("-o small/out.npy --temp-dir .", "small/out.npy: No space left"),
            ("-o small/out.txt --temp-dir .", "small/out.txt: No space left"),
        ]:
            script = f'mount -t tmpfs -o size=2m tmpfs small && ! "$0" sort x.npy {flags} '
            script += "--memory 1M && ls -A small"
            command = ["unshare", "--mount", "sh", "-c", script, BIN / "rankctl"]
            done = subprocess.run(command, capture_output=True, text=True)
            self.assertEqual((done.returncode, done.stdout), (0, ""), done.stderr)
            self.assertIn(cause, done.stderr)
        os.rmdir("small")

    def test_a_stream_that_ends_early_is_named(self):
        stream = npy_bytes(self.x)[:-4]
        self.refused("sort - -o out.npy --memory 1M", "999999 of its 1000000", stdin=stream)

    def test_a_bad_line_late_in_a_stream_is_named(self):
        stream = b"12345\n" * 300_000 + b"oops\n"
        self.refused("topk - -k 3 --dtype u32 -o out.npy", 'line 300001: "oops"', stdin=stream)

    def test_mistakes_with_the_options_are_named(self):
        self.refused("sort x.npy -o out.npy --memory 1M --temp-dir absent", "absent", "--temp-dir")
        self.refused("sort x.npy -o out.npy --memory 100", "1M", status=2)


class Resources(Case):
    def output_within_16_mib(self, line, size):
        def peak_mib(process):
            status = Path(f"/proc/{process.pid}/status").read_text()
            return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024

        if b"__asan_init" in (BIN / "rankctl").read_bytes():
            self.skipTest("the sanitizer keeps memory of its own")
        with own_daemon("--engine", "cpu") as (daemon, address):
            idle_mib = peak_mib(daemon)
            flags = f"--memory 16M -o - --temp-dir . --address {address}"
            command = [BIN / "rankctl", *line.split(), *flags.split()]
            with subprocess.Popen(command, stdout=subprocess.PIPE) as rankctl:
                output = rankctl.stdout.read(size - MIB)  # it cannot write the rest, and waits
                used_mib = peak_mib(rankctl) + peak_mib(daemon) - idle_mib
                output += rankctl.stdout.read()
        self.assertEqual(rankctl.returncode, 0)
        self.assertLess(used_mib, 16 + 64)
        return output

    def test_a_file_of_ten_times_the_memory_keeps_to_it(self):
        x = self.random.integers(0, 2**64, 160 * MIB // 8, "u8")
        x.tofile("x.bin")
        output = self.output_within_16_mib("sort x.bin --dtype u64 --indices order.bin", x.nbytes)
        keys = np.frombuffer(output, "u8")
        self.assertTrue((keys[1:] > keys[:-1]).all())
        self.assertTrue((x[np.fromfile("order.bin", "i8")] == keys).all())

    def test_a_table_keeps_to_the_memory_though_its_rows_get_shorter(self):
        long, short = b"2," + b"x" * 2000 + b"\n", b"1,\n"
        size = Path("x.csv").write_bytes(b"n,s\n" + long * 40_000 + short * 2_000_000)
        output = self.output_within_16_mib("sort x.csv --by n", size)
        self.assertTrue(output == b"n,s\n" + short * 2_000_000 + long * 40_000)

    def test_the_default_memory_keeps_within_the_rlimits(self):
        if b"__asan_init" in (BIN / "rankctl").read_bytes():
            self.skipTest("the sanitizer needs terabytes of address space")
        x = self.keys("u8", 12 * MIB)
        x.tofile("x.bin")
        Path("x.csv").write_bytes(b"n,s\n" + b"2,b\n1,a\n" * MIB)
        for line in ("x.bin --dtype u64 -o x.bin", "x.csv --by s -o x.csv"):
            self.rankctl(
                f"sort {line} --engine cpu",
                preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (96 * MIB, 96 * MIB)),
            )
        self.assertTrue(Path("x.csv").read_bytes() == b"n,s\n" + b"1,a\n" * MIB + b"2,b\n" * MIB)
        self.assertTrue(np.array_equal(np.fromfile("x.bin", "u8"), np.sort(x)))

    def test_only_a_terminal_gets_a_progress_bar(self):
        stream = npy_bytes(self.keys("u4", 3_000_000))
        line = "sort - -o out.npy --memory 1M"
        self.assertEqual(self.rankctl(line, stream).stderr, b"")
        rankctl, terminal = on_terminal(line, "stderr")
        with rankctl:
            rankctl.stdin.write(stream[: 4 * MIB])
            rankctl.stdin.flush()
            time.sleep(0.4)  # a bar appears only once a job has taken a while
            rankctl.stdin.write(stream[4 * MIB :])
            rankctl.stdin.close()
            shown = shown_on(terminal)
        self.assertRegex(shown, rb"sorting +\[#* *\] +\d+%  [\d.]+ \w+/s  [\d.]+ \w+ left")
        self.assertTrue(shown.endswith(b"\r\x1b[K"))


if __name__ == "__main__":
    unittest.main()
