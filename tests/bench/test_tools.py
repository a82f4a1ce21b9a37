"""The judgement of compare.py and sass.py, on made-up times and listings."""

import math
import random

import compare
import pytest
import sass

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


def cases_that_are(verdict, measure):
    return [case for case, (_, said) in compare.compare(measure, 1, 24).items() if said == verdict]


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
