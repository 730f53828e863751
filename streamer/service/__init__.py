"""The operation handlers. ZeroMQ, HTTP and the command line are adapters over `dispatcher.Service.call`."""
