from complextorch_fast import nn
from tests.nn.rule_case import RuleCase
from tests.rigs.routes import routes

CASES = [
    RuleCase(f"{layer.__name__}-{size}", layer, [shape], at_zero, routes=routes(backend))
    for layer, at_zero in ((nn.CVSoftMax, "smooth"), (nn.PhaseSoftMax, "jump"), (nn.MagSoftMax, "kink"))
    for size, shape, backend in (("small", (3, 4, 6), "cuda"), ("large", (3, 40, 50), None))
]
