"""The judgement of the benchmark's tools, on made-up times and listings."""

import math
import random

import attention
import compare
import pytest
import records
import report
import sampling
import sass
import spills
import sweep
import verdict

CASES = [(f"case {number}",) for number in range(100)]


def machine(seed, noise, slowdowns):
    """It drifts, and now and then it stalls."""
    chance, calls = random.Random(seed), []

    def measure(program, is_new):
        calls.append(program)
        return {
            case: 1.002 ** len(calls)
            * math.exp(chance.gauss(0, noise))
            * (1.5 if chance.random() < 0.01 else 1)
            * (slowdowns.get(case, 1) if is_new else 1)
            for case in CASES
        }

    return measure


def cases_that_are(wanted, measure):
    return [case for case, (_, said) in compare.compare(measure, 1, 24).items() if said == wanted]


def test_the_chances_are_those_of_the_signed_rank_table():
    assert compare.chance_of([1, 2, 3, 4, 5]) == 1 / 32
    assert compare.chance_of([-1, -2, 3, 4, 5, 6, 7, 8]) == 5 / 256
    assert compare.chance_of([-1, -2]) == 1


@pytest.mark.parametrize("seed", range(5))
def test_one_slowdown_of_a_tenth_is_found_and_nothing_else(seed):
    assert cases_that_are("slower", machine(seed, 0.02, {CASES[7]: 1.1, CASES[8]: 0.5})) == [
        CASES[7]
    ]


@pytest.mark.parametrize("seed", range(5))
def test_much_noise_is_called_that_and_not_a_slowdown(seed):
    assert cases_that_are("slower", machine(seed, 0.3, {})) == []
    assert len(cases_that_are("too noisy", machine(seed, 0.3, {}))) > 50


def listing(**kernels):
    return "".join(
        f'\t\tFunction : {name}\n\t.headerflags @"EF"\n'
        + "".join(
            f"  /*{16 * i:04x}*/  {line} ;  /* 0x{i} */\n   /* 0x1 */\n"
            for i, line in enumerate(code)
        )
        for name, code in kernels.items()
    )


def test_each_kind_of_change_to_a_kernel_is_told_apart():
    old = sass.parse(listing(same=["NOP"], edited=["MOV R1, R2"], moved=["EXIT"], gone=["BRA 0x0"]))
    new = sass.parse(
        listing(same=["NOP"], edited=["MOV R1, R3", "NOP"], to=["EXIT"], fresh=["RET"])
    )
    assert old["edited"] == ["MOV R1, R2"]
    assert list(sass.differences(old, new)) == [
        ("changed, 1 to 2 instructions", "edited"),
        ("added", "fresh"),
        ("renamed", "to"),
        ("removed", "gone"),
    ]


def ptxas(name, architecture, stores):
    return (
        f"ptxas info    : Compiling entry function '{name}' for '{architecture}'\n"
        f"ptxas info    : Function properties for {name}\n"
        f"    64 bytes stack frame, {stores} bytes spill stores, 4 bytes spill loads\n"
    )


@pytest.mark.parametrize(
    ("compiled", "status"),
    [
        (ptxas("hot", "sm_90", 0) + ptxas("cold", "sm_90", 16) + ptxas("hot", "sm_80", 8), 0),
        (ptxas("hot", "sm_90", 4), 1),
        (ptxas("cold", "sm_90", 20), 1),
        (ptxas("hot", "sm_80", 4), spills.SKIPPED),
    ],
)
def test_a_spill_fails_unless_that_much_is_allowed(tmp_path, monkeypatch, compiled, status):
    monkeypatch.setattr(spills, "ALLOWED", tmp_path / "allowed.txt")
    spills.ALLOWED.write_text("# not hot\n16 c*ld\n")
    (tmp_path / "a.cu.o.ptxas").write_text(compiled)
    assert spills.check([str(tmp_path / "a.cu.o"), str(tmp_path / "b.c.o")]) == status


def row(table, shape, data="normal", **times):
    key = {"table": table, "shape": shape, "data": data, "route": ""}
    return [key | {"subject": name.replace("_", " "), "us": us} for name, us in times.items()]


def test_a_sweep_drops_a_value_that_ends_the_program_and_goes_on():
    def attempt(cases, changes):
        done = []
        for shape in (case.partition(";")[0] for case in cases):
            done += row("t", shape, rankd=10)
            for change in changes:
                if (shape, change) == ("b", "x=0"):
                    return done, False
                done += row("t", shape, **{change: 5 if shape == "c" else 10})
        return done, True

    cases = ["a; normal", "b; normal", "c; normal"]
    ratios, broken = sweep.try_changes(attempt, cases, ["x=0", "x=2"])
    assert broken == ["x=0"]
    assert ratios == {"x=2": dict(zip(cases, [1, 1, 0.5], strict=True))}


def test_a_change_is_better_only_if_no_case_loses():
    pairs = [(0.9, 1.02), (0.9, 1.1), (1, 1.1), (0.98, 1.02)]
    assert [sweep.judge({"a": a, "b": b}) for a, b in pairs] == ["better", "mixed", "worse", "same"]


def test_the_verdict_takes_the_fastest_peer_and_the_least_lead():
    run = (
        row("sort kernel", "u64 1 x 2^28", "uniform", rankd=100, cub=140, torch=300, floor=1)
        + row("sort kernel", "u64 1 x 2^28", "zipf", rankd=50, cub=45)
        + row("sort kernel", "u64 1 x 2^28", "periodic", rankd=200, cub=400)
        + row("topk kernel", "f32 1 x 9, k 1", rankd=10, torch=90, cub_unsorted=10)
        + row("topk kernel", "f32 2 x 9, k 1", rankd=10, torch=40)
        + row("topk kernel", "f32 1 x 9999, k 1024, unsorted", rankd=10, cub_unsorted=20)
    )
    printed = [" ".join(line.split()) for line in verdict.lines(run)]
    for start in (
        "MISS 1.40x must 1.5, goal 2.5 u64 1 x 2^28:",
        "MISS 0.90x must 0.95, goal 1.2 u64 1 x 2^28; zipf:",
        "ok 2.00x must 1.5 geometric mean of 2",
        "GOAL 2.00x must 1.2, goal 2 f32 1 x 9999",
    ):
        assert any(line.startswith(start) for line in printed), start


def test_attention_is_judged_by_mode_and_random_shapes_by_their_floor():
    table, shape = "attention kernel", "f32 1 x 8192, k 512"
    times = [
        *row(table, f"{shape}, unsorted", rankd=10, gvr=12, sglang=9),
        *row(table, f"{shape}, unsorted, ragged", rankd=10, deepselect=16),
        *row(table, shape, rankd=10, deepselect=12),
        *row("fresh topk", shape, median=10, slowest=14),
        *row("random topk", "within", rankd=19, floor=1),
        *row("random topk", "beyond", rankd=38, floor=1),
    ]
    marks = [text.split()[:2] for text in verdict.attention_lines(times)]
    assert [" ".join(mark) for mark in marks] == [
        *("MISS 0.90x", "MISS 0.90x", "GOAL 1.60x", "MISS 1.20x", "ok 1.4x", "MISS 0.50x")
    ]
    assert "| 1 of 2 | beyond |" in attention.random_table(records.rows_of(times, "random topk"))


def test_a_tail_is_judged_against_the_median_alone_and_less_is_better():
    run = (
        row("fairness", "Nothing", cpu_median=100, cpu_p99=150)
        + row("fairness", "A sort", cpu_median=300, cpu_p99=600, cpu_worst=1e6)
        + row("fairness on 2 cores", "A sort", cpu_p99=1e6, cpu_worst=20e3)
        + row("waits", "A timeout", cuda_late=1.3e6)
    )
    printed = [" ".join(line.split()[:2]) for line in verdict.fairness_lines(run)]
    assert printed == ["GOAL 1.5x", "MISS 6.0x", "ok 20.0", "MISS 1300.0"]


def test_a_sampler_is_judged_by_its_floor_its_peer_or_its_time_without_logprobs():
    def case(batch, setting, data="flat", **times):
        return row("sample kernel", f"f32 {batch} x 128256, {setting}", data, floor=10, **times)

    run = (
        case(1, "gumbel", rankd=14)
        + case(64, "gumbel", rankd=21)
        + case(64, "gumbel", "zipf", rankd=99)
        + case(1, "gumbel, top 5", rankd=27)
        + case(1, "greedy", rankd=11, sglang=12)
        + case(1, "gumbel, 3 drafts", rankd=20, flashinfer=30, flashinfer_alone=60)
        + case(1, "mixed", rankd=99)
    )
    lines = list(sampling.verdict_lines(run))
    assert [line.partition(":")[0] for line in lines] == [
        "MISS gumbel",
        "ok   gumbel, top 5",
        "GOAL greedy",
        "ok   gumbel, 3 drafts",
    ]
    assert lines[0].endswith(
        "1 meet the must and 1 the goal. The worst is f32 64 x 128256; flat: 21.0 against 20.0"
    )


def test_the_sampling_tables_show_a_loss_on_any_input_and_under_either_draw():
    run = (
        row("sample kernel", "bf16 1 x 151936, gumbel", "real logits", rankd=5, sglang=10)
        + row("sample kernel", "f32 1 x 262144, gumbel", "flat", rankd=10, sglang=8)
        + row("sample kernel", "f32 1 x 262144, cdf", "flat", rankd=16)
    )
    assert all(map(sampling.is_shown, run))
    rows = sampling.rows_with_peers(run)
    assert "| 2.00\u00d7 | **0.80\u00d7** to 2.00\u00d7 |" in sampling.main_table(rows)
    assert "**0.50\u00d7** to" in sampling.others_table(rows)


def results(rows, partial=False, gpu="one"):
    machine = {"cpu": "", "gpu": gpu, "partial": partial}
    return {"machines": {record["table"]: machine for record in rows}, "records": rows}


def test_a_run_replaces_only_its_own_tables_or_rows():
    other, second, new = row("u", "a", rankd=3), row("t", "b", rankd=2), row("t", "a", rankd=9)
    kept = results(row("t", "a", rankd=1, cub=1) + second + other)
    records.merge(kept, results(new, partial=True))
    assert kept["records"] == new + second + other
    with pytest.raises(ValueError, match="another GPU"):
        records.merge(kept, results(new, partial=True, gpu="two"))
    records.merge(kept, results(new, gpu="two"))
    assert kept["records"] == new + other
    assert [machine["gpu"] for machine in kept["machines"].values()] == ["two", "one"]


def test_the_pages_and_plots_are_those_of_the_kept_records():
    for path, content in report.generate(records.load(report.KEPT)).items():
        assert path.read_text() == content, f"{path} is stale: run tests/bench/report.py"
