"""The top-k of sparse attention, against the PyTorch back end that each engine has for it."""

from types import SimpleNamespace

import pytest
import sglang_step  # noqa: F401  (each of these isolates its engine)
import torch
import vllm_step  # noqa: F401
from isolation import DEVICE, ON_GPU
from sglang.kernels.ops.attention.dsv4 import topk as sglang_kernels
from sglang.srt.layers.attention.dsa.dsa_topk_backend import DSATopKBackend, TopkTransformMethod
from vllm.model_executor.layers.indexer_topk import SparseIndexerTopk

from rankd.sglang import _indexer as sglang_indexer
from rankd.vllm import _indexer as vllm_indexer

STOCK_DECODE = SparseIndexerTopk.forward
vllm_indexer.install()
sglang_indexer.install()

WIDTH, PAGE = 40_000, 64
LENGTHS = [0, 1, 511, 2048, 2049, 9001, 33_333, 36_000]
ROWS = len(LENGTHS)
every_k = pytest.mark.parametrize("k", [512, 2048])


def integers(values):
    return torch.as_tensor(values, dtype=torch.int32, device=DEVICE)


def distinct_scores(width=WIDTH):
    """Without ties, since PyTorch may break them any way. The rows have gaps, as DeepGEMM's do."""
    return torch.rand(ROWS, width + 8, device=DEVICE).argsort().float().sub_(width / 2)[:, :width]


def assert_same_sets(found, expected):
    assert found.dtype == torch.int32
    assert torch.equal(found.sort().values, expected.int().sort().values)
    assert (found[:, :-1] >= 0).int().sub((found[:, 1:] >= 0).int()).min() >= 0  # padding is last


def vllm_stock(logits, seq_lens, next_n, k):
    out = torch.empty(ROWS, k, dtype=torch.int32, device=DEVICE)
    STOCK_DECODE(SparseIndexerTopk("torch"), logits, seq_lens, next_n, out, k, WIDTH)
    return out


@every_k
@pytest.mark.parametrize("next_n", [1, 2])
def test_vllm_decodes_with_the_same_keys(k, next_n):
    logits, seq_lens = distinct_scores(), integers(LENGTHS[::next_n])[:, None]
    buffer = torch.full((ROWS + 3, k + 16), -7, dtype=torch.int32, device=DEVICE)
    SparseIndexerTopk("auto")(logits, seq_lens, next_n, buffer[:ROWS, :k], k, WIDTH)
    assert_same_sets(buffer[:ROWS, :k], vllm_stock(logits, seq_lens, next_n, k))
    assert (buffer[ROWS:] == -7).all() and (buffer[:, k:] == -7).all()


@every_k
def test_vllm_prefills_with_indices_from_each_rows_start(k):
    logits, lengths, starts = distinct_scores(), integers(LENGTHS), integers(range(0, 3001, 401))
    out = torch.empty(ROWS, k, dtype=torch.int32, device=DEVICE)
    SparseIndexerTopk("auto").forward_prefill(logits, starts, starts + lengths, out, k)
    moved = torch.stack([row.roll(-int(start)) for row, start in zip(logits, starts, strict=True)])
    assert_same_sets(out, vllm_stock(moved, lengths, 1, k))


def test_vllm_hands_over_bf16_and_earlier_keys_win_its_ties():
    logits, selector = torch.zeros(ROWS, 300, device=DEVICE).bfloat16(), SparseIndexerTopk("auto")
    assert selector.takes_bf16_logits(logits, 512, ROWS)
    out = torch.empty(ROWS, 512, dtype=torch.int32, device=DEVICE)
    selector(logits, integers([200] * ROWS), 1, out[:, :64], 64, 300)
    assert_same_sets(out[:, :64], integers(range(64)).expand(ROWS, -1))
    selector(logits, integers([999] * ROWS), 1, out, 512, 300)  # wider than the logits
    assert_same_sets(out, integers([*range(300), *[-1] * 212]).expand(ROWS, -1))


def sglang_metadata(requests):
    pages = -(-WIDTH // PAGE)
    return SimpleNamespace(
        real_page_table=torch.randperm(requests * pages, device=DEVICE).int().view(requests, pages),
        page_size=PAGE,
        topk_v2_plan=torch.empty(ROWS + 1, 2),
        token_to_batch_idx=integers([row * requests // ROWS for row in range(ROWS)]),
        prefill_cp_sharded=False,
    )


def through_pages(indices, table):
    slots = table.gather(1, indices.clamp(min=0).long() // PAGE) * PAGE + indices % PAGE
    return slots.masked_fill(indices < 0, -1)


@every_k
def test_sglang_decodes_with_the_same_slots(k):
    scores, lengths, metadata = distinct_scores(), integers(LENGTHS), sglang_metadata(ROWS)
    table, stock = metadata.real_page_table, DSATopKBackend.TORCH.topk_func(scores, lengths, k)
    found = DSATopKBackend.SGL_KERNEL.topk_transform(
        scores, lengths, k, TopkTransformMethod.PAGED, metadata
    )
    assert_same_sets(found, through_pages(stock, table))

    raw = torch.empty_like(found)
    sglang_kernels.topk_transform_paged_v2(scores, lengths, None, raw, PAGE, None)
    assert_same_sets(raw, stock)
    sglang_kernels.topk_transform_paged_v2(scores, lengths, table, found, PAGE, None, raw.zero_())
    assert_same_sets(raw, stock)
    assert torch.equal(found, through_pages(raw, table))


@every_k
@pytest.mark.parametrize("method", TopkTransformMethod)
def test_sglang_prefills_with_the_same_slots(k, method):
    scores, lengths, metadata = distinct_scores(), integers(LENGTHS), sglang_metadata(3)
    starts, offsets = integers(range(0, 3001, 401)), integers(range(5, 5 + 7 * ROWS, 7))
    stock = DSATopKBackend.TORCH.topk_func(scores, lengths, k, starts)
    found = DSATopKBackend.SGL_KERNEL.topk_transform(
        scores, lengths, k, method, metadata, topk_indices_offset=offsets, row_starts=starts
    )
    if method == TopkTransformMethod.PAGED:
        expected = through_pages(stock, metadata.real_page_table[metadata.token_to_batch_idx])
    else:
        expected = (stock + offsets[:, None]).masked_fill(stock < 0, -1)
    assert_same_sets(found, expected)


@pytest.mark.skipif(not ON_GPU, reason="no GPU")
def test_a_graph_follows_lengths_that_change_between_replays():
    scores, lengths, metadata = distinct_scores(), integers([1] * ROWS), sglang_metadata(ROWS)
    arguments = scores, lengths, 2048, TopkTransformMethod.PAGED, metadata
    DSATopKBackend.SGL_KERNEL.topk_transform(*arguments)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        found = DSATopKBackend.SGL_KERNEL.topk_transform(*arguments)
    lengths.copy_(integers(LENGTHS))
    graph.replay()
    stock = DSATopKBackend.TORCH.topk_func(scores, lengths, 2048)
    assert_same_sets(found, through_pages(stock, metadata.real_page_table))
