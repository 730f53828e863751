"""The wire contract: the operations and events that all transports share. docs/protocol.md specifies it."""
