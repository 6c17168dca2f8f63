"""Reworded replies that wait for a person to say whether they mean the same as the draft.

`queue` picks the tasks, `texts` adds what a reader needs to see, and `sheet` writes them as a spreadsheet.
"""
