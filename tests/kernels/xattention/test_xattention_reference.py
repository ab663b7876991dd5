"""The references and the selection, against the definitions written as loops."""

import itertools
import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from benchrun.kernels.xattention import reference, select_blocks


def test_a_score_is_the_antidiagonal_of_its_tile_of_the_zero_padded_product():
    torch.manual_seed(0)
    q, k = torch.randn(2, 4, 10, 5), torch.randn(2, 2, 7, 5)
    product = torch.zeros(2, 4, 12, 9)
    product[..., :10, :7] = q @ k[:, [0, 0, 1, 1]].mT
    expected = torch.zeros(2, 4, 4, 3)
    for i, j, t in itertools.product(range(4), range(3), range(3)):
        expected[..., i, j] += product[..., 3 * i + 2 - t, 3 * j + t]
    torch.testing.assert_close(reference.scores(q, k, stride=3), expected)


@pytest.mark.parametrize("causal", [False, True])
def test_a_block_sum_totals_the_softmax_of_its_live_rows(causal):
    torch.manual_seed(0)
    scores = 20 * torch.randn(1, 1, 7, 11)
    expected = torch.zeros(4, 6)
    for i in range(5):  # rows 0 to 4 sit at 4 to 8, below real_q_len
        seen = scores[0, 0, i, : i + 5] if causal else scores[0, 0, i]
        for j, p in enumerate((seen / (3 * math.sqrt(16) * 0.5)).softmax(0)):
            expected[i // 2, j // 2] += p
    actual = reference.block_sums(
        scores, head_dim=16, stride=3, block_size=6, norm=0.5,
        causal=causal, chunk_start=4, real_q_len=9,
    )  # fmt: skip
    torch.testing.assert_close(actual[0, 0], expected)


def test_the_reference_estimate_joins_the_two_stages():
    torch.manual_seed(0)
    q, k = 3 * torch.randn(1, 2, 50, 8), 3 * torch.randn(1, 1, 70, 8)
    options = {"stride": 4, "block_size": 8, "causal": True, "chunk_start": 4}
    expected = reference.block_sums(reference.scores(q, k, stride=4), head_dim=8, **options)
    torch.testing.assert_close(reference.estimate(q, k, **options), expected)


def _greedy(row, threshold, diagonal):
    visible = range(len(row) if diagonal is None else min(len(row), diagonal + 1))
    kept = set() if diagonal is None else {0, diagonal} & set(visible)
    for j in sorted(visible, key=lambda j: -row[j]):
        if sum(row[i] for i in kept) < threshold * sum(row[i] for i in visible):
            kept.add(j)
    return [j in kept for j in range(len(row))]


@settings(max_examples=60)
@given(
    seed=st.integers(0, 2**16),
    rows=st.integers(1, 5),
    columns=st.integers(1, 24),
    threshold=st.sampled_from([0, 0.3, 0.5, 0.8, 0.9, 1]),
    causal=st.booleans(),
    start=st.integers(0, 20),
    dtype=st.sampled_from([torch.float32, torch.bfloat16]),
)
def test_selection_is_greedy_with_ties_to_the_lower_index(
    seed, rows, columns, threshold, causal, start, dtype
):
    torch.manual_seed(seed)
    sums = torch.randint(0, 4, (2, 2, rows, columns)).to(dtype)
    mask = select_blocks(sums, threshold=threshold, causal=causal, start_block=start)
    for b, h, i in itertools.product(range(2), range(2), range(rows)):
        expected = _greedy(sums[b, h, i].tolist(), threshold, i + start if causal else None)
        assert mask[b, h, i].tolist() == expected
