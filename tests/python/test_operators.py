"""rankd.torch: the operators under autograd, opcheck, torch.compile and CUDA graphs."""

import pytest

import rankd

torch = pytest.importorskip("torch")
operators = pytest.importorskip("rankd.torch")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request):
    torch.manual_seed(1)
    return request.param


def same(found, expected):
    torch.testing.assert_close(tuple(found), tuple(expected), rtol=0, atol=0)


@pytest.mark.parametrize("axis", [-1, 0])
def test_results_and_gradients_are_torchs_own(device, axis):
    x = torch.randn(7, 40, device=device, requires_grad=True)
    for ours, theirs in [
        (operators.topk(x, 3, axis=axis), x.topk(3, axis)),
        (operators.topk(x, 99, False, axis=axis), x.sort(axis)),
        (operators.sort(x, True, axis=axis), x.sort(axis, descending=True)),
    ]:
        same(ours, theirs)
        weights = torch.randn_like(theirs[0])
        same(torch.autograd.grad(ours[0], x, weights), torch.autograd.grad(theirs[0], x, weights))
    wide = x[:3, :5].double()
    assert torch.autograd.gradgradcheck(lambda y: operators.topk(y, 2, axis=axis)[0] ** 2, wide)


@pytest.mark.parametrize("axis", [-1, 0])
def test_the_gradient_of_padded_rows_reaches_only_their_winners(device, axis):
    x = (
        torch.tensor([[1.0, 5, 2, 7], [4, 3, 9, 8]], device=device)
        .movedim(-1, axis)
        .requires_grad_()
    )
    lengths, starts = torch.tensor([[2, 1], [1, -1]], dtype=torch.int32, device=device)
    values, indices = operators.topk(x, 2, axis=axis, lengths=lengths, starts=starts)
    assert indices.movedim(axis, -1).tolist() == [[0, 1], [0, -1]]
    (gradient,) = torch.autograd.grad(values, x, values + 1)
    assert gradient.movedim(axis, -1).tolist() == [[0, 6, 3, 0], [5, 0, 0, 0]]
    table = torch.tensor([[3], [5]], device=device)
    rows = x.movedim(axis, -1)
    found = operators.argtopk(rows, 2, lengths=lengths, page_table=table, page_size=4)
    assert found.tolist() == [[13, 12], [20, -1]]


def test_they_pass_opcheck(device):
    x = torch.randn(3, 50, device=device, requires_grad=True)
    seeds, top_p = torch.arange(3, device=device), torch.rand(3, device=device)
    for operator, arguments, keywords in [
        (torch.ops.rankd.topk, (x, 4), {}),
        (torch.ops.rankd.topk, (x, 9, False, 0), {}),
        (torch.ops.rankd.topk, (x, 4, True, -1, 2 * seeds, seeds), {}),
        (torch.ops.rankd.argtopk, (x, 60, 9 * seeds), {"page_table": seeds, "page_size": 8}),
        (torch.ops.rankd.sort, (x.t(),), {}),
        (torch.ops.rankd.sample, (x, seeds), {"top_p": top_p, "draw": "gumbel"}),
    ]:
        torch.library.opcheck(operator.default, arguments, keywords)


def step(logits, position):
    tokens, _ = operators.sample(logits, 0.8, 20, 0.9, seed=2**63, position=position, draw="gumbel")
    values, indices = torch.ops.rankd.topk(logits * 2, 5)
    return tokens, indices, values + operators.sort(logits)[0][:, :5]


def test_sampling_is_that_of_local(device, refused):
    logits = torch.randn(4, 300, device=device)
    expected = rankd.local().sample(logits, 0.8, 20, 0.9, seed=2**63, position=5, draw="gumbel")
    same(step(logits, 5)[:1], [expected.tokens])
    with refused("position is -1"):
        step(logits, -1)


def test_they_compile_into_one_graph_for_any_batch(device):
    # Inductor's code for a CPU takes a minute to compile, and only calls the operators.
    backend = "inductor" if device == "cuda" else "aot_eager"
    torch.compiler.reset()
    compiled = torch.compile(step, fullgraph=True, dynamic=True, backend=backend)
    for rows in 2, 5:
        logits = torch.randn(rows, 300, device=device, requires_grad=True)
        found, expected = compiled(logits, rows), step(logits, rows)
        same(found, expected)
        same(*(torch.autograd.grad(result[-1].sum(), logits) for result in (found, expected)))


@pytest.mark.filterwarnings("ignore:Dynamo does not know how to trace")
def test_local_itself_is_left_out_of_compilation():
    graphs, local = [], rankd.Local(1)

    @torch.compile(backend=lambda graph, _: graphs.append(graph) or graph)
    def draw(logits):
        return local.sample(logits * 2, [0.0]).tokens

    assert [draw(torch.eye(3)[n : n + 1]).item() for n in range(3)] == [0, 1, 2]
    assert len(graphs) == 1


def test_without_a_seed_each_draw_follows_torchs_generator(device):
    def draw_twice(logits):
        return operators.sample(logits)[0], operators.sample(logits)[0]

    compiled = torch.compile(draw_twice, fullgraph=True, backend="aot_eager")
    runs = []
    for _ in range(2):
        torch.manual_seed(3)
        runs.append(compiled(torch.zeros(8, 1000, device=device)))
    same(*runs)
    assert not runs[0][0].equal(runs[0][1])


@needs_gpu
def test_a_cuda_graph_draws_anew_at_each_replay():
    logits, position = torch.randn(8, 1000, device="cuda"), torch.tensor(0, device="cuda")
    step(logits, position)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        captured, (unseeded, _) = step(logits, position), operators.sample(logits)
    drawn = set()
    for _ in range(3):
        position += 1
        graph.replay()
        same(captured, step(logits, position))
        drawn.add(tuple(unseeded.tolist()))
    assert len(drawn) == 3
