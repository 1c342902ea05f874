"""Takes a JSON object that says what to run, and then the program's own arguments."""

import json
import os
import runpy
import sys

import tilestep
from tilestep._launch import prepare_process

order = json.loads(sys.argv.pop(1))
prepare_process()
for file in order["operators"]:
    tilestep.load_operators(file)
for file in order["modules"]:
    tilestep.load_modules(file)
if order["is_module"]:
    runpy.run_module(order["program"], run_name="__main__", alter_sys=True)
else:
    sys.path[0] = os.path.dirname(os.path.realpath(order["program"]))
    runpy.run_path(os.path.abspath(order["program"]), run_name="__main__")
