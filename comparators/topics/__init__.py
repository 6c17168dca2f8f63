"""What requests are about."""
