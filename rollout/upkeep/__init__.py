"""Work on what is stored already: erasing text, and trying rejected records again."""
