"""Text for people, and the server's log."""
