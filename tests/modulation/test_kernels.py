import itertools

import torch

import complextorch_fast as ctf
from complextorch_fast.modulation import Classifier, Recipe, generate, train
from tests.rigs.routes import KERNEL_DEVICE, Route

STEPS = 3


def first_losses(data):
    torch.manual_seed(0)
    model = Classifier(len(data.classes)).to(KERNEL_DEVICE)
    # The schedule peaks within these steps, so that a wrong gradient changes the later losses.
    recipe = Recipe(epochs=2, batch_size=4, crop=0.25)
    losses = torch.stack(list(itertools.islice(train(model, data, recipe), STEPS)))
    return losses, ctf.explain(model, data.frames[:2, :8].to(KERNEL_DEVICE))


def test_kernels_give_the_losses_of_the_torch_path():
    data = generate(frames_per_cell=1, snrs=[10])
    with ctf.force(path="torch"):
        expected, _ = first_losses(data)
    triton, cuda = (Route(KERNEL_DEVICE, "kernel", backend=backend) for backend in ("triton", "cuda"))
    with triton.taken(), cuda.taken():
        actual, decisions = first_losses(data)
    assert {decision.path for decision in decisions if decision.op != "crelu"} == {"kernel"}
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=0)
