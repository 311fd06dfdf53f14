"""What each `skyline` command does. cli.py imports one only when it is called."""
