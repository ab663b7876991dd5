"""A call's launches, from the trace that torch's profiler writes."""

import contextlib
import json
import math
import os
import re
import statistics
import tempfile
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from ..call import Call
from ..failure import Misuse
from .kernels import Kernel, Launch, gather

if TYPE_CHECKING:
    from .replay import Replay

Event: TypeAlias = dict[str, Any]

_CALL, _CLEAN, _DIRTY = "benchrun call", "benchrun flush before", "benchrun flush after"
_MOST_CALLS = 9
_MOST_HOST_CALLS = 64  # the early ones grow the heap, and their page faults can outweigh the work
_SPAN_S = 0.05
_KINDS = {"kernel": "kernel", "gpu_memcpy": "copy", "gpu_memset": "memset"}
_WORK_OF_VIEWS = ("aten::copy_", "aten::_coalesce")  # what one calls where no view will do
_GRAPH_COPY = re.compile(r"memcpy\d+(_post)?")
_BLOCKING = ("cudaMemcpy", "cudaMemcpy2D", "cudaFree")


def on_host(call: Call, call_s: float) -> list[Kernel]:
    """Tracing adds microseconds to every op, so they are scaled to fit the untraced call."""
    from torch.autograd.profiler import record_function

    with _traced(None) as events:
        for _ in range(_calls(call_s, _MOST_HOST_CALLS)):
            arguments = call.arguments()
            with record_function(_CALL):
                call.fn(*arguments)
    ops = gather([_outermost_ops(events, span) for span in _spans(events, _CALL)[-_MOST_CALLS:]])
    scale = _scale_to_fit(ops, call_s)
    return [op | {"time_s": scale * op["time_s"]} for op in ops]


def on_device(replay: "Replay", *, is_cold: bool) -> tuple[list[Kernel], int]:
    """The kernels, and how often one call waits for the device."""
    import torch
    from torch.autograd.profiler import record_function

    from ..timers.flush import Flush

    flush = Flush() if is_cold else lambda: None
    with _traced("cuda") as events:
        for _ in range(_calls(replay.call_s, _MOST_CALLS)):
            arguments = replay.prepare()
            replay.hold_device()
            flush()
            if not is_cold and not replay.call.case.setup:
                replay.launch(arguments)
            with record_function(_CLEAN):
                flush()
            with record_function(_CALL):
                replay.launch(arguments)
            with record_function(_DIRTY):
                flush()
            torch.cuda.synchronize()
    kernels, waits = read_device(events)
    return with_true_copies(kernels, replay.call_s) if replay.is_graph else kernels, waits


def with_true_copies(kernels: Sequence[Kernel], call_s: float) -> list[Kernel]:
    """Tracing slows a graph's copies, by 7% on an H100, and may show them as the driver's kernels.

    So each loses the share by which the launches together pass the call's untraced time.
    """
    scale = _scale_to_fit(kernels, call_s)
    return [k | {"time_s": scale * k["time_s"]} if _is_copy(k) else k for k in kernels]


def _scale_to_fit(kernels: Sequence[Kernel], call_s: float) -> float:
    return min(call_s / (_total_s(kernels) or math.inf), 1.0)


def _is_copy(kernel: Kernel) -> bool:
    return bool(kernel["kind"] == "copy" or _GRAPH_COPY.fullmatch(kernel["name"]))


def read_device(events: Sequence[Event]) -> tuple[list[Kernel], int]:
    if not any(e["cat"] in _KINDS for e in events):  # not even `hold_device`'s kernel
        raise Misuse(
            "torch's profiler sees nothing on the card; stop any other profiler, and keep another "
            "toolkit's CUPTI off LD_LIBRARY_PATH"
        )
    requests = [e for e in events if e["cat"] in ("cuda_runtime", "cuda_driver")]
    waits = [e for e in requests if "Synchronize" in e["name"] or e["name"] in _BLOCKING]
    counts = [sum(_is_within(wait, span) for wait in waits) for span in _spans(events, _CALL)]
    kernels, clean, dirty = (
        gather([_launches(events, requests, span) for span in _spans(events, name)])
        for name in (_CALL, _CLEAN, _DIRTY)
    )
    # What a call wrote to L2 slows the flush after it, and a cold timer charges the call for that.
    write_back_s = max(_total_s(dirty) - _total_s(clean), 0.0)
    scale = 1 + write_back_s / (_total_s(kernels) or math.inf)
    return [k | {"time_s": scale * k["time_s"]} for k in kernels], statistics.median_low(counts)


def _total_s(kernels: Sequence[Kernel]) -> float:
    return float(sum(kernel["time_s"] for kernel in kernels))


def _calls(call_s: float, most: int) -> int:
    return max(1, min(most, int(_SPAN_S / max(call_s, 1e-9))))


@contextlib.contextmanager
def _traced(device: str | None) -> Iterator[list[Event]]:
    """The list is filled at the end. `torch.profiler`'s wrapper takes seconds to import more."""
    from torch.autograd.profiler import profile

    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or it notes each start and stop in the log
    events: list[Event] = []
    with profile(use_device=device, use_kineto=True) as profiler:
        yield events
    with tempfile.TemporaryDirectory() as folder:
        profiler.export_chrome_trace(path := f"{folder}/trace.json")
        with open(path, errors="replace") as file:
            events += (e for e in json.load(file)["traceEvents"] if e["ph"] == "X")


def _spans(events: Sequence[Event], name: str) -> list[Event]:
    found = (e for e in events if e["cat"] == "user_annotation" and e["name"] == name)
    return sorted(found, key=lambda event: event["ts"])


def _is_within(event: Event, span: Event) -> bool:
    return bool(span["ts"] <= event["ts"] <= span["ts"] + span["dur"])


def _launch(event: Event, **fields: object) -> Launch:
    start_s = event["ts"] / 1e6
    return Launch({"name": event["name"], **fields}, start_s, start_s + event["dur"] / 1e6)


def _outermost_ops(events: Sequence[Event], span: Event) -> list[Launch]:
    """An op's name has a namespace, as in `aten::mm`. Autograd's nodes only wrap them."""
    ops = [e for e in events if e["cat"] == "cpu_op" and _is_within(e, span)]
    ops = [e for e in ops if e["name"].count("::") == 1]
    nests: list[list[Event]] = []
    for op in sorted(ops, key=lambda op: (op["ts"], -op["dur"])):
        if not nests or not _is_within(op, nests[-1][0]):
            nests.append([])
        nests[-1].append(op)
    return [_launch(nest[0], kind="op") for nest in nests if not _is_view(nest)]


def _is_view(nest: Sequence[Event]) -> bool:
    """Whether an op, given with those inside it, only made a view. On a GPU it launches nothing."""
    import torch

    namespace, name = nest[0]["name"].split("::")
    op = getattr(torch.ops.aten, name, None) if namespace == "aten" else None
    may_be = name == "type_as" or (op and any(getattr(op, one).is_view for one in op.overloads()))
    return bool(may_be) and all(each["name"] not in _WORK_OF_VIEWS for each in nest)


def _launches(events: Sequence[Event], requests: Sequence[Event], span: Event) -> list[Launch]:
    """What the host asked for during the span.

    The device runs it later, and by another clock. But CUPTI numbers all requests in order, even
    those that the trace leaves out, and gives a launch the number of its request.
    """
    end = span["ts"] + span["dur"]
    low = max((e["args"]["correlation"] for e in requests if e["ts"] < span["ts"]), default=0)
    high = min((e["args"]["correlation"] for e in requests if e["ts"] > end), default=math.inf)
    found = (e for e in events if e["cat"] in _KINDS and low < e["args"]["correlation"] < high)
    return [_launch(event, kind=_KINDS[event["cat"]], **_details(event)) for event in found]


def _details(event: Event) -> Kernel:
    args = event["args"]
    if event["cat"] != "kernel":
        return {"bytes": args.get("bytes")}
    return {
        "grid": args["grid"],
        "block": args["block"],
        "registers": args["registers per thread"],
        "shared_bytes": args["shared memory"],
    }
