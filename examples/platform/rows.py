"""Looks up rows of a table in streaming memory, in order and at random: python rows.py libbanked_dram.so"""

import sys

import numpy as np

import popxl
import tilestep
from popxl import ops

ROWS, WIDTH, LOOKUPS = 65_536, 64, 128
TABLE = np.random.default_rng(0).standard_normal((ROWS, WIDTH), np.float32)


def cycles_to_look_up(rows: list[int], module: str) -> int:
    ir = popxl.Ir()
    ir._pb_ir.getSessionOptions().instrumentWithHardwareCycleCounter = True
    with ir.main_graph, popxl.in_sequence():
        table = popxl.remote_buffer((WIDTH,), popxl.float32, ROWS)
        for row in rows:
            popxl.remote_variable(TABLE[row], table, row)
        with popxl.transforms.merge_exchange():
            found = [ops.remote_load(table, row) for row in rows]
        result = popxl.d2h_stream((LOOKUPS * WIDTH,), popxl.float32)
        ops.host_store(result, ops.concat(found))
    machine = {"tile.count": 64, "remote_memory.module": module}
    with tilestep.configure(target="bow", set=machine), popxl.Session(ir, "ipu_hw") as session:
        np.testing.assert_array_equal(session.run()[result], TABLE[rows].ravel())
        return session._pb_session.getCycleCount()


tilestep.load_modules(sys.argv[1])
sequential, scattered = list(range(LOOKUPS)), np.random.default_rng(1).choice(ROWS, LOOKUPS, replace=False).tolist()
for module in ("built-in", "banked-dram"):
    in_order, at_random = cycles_to_look_up(sequential, module), cycles_to_look_up(scattered, module)
    print(f"{module:12} sequential {in_order:,} cycles, scattered {at_random:,}")
    assert at_random > in_order if module == "banked-dram" else at_random == in_order
