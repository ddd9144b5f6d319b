"""The scorer of Hummel et al. 2020: align, extract descriptors, regress and fuse."""
