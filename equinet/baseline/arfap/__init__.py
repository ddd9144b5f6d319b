"""EQUUS-ARFAP (Jonkers 2018): five measures and seven SVMs."""
