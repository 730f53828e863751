"""The transports of the operations and events: ZeroMQ, HTTP and Prometheus metrics."""
