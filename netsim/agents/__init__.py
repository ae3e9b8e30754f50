"""What an agent does: each protocol and each noise mechanism."""
