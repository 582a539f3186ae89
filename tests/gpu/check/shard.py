"""A pytest plugin: ``-p tests.gpu.check.shard --shard 2/8`` runs the third of eight shares of the tests."""

import itertools


def pytest_addoption(parser):
    parser.addoption("--shard", default="0/1", metavar="INDEX/COUNT")


def pytest_collection_finish(session):
    index, count = map(int, session.config.getoption("--shard").split("/"))
    groups = [list(group) for _, group in itertools.groupby(session.items, _shared_kernels)]
    session.items[:] = itertools.chain.from_iterable(groups[index::count])


def _shared_kernels(item):
    """The runs of one contract case stay together, or several processes would compile its kernels at once."""
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return getattr(parameters.get("case"), "name", item.nodeid)
