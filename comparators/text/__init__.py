"""Whether a person sent the draft as it was, and what an edit changed. Start at `comparison.compare_text`.

`formats` removes markup and quoted history, and `edit` finds the stretch that changed. `form` and `courtesies` tell
whether the edit is harmless, and `material` whether it touched a number, a date or a negation.
"""
