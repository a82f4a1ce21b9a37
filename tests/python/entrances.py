"""Every argument that takes an array: two good values for it, and a call that gives them."""

from collections.abc import Callable
from typing import Any

import numpy as np

import rankd

_KEYS = np.array([1, 4])
_ROWS = np.array([[5, 7], [9, 8]])
_LOGITS = np.array([[0, 1, 2], [2, 1, 0]], np.float32)


def _sample(r: rankd.Client, logits: Any = _LOGITS, **options: Any) -> Any:
    usual: dict[str, Any] = {"seed": 1, "frequency_penalty": 1.0}
    out = r.sample(logits, logprobs=3, final_logprobs=True, **usual | options).check()
    return np.append(out.top_logprobs, out.tokens)


def _assign(r: rankd.Client, x: Any) -> Any:
    resident = r.resident_zeros(2, np.int16)
    resident[:] = x
    return resident.download()


ENTRANCES: dict[str, tuple[list[Any], Callable[[rankd.Client, Any], Any]]] = {
    "sort": ([2, 1], lambda r, x: r.sort(x)),
    "argsort": ([2, 1], lambda r, x: r.argsort(x)),
    "topk": ([2, 1], lambda r, x: r.topk(x, 1)),
    "unique": ([2, 2], lambda r, x: r.unique(x)),
    "reduce": ([2, 1], lambda r, x: r.reduce(x)),
    "scan": ([2, 1], lambda r, x: r.scan(x)),
    "histogram": ([2, 1], lambda r, x: r.histogram(x, 3, (0, 3))),
    "items": ([2, 1], lambda r, x: r.gather(x, [1])),
    "sorted values": ([2, 1], lambda r, x: r.sort_by_key(_KEYS, x, True)),
    "grouped values": ([2, 1], lambda r, x: r.group(_KEYS, x)),
    "selected values": ([2, 1], lambda r, x: r.select(_KEYS, (">", 1), values=x)),
    "merged values": ([2, 1], lambda r, x: r.merge(_KEYS, _KEYS, _KEYS, x)),
    "other_keys": ([2, 3], lambda r, x: r.merge(_KEYS, x)),
    "scan's keys": ([2, 1], lambda r, x: r.scan(_KEYS, keys=x)),
    "needles": ([2, 1], lambda r, x: r.searchsorted(_KEYS, x)),
    "edges": ([0, 2], lambda r, x: r.histogram(_KEYS, x)),
    "range": ([0, 2], lambda r, x: r.histogram(_KEYS, 2, x)),
    "flags": ([False, True], lambda r, x: r.select(_KEYS, x)),
    "indices": ([1, 0], lambda r, x: r.gather(_KEYS, x)),
    "k": ([2, 1], lambda r, x: r.topk(_ROWS, x)),
    "lengths": ([2, 1], lambda r, x: r.topk(_ROWS, 2, lengths=x)),
    "starts": ([1, 0], lambda r, x: r.argtopk(_ROWS, 2, starts=x)),
    "page_table": ([2, 1], lambda r, x: r.argtopk(_ROWS, 2, page_table=x)),
    "sort's offsets": ([0, 2], lambda r, x: r.sort(_KEYS, True, x)),
    "reduce's offsets": ([0, 2], lambda r, x: r.reduce(_KEYS, offsets=x)),
    "upload": ([2, 1], lambda r, x: r.upload(x).download()),
    "assignment": ([2, 1], _assign),
    "beside a resident array": ([2, 1], lambda r, x: r.group(r.upload(_KEYS), x)[1].download()),
    "temperature": ([0.5, 2.0], lambda r, x: _sample(r, temperature=x)),
    "top_k": ([2, 1], lambda r, x: _sample(r, top_k=x)),
    "seed": ([2, 1], lambda r, x: _sample(r, seed=x)),
    "position": ([2, 1], lambda r, x: _sample(r, position=x)),
    "switch": ([False, True], lambda r, x: _sample(r, temperature=2, temperature_last=x)),
    "mask": ([False, True], lambda r, x: _sample(r, _LOGITS[:, :2], mask=x)),
    "allowed_tokens": ([2, 1], lambda r, x: _sample(r, allowed_tokens=x)),
    "history": ([2, 1], lambda r, x: _sample(r, history=x)),
    "a row's history": ([2, 1], lambda r, x: _sample(r, history=[x, None])),
    "prompt": ([2, 1], lambda r, x: _sample(r, prompt=x, repetition_penalty=2)),
    "bias": ([0.5, 2.0], lambda r, x: _sample(r, bias=rankd.Bias([0, 1, 2], [0, 1], x))),
    "counts": ([2, 1], lambda r, x: _sample(r, history=rankd.History([0, 1, 2], [0, 1], x))),
}
