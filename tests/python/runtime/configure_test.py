import pytest

import tilestep
from tilestep import _core
from tilestep._executable import Executable


def prepared(**device):
    """What an unedited program that asks for this device gets."""
    program = _core.Program()
    program.set_entry("main", program.add_graph("main"))
    executable = Executable(program, **device)
    return executable.backend, executable.target.name, executable.target.tile_count, executable.timing_only


def test_variables_override_a_program_and_configure_overrides_them(monkeypatch):
    assert prepared(backend="interp", tiles=4) == ("interp", "mk2", 4, False)
    monkeypatch.setenv("TILESTEP_BACKEND", "emu")
    monkeypatch.setenv("TILESTEP_TARGET", "bow")
    monkeypatch.setenv("TILESTEP_SET", "clock_hz=1e9, tile.count = 8,")
    assert prepared(backend="interp", tiles=4) == ("emu", "bow", 8, False)
    with tilestep.configure(target="mk1", set={"tile.count": 6}):
        with tilestep.configure(timing_only=True):
            assert prepared() == ("emu", "mk1", 6, True)
        assert prepared() == ("emu", "mk1", 6, False)
    assert prepared() == ("emu", "bow", 8, False)


def test_timing_only_implies_the_emulator_unless_a_stronger_setting_wants_values(monkeypatch):
    monkeypatch.setenv("TILESTEP_TIMING_ONLY", "1")
    assert prepared(backend="interp", tiles=4) == ("emu", "mk2", 4, True)
    with tilestep.configure(backend="interp"):
        assert prepared(tiles=4) == ("interp", "mk2", 4, False)
    monkeypatch.setenv("TILESTEP_BACKEND", "interp")
    with pytest.raises(tilestep.Error, match="timing-only"):
        prepared(tiles=4)


def test_a_sessions_own_options_override_the_variables(monkeypatch, layer):
    monkeypatch.setenv("TILESTEP_SET", "tile.count=4")
    monkeypatch.setenv("TILESTEP_TIMING_ONLY", "yes")
    assert tilestep.Session(layer, dim={"rows": 1}).run() == {}
    assert "y" in tilestep.Session(layer, dim={"rows": 1}, timing_only=False).run()


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("BACKEND", "interpreter", "did you mean 'interp'"),
        ("TIMING_ONLY", "maybe", "TILESTEP_TIMING_ONLY"),
        ("SET", "clock_hz", "NAME=VALUE"),
        ("SET", "clok_hz=1", "clock_hz"),
        ("TARGET", "mk3", "mk3"),
    ],
)
def test_a_bad_variable_is_an_error(monkeypatch, name, value, message):
    monkeypatch.setenv(f"TILESTEP_{name}", value)
    with pytest.raises(tilestep.Error, match=message):
        prepared()


def test_options_take_target_keys_and_check_their_types():
    options = tilestep.RunOptions(set={"tile.count": 4}).updated({"batches": 2, "clock_hz": 1e9})
    assert (options.batches, options.set) == (2, {"tile.count": 4, "clock_hz": 1e9})
    for changes, message in [
        ({"io_tile": 1}, "did you mean 'io_tiles'"),
        ({"batches": "8"}, "whole number"),
        ({"batches": True}, "whole number"),
        ({"pipeline": 1}, "true or false"),
        ({"dim": {"N": 1.5}}, r"dim\[N\]"),
        ({"strategy": "overlap_loops"}, "did you mean 'overlap-loops'"),
    ]:
        with pytest.raises(tilestep.Error, match=message):
            options.updated(changes)


@pytest.mark.parametrize("choice", [{"timing_only": "no"}, {"set": "tile.count=4"}, {"set": {1: 2}}, {"backend": 3}])
def test_a_choice_of_the_wrong_type_is_refused(choice):
    with pytest.raises(tilestep.Error, match=f"{next(iter(choice))} must be"), tilestep.configure(**choice):
        pass
