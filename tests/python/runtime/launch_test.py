"""`tilestep launch`, on programs that are laid out as Graphcore's are."""

import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import tilestep

PROGRAM = """
    import sys
    import popxl
    from popxl import ops
    {imports}

    for _ in range({sessions}):
        ir = popxl.Ir()
        with ir.main_graph:
            y = {expression}
            stream = popxl.d2h_stream(y.shape, y.dtype)
            ops.host_store(stream, y)
        with popxl.Session(ir, "ipu_model") as session:
            session.run()
            print(session.run()[stream], sys.argv[1:])
"""
WRAPPER = """
    import cppimport.import_hook
    import popxl
    from popxl.context import get_current_context
    from . import {module}

    def apply(*tensors):
        context = get_current_context()
        graph, inputs = context.graph, dict(enumerate(t.id for t in tensors))
        outputs, settings = {{0: graph._create_tensor_id("y")}}, context._get_op_settings("op")
        op = {module}.{op}.createOpInGraph(graph._pb_graph, inputs, outputs, settings)
        return popxl.Tensor._from_pb_tensor(op.outTensor(0))
"""


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(path, text=""):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(textwrap.dedent(text))


def write_program(expression="popxl.variable(2.0) * 3", imports="", sessions=1):
    write("program.py", PROGRAM.format(expression=expression, imports=imports, sessions=sessions))


def write_compiled_op(package, module, op, expression):
    folder = package.replace(".", "/")
    write(f"{folder}/__init__.py", WRAPPER.format(module=module, op=op))
    write(f"{folder}/{module}.cpp", "// cppimport")
    write_program(expression, f"from {package} import apply")


def write_sum_of_squares():
    name = "grad_reduce_square_add"
    expression = "apply(popxl.variable([3.0, 4.0]), popxl.constant(2.0))"
    write_compiled_op(f"popxl_addons.ops.{name}", f"{name}_binding", "GradReduceSquareAddOp", expression)


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=60)


def launch(*arguments):
    return python("-m", "tilestep", "launch", *arguments)


def test_it_states_each_session_and_keeps_their_profiles_apart():
    write_program(sessions=2)
    done = launch("--target", "bow", "--set", "tile.count=8", "--profile", "out", "program.py", "--target", "")
    assert (done.returncode, done.stdout) == (0, "6.0 ['--target', '']\n" * 2)
    profile = tilestep.Profile("out/fromIr-2")
    assert "tilestep: session 2 (fromIr): bow, 1 IPU with 8 tiles at 1.85 GHz\n  2 runs in " in done.stderr
    assert f"({profile.cycles:,} cycles)\n  {profile.max_tile_bytes / 1024:.1f} KiB of 624.0 KiB on the" in done.stderr
    assert tilestep.Profile("out/fromIr").cycles == profile.cycles


def test_a_module_ends_with_its_own_status_after_the_statement():
    write_program()
    write("program.py", Path("program.py").read_text() + "sys.exit(7)")
    done = launch("--backend", "interp", "-m", "program")
    assert done.returncode == 7
    assert done.stderr == "tilestep: session 1 (fromIr): 2 runs on the interpreter, which has no clock and no tiles\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["missing.py"], "missing.py: no such file"), (["--set", "tile.cont=1", "program.py"], "tile.count")],
)
def test_bad_arguments_are_refused_before_the_program_starts(arguments, message):
    write_program()
    done = launch(*arguments)
    assert (done.returncode, done.stdout, message in done.stderr) == (2, "", True)


def test_a_compiled_op_is_served_to_the_program_and_to_its_children():
    write_sum_of_squares()
    write("parent.py", "import subprocess, sys; subprocess.run([sys.executable, 'program.py'], check=True)")
    assert launch("program.py").stdout == launch("parent.py").stdout == "50.0 []\n"


def test_plain_python_points_to_the_launcher():
    write_sum_of_squares()
    assert "Run the program with `tilestep launch PROGRAM.py`" in python("program.py").stderr.splitlines()[-1]


def test_an_unknown_compiled_op_is_refused_until_a_module_stands_in():
    write_compiled_op("mine", "cube_binding", "CubeOp", "apply(popxl.variable(2.0))")
    done = launch("program.py")
    assert done.returncode == 1
    assert "cube_binding.cpp is a compiled custom op" in done.stderr
    assert "Write cube_binding.py beside it" in done.stderr
    stand_in = """
        import popxl, tilestep

        @tilestep.operator("mine::Cube")
        def cube(x):
            return x * x * x

        class CubeOp:
            def createOpInGraph(graph, inputs, outputs, settings):
                return popxl.ops.custom_op_in_graph("mine::Cube", graph, inputs, outputs, settings)
    """
    write("mine/cube_binding.py", stand_in)
    assert launch("program.py").stdout == "8.0 []\n"


@pytest.mark.parametrize(("source", "status"), [("attention_mask.cpp", 0), ("something_else.cpp", 1)])
def test_a_library_is_served_only_if_all_its_sources_are_known(source, status):
    write("examples_utils/load_lib_utils/load_lib_utils.py", "def load_lib(path): _build(path)")
    write("custom_ops.cpp", f"/* <% cfg['sources'] = ['utils.cpp', '{source}'] %> */")
    loading = "from examples_utils.load_lib_utils.load_lib_utils import load_lib; load_lib('custom_ops.cpp')"
    write_program(imports=loading)
    assert launch("program.py").returncode == status
    assert "tilestep launch" in python("program.py").stderr.splitlines()[-1]


def test_programs_for_an_older_python_and_numpy_load():
    program = """
        from dataclasses import dataclass, field
        import numpy as np

        @dataclass
        class Inner:
            size: int = 3

        @dataclass(repr=False)
        class Outer:
            first: Inner = Inner()
            second: Inner = field(default=Inner(4))

        print(Outer().first, Outer().second, Inner.__hash__, np.float(1))
    """
    write("program.py", program)
    assert launch("program.py").stdout == "Inner(size=3) Inner(size=4) None 1.0\n"
