"""flash-linear-attention's decode kernel, called at its best, behind the interface of a pool."""

import os
from collections.abc import Callable

import torch

import benchrun
from benchrun.suites.fla_import import import_fla


class FlaPool:
    """`width` matrices for each slot, as in native mode. A round takes all slots, in order."""

    backend = "triton"
    capacity = 0

    def __init__(
        self,
        *,
        layers: int,
        slots: int,
        heads: int,
        head_dim: int,
        width: int,
        dtype: torch.dtype,
        device: torch.device,
    ) -> None:
        if device.type != "cuda":
            raise benchrun.Skip("fla needs a CUDA GPU")
        self._kernel, self._width = _import_kernel(), width
        shape = (layers, slots * width, heads, head_dim, head_dim)
        self._matrices = torch.empty(shape, dtype=dtype, device=device)
        self._accepted = torch.ones(slots, dtype=torch.int32, device=device)
        indices = torch.arange(slots * width + 1, dtype=torch.int32, device=device)
        self._indices = {"ssm_state_indices": indices[:-1]}
        if width > 1:
            self._indices = {
                "ssm_state_indices": indices[:-1].view(slots, width),
                "cu_seqlens": indices[::width].contiguous(),
                "num_accepted_tokens": self._accepted,
            }
        self.nbytes = self._matrices.nbytes

    def load(self, slots: torch.Tensor, states: torch.Tensor) -> None:
        self._matrices[:, :: self._width] = states.mT
        self._accepted.fill_(1)

    def prepare(self, slots: torch.Tensor) -> None:
        pass

    def forward(
        self,
        round: None,
        layer: int,
        *tokens: torch.Tensor,
        a_log: torch.Tensor,
        bias: torch.Tensor,
        out: torch.Tensor,
    ) -> None:
        # One packed sequence where there are offsets, and otherwise a batch of single tokens.
        *tokens_4d, out = (x.unsqueeze(0 if self._width > 1 else 1) for x in (*tokens, out))
        self._kernel(
            *tokens_4d,
            A_log=a_log,
            dt_bias=bias,
            initial_state=self._matrices[layer],
            inplace_final_state=True,
            state_v_first=True,
            use_qk_l2norm_in_kernel=True,
            use_gate_in_kernel=True,
            use_beta_sigmoid_in_kernel=True,
            lower_bound=-5.0,
            out=out,
            **self._indices,
        )

    def accept(self, round: None, accepted: torch.Tensor) -> None:
        if self._width > 1:
            self._accepted.copy_(accepted)

    def snapshot(self, slots: torch.Tensor) -> torch.Tensor:
        index = slots if self._width == 1 else slots * self._width + self._accepted[slots] - 1
        return self._matrices.index_select(1, index).mT

    def merge(self, slots: torch.Tensor) -> None:
        pass


def _import_kernel() -> Callable[..., object]:
    """The launcher under fla's public wrapper, which cannot update in place.

    fla's dispatcher loads `torch._dynamo`, seconds in every cell. Its only other version of this
    launcher is for Ascend, so it is turned off.
    """
    os.environ.setdefault("FLA_DISABLE_BACKEND_DISPATCH", "1")
    unrun = ["fla.ops", "fla.ops.kda", "fla.ops.utils"]
    module = import_fla("fla.ops.kda.fused_recurrent", unrun=unrun)
    launcher: Callable[..., object] = module.fused_recurrent_kda_fwd
    return launcher
