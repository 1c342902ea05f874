"""Small profiles written by hand, so that their figures can be worked out by hand."""

from tilestep import _core
from tilestep._core import BufferKind, StepKind

MATMUL, HAND_OVER, BEGIN, MID, END = range(5)

# Step, IPU, on IO tiles, start, end. The second copy outlasts the compute beside it, and so does the third.
THREE_COPIES = [
    (BEGIN, 0, True, 0, 10),
    (MID, 0, True, 10, 50),
    (END, 0, True, 50, 55),
    (HAND_OVER, 0, True, 55, 75),
    (HAND_OVER, 0, False, 55, 75),
    (BEGIN, 0, True, 75, 85),
    (MATMUL, 0, False, 75, 175),
    (MID, 0, True, 85, 205),
    (END, 0, True, 205, 210),
    (HAND_OVER, 0, True, 210, 230),
    (HAND_OVER, 0, False, 210, 230),
    (BEGIN, 0, True, 300, 310),
    (MATMUL, 0, False, 230, 330),
    (MID, 0, True, 310, 400),
    (END, 0, True, 400, 405),
]
ONE_COPY = [*THREE_COPIES[:5], (MATMUL, 0, False, 75, 175)]


def make(struct, **fields):
    value = struct()
    for name, field in fields.items():
        setattr(value, name, field)
    return value


def toy_program(*, tile_bytes=1000, replicas=1, name="dense"):
    """One IPU of four compute tiles and two IO tiles, at 1 GHz."""

    def step(kind, name, operation, *parts, **fields):
        parts = [make(_core.StepPart, **part) for part in parts]
        return make(_core.ProfiledStep, kind=kind, name=name, operation=operation, parts=parts, **fields)

    io = {"on_io_tiles": True}
    tables = [(0, [100, 100, 40]), (1, [20, 20]), (4, [10, 10]), (0, [300, 500]), (1, [400, 300])]
    machine = {"name": "toy", "clock_hz": 1e9, "tiles_per_ipu": 6, "io_tiles": 2}
    where = {"scope": "encoder", "file": "src/model.py", "line": 12, "phase": "forward"}
    return make(
        _core.StaticProgram,
        machine=make(_core.Machine, bytes_per_tile=tile_bytes, replicas=replicas, **machine),
        options={"model": name},
        operations=[
            make(_core.Operation, type="MatMul", name=name, **where),
            make(_core.Operation, type="HostLoad", name="x", phase="forward"),
        ],
        tables=[make(_core.TileTable, first_tile=first, values=values) for first, values in tables],
        steps=[
            step(
                StepKind.COMPUTE, f"encoder/{name}", 0, {"cycles_by_tile": 0}, vertex="Amp", flops=640, lower_bound=25
            ),
            step(StepKind.EXCHANGE, "x/fetch", 1, {"cycles_by_tile": 1, "bytes_in": 64}, io | {"cycles_by_tile": 2}),
            step(StepKind.STREAM_BEGIN, "x/begin", 1, io),
            step(StepKind.STREAM_MID, "x/mid", 1, io | {"bytes_in": 64}, lower_bound=32),
            step(StepKind.STREAM_END, "x/end", 1, io),
            step(StepKind.SEQUENCE, "main", -1, children=[BEGIN, MID, END, HAND_OVER, MATMUL]),
        ],
        entries={"main": 5},
        liveness=[BEGIN, MID, END, HAND_OVER, MATMUL],
        buffers=[
            make(_core.TileBuffer, name=f"{name}.weight", kind=BufferKind.VARIABLE, operation=0, bytes_by_tile=3),
            make(_core.TileBuffer, name="x", operation=1, bytes_by_tile=4, address=500, live=[(3, 5)]),
        ],
        memory=[
            make(_core.IpuMemory, including_gaps=[300, 900, 800, 0, 0, 0], excluding_gaps=[300, 900, 300, 0, 0, 0])
        ],
    )


def write(folder, program, *runs):
    writer = _core.ProfileWriter(program, folder)
    writer.publish()
    for events in runs:
        writer.begin_run("main")
        for event in events:
            writer.record(*event)
        writer.end_run(events[-1][-1])
    return folder / "profile.pop"
