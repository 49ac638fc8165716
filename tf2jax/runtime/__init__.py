"""Sessions, eager execution, devices and the executable cache."""
