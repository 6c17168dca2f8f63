"""Who may use the API and the console: named `tokens`, the `sessions` that a login opens, and their `remits`."""
