"""Each module here covers one family of Triton kernels.

``KERNELS`` lists (module, name, the instructions that its machine code must hold), where "MMA" stands for the
card's tensor-core instruction. ``launch_all()`` calls the product's own launchers on CPU tensors until every
configuration that they can choose has come up.
"""
