"""Who may use the API and the console: named `tokens`, and the `sessions` that a login to the console opens."""
