"""Who may use the API and the console: named tokens, and logins."""
