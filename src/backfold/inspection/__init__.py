"""What a model received at each step of a session, and why. Nothing here reads or prints."""
