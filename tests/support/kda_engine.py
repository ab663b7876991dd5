"""A small serving engine over a KDA pool, which follows every step with the float64 recurrence."""

import itertools
import random

import torch

from benchrun.kernels import kda

OUTPUT_BOUNDS = {torch.float32: 1e-5, torch.float16: 1e-3, torch.bfloat16: 5e-3}


def state_bound(mode, dtype):
    return 1e-2 if dtype == torch.bfloat16 else 1e-3 if mode == "precompute" else 1e-5


def relative_l2(actual, expected):
    return float((actual.cpu().double() - expected).norm() / expected.norm().clamp(min=1e-300))


class Engine:
    def __init__(self, mode, device, *, lower_bound=-5.0, seed=0, **options):
        options = {
            "layers": 2,
            "slots": 3,
            "heads": 2,
            "head_dim": 64,
            "width": 3,
            "dtype": torch.float32,
            "input_dtype": torch.bfloat16,
        } | options
        vars(self).update(options)
        self.pool = kda.Pool(mode, device=device, **options)
        self.device, self.lower_bound = device, lower_bound
        self.bound = state_bound(mode, self.dtype)
        self.random, self.generator = random.Random(seed), torch.Generator().manual_seed(seed)
        self.a_log = 0.3 * self.normal(self.layers, self.heads)
        self.bias = self.normal(self.layers, self.heads, self.head_dim)
        shape = (self.layers, self.slots, self.heads, self.head_dim, self.head_dim)
        self.states = torch.zeros(shape, dtype=torch.float64)

    def normal(self, *shape):
        return torch.randn(shape, generator=self.generator)

    def integers(self, values):
        dtype = self.random.choice([torch.int32, torch.int64])
        return torch.tensor(list(values), dtype=dtype, device=self.device)

    def tokens(self, total):
        """q, k, v, gate and beta, each [L, T, ...]. The first three are views of one tensor."""
        qkv = self.normal(self.layers, total, 3, self.heads, self.head_dim)
        gate = self.normal(self.layers, total, self.heads, self.head_dim) - 4
        beta = self.normal(self.layers, total, self.heads)
        qkv, gate, beta = (x.to(self.device, self.input_dtype) for x in (qkv, gate, beta))
        return [*qkv.unbind(2), gate, beta]

    def load(self, slot, *, zeros=False):
        states = (0.05 * self.normal(*self.states[:, :1].shape)).to(self.dtype)
        self.pool.load(self.integers([slot]), None if zeros else states.to(self.device))
        self.states[:, slot] = 0 if zeros else states[:, 0]

    def feed(self, slots, lengths, accepted, tokens):
        """A round in the pool alone. Returns its outputs [L, T, H, D]."""
        offsets = None if lengths is None else self.integers([0, *itertools.accumulate(lengths)])
        step = self.pool.prepare(self.integers(slots), offsets)
        outputs = [
            self.pool.forward(
                step,
                layer,
                *(x[layer] for x in tokens),
                a_log=self.a_log[layer].to(self.device),
                bias=self.bias[layer].to(self.device),
                lower_bound=self.lower_bound,
            )
            for layer in range(self.layers)
        ]
        self.pool.accept(step, None if accepted is None else self.integers(accepted))
        return torch.stack(outputs)

    def round(self, slots, lengths=None, accepted=None, tokens=None):
        """A round, with its outputs checked."""
        spans = [self.width] * len(slots) if lengths is None else lengths
        tokens = tokens or self.tokens(sum(spans))
        outputs = self.feed(slots, lengths, accepted, tokens).cpu()
        tokens = [x.cpu() for x in tokens]
        expected = torch.zeros(outputs.shape, dtype=torch.float64)
        starts = itertools.accumulate(spans, initial=0)
        for slot, start, span, taken in zip(slots, starts, spans, accepted or spans, strict=False):
            if not 0 <= slot < self.slots:
                assert not outputs[:, start : start + span].any()
                continue
            for layer in range(self.layers):
                state = self.states[layer, slot]
                for t in range(span):
                    expected[layer, start + t], state = kda.recurrence(
                        state,
                        *(x[layer, start + t] for x in tokens),
                        a_log=self.a_log[layer],
                        bias=self.bias[layer],
                        lower_bound=self.lower_bound,
                    )
                    if t < taken:
                        self.states[layer, slot] = state
        assert relative_l2(outputs, expected) <= 2 * self.bound + OUTPUT_BOUNDS[self.input_dtype]

    def snapshot(self):
        return self.pool.snapshot(self.integers(range(self.slots)))

    def check_states(self):
        snapshot = self.snapshot()
        for slot in range(self.slots):
            assert relative_l2(snapshot[:, slot], self.states[:, slot]) <= self.bound, slot

    def serve(self, rounds):
        """Requests join, leave, sit out and reuse slots, with snapshots and merges in between."""
        choose = self.random
        for _ in range(rounds):
            if choose.random() < 0.08:
                self.load(choose.randrange(self.slots), zeros=choose.random() < 0.5)
            slots = choose.sample(range(self.slots), choose.randint(1, self.slots))
            if choose.random() < 0.3:
                slots.insert(choose.randint(0, len(slots)), kda.PADDING_SLOT)
            lengths = [choose.randint(0, self.width) for _ in slots]
            accepted = [choose.randint(1, self.width) for _ in slots]
            self.round(slots, lengths if choose.random() < 0.5 else None, accepted)
            if choose.random() < 0.05:
                self.pool.merge(self.integers(slots))
            if choose.random() < 0.15:
                self.check_states()
        self.check_states()
