"""Human-readable output: tables, overlays and HTML pages."""
