import pytest
import torch

import complextorch_fast as ctf
from complextorch_fast.modulation import Recipe, Trainer, create_model, generate
from complextorch_fast.modulation.dataset import Split
from tests.modulation.test_models import compare_with_real_batch_norm
from tests.rigs.routes import KERNEL_DEVICE, Route

TRITON, CUDA = (Route(KERNEL_DEVICE, "kernel", backend=backend) for backend in ("triton", "cuda"))


def first_losses(data):
    torch.manual_seed(0)
    model, losses = create_model("compact").to(KERNEL_DEVICE), []
    # At this rate a wrong gradient changes the later losses.
    recipe, rows = Recipe("sgd", 0.05, batch_size=4, epochs=1), torch.arange(len(data))
    list(Trainer(model, data, Split(rows, rows[:1], rows[:0]), recipe).stretches(losses.append))
    return torch.stack(losses), ctf.explain(model, data.frames[:1, :8].to(KERNEL_DEVICE))


def test_kernels_give_the_losses_of_the_torch_path():
    data = generate(frames_per_cell=1, snrs=[10], samples=32)
    with ctf.force(path="torch"):
        expected, _ = first_losses(data)
    with TRITON.taken(), CUDA.taken():
        actual, decisions = first_losses(data)
    assert len(actual) == 3
    assert {decision.path for decision in decisions} == {"kernel"}
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=0)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(("shape", "fused"), [((3, 4, 70), True), ((2, 3, 5), False), ((4, 5, 1), True)])
def test_the_shared_norm_on_the_cuda_kernels(shape, fused, training):
    compare_with_real_batch_norm(CUDA, shape, fused, fused, training)
