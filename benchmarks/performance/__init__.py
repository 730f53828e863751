"""Time, memory and reliability of the commands, the daemon and their components."""
