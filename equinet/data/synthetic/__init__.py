"""Seeded, procedurally rendered heads, which replace real images in the demo and the tests."""
