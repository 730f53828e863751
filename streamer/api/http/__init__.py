"""The HTTP API and the web page. docs/web.md describes both."""
