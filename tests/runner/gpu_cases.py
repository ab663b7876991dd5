"""Workloads that only a real GPU can get wrong."""

import functools

import torch
import torch.nn.functional as F
import triton
import triton.language as tl

import benchrun

SLEEP_CYCLES = 1_000_000  # half a millisecond at 2 GHz


def fault(impl, device):
    x = torch.ones(1024, device=device)

    def illegal(x):
        storage = torch._C._construct_storage_from_data_pointer(4096, device, x.nbytes)
        return x + torch.empty(0, device=device).set_(storage)

    fns = {
        "assert": lambda x: x[torch.tensor([9999], device=device)],
        "illegal": illegal,
        "spin": lambda x: torch.cuda._sleep(1 << 60),
        "oom": lambda x: torch.empty(1 << 50, device=device),
    }
    return benchrun.Case(fns.get(impl, torch.neg), (x,), reference=lambda x: -x.cpu())


def crowd(impl, device):
    share = {"small": 0.3, "small_too": 0.3, "large": 0.75, "baseline": 0.3, "third": 0.3}[impl]
    held = torch.empty(int(share * torch.cuda.mem_get_info()[1]), dtype=torch.uint8, device=device)
    return benchrun.Case(held[:1024].zero_, check=False)


def streams(impl, device):
    x, side = torch.randn(1024, device=device), torch.cuda.Stream()
    out, middle = torch.empty_like(x), torch.empty_like(x)
    was_captured = torch.cuda.is_current_stream_capturing

    def plain(x):
        torch.cuda._sleep(SLEEP_CYCLES)
        return -x

    def unjoined(x):
        with torch.cuda.stream(side):
            torch.cuda._sleep(SLEEP_CYCLES)
        return -x

    def joined(x):
        side.wait_stream(torch.cuda.current_stream())
        result = unjoined(x)
        torch.cuda.current_stream().wait_stream(side)
        return result

    def left_out(x):
        """A launch on the default stream, as from an extension that ignores the current one."""
        result = torch.empty_like(x)
        with torch.cuda.stream(torch.cuda.default_stream()):
            torch.neg(x, out=result)
        torch.cuda._sleep(SLEEP_CYCLES)
        return result

    def left_out_of_the_middle(x):
        if not was_captured():
            torch.neg(x, out=middle)
        torch.cuda._sleep(SLEEP_CYCLES)
        return out.copy_(middle)

    def synchronising(x):
        x[0].item()
        return plain(x)

    def after_setup(x):
        return plain(x)

    fns = locals() | {"view": lambda x: x[:]}
    if impl == "host_only":
        return benchrun.Case(lambda: sum(range(100)), check=False)
    reference = torch.neg if impl != "view" else torch.clone
    setup = (lambda x: torch.cuda._sleep(5 * SLEEP_CYCLES)) if impl == "after_setup" else None
    return benchrun.Case(fns[impl], (x,), reference=reference, setup=setup)


def gemv(impl, device):
    """Its weights, a third of the L2 cache, would stay there if nothing pushed them out."""
    rows = torch.cuda.get_device_properties(device).L2_cache_size // 3 // 8192 // 8 * 8
    x, w = (torch.randn(n, 4096, device=device, dtype=torch.bfloat16) for n in (1, rows))

    def reference(x, w=w):
        return x.double() @ w.double().T

    more = {"reference": reference, "bytes": w.nbytes, "metrics": {"weight_bytes": w.nbytes}}
    if impl == "closure":
        return benchrun.Case(lambda x: F.linear(x, w), (x,), **more)
    return benchrun.Case(F.linear, (x, w), **more)


def dressed(impl, device):
    """Its `args` are more than their bytes, and it notes each call that gets less."""
    seen, plain = set(), []
    with torch.inference_mode():
        x, host = torch.randn(1 << 20, device=device), torch.randn(8, pin_memory=True)
    x.scale = 2

    def fn(x, host):
        result = x * (x.scale if impl == "reads_attribute" else 2)
        seen.add(x.data_ptr())
        if not (x.is_inference() and host.is_pinned()):
            plain.append(x.data_ptr())
        return result

    return benchrun.Case(
        fn,
        (x, host),
        reference=lambda x, host: x * 2,
        metrics=lambda: {"places": len(seen), "plain": len(plain)},
    )


@triton.jit
def follow(links, last, POLICY: tl.constexpr):
    index = 0
    for _ in range(64):
        index = tl.load(links + index, eviction_policy=POLICY)
    tl.store(last, index)


def chase(impl, device):
    """64 dependent loads, so its time is memory's latency or the cache's."""

    def fn(links):
        last = links.new_empty(1)
        follow[(1,)](links, last, "evict_last" if impl == "evict_last" else "", num_warps=1)
        return last

    links = torch.arange(1024, 65 * 1024, dtype=torch.int32, device=device)
    return benchrun.Case(fn, (links,), check=False)


def short(impl, device):
    """Three of these keep something for each tensor that they see, as one keeps a packed weight."""
    kept, captured = {}, set()

    def keeps_all(x):
        if x.data_ptr() not in kept:
            kept[x.data_ptr()] = torch.tensor([-1.0], device=device)  # no capture allows this
        return x * kept[x.data_ptr()]

    def keeps_the_last(x):
        if x.data_ptr() not in kept:
            kept.clear()
            kept[x.data_ptr()] = torch.full((1,), -1.0, device=device)
        return x * kept[x.data_ptr()]

    @functools.lru_cache(16)
    def packed(address):
        return torch.full((1,), -1.0, device=device)

    def fn(x):
        if impl == "refuses_others" and x is not own:
            raise ValueError("not its own tensor")
        if torch.cuda.is_current_stream_capturing():
            captured.add(x.data_ptr())
        if impl == "keeps_sixteen":
            return x * packed(x.data_ptr())
        if impl == "wants_a_workspace":
            torch.empty(128 << 20, dtype=torch.uint8, device=device)
        if impl == "shares_its_output":
            return torch.neg(x, out=out)
        return {"keeps_all": keeps_all, "keeps_the_last": keeps_the_last}.get(impl, torch.neg)(x)

    own, out = torch.randn(1024, device=device), torch.empty(1024, device=device)
    return benchrun.Case(fn, (own,), reference=torch.neg, metrics=lambda: {"places": len(captured)})


_HELD = []


def tight(device):
    """There is room for its input and three outputs."""
    if not _HELD:
        free_bytes = torch.cuda.mem_get_info()[0]
        _HELD.append(torch.empty(free_bytes - (37 << 27), dtype=torch.uint8, device=device))
    x = torch.randint(9, (1 << 28,), dtype=torch.int32, device=device)
    return benchrun.Case(torch.neg, (x,), reference=lambda x: 0 - x)
