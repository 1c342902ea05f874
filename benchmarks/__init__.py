"""Measurements of Tilestep's accuracy and speed, which `./dev bench` runs. They are not tests."""
