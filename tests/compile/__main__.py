"""``python -m tests.compile MODULE ARCHITECTURE ...``: compile a family's launches, and list the faults."""

import contextlib
import importlib
import json
import sys
from unittest import mock

import triton

from complextorch_fast.runtime import card
from tests.rigs.compiler import Recorder

CARDS = {80: card.Card(8, 166912, 108), 90: card.H100, 120: card.Card(12, 101376, 170)}


def faults(report, wanted, architecture):
    tensor_core = "HGMMA" if architecture == 90 else "HMMA"
    for instruction in wanted:
        prefix = tensor_core if instruction == "MMA" else instruction
        if not any(name.startswith(prefix) for name in report["instructions"]):
            yield f"no {prefix}"
    if report["spill_bytes"]:
        yield f"spills {report['spill_bytes']} bytes"
    if report["serialised"]:
        yield "tensor-core instructions are serialised"
    if report["shared_bytes"] > CARDS[architecture].shared_bytes:
        yield f"needs {report['shared_bytes']} bytes of shared memory"


def faults_on(architecture, family):
    recorders = []
    with contextlib.ExitStack() as patches:
        patches.enter_context(mock.patch.object(card, "of", return_value=CARDS[architecture]))
        for module, name, wanted in family.KERNELS:
            recorders.append((Recorder(getattr(module, name), architecture), wanted))
            patches.enter_context(mock.patch.object(module, name, recorders[-1][0]))
        family.launch_all()
    yield from (f"{recorder.kernel} was never launched" for recorder, _ in recorders if not recorder.reports)
    for recorder, wanted in recorders:
        for report in recorder.reports.values():
            name = f"sm_{architecture} {report['name']}"
            print(f"{name}: {report['registers']} registers, {report['shared_bytes']} B shared")
            yield from (f"{name}: {fault}" for fault in faults(report, wanted, architecture))


if __name__ == "__main__":
    family = importlib.import_module(sys.argv[1])
    found = [fault for architecture in sys.argv[2:] for fault in faults_on(int(architecture), family)]
    print(json.dumps({"triton": triton.__version__, "faults": found}))
