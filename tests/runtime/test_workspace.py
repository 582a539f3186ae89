import gc
from concurrent.futures import ThreadPoolExecutor

import torch

import complextorch_fast as ctf
from benchmarks.networks import RadioNetwork
from complextorch_fast import nn


def test_results_never_live_in_the_workspace():
    layer, (first, second) = nn.Conv1d(4, 4, 3), torch.randn(2, 1, 4, 8, dtype=torch.complex64)

    def results(z):
        output = layer(z.requires_grad_())
        return output, *torch.autograd.grad(output, (z, layer.weight), output)

    with ctf.force(algorithm="winograd"):
        earlier = results(first.clone())
        copies = [each.clone() for each in earlier]
        results(second.clone())
    assert all(map(torch.equal, earlier, copies))


def test_threads_do_not_share_it_and_inference_mode_does_not_spoil_it():
    layer, inputs = nn.Conv2d(8, 8, 3), torch.randn(8, 2, 8, 40, 40, dtype=torch.complex64)

    def run(z):
        with ctf.force(algorithm="winograd"):
            with torch.inference_mode():
                layer(z)
            return layer(z)

    with ThreadPoolExecutor(4) as pool:
        outputs = torch.stack(list(pool.map(run, inputs)))
    expected = torch.nn.functional.conv2d(inputs.flatten(0, 1), layer.weight, layer.bias)
    torch.testing.assert_close(outputs.flatten(0, 1), expected)


def test_training_leaves_no_tensors_behind():
    network = RadioNetwork(nn, (8, 8))
    batches = [torch.randn(32, 1, length, dtype=torch.complex64) for length in (100, 128, 300)]

    def tensors_after(rounds):
        for z in batches * rounds:
            network(z).sum().backward()
        gc.collect()
        return sum(type(each) is torch.Tensor for each in gc.get_objects())

    assert tensors_after(3) >= tensors_after(20)
