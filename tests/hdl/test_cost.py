import math
import re

import numpy as np
import pytest

from evolith.model.analysis import count_operations
from evolith_hdl import cost
from evolith_hdl.export import generate_core_verilog
from support.hdl_models import layered_model


@pytest.mark.parametrize("optimize", ["size", "speed"])
def test_memory_cost_matches_verilog_declarations(optimize):
    model = layered_model("mixed", 4, 2, lags=3)
    memories = re.findall(r"reg \[(\d+):0\] \S+ +\[(\d+):0\];", generate_core_verilog(model, "net", optimize))
    bits = sum((int(top) + 1) * (int(last) + 1) for top, last in memories)
    assert cost.measure(model, optimize).flash_bytes == math.ceil(bits / 8)


@pytest.mark.parametrize("fixture", ["table_model", "series_model"])
def test_small_core_estimate_approximates_measured_cost(fixture, request):
    model = request.getfixturevalue(fixture)
    estimate = np.dot(cost.prices("size"), count_operations(model.program))
    np.testing.assert_allclose(estimate, cost.measure(model, "size"), rtol=0.35)
