"""The speed benchmark: ours and stock tabpfn, side by side in one process."""
