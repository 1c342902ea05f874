"""The table of operators, against ONNX's schemas and against its page in the docs."""

import re

import onnx
import pytest
from onnx import defs, helper

from onnx_import import operators_page
from tilestep import _core

SUPPORTED = _core.supported_operators()
SCHEMAS = {
    (schema.name, schema.since_version): schema
    for opset in range(6, _core.newest_opset + 1)
    for name in SUPPORTED
    if "::" not in name and defs.has(name, opset)
    for schema in [defs.get_schema(name, opset)]
}


def test_the_page_is_current():
    assert operators_page.PAGE.read_text() == operators_page.current_page(), f"run {operators_page.__file__}"


def test_the_pages_example_runs(capsys):
    exec(re.search(r"(?s)```python(.*?)```", operators_page.PAGE.read_text())[1])
    assert "0.25" in capsys.readouterr().out


@pytest.mark.parametrize(("name", "since"), sorted(SCHEMAS))
def test_every_version_has_a_definition_that_takes_all_its_attributes_and_operands(name, since):
    schema = SCHEMAS[name, since]
    plain = [key for key, value in schema.attributes.items() if value.type.name not in ("GRAPH", "TYPE_PROTO")]
    node = helper.make_node(name, ["x"] * len(schema.inputs), ["y"], **dict.fromkeys(plain, 1))
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1])
    graph = helper.make_graph([node], name, [x], [])
    model = _core.OnnxModel.parse(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", since)]).SerializeToString()
    )
    complaint = ""
    try:
        _core.import_onnx(model)
    except _core.Error as error:
        complaint = str(error)  # The node is nonsense, but must get as far as its definition.
    assert not re.search("does not have:|has no attribute|takes at most", complaint)
