"""The result directory and other persistent state."""
