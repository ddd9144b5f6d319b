"""One module for each command. Each defers its heavy imports until its arguments are parsed."""
