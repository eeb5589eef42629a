"""Programs that a Profile object describes. The built-in ones are the files in this folder."""
