"""What the API server's own admission does to a pod."""
