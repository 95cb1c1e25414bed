"""The map of targets. Points on the ground are complex numbers here: east + 1j * north."""
