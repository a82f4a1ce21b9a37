"""Generating through rankd, against transformers' own choices.

With RANKD_TEST_MODEL=openai-community/gpt2, on that model, which is downloaded. Without, on a tiny
one with random weights.
"""

import os
from pathlib import Path

import pytest

import rankd

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
generate = pytest.importorskip("rankd.transformers").generate

MODEL = os.environ.get("RANKD_TEST_MODEL")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# "The capital of France is" and "Once upon a time,", in GPT-2's tokens.
PROMPTS = torch.tensor([[464, 3139, 286, 4881, 318], [7454, 2402, 257, 640, 11]], device=DEVICE)
SHORT = {"min_new_tokens": 12, "max_new_tokens": 12, "pad_token_id": 50256}


@pytest.fixture(scope="module")
def model():
    if MODEL:
        return transformers.AutoModelForCausalLM.from_pretrained(MODEL).to(DEVICE)
    torch.manual_seed(1)
    config = transformers.GPT2Config(n_layer=1, n_head=2, n_embd=16, initializer_range=0.5)
    return transformers.GPT2LMHeadModel(config).eval().to(DEVICE)


@pytest.mark.parametrize("options", [{}, {"repetition_penalty": 1.3, "no_repeat_ngram_size": 2}])
def test_greedy_text_is_transformers_own(r, model, options):
    expected = model.generate(PROMPTS, do_sample=False, **SHORT, **options)
    assert generate(r, model, PROMPTS, **SHORT, **options).equal(expected)
    assert r.last_report


def test_a_seed_fixes_the_text_whatever_the_batch(r, model):
    def text(prompts, seed, **options):
        return generate(r, model, prompts, seed=seed, do_sample=True, **SHORT, **options).tolist()

    batch = text(PROMPTS, 7)
    assert batch == text(PROMPTS, [7, 8]) == text(PROMPTS[:1], 7) + text(PROMPTS[1:], 8)
    assert batch != text(PROMPTS, 9)
    first, second = text(PROMPTS[:1], 7, num_return_sequences=2)
    assert first == batch[0] != second


def test_settings_come_from_the_arguments_and_then_the_config(r, model):
    config = transformers.GenerationConfig(do_sample=True, top_k=1, **SHORT)
    greedy = model.generate(PROMPTS, do_sample=False, **SHORT)
    assert generate(r, model, PROMPTS, seed=1, generation_config=config).equal(greedy)
    assert not generate(r, model, PROMPTS, seed=1, generation_config=config, top_k=0).equal(greedy)
    assert config.do_sample and config.top_k == 1


def test_what_rankd_cannot_do_is_refused(r, model, refused):
    with refused("num_beams is set", rankd.Status.UNSUPPORTED):
        generate(r, model, PROMPTS, num_beams=2)


def kept_by_transformers(ids, logits, temperature, top_k, top_p, min_p, repetition_penalty):
    steps = [
        transformers.RepetitionPenaltyLogitsProcessor(repetition_penalty),
        transformers.TemperatureLogitsWarper(temperature),
        transformers.TopKLogitsWarper(top_k or logits.shape[-1]),
        transformers.TopPLogitsWarper(min(top_p, 1.0)),
        transformers.MinPLogitsWarper(min_p),
    ]
    return transformers.LogitsProcessorList(steps)(ids, logits.double()).isfinite()


@pytest.mark.parametrize(
    "settings",
    [
        (1.0, 50, 1.0, 0.0, 1.0),
        (0.8, 0, 0.9, 0.0, 1.0),
        (1.5, 0, 1.0, 0.05, 1.0),
        (0.7, 40, 0.95, 0.02, 1.2),
        (1.3, 1000, 0.6, 0.1, 1.5),
    ],
)
def test_the_kept_tokens_are_those_of_transformers_processors(r, model, settings):
    temperature, top_k, top_p, min_p, penalty = settings
    with torch.no_grad():
        logits = model(PROMPTS).logits.flatten(0, 1)
    ids = PROMPTS.repeat_interleave(PROMPTS.shape[1], 0)
    options = {"keep_ties": True, "min_p_last": True, "final_logprobs": True}
    options.update(prompt=ids, repetition_penalty=penalty, logprobs=logits.shape[-1])
    out = r.sample(logits, temperature, top_k, top_p, min_p, **options).check()
    ours = torch.zeros(len(logits), logits.shape[-1] + 1, dtype=torch.bool, device=DEVICE)
    ours = ours.scatter(1, out.top_tokens + 1, True)[:, 1:]

    def theirs(slack):
        p = top_p if top_p == 1 else top_p + slack
        return kept_by_transformers(
            ids, logits, temperature, top_k, p, min_p * (1 - slack), penalty
        )

    # Which of several equal logits top_p keeps is up to transformers' unstable sort.
    def best_first(kept):
        return logits.masked_fill(~kept, -torch.inf).sort(descending=True).values

    assert (best_first(theirs(-1e-5)) <= best_first(ours)).all()
    assert (best_first(ours) <= best_first(theirs(1e-5))).all()


@pytest.mark.skipif(not MODEL, reason="RANKD_TEST_MODEL is not set")
def test_the_example_streams_the_same_text_for_the_same_seed(python):
    example = Path(__file__).parents[2] / "client/examples/generate.py"
    first, second = (python(example, "Hello,", "--model", MODEL, "--tokens", "9") for _ in range(2))
    assert first == second and first.startswith("Hello,") and len(first.split()) > 3
