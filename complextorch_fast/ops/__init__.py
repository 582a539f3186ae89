"""One folder per op: its checks and autograd, its PyTorch path and its GPU kernel."""
