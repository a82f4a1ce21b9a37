"""Top-k of padded rows: lengths, starts, shifts and page tables."""

import numpy as np
import pytest

import rankd

EVERY_WAY = True
X = np.array([[3, 9, 9, 1, 7, 8], [5, 4, 6, 2, 0, 6]], np.float32)


def test_only_the_window_is_ranked_and_indices_count_from_its_start(r, put):
    lengths, starts = put(np.array([4, 2], np.int32)), put(np.array([2, 0], np.int32))
    values, indices = r.topk(put(X), 3, lengths=lengths, starts=starts)
    assert values.tolist() == [[9, 8, 7], [5, 4, 0]]
    assert indices.tolist() == [[0, 3, 2], [0, 1, -1]]


def test_lengths_and_starts_are_clamped_to_the_row(r):
    assert r.argtopk(X, 2, lengths=[2**40, -1]).tolist() == [[1, 2], [-1, -1]]
    assert r.argtopk(X, 2, starts=[-5, 6], lengths=[2, 2]).tolist() == [[1, 0], [-1, -1]]
    assert r.argtopk(X, 2, starts=[5, 4]).tolist() == [[0, -1], [1, 0]]


def test_lengths_follow_the_axis(r):
    assert r.topk(X.T, 1, axis=0, lengths=[1, 3])[1].tolist() == [[0, 2]]


def test_argtopk_gives_k_indices_of_32_bits_unless_out_has_64(r):
    found = r.argtopk(X, 8, False)
    assert found.dtype == np.int32
    assert found.tolist() == [[3, 0, 4, 5, 1, 2, -1, -1], [4, 3, 1, 0, 2, 5, -1, -1]]
    out = np.zeros((2, 1), np.int64)
    assert r.argtopk(X, 1, shifts=[2**31 - 1, 0], out=out) is out
    assert out.tolist() == [[2**31], [2]]


def test_a_page_table_maps_the_shifted_indices(r):
    table = np.array([[10, 20, 30], [40, 50, 60]], np.int32)
    assert r.argtopk(X, 3, page_table=table, page_size=2).tolist() == [[21, 40, 61], [100, 121, 80]]
    assert r.argtopk(X, 1, page_table=table[0], page_size=2).tolist() == [[21], [40]]
    found = r.argtopk(X, 1, shifts=[1, 0], page_table=table, page_size=2, page_rows=[1, 0])
    assert found.tolist() == [[100], [40]]


def test_a_page_that_is_missing_negative_or_too_large_gives_minus_one(r):
    table = np.array([[-1, 20], [2**30, 50]], np.int32)
    assert r.argtopk(X, 3, page_table=table, page_size=2).tolist() == [[-1, 40, -1], [100, -1, -1]]
    assert r.argtopk(X, 1, page_table=table, page_size=4, page_rows=[2, -1]).tolist() == [[-1]] * 2


@pytest.mark.parametrize(
    ("cause", "call"),
    {
        r"lengths has shape \(3,\)": lambda r: r.topk(X, 1, lengths=[1, 2, 3]),
        "starts holds float64": lambda r: r.topk(X, 1, starts=[0.5, 1]),
        "not segments": lambda r: r.topk(X[0], 1, offsets=[0, 6], lengths=[1]),
        "records takes no lengths": lambda r: r.topk(np.zeros(2, "i4,i4"), 1, lengths=[1]),
        "page_size is 3": lambda r: r.argtopk(X, 1, page_table=[[0], [1]], page_size=3),
        "no page_table": lambda r: r.argtopk(X, 1, page_size=2),
        r"page_table is given for shape \(3,\)": lambda r: r.argtopk(X, 1, page_table=[[0]] * 3),
    }.items(),
)
def test_bad_arguments_are_refused(r, refused, cause, call):
    with refused(cause):
        call(r)


def test_the_winners_of_a_row_do_not_depend_on_its_padding_or_its_batch():
    random = np.random.default_rng(3)
    x, lengths = (
        random.integers(0, 50, (9, 30_000)).astype(np.float32),
        random.integers(0, 30_000, 9),
    )
    found = rankd.local().argtopk(x, 512, lengths=lengths, ordering="unsorted")
    for row, length, indices in zip(x, lengths, found, strict=True):
        expected = np.argsort(-row[:length], kind="stable")[:512]
        assert sorted(indices[: len(expected)]) == sorted(expected)
