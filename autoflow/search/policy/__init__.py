"""What to run next, as a function of the state and the time. It reads no clock and no disk."""
