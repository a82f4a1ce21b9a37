"""DataFrames come out as from pandas' stable sort."""

import itertools

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from expected import check_frame, skewed, stable

import rankd
from rankd.dask import sort_partition, sort_values

pytestmark = pytest.mark.usefixtures("in_process")

ROWS = 300
ENDS = list(itertools.product((True, False), ("last", "first")))

# Each makes a column from small integers.
COMPLETE = {
    "int8": lambda i: (i - 4).astype("int8"),
    "uint64": lambda i: i.astype("uint64") + np.uint64(2**63),
    "bool": lambda i: i > 3,
}
WITH_MISSING = {
    "float": lambda i: i.map(dict(enumerate([np.inf, -np.inf, 0.0, -0.0, 1e308, -1e308, 1, 2, 3]))),
    "already sorted": lambda i: pd.Series(np.arange(ROWS, dtype="float32"), i.index),
    "all missing": lambda i: i * np.nan,
    "Int64": lambda i: i.astype("Int64") + 2**62,
    "Float32": lambda i: i.astype("Float32"),
    "boolean": lambda i: (i > 3).astype("boolean"),
    "arrow int": lambda i: i.astype("int16[pyarrow]"),
    "arrow time": lambda i: pd.to_datetime(i).astype("timestamp[ns, tz=UTC][pyarrow]"),
    "arrow date": lambda i: pd.to_datetime(i, unit="D").astype("date32[pyarrow]"),
    "datetime": lambda i: pd.to_datetime(i - 4, unit="s"),
    "zoned": lambda i: pd.to_datetime(i, unit="h", utc=True).dt.tz_convert("+09:00"),
    "timedelta": lambda i: pd.to_timedelta(i - 4, unit="ms"),
    "category": lambda i: i.astype(pd.CategoricalDtype([3, 1, 4, 5, 0, 2, 6, 8, 7, 9])),
    "string": lambda i: i.map(dict(enumerate(["", "a", "B", "ab", "é", "0", "2", "😀", " "]))),
}
ONLY_IN_PARTITIONS = {
    "object": lambda i: i.astype(str).astype(object),
    "period": lambda i: pd.to_datetime(i, unit="D").dt.to_period("D"),
}


@pytest.fixture
def frame(random):
    def digits():
        return pd.Series(random.integers(0, 9, ROWS))

    columns = {name: make(digits()) for name, make in COMPLETE.items()}
    for name, make in (WITH_MISSING | ONLY_IN_PARTITIONS).items():
        columns[name] = make(digits()).mask(digits() == 0)
    return pd.DataFrame(columns).assign(row=np.arange(ROWS))


@pytest.mark.parametrize("name", COMPLETE | WITH_MISSING | ONLY_IN_PARTITIONS)
def test_a_partition_sorts_by_any_column(frame, name):
    for ends in ENDS:
        assert list(sort_partition(frame, name, *ends).row) == list(stable(frame, name, *ends).row)
    assert sort_partition(frame[:0], name).dtypes.equals(frame.dtypes)


def test_a_partition_sorts_by_several_columns(frame, random):
    frame.index = frame["int8"].to_numpy()  # neither unique nor sorted
    for na_position, ignore_index in itertools.product(("first", "last"), [False, True] * 4):
        by = random.choice(frame.columns, 3, replace=False).tolist()
        ascending = (random.random(3) < 0.5).tolist()
        pd.testing.assert_frame_equal(
            sort_partition(frame, by, ascending, na_position, ignore_index),
            stable(frame, by, ascending, na_position, ignore_index=ignore_index),
        )


def test_dask_takes_the_partition_sort(frame):
    frame, by = frame[["int8", "float", "row"]], ["int8", "float"]
    found = dd.from_pandas(frame, 3).sort_values(
        by,
        ascending=[False, True],
        na_position="first",
        shuffle_method="tasks",
        sort_function=sort_partition,
        sort_function_kwargs={"engine": "cpu"},
    )
    check_frame(found, stable(frame, by, [False, True], "first"))


@pytest.mark.parametrize("name", COMPLETE | WITH_MISSING)
def test_a_whole_frame_sorts_by_any_column(frame, name):
    lazy = dd.from_pandas(frame[[name, "row"]], 3)
    whole = lazy.compute()  # Dask has its own dtype for strings
    for ends in ENDS if name in ("float", "string") else [(True, "first")]:
        check_frame(sort_values(lazy, name, *ends), stable(whole, name, *ends))


@pytest.mark.parametrize("rows", [range(0), range(1), range(100, 180)], ids=str)
def test_partitions_may_be_empty(frame, rows):
    lazy = dd.from_pandas(frame[["float", "bool", "row"]], 4)
    lazy = lazy[lazy.row.isin(list(rows))]
    arguments = (["float", "bool"], [False, True], "first")
    check_frame(sort_values(lazy, *arguments), stable(lazy.compute(), *arguments))


def test_what_follows_a_sort_sees_its_order(random):
    frame = pd.DataFrame({"a": skewed(random, ROWS), "b": skewed(random, ROWS), "c": range(ROWS)})
    found = sort_values(
        dd.from_pandas(frame, 3), ["a", "b"], na_position="first", ignore_index=True
    )
    expected = stable(frame, ["a", "b"], na_position="first", ignore_index=True)
    pd.testing.assert_frame_equal(found.head(3), expected.head(3))
    assert list(found.c[found.c > 9].compute()) == list(expected.c[expected.c > 9])


MISTAKES = {
    "not a Dask DataFrame": lambda x: sort_values(x.row, "row"),
    "by is empty": lambda x: sort_values(x, []),
    "by names 'price', and the frame has 0": lambda x: sort_values(x, ["row", "price"]),
    r"ascending is \[True\]": lambda x: sort_values(x, ["row", "bool"], [True]),
    "ascending is 'no'": lambda x: sort_values(x, "row", "no"),
    "na_position is 'top'": lambda x: sort_values(x, "row", na_position="top"),
    "call categorize": lambda x: sort_values(x.astype({"row": "category"}), "row"),
    "'period', is period": lambda x: sort_values(x, "period"),
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_a_mistake_is_named_before_any_task_runs(frame, cause):
    with pytest.raises(rankd.Error, match=cause):
        MISTAKES[cause](dd.from_pandas(frame[["row", "bool", "period"]], 2))
