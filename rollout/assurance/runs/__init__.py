"""Running suites and bias tests through the real agent, and keeping what that has paid for."""
