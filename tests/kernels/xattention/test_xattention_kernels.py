"""The three kernels against their references: under the interpreter, or on a GPU."""

import pytest
import torch
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from benchrun.kernels import xattention
from benchrun.kernels.xattention import reference

TOLERANCE = {torch.float32: 1e-4, torch.float16: 2e-3, torch.bfloat16: 1e-2}
BF16 = pytest.param(torch.bfloat16, marks=pytest.mark.gpu)


def sharp(device, dtype, *shape):
    """Three times N(0, 1). Unit inputs give block sums so flat that wrong ones would pass."""
    return (3 * torch.randn(shape, device=device)).to(dtype)


def assert_matches(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    tolerance = TOLERANCE[actual.dtype]
    actual, expected = actual.float(), expected.float()
    floor = tolerance * expected.square().mean().sqrt().item()
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=floor)


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


# (B, H, Hk, Lq, Lk, D), and the options. A 16-bit tile spans 128 × 256 scores.
PROBLEMS = {
    "whole_tiles": ((1, 2, 2, 1024, 2048, 128), {"stride": 8, "block_size": 128}),
    "ragged_grouped": ((2, 4, 2, 261, 603, 40), {"stride": 2, "block_size": 16}),
    "causal_chunk": (
        (1, 2, 1, 771, 1219, 64),
        {"stride": 2, "block_size": 128, "causal": True, "chunk_start": 192, "real_q_len": 500},
    ),
    "one_token": ((1, 1, 1, 1, 1, 3), {"stride": 3, "block_size": 3, "causal": True}),
    "one_step": ((1, 3, 3, 300, 520, 64), {"stride": 1, "block_size": 4, "causal": True}),
    "widest_block": ((1, 1, 1, 150, 700, 16), {"stride": 1, "block_size": 128, "norm": 2.5}),
}


def problem(name, device, dtype):
    (batch, heads, key_heads, lq, lk, size), options = PROBLEMS[name]
    q = sharp(device, dtype, batch, heads, lq, size)
    return q, sharp(device, dtype, batch, key_heads, lk, size), options


CASES = [(name, torch.float16) for name in PROBLEMS] + [
    ("causal_chunk", torch.float32),
    pytest.param("whole_tiles", torch.bfloat16, marks=pytest.mark.gpu),
    pytest.param("causal_chunk", torch.bfloat16, marks=pytest.mark.gpu),
]


@pytest.mark.parametrize(("name", "dtype"), CASES, ids=str)
def test_scores_match_the_reference_outside_the_future(device, name, dtype):
    q, k, options = problem(name, device, dtype)
    options = {key: options[key] for key in options.keys() & {"stride", "causal", "chunk_start"}}
    actual = xattention.scores(q, k, **options)
    if options.get("causal"):
        actual = actual.tril(options.get("chunk_start", 0))
    assert_matches(actual, reference.scores(q, k, **options))


@pytest.mark.parametrize(("name", "dtype"), CASES, ids=str)
def test_estimate_matches_the_reference(device, name, dtype):
    q, k, options = problem(name, device, dtype)
    assert_matches(xattention.estimate(q, k, **options), reference.estimate(q, k, **options))


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["whole_tiles", "causal_chunk"])
def test_estimate_matches_the_reference_on_a_triton_whose_gluon_is_unknown(
    device, name, monkeypatch
):
    monkeypatch.setattr("triton.__version__", "99.0.0")
    q, k, options = problem(name, device, torch.bfloat16)
    assert_matches(xattention.estimate(q, k, **options), reference.estimate(q, k, **options))


@pytest.mark.parametrize("segment_size", [None, 8, 32])
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, BF16], ids=str)
def test_block_sums_match_the_reference_whatever_the_future_holds(
    device, dtype, causal, segment_size
):
    options = {"head_dim": 4, "stride": 2, "block_size": 16, "causal": causal}
    options |= {"chunk_start": 40, "real_q_len": 53, "segment_size": segment_size}
    storage = torch.full((2, 1, 27, 80), torch.nan, device=device, dtype=dtype)
    scores = storage[..., :67].copy_(4 * sharp(device, dtype, 2, 1, 27, 67))
    expected = reference.block_sums(scores, **options)
    if causal:
        scores.masked_fill_(torch.ones_like(scores, dtype=torch.bool).triu(41), torch.nan)
    assert_matches(xattention.block_sums(scores, **options), expected)


@pytest.mark.parametrize("segment_size", [None, 16])
def test_block_sums_take_a_transposed_matrix(device, segment_size):
    scores = sharp(device, torch.float16, 1, 2, 64, 16).mT
    options = {"head_dim": 1, "stride": 1, "block_size": 4, "segment_size": segment_size}
    assert_matches(
        xattention.block_sums(scores, **options), reference.block_sums(scores, **options)
    )


@pytest.mark.parametrize("layout", ["tokens_outermost", "misaligned", "broadcast"])
def test_estimate_takes_views(device, layout):
    base = sharp(device, torch.float16, 1, 96, 2, 33)
    q = {
        "tokens_outermost": base[..., :32].contiguous().transpose(1, 2),
        "misaligned": base.transpose(1, 2)[..., 1:],
        "broadcast": base[:, None, :, 0, :32].contiguous().expand(1, 2, 96, 32),
    }[layout]
    options = {"stride": 2, "block_size": 16}
    assert_matches(xattention.estimate(q, q, **options), reference.estimate(q, q, **options))


def test_estimate_keeps_tiles_apart_whose_peaks_differ_beyond_the_range_of_exp(device):
    q = torch.ones(1, 1, 8, 16, device=device, dtype=torch.float16)
    k = sharp(device, q.dtype, 1, 1, 4400, 16) / 8
    k[:, :, :4200] -= 100
    options = {"stride": 1, "block_size": 128}
    assert_matches(xattention.estimate(q, k, **options), reference.estimate(q, k, **options))


def test_causal_chunks_join_into_the_estimate_of_the_whole(device):
    q, k = sharp(device, torch.float16, 2, 1, 1, 608, 32)
    options = {"stride": 2, "block_size": 32, "causal": True}
    chunks = [
        xattention.estimate(q[:, :, at : at + 320], k, chunk_start=at // 2, **options)
        for at in (0, 320)
    ]
    assert_matches(torch.cat(chunks, dim=2), reference.estimate(q, k, **options))


def test_both_paths_match_the_reference_on_any_sizes(device):
    @settings(max_examples=10, phases=[Phase.generate])
    @given(
        lq=st.integers(1, 300),
        lk=st.integers(1, 900),
        stride=st.integers(1, 3),
        ratio=st.sampled_from([1, 2, 8, 32, 64]),
        causal=st.booleans(),
        start_block=st.integers(0, 9),
        real_q_len=st.none() | st.integers(0, 400),
    )
    def check(lq, lk, stride, ratio, causal, start_block, real_q_len):
        torch.manual_seed(lq)
        q, k = (sharp(device, torch.float32, 1, 1, length, 8) for length in (lq, lk))
        first = {"stride": stride, "causal": causal, "chunk_start": start_block * ratio}
        both = first | {"block_size": stride * ratio, "real_q_len": real_q_len}
        expected = reference.estimate(q, k, **both)
        assert_matches(xattention.estimate(q, k, **both), expected)
        scores = xattention.scores(q, k, **first)
        assert_matches(xattention.block_sums(scores, head_dim=8, **both), expected)

    check()


@pytest.mark.gpu
@pytest.mark.parametrize("causal", [False, True])
def test_all_kernels_are_right_at_128k_where_offsets_pass_2_to_the_31(device, causal):
    q = sharp(device, torch.bfloat16, 1, 32, 131072, 128)
    k = sharp(device, torch.bfloat16, 1, 8, 131072, 128)
    options = {"stride": 8, "block_size": 64, "causal": causal}
    fused = xattention.estimate(q, k, **options)
    scores = xattention.scores(q[:, 20:], k[:, 5:], stride=8, causal=causal)  # 6 GiB
    sums = xattention.block_sums(scores, head_dim=128, **options)
    for head in (0, 17, 31):
        one = q[:, [head]], k[:, [head // 4]]
        assert_matches(fused[:, [head]], reference.estimate(*one, **options))
    last = scores[:, -1:].tril() if causal else scores[:, -1:]
    assert_matches(last, reference.scores(q[:, -1:], k[:, -1:], stride=8, causal=causal))
    assert_matches(sums[:, -1:], reference.block_sums(last, head_dim=128, **options))


@pytest.mark.gpu
@pytest.mark.parametrize("block_size", [64, 512])
def test_estimate_needs_at_most_a_sixth_of_the_memory_of_the_score_matrix(device, block_size):
    q, k = sharp(device, torch.bfloat16, 2, 1, 32, 16384, 128)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    xattention.estimate(q, k, stride=8, block_size=block_size)
    assert torch.cuda.max_memory_allocated() - before <= 32 * 2048 * 2048 * 2 / 6


@pytest.mark.gpu
def test_a_captured_graph_reads_new_inputs(device):
    q, k, options = problem("ragged_grouped", device, torch.float16)

    def both_paths():
        scores = xattention.scores(q, k, stride=options["stride"])
        sums = xattention.block_sums(scores, head_dim=q.shape[3], **options)
        fused = xattention.estimate(q, k, **options)
        return sums, fused, xattention.select_blocks(fused)

    both_paths()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = both_paths()
    q.normal_(std=3)
    k.normal_(std=3)
    graph.replay()
    assert all(map(torch.equal, captured, both_paths()))
