"""The typed results of prediction, and their table rows."""
