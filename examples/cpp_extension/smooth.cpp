// torch's stable headers compile several times faster than <torch/extension.h>.
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>

using torch::stable::Tensor;

// y[t] = decay * y[t - 1] + x[t], for x of shape [steps, channels].
Tensor smooth(const Tensor& x, double decay) {
  STD_TORCH_CHECK(x.dim() == 2 && x.is_contiguous(), "x must be a contiguous matrix");
  Tensor y = torch::stable::clone(x);
  float* out = y.mutable_data_ptr<float>();
  const int64_t channels = y.size(1), count = y.numel();
  const float factor = decay;
  for (int64_t i = channels; i < count; ++i) {
    out[i] += factor * out[i - channels];
  }
  return y;
}

STABLE_TORCH_LIBRARY(example, m) {
  m.def("smooth(Tensor x, float decay) -> Tensor");
}

STABLE_TORCH_LIBRARY_IMPL(example, CPU, m) {
  m.impl("smooth", TORCH_BOX(&smooth));
}
