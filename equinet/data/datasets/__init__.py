"""A torch Dataset for each network. Every example has a uint8 RGB `image`, channels last."""
