"""A save changes nothing that another model reads, and a model reads nothing outside its folder."""

import os
import resource
import shutil
import signal
from pathlib import Path

import numpy as np
import onnx
import pytest

import popart
import tilestep
from popart_support import ipu_model, linear_model, parallel, read, ready, refused, run, session

LOSS = "IdentityLoss:0"
ONES = {"x": np.float32([1, 1])}
SAMPLES = Path(__file__).parent / "samples"
# Its state is the velocity times the momentum: 0.5, 0.75 and 0.875 after three steps with ONES.
MOMENTUM = popart.SGD({"defaultLearningRate": (1.0, True), "defaultMomentum": (0.5, True)})


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


def trainer(model, optimizer=None, **more):
    """Each step with ONES takes 1 from the weights."""
    return ready(model, [LOSS], loss=LOSS, optimizer=optimizer or popart.ConstSGD(1.0), **more)


def built(data="w.bin"):
    builder, _ = linear_model(np.float32([8, 6]))
    builder.saveInitializersExternally(["w"], data)
    return builder


def exported(path, location="data"):
    """As another tool would write it, with w = [8, 6] at `location`."""
    model = onnx.load_from_string(linear_model(np.float32([8, 6]))[0].getModelProto())
    (w,) = model.graph.initializer
    Path(path).parent.mkdir(exist_ok=True)
    (Path(path).parent / location).write_bytes(w.raw_data)
    w.ClearField("raw_data")
    w.data_location = w.EXTERNAL
    w.external_data.add(key="location", value=str(location))
    Path(path).write_bytes(model.SerializeToString())
    return path


def stored(path):
    return {each.name: onnx.numpy_helper.to_array(each).tolist() for each in onnx.load(path).graph.initializer}


def step_and_save(prepared, path):
    run(prepared, ONES)
    prepared.modelToHost(path)


def contents_of_folder():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_state_follows_its_weight_and_later_saves_use_the_same_bytes():
    prepared = trainer(built(), MOMENTUM)
    step_and_save(prepared, "m.onnx")
    assert np.fromfile("w.bin", np.float32).tolist() == [7, 5, 0.5, 0.5]
    step_and_save(prepared, "m.onnx")
    assert np.fromfile("w.bin", np.float32).tolist() == [5.5, 3.5, 0.75, 0.75]
    step_and_save(trainer("m.onnx", MOMENTUM), "m.onnx")
    assert stored("m.onnx") == {"w": [3.75, 1.75], "Accl___w": [0.875, 0.875]}
    assert sorted(os.listdir()) == ["m.onnx", "w.bin"]


def test_added_tensors_are_sorted_by_id():
    trainer(built(), popart.Adam({})).modelToHost("m.onnx")
    assert list(stored("m.onnx")) == ["w", "Accl1___w", "Accl2___w", "Step___w"]


def test_no_save_changes_the_loaded_model_or_an_earlier_checkpoint():
    prepared = trainer(exported("initial.onnx"))
    for path in ("first.onnx", "second.onnx", "other/third.onnx"):
        step_and_save(prepared, path)
    shutil.copy("second.onnx", "best")
    Path("latest.onnx").symlink_to("first.onnx")
    for path in ("second.onnx", "latest.onnx"):
        step_and_save(prepared, path)
    paths = ("initial.onnx", "first.onnx", "best", "other/third.onnx", "second.onnx", "latest.onnx")
    assert [stored(path)["w"][0] for path in paths] == [8, 7, 6, 5, 4, 3]


def test_tensors_that_shared_their_bytes_are_saved_apart():
    model = onnx.load(exported("m.onnx"), load_external_data=False)
    model.graph.initializer.append(model.graph.initializer[0])
    model.graph.initializer[1].name = "tied"
    Path("m.onnx").write_bytes(model.SerializeToString())
    step_and_save(trainer("m.onnx"), "m.onnx")
    assert stored("m.onnx") == {"w": [7, 5], "tied": [8, 6]}


def test_a_model_that_the_program_wrote_itself_keeps_its_data():
    builder = built()
    Path("initial").write_bytes(builder.getModelProto())
    step_and_save(trainer(builder), "trained.onnx")
    assert (stored("initial")["w"], stored("trained.onnx")["w"]) == ([8, 6], [7, 5])


def test_a_session_can_save_after_the_files_that_it_came_from_are_gone():
    prepared = trainer(exported("old/m.onnx"))
    shutil.rmtree("old")
    step_and_save(prepared, "m.onnx")
    assert stored("m.onnx") == {"w": [7, 5]}


def test_data_and_models_are_not_written_over_each_other():
    exported("other.onnx", "other.data")
    builder, plain = popart.Builder(exported("m.onnx")), linear_model(np.float32([1, 2]))[0]
    prepared, before = trainer(builder), contents_of_folder()
    for write in (builder.saveModelProto, prepared.modelToHost, prepared.compileAndExport):
        for path in ("data", "other.data"):
            with refused(f"Failed to open file {path}"):
                write(path)
    for write in (prepared.compileAndExport, lambda path: plain.saveInitializersExternally(["w"], path)):
        with refused("Failed to open file m.onnx: it is a model"):
            write("m.onnx")
    assert contents_of_folder() == before


@pytest.mark.parametrize("room", [4, 12, 100], ids=["no data fits", "some data fits", "only the data fits"])
def test_a_failed_save_loses_nothing(room):
    prepared, more = trainer(built(), MOMENTUM), linear_model(np.zeros(100, np.float32))[0]
    step_and_save(prepared, "m.onnx")
    run(prepared, ONES)
    before, limits = contents_of_folder(), resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with refused("Failed to open file m.onnx: File too large"):
            prepared.modelToHost("m.onnx")
        with refused("Failed to open file w.bin: File too large"):
            more.saveInitializersExternally(["w"], "w.bin")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert contents_of_folder() == before


@pytest.mark.parametrize("way", ["parent", "absolute", "link", "linked folder", "working directory", "basepath"])
def test_a_model_file_reads_nothing_outside_its_folder(way):
    exported("inner/m.onnx", "../secret")
    Path("inner/link").symlink_to("../secret")
    Path("inner/up").symlink_to("..")
    model = onnx.load("inner/m.onnx", load_external_data=False)
    entries = model.graph.initializer[0].external_data
    ways = {"parent": "../secret", "absolute": os.path.abspath("secret"), "link": "link", "linked folder": "up/secret"}
    entries[0].value = ways.get(way, "secret")
    if way == "basepath":
        entries.add(key="basepath", value=os.getcwd())
    Path("inner/m.onnx").write_bytes(model.SerializeToString())
    for use in (
        trainer,
        lambda path: trainer(popart.Builder(path)),
        lambda path: popart.Builder(path).saveModelProto("copy.onnx"),
        lambda path: popart.GraphTransformer(path).convertFloatsToHalfs(),
        trainer(built()).resetHostWeights,
    ):
        with refused("Failed to read tensor 'w'"):
            use("inner/m.onnx")


def test_bytes_read_only_the_working_directory_and_what_the_program_named(tmp_path):
    with refused("Failed to read tensor 'w': its data is in '../secret', which is outside"):
        trainer(Path(exported("m.onnx", "../secret")).read_bytes())
    assert run(trainer(built(tmp_path / "named")), ONES)[LOSS] == 14
    transformer = popart.GraphTransformer(exported(tmp_path / "m.onnx"))
    assert run(trainer(transformer.getModelProto()), ONES)[LOSS] == 14


def test_a_download_cache_is_read_and_its_blobs_are_never_written():
    exported("blobs/model")
    Path("snapshot").mkdir()
    Path("snapshot/m.onnx").symlink_to("../blobs/model")
    Path("snapshot/data").symlink_to("../blobs/data")
    step_and_save(trainer("snapshot/m.onnx"), "snapshot/m.onnx")
    assert (stored("blobs/model")["w"], stored("snapshot/m.onnx")["w"]) == ([8, 6], [7, 5])


def test_a_saved_model_names_no_folder_of_this_machine(tmp_path):
    builder = built(tmp_path / "w.bin")
    builder.saveModelProto("out/built.onnx")
    step_and_save(trainer(builder), "out/trained.onnx")
    Path("out").rename("moved")
    (tmp_path / "w.bin").unlink()
    assert (stored("moved/built.onnx")["w"], stored("moved/trained.onnx")["w"]) == ([8, 6], [7, 5])
    for model in (Path("moved/trained.onnx").read_bytes(), popart.Builder("moved/built.onnx").getModelProto()):
        assert bytes(tmp_path) not in model
        assert bytes(Path(__file__).parents[1]) not in model


def test_constants_subgraphs_and_functions_may_have_external_data():
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17, "local": 1]>
        main (bool c) => (float[1] y) {
            a = Constant<value = float[1] {1}>()
            b = If(c) <then_branch = t () => (float[1] r) <float[1] k = {20}> { r = Identity(k) },
                       else_branch = e () => (float[1] s) { s = Identity(a) }>
            y = local.Plus(a, b)
        }
        <domain: "local", opset_import: ["": 17]>
        Plus (a, b) => (y) { k = Constant<value = float[1] {300}>()  y = Sum(a, b, k) }""")
    main, branch = model.graph, model.graph.node[1].attribute[0].g
    for tensor in (main.node[0].attribute[0].t, branch.initializer[0], model.functions[0].node[0].attribute[0].t):
        tensor.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor), tensor.name))
    Path("old").mkdir()
    onnx.save(model, "old/m.onnx", save_as_external_data=True, location="d", size_threshold=0, convert_attribute=True)
    assert Path("old/d").stat().st_size == 12
    ready("old/m.onnx", ["y"]).modelToHost("m.onnx")
    shutil.rmtree("old")
    assert run(ready("m.onnx", ["y"]), {"c": np.array(True)})["y"] == [321]


def test_each_group_of_replicas_reads_its_own_part():
    settings = popart.VariableSettings(popart.CommGroup(popart.CommGroupType.Ungrouped))
    builder, _ = linear_model(np.float32([[8], [16]]), settings)
    builder.saveInitializersExternally(["w"], "w.bin")
    decay = dict.fromkeys(["defaultLearningRate", "defaultWeightDecay", "defaultMomentum"], (0.5, True))
    prepared = trainer(builder, popart.SGD(decay), opts=parallel(replicas=2), device=ipu_model(2))
    run(prepared, {"x": np.float32([0, 0])})
    assert read(prepared, "w", [2]).tolist() == [6, 12]


def test_a_model_that_outgrows_protobuf_is_saved_with_external_data(monkeypatch):
    monkeypatch.setattr("popart._saving._MOST_EMBEDDED_BYTES", 5000)
    session(linear_model(np.full(1000, 3, np.float32))[0], [LOSS], loss=LOSS, optimizer=MOMENTUM).modelToHost("m.onnx")
    assert Path("m.onnx.data").stat().st_size == 8000
    assert stored("m.onnx") == {"w": [3] * 1000, "Accl___w": [0] * 1000}


def test_a_timing_only_session_says_so_once_and_replaces_nothing(caplog):
    builder = built()
    step_and_save(trainer(linear_model(np.float32([3, 3]))[0]), "m.onnx")
    before = contents_of_folder()
    with tilestep.configure(timing_only=True):
        prepared = trainer(builder, device=ipu_model())
    for path in ("m.onnx", "new.onnx"):
        step_and_save(prepared, path)
    assert before.items() <= contents_of_folder().items()
    assert stored("new.onnx") == {"w": [8, 6]}
    notice, skipped = caplog.messages
    assert "not results" in notice
    assert "leaves m.onnx as it is" in skipped


def test_a_checkpoint_of_the_first_release_resumes():
    """It has w = [7, 5] after one step."""
    step_and_save(trainer(SAMPLES / "version_1.onnx", MOMENTUM), "m.onnx")
    assert stored("m.onnx") == {"w": [5.5, 3.5], "Accl___w": [0.75, 0.75]}
    assert b"/home/author" not in Path("m.onnx").read_bytes()


@pytest.mark.parametrize("is_absolute", [False, True])
def test_a_checkpoint_of_the_first_release_whose_data_lies_elsewhere_can_be_gathered(is_absolute):
    model = onnx.load(SAMPLES / "version_1.onnx", load_external_data=False)
    shutil.copy(SAMPLES / "version_1.bin", ".")
    if is_absolute:
        model.graph.initializer[0].external_data[0].value = os.path.abspath("version_1.bin")
        Path("beside.onnx").write_bytes(model.SerializeToString())
        assert run(trainer("beside.onnx"), ONES)[LOSS] == 12
    Path("old").mkdir()
    Path("old/m.onnx").write_bytes(model.SerializeToString())
    popart.Builder(Path("old/m.onnx").read_bytes()).saveModelProto("old/m.onnx")
    assert stored("old/m.onnx") == {"w": [7, 5], "Accl___w": [0.5, 0.5]}
