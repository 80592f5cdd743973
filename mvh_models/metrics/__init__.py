"""Image scores."""
