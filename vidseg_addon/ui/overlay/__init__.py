"""GPU drawing over the Clip Editor and the Timeline."""
