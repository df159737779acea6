"""How Kubernetes itself behaves, with no policy of ours."""
