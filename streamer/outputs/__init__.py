"""Delivery of events and state to other systems: an MQTT broker and webhooks."""
