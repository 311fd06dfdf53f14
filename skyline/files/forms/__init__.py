"""The forms that a user's file can have. Each yields rows, for `reader` to name and check."""
