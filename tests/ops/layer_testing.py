"""What must hold for the layers that are written in PyTorch, as test_every_op.py says for declared ops."""

import pytest
import torch
from op_testing import FLOATS, assert_close, only_on, relaid, with_gradients


def placed(args, device, dtype=None, change=lambda tensor: tensor):
    """Copies of the arguments, which require gradients where the originals do."""
    return [
        change(arg.detach().to(device, dtype if arg.is_floating_point() else None, copy=True)).requires_grad_(
            arg.requires_grad
        )
        if torch.is_tensor(arg)
        else arg
        for arg in args
    ]


@only_on("cpu", "cuda")
class LayerContract:
    """Subclass this with `example()`: a module or a function, and its arguments."""

    def results(self, device, dtype=torch.float32, change=lambda tensor: tensor, wrap=lambda layer: layer):
        torch.manual_seed(0)
        layer, *args = self.example()
        if isinstance(layer, torch.nn.Module):
            layer.to(device, dtype)
        args = placed(args, device, dtype, change)
        before = placed(args, device)
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            results = with_gradients(wrap(layer), *args)
        torch.testing.assert_close(args, before, rtol=0, atol=0)
        return results

    @pytest.mark.parametrize("dtype", FLOATS, ids=str)
    def test_dtypes(self, device, dtype):
        def rounded(tensor):
            return tensor.to(dtype).double() if tensor.is_floating_point() else tensor

        exact = self.results("cpu", torch.float64, rounded)
        for got, wanted in zip(self.results(device, dtype), exact, strict=True):
            assert got.dtype == dtype
            assert_close(got, wanted, torch.bfloat16 if dtype == torch.float16 else dtype)  # It rounds often.

    @pytest.mark.parametrize("layout", ["reversed", "gaps", "channels_last"])
    def test_strides(self, device, layout):
        relaid_results = self.results(device, change=lambda tensor: relaid(tensor, layout))
        for got, wanted in zip(relaid_results, self.results(device), strict=True):
            assert_close(got, wanted)

    @pytest.mark.unsanitized
    def test_compiles_as_one_graph(self, device):
        torch.compiler.reset()
        compiled = self.results(device, wrap=torch.compile(fullgraph=True, backend="aot_eager"))
        for got, wanted in zip(compiled, self.results(device), strict=True):
            assert_close(got, wanted)

    def test_autocast(self, device):
        mixed = self.results(device, wrap=torch.autocast(device.type, torch.bfloat16))
        for got, wanted in zip(mixed, self.results(device), strict=True):
            assert_close(got, wanted, torch.bfloat16)

    def test_a_tensor_of_the_wrong_kind_is_refused(self, device):
        layer, *args = self.example()
        for i in (i for i, arg in enumerate(args) if torch.is_tensor(arg)):
            for wrong in (args[i].sum(), args[i].detach().to(torch.complex64), args[i].tolist()):
                with pytest.raises((ValueError, TypeError), match="must"):
                    layer(*args[:i], wrong, *args[i + 1 :])
