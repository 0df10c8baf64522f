"""Engine calls as cancellable jobs in worker processes."""
