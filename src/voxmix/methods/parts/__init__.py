"""The way from a `Volume` to what `model` works on, and back to a `Fit`."""
