"""The editable graph behind PopXL (`ir`), its rewrites, and its translation into a Tilestep program."""
