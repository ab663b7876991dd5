import pytest
import torch
from support.kda_engine import Engine


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("native", {"dtype": torch.bfloat16, "width": 2, "head_dim": 100}),
        ("compact", {"dtype": torch.bfloat16, "width": 5, "head_dim": 48, "lower_bound": None}),
        ("inline", {"dtype": torch.float32, "width": 3, "head_dim": 128}),
        ("precompute", {"dtype": torch.bfloat16, "width": 1, "head_dim": 128}),
    ],
)
def test_every_step_compiles(compiled, mode, options):
    engine = Engine(mode, torch.device("cpu"), layers=1, **options)
    engine.feed([0], [1] if mode == "compact" else None, [1], engine.tokens(engine.width))
    engine.snapshot()
    forward, snapshot = ("_native", "_copy") if mode == "native" else ("_replay", "_fold")
    assert {kernel.name for kernel in compiled} >= {"_prepare", forward, "_accept", snapshot}
