"""Finds the keys with the greatest totals among many (key, amount) events.

The events go to the daemon once. A sort, a group and a top-k then run there as one chain, and only
the winners come back. Needs a running daemon.
"""

import argparse
import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

import rankd

Columns = tuple[NDArray[Any], NDArray[Any]]


def top_totals(r: rankd.Client, keys: NDArray[Any], amounts: NDArray[Any], k: int) -> Columns:
    """The k best keys and their totals, which have the amounts' type. Smaller keys win ties."""
    with r.chain():
        events = r.upload(keys), r.upload(amounts)
        r.sort_by_key(*events, out=events)
        distinct, totals = r.group(*events, "sum")
        best_totals, places = r.topk(totals, k)
        best_keys = r.gather(distinct, places)
    return best_keys.download(), best_totals.download()


def make_events(count: int, seed: int = 1) -> Columns:
    """About 64 events for each key. The keys are spread over all of uint32, like hashes."""
    random = np.random.default_rng(seed)
    known = random.integers(0, 2**32, count // 64 + 1, np.uint32)
    keys = known[random.integers(0, len(known), count, np.uint32)]
    return keys, random.integers(1, 10_000, count, np.int32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1 << 28)
    parser.add_argument("-k", type=int, default=100)
    args = parser.parse_args()
    if args.events < 0 or args.k < 0:
        parser.error("--events and -k must not be negative")

    with rankd.connect() as r:
        keys, amounts = make_events(args.events)
        start = time.perf_counter()
        best_keys, totals = top_totals(r, keys, amounts, args.k)
        seconds = time.perf_counter() - start
    for key, total in zip(best_keys, totals, strict=True):
        print(f"{key:10} {total:10}")
    print(f"{args.events:,} events in {seconds:.3f} s")


if __name__ == "__main__":
    main()
