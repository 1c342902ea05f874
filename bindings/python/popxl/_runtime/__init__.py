"""Turns the editable graph into a Tilestep program, and runs it."""
