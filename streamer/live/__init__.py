"""Live streams, processed in supervised child processes."""
