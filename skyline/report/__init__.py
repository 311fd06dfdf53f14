"""From many runs to a study: its tables, its figures and its page."""
