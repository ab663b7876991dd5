"""This module cannot be imported by its name, so all that it defines travels by value."""

import ctypes
import functools
import os
import threading
import types

import numpy
import pytest
import torch
import triton
import triton.language as tl

import benchrun
from benchrun.suite.callables import parcel

BRIEF = {"samples": 3}
LOCK = threading.Lock()


def statuses(run):
    return {result.impl: result.status for result in run.results}


def softmax(x):
    e = (x - x.amax(-1, keepdim=True)).exp()
    return e / e.sum(-1, keepdim=True)


def test_each_fault_costs_one_result_and_the_caller_keeps_its_tensors(capfd):
    x = torch.randn(8, 16)
    before, seen = x.clone(), {}
    files = os.listdir()
    impls = {
        "torch": lambda x: x.softmax(-1),
        "mine": softmax,
        "wrong": lambda x: x.softmax(0),
        "scribbles": lambda x: x.copy_(x.softmax(-1)),
        "remembers": lambda x: seen.setdefault("y", x.softmax(-1)),
        "segfault": lambda x: ctypes.string_at(0),
        "raises": lambda x: x.softmax(5),
    }
    run = benchrun.bench(impls, args=(x,), **BRIEF)
    assert [*statuses(run).values()] == ["ok", "ok", "wrong", "wrong", "wrong", "crash", "error"], (
        run
    )
    assert (run.results[1].paired, run.results[1].warnings) == (True, [])
    assert "x.softmax(5)" in run.results[-1].failure.stack
    assert torch.equal(x, before)
    assert (run.folder, capfd.readouterr().out, os.listdir()) == (None, "", files)


@pytest.mark.parametrize("how", [{}, {"strict": True}, {"reference": "in place"}])
def test_the_tensors_that_closures_share_are_their_inputs(how):
    x, out, seen = torch.randn(64), torch.empty(64), {}
    impls = {
        "torch": lambda: torch.sin(x, out=out),
        "mine": lambda: out.copy_(x).sin_(),
        "remembers": lambda: out.copy_(seen.setdefault("y", x.sin())),
        "wrong": lambda: torch.cos(x, out=out),
    }
    if "reference" in how:
        how = {"reference": lambda: out.copy_(x.double().sin())}
    run = benchrun.bench(impls, **how, **BRIEF)
    assert [*statuses(run).values()] == ["ok", "ok", "wrong", "wrong"], run
    assert (run.results[1].check is not None, run.results[1].warnings) == (True, [])


def test_a_function_makes_each_rows_inputs_from_the_objects_that_were_written(tmp_path):
    run = benchrun.bench(
        [softmax],
        args=lambda device, dtype, n: (torch.randn(4, n, device=device, dtype=dtype),),
        axes={"dtype": [torch.float32, torch.float64], "shape": [{"n": 8}, {"n": numpy.int64(9)}]},
        reference=lambda x: x.double().softmax(-1),
        bytes=lambda dtype, n: 8 * n * dtype.itemsize,
        device="cpu",
        out=tmp_path,
        **BRIEF,
    )
    found = [(*r.params.values(), r.bytes, r.check.against) for r in run.results]
    sizes = {"float32": 32, "float64": 64}
    assert found == [(d, n, n * size, "reference") for d, size in sizes.items() for n in (8, 9)]
    assert benchrun.Run.open(tmp_path).results == run.results


def test_strides_aliases_and_the_callers_switches_arrive():
    base, array = torch.randn(6, 8).bfloat16(), numpy.arange(24.0)
    view, weight = base.T[1:, ::2], torch.nn.Parameter(torch.ones(2))

    def facts():
        return {
            "strides": str((view.stride(), view.storage_offset(), view.dtype, skipping.strides)),
            "shared": view.untyped_storage().data_ptr() == base.data_ptr(),
            "also": numpy.shares_memory(array, skipping) and weight.requires_grad,
            "sum": float(view.float().sum() + skipping.sum()),
            "switches": str((torch.is_grad_enabled(), torch.get_float32_matmul_precision())),
        }

    skipping = array[::-3]
    torch.set_float32_matmul_precision("high")
    try:
        with torch.no_grad():
            assert benchrun.bench(int, metrics=facts, **BRIEF).results[0].metrics == facts()
    finally:
        torch.set_float32_matmul_precision("highest")


def test_the_number_of_threads_is_set_only_if_it_differs(monkeypatch):
    counts, present = [], torch.get_num_threads()
    monkeypatch.setattr(torch, "set_num_threads", counts.append)
    parcel.use_threads(present)
    assert counts == []
    monkeypatch.setattr(torch, "get_num_threads", lambda: present + 1)
    run = benchrun.bench(int, metrics=lambda: {"threads": torch._C.get_num_threads()}, **BRIEF)
    assert run.results[0].metrics == {"threads": present + 1}


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.uint16, torch.bool, torch.complex64])
def test_any_type_arrives_with_its_bits(dtype):
    x = (9 * torch.rand(4, 4)).to(dtype)[1:]
    facts = lambda: {"bits": str(x.view(torch.uint8).tolist()), "type": str(x.dtype)}  # noqa: E731
    assert benchrun.bench(int, metrics=facts, **BRIEF).results[0].metrics == facts()


@pytest.mark.parametrize("how", ["numpy", "numpy with a reference", "after a module's buffers"])
def test_what_remembers_its_answer_is_caught_whatever_else_it_holds(how):
    zeros, seen = numpy.zeros(4), {}
    x, norm = numpy.random.rand(4, 4), numpy.transpose
    if "module" in how:
        x, norm = torch.randn(4, 4), torch.nn.BatchNorm1d(4).eval()
    fields = {"reference": lambda: x.T} if "reference" in how else {}
    impls = {
        "honest": lambda: norm(x) * len(zeros) / 4,
        "remembers": lambda: seen.setdefault(len(zeros), norm(x) * 1),
    }
    assert [*statuses(benchrun.bench(impls, **fields, **BRIEF)).values()] == ["ok", "wrong"]


@functools.cache
def table(n):
    return n


class Square(torch.autograd.Function):
    forward = staticmethod(lambda _, x: x * x)

    @staticmethod
    def backward(*_):
        raise NotImplementedError


def test_caches_autograd_functions_inference_mode_and_pytests_skip_arrive():
    impls = {
        "cached": lambda x: x * x * table(torch.is_inference_mode_enabled()),
        "function": Square.apply,
        "skips": lambda x: pytest.skip("not here"),
    }
    activation = torch.ones(3, requires_grad=True) * 2
    with torch.inference_mode():
        run = benchrun.bench(impls, args=(activation,), **BRIEF)
    assert [*statuses(run).values()] == ["ok", "ok", "skipped"], run


def test_structured_inputs_stay_valid_for_the_second_check():
    a = torch.randn(6, 6, dtype=torch.float64)
    lower, order = torch.linalg.cholesky(a @ a.T + torch.eye(6)), torch.randperm(6)
    impls = {
        "general": lambda order, m, b: torch.linalg.solve(m, b)[order],
        "triangular": lambda order, m, b: torch.linalg.solve_triangular(m, b, upper=False)[order],
    }
    run = benchrun.bench(impls, args=(order, lower, a[:1].expand(6, 6)), **BRIEF)
    assert [(result.status, result.warnings) for result in run.results] == [("ok", [])] * 2


class Scale(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(4, 4)

    def forward(self, x):
        return self.linear(x) + torch.compiler.is_compiling()


def test_modules_keep_their_weights_and_what_was_compiled_is_compiled():
    model, in_place, x = Scale(), Scale(), torch.randn(2, 4)
    in_place.load_state_dict(model.state_dict())
    in_place.compile(backend="eager")
    impls = {
        "expected": lambda x: model(x) + 1,
        "module": torch.compile(model, backend="eager"),
        "function": torch.compile(lambda x: model(x), backend="aot_eager", fullgraph=True),
        "in_place": in_place,
        "eager": model,
    }
    run = benchrun.bench(impls, args=(x,), **BRIEF)
    assert [*statuses(run).values()] == ["ok"] * 4 + ["wrong"], run


def test_a_parametrized_module_arrives_where_stderr_can_only_be_written(monkeypatch):
    said = []
    monkeypatch.setattr("sys.stderr", types.SimpleNamespace(write=said.append))
    layer = torch.nn.utils.parametrizations.weight_norm(torch.nn.Linear(4, 4))
    weight, bias = layer.weight.detach(), layer.bias.detach()
    impls = {"plain": lambda x: x @ weight.T + bias, "layer": layer}
    assert benchrun.bench(impls, args=(torch.randn(2, 4),), **BRIEF).ok
    assert "[2/2] ok" in "".join(said)


@triton.jit
def halved(x, BY: tl.constexpr):  # whose bytecode never names `tl`
    return x / BY


@triton.jit(do_not_specialize=["n"])
def kernel(x, n):
    triton.language.store(x, halved(n, 2))


def test_a_jit_function_arrives_fit_to_compile():
    def compile_it():
        source = triton.compiler.ASTSource(kernel, {"x": "*fp32", "n": "i32"})
        target = triton.backends.compiler.GPUTarget("cuda", 90, 32)
        ptx = triton.compile(source, target=target).asm["ptx"]
        return {"stores": ptx.count("st.global"), "plain": str(kernel.do_not_specialize)}

    run = benchrun.bench(int, metrics=compile_it, device="cpu", **BRIEF)
    assert run.results[0].metrics == {"stores": 1, "plain": "['n']"}, run


def test_candidates_reach_the_impls_that_take_them():
    impls = {"plain": lambda: 4, "tuned": lambda block=4: block}
    run = benchrun.bench(impls, candidates=[{"block": 2}, {"block": 4}], tune=True, **BRIEF)
    assert [result.config for result in run.results] == [None, {"block": 4}]


def test_a_second_call_keeps_the_fork_server_until_the_environment_changes(monkeypatch):
    def server():
        def facts():
            with open(f"/proc/{os.getppid()}/stat") as keeper:
                return {"pid": keeper.read().split()[3], "mode": os.environ.get("MODE")}

        return benchrun.bench(int, metrics=facts, **BRIEF).results[0].metrics

    first = server()
    monkeypatch.setenv("_RJEM_MALLOC_CONF", "")  # as importing polars does
    assert server() == first
    monkeypatch.setenv("MODE", "new")
    assert server()["mode"] == "new"
    assert not os.path.exists(f"/proc/{first['pid']}")


def locked(x):
    with LOCK:
        return x


def graph_from_here():
    y = torch.ones(3, requires_grad=True).sum()
    return lambda: y.backward(retain_graph=True)


@pytest.mark.parametrize(
    ("impls", "keywords", "says"),
    [
        ({"a": lambda: locked(1)}, {}, 'impl "a" -> locked -> LOCK, a lock, cannot be sent'),
        (int, {"args": ([(n for n in ())],)}, r"`args` -> \[0\] -> \[0\], a generator"),
        (graph_from_here(), {}, "has a grad_fn"),
        ({"a": torch.ones(1)}, {}, "pass the function uncalled"),
        ({}, {}, "there is no impl"),
        ([lambda: 1, lambda: 2], {}, "two impls have one name"),
        (int, {"args": torch.ones(2)}, r"write args=\(x,\)"),
        (int, {"args": (1,), "axes": {"n": [1]}}, "must be a function"),
        (int, {"args": lambda size: (), "axes": {"sizes": [1]}}, 'did you mean "sizes"'),
        (int, {"args": lambda n: (), "axes": {"n": [1, 1.0]}}, "twice"),
        (int, {"args": lambda: (), "axes": {"device": ["cpu"]}}, "cannot name a parameter"),
        (int, {"axes": [1]}, "must be a dict"),
        (int, {"args": torch.ones}, "wrap it in a lambda"),
        (int, {"args": functools.partial(torch.ones, 2)}, "wrap it in a lambda"),
        (int, {"args": lambda: (), "axes": {"shape": [{}]}}, "has no value"),
        (int, {"reference": 3}, "`reference` must be a function"),
        (int, {"args": (1,), "mutates": [1]}, "positions in its 1 args"),
        (int, {"candidates": {"block": [1]}}, "must list dicts"),
        (int, {"script_args": ["-x"]}, "runs no script"),
        (int, {"name": 3}, "must be text"),
        (int, {"out": True}, "give a path"),
        (int, {"refernce": int}, 'did you mean "reference"'),
    ],
)
def test_what_cannot_run_is_refused_by_name(impls, keywords, says):
    with pytest.raises(benchrun.Error, match=says):
        benchrun.bench(impls, **keywords)


@pytest.mark.gpu
def test_cuda_tensors_stay_whole_through_a_device_side_assert():
    x = torch.randn(256, 512, device="cuda")
    before, beyond = x.clone(), torch.tensor([999], device="cuda")
    impls = {
        "torch": lambda x: x.softmax(0),
        "asserts": lambda x: x[beyond],
        "mine": lambda x: softmax(x.T).T,
    }
    run = benchrun.bench(impls, args=(x[:, ::2],), **BRIEF)
    assert statuses(run) == {"torch": "ok", "asserts": "error", "mine": "ok"}, run
    assert (run.results[2].timer, run.results[2].clocks.other_processes) == ("graph", 0)
    assert torch.equal(x, before)


def test_an_axis_that_nothing_receives_repeats_the_row_and_is_pointed_out(capsys):
    run = benchrun.bench(int, args=lambda n=1: (), axes={"N": [1, 2]}, device="cpu")
    assert [result.status for result in run.results] == ["ok", "ok"]
    assert 'the axis "N" changes nothing' in capsys.readouterr().err
