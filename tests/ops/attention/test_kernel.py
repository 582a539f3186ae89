import contextlib
import functools

import pytest
import torch

import complextorch_fast as ctf
from complextorch_fast.nn import functional as F
from complextorch_fast.ops.attention import chunked
from complextorch_fast.ops.attention.op import attention
from complextorch_fast.ops.attention.problem import Attention
from tests.contract.cases.attention import attention_oracle
from tests.ops.attention.helpers import assert_near, attend, tokens
from tests.rigs.compare import by_oracle, poisoned_memory, relative_error
from tests.rigs.routes import routes

KERNEL = routes("triton")[-1]


@contextlib.contextmanager
def precision(name):
    torch.set_float32_matmul_precision("high" if name == "tf32" else "highest")
    dtype = {"bf16": torch.bfloat16, "fp16": torch.float16}.get(name)
    with torch.autocast(KERNEL.device, dtype, enabled=dtype is not None):
        yield


@pytest.mark.parametrize(
    ("name", "least", "most"),
    [("full", 0, 2e-6), ("tf32", 2e-6, 1e-4), ("fp16", 2e-6, 1e-4), ("bf16", 5e-4, 3e-2)],
)
def test_precision_follows_torchs_switches(name, least, most):
    *inputs, grad = tokens((70, 8), (40, 8), (40, 8), (70, 8))
    options = {"softmax": "magnitude", "is_causal": True, "attn_mask": torch.rand(70, 40) > 0.2}
    exact = by_oracle(functools.partial(attention_oracle, **options), inputs, grad)
    with precision(name), poisoned_memory():
        results = attend(KERNEL, inputs, grad, **options)
    assert results["output"].dtype == torch.complex64
    assert_near(results, exact, most)
    assert relative_error(results["output"], exact["output"]) > least


def test_heads_cut_from_one_projection_and_a_mask_for_each():
    *inputs, grad = (each.transpose(1, 2) for each in tokens(*[(2, 5, 2, 3)] * 4))
    options = {"softmax": "phase", "attn_mask": torch.randn(2, 2, 5, 5).mT}
    results = attend(KERNEL, inputs, grad, **options)
    assert_near(results, by_oracle(functools.partial(attention_oracle, **options), inputs, grad), 1e-5)
    assert results["output"].transpose(1, 2).is_contiguous()
    torch.testing.assert_close(attend(KERNEL, inputs, grad, **options), results, rtol=0, atol=0)


def test_both_paths_save_the_same_statistics():
    inputs = [each.to(KERNEL.device) for each in tokens(*[(1, 2, 6, 3)] * 3)]
    mask = (torch.arange(6, device=KERNEL.device) > 0).view(1, 1, 1, 6)
    problem = Attention(*inputs, mask, None, 0.0, True, 0.5, "phase")
    with KERNEL.taken():
        _, of_kernel = attention(*problem, None, True)
    chunked.forward(problem, statistics=(of_tiles := torch.empty_like(of_kernel)))
    # The first query sees no key, so any finite pair serves it.
    assert of_tiles.isfinite().all()
    torch.testing.assert_close(of_tiles[:, :, 1:], of_kernel[:, :, 1:])


def test_explain_names_the_path():
    inputs = [each.to(KERNEL.device) for each in tokens(*[(4, 3)] * 3)]
    with KERNEL.taken():
        (decision,) = ctf.explain(F.scaled_dot_product_attention, *inputs, softmax="phase")
    assert decision[:2] == ("attention", "kernel")
