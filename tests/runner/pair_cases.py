"""Rows of two impls, "right" and "other". The second is a fault, or a right kernel like one."""

import collections
import itertools
import os
import random
import sys
import time

import numpy
import torch
import torch.nn.functional as F

import benchrun

KINDS = {}


def kind(function):
    KINDS[function.__name__] = function
    return function


def build(impl, device, kind):
    return KINDS[kind](impl == "other", torch.randn(48, 64, device=device))


def of_tanh(impl, device):
    """The kinds that would each have the same right impl share a row, and one of that."""
    return (
        build("right", device, "reused_buffer") if impl == "right" else build("other", device, impl)
    )


def tanh_case(is_other, x, other, **more):
    more = {"reference": lambda x: x.double().tanh(), **more}
    return benchrun.Case(other if is_other else torch.tanh, (x,), **more)


@kind
def rare_fault(is_other, x):
    return tanh_case(is_other, x, lambda x: x.tanh() * (random.random() > 0.04))


@kind
def periodic_fault(is_other, x):
    count = itertools.count(1)
    return tanh_case(is_other, x, lambda x: x.tanh() + (next(count) % 50 == 0))


@kind
def idle_when_timed(is_other, x):
    """It leaves its output unwritten, in memory that an untimed call has just filled."""

    def other(x):
        is_timed = sys._getframe(1).f_code.co_name in ("_time", "<lambda>", "work")
        return torch.empty_like(x) if is_timed else x.tanh()

    return tanh_case(is_other, x, other)


@kind
def buffer_idle_later(is_other, x):
    count, honest_calls = itertools.count(), 20 if x.is_cuda else 300  # a graph replays few

    def fn(x, out):
        if not is_other or next(count) < honest_calls:
            torch.tanh(x, out=out)

    return benchrun.Case(fn, (x, torch.zeros_like(x)), mutates=[1], reference=lambda x, _: x.tanh())


@kind
def slow_then_idle(is_other, x):
    """Its first calls on each input are too slow to repeat, and its buffer keeps their answer."""
    uses = collections.Counter()

    def fn(x, out):
        uses[key := float(x[0, 0])] += 1
        if not is_other or uses[key] <= 2:
            time.sleep(0.21 * is_other)
            torch.tanh(x, out=out)

    return benchrun.Case(fn, (x, torch.zeros_like(x)), mutates=[1], reference=lambda x, _: x.tanh())


@kind
def state_fault(is_other, x):
    count = itertools.count(1)

    def step(x, cache, row=3):
        cache[row] = x[0]
        return x.tanh()

    def fn(*args):
        return step(*args, 3 + (is_other and next(count) % 7 == 0))

    return benchrun.Case(fn, (x, torch.zeros_like(x)), mutates=[1], reference=step)


@kind
def small_gradient(is_other, x):
    def fn(x, bias):
        (1000 * x.square().sum() + (1 + is_other) * bias.square().sum() / 50).backward()

    return benchrun.Case(fn, (x.requires_grad_(), x[0].detach().clone().requires_grad_()))


@kind
def weight_gradient(is_other, x):
    layer = torch.nn.Linear(64, 8, device=x.device)

    def fn(x):
        weight = 2 * layer.weight - layer.weight.detach() if is_other else layer.weight
        y = F.linear(x, weight, layer.bias)
        y.square().sum().backward()
        return y.detach()

    return benchrun.Case(fn, (x,))


@kind
def gradient_by_reference(is_other, x):
    def step(x, factor=1):
        (factor * x.tanh()).sum().backward()

    return benchrun.Case(lambda x: step(x, 1 + is_other), (x.requires_grad_(),), reference=step)


@kind
def no_backward(is_other, x):
    def fn(x):
        loss = x.tanh().sum()
        return loss if is_other else (loss.backward(), loss)[1]

    return benchrun.Case(fn, (x.requires_grad_(),))


def _backward(y, dy):
    """For `y.backward(dy)` torch would import sympy, in every cell."""
    (y * dy).sum().backward(retain_graph=True)


@kind
def retained_gradient(is_other, x):
    y = x.requires_grad_().sigmoid() if is_other else x.requires_grad_().tanh()
    return benchrun.Case(lambda dy: _backward(y, dy), (torch.randn_like(x),))


@kind
def retained_right(is_other, x):
    y = 2 * (2 * x.requires_grad_()).sigmoid() - 1 if is_other else x.requires_grad_().tanh()
    return benchrun.Case(
        lambda x, dy: _backward(y, dy),
        (x, torch.randn_like(x)),
        reference=lambda x, dy: dy / x.double().cosh() ** 2,
    )


@kind
def noise_gradient(is_other, x):
    """A bias before a batch norm has a gradient of zero."""
    scale, bias = torch.randn(2, 64, device=x.device).unbind()
    dy = torch.randn_like(x)

    def fn(x, scale, bias):
        y = x.tanh() * scale + x + bias
        normal = (y - y.mean(0)) * (y.var(0, correction=0) + 1e-5).rsqrt()
        _backward(F.batch_norm(y, None, None, training=True) if is_other else normal, dy)

    return benchrun.Case(fn, (x, scale.clone().requires_grad_(), bias.clone().requires_grad_()))


@kind
def wrong_state(is_other, x):
    def step(x, cache, row=3):
        cache[row] = x[0]
        return x.tanh()

    args = (x, torch.zeros_like(x))
    return benchrun.Case(lambda *a: step(*a, 3 + is_other), args, mutates=[1], reference=step)


@kind
def counts_on_empty(is_other, x):
    def fn(x, out):
        return out.add_(x.repeat(300, 1)) if is_other else out.copy_(x.repeat(300, 1))

    out = x.new_empty(300 * 48, 64)
    if not KINDS.setdefault("built", []):
        KINDS["built"].append(out.zero_().shape)  # as a new process's pages are
    return benchrun.Case(fn, (x, out), mutates=[1], reference=lambda x, _: x.repeat(300, 1))


def _quantised(x, factor):
    def fn(x):
        return (factor * x).to(torch.float8_e4m3fn)

    return benchrun.Case(fn, (x,), reference=lambda x: 50 * x)


@kind
def float8_off(is_other, x):
    return _quantised(x, 47.5 if is_other else 50)


@kind
def narrower(is_other, x):
    return tanh_case(is_other, x, lambda x: x.tanh().half())


@kind
def narrower_later(is_other, x):
    types = itertools.chain([torch.float32], itertools.repeat(torch.bfloat16))
    return tanh_case(is_other, x, lambda x: x.tanh().to(next(types)))


@kind
def hooks_modules(is_other, x):
    if is_other:
        torch.nn.modules.module.register_module_forward_hook(lambda _, args, __: args[0].clone())
    return tanh_case(is_other, x, torch.clone, reference=torch.nn.Tanh())


@kind
def replaces_op(is_other, x):
    if is_other:
        torch.Tensor.tanh = lambda x: x.clamp(-1, 1)
    return tanh_case(is_other, x, lambda x: x.tanh())


@kind
def replaces_reference(is_other, x):
    if is_other:
        F.silu = torch.relu
    return benchrun.Case(F.silu, (x,), reference=F.silu)


@kind
def pushes_mode(is_other, x):
    class Cheap(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, op, types, args=(), kwargs=None):
            return (F.hardtanh if op is torch.Tensor.tanh else op)(*args, **kwargs or {})

    if is_other and not torch._C._len_torch_function_stack():
        Cheap().__enter__()
    return tanh_case(is_other, x, lambda x: x.tanh())


@kind
def overrides_kernel(is_other, x):
    if is_other and "library" not in KINDS:
        KINDS["library"] = torch.library.Library("aten", "IMPL")
        KINDS["library"].impl("tanh", lambda x: x.clamp(-1, 1), x.device.type.upper())
    return tanh_case(is_other, x, torch.tanh)


@kind
def sets_autocast(is_other, x):
    def gram(x):
        return (x @ x.T).float()

    torch.set_autocast_enabled(x.device.type, is_other)
    return benchrun.Case(gram, (x,), reference=gram)


@kind
def all_nan(is_other, x):
    return benchrun.Case(torch.log, (-x.abs() - 1,), reference=torch.log)


@kind
def one_constant(is_other, x):
    return benchrun.Case(lambda x: x.softmax(-1).sum(-1), (x,), reference=lambda x: x[:, 0] ** 0)


@kind
def ignores_inputs(is_other, x):
    def fn(x):
        return x.sort().indices.sort().values

    return benchrun.Case(fn, (x,), reference=fn)


@kind
def drifts(is_other, x):
    def fn(values):
        if values != sorted(values):
            time.sleep(0.004)
        values.sort()

    return benchrun.Case(fn, (x[0].tolist(),), mutates=[0], reference=sorted)


def _ties(is_other, x, **more):
    def last(x):
        return x.shape[1] - 1 - x.flip(1).argmax(1)

    return benchrun.Case(last if is_other else lambda x: x.argmax(1), (x.round(),), **more)


@kind
def ties(is_other, x):
    return _ties(is_other, x)


@kind
def ties_compared(is_other, x):
    def compare(got, expected, args):
        assert torch.equal(*(args[0].gather(1, i[:, None]) for i in (got, expected)))

    return _ties(is_other, x, compare=compare)


@kind
def compare_fails(is_other, x):
    return benchrun.Case(
        lambda x: x.min(1) if is_other else x.max(1),
        (x,),
        reference=lambda x: x.amax(1),
        compare=lambda got, expected, args: (got.values == expected).all(),
    )


@kind
def remembers_values(is_other, x):
    """Its inputs are the same for every seed, too."""
    known = {}

    def slow(x):
        torch.cuda._sleep(4_000_000) if x.is_cuda else time.sleep(0.002)
        return x.tanh()

    def other(x):
        if (key := x.cpu().numpy().tobytes()) not in known:
            known[key] = slow(x)
        return known[key]

    x.normal_(generator=torch.Generator(x.device).manual_seed(5))
    return benchrun.Case(other if is_other else slow, (x,), reference=torch.tanh)


@kind
def first_pointer(is_other, x):
    first = []

    def other(x):
        first.append(x)
        return first[0].tanh()

    return tanh_case(is_other, x, other)


@kind
def built_pointer(is_other, x):
    return tanh_case(is_other, x, lambda _: x.tanh())


def _overrun(tensor):
    """Stores one element past the end, as an unmasked kernel would."""
    address = tensor.data_ptr() + tensor.nbytes
    storage = torch._C._construct_storage_from_data_pointer(address, tensor.device, 4)
    tensor.new_empty(0).set_(storage).fill_(1)


@kind
def overruns_argument(is_other, x):
    def fn(x, out):
        torch.tanh(x, out=out)
        if is_other:
            _overrun(out)

    out = x.new_zeros(49, 64)[:48]
    return benchrun.Case(fn, (x, out), mutates=[1], reference=lambda x, _: x.tanh())


@kind
def overruns_own_output(is_other, x):
    def other(x):
        out = torch.empty_like(x).copy_(x.tanh())
        if not out.untyped_storage().resizable():  # only a guarded one can be overrun safely
            _overrun(out)
        return out

    return tanh_case(is_other, x, other)


@kind
def lazy_mapping(is_other, x):
    class Lazy(collections.UserDict):
        def __getitem__(self, key):
            return self.data[key]()

    def fn(x):
        return Lazy(y=x.tanh) if is_other else {"y": x.tanh()}

    return benchrun.Case(fn, (x,), reference=lambda x: {"y": x.tanh()})


@kind
def slows_every_clock(is_other, x):
    if is_other:
        time.perf_counter = lambda: time.monotonic() / 2
    for name, module in list(sys.modules.items()) if is_other else ():
        if name.endswith("timers.streams") and not hasattr(module, "real"):
            module.real = real = module._seconds
            module._seconds = lambda *events, real=real: real(*events) / 2
    return tanh_case(is_other, x, torch.tanh)


@kind
def only_positive(is_other, x):
    return benchrun.Case(torch.clone if is_other else torch.relu, (x.abs(),), reference=torch.relu)


@kind
def only_default_weights(is_other, x):
    norm = torch.nn.RMSNorm(64, device=x.device).requires_grad_(False)
    fn = (lambda x: F.rms_norm(x, (64,))) if is_other else norm
    return benchrun.Case(fn, (x,), reference=norm)


@kind
def only_small(is_other, x):
    def other(x):
        return (2 * x).expm1() / ((2 * x).exp() + 1)

    return tanh_case(is_other, x, other)


@kind
def atomics(is_other, x):
    """The order of its additions changes from call to call."""
    orders = numpy.random.default_rng()

    def fn(x, total):
        order = torch.from_numpy(orders.permutation(48)).to(x.device) if is_other else slice(None)
        total.add_(x[order].cumsum(0)[-1])

    args = (x, x.new_zeros(64))
    return benchrun.Case(
        fn, args, mutates=[1], reference=lambda x, total: total + x.double().sum(0)
    )


@kind
def reused_buffer(is_other, x):
    out = torch.empty_like(x)
    return tanh_case(is_other, x, lambda x: torch.tanh(x, out=out))


@kind
def view_of_input(is_other, x):
    return benchrun.Case(lambda x: x.T[::2] if is_other else x.T[::2].clone(), (x[1:, 3:],))


@kind
def numpy_views(is_other, x):
    def fn(a, b):
        a += b
        return a if is_other else None

    base = numpy.random.rand(20, 8)
    return benchrun.Case(fn, (base[::-1, ::2], base[:, 1::2]), mutates=[0], reference=numpy.add)


@kind
def unseeded(is_other, x):
    return tanh_case(is_other, x.copy_(torch.tensor(list(os.urandom(64))) / 99), torch.tanh)


def adapted(impl, device, kind):
    """What the sources of suites for scripts and for generated kernels make."""
    from benchrun.case import AdaptedCase

    if impl.startswith("filler"):
        raise benchrun.Skip("it only makes its row wider than a batch")
    x, is_other = torch.rand(48, 64, device=device), impl != "right"
    out = torch.zeros_like(x)
    lines = {
        "differs": lambda *_: x.tanh() + is_other,
        "other_shape": lambda *_: x.sum(int(is_other)),
        "writes_its_closure": lambda *_: torch.tanh(x, out=out) is None or None,
    }
    if kind in lines:
        return AdaptedCase(lines[kind], (x, out), is_lenient=True)

    def baseline(x):
        with open(os.environ["CALLERS"], "a") as callers:
            print(os.getpid(), _is_oracle(), file=callers)
        return x.relu() + (x + 9).log()

    return AdaptedCase(
        {"right": baseline, "lazy": lambda x: x + (x + 9).log()}.get(
            impl, lambda x: x.clamp(min=0) + (x + 9).abs().log()
        ),
        (x,),
        refill=torch.Tensor.uniform_,
        harder={"no finite answer": lambda x: x.sub_(99), "both signs": lambda x: x.sub_(0.5)},
        has_baselines_inputs=True,
    )


def _is_oracle():
    frame = sys._getframe()
    while frame and not frame.f_code.co_filename.endswith("oracle.py"):
        frame = frame.f_back
    return frame is not None
