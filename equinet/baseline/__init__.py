"""The systems of Hummel et al. 2020 and Jonkers 2018; docs/methods.md maps sections to files."""
