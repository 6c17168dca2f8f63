"""What of a text is compared: the words of a reply, without what a help desk or a mail program put around them.

Start at `readable.read_both`.
"""
