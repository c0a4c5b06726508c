"""No source file imports itself through others, even inside a function."""

from graphlib import TopologicalSorter

import grimp

PACKAGES = ("evolith", "evolith_firmware", "evolith_hdl", "evolith_sim")


def test_import_graph_has_no_cycle():
    graph = grimp.build_graph(*PACKAGES, cache_dir=None)
    dependencies = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    # A cycle raises CycleError, which lists its modules.
    order = list(TopologicalSorter(dependencies).static_order())
    assert order.index("evolith.model.program") < order.index("evolith.cli")
