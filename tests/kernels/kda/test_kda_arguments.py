import pytest
import torch

from benchrun.kernels import kda

SIZES = {"layers": 2, "slots": 3, "heads": 2, "head_dim": 8, "width": 2, "device": "cpu"}


def zeros(*shape, dtype=torch.bfloat16):
    return torch.zeros(shape, dtype=dtype)


@pytest.mark.parametrize(
    ("mode", "options", "message"),
    [
        ("replay", {}, "mode is 'replay'; choose from 'native'"),
        ("inline", {"dtype": torch.float16}, "dtype is torch.float16; choose from"),
        ("inline", {"width": 9}, "width is 9, but must be from 1 to 8"),
        ("inline", {"head_dim": 256}, "head_dim is 256, but must be from 1 to 128"),
        ("inline", {"slots": 0}, "slots is 0, but must be at least 1"),
        ("inline", {"heads": 2.0}, "heads must be an int"),
        ("inline", {"capacity": 1}, "capacity is 1, but must be from 2 to 16"),
        ("compact", {"capacity": 8}, "keeps no history"),
        ("native", {"config": {"rows": 8}}, "config must be a kda.Config"),
    ],
)
def test_a_bad_pool_is_refused_with_its_remedy(mode, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        kda.Pool(mode, **SIZES | options)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"layer": 2}, "layer is 2, but must be from 0 to 1"),
        ({"q": zeros(3, 2, 8)}, r"q has shape \[3, 2, 8\], but must be \[4, 2, 8\]"),
        ({"k": zeros(4, 2, 8, dtype=torch.float32)}, "k is torch.float32, but this pool takes"),
        ({"v": zeros(4, 2, 8).to("meta")}, "v is on meta, but the pool is on cpu"),
        ({"beta": [0.5]}, "beta must be a tensor, not list"),
        ({"bias": zeros(16)}, r"bias has shape \[16\], but must be \[2, 8\]"),
        ({"lower_bound": 5.0}, "lower_bound is 5.0"),
        ({"lower_bound": float("nan")}, "lower_bound is nan"),
        ({"out": zeros(1, 2, 8).expand(4, 2, 8)}, "out overlaps itself"),
        ({"out": zeros(4, 8, 2).mT}, "its last must be 1"),
        ({"round": None}, r"this pool's prepare\(\)"),
    ],
)
def test_a_bad_forward_argument_is_named(change, message):
    pool = kda.Pool("inline", **SIZES)
    arguments = {name: zeros(4, 2, 8) for name in ("q", "k", "v", "gate")}
    arguments |= {"beta": zeros(4, 2), "a_log": zeros(2), "bias": zeros(2, 8), "layer": 0}
    with pytest.raises((TypeError, ValueError), match=message):
        pool.forward(**arguments | {"round": pool.prepare(torch.arange(2))} | change)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rows": 24}, "rows is 24; choose from"),
        ({"warps": 2.0}, "warps must be an int"),
        ({"registers": 300}, "registers is 300, but must be from 32 to 255"),
    ],
)
def test_a_bad_config_is_refused(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        kda.Config(**options)


def test_a_round_belongs_to_its_pool_and_its_batch():
    pool, other = kda.Pool("inline", **SIZES), kda.Pool("inline", **SIZES)
    step = pool.prepare(torch.arange(2))
    with pytest.raises(ValueError, match="this pool's prepare"):
        other.accept(step)
    with pytest.raises(ValueError, match=r"accepted has shape \[3\], but must be \[2\]"):
        pool.accept(step, torch.arange(3))
    with pytest.raises(ValueError, match=r"offsets has shape \[2\], but must be \[3\]"):
        pool.prepare(torch.arange(2), torch.arange(2))


@pytest.mark.parametrize(
    ("mode", "per_head"),
    [
        ("native", 3 * 65536),
        ("compact", 65536 + 3 * 1280),
        ("inline", 65536 + 12 * 1280),
        ("precompute", 65536 + 12 * 1024),
    ],
)
def test_a_pool_reports_the_memory_that_the_docs_give(mode, per_head):
    pool = kda.Pool(mode, layers=2, slots=4, heads=3, width=3, device="cpu")
    assert pool.nbytes == 2 * 5 * 3 * per_head + 4 * 5
    assert pool.backend == "torch"
